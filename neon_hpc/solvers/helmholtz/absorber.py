"""The layer that swallows outgoing waves. Each cell in it takes the mean of a smooth profile."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Absorber, Helmholtz
from neon_hpc.problems.shapes import Span

# Thickness in wavelengths of the thinner half-space, round-trip amplitude, and fewest cells.
_DEFAULTS = {"pml": (0.75, 1e-16, 3), "sponge": (1.5, 1e-3, 8)}
_REAL_STRETCH = 0.5  # beside the imaginary part, so that evanescent waves fade faster too


@dataclass(frozen=True)
class AbsorbingLayer:
    is_pml: bool
    thickness: float
    strength: float  # the profile's integral across the layer
    min_cells: int

    @classmethod
    def around(cls, problem: Helmholtz, below: complex, above: complex, growth: float) -> "AbsorbingLayer":
        settings = problem.absorber or Absorber()
        wavelengths, reflection, min_cells = _DEFAULTS[settings.kind]
        index = min((cmath.sqrt(epsilon).real for epsilon in (below, above) if epsilon.real > 0), default=1.0)
        decay = -math.log(settings.reflection or reflection) * problem.wavelength / (2 * math.pi)
        is_pml = settings.kind == "pml"
        thickness = settings.thickness or wavelengths * problem.wavelength / index
        strength = decay / (2 * index) if is_pml else decay * index
        return cls(is_pml, growth * thickness, growth * strength, max(round(growth * min_cells), min_cells))

    def cell_count(self, max_size: float) -> int:
        return max(self.min_cells, math.ceil(self.thickness / max_size - 1e-9))

    def coefficients(self, edges: Array, domain: Span) -> tuple[Array, Array]:
        """For the cells between `edges`: the complex stretch of the coordinate, and the imaginary part added to ε."""
        depth = (edges - np.clip(edges, *domain)) / self.thickness
        profile = self.strength * np.diff(depth**3) / np.diff(edges)
        if self.is_pml:
            return 1 + (_REAL_STRETCH + 1j) * profile, np.zeros_like(profile)
        return np.ones(len(profile), complex), profile
