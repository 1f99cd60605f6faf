"""The plane wave in the layered background, in closed form."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene


def background_field(scene: Scene, x: Array, y: Array) -> Array:
    faces = np.unique([0.0, *(face for layer in scene.background_layers for face in layer.shape.bounds()[1])])
    middles = np.r_[faces[0] - 1, (faces[:-1] + faces[1:]) / 2, faces[-1] + 1]
    epsilon = scene.paint_background(np.zeros(1), middles)
    ky = np.sqrt(scene.k**2 * epsilon - scene.kx**2)
    ky[abs(ky) < 1e-7 * scene.k] = 1e-7 * scene.k  # at the critical angle, waves up and down would be one function
    admittance = scene.stiffness(epsilon) * ky
    bottoms, tops = np.r_[faces[0], faces], np.r_[faces, faces[-1]]
    across = np.exp(1j * ky * (tops - bottoms))

    # Each wave is referred to the face that it leaves, so that nothing grows in thick metal.
    reflection, transmission = np.zeros((2, len(ky)), complex)
    for layer in reversed(range(len(faces))):
        returned = reflection[layer + 1] * across[layer + 1] ** 2
        fresnel = (admittance[layer] - admittance[layer + 1]) / (admittance[layer] + admittance[layer + 1])
        reflection[layer] = (fresnel + returned) / (1 + fresnel * returned)
        transmission[layer] = (1 + fresnel) / (1 + fresnel * returned)
    up = np.exp(1j * ky[0] * faces[0]) * np.cumprod(np.r_[1, (transmission * across)[:-1]])
    down = up * across * reflection

    at = np.searchsorted(faces, y)
    field = up[at] * np.exp(1j * ky[at] * (y - bottoms[at])) + down[at] * np.exp(1j * ky[at] * (tops[at] - y).clip(0))
    return np.asarray(field * np.exp(1j * scene.kx * x))
