"""Plane waves in the layered background, in closed form.

The half-spaces count as the first and the last layer, and have no thickness. In layer j, a wave exp(i kx x) has

    u = A_j exp(i ky_j (y − bottom_j)) + B_j exp(i ky_j (top_j − y)),    ky_j = √(k² ε_j − kx²).

The onward wave A and the backward wave B are each referred to the face that they leave, so nothing grows in thick
metal. Across a face, u and a ∂u/∂y are continuous. With the admittance Y_j = a_j ky_j, the passage
p_j = exp(i ky_j (top_j − bottom_j)), and Fresnel's coefficient f_j = (Y_j − Y_j+1) / (Y_j + Y_j+1), that gives

    R_j = B_j / (A_j p_j) = (f_j + ρ) / (1 + f_j ρ),    where ρ = R_j+1 p_j+1² is what returns from beyond the face,
    T_j = A_j+1 / (A_j p_j) = (1 + f_j) / (1 + f_j ρ).

R is found backwards from the far half-space, where it is 0, and then A forwards from the incident wave.
"""

from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.axis import middles
from neon_hpc.solvers.helmholtz.scene import Scene

# At the critical angle the onward and the backward wave would be one function, so |ky| / k is kept this far from 0.
LEAST_KY = 1e-7


class _LayerWaves(NamedTuple):
    ky: Array  # [layer, wave]
    onward: Array  # A as [layer, wave]
    backward: Array  # B as [layer, wave]
    determinant: Array  # [wave]


class Layers:
    """The half-spaces and layers of a scene, in the order in which light meets them.

    Args:
        scene: The scene. Shapes that are no layers are left out.
        from_above: Whether the light comes from above, and not from below.
        least_loss: The Im ε / |ε| that is added to each layer between the half-spaces.

    Attributes:
        permittivities: The ε of each layer. The first is that of the half-space from which the light comes.
    """

    def __init__(self, scene: Scene, *, from_above: bool = False, least_loss: float = 0.0) -> None:
        self.scene = scene
        self._direction = -1 if from_above else 1
        heights = [0.0, *(face for layer in scene.background_layers for face in layer.shape.bounds()[1])]
        # Heights are counted along the light's way. What lies on the domain's edge goes on for ever.
        faces = np.unique(self._direction * np.clip(heights, *scene.y))
        self._faces = faces
        self._bottoms = np.r_[faces[0], faces]
        self._tops = np.r_[faces, faces[-1]]
        within_layers = np.r_[faces[0] - 1, middles(faces), faces[-1] + 1]
        y = np.clip(self._direction * within_layers, *scene.just_inside(1))
        self.permittivities = scene.paint_background(np.zeros(1), y)
        self.permittivities[1:-1] += 1j * least_loss * abs(self.permittivities[1:-1])

    @property
    def optical_thickness(self) -> float:
        """The phase, in radians, of one pass through all layers that let light in."""
        return float(self.scene.k * np.sqrt(self.permittivities.real.clip(0)) @ (self._tops - self._bottoms))

    def layer_at(self, y: Array) -> Array:
        """Give the number of the layer at each height."""
        return np.searchsorted(self._faces, self._direction * y)

    def determinant(self, kx: Array) -> Array:
        """Evaluate a function of the wavenumber along x that has no poles, and is zero for each mode of the layers.

        It is the product of the denominators (1 + f_j ρ)(Y_j + Y_j+1), each scaled to a size of about 1.
        """
        return self._waves(kx).determinant

    def profiles(self, kx: Array, y: Array) -> Array:
        """Give the total field on x = 0 as [wave, height], of waves that come in with amplitude 1 at the origin."""
        waves = self._waves(kx)
        layer = self.layer_at(y)
        ky = waves.ky[layer].T
        from_bottom = self._direction * y - self._bottoms[layer]
        to_top = (self._tops[layer] - self._direction * y).clip(0)  # in the far half-space B is 0, and must not grow
        onward = waves.onward[layer].T * np.exp(1j * ky * from_bottom)
        return np.asarray(onward + waves.backward[layer].T * np.exp(1j * ky * to_top))

    def _waves(self, kx: Array) -> _LayerWaves:
        scene = self.scene
        epsilon = self.permittivities[:, None]
        ky = np.sqrt(scene.k**2 * epsilon - kx**2)
        ky[abs(ky) < LEAST_KY * scene.k] = LEAST_KY * scene.k
        admittance = scene.stiffness(epsilon) * ky
        passage = np.exp(1j * ky * (self._tops - self._bottoms)[:, None])

        reflection = np.zeros(ky.shape, complex)
        transmission = np.zeros(ky.shape, complex)
        determinant = np.ones(len(kx), complex)
        for layer in reversed(range(len(self._faces))):
            near, far = admittance[layer : layer + 2]
            fresnel = (near - far) / (near + far)
            returned = reflection[layer + 1] * passage[layer + 1] ** 2
            denominator = 1 + fresnel * returned
            reflection[layer] = (fresnel + returned) / denominator
            transmission[layer] = (1 + fresnel) / denominator
            determinant *= denominator * (near + far) / (abs(near) + abs(far))

        incident = np.exp(1j * ky[0] * self._faces[0])
        onward = np.cumprod(np.vstack([incident, (transmission * passage)[:-1]]), axis=0)
        # This factor has no zero, but it draws attention to the kink at the far half-space's critical angle.
        kink = np.sqrt(ky[-1] / scene.k + 1e-3)
        return _LayerWaves(ky, onward, onward * passage * reflection, determinant * kink)


def background_field(scene: Scene, x: Array, y: Array) -> Array:
    """Give the problem's plane wave at points, as it would be with no shapes but the layers."""
    profile = Layers(scene).profiles(np.array([scene.kx]), y)[0]
    return np.asarray(profile * np.exp(1j * scene.kx * x))
