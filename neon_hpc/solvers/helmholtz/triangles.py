"""Curved high-order triangles, for circles, polygons and slanted sources."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.elements import Condensed, ElementMesh
from neon_hpc.solvers.helmholtz.mesh import Medium
from neon_hpc.solvers.helmholtz.outline import as_pairs, cross, point_on
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.triangulation import triangulate
from neon_hpc.solvers.quadrature import gauss, lobatto

BATCH_BYTES = 4_000_000  # of element matrices, so that they stay in the cache


@dataclass(frozen=True)
class UnitTriangle:
    """Nodes are the three vertices, each edge's nodes in turn, then the interior. Places are barycentric."""

    order: int
    powers: Array
    nodes: Array

    def _bernstein(self, places: Array) -> Array:
        table = places[:, :, None] ** np.arange(self.order + 1)
        multinomials = [math.comb(self.order, i) * math.comb(self.order - i, j) for i, j, _ in self.powers]
        return np.asarray(math.prod(table[:, k, self.powers[:, k]] for k in range(3)) * np.array(multinomials))

    @cached_property
    def _to_nodal(self) -> Array:
        return np.linalg.inv(self._bernstein(self.nodes))

    def basis(self, places: Array) -> Array:
        return np.asarray(self._bernstein(places) @ self._to_nodal)

    @cached_property
    def derivatives(self) -> Array:
        """From nodal values to those of the derivatives towards vertices 1 and 2, exact by a complex step."""
        steps = 1e-30j * np.array([[-1, 1, 0], [-1, 0, 1]])
        return np.array([self.basis(self.nodes + step).imag / 1e-30 for step in steps])

    @cached_property
    def quadrature(self) -> tuple[Array, Array, Array]:
        """Weights, the basis and its two derivatives, at Gauss points of a square collapsed onto the triangle."""
        points, weights = gauss(self.order + 2)
        square = np.stack(np.meshgrid(points, points, indexing="ij"), axis=-1).reshape(-1, 2)
        basis = self.basis(_collapsed(square))
        return np.outer(weights * (1 - points), weights).ravel(), basis, basis @ self.derivatives

    @cached_property
    def products(self) -> Array:
        """Each quadrature point's part in an element matrix: [ξξ, ξη and ηξ, ηη or mass; point; entry]."""
        _, basis, (xi, eta) = self.quadrature

        def outer(a: Array, b: Array) -> Array:
            return np.asarray((a[:, :, None] * b[:, None]).reshape(len(a), -1))

        return np.array([outer(xi, xi), outer(xi, eta) + outer(eta, xi), outer(eta, eta), outer(basis, basis)])


def _collapsed(square: Array) -> Array:
    s, t = square.T
    return np.stack([(1 - s) * (1 - t), s, (1 - s) * t], axis=1)


@cache
def _reference(order: int) -> UnitTriangle:
    powers = [np.roll([order, 0, 0], k) for k in range(3)]
    powers += [np.roll([0, order - step, step], k) for k in range(3) for step in range(1, order)]
    powers += [np.array([order - i - j, i, j]) for i in range(1, order) for j in range(1, order - i)]
    spread = lobatto(order)[0][np.array(powers)]  # Blyth and Pozrikidis's grid: Lobatto points along each edge
    return UnitTriangle(order, np.array(powers), spread + (1 - spread.sum(axis=1, keepdims=True)) / 3)


class TriangleMesh(ElementMesh):
    def __init__(self, scene: Scene, accuracy: Accuracy) -> None:
        self.scene, self.order = scene, accuracy.order
        self.reference, self.triangles = _reference(self.order), triangulate(scene, accuracy)
        self.lines = self.triangles.lines
        self.has_doubtful_corner = self.triangles.has_metal_corner and scene.problem.polarization == "Hz"
        self.corners = self.triangles.points[self.triangles.vertices]
        self.is_curved = ~np.isnan(self.triangles.centres).all(axis=1)
        self.places = self._curved_nodes()
        middles = self.places @ self.reference.basis(np.full((1, 3), 1 / 3))[0]
        self.cell_x, self.cell_y = middles.real, middles.imag
        self._number_nodes()

    @property
    def snap(self) -> float:
        return self.triangles.snap

    def edges(self) -> Array:
        """Curved ones as their chords."""
        ends = np.stack([self.corners, np.roll(self.corners, 1, axis=1)], -1).reshape(-1, 2)
        return np.stack([ends.real, ends.imag], -1)

    def nodes_across(self) -> int:
        return (
            int(np.count_nonzero(abs(self.triangles.points.imag - self.scene.y[0]) < self.triangles.snap)) * self.order
        )

    def _curved_nodes(self) -> Array:
        """Each arc's bulge is blended smoothly into its triangle, which keeps the order of convergence."""
        nodes = self.reference.nodes
        places = self.corners @ nodes.T
        for edge in range(3):
            cells = np.flatnonzero(~np.isnan(self.triangles.centres[:, edge]))
            first, second = nodes[:, (edge + 1) % 3], nodes[:, (edge + 2) % 3]
            start, end = self.corners[cells, (edge + 1) % 3, None], self.corners[cells, (edge + 2) % 3, None]
            fraction = ((1 + second - first) / 2).clip(1e-6, 1 - 1e-6)
            bulge = (
                point_on(start, end, self.triangles.centres[cells, edge, None], fraction)
                - start
                - (end - start) * fraction
            )
            places[cells] += bulge * first * second / (fraction * (1 - fraction))
        return np.asarray(places)

    def _number_nodes(self) -> None:
        points, vertices, order = self.triangles.points, self.triangles.vertices, self.order
        twin, on_right = np.arange(len(points)), np.zeros(len(points), bool)
        if self.scene.period:
            on_left, on_right = (abs(points.real - side) < self.triangles.snap for side in self.lines[0])
            left, right = (np.flatnonzero(side)[np.argsort(points.imag[side])] for side in (on_left, on_right))
            twin[right] = left
        start, end = np.roll(vertices, -1, axis=1), np.roll(vertices, -2, axis=1)
        edge_wraps = on_right[start] & on_right[end]
        start, end = np.where(edge_wraps, twin[start], start), np.where(edge_wraps, twin[end], end)
        keys = np.minimum(start, end).astype(np.int64) * len(points) + np.maximum(start, end)
        edges = np.unique(keys, return_inverse=True)[1].reshape(-1, 3, 1)
        steps = np.where((start < end)[:, :, None], np.arange(order - 1), np.arange(order - 1)[::-1])
        nodes = np.hstack([twin[vertices], (len(points) + edges * (order - 1) + steps).reshape(len(vertices), -1)])
        # Numbered from the bottom up, so that each rank's rows are one band of the mesh.
        _, first, nodes = np.unique(nodes, return_index=True, return_inverse=True)
        rank = np.argsort(np.argsort(self.places[:, : 3 * order].imag.ravel()[first], kind="stable"))
        self.edge_nodes_each, self.edge_node_count = 3 * order, len(first)
        inner = np.arange(len(vertices) * (len(self.reference.nodes) - 3 * order)).reshape(len(vertices), -1)
        self.element_nodes = np.hstack([rank[nodes.reshape(len(vertices), -1)], len(first) + inner]).astype(np.int32)
        self.wrapped = np.hstack([on_right[vertices], np.repeat(edge_wraps, order - 1, axis=1), inner < 0])
        self.node_count = len(first) + inner.size

    def _local_nodes(self) -> tuple[Array, Array]:
        return self.places.real, self.places.imag

    def _factors(self, medium: Medium, cells: Array | slice) -> Array:
        """The coefficients of `Reference.products`, as [element, product, point]."""
        weights, _, derivatives = self.reference.quadrature
        xi, eta = (self.places[cells] - self.corners[cells, :1]) @ derivatives.mT
        jacobian = cross(xi, eta)
        if jacobian.min(initial=1.0) <= 0:
            place = self.corners[cells][jacobian.min(axis=1).argmin(), 0]
            raise SolveError(
                f"The mesh folds over near ({place.real:.6g}, {place.imag:.6g}). Do two edges nearly coincide?"
            )
        ax, ay = medium.ax[cells, None] * (weights / jacobian), medium.ay[cells, None] * (weights / jacobian)
        stiffness = [ax * (a.imag * b.imag) + ay * (a.real * b.real) for a, b in ((eta, eta), (-xi, eta), (xi, xi))]
        return np.stack([*stiffness, -medium.mass[cells, None] * (weights * jacobian)], axis=1)

    def _apply_locally(self, medium: Medium, local: Array) -> Array:
        _, basis, (by_xi, by_eta) = self.reference.quadrature
        xx, xy, yy, mass = self._factors(medium, slice(None)).swapaxes(0, 1)
        xi, eta = local @ by_xi.T, local @ by_eta.T
        return np.asarray(
            (xx * xi + xy * eta) @ by_xi + (xy * xi + yy * eta) @ by_eta + (mass * (local @ basis.T)) @ basis
        )

    def _condense(self, medium: Medium, cells: Array, interior_loads: Array) -> Condensed:
        size, edge = len(self.reference.nodes), self.edge_nodes_each
        products = self.reference.products.reshape(-1, size**2)
        matrices = np.empty((len(cells), edge, edge), complex)
        solved = np.empty((len(cells), size - edge, edge + 1), complex)
        step = max(BATCH_BYTES // (16 * size**2), 64)
        for first in range(0, len(cells), step):
            batch = slice(first, first + step)
            factors = self._factors(medium, cells[batch]).reshape(-1, len(products))
            real, imaginary = np.array([factors.real, factors.imag]) @ products
            full = (real + 1j * imaginary).reshape(-1, size, size)
            sides = np.concatenate([full[:, edge:, :edge], interior_loads[batch, :, None]], axis=2)
            solved[batch] = np.linalg.solve(full[:, edge:, edge:], sides)
            matrices[batch] = full[:, :edge, :edge] - full[:, :edge, edge:] @ solved[batch, :, :edge]
        response, offset = solved[:, :, :edge], solved[:, :, edge]
        loads = -(interior_loads[:, None] @ response)[:, 0]
        return Condensed(matrices, loads, lambda values: offset - (response @ values[:, :, None])[:, :, 0])

    def _cuts(self, start: Array, step: Array) -> Array:
        """Where a line crosses the triangles' edges, or runs through their vertices."""
        corners = (self.corners - complex(*start)) / complex(*step)
        others, on_line = np.roll(corners, 1, axis=1), abs(corners.imag) * math.hypot(*step) < self.triangles.snap
        crossed = (corners.imag > 0) & (others.imag < 0) & ~on_line & ~np.roll(on_line, 1, axis=1)
        a, b = corners[crossed], others[crossed]
        return np.concatenate([corners.real[on_line], cross(a, b) / (b.imag - a.imag)])

    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        triangles, points = self.triangles, x + 1j * y
        inward = [
            coordinate.clip(line[0] + triangles.snap, line[-1] - triangles.snap) - (line[0] + line[-1]) / 2
            for coordinate, line in zip((x, y), self.lines, strict=True)
        ]
        cells = triangles.from_delaunay[triangles.delaunay.find_simplex(as_pairs(inward[0] + 1j * inward[1]))]
        # Between an arc and its chord, a point belongs to the triangle across that edge.
        corners, centres = self.corners[cells], triangles.centres[cells]
        start, end = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)
        beyond = (cross(end - start, centres - start) < 0) & (
            abs(points[:, None] - centres) < abs(start - centres) * (1 - 1e-12)
        )
        cells = np.where(beyond.any(axis=1), triangles.neighbours[cells, beyond.argmax(axis=1)], cells)
        places = self._barycentric(cells, points)
        # Meshing moves lines by less than the snap distance; a point meant to lie on one still does.
        corners = self.corners[cells]
        heights = cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None] / abs(
            np.roll(corners, -1, axis=1) - np.roll(corners, -2, axis=1)
        )
        places[(places * heights < triangles.snap) & (places < 1e-3)] = 0
        return cells, self.reference.basis(places / places.sum(axis=1, keepdims=True))

    def _barycentric(self, cells: Array, points: Array) -> Array:
        def towards(miss: Array, xi: Array, eta: Array) -> Array:
            first, second = cross(miss, eta), cross(xi, miss)
            return np.asarray(np.stack([-first - second, first, second], axis=1) / (cross(xi, eta)[:, None] + 1e-300))

        a, b, c = self.corners[cells].T
        places = towards(points - a, b - a, c - a) + np.array([1, 0, 0])
        curved = np.flatnonzero(self.is_curved[cells])
        nodes = self.places[cells[curved]]
        slopes = nodes @ self.reference.derivatives.mT
        for _ in range(8 if len(curved) else 0):  # Newton's method
            basis = self.reference.basis(places[curved])
            step = towards(points[curved] - (basis * nodes).sum(axis=1), *(basis * slopes).sum(axis=2))
            places[curved] += step / np.maximum(2 * abs(step).max(axis=1, keepdims=True), 1)
            if abs(step).max() < 1e-10:
                break
        return np.asarray(places)

    def _basis_on_square(self, places: Array) -> Array:
        return self.reference.basis(_collapsed(places))
