"""How singular the field is where materials meet at right angles. That decides how fast any method converges."""

import numpy as np

from neon_hpc.arrays import Array

MAX_MATERIALS_PAIRED = 100
_FLAT_EXPONENT = 0.999


def corner_exponent(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Give the real part of ν, where the potential goes as r^ν around four quadrants of these permittivities.

    ::

         b │ a
        ───┼───
         c │ d

    Close to the corner the field is static, and r^ν times a sine of νθ solves Laplace's equation in each quadrant. The
    potential and ε ∂/∂θ of it are continuous. They come back to themselves after a whole turn if

        tan²(νπ/2) = (a + b + c + d) (1/a + 1/b + 1/c + 1/d) / (ac/bd + bd/ac − 2).

    So ν is 1 on a flat face, 2/3 or more at a dielectric's corner, and 0 at that of a lossless metal whose ε lies
    between −3 and −1/3 of its neighbour's. There the field has no finite energy.
    """
    quadrants = np.array(np.broadcast_arrays(a, b, c, d), complex)
    sums = quadrants.sum(axis=0) * (1 / quadrants).sum(axis=0)
    cross_ratio = quadrants[0] * quadrants[2] / (quadrants[1] * quadrants[3])
    with np.errstate(all="ignore"):  # a flat face divides by zero
        exponent = 2 / np.pi * np.arctan(np.sqrt(sums / (cross_ratio + 1 / cross_ratio - 2))).real
    return np.asarray(np.fmin(abs(exponent), _FLAT_EXPONENT))


def worst_metal_exponent(permittivities: Array) -> float:
    """Give the least exponent of a corner of any metal among these in any dielectric, or 1 if there is no such pair."""
    distinct = np.unique(permittivities)
    metals = _thinned(distinct[distinct.real < 0])
    dielectrics = _thinned(distinct[distinct.real >= 0])
    if not (metals.size and dielectrics.size):
        return 1.0
    return float(corner_exponent(metals[:, None], dielectrics, dielectrics, dielectrics).min())


def _thinned(materials: Array) -> Array:
    """Keep an evenly spaced few of a pixel map's many materials, since every pair is tried."""
    return materials[:: len(materials) // MAX_MATERIALS_PAIRED + 1]
