"""How fine a mesh is: the user's settings, the defaults, and the steps of refinement."""

from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene

HIGHEST_CHOSEN_ORDER = 12
# From 0.71 wavelengths an element can resonate on its own, and its interior could not be eliminated.
MAX_ELEMENT_WAVELENGTHS = 0.6
CONDUCTOR_INDEX = 4.0


@dataclass(frozen=True)
class Accuracy:
    order: int
    resolution: float | None = None
    corner_layers: int = 0  # beyond those that the materials call for
    subdivision: int = 1
    triangles: bool = False

    @property
    def element_wavelengths(self) -> float:
        if self.resolution is not None:
            return min(self.order / self.resolution, MAX_ELEMENT_WAVELENGTHS)
        resolution = {1: 40, 2: 32, 3: 32, 4: 24, 5: 24}.get(self.order, 16)
        return min(self.order / resolution, 0.5)

    def coarser(self) -> "Accuracy":
        """The same elements with a lower order and blunter corners, as a cheap check on this one."""
        order = self.order - (2 if self.order > 6 else 1)
        return replace(self, order=order, resolution=order / self.element_wavelengths, corner_layers=-1)

    def refined(self, *, keep_order: bool) -> "Accuracy":
        """The next step, which improves every part of the mesh, so that a small change means a small error."""
        if keep_order or self.order >= HIGHEST_CHOSEN_ORDER:
            return replace(self, subdivision=2 * self.subdivision, corner_layers=self.corner_layers + 1)
        order = self.order + (2 if self.order > 3 else 1)  # low orders are for maps that fill the memory
        resolution = self.resolution and self.resolution * order / self.order
        return replace(self, order=order, resolution=resolution, corner_layers=self.corner_layers + 1)


def wave_index(epsilon: Array) -> Array:
    """How fast the field turns throughout a material, in units of the vacuum wavenumber.

    In a good conductor it turns only within the skin, to which the mesh is graded anyway.
    """
    index = np.sqrt(epsilon)
    return np.asarray(index.real.clip(1, np.where(2 * index.imag > index.real, CONDUCTOR_INDEX, np.inf)))


def plasmon_index(scene: Scene, thinnest: float) -> float:
    """A bound for surface waves, which are shorter than light in either material, and more so on thin films."""
    real = scene.permittivities.real
    if scene.problem.polarization == "Ez" or real.min() >= 0 or real.max() <= 0:
        return 0.0
    metals, dielectric = scene.permittivities[real < 0], real.max()
    surface = np.sqrt(abs(metals) * dielectric / np.maximum(abs(metals + dielectric), 1e-9))
    film = 2 * dielectric / (abs(metals) * scene.k * thinnest)
    return float(min(np.hypot(surface, film).max(), 8 * np.sqrt(dielectric)))
