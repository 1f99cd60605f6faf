"""How singular the field is where materials meet at right angles. That decides how fast any method converges."""

import numpy as np

from neon_hpc.arrays import Array

MAX_MATERIALS_PAIRED = 100


def corner_exponent(a: Array, b: Array, c: Array, d: Array) -> Array:
    """The real part of ν, where the potential goes as r^ν around four quadrants of these permittivities, in turn.

    It is 1 on a flat face, 2/3 or more at a dielectric's corner, and 0 at that of a lossless metal whose ε lies
    between −3 and −1/3 of its neighbour's. There the field has no finite energy.
    """
    quadrants = np.array(np.broadcast_arrays(a, b, c, d), complex)
    pairs = quadrants.sum(axis=0) * (1 / quadrants).sum(axis=0)
    cross = quadrants[0] * quadrants[2] / (quadrants[1] * quadrants[3])
    with np.errstate(all="ignore"):
        # r^ν solves Laplace's equation in all four wedges if tan²(νπ/2) is this ratio.
        exponent = 2 / np.pi * np.arctan(np.sqrt(pairs / (cross + 1 / cross - 2))).real
    return np.asarray(np.fmin(abs(exponent), 0.999))


def worst_metal_exponent(permittivities: Array) -> float:
    """The least exponent of a corner between any metal and any dielectric among these; 1 if there is no such pair."""
    distinct = np.unique(permittivities)
    metals, dielectrics = (
        kind[:: len(kind) // MAX_MATERIALS_PAIRED + 1]
        for kind in (distinct[distinct.real < 0], distinct[distinct.real >= 0])
    )
    return float(corner_exponent(metals[:, None], dielectrics, dielectrics, dielectrics).min(initial=1.0))
