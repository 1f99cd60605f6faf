"""How fine a mesh is: the user's settings, the defaults, and the steps of refinement."""

from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene

HIGHEST_CHOSEN_ORDER = 12
# From 0.71 wavelengths an element can resonate on its own, and its interior could not be eliminated.
MAX_ELEMENT_WAVELENGTHS = 0.6
MAX_DEFAULT_ELEMENT_WAVELENGTHS = 0.5
# Nodes per wavelength, by order.
LOW_ORDER_RESOLUTIONS = {1: 40, 2: 32, 3: 32, 4: 24, 5: 24}
HIGH_ORDER_RESOLUTION = 16
CONDUCTOR_INDEX = 4.0
MAX_PLASMON_SHORTENING = 8  # against light in the dielectric


@dataclass(frozen=True)
class Accuracy:
    """Everything that decides how fine a scene's mesh is.

    Attributes:
        order: The degree of the elements' polynomials. Order 1 stands for the five-point scheme.
        resolution: Nodes per wavelength in each material, or None for the order's default.
        corner_layers: Layers of ever smaller elements at each corner, beyond those that the materials call for.
        subdivision: Into how many parts each element is cut along each axis.
        triangles: Whether the elements are triangles, and not rectangles.
    """

    order: int
    resolution: float | None = None
    corner_layers: int = 0
    subdivision: int = 1
    triangles: bool = False

    @property
    def element_wavelengths(self) -> float:
        """The size of an element before subdivision, in wavelengths of its material."""
        if self.resolution is not None:
            return min(self.order / self.resolution, MAX_ELEMENT_WAVELENGTHS)
        resolution = LOW_ORDER_RESOLUTIONS.get(self.order, HIGH_ORDER_RESOLUTION)
        return min(self.order / resolution, MAX_DEFAULT_ELEMENT_WAVELENGTHS)

    def coarser(self) -> "Accuracy":
        """Give the same elements a lower order and blunter corners, as a cheap check on this accuracy."""
        order = self.order - (2 if self.order > 6 else 1)
        return replace(self, order=order, resolution=order / self.element_wavelengths, corner_layers=-1)

    def refined(self, *, keep_order: bool) -> "Accuracy":
        """Give the next step, which improves every part of the mesh, so that a small change means a small error.

        It raises the order or else halves the elements, and adds a layer at the corners.
        """
        if keep_order or self.order >= HIGHEST_CHOSEN_ORDER:
            return replace(self, subdivision=2 * self.subdivision, corner_layers=self.corner_layers + 1)
        order = self.order + (2 if self.order > 3 else 1)  # low orders are for maps that fill the memory
        resolution = None if self.resolution is None else self.resolution * order / self.order
        return replace(self, order=order, resolution=resolution, corner_layers=self.corner_layers + 1)


def wave_index(epsilon: Array) -> Array:
    """Give how fast the field turns throughout each material, in units of the vacuum wavenumber.

    That is Re √ε, and 1 at least. In a good conductor the field turns only within the skin, to which the mesh is
    graded anyway, so there it is `CONDUCTOR_INDEX` at most.
    """
    index = np.sqrt(epsilon)
    is_conductor = 2 * index.imag > index.real
    return np.asarray(index.real.clip(1, np.where(is_conductor, CONDUCTOR_INDEX, np.inf)))


def plasmon_index(scene: Scene, thinnest: float) -> float:
    """Estimate the highest effective index of the scene's surface waves, or give 0 if it can have none.

    They need Hz, a metal εm and a dielectric εd. On one face the index is √(εm εd / (εm + εd)). On a film or in a gap
    of the small thickness t, which is `thinnest` µm, it tends to 2 εd / (|εm| k t). The two are added in quadrature.
    """
    if scene.problem.polarization == "Ez":
        return 0.0
    permittivities = scene.permittivities
    real = permittivities.real
    if real.min() >= 0 or real.max() <= 0:
        return 0.0
    metals = permittivities[real < 0]
    dielectric = real.max()
    on_face = np.sqrt(abs(metals) * dielectric / np.maximum(abs(metals + dielectric), 1e-9))
    on_film = 2 * dielectric / (abs(metals) * scene.k * thinnest)
    return float(min(np.hypot(on_face, on_film).max(), MAX_PLASMON_SHORTENING * np.sqrt(dielectric)))
