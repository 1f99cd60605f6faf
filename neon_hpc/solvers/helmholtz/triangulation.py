"""Triangles that follow an outline: a Delaunay triangulation, refined until it holds every edge.

The outline's edges are split until each is short enough and has no point close beside it. The space between them is
then filled with points, and Qhull triangulates them all. An edge that the triangulation lacks is halved, and the
whole is tried again.

Netgen is not used here. At equal element sizes it is no quicker on plain shapes, and
several times slower where the mesh is graded towards a metal's corner. It would also need the outline to be turned
into closed regions first, and the Delaunay structure that is kept here is what locates points in the mesh.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, wave_index
from neon_hpc.solvers.helmholtz.curves import STRAIGHT
from neon_hpc.solvers.helmholtz.outline import SceneOutline, as_pairs, cross
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.tracing import mesh_lines, trace
from neon_hpc.solvers.helmholtz.triangle_sizes import Sizing, element_size

MAX_PASSES = 60
# Qhull works with squared coordinates, so it cannot tell apart points much closer than this share of the mesh.
FINEST_DETAIL = 2e-7
ENCROACHING_ANGLE = 2 * np.pi / 3  # a point that sees an edge under more lies too close beside it
MAX_BULGE = 0.7  # the share of a triangle's angle that an arc may take

# A filling point keeps so many local sizes from the outline's points, and from other filling points.
CLEAR_OF_OUTLINE = 0.6
CLEAR_OF_FILLING = 0.82
# It keeps so many lengths from an edge's middle. An edge is sure to be Delaunay if no point lies within half a length.
CLEAR_OF_EDGE = 0.62


@dataclass(frozen=True)
class Triangulation:
    """Triangles whose vertices run anticlockwise. Edge k of a triangle lies opposite its vertex k.

    Attributes:
        lines: The x and the y lines that bound the mesh and divide its absorbers.
        snap: How far a point may lie from the line that it is meant to be on.
        points: The points, as x + iy.
        vertices: Their numbers, as [triangle, vertex].
        curves: The `CURVE` that each edge follows, as [triangle, edge].
        neighbours: The triangle across each edge, or −1, as [triangle, edge].
        delaunay: Qhull's triangulation, whose origin is the mesh's middle, and which goes on outside the mesh.
        from_delaunay: Our number for each of its triangles, or −1 for one outside.
        has_metal_corner: Whether a metal's face has a corner.
    """

    lines: tuple[Array, Array]
    snap: float
    points: Array
    vertices: Array
    curves: Array
    neighbours: Array
    delaunay: Delaunay
    from_delaunay: Array
    has_metal_corner: bool

    def corners(self, cells: Array | slice) -> Array:
        """Give the vertices of some triangles as x + iy, over [triangle, vertex]."""
        return np.asarray(self.points[self.vertices[cells]])

    def straight_triangle_at(self, x: Array, y: Array) -> Array:
        """Give the triangle that holds each point if arcs are taken as chords. Points outside are moved in first."""
        from_middle = [
            coordinate.clip(line[0] + self.snap, line[-1] - self.snap) - (line[0] + line[-1]) / 2
            for coordinate, line in zip((x, y), self.lines, strict=True)
        ]
        return np.asarray(self.from_delaunay[self.delaunay.find_simplex(np.stack(from_middle, axis=-1))])


def edge_ends(by_vertex: Array) -> tuple[Array, Array]:
    """Turn an array of [triangle, vertex] into its values at the start and at the end of each [triangle, edge]."""
    return np.roll(by_vertex, -1, axis=1), np.roll(by_vertex, -2, axis=1)


def edge_keys(start: Array, end: Array, point_count: int) -> Array:
    """Give one integer for each edge between two numbered points, which is the same in both directions."""
    return np.asarray(np.minimum(start, end).astype(np.int64) * point_count + np.maximum(start, end))


def bulges_inwards(start: Array, end: Array, curves: Array) -> Array:
    """Mark the edges that are arcs and bulge into their triangle, which lies to their left."""
    return cross(end - start, curves["centre"] - start) < 0


def triangulate(scene: Scene, accuracy: Accuracy) -> Triangulation:
    """Mesh a scene with its absorbers. In a periodic one, the left and the right side have the same points.

    Raises:
        SolveError: The edges could not be separated, as where two nearly coincide.
    """
    background_index = float(wave_index(np.array([scene.below, scene.above])).max())
    lines = mesh_lines(scene, element_size(scene, accuracy) / background_index)
    low, high = _bounding_corners(lines)
    snap = FINEST_DETAIL * abs(high - low)
    sizing = Sizing(scene, accuracy, trace(scene, lines, snap), snap)
    outline = sizing.first_outline
    for _ in range(MAX_PASSES):
        if scene.period:
            outline = _matched_across_period(outline, lines[0], snap)
        split_at = _encroachments(outline, snap)  # a fraction of each edge, or NaN to leave it whole
        split_at[sizing.too_long(outline) & np.isnan(split_at)] = 0.5
        if np.isnan(split_at).all():
            triangulation, is_faulty = _fill_and_connect(outline, sizing, lines)
            if not is_faulty.any():
                return triangulation
            split_at[is_faulty] = 0.5
        edges = np.flatnonzero(~np.isnan(split_at))
        if outline.lengths[edges].min() < snap / 10:
            break
        outline = outline.split(edges, _on_shells(outline, split_at, sizing.wedge_tips)[edges])
    place = outline.middles()[outline.lengths.argmin()]
    raise SolveError(
        f"The shapes could not be meshed near ({place.real:.6g}, {place.imag:.6g}). Do two edges nearly coincide?"
    )


def _bounding_corners(lines: tuple[Array, Array]) -> tuple[complex, complex]:
    """Give the mesh's lower left and upper right corner."""
    xs, ys = lines
    return complex(xs[0], ys[0]), complex(xs[-1], ys[-1])


def _on_shells(outline: SceneOutline, fractions: Array, tips: Array) -> Array:
    """Move the split of each edge at a narrow wedge's tip to a distance from it that is a power of two.

    The points on the wedge's two sides then stand abreast. On an arc that turns by 2α, the point at the fraction t
    lies sin(tα) / sin α of the chord's length from the start.
    """
    lengths = outline.lengths
    half_turns = outline.turns / 2 + 1e-9
    share_of_chord = 2 ** np.round(np.log2(lengths / 2)) / lengths
    from_tip = np.arcsin(share_of_chord * np.sin(half_turns)) / half_turns
    starts_at_tip, ends_at_tip = np.isin(outline.edges, tips).T
    return np.where(starts_at_tip, from_tip, np.where(ends_at_tip, 1 - from_tip, fractions))


def _matched_across_period(outline: SceneOutline, sides: Array, snap: float) -> SceneOutline:
    """Give each of the period's two sides, whose x are `sides`, a point wherever the other has one."""
    for side, other_side in (sides, sides[::-1]):
        start, end = outline.ends
        on_side = np.flatnonzero((abs(start.real - side) < snap) & (abs(end.real - side) < snap))
        upwards = on_side[np.argsort((start + end).imag[on_side])]
        tops = np.maximum(start.imag, end.imag)[upwards]
        heights = outline.points.imag[abs(outline.points.real - other_side) < snap]
        edges = upwards[np.searchsorted(tops[:-1], heights)]  # the edge at each height
        start_y = start.imag[edges]
        end_y = end.imag[edges]
        is_missing = np.minimum(abs(heights - start_y), abs(heights - end_y)) > snap
        outline = outline.split(edges[is_missing], ((heights - start_y) / (end_y - start_y))[is_missing])
    return outline


def _encroachments(outline: SceneOutline, snap: float) -> Array:
    """Give, for each edge that passes close by a point, the fraction of it nearest that point; for others NaN.

    Splitting there lines up the points on the two sides of a thin gap, which then needs no small elements.
    """
    start, end = (points[:, None] for points in outline.ends)
    _, nearest = KDTree(as_pairs(outline.points)).query(as_pairs(outline.middles()), k=5)
    near = (outline.points[nearest] - start) / (end - start)  # [edge, point], where the edge runs from 0 to 1
    subtended_angle = abs(np.angle(near * np.conj(near - 1)))
    shorter_piece = np.minimum(near.real, 1 - near.real)
    leaves_no_sliver = (shorter_piece > 0.02) & (shorter_piece * abs(end - start) > 3 * snap)
    encroaches = (subtended_angle > ENCROACHING_ANGLE) & leaves_no_sliver
    fraction_at_first = near.real[np.arange(len(near)), encroaches.argmax(axis=1)]
    return np.where(encroaches.any(axis=1), fraction_at_first, np.nan)


def _candidates(outline: SceneOutline, sizing: Sizing, low: complex, high: complex) -> tuple[Array, Array]:
    """Give the centres of a quadtree's leaves, each at most half an element wide, and the elements' size at each."""
    seeds = sizing.seeds(outline)
    span = high - low
    across, down = (math.ceil(length / (0.4 * sizing.size_in_vacuum)) for length in (span.real, span.imag))
    cell = complex(span.real / across, span.imag / down)
    centres = (low + (np.arange(across) + 0.5) * cell.real + 1j * (np.arange(down)[:, None] + 0.5) * cell.imag).ravel()
    leaves = []
    leaf_sizes = []
    while len(centres):
        sizes = sizing.at(seeds, centres)
        is_leaf = max(cell.real, cell.imag) <= 0.5 * sizes
        leaves.append(centres[is_leaf])
        leaf_sizes.append(sizes[is_leaf])
        cell /= 2
        to_quarters = np.array([cell, -cell, cell.conjugate(), -cell.conjugate()]) / 2
        centres = (centres[~is_leaf, None] + to_quarters).ravel()
    return np.concatenate(leaves), np.concatenate(leaf_sizes)


def _filling(outline: SceneOutline, sizing: Sizing, low: complex, high: complex) -> Array:
    """Choose points about one element apart that keep clear of the outline, starting where elements are smallest."""
    points, sizes = _candidates(outline, sizing, low, high)
    pairs = as_pairs(points)
    tree = KDTree(pairs)
    distances_to_outline, _ = KDTree(as_pairs(outline.points)).query(pairs)
    is_free = distances_to_outline > CLEAR_OF_OUTLINE * sizes
    for near_edge in tree.query_ball_point(as_pairs(outline.middles()), CLEAR_OF_EDGE * outline.lengths):
        is_free[near_edge] = False
    chosen = []
    for number in np.argsort(sizes, kind="stable").tolist():
        if is_free[number]:
            chosen.append(number)
            is_free[tree.query_ball_point(pairs[number], CLEAR_OF_FILLING * sizes[number])] = False
    return np.asarray(points[chosen])


def _fill_and_connect(outline: SceneOutline, sizing: Sizing, lines: tuple[Array, Array]) -> tuple[Triangulation, Array]:
    """Give a triangulation, and a mask of the outline's edges that it lacks, or holds as arcs that bulge too far."""
    low, high = _bounding_corners(lines)
    points = np.concatenate([outline.points, _filling(outline, sizing, low, high)])
    # Four far points keep the straight sides off the hull, where Qhull would make flat triangles.
    far_points = abs(high - low) * np.array([1, 1j, -1, -1j])
    delaunay = Delaunay(as_pairs(np.concatenate([points - (low + high) / 2, far_points])))
    is_inside = delaunay.simplices.max(axis=1) < len(points)
    from_delaunay = np.where(is_inside, np.cumsum(is_inside) - 1, -1)
    vertices = delaunay.simplices[is_inside]

    # For each [triangle, edge], look up the outline's edge between the same two points.
    outline_keys = edge_keys(outline.edges[:, 0], outline.edges[:, 1], len(points))
    triangle_keys = edge_keys(*edge_ends(vertices), len(points))
    by_key = np.argsort(outline_keys)
    outline_edge = by_key[np.searchsorted(outline_keys[by_key], triangle_keys).clip(0, len(by_key) - 1)]
    is_on_outline = outline_keys[outline_edge] == triangle_keys
    curves = np.where(is_on_outline, outline.curves[outline_edge], STRAIGHT)

    is_faulty = np.ones(len(outline_keys), bool)
    is_faulty[outline_edge[is_on_outline]] = False
    is_faulty[by_key[:-1][np.diff(outline_keys[by_key]) == 0]] = True  # an arc and its own chord
    is_faulty[outline_edge[_pinches(points[vertices], curves, outline.turns[outline_edge], is_on_outline)]] = True
    triangulation = Triangulation(
        lines=lines,
        snap=sizing.snap,
        points=points,
        vertices=vertices,
        curves=curves,
        neighbours=from_delaunay[delaunay.neighbors[is_inside]],
        delaunay=delaunay,
        from_delaunay=from_delaunay,
        has_metal_corner=sizing.has_metal_corner,
    )
    return triangulation, is_faulty


def _pinches(corners: Array, curves: Array, turns: Array, is_on_outline: Array) -> Array:
    """Mark the arcs, as [triangle, edge], that take up too much of the triangle's angle at one of their ends.

    An arc leaves its chord at half the angle through which it turns. Two edges of the outline may meet at any angle.
    """
    start, end = edge_ends(corners)
    bulge = turns / 2 * bulges_inwards(start, end, curves)
    angle_at_start, angle_at_end = edge_ends(abs(np.angle((start - corners) / (end - corners))))
    next_is_on_outline, previous_is_on_outline = edge_ends(is_on_outline)
    pinches_start = (bulge > MAX_BULGE * angle_at_start) & ~previous_is_on_outline
    pinches_end = (bulge > MAX_BULGE * angle_at_end) & ~next_is_on_outline
    return np.asarray(pinches_start | pinches_end)
