"""A design on the fabrication's grid, with the scores of one fabricated copy, with and without coupling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography import scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.coupling.patches import why_not_solvable
from neon_hpc.holography.leaving import CopyLight, JonesMaps, by_library, with_coupling
from neon_hpc.holography.lenses import Spot, focus_scores
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import region_scores
from neon_hpc.holography.scoring_terms import LIBRARY
from neon_hpc.holography.targets import PolarisedRegion


@dataclass(frozen=True)
class DesignAim:
    """What a design is to show: its `pictures` over (1, channel, y, x), and any foci or polarised regions."""

    pictures: Tensor
    spots: Sequence[Spot] = ()
    regions: Sequence[PolarisedRegion] = ()

    def scores(self, bench: Bench, maps: JonesMaps) -> dict[str, Array]:
        """Give all scores that suit it, and the `reconstruction`, of the light that leaves one copy."""
        results = _of_first(scores.scores(bench, maps, self.pictures))
        if self.spots:
            results |= focus_scores(bench, maps, self.spots)
        if self.regions:
            results |= region_scores(bench, maps, self.regions)
        return results

    def glass_scores(self, bench: Bench) -> dict[str, Array]:
        """Give the scores of the same aperture with no pillars."""
        return _of_first(scores.glass_scores(bench, self.pictures))


@dataclass(frozen=True)
class ScoredDesign:
    """One design on the fabrication's grid, and what one fabricated copy of it shows.

    Attributes:
        length: Each pillar's side along x, over (y, x), in µm. This is what a mask draws.
        width: Each pillar's side along y.
        reconstruction: The copy's pictures with their brightness gains, over (channel, y, x). They include the coupling
            if the scores do.
        scores: The copy's scores by name. Those of the library alone begin with `LIBRARY`.
    """

    length: Array
    width: Array
    reconstruction: Array
    scores: dict[str, Array]


def why_library_alone(optics: Optics, patches: int) -> str:
    """Say in a clause why the scores of a design cannot include the coupling. Give '' if they can."""
    if optics.coupling:
        return ""
    if not patches:
        return "no patches are asked for"
    return why_not_solvable(optics.library, optics.fabrication, optics.wavelengths)


@torch.no_grad()
def scored_design(
    bench: Bench, designed: Tensor, wanted: DesignAim, *, patches: int, seed: int = 0, tolerance: bool = False
) -> ScoredDesign:
    """Snap sizes to the grid, and score what a mask of them would show.

    Args:
        bench: The optics.
        designed: The sizes, over (1, y, x, 2).
        wanted: What they are to show.
        patches: How many are solved for each wavelength and incident axis, if the optics have no model of the coupling.
        seed: That of the copy's noise.
        tolerance: Whether to add the curves of `scores.tolerances`.
    """
    snapped = bench.optics.fabrication.snapped(designed[0].cpu().numpy())
    length, width = np.moveaxis(snapped, -1, 0)
    sizes = torch.tensor(snapped[None], dtype=torch.float32, device=bench.device)
    made = scores.fabricated(bench, sizes, seed)
    lights: dict[str, CopyLight] = {LIBRARY: partial(by_library, bench)}
    if not why_library_alone(bench.optics, patches):
        lights[""] = with_coupling(bench, made, patches, seed)
    results = wanted.glass_scores(bench)
    for prefix, light in lights.items():
        scored = wanted.scores(bench, light(made))
        reconstruction = scored.pop("reconstruction")
        if tolerance:
            scored |= _of_first(scores.tolerances(bench, light, sizes, wanted.pictures, seed))
        results = {prefix + name: values for name, values in scored.items()} | results
    return ScoredDesign(length, width, reconstruction, results)


def _of_first(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: values[0].cpu().numpy() for name, values in tensors.items()}
