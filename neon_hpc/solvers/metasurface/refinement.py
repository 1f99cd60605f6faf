"""Finding the resolution that a metasurface needs, on a few of its pillars, so that the whole is solved only once."""

from typing import NamedTuple

import numpy as np
import torch

from neon_hpc.errors import SolveError
from neon_hpc.solvers.metasurface.background import UPPER
from neon_hpc.solvers.metasurface.reduction import PillarBasis
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.scene import PillarScene
from neon_hpc.solvers.metasurface.waves import LeavingWaves

_MOST_CELLS_CHECKED_WHOLE = 16
_SAMPLE_SIDE = 3
_LOCAL_ALLOWANCE = 2  # the RMS error of the light behind single pillars may be so many tolerances


class SettledWaves(NamedTuple):
    """The waves that leave a scene, with the basis that they were solved in, and an estimate of their error."""

    waves: LeavingWaves
    basis: PillarBasis
    estimate: float


def settled_waves(
    scene: PillarScene, tolerance: float, device: torch.device, polarisations: tuple[int, ...] = (0, 1)
) -> SettledWaves:
    """Solve a scene at the first resolution which the next one changes by no more than the tolerance.

    The change is that of the amplitudes and powers of a sample. A scene that is its own sample gets the finer answer.
    """
    basis = PillarBasis(scene, PillarResolution.first(scene, tolerance), device)
    if not len(scene.places):
        return SettledWaves(LeavingWaves(scene, basis, polarisations), basis, 0.0)
    sample = _sample_of(scene)
    # The empty cells around a sample thin its errors out.
    dilution = 1 if sample is scene else np.prod(sample.cells) / np.prod(sample.places.max(axis=0) + 1)
    coarse = LeavingWaves(sample, basis, polarisations)
    while True:
        finer_basis = PillarBasis(scene, basis.resolution.finer(), device)
        fine = LeavingWaves(sample, finer_basis, polarisations)
        estimate = _largest_change(coarse, fine, float(dilution))
        if estimate <= tolerance and sample is scene:
            return SettledWaves(fine, finer_basis, estimate)
        if estimate <= tolerance:
            return SettledWaves(LeavingWaves(scene, basis, polarisations), basis, estimate)
        if not finer_basis.resolution.is_affordable(scene):
            raise SolveError(
                f"The answer does not settle: the finest solve is uncertain by {estimate:.1e}, and the aim is "
                f"{tolerance:g}. Pillars that nearly touch, or that resonate sharply, may need a larger tolerance."
            )
        basis, coarse = finer_basis, fine


def _sample_of(scene: PillarScene) -> PillarScene:
    """Give the pillars around the narrowest gap, with an empty cell between them and their copies."""
    if np.prod(scene.cells) <= _MOST_CELLS_CHECKED_WHOLE:
        return scene
    low, high = scene.places.min(axis=0), scene.places.max(axis=0)
    corner = np.maximum(np.minimum(scene.places[scene.gaps.argmin()] - _SAMPLE_SIDE // 2, high - _SAMPLE_SIDE + 1), low)
    places = scene.places - corner
    chosen = ((places >= 0) & (places < _SAMPLE_SIDE)).all(axis=1)
    longest = 2 * np.hypot(*scene.half_sides[chosen].T).max()
    first, second = (places[chosen].max(axis=0) + 1 + np.ceil(longest * abs(scene.reciprocal) / 2)).astype(int).tolist()
    return scene.with_only(chosen, places[chosen], (first, second))


def _largest_change(coarse: LeavingWaves, fine: LeavingWaves, dilution: float) -> float:
    """Compare the orders and the powers, and the transmitted light as a whole, whose error no single order shows."""
    highest = abs(coarse.orders).max(axis=1)
    changes = abs(fine.amplitudes_by_order(highest) - coarse.amplitudes_by_order(highest))
    of_outputs = dilution * max(changes.max(), abs(fine.powers() - coarse.powers()).max())
    local_rms = np.sqrt(dilution * (changes[:, UPPER] ** 2).sum(axis=(1, 2, 3)).max())
    return float(max(of_outputs, local_rms / _LOCAL_ALLOWANCE))
