"""The power that reaches the far field of an open problem, past layers and half-spaces that absorb."""

import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.scene import Scene

# A material counts as clear up to this Im ε / |ε|, which is k = 1e-4 n. Glass and water, as measured, lie below it.
CLEAR = 2e-4
POINTS_AT_ONCE = 20_000


def absorbs(epsilon: Array | complex) -> bool:
    """Whether any of these materials is not clear."""
    values = np.asarray(epsilon)
    return bool((values.imag > CLEAR * abs(values)).any())


def far_field_power(scene: Scene, x: Array, y: Array, currents: Array) -> float:
    """What currents at these points, in the bare background, send into the half-spaces that are clear."""
    halves = (Layers(scene, from_above=from_above) for from_above in (False, True))
    return sum(_into_first_half_space(layers, x, y, currents) for layers in halves)


def _into_first_half_space(layers: Layers, x: Array, y: Array, currents: Array) -> float:
    """By reciprocity, the wave that leaves at the angle θ is the currents' overlap with the wave ψ that comes in there.

    With a the equation's stiffness in that half-space, the power is ∫ |Σ currents ψ|² dθ / (8π k a).
    """
    from scipy.integrate import cubature

    scene, epsilon = layers.scene, layers.permittivities[0]
    if epsilon.real <= 0 or absorbs(epsilon):
        return 0.0
    wavenumber = scene.k * math.sqrt(epsilon.real)

    def brightness(angles: Array) -> Array:
        kx = wavenumber * np.sin(angles[:, 0])
        parts = (slice(first, first + POINTS_AT_ONCE) for first in range(0, len(x), POINTS_AT_ONCE))
        return np.asarray(abs(sum((layers.field(kx, x[p], y[p]) @ currents[p] for p in parts), 0 * kx)) ** 2)

    integral = cubature(brightness, [-math.pi / 2], [math.pi / 2], rtol=1e-7, max_subdivisions=1000).estimate
    return float(integral / (8 * math.pi * scene.k * scene.stiffness(epsilon).real))
