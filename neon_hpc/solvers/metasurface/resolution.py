"""How finely a metasurface is solved at first, what is finer, and what that costs. This needs no torch."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.solvers.base import Cost
from neon_hpc.solvers.metasurface.scene import PillarScene, quick_length
from neon_hpc.solvers.metasurface.window import FLAT_SHARE

MOST_UNKNOWNS = 7000  # of one pillar, before they are reduced
MOST_GRID_VALUES = 3 * 10**8
# The fine part of the field falls as exp(−wavenumber × gap), and the window must reach until it is spent.
_DECAY_ACROSS_NARROW_GAPS = 5
_NARROW_SHARE = 0.05
_DECAY_ACROSS_ANY_GAP = 4
_FIRST_RANK = 56
_RESIDUAL_FOR_TOLERANCE = 0.1
_USUAL_RESIDUAL = 0.002  # at which the costs were measured
_LEAST_RESIDUAL = 1e-4  # which single precision can reach


@dataclass(frozen=True, kw_only=True)
class PillarResolution:
    """How finely a metasurface is solved.

    Attributes:
        degree: That of the polynomials across a footprint.
        vertical_degree: That of the polynomials along z.
        points: Those of the grid in one cell, along each lattice vector.
        rank: How many combinations of polynomials are kept in each of the four sectors.
        residual: The relative residual at which the iteration ends.
    """

    degree: int
    vertical_degree: int
    points: tuple[int, int]
    rank: int
    residual: float

    @classmethod
    def first(cls, scene: PillarScene, tolerance: float) -> Self:
        """Choose from the phase that light gathers across and along a pillar, and from the narrower gaps."""
        index = np.sqrt([scene.epsilon, scene.above]).real.max()
        spacings = abs(scene.lattice)
        for_waves = scene.indices.max() / FLAT_SHARE
        gaps = np.append(scene.gaps.clip(max=spacings.min()), spacings.min())
        for_gaps = max(_DECAY_ACROSS_NARROW_GAPS / np.quantile(gaps, _NARROW_SHARE), _DECAY_ACROSS_ANY_GAP / gaps.min())
        first, second = map(quick_length, spacings * max(for_waves, for_gaps) / np.pi)
        resolution = cls(
            degree=math.ceil(3.8 + 0.6 * index * scene.half_sides.max(initial=0)),
            vertical_degree=math.ceil(3.5 + 0.45 * index * scene.height),
            points=(first, second),
            rank=_FIRST_RANK,
            residual=max(_RESIDUAL_FOR_TOLERANCE * min(tolerance, 0.05), _LEAST_RESIDUAL),
        )
        if not resolution.is_affordable(scene):
            raise InputError(
                f"This is too large to be solved at once: {scene.cells[0]} × {scene.cells[1]} cells of {first} × "
                f"{second} points, with polynomials of degree {resolution.degree} across and "
                f"{resolution.vertical_degree} along z. Are all lengths in µm or typed with a unit? If narrow gaps "
                "need that many points, solve fewer pillars at once."
            )
        return resolution

    def finer(self) -> Self:
        """Give the next resolution. Degrees rise by two, so that every sector gains polynomials."""
        first, second = (quick_length(1.3 * count) for count in self.points)
        return type(self)(
            degree=self.degree + 2,
            vertical_degree=self.vertical_degree + 2,
            points=(first, second),
            rank=self.rank + 24,
            residual=self.residual,
        )

    def is_affordable(self, scene: PillarScene) -> bool:
        """Say whether a scene at this resolution, and its check at the next, are within the limits."""
        return self.finer()._unknowns <= MOST_UNKNOWNS and self._grid_values(scene) <= MOST_GRID_VALUES

    def cost(self, scene: PillarScene, polarisations: int = 2) -> Cost:
        """Estimate a solve with its check, from times and peaks of memory that were measured on designed masks."""
        finer_unknowns = self.finer()._unknowns
        checking = Cost(2e-6 * finer_unknowns**2, 150 * finer_unknowns**2)
        solving = self.unchecked_cost(scene)
        return Cost(checking.seconds + polarisations * solving.seconds, max(checking.bytes, solving.bytes))

    def unchecked_cost(self, scene: PillarScene) -> Cost:
        """Estimate the iteration for one polarisation, in a basis that is already there."""
        pillars = len(scene.places)
        products = (1200 * pillars / (pillars + 250) + 150) * math.log(self.residual) / math.log(_USUAL_RESIDUAL)
        seconds_for_a_product = 3e-8 * self._grid_values(scene) + 1.5e-8 * self.rank**2 * pillars
        held = 110 * self._grid_values(scene) + 160 * self.rank**2 * pillars
        return Cost(products * seconds_for_a_product, max(held, 150 * self._unknowns**2))

    @property
    def _unknowns(self) -> int:
        return 3 * (self.vertical_degree + 1) * (self.degree + 1) * (self.degree + 2) // 2

    def _grid_values(self, scene: PillarScene) -> int:
        return 3 * (self.vertical_degree + 1) * math.prod(self.points) * math.prod(scene.cells)
