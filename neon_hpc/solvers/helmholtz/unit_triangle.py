"""The polynomials on one triangle, of which every element of a triangle mesh is an image.

A place is given by its barycentric coordinates (1 − ξ − η, ξ, η), along an array's last axis.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss, lobatto

COMPLEX_STEP = 1e-30


class TriangleQuadrature(NamedTuple):
    """A rule for integrals over ξ and η.

    Attributes:
        weights: The weight of each point.
        basis: The basis as [point, node].
        derivatives: Its derivatives as [ξ or η, point, node].
    """

    weights: Array
    basis: Array
    derivatives: Array


@dataclass(frozen=True)
class UnitTriangle:
    """A nodal basis. The nodes are the three vertices, then those within each edge in turn, then the interior.

    Attributes:
        order: The degree p of the polynomials.
        powers: Each node's whole numbers (i, j, k), which add up to p, as [node, 3].
        nodes: Each node's place, as [node, 3].
    """

    order: int
    powers: Array
    nodes: Array

    def basis(self, places: Array) -> Array:
        """Evaluate the nodal basis at a list of places, as [place, node]."""
        return np.asarray(self._bernstein(places) @ self._bernstein_to_nodal)

    @cached_property
    def derivatives(self) -> Array:
        """The matrices from a polynomial's nodal values to those of its derivatives, as [ξ or η, node, node].

        For a real polynomial, f' = Im f(x + ih) / h is exact to rounding if h is tiny.
        """
        steps = 1j * COMPLEX_STEP * np.array([[-1, 1, 0], [-1, 0, 1]])
        return np.array([self.basis(self.nodes + step).imag / COMPLEX_STEP for step in steps])

    @cached_property
    def quadrature(self) -> TriangleQuadrature:
        """The Gauss rule of a square, collapsed onto the triangle."""
        points, weights = gauss(self.order + 2)
        square = np.stack(np.meshgrid(points, points, indexing="ij"), axis=-1).reshape(-1, 2)
        basis = self.basis(collapsed(square))
        return TriangleQuadrature(np.outer(weights * (1 - points), weights).ravel(), basis, basis @ self.derivatives)

    @cached_property
    def products(self) -> Array:
        """The products of two basis functions at the quadrature points, as [term, point, flattened pair of nodes].

        The four terms are ∂ξφ_i ∂ξφ_j, ∂ξφ_i ∂ηφ_j + ∂ηφ_i ∂ξφ_j, ∂ηφ_i ∂ηφ_j, and φ_i φ_j.
        """
        basis = self.quadrature.basis
        by_xi, by_eta = self.quadrature.derivatives

        def outer(first: Array, second: Array) -> Array:
            return np.asarray((first[:, :, None] * second[:, None]).reshape(len(first), -1))

        mixed = outer(by_xi, by_eta) + outer(by_eta, by_xi)
        return np.array([outer(by_xi, by_xi), mixed, outer(by_eta, by_eta), outer(basis, basis)])

    def _bernstein(self, places: Array) -> Array:
        """Evaluate (1 − ξ − η)^i ξ^j η^k p! / (i! j! k!) as [place, node], which is better conditioned than powers."""
        raised = places[:, :, None] ** np.arange(self.order + 1)
        multinomials = [math.comb(self.order, i) * math.comb(self.order - i, j) for i, j, _ in self.powers]
        monomials = math.prod(raised[:, vertex, self.powers[:, vertex]] for vertex in range(3))
        return np.asarray(monomials * np.array(multinomials))

    @cached_property
    def _bernstein_to_nodal(self) -> Array:
        return np.linalg.inv(self._bernstein(self.nodes))


def collapsed(square: Array) -> Array:
    """Map places (s, t) of the unit square onto the triangle, by ξ = s and η = (1 − s) t. The Jacobian is 1 − s."""
    s, t = square.T
    return np.stack([(1 - s) * (1 - t), s, (1 - s) * t], axis=1)


@cache
def unit_triangle(order: int) -> UnitTriangle:
    """Build the triangle of an order, on Blyth and Pozrikidis's grid, which has the Lobatto points along each edge.

    With v for the Lobatto points of [0, 1], node (i, j, k) lies at (v_i, v_j, v_k), with the same amount added to each
    coordinate so that their sum is 1.
    """
    at_vertices = [np.roll([order, 0, 0], vertex) for vertex in range(3)]
    within_edges = [np.roll([0, order - step, step], edge) for edge in range(3) for step in range(1, order)]
    interior = [np.array([order - i - j, i, j]) for i in range(1, order) for j in range(1, order - i)]
    powers = np.array(at_vertices + within_edges + interior)
    spread = lobatto(order)[0][powers]
    return UnitTriangle(order, powers, spread + (1 - spread.sum(axis=1, keepdims=True)) / 3)
