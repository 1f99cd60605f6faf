"""Plane waves in the layered background, in closed form."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene


class Layers:
    """The half-spaces and layers of a scene, as light meets them that comes from below, or else from above.

    `least_loss` is the Im ε / |ε| that is added to each layer.
    """

    def __init__(self, scene: Scene, *, from_above: bool = False, least_loss: float = 0.0) -> None:
        self.scene = scene
        self._direction = -1 if from_above else 1
        heights = [0.0, *(face for layer in scene.background_layers for face in layer.shape.bounds()[1])]
        # What lies on the domain's edge goes on for ever.
        self._faces = faces = np.unique(self._direction * np.clip(heights, *scene.y))
        self._bottoms, self._tops = np.r_[faces[0], faces], np.r_[faces, faces[-1]]
        middles = np.r_[faces[0] - 1, (faces[:-1] + faces[1:]) / 2, faces[-1] + 1]
        places = np.clip(self._direction * middles, *scene.just_inside(1))
        self.permittivities = scene.paint_background(np.zeros(1), places)
        self.permittivities[1:-1] += 1j * least_loss * abs(self.permittivities[1:-1])

    @property
    def optical_thickness(self) -> float:
        """The phase of one pass through all layers that let light in."""
        return float(self.scene.k * np.sqrt(self.permittivities.real.clip(0)) @ (self._tops - self._bottoms))

    def layer_at(self, y: Array) -> Array:
        return np.searchsorted(self._faces, self._direction * y)

    def determinant(self, kx: Array) -> Array:
        """A function of the wavenumber along x that has no poles, and is zero for each mode of the layers."""
        return self._amplitudes(kx)[3]

    def profiles(self, kx: Array, y: Array) -> Array:
        """The total field on x = 0 as [wave, height], of waves that come in with amplitude 1 at the origin."""
        ky, onward, back, _ = self._amplitudes(kx)
        at, y = self.layer_at(y), self._direction * y
        field = onward[at].T * np.exp(1j * ky[at].T * (y - self._bottoms[at]))
        return np.asarray(field + back[at].T * np.exp(1j * ky[at].T * (self._tops[at] - y).clip(0)))

    def _amplitudes(self, kx: Array) -> tuple[Array, Array, Array, Array]:
        """ky and the two waves as [layer, wave], and the determinant.

        Each wave is referred to the face that it leaves, so that nothing grows in thick metal.
        """
        scene, epsilon = self.scene, self.permittivities[:, None]
        ky = np.sqrt(scene.k**2 * epsilon - kx**2)
        ky[abs(ky) < 1e-7 * scene.k] = 1e-7 * scene.k  # at the critical angle, waves up and down would be one function
        admittance = scene.stiffness(epsilon) * ky
        across = np.exp(1j * ky * (self._tops - self._bottoms)[:, None])
        reflection, transmission = np.zeros((2, *ky.shape), complex)
        determinant = np.ones(len(kx), complex)
        for layer in reversed(range(len(self._faces))):
            returned = reflection[layer + 1] * across[layer + 1] ** 2
            total = admittance[layer] + admittance[layer + 1]
            fresnel = (admittance[layer] - admittance[layer + 1]) / total
            reflection[layer] = (fresnel + returned) / (1 + fresnel * returned)
            transmission[layer] = (1 + fresnel) / (1 + fresnel * returned)
            determinant *= (1 + fresnel * returned) * total / (abs(admittance[layer]) + abs(admittance[layer + 1]))
        onward = np.cumprod(np.vstack([np.exp(1j * ky[0] * self._faces[0]), (transmission * across)[:-1]]), axis=0)
        # The last factor has no zero, but it draws attention to the kink at the far half-space's critical angle.
        return ky, onward, onward * across * reflection, determinant * np.sqrt(ky[-1] / scene.k + 1e-3)


def background_field(scene: Scene, x: Array, y: Array) -> Array:
    """The problem's own plane wave, as it would be with no shapes but the layers."""
    return np.asarray(Layers(scene).profiles(np.array([scene.kx]), y)[0] * np.exp(1j * scene.kx * x))
