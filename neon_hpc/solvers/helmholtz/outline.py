"""A network of straight edges and elliptical arcs, for a triangle mesh to follow.

Here, and wherever triangles are made, a point is the complex number x + iy.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.curves import normals, point_on


def as_pairs(points: Array) -> Array:
    """Give points as SciPy and Shapely take them, with x and y along a new last axis."""
    return np.stack([points.real, points.imag], axis=-1)


def cross(first: Array, second: Array) -> Array:
    """Give the cross product of two vectors, which is positive if the second points to the left of the first."""
    return np.asarray((np.conj(first) * second).imag)


@dataclass(frozen=True)
class SceneOutline:
    """Edges that meet only at their ends.

    Attributes:
        points: The points, in µm.
        edges: The numbers of each edge's start and end, as [edge, 2].
        curves: The `CURVE` that each edge follows.
    """

    points: Array
    edges: Array
    curves: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        """The start and the end of each edge."""
        return self.points[self.edges[:, 0]], self.points[self.edges[:, 1]]

    @property
    def lengths(self) -> Array:
        """The length of each edge's chord."""
        start, end = self.ends
        return np.asarray(abs(end - start))

    @cached_property
    def half_turns(self) -> Array:
        """The angles in radians, anticlockwise, from each edge's start to its chord and on to its end, as [edge, 2]."""
        start, end = self.ends
        with np.errstate(invalid="ignore"):
            first, last = (normals(points, self.curves) for points in (start, end))
            outwards = 1j * (end - start) * -np.sign(cross(first, end - start))
            return np.asarray(np.nan_to_num(np.angle(np.stack([outwards / first, last / outwards], axis=1))))

    @property
    def turns(self) -> Array:
        """The angle in radians through which each edge would turn if it were all as curved as its more curved half."""
        return np.asarray(2 * abs(self.half_turns).max(axis=1))

    def middles(self) -> Array:
        """Give the point halfway along each edge, on the arc if it is one."""
        return point_on(*self.ends, self.curves, 0.5)

    def split(self, edges: Array, fractions: Array) -> "SceneOutline":
        """Add a point on each of the numbered edges, which may repeat, at its fraction. Points keep their numbers."""
        start, end = self.ends
        added = point_on(start[edges], end[edges], self.curves[edges], fractions)
        # List every edge's start, added points and end. Once sorted, neighbours on the same edge bound a piece of it.
        every_edge = np.arange(len(self.edges))
        on_edge = np.concatenate([every_edge, edges, every_edge])
        at_fraction = np.concatenate([np.zeros(len(every_edge)), fractions, np.ones(len(every_edge))])
        numbers = np.concatenate([self.edges[:, 0], len(self.points) + np.arange(len(edges)), self.edges[:, 1]])
        in_sequence = np.lexsort((at_fraction, on_edge))
        numbers = numbers[in_sequence]
        on_edge = on_edge[in_sequence]
        links = np.flatnonzero(on_edge[:-1] == on_edge[1:])
        pieces = np.stack([numbers[links], numbers[links + 1]], axis=1)
        return SceneOutline(np.concatenate([self.points, added]), pieces, self.curves[on_edge[links]])

    def divided(self, counts: Array) -> "SceneOutline":
        """Divide each edge into its count of equal pieces."""
        cut_counts = counts.astype(int) - 1
        edges = np.repeat(np.arange(len(cut_counts)), cut_counts)
        cuts_on_earlier_edges = cut_counts.cumsum() - cut_counts
        cut_numbers = np.arange(len(edges)) - cuts_on_earlier_edges[edges] + 1
        return self.split(edges, cut_numbers / counts[edges])

    def merged(self, snap: float) -> "SceneOutline":
        """Make one of points that lie within `snap`, and drop repeated edges, empty edges and unused points."""
        count = len(self.points)
        close_pairs = KDTree(as_pairs(self.points)).query_pairs(snap, output_type="ndarray")
        graph = coo_array((np.ones(len(close_pairs)), tuple(close_pairs.T)), shape=(count, count))
        _, cluster = connected_components(graph, directed=False)
        _, first_of_cluster = np.unique(cluster, return_index=True)
        edges = np.sort(cluster[self.edges], axis=1)
        rounded_centres = np.nan_to_num(as_pairs(self.curves["centre"]) / snap / 100, nan=np.inf).round()
        rounded_squashes = as_pairs(self.curves["squash"]).round(5)
        _, kept = np.unique(np.column_stack([edges, rounded_centres, rounded_squashes]), axis=0, return_index=True)
        kept = kept[edges[kept, 0] != edges[kept, 1]]
        used, renumbered = np.unique(edges[kept], return_inverse=True)
        return SceneOutline(self.points[first_of_cluster[used]], renumbered.reshape(-1, 2), self.curves[kept])
