"""Plane waves in the layered background, in closed form."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene


class Layers:
    """The half-spaces and layers of a scene, as light meets them that comes from below, or else from above."""

    def __init__(self, scene: Scene, *, from_above: bool = False) -> None:
        self.scene = scene
        self._direction = -1 if from_above else 1
        heights = [0.0, *(face for layer in scene.background_layers for face in layer.shape.bounds()[1])]
        # What lies on the domain's edge goes on for ever.
        self._faces = faces = np.unique(self._direction * np.clip(heights, *scene.y))
        middles = np.r_[faces[0] - 1, (faces[:-1] + faces[1:]) / 2, faces[-1] + 1]
        self.permittivities = scene.paint_background(
            np.zeros(1), np.clip(self._direction * middles, *scene.just_inside(1))
        )

    def field(self, kx: Array, x: Array, y: Array) -> Array:
        """The total field as [wave, point], of waves with these wavenumbers along x and amplitude 1 at the origin."""
        scene, faces, epsilon = self.scene, self._faces, self.permittivities[:, None]
        ky = np.sqrt(scene.k**2 * epsilon - kx**2)
        ky[abs(ky) < 1e-7 * scene.k] = 1e-7 * scene.k  # at the critical angle, waves up and down would be one function
        admittance = scene.stiffness(epsilon) * ky
        bottoms, tops = np.r_[faces[0], faces], np.r_[faces, faces[-1]]
        across = np.exp(1j * ky * (tops - bottoms)[:, None])

        # Each wave is referred to the face that it leaves, so that nothing grows in thick metal.
        reflection, transmission = np.zeros((2, *ky.shape), complex)
        for layer in reversed(range(len(faces))):
            returned = reflection[layer + 1] * across[layer + 1] ** 2
            fresnel = (admittance[layer] - admittance[layer + 1]) / (admittance[layer] + admittance[layer + 1])
            reflection[layer] = (fresnel + returned) / (1 + fresnel * returned)
            transmission[layer] = (1 + fresnel) / (1 + fresnel * returned)
        onward = np.cumprod(np.vstack([np.exp(1j * ky[0] * faces[0]), (transmission * across)[:-1]]), axis=0)
        back = onward * across * reflection

        y = self._direction * y
        at = np.searchsorted(faces, y)
        field = onward[at].T * np.exp(1j * ky[at].T * (y - bottoms[at]))
        field += back[at].T * np.exp(1j * ky[at].T * (tops[at] - y).clip(0))
        return np.asarray(field * np.exp(1j * kx[:, None] * x))


def background_field(scene: Scene, x: Array, y: Array) -> Array:
    """The problem's own plane wave, as it would be with no shapes but the layers."""
    return np.asarray(Layers(scene).field(np.array([scene.kx]), x, y)[0])
