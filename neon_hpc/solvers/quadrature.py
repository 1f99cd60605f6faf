"""Quadrature rules on [0, 1], as points and weights. The arrays are cached, and must not be changed."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from neon_hpc.arrays import Array


@cache
def gauss(count: int) -> tuple[Array, Array]:
    """Give the Gauss–Legendre rule of `count` points, which is exact up to the degree 2 × `count` − 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


@cache
def lobatto(order: int) -> tuple[Array, Array]:
    """Give the Gauss–Lobatto rule of `order` + 1 points, which is exact up to the degree 2 × `order` − 1.

    The points are the ends, and the extrema of the Legendre polynomial P of that order. Each has the weight
    1 / (order (order + 1) P²).
    """
    legendre = np.polynomial.Legendre.basis(order)
    points = np.r_[-1, legendre.deriv().roots().real, 1]
    points = (points - points[::-1]) / 2  # exactly symmetric
    return (points + 1) / 2, 1 / (order * (order + 1) * legendre(points) ** 2)


@cache
def lobatto_derivative(order: int) -> Array:
    """Give the matrix from a polynomial's values at the Lobatto points to those of its derivative."""
    places = 2 * lobatto(order)[0] - 1
    coefficients = np.linalg.inv(chebyshev.chebvander(places, order))
    return np.asarray(2 * chebyshev.chebvander(places, order - 1) @ chebyshev.chebder(coefficients))
