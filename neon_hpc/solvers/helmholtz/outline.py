"""A network of straight edges and circular arcs, for a triangle mesh to follow.

Here, and wherever triangles are made, a point is the complex number x + iy.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from neon_hpc.arrays import Array

STRAIGHT = complex(np.nan, np.nan)  # the centre of an edge that is no arc


def as_pairs(points: Array) -> Array:
    """Give points as SciPy and Shapely take them, with x and y along a new last axis."""
    return np.stack([points.real, points.imag], axis=-1)


def cross(first: Array, second: Array) -> Array:
    """Give the cross product of two vectors, which is positive if the second points to the left of the first."""
    return np.asarray((np.conj(first) * second).imag)


def point_on(start: Array, end: Array, centre: Array, fraction: Array | float) -> Array:
    """Give the point at a fraction of the way along a straight edge, or along the shorter arc around `centre`."""
    with np.errstate(invalid="ignore"):
        turn = np.angle((end - centre) / (start - centre))
        on_arc = centre + (start - centre) * np.exp(1j * turn * fraction)
    return np.where(np.isnan(centre), start + (end - start) * fraction, on_arc)


@dataclass(frozen=True)
class Outline:
    """Edges that meet only at their ends.

    Attributes:
        points: The points, in µm.
        edges: The numbers of each edge's start and end, as [edge, 2].
        centres: The centre of each edge's arc, or `STRAIGHT`.
    """

    points: Array
    edges: Array
    centres: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        """The start and the end of each edge."""
        return self.points[self.edges[:, 0]], self.points[self.edges[:, 1]]

    @property
    def lengths(self) -> Array:
        """The length of each edge's chord."""
        start, end = self.ends
        return np.asarray(abs(end - start))

    @property
    def turns(self) -> Array:
        """The angle in radians through which each edge turns, anticlockwise."""
        start, end = self.ends
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(np.angle((end - self.centres) / (start - self.centres))))

    def middles(self) -> Array:
        """Give the point halfway along each edge, on the arc if it is one."""
        return point_on(*self.ends, self.centres, 0.5)

    def split(self, edges: Array, fractions: Array) -> "Outline":
        """Add a point on each of the numbered edges, which may repeat, at its fraction. Points keep their numbers."""
        start, end = self.ends
        added = point_on(start[edges], end[edges], self.centres[edges], fractions)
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
        return Outline(np.concatenate([self.points, added]), pieces, self.centres[on_edge[links]])

    def divided(self, counts: Array) -> "Outline":
        """Divide each edge into its count of equal pieces."""
        cut_counts = counts.astype(int) - 1
        edges = np.repeat(np.arange(len(cut_counts)), cut_counts)
        cuts_on_earlier_edges = cut_counts.cumsum() - cut_counts
        cut_numbers = np.arange(len(edges)) - cuts_on_earlier_edges[edges] + 1
        return self.split(edges, cut_numbers / counts[edges])

    def merged(self, snap: float) -> "Outline":
        """Make one of points that lie within `snap`, and drop repeated edges, empty edges and unused points."""
        count = len(self.points)
        close_pairs = KDTree(as_pairs(self.points)).query_pairs(snap, output_type="ndarray")
        graph = coo_array((np.ones(len(close_pairs)), tuple(close_pairs.T)), shape=(count, count))
        _, cluster = connected_components(graph, directed=False)
        _, first_of_cluster = np.unique(cluster, return_index=True)
        edges = np.sort(cluster[self.edges], axis=1)
        rounded_centres = np.nan_to_num(as_pairs(self.centres) / snap / 100, nan=np.inf).round()
        _, kept = np.unique(np.column_stack([edges, rounded_centres]), axis=0, return_index=True)
        kept = kept[edges[kept, 0] != edges[kept, 1]]
        used, renumbered = np.unique(edges[kept], return_inverse=True)
        return Outline(self.points[first_of_cluster[used]], renumbered.reshape(-1, 2), self.centres[kept])
