"""Orthonormal polynomials on the square and on the disc, of which every footprint is a stretched and turned copy."""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy import special
from typing_extensions import override

from neon_hpc.arrays import Array


class FootprintPolynomials(ABC):
    """All polynomials up to a degree, on a footprint that reaches from −1 to 1 along x and y.

    Attributes:
        degrees: The degree of each.
        parities: Whether each is odd, as [polynomial, x or y].
    """

    degrees: Array
    parities: Array

    @abstractmethod
    def quadrature(self, count: int) -> tuple[Array, Array]:
        """Give points x + iy, about `count` across, and the polynomials times their weights as [point, polynomial]."""

    @abstractmethod
    def transforms(self, wavevectors: Array) -> Array:
        """Give the Fourier transforms as [wavevector, polynomial], without their factor of (−i) to the degree."""


class LegendreProducts(FootprintPolynomials):
    """Products of Legendre polynomials, on the square."""

    def __init__(self, degree: int) -> None:
        self._orders = np.array([(m, n) for m in range(degree + 1) for n in range(degree + 1 - m)])
        self._norms = np.sqrt((self._orders + 0.5).prod(axis=1))
        self._degree = degree
        self.degrees = self._orders.sum(axis=1)
        self.parities = self._orders % 2

    @override
    def quadrature(self, count: int) -> tuple[Array, Array]:
        nodes, weights = legendre.leggauss(count)
        weighted = legendre.legvander(nodes, self._degree) * weights[:, None]
        m, n = self._orders.T
        products = weighted[:, None, m] * weighted[None, :, n] * self._norms
        return (nodes[:, None] + 1j * nodes).ravel(), products.reshape(count**2, -1)

    @override
    def transforms(self, wavevectors: Array) -> Array:
        orders = np.arange(self._degree + 1)
        along_x, along_y = (
            special.spherical_jn(orders, part[:, None]) for part in (wavevectors.real, wavevectors.imag)
        )
        m, n = self._orders.T
        return np.asarray(4 * self._norms * along_x[:, m] * along_y[:, n])


class ZernikePolynomials(FootprintPolynomials):
    """Zernike's polynomials, on the disc. A negative order around the axis stands for a sine."""

    def __init__(self, degree: int) -> None:
        self.degrees, self._around = np.array([(n, m) for n in range(degree + 1) for m in range(-n, n + 1, 2)]).T
        self._norms = np.sqrt((self.degrees + 1) * np.where(self._around, 2, 1) / np.pi)
        is_sine = self._around < 0
        self.parities = np.stack([(self._around + is_sine) % 2, is_sine], axis=1)

    @override
    def quadrature(self, count: int) -> tuple[Array, Array]:
        nodes, weights = legendre.leggauss(count // 2 + 1)  # in the square of the radius
        radii = np.sqrt((nodes[:, None] + 1) / 2)
        angles = (np.arange(2 * count) + 0.5) * np.pi / count
        m = abs(self._around)
        radial = radii**m * special.eval_jacobi((self.degrees - m) // 2, 0, m, nodes[:, None])
        products = (radial * weights[:, None])[:, None] * self._angular(angles) * np.pi / (4 * count)
        return (radii * np.exp(1j * angles)).ravel(), products.reshape(-1, len(m))

    @override
    def transforms(self, wavevectors: Array) -> Array:
        lengths = abs(wavevectors)[:, None]
        radial = special.jv(np.arange(self.degrees.max() + 1) + 1, lengths) / lengths
        return np.asarray(2 * np.pi * radial[:, self.degrees] * self._angular(np.angle(wavevectors)))

    def _angular(self, angles: Array) -> Array:
        phases = abs(self._around) * angles[:, None]
        return np.asarray(self._norms * np.where(self._around < 0, np.sin(phases), np.cos(phases)))


@cache
def polynomials_on(kind: str, degree: int) -> FootprintPolynomials:
    """Give the polynomials for a kind of footprint."""
    return LegendreProducts(degree) if kind == "rectangle" else ZernikePolynomials(degree)
