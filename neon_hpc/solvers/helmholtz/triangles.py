"""Curved high-order triangles, for shapes with curved or slanted faces, and for slanted sources.

An element is the image z(ξ, η) = Σ z_j φ_j(ξ, η) of the unit triangle, where z_j = x + iy is the place of its node j.
With the Jacobian J = x_ξ y_η − x_η y_ξ, the chain rule gives

    ∂x = (y_η ∂ξ − y_ξ ∂η) / J,    ∂y = (x_ξ ∂η − x_η ∂ξ) / J.

So in the integral over ξ and η that gives an element's matrix, the four terms of `UnitTriangle.products` have the
factors

    (ax y_η² + ay x_η²) / J,    −(ax y_ξ y_η + ay x_ξ x_η) / J,    (ax y_ξ² + ay x_ξ²) / J,    −mass J.
"""

import math

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.shapes import Span
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.curves import unsquashed
from neon_hpc.solvers.helmholtz.elements import Condensed, ElementMesh, NodeNumbering
from neon_hpc.solvers.helmholtz.mesh import Medium
from neon_hpc.solvers.helmholtz.outline import as_pairs, cross
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.triangle_nodes import TriangleNodes
from neon_hpc.solvers.helmholtz.triangulation import bulges_inwards, edge_ends, triangulate
from neon_hpc.solvers.helmholtz.unit_triangle import collapsed, unit_triangle
from neon_hpc.solvers.linear import Ranks

BATCH_BYTES = 4_000_000  # of element matrices, so that they stay in the cache
LEAST_BATCH = 64
MAX_NEWTON_STEPS = 8


class TriangleMesh(ElementMesh):
    """Triangles whose edges follow every face, a curved one too.

    Attributes:
        reference: The unit triangle.
        triangles: The straight triangles of the whole mesh, and which of their edges are arcs.
        node_places: The nodes of this rank's elements as x + iy, over [element, local node].
    """

    def __init__(self, scene: Scene, accuracy: Accuracy, ranks: Ranks) -> None:
        self.scene = scene
        self.order = accuracy.order
        self.reference = unit_triangle(self.order)
        # A rounding error can flip an edge, so one rank triangulates for all.
        nodes = TriangleNodes(triangulate(scene, accuracy), scene, self.order, ranks) if ranks.is_first else None
        self._nodes: TriangleNodes = ranks.of_first(nodes)
        self.triangles = self._nodes.triangles
        self.lines = self.triangles.lines
        self.has_doubtful_corner = self.triangles.has_metal_corner and scene.problem.polarization == "Hz"
        self.cell_count = len(self.triangles.vertices)
        self.edge_nodes_each = 3 * self.order
        self.edge_node_count = self._nodes.edge_node_count
        self.node_count = self._nodes.node_count
        self._take_share(ranks)
        all_places = self._nodes.all_places
        self.node_places = self._nodes.places(self.cells) if all_places is None else all_places
        middles = self.node_places @ self.reference.basis(np.full((1, 3), 1 / 3))[0]
        self.cell_x = middles.real
        self.cell_y = middles.imag

    @property
    @override
    def snap(self) -> float:
        return self.triangles.snap

    @override
    def edges(self) -> Array:
        # Arcs are drawn as their chords.
        corners = self.triangles.corners(slice(None))
        return as_pairs(np.stack([corners, np.roll(corners, 1, axis=1)], -1).reshape(-1, 2))

    @override
    def nodes_across(self) -> int:
        on_lower_end = abs(self.triangles.points.imag - self.scene.y[0]) < self.snap
        return int(np.count_nonzero(on_lower_end)) * self.order

    @override
    def _number(self, cells: Array) -> NodeNumbering:
        return self._nodes.number(cells)

    @override
    def _heights(self, cells: Array) -> Span:
        # An arc stays within half its chord's length of that chord.
        start, end = edge_ends(self.triangles.corners(cells))
        margins = abs(end - start) + self.snap
        return (start.imag - margins).min(), (start.imag + margins).max()

    @override
    def _local_nodes(self) -> tuple[Array, Array]:
        x = self.node_places.real
        if self.scene.period:  # curved cells put a side's nodes a hair apart, and ranks must agree on their places
            for side in self.lines[0]:
                x = np.where(abs(x - side) < self.snap, side, x)
        return x, self.node_places.imag

    def _factors(self, medium: Medium, cells: slice) -> Array:
        """Give the four terms' factors times the quadrature's weights, as [element, term, point]."""
        weights, _, derivatives = self.reference.quadrature
        first_corners = self.triangles.corners(self.cells[cells])[:, :1]
        z_xi, z_eta = (self.node_places[cells] - first_corners) @ derivatives.mT
        jacobian = cross(z_xi, z_eta)
        if jacobian.min(initial=1.0) <= 0:
            place = first_corners[jacobian.min(axis=1).argmin(), 0]
            raise SolveError(
                f"The mesh folds over near ({place.real:.6g}, {place.imag:.6g}). Do two edges nearly coincide?"
            )
        ax = medium.ax[cells, None] * (weights / jacobian)
        ay = medium.ay[cells, None] * (weights / jacobian)

        def stiffness(first: Array, second: Array) -> Array:
            return np.asarray(ax * (first.imag * second.imag) + ay * (first.real * second.real))

        mass = -medium.mass[cells, None] * (weights * jacobian)
        return np.stack([stiffness(z_eta, z_eta), stiffness(-z_xi, z_eta), stiffness(z_xi, z_xi), mass], axis=1)

    @override
    def _apply_locally(self, medium: Medium, local: Array) -> Array:
        _, basis, (by_xi, by_eta) = self.reference.quadrature
        xi_xi, xi_eta, eta_eta, mass = self._factors(medium, slice(None)).swapaxes(0, 1)
        u_xi = local @ by_xi.T
        u_eta = local @ by_eta.T
        product = (xi_xi * u_xi + xi_eta * u_eta) @ by_xi
        product += (xi_eta * u_xi + eta_eta * u_eta) @ by_eta
        product += (mass * (local @ basis.T)) @ basis
        return np.asarray(product)

    def _element_matrices(self, medium: Medium, cells: slice) -> Array:
        """Give E as [element, local node, local node]."""
        size = len(self.reference.nodes)
        products = self.reference.products.reshape(-1, size**2)
        factors = self._factors(medium, cells).reshape(-1, len(products))
        real, imaginary = np.array([factors.real, factors.imag]) @ products  # half the work of a complex product
        return np.asarray((real + 1j * imaginary).reshape(-1, size, size))

    @override
    def _condense(self, medium: Medium, interior_loads: Array) -> Condensed:
        count = len(self.cells)
        size = len(self.reference.nodes)
        edge = self.edge_nodes_each
        matrices = np.empty((count, edge, edge), complex)
        solved = np.empty((count, size - edge, edge + 1), complex)
        response = solved[:, :, :edge]  # E_ii⁻¹ E_ie
        offset = solved[:, :, edge]  # E_ii⁻¹ f_i
        batch_size = max(BATCH_BYTES // (matrices.itemsize * size**2), LEAST_BATCH)
        for first in range(0, count, batch_size):
            batch = slice(first, first + batch_size)
            full = self._element_matrices(medium, batch)
            right_sides = np.concatenate([full[:, edge:, :edge], interior_loads[batch, :, None]], axis=2)
            solved[batch] = np.linalg.solve(full[:, edge:, edge:], right_sides)
            matrices[batch] = full[:, :edge, :edge] - full[:, :edge, edge:] @ response[batch]

        def interior(edge_values: Array) -> Array:
            return np.asarray(offset - (response @ edge_values[:, :, None])[:, :, 0])

        # E is symmetric, so E_ei E_ii⁻¹ is the transpose of the response.
        return Condensed(matrices, -(interior_loads[:, None] @ response)[:, 0], interior)

    @override
    def _cuts(self, start: Array, step: Array) -> Array:
        # The line is cut where it crosses the triangles' edges, or runs through their vertices.
        points = (self.triangles.points - complex(*start)) / complex(*step)  # where the line runs from 0 to 1
        corners = points[self.triangles.vertices]
        previous = np.roll(corners, 1, axis=1)
        on_line = abs(corners.imag) * math.hypot(*step) < self.snap
        crosses = (corners.imag > 0) & (previous.imag < 0) & ~on_line & ~np.roll(on_line, 1, axis=1)
        above = corners[crosses]
        below = previous[crosses]
        return np.concatenate([corners.real[on_line], cross(above, below) / (below.imag - above.imag)])

    @override
    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        points = x + 1j * y
        cells = self._across_arcs(self.triangles.straight_triangle_at(x, y), points)
        places = self._barycentric(cells, points)
        # Meshing moves lines by less than the snap distance; a point meant to lie on one still does.
        corners = self.triangles.corners(cells)
        start, end = edge_ends(corners)
        twice_area = cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        distances_to_edges = places * (twice_area[:, None] / abs(start - end))
        places[(distances_to_edges < self.snap) & (places < 1e-3)] = 0
        return cells, self.reference.basis(places / places.sum(axis=1, keepdims=True))

    def _across_arcs(self, cells: Array, points: Array) -> Array:
        """Correct the cells of points between an arc and its chord, which belong to the triangle across that edge."""
        curves = self.triangles.curves[cells]
        start, end = edge_ends(self.triangles.corners(cells))
        distances, radii = (abs(unsquashed(z - curves["centre"], curves["squash"])) for z in (points[:, None], start))
        is_beyond = bulges_inwards(start, end, curves) & (distances < radii * (1 - 1e-12))
        return np.where(is_beyond.any(axis=1), self.triangles.neighbours[cells, is_beyond.argmax(axis=1)], cells)

    def _barycentric(self, cells: Array, points: Array) -> Array:
        """Invert z(ξ, η) in each point's cell, as [point, 3]: at once in a straight one, else by Newton's method."""
        first, second, third = self.triangles.corners(cells).T
        places = _barycentric_step(points - first, second - first, third - first) + np.array([1, 0, 0])
        curved = np.flatnonzero(~np.isnan(self.triangles.curves["centre"][cells]).all(axis=1))
        if not len(curved):
            return places
        nodes = self.node_places[cells[curved]] if self.holds_all_cells else self._nodes.places(cells[curved])
        nodal_slopes = nodes @ self.reference.derivatives.mT
        for _ in range(MAX_NEWTON_STEPS):
            basis = self.reference.basis(places[curved])
            z_xi, z_eta = (basis * nodal_slopes).sum(axis=2)
            step = _barycentric_step(points[curved] - (basis * nodes).sum(axis=1), z_xi, z_eta)
            places[curved] += step / np.maximum(2 * abs(step).max(axis=1, keepdims=True), 1)  # half an element at most
            if abs(step).max() < 1e-10:
                break
        return places

    @override
    def _basis_on_square(self, places: Array) -> Array:
        return self.reference.basis(collapsed(places))


def _barycentric_step(miss: Array, z_xi: Array, z_eta: Array) -> Array:
    """Solve z_ξ Δξ + z_η Δη = miss by Cramer's rule, and give the change of all three coordinates as [point, 3]."""
    xi = cross(miss, z_eta)
    eta = cross(z_xi, miss)
    return np.asarray(np.stack([-xi - eta, xi, eta], axis=1) / (cross(z_xi, z_eta)[:, None] + 1e-300))
