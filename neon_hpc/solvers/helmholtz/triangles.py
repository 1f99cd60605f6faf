"""Curved high-order triangles, for circles, polygons and slanted sources.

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
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.elements import Condensed, ElementMesh, NodeNumbering
from neon_hpc.solvers.helmholtz.mesh import Medium
from neon_hpc.solvers.helmholtz.outline import as_pairs, cross, point_on
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.triangulation import bulges_inwards, edge_ends, edge_keys, triangulate
from neon_hpc.solvers.helmholtz.unit_triangle import collapsed, unit_triangle

BATCH_BYTES = 4_000_000  # of element matrices, so that they stay in the cache
LEAST_BATCH = 64
MAX_NEWTON_STEPS = 8


class TriangleMesh(ElementMesh):
    """Triangles whose edges follow every face, on a circle too.

    Attributes:
        reference: The unit triangle.
        triangles: The straight triangles, and which of their edges are arcs.
        corners: The vertices as x + iy, over [element, vertex].
        node_places: The nodes as x + iy, over [element, local node].
        is_curved: Marks the elements that have an arc.
    """

    def __init__(self, scene: Scene, accuracy: Accuracy) -> None:
        self.scene = scene
        self.order = accuracy.order
        self.reference = unit_triangle(self.order)
        self.triangles = triangulate(scene, accuracy)
        self.lines = self.triangles.lines
        self.has_doubtful_corner = self.triangles.has_metal_corner and scene.problem.polarization == "Hz"
        self.corners = self.triangles.points[self.triangles.vertices]
        self.is_curved = ~np.isnan(self.triangles.centres).all(axis=1)
        self.node_places = self._place_nodes()
        middles = self.node_places @ self.reference.basis(np.full((1, 3), 1 / 3))[0]
        self.cell_x = middles.real
        self.cell_y = middles.imag
        self.numbering = self._number_nodes()
        self.node_count = self.numbering.node_count

    @property
    @override
    def snap(self) -> float:
        return self.triangles.snap

    @override
    def edges(self) -> Array:
        # Arcs are drawn as their chords.
        return as_pairs(np.stack([self.corners, np.roll(self.corners, 1, axis=1)], -1).reshape(-1, 2))

    @override
    def nodes_across(self) -> int:
        on_lower_end = abs(self.triangles.points.imag - self.scene.y[0]) < self.snap
        return int(np.count_nonzero(on_lower_end)) * self.order

    def _place_nodes(self) -> Array:
        """Place the nodes as in the straight triangle, and blend each arc's bulge smoothly into it.

        Let α and β be a node's barycentric coordinates of the arc's start and end, and d(t) the arc's offset from its
        chord. The node moves by d(t) α β / (t (1 − t)), at t = (1 + β − α) / 2. That is d itself on the arc and 0 on
        the other two edges, and its smoothness keeps the order of convergence.
        """
        places = self.corners @ self.reference.nodes.T
        starts, ends = edge_ends(self.corners)
        alphas, betas = edge_ends(self.reference.nodes)
        for edge in range(3):
            centres = self.triangles.centres[:, edge]
            cells = np.flatnonzero(~np.isnan(centres))
            start = starts[cells, edge, None]
            end = ends[cells, edge, None]
            alpha = alphas[:, edge]
            beta = betas[:, edge]
            t = ((1 + beta - alpha) / 2).clip(1e-6, 1 - 1e-6)
            offset = point_on(start, end, centres[cells, None], t) - start - (end - start) * t
            places[cells] += offset * alpha * beta / (t * (1 - t))
        return np.asarray(places)

    def _periodic_twins(self) -> tuple[Array, Array]:
        """Give each point's own number, or its twin's if it is on the period's right side, and a mask of the latter."""
        points = self.triangles.points
        twin = np.arange(len(points))
        if not self.scene.period:
            return twin, np.zeros(len(points), bool)
        on_left, on_right = (abs(points.real - side) < self.snap for side in self.lines[0])
        left, right = (np.flatnonzero(on_side)[np.argsort(points.imag[on_side])] for on_side in (on_left, on_right))
        twin[right] = left
        return twin, on_right

    def _number_nodes(self) -> NodeNumbering:
        vertices = self.triangles.vertices
        cell_count = len(vertices)
        point_count = len(self.triangles.points)
        within_edge = self.order - 1
        edge_nodes_each = 3 * self.order
        twin, on_right = self._periodic_twins()
        start, end = edge_ends(vertices)
        edge_wraps = on_right[start] & on_right[end]
        start = np.where(edge_wraps, twin[start], start)
        end = np.where(edge_wraps, twin[end], end)

        # Label a vertex by its point, and a node within an edge by that edge and its step from the lower-numbered end.
        _, edge_numbers = np.unique(edge_keys(start, end, point_count), return_inverse=True)
        steps = np.where((start < end)[:, :, None], np.arange(within_edge), np.arange(within_edge)[::-1])
        labels_within_edges = point_count + edge_numbers.reshape(-1, 3, 1) * within_edge + steps
        labels = np.hstack([twin[vertices], labels_within_edges.reshape(cell_count, -1)])

        # Number them from the bottom up, so that each rank's rows are one band of the mesh.
        _, first_use, which_label = np.unique(labels, return_index=True, return_inverse=True)
        heights = self.node_places[:, :edge_nodes_each].imag.ravel()[first_use]
        edge_nodes = np.argsort(np.argsort(heights, kind="stable"))[which_label.reshape(cell_count, -1)]
        edge_node_count = len(first_use)
        interior_count = cell_count * (len(self.reference.nodes) - edge_nodes_each)
        interior_nodes = edge_node_count + np.arange(interior_count).reshape(cell_count, -1)
        wrapped = [on_right[vertices], np.repeat(edge_wraps, within_edge, axis=1), np.zeros(interior_nodes.shape, bool)]
        return NodeNumbering(
            element_nodes=np.hstack([edge_nodes, interior_nodes]).astype(np.int32),
            wrapped=np.hstack(wrapped),
            edge_nodes_each=edge_nodes_each,
            edge_node_count=edge_node_count,
            node_count=edge_node_count + interior_count,
        )

    @override
    def _local_nodes(self) -> tuple[Array, Array]:
        return self.node_places.real, self.node_places.imag

    def _factors(self, medium: Medium, cells: Array | slice) -> Array:
        """Give the four terms' factors times the quadrature's weights, as [element, term, point]."""
        weights, _, derivatives = self.reference.quadrature
        z_xi, z_eta = (self.node_places[cells] - self.corners[cells, :1]) @ derivatives.mT
        jacobian = cross(z_xi, z_eta)
        if jacobian.min(initial=1.0) <= 0:
            place = self.corners[cells][jacobian.min(axis=1).argmin(), 0]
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

    def _element_matrices(self, medium: Medium, cells: Array) -> Array:
        """Give E as [element, local node, local node]."""
        size = len(self.reference.nodes)
        products = self.reference.products.reshape(-1, size**2)
        factors = self._factors(medium, cells).reshape(-1, len(products))
        real, imaginary = np.array([factors.real, factors.imag]) @ products  # half the work of a complex product
        return np.asarray((real + 1j * imaginary).reshape(-1, size, size))

    @override
    def _condense(self, medium: Medium, cells: Array, interior_loads: Array) -> Condensed:
        size = len(self.reference.nodes)
        edge = self.numbering.edge_nodes_each
        matrices = np.empty((len(cells), edge, edge), complex)
        solved = np.empty((len(cells), size - edge, edge + 1), complex)
        response = solved[:, :, :edge]  # E_ii⁻¹ E_ie
        offset = solved[:, :, edge]  # E_ii⁻¹ f_i
        batch_size = max(BATCH_BYTES // (matrices.itemsize * size**2), LEAST_BATCH)
        for first in range(0, len(cells), batch_size):
            batch = slice(first, first + batch_size)
            full = self._element_matrices(medium, cells[batch])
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
        corners = (self.corners - complex(*start)) / complex(*step)  # where the line runs from 0 to 1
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
        corners = self.corners[cells]
        start, end = edge_ends(corners)
        twice_area = cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        distances_to_edges = places * (twice_area[:, None] / abs(start - end))
        places[(distances_to_edges < self.snap) & (places < 1e-3)] = 0
        return cells, self.reference.basis(places / places.sum(axis=1, keepdims=True))

    def _across_arcs(self, cells: Array, points: Array) -> Array:
        """Correct the cells of points between an arc and its chord, which belong to the triangle across that edge."""
        centres = self.triangles.centres[cells]
        start, end = edge_ends(self.corners[cells])
        is_in_circle = abs(points[:, None] - centres) < abs(start - centres) * (1 - 1e-12)
        is_beyond = bulges_inwards(start, end, centres) & is_in_circle
        return np.where(is_beyond.any(axis=1), self.triangles.neighbours[cells, is_beyond.argmax(axis=1)], cells)

    def _barycentric(self, cells: Array, points: Array) -> Array:
        """Invert z(ξ, η) in each point's cell, as [point, 3]: at once in a straight one, else by Newton's method."""
        first, second, third = self.corners[cells].T
        places = _barycentric_step(points - first, second - first, third - first) + np.array([1, 0, 0])
        curved = np.flatnonzero(self.is_curved[cells])
        if not len(curved):
            return places
        nodes = self.node_places[cells[curved]]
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
