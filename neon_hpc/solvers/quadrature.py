"""Quadrature rules on [0, 1], as points and weights."""

from functools import cache

import numpy as np

from neon_hpc.arrays import Array


@cache
def gauss(count: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


@cache
def lobatto(order: int) -> tuple[Array, Array]:
    """With `order` + 1 points, the ends among them."""
    legendre = np.polynomial.Legendre.basis(order)
    points = np.r_[-1, legendre.deriv().roots().real, 1]
    points = (points - points[::-1]) / 2
    return (points + 1) / 2, 1 / (order * (order + 1) * legendre(points) ** 2)
