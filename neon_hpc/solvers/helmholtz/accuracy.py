"""How fine a mesh is: the user's settings, the defaults, and the steps of refinement."""

from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene

HIGHEST_CHOSEN_ORDER = 12
# From 0.71 wavelengths an element can resonate on its own, and its interior could not be eliminated.
MAX_ELEMENT_WAVELENGTHS = 0.6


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

    def refined(self, *, keep_order: bool) -> "Accuracy":
        """The next step, which improves every part of the mesh, so that a small change means a small error."""
        if keep_order or self.order >= HIGHEST_CHOSEN_ORDER:
            return replace(self, subdivision=2 * self.subdivision, corner_layers=self.corner_layers + 1)
        resolution = self.resolution and self.resolution * (self.order + 2) / self.order
        return replace(self, order=self.order + 2, resolution=resolution, corner_layers=self.corner_layers + 1)


def wave_index(epsilon: Array) -> Array:
    """How fast the field turns inside a material, in units of the vacuum wavenumber."""
    return np.asarray(np.maximum(np.sqrt(epsilon).real, 1.0))


def plasmon_index(scene: Scene, thinnest: float) -> float:
    """A bound for surface waves, which are shorter than light in either material, and more so on thin films."""
    real = scene.permittivities.real
    if scene.problem.polarization == "Ez" or real.min() >= 0 or real.max() <= 0:
        return 0.0
    metals, dielectric = scene.permittivities[real < 0], real.max()
    surface = np.sqrt(abs(metals) * dielectric / np.maximum(abs(metals + dielectric), 1e-9))
    film = 2 * dielectric / (abs(metals) * scene.k * thinnest)
    return float(min(np.hypot(surface, film).max(), 8 * np.sqrt(dielectric)))
