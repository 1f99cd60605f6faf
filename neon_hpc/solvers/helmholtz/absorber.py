"""The layer that swallows outgoing waves: a perfectly matched layer (PML), or a sponge.

At the depth d into a layer of thickness T and strength S, the profile is σ = 3 S d² / T³, whose integral is S. Each
cell takes the mean of σ. With n the refractive index, and R the amplitude left after a round trip at normal incidence:

    PML      stretches the coordinate by s = 1 + (1/2 + i) σ    R = exp(−2 k n S)
    sponge   adds iσ to ε, and so about iσ / 2n to n            R = exp(−k S / n)
"""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Absorber, Helmholtz
from neon_hpc.problems.shapes import Span


class _AbsorberDefaults(NamedTuple):
    wavelengths: float  # the thickness, in wavelengths of the half-space of lower index
    reflection: float
    min_cells: int


_DEFAULTS = {"pml": _AbsorberDefaults(0.75, 1e-16, 3), "sponge": _AbsorberDefaults(1.5, 1e-3, 8)}
_REAL_STRETCH = 0.5  # beside the imaginary part, so that evanescent waves fade faster too


@dataclass(frozen=True)
class AbsorbingLayer:
    """An absorber with its defaults filled in.

    Attributes:
        is_pml: Whether it is a PML, and not a sponge.
        thickness: T, in µm.
        strength: S, in µm.
        min_cells: The fewest cells across it that follow the profile well enough.
    """

    is_pml: bool
    thickness: float
    strength: float
    min_cells: int

    @classmethod
    def around(cls, problem: Helmholtz, below: complex, above: complex, growth: float) -> "AbsorbingLayer":
        """Fit the absorber to half-spaces of these permittivities, and make it `growth` times as thick and strong."""
        settings = problem.absorber or Absorber()
        defaults = _DEFAULTS[settings.kind]
        is_pml = settings.kind == "pml"
        index = min((cmath.sqrt(epsilon).real for epsilon in (below, above) if epsilon.real > 0), default=1.0)
        thickness = settings.thickness or defaults.wavelengths * problem.wavelength / index
        decay = -math.log(settings.reflection or defaults.reflection) * problem.wavelength / (2 * math.pi)  # −ln R / k
        strength = decay / (2 * index) if is_pml else decay * index
        min_cells = max(round(growth * defaults.min_cells), defaults.min_cells)
        return cls(is_pml, growth * thickness, growth * strength, min_cells)

    def cell_count(self, max_size: float) -> int:
        """Give the number of cells across the layer, if none may be larger than `max_size`."""
        return max(self.min_cells, math.ceil(self.thickness / max_size - 1e-9))

    def coefficients(self, edges: Array, domain: Span) -> tuple[Array, Array]:
        """Give the stretch s, and the imaginary part that is added to ε, of each cell between `edges` along an axis."""
        depth = (edges - np.clip(edges, *domain)) / self.thickness
        profile = self.strength * np.diff(depth**3) / np.diff(edges)
        if self.is_pml:
            return 1 + (_REAL_STRETCH + 1j) * profile, np.zeros_like(profile)
        return np.ones(len(profile), complex), profile
