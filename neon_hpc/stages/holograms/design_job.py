"""Designs as a worker makes them."""

import math
import zlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.lenses import Foci
from neon_hpc.holography.objectives import HologramObjective, ObjectiveSettings, build_objective
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import fuller_view
from neon_hpc.holography.scored_design import DesignAim
from neon_hpc.holography.targets import PolarisedTargets, Targets
from neon_hpc.networks.seeding import seeded
from neon_hpc.stages.holograms.setup import BoundObjective, BoundTargets
from neon_hpc.stages.holograms.sources import Size
from neon_hpc.stages.task import StageTask


@dataclass(frozen=True, kw_only=True)
class DesignJob:
    """All that a stage's designs are made from.

    Attributes:
        optics: The pillars, all the channels, and any model of the coupling.
        targets: What is to be shown.
        size: The width and height at which designs are made. If that is below the targets', depths shrink alike.
        model: The designer's file, if there is one.
        objective: What fine-tuning and descent minimise.
        bound_objective: Its files and modules, if the campaign names it.
        method: How many steps they take.
        seed: The stage's seed.
    """

    optics: Optics
    targets: BoundTargets
    size: Size
    model: str | None
    objective: ObjectiveSettings
    bound_objective: BoundObjective | None
    method: Method
    seed: int


@dataclass(kw_only=True)
class DesigningTask(StageTask):
    """A task each of whose cases begins with a design of its `job`."""

    job: DesignJob

    def __post_init__(self) -> None:
        self.runs_user_code = bool(self.job.bound_objective and self.job.bound_objective.is_users_function)

    @override
    def in_effect(self) -> AbstractContextManager[object]:
        return self.job.bound_objective.in_effect() if self.job.bound_objective else nullcontext()

    @override
    def prepare(self, on: Compute) -> None:
        job = self.job
        if job.bound_objective:
            job.bound_objective.enter_worker()
        self._device = torch.device(on.device)
        self._targets = job.targets.build(job.optics)
        self._designer = Designer.load(job.model, self._device) if job.model else None
        self._laid_out = lru_cache(1)(self._lay_out)

    def designed(self, index: int, used: int, seed: int) -> tuple[Bench, Tensor, DesignAim]:
        """Design the target with this number for the first so many channels. Give the bench, sizes and target."""
        bench, objective = self._laid_out(used)
        wanted = wanted_of(self._targets, index, bench)
        uses_all = used == len(self.job.optics.channels)
        fuller = fuller_view(bench, wanted.regions) if wanted.regions and uses_all else None
        return bench, design(bench, wanted.pictures, self._designer, objective, self.job.method, seed, fuller), wanted

    def _lay_out(self, used: int) -> tuple[Bench, HologramObjective]:
        """Make the bench and the objective for the first so many channels."""
        job = self.job
        optics = job.optics.with_channels(job.optics.channels[:used])
        with seeded(job.seed):
            objective = build_objective(job.objective, optics, self._device)
        is_minimised = job.method.fine_tune or job.method.refine or not job.model
        if is_minimised:
            objective.prepare(job.seed)
        columns, rows = job.size
        scale = math.sqrt(columns * rows / math.prod(job.targets.size))
        return Bench(optics, (rows, columns), self._device, scale=scale), objective


def wanted_of(targets: Targets, index: int, bench: Bench) -> DesignAim:
    """Give one of the targets, for the channels and the size of a bench."""
    return DesignAim(
        pictures=targets.picture(index, bench.shape, bench.device)[None, : len(bench.optics.channels)],
        spots=targets.spots if isinstance(targets, Foci) else (),
        regions=targets.regions(index, bench.shape, bench.device) if isinstance(targets, PolarisedTargets) else (),
    )


def case_seed(seed: int, case: Values) -> int:
    """Give the seed of a design's noise, which follows from what its case is, and not from where it stands."""
    return zlib.crc32(repr((seed, sorted(case.items()))).encode())
