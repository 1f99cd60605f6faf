"""The functions on the unit triangle and the unit square: nodal ones for Ez, and Nédélec's first kind for (Ex, Ey).

They are hierarchical. A higher order only adds functions, so each side of a mesh can have an order of its own. Along a
side, both shapes' nodal functions are those of `segment_functions`, and their edge functions are those functions'
slopes. Running a side backwards multiplies its function of degree j by (−1)ʲ.

A point is the complex number ξ + iη. Side s runs from corner s to the next one, anticlockwise.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss

# The degree of the polynomials that map a unit shape onto a curved element.
MAP_DEGREE = 4


@dataclass(frozen=True)
class _Scalar:
    """A function at some points, with its gradient as ∂/∂ξ + i ∂/∂η."""

    value: Array
    gradient: Array

    def __mul__(self, other: "_Scalar") -> "_Scalar":
        return _Scalar(self.value * other.value, self.value * other.gradient + self.gradient * other.value)

    def __sub__(self, other: "_Scalar") -> "_Scalar":
        return _Scalar(self.value - other.value, self.gradient - other.gradient)

    def legendre(self, degree: int, derivative: int = 0) -> "_Scalar":
        """Give a Legendre polynomial of this function, or a derivative of one."""
        polynomial = Legendre.basis(degree).deriv(derivative)
        return _Scalar(polynomial(self.value), polynomial.deriv()(self.value) * self.gradient)

    def as_nodal(self) -> Array:
        """Give ∂/∂ξ, ∂/∂η and the value."""
        return np.array([self.gradient.real, self.gradient.imag, self.value])

    def times_gradient(self, other: "_Scalar") -> Array:
        """Give the two components and the curl of this function times the gradient of another."""
        vector = self.value * other.gradient
        return np.array([vector.real, vector.imag, (self.gradient.conj() * other.gradient).imag])


class Family(NamedTuple):
    """The nodal or the edge functions of a shape, each as [function, part, point].

    The first two parts are a vector: a nodal function's gradient, or an edge function itself. The third is a nodal
    function's value, or an edge function's curl.

    Attributes:
        at_corners: One for each corner. There are no such edge functions.
        on_sides: Those of each side in turn, by rising degree. Nodal ones start at degree 2, and edge ones at 1.
        inside: Those that have no trace on any side.
        inside_degrees: Their degrees along ξ and η. On a triangle, both are the total degree.
    """

    at_corners: list[Array]
    on_sides: list[Array]
    inside: list[Array]
    inside_degrees: list[tuple[int, int]]

    def values(self) -> Array:
        """Give all the functions in turn, as [function, part, point]."""
        return np.array([*self.at_corners, *self.on_sides, *self.inside])


def _coordinates(points: Array) -> tuple[_Scalar, _Scalar, _Scalar]:
    """Give the functions 1, ξ and η."""
    ones = np.ones(len(points), complex)
    return _Scalar(ones.real, 0 * ones), _Scalar(points.real, ones), _Scalar(points.imag, 1j * ones)


def _along(start: _Scalar, end: _Scalar, order: int) -> list[_Scalar]:
    """Give the functions of degree 0 to `order` along a side, from the two that are linear on it."""
    return [start, end, *(start * end * (end - start).legendre(degree - 1, 1) for degree in range(2, order + 1))]


def segment_functions(order: int, places: Array) -> tuple[Array, Array]:
    """Give 1 − t, t and the integrals of Legendre's polynomials on [0, 1], and their slopes, as [degree, place]."""
    one, t, _ = _coordinates(places)
    slopes, _, values = np.array([function.as_nodal() for function in _along(one - t, t, order)]).swapaxes(0, 1)
    return values, slopes


class UnitShape(ABC):
    """The triangle or the square of which an element is the image.

    Attributes:
        corners: Its corners, anticlockwise.
        nodes: The points whose images fix an element's map.
    """

    corners: Array
    nodes: Array

    @abstractmethod
    def functions(self, order: int, points: Array) -> tuple[Family, Family]:
        """Give the edge functions and the nodal functions up to an order."""

    @abstractmethod
    def quadrature(self, count: int) -> tuple[Array, Array]:
        """Give the points and weights of a rule with `count` points along each axis."""

    @abstractmethod
    def inside_orders(self, side_orders: Array) -> Array:
        """Give the orders along ξ and η that hold the gradients of all sides' functions, from [element, side]."""

    @abstractmethod
    def clipped(self, points: Array) -> Array:
        """Move the points that lie outside the shape onto its outline."""


class _Triangle(UnitShape):
    corners = np.array([0, 1, 1j])
    nodes = np.array([complex(i, j) for i in range(MAP_DEGREE + 1) for j in range(MAP_DEGREE + 1 - i)]) / MAP_DEGREE

    @override
    def functions(self, order: int, points: Array) -> tuple[Family, Family]:
        one, b, c = _coordinates(points)
        a = one - b - c
        edge = Family([], [], [], [])
        nodal = Family([corner.as_nodal() for corner in (a, b, c)], [], [], [])

        def whitney(factor: _Scalar, start: _Scalar, end: _Scalar) -> Array:
            return np.asarray((factor * start).times_gradient(end) - (factor * end).times_gradient(start))

        for start, end in ((a, b), (b, c), (c, a)):
            higher = _along(start, end, order)[2:]
            nodal.on_sides.extend(function.as_nodal() for function in higher)
            edge.on_sides.extend([whitney(one, start, end), *map(one.times_gradient, higher)])
        for i, j in product(range(order - 1), repeat=2):
            factor = (b - a).legendre(i) * (c - a - b).legendre(j)
            if i + j + 2 <= order:
                edge.inside.extend([whitney(factor * c, a, b), whitney(factor * a, b, c)])
                edge.inside_degrees.extend([(i + j + 2, i + j + 2)] * 2)
            if i + j + 3 <= order:
                nodal.inside.append((factor * a * b * c).as_nodal())
                nodal.inside_degrees.append((i + j + 3, i + j + 3))
        return edge, nodal

    @override
    def quadrature(self, count: int) -> tuple[Array, Array]:
        points, weights = SQUARE.quadrature(count)
        return points.real * (1 - points.imag) + 1j * points.imag, weights * (1 - points.imag)

    @override
    def inside_orders(self, side_orders: Array) -> Array:
        return np.asarray(side_orders.max(axis=1, keepdims=True).repeat(2, axis=1))

    @override
    def clipped(self, points: Array) -> Array:
        in_square = SQUARE.clipped(points)
        return np.asarray(in_square / np.maximum(in_square.real + in_square.imag, 1))


class _Square(UnitShape):
    corners = np.array([0, 1, 1 + 1j, 1j])
    nodes = np.array([complex(i, j) for i, j in product(range(MAP_DEGREE + 1), repeat=2)]) / MAP_DEGREE

    @override
    def functions(self, order: int, points: Array) -> tuple[Family, Family]:
        one, right, up = _coordinates(points)
        left = one - right
        down = one - up
        edge = Family([], [], [], [])
        nodal = Family([corner.as_nodal() for corner in (left * down, right * down, right * up, left * up)], [], [], [])
        for start, end, nearness in ((left, right, down), (down, up, right), (right, left, up), (up, down, left)):
            along = _along(start, end, order)
            nodal.on_sides.extend((nearness * function).as_nodal() for function in along[2:])
            edge.on_sides.extend(map(nearness.times_gradient, along[1:]))
        of_xi = _along(left, right, order)
        of_eta = _along(down, up, order)
        for i, j in product(range(1, order + 1), range(2, order + 1)):
            edge.inside.extend([of_eta[j].times_gradient(of_xi[i]), of_xi[j].times_gradient(of_eta[i])])
            edge.inside_degrees.extend([(i, j), (j, i)])
            if i > 1:
                nodal.inside.append((of_xi[i] * of_eta[j]).as_nodal())
                nodal.inside_degrees.append((i, j))
        return edge, nodal

    @override
    def quadrature(self, count: int) -> tuple[Array, Array]:
        places, weights = gauss(count)
        return np.add.outer(places, 1j * places).ravel(), np.outer(weights, weights).ravel()

    @override
    def inside_orders(self, side_orders: Array) -> Array:
        return np.asarray(np.maximum(side_orders[:, :2], side_orders[:, 2:]))

    @override
    def clipped(self, points: Array) -> Array:
        return np.asarray(points.real.clip(0, 1) + 1j * points.imag.clip(0, 1))


TRIANGLE = _Triangle()
SQUARE = _Square()
