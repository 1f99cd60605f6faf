"""One design and its scores, as a worker makes them."""

import os
import zlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neon_hpc.arrays import Array
from neon_hpc.compute import Compute
from neon_hpc.holography import scores
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.lenses import Foci, focus_scores
from neon_hpc.holography.masks import write_mask
from neon_hpc.holography.objectives import HologramObjective, ObjectiveSettings, build_objective
from neon_hpc.holography.optics import Bench, Optics
from neon_hpc.holography.polarimetry import fuller_view, region_scores
from neon_hpc.holography.targets import PolarisedTargets
from neon_hpc.networks.precision import best_device
from neon_hpc.stages.holograms.setup import BoundObjective, BoundTargets
from neon_hpc.stages.task import StageTask
from neon_hpc.store.layout import Variable

CHANNELS_USED = "channels_used"


@dataclass(kw_only=True)
class DesignTask(StageTask):
    """`places` gives each stored picture's place among the targets, by its name."""

    optics: Optics
    targets: BoundTargets
    places: dict[str, int]
    model: str | None
    objective: ObjectiveSettings
    bound_objective: BoundObjective | None
    method: Method
    seed: int
    variables: dict[str, Variable]
    mask: tuple[Path, str] | None

    def __post_init__(self) -> None:
        self.runs_user_code = bool(self.bound_objective and self.bound_objective.is_users_function)

    def in_effect(self) -> AbstractContextManager[object]:
        return self.bound_objective.in_effect() if self.bound_objective else nullcontext()

    def prepare(self, on: Compute) -> None:
        if self.bound_objective:
            self.bound_objective.enter_worker()
        self._device, self._targets = best_device(), self.targets.build(self.optics)
        self._designer = Designer.load(self.model, self._device) if self.model else None
        self._laid_out = lru_cache(1)(self._lay_out)

    @torch.no_grad()
    def evaluate(self, case: dict[str, Any]) -> dict[str, Any]:
        index = self.places[case["name"]] if self.places else case["design"]
        used = case.get(CHANNELS_USED, len(self.optics.channels))
        bench, objective = self._laid_out(used)
        # The noise follows from what the case is, and not from where it stands.
        seed = zlib.crc32(repr((self.seed, sorted(case.items()))).encode())
        target = self._targets.picture(index, bench.shape, self._device)[None, :used]
        regions, fuller = [], None
        if isinstance(self._targets, PolarisedTargets):
            regions = self._targets.regions(index, bench.shape, self._device)
            if used == len(self.optics.channels):
                fuller = fuller_view(bench, regions)
        sizes = design(bench, target, self._designer, objective, self.method, seed, fuller)
        length, width = np.moveaxis(snapped := self.optics.fabrication.snapped(sizes[0].cpu().numpy()), -1, 0)
        sizes = torch.tensor(snapped[None], dtype=torch.float32, device=self._device)
        made = scores.fabricated(bench, sizes, seed)
        tensors = scores.scores(bench, made, target) | {"target": target}
        tensors |= scores.tolerances(bench, sizes, target, seed) if "psnr_by_noise" in self.variables else {}
        found = {name: values[0].cpu().numpy() for name, values in tensors.items()} | {"length": length, "width": width}
        if isinstance(self._targets, Foci):
            found |= focus_scores(bench, made, self._targets.spots)
        elif regions:
            found |= region_scores(bench, made, regions)
        if self.mask:
            folder, suffix = self.mask
            write_mask(folder / f"{mask_name(case)}.{suffix}", length, width, self.optics.mask_style)
        return {
            name: float(np.nanmean(found[name.removeprefix("mean_")]))
            if name.startswith("mean_")
            else _padded(found[name], variable)
            for name, variable in self.variables.items()
        }

    def _lay_out(self, used: int) -> tuple[Bench, HologramObjective]:
        optics = Optics(self.optics.library, self.optics.channels[:used], self.optics.fabrication)
        shape, objective = self.targets.size[::-1], build_objective(self.objective, optics, self._device)
        if self.method.fine_tune or self.method.refine or not self.model:
            objective.prepare(self.seed)
        return Bench(optics, shape, self._device), objective


def mask_name(case: dict[str, Any]) -> str:
    """With the start of a picture's digest, so that an edited picture's mask never passes for the old one's."""
    name = os.path.splitext(case["name"])[0].replace("/", "_")[-100:] if "name" in case else str(case["design"])
    parts = [name, case.get("picture_digest", "")[:8], case.get(CHANNELS_USED)]
    return "-".join(str(part) for part in parts if part)


def _padded(values: Array, variable: Variable) -> Array:
    """Channels that are not used hold NaN."""
    widths = [(0, full - own) for full, own in zip(variable.shape, values.shape, strict=True)]
    return np.pad(values.astype(variable.dtype), widths, constant_values=np.nan)
