"""The field that a pillar's polarisation makes in that same pillar, as an integral over all wavevectors.

A footprint has two mirror planes, so the matrix splits into four sectors. Each is named by the parities of its Ez. A
pillar's unknowns are over [component, mode along z, polynomial].
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.metasurface.background import PillarBackground, headings
from neon_hpc.solvers.metasurface.footprints import FootprintPolynomials
from neon_hpc.solvers.metasurface.window import Window, falling

# The steps of the integral, and its usual end, in radians over half of a pillar's side.
_FIRST_STEP = 0.25
_LAST_STEP = 2.2
_STEPS_OF_GROWTH = 30
_END = 130
_FINE_RADII = 20
_SMOOTH_RADII = 28
# The smooth part only guides the iteration. This loss rounds its branch points off, so that few wavevectors will do.
_DAMPING = 0.3
# Ex has the other parity along x than Ez has, and Ey along y.
_FLIPS = np.array([[1, 0], [0, 1], [0, 0]])


class SelfField(NamedTuple):
    """One sector's matrices of the Green operator, as [pillar, unknown of E, unknown of P], for each part of it."""

    fine: Tensor
    smooth: Tensor


class SelfFields:
    """Gives the matrices of pillars of any size.

    Attributes:
        places: For each sector, where its unknowns lie among all those of a pillar.
        shape: That of all those, with the absent first mode of Ez.
    """

    def __init__(
        self, polynomials: FootprintPolynomials, background: PillarBackground, window: Window, largest_half_side: float
    ) -> None:
        self._background = background
        self._window = window
        end = _END * math.ceil(window.end * largest_half_side / _END)
        self._wavevectors, self._areas, self._weights, self._transforms = _quadrant(polynomials, max(end, _END))
        self._phases = torch.tensor((-1j) ** polynomials.degrees, dtype=torch.complex64)
        self._members = [
            [np.flatnonzero((polynomials.parities == (sector + flip) % 2).all(axis=1)) for flip in _FLIPS]
            for sector in itertools.product((0, 1), repeat=2)
        ]
        self._modes = [slice(None), slice(None), slice(1, None)]
        self.shape = (3, len(background.wavenumbers), len(polynomials.degrees))
        numbers = np.arange(np.prod(self.shape)).reshape(self.shape)
        self.places = [
            np.concatenate([numbers[axis, self._modes[axis]][:, members[axis]].ravel() for axis in range(3)])
            for members in self._members
        ]

    def of(self, half_sides: Array) -> list[SelfField]:
        """Give each sector's matrices for pillars with these half sides, as [pillar, x or y]."""
        wavevectors = self._wavevectors.real / half_sides[:, :1] + 1j * self._wavevectors.imag / half_sides[:, 1:]
        smooth_weights = self._window(abs(wavevectors)) * self._areas
        fine_radii = np.geomspace(self._window.start, abs(wavevectors).max(), _FINE_RADII)
        smooth_radii = self._window.end * np.linspace(0, 1, _SMOOTH_RADII) ** 2
        fine = self._integrals(wavevectors, self._weights - smooth_weights, fine_radii, 0)
        smooth = self._integrals(wavevectors, smooth_weights, smooth_radii, _DAMPING)
        return [SelfField(*both) for both in zip(fine, smooth, strict=True)]

    def _integrals(self, wavevectors: Array, weights: Array, radii: Array, damping: float) -> list[Tensor]:
        """Sum the Green operator with these weights. It is interpolated between the wavenumbers `radii`."""
        is_used = weights.any(axis=0)
        wavevectors = wavevectors[:, is_used]
        spline = CubicSpline(np.arcsinh(radii), np.eye(len(radii)))
        interpolation = spline(np.arcsinh(abs(wavevectors).clip(radii[0], radii[-1])))
        by_radius = torch.tensor(interpolation * weights[:, is_used, None], dtype=torch.float32).mT
        cos, sin = torch.tensor(headings(wavevectors)[0], dtype=torch.float32)[:, :, None]
        transforms = torch.tensor(self._transforms[is_used], dtype=torch.float32)
        ss, pp, pz, _, zz = (torch.tensor(m, dtype=torch.complex64) for m in self._background.green(radii, damping))
        # For each pair of components, the factors that depend on the direction, and the matrices that they multiply.
        terms = {
            (0, 0): ([cos**2, sin**2], [pp, ss]),
            (1, 1): ([sin**2, cos**2], [pp, ss]),
            (2, 2): ([torch.ones_like(cos)], [zz]),
            (0, 1): ([cos * sin], [pp - ss]),
            (0, 2): ([cos], [pz]),
            (1, 2): ([sin], [pz]),
        }
        blocks: list[dict[tuple[int, int], Tensor]] = [{} for _ in self._members]
        for (row, column), (factors, matrices) in terms.items():
            weighted = torch.cat([by_radius * factor for factor in factors], dim=1)
            green = torch.cat(matrices)[:, self._modes[row], self._modes[column]]
            for sector, members in zip(blocks, self._members, strict=True):
                tested, sources = members[row], members[column]
                moments = weighted @ (transforms[:, tested, None] * transforms[:, None, sources]).flatten(1)
                phases = self._phases[tested, None].conj() * self._phases[sources]
                moments = moments.unflatten(2, phases.shape) * phases
                sector[row, column] = torch.einsum("nrab,rij->niajb", moments, green).flatten(3).flatten(1, 2)
                if row != column:  # by reciprocity
                    sector[column, row] = sector[row, column].mT
        return [torch.cat([torch.cat([sector[i, j] for j in range(3)], 2) for i in range(3)], 1) for sector in blocks]


@cache
def _quadrant(polynomials: FootprintPolynomials, end: float) -> tuple[Array, Array, Array, Array]:
    """Give wavevectors in one quadrant, two sets of weights for all four, and the polynomials' transforms.

    The first weights are plain areas. The second reach to infinity: charge on the walls makes what lies beyond any end
    fall only as 1 / end, so the integral is taken to the end and to half of it, and extrapolated.
    """
    counts = np.arange(end / _FIRST_STEP) + 0.5
    growth = np.tanh(counts / _STEPS_OF_GROWTH)
    nodes = _LAST_STEP * counts - (_LAST_STEP - _FIRST_STEP) * _STEPS_OF_GROWTH * growth
    steps = (_LAST_STEP - (_LAST_STEP - _FIRST_STEP) * (1 - growth**2))[nodes < end]
    nodes = nodes[nodes < end]
    whole, half = (steps * falling(2 * nodes / cut - 1) for cut in (end, end / 2))
    weights = (2 * np.outer(whole, whole) - np.outer(half, half)) / np.pi**2
    wavevectors = (nodes[:, None] + 1j * nodes).ravel()
    return wavevectors, np.outer(steps, steps).ravel() / np.pi**2, weights.ravel(), polynomials.transforms(wavevectors)
