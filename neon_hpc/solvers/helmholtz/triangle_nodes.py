"""Where the nodes of curved triangles lie, and their numbers, worked out for whichever triangles are asked for."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.curves import point_on
from neon_hpc.solvers.helmholtz.elements import NodeNumbering
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.triangulation import Triangulation, edge_ends, edge_keys
from neon_hpc.solvers.helmholtz.unit_triangle import unit_triangle
from neon_hpc.solvers.linear import Ranks


class TriangleNodes:
    """The nodes of one order on a triangulation. Those on edges are numbered from the bottom up.

    Args:
        triangles: The triangulation.
        scene: Tells whether it is periodic.
        order: The degree of the elements.
        ranks: Those that will share the mesh. No more nodes are placed at once than one of them will hold.

    Attributes:
        edge_node_count: The number of nodes on edges.
        node_count: The number of all nodes.
        all_places: The `places` of all triangles if one rank is to hold them, else None.
    """

    def __init__(self, triangles: Triangulation, scene: Scene, order: int, ranks: Ranks) -> None:
        self.triangles = triangles
        self._order = order
        self._interior_nodes_each = len(unit_triangle(order).nodes) - 3 * order
        self._twin, self._on_right = _periodic_twins(triangles, scene)
        start, end, _ = self._edges(slice(None))
        edges, edge_numbers = np.unique(edge_keys(start, end, len(triangles.points)), return_inverse=True)
        self._edge_numbers = edge_numbers.reshape(-1, 3).astype(np.int32)

        # From the bottom up, each rank's rows are one band of the mesh. A label that no node has comes last.
        heights = np.full(len(triangles.points) + len(edges) * (order - 1), np.inf)
        for share in filter(None, reversed(ranks.shares(len(triangles.vertices)))):
            cells = np.arange(share.start, share.stop)
            labels, first_use = np.unique(self._labels(cells), return_index=True)
            places = self.places(cells)
            heights[labels] = places[:, : 3 * order].imag.ravel()[first_use]
        self.all_places = places if ranks.size == 1 else None
        self._number_of_label = np.argsort(np.argsort(heights, kind="stable")).astype(np.int32)
        self.edge_node_count = int(np.isfinite(heights).sum())
        self.node_count = self.edge_node_count + len(triangles.vertices) * self._interior_nodes_each

    def places(self, cells: Array) -> Array:
        """Give the nodes of some triangles as x + iy, over [triangle, local node].

        They lie as in the straight triangle, with each arc's bulge blended smoothly into it. Let α and β be a node's
        barycentric coordinates of the arc's start and end, and d(t) the arc's offset from its chord. The node moves by
        d(t) α β / (t (1 − t)), at t = (1 + β − α) / 2. That is d itself on the arc and 0 on the other two edges, and
        its smoothness keeps the order of convergence.
        """
        barycentric = unit_triangle(self._order).nodes
        corners = self.triangles.corners(cells)
        places = corners @ barycentric.T
        starts, ends = edge_ends(corners)
        alphas, betas = edge_ends(barycentric)
        for edge in range(3):
            curves = self.triangles.curves[cells, edge]
            curved = np.flatnonzero(~np.isnan(curves["centre"]))
            if not len(curved):
                continue
            start = starts[curved, edge, None]
            end = ends[curved, edge, None]
            alpha = alphas[:, edge]
            beta = betas[:, edge]
            t = ((1 + beta - alpha) / 2).clip(1e-6, 1 - 1e-6)
            offset = point_on(start, end, curves[curved, None], t) - start - (end - start) * t
            places[curved] += offset * alpha * beta / (t * (1 - t))
        return np.asarray(places)

    def number(self, cells: Array) -> NodeNumbering:
        """Give the nodes of some triangles."""
        each = self._interior_nodes_each
        interior_nodes = self.edge_node_count + cells[:, None] * each + np.arange(each)
        *_, edge_wraps = self._edges(cells)
        wrapped = [
            self._on_right[self.triangles.vertices[cells]],
            np.repeat(edge_wraps, self._order - 1, axis=1),
            np.zeros(interior_nodes.shape, bool),
        ]
        element_nodes = np.hstack([self._number_of_label[self._labels(cells)], interior_nodes])
        return NodeNumbering(element_nodes.astype(np.int32), np.hstack(wrapped))

    def _edges(self, cells: Array | slice) -> tuple[Array, Array, Array]:
        """Give each edge's start and end as [triangle, edge], and a mask of those that stand for their twins."""
        start, end = edge_ends(self.triangles.vertices[cells])
        wraps = self._on_right[start] & self._on_right[end]
        return np.where(wraps, self._twin[start], start), np.where(wraps, self._twin[end], end), wraps

    def _labels(self, cells: Array) -> Array:
        """Label a vertex by its point, and a node within an edge by that and its step from the lower-numbered end."""
        within_edge = self._order - 1
        start, end, _ = self._edges(cells)
        steps = np.where((start < end)[:, :, None], np.arange(within_edge), np.arange(within_edge)[::-1])
        within_edges = len(self.triangles.points) + self._edge_numbers[cells, :, None] * within_edge + steps
        vertices = self._twin[self.triangles.vertices[cells]]
        return np.hstack([vertices, within_edges.reshape(len(cells), 3 * within_edge)])


def _periodic_twins(triangles: Triangulation, scene: Scene) -> tuple[Array, Array]:
    """Give each point's own number, or its twin's if it is on the period's right side, and a mask of the latter."""
    points = triangles.points
    twin = np.arange(len(points))
    if not scene.period:
        return twin, np.zeros(len(points), bool)
    on_left, on_right = (abs(points.real - side) < triangles.snap for side in triangles.lines[0])
    left, right = (np.flatnonzero(on_side)[np.argsort(points.imag[on_side])] for on_side in (on_left, on_right))
    twin[right] = left
    return twin, on_right
