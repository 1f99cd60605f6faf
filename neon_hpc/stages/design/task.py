"""One design and its scores, as a worker makes them."""

import zlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.designing import Method, scored_design
from neon_hpc.holography.lenses import Foci, focus_scores
from neon_hpc.holography.masks import write_mask
from neon_hpc.holography.objectives import HologramObjective, ObjectiveSettings, build_objective
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import fuller_view, region_scores
from neon_hpc.holography.scores import tolerances
from neon_hpc.holography.targets import PolarisedTargets
from neon_hpc.networks.seeding import seeded
from neon_hpc.stages.design.mask_files import CHANNELS_USED, mask_name
from neon_hpc.stages.design.variables import MEAN
from neon_hpc.stages.holograms.setup import BoundObjective, BoundTargets
from neon_hpc.stages.task import StageTask
from neon_hpc.store.disk import replacing
from neon_hpc.store.layout import Variable


@dataclass(kw_only=True)
class DesignTask(StageTask):
    """Designs each case's target, scores the design, and writes its mask.

    Attributes:
        optics: The pillars, and all the channels.
        targets: What is to be shown.
        places: Each stored picture's place among the targets, by its name. It is empty for other targets.
        model: The designer's file, if there is one.
        objective: What fine-tuning and descent minimise.
        bound_objective: Its files and modules, if the campaign names it.
        method: How many steps they take.
        seed: The stage's seed.
        tolerance: Whether the curves of the tolerances are wanted.
        variables: What a case must give.
        mask_suffix: The format of the masks, or None if none is wanted.
        mask_folder: Where they go.
    """

    optics: Optics
    targets: BoundTargets
    places: dict[str, int]
    model: str | None
    objective: ObjectiveSettings
    bound_objective: BoundObjective | None
    method: Method
    seed: int
    tolerance: bool
    variables: dict[str, Variable]
    mask_suffix: str | None
    mask_folder: Path

    def __post_init__(self) -> None:
        self.runs_user_code = bool(self.bound_objective and self.bound_objective.is_users_function)

    @override
    def in_effect(self) -> AbstractContextManager[object]:
        return self.bound_objective.in_effect() if self.bound_objective else nullcontext()

    @override
    def prepare(self, on: Compute) -> None:
        if self.bound_objective:
            self.bound_objective.enter_worker()
        self._device = torch.device(on.device)
        self._targets = self.targets.build(self.optics)
        self._designer = Designer.load(self.model, self._device) if self.model else None
        self._laid_out = lru_cache(1)(self._lay_out)

    @override
    @torch.no_grad()
    def evaluate(self, case: Values) -> Values:
        results = self._design(case)
        if self.mask_suffix:
            path = self.mask_folder / mask_name(case, self.mask_suffix)
            write_mask(path, results["length"], results["width"], self.optics.mask_style, replacing)
        return as_variables(results, self.variables)

    def _design(self, case: Values) -> dict[str, Array]:
        """Give the sizes, the pictures and all scores of a case's design, over the channels that it uses."""
        index = self.places[case["name"]] if self.places else case["design"]
        used = case.get(CHANNELS_USED, len(self.optics.channels))
        bench, objective = self._laid_out(used)
        seed = case_seed(self.seed, case)
        target = self._targets.picture(index, bench.shape, self._device)[None, :used]
        regions = []
        if isinstance(self._targets, PolarisedTargets):
            regions = self._targets.regions(index, bench.shape, self._device)
        fuller = fuller_view(bench, regions) if regions and used == len(self.optics.channels) else None

        design = scored_design(bench, target, self._designer, objective, self.method, seed, fuller)
        results = design.scores | {
            "length": design.length,
            "width": design.width,
            "target": target[0].cpu().numpy(),
            "reconstruction": design.reconstruction,
        }
        if self.tolerance:
            curves = tolerances(bench, design.sizes, target, seed)
            results |= {name: curve[0].cpu().numpy() for name, curve in curves.items()}
        if isinstance(self._targets, Foci):
            results |= focus_scores(bench, design.made, self._targets.spots)
        elif regions:
            results |= region_scores(bench, design.made, regions)
        return results

    def _lay_out(self, used: int) -> tuple[Bench, HologramObjective]:
        """Make the bench and the objective for the first so many channels."""
        optics = Optics(self.optics.library, self.optics.channels[:used], self.optics.fabrication)
        with seeded(self.seed):
            objective = build_objective(self.objective, optics, self._device)
        is_minimised = self.method.fine_tune or self.method.refine or not self.model
        if is_minimised:
            objective.prepare(self.seed)
        columns, rows = self.targets.size
        return Bench(optics, (rows, columns), self._device), objective


def case_seed(seed: int, case: Values) -> int:
    """Give the seed of a design's noise, which follows from what its case is, and not from where it stands."""
    return zlib.crc32(repr((seed, sorted(case.items()))).encode())


def as_variables(results: dict[str, Array], variables: dict[str, Variable]) -> Values:
    """Give a design's results as they are stored, with the means of its scores."""
    return {
        name: float(np.nanmean(results[name.removeprefix(MEAN)]))
        if name.startswith(MEAN)
        else _padded(results[name], variable)
        for name, variable in variables.items()
    }


def _padded(values: Array, variable: Variable) -> Array:
    """Fill an array up to its variable's shape, with NaN for the channels that are not used."""
    widths = [(0, full - used) for full, used in zip(variable.shape, values.shape, strict=True)]
    values = values.astype(variable.dtype)
    return np.pad(values, widths, constant_values=np.nan) if widths else values
