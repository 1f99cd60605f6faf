"""The curves that a mesh must follow, from line segments that may cross, touch or nearly coincide.

Segments are arrays of [segment, 2], which hold each one's start and end. A curve is an array of the points along it. It
runs from one corner or junction to the next, and may leave the window on its way.
"""

import math
from collections import defaultdict

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.torus import Torus, pairs, side_keys

SNAP = 1e-4  # in wavelengths: lines that are closer than this become one
_CORNER_TURN = math.radians(12)  # a polygon of smaller turns is followed as a smooth curve


def segments_of(lines: shapely.Geometry | Array) -> Array:
    """Give the segments of any lines."""
    coordinates, owners = shapely.get_coordinates(shapely.get_parts(lines), return_index=True)
    points = coordinates @ np.array([1, 1j])
    segments = np.stack([points[:-1], points[1:]], axis=1)
    return np.asarray(segments[(owners[:-1] == owners[1:]) & (points[:-1] != points[1:])])


def noded(torus: Torus, segments: Array) -> Array:
    """Give the segments' images in the window, cut wherever they meet."""
    if not len(segments):
        return segments
    window = shapely.Polygon(pairs(torus.window))
    pieces = []
    for lattice_vector in torus.place(torus.shifts_over(segments.ravel())):
        lines = shapely.linestrings(pairs(segments - lattice_vector))
        is_within = shapely.contains(window, lines)
        crossing = lines[shapely.crosses(window, lines)]
        pieces += [lines[is_within], shapely.intersection(crossing, window)]
    return segments_of(shapely.union_all(np.concatenate(pieces)))


def are_near(torus: Torus, points: Array, segments: Array, distance: float) -> Array:
    """Mark the points that lie within a distance of any of the segments' images."""
    tree = shapely.STRtree(shapely.linestrings(pairs(noded(torus, segments))))
    near, _ = tree.query(shapely.points(pairs(torus.images(torus.wrapped(points.ravel())))), "dwithin", distance)
    return np.isin(np.arange(points.size), near % points.size).reshape(points.shape)


def traced(torus: Torus, segments: Array, snap: float) -> list[Array]:
    """Join segments in the window, which meet only at their ends, into curves."""
    if len(segments):
        segments = _snapped(torus, segments, snap)
    if len(segments):
        segments = _cut_at_near_ends(segments, snap)
    if not len(segments):
        return []
    vertices, numbers, shifts = torus.merged(segments.ravel(), snap / 100)
    numbers = numbers.reshape(-1, 2)
    _, distinct = np.unique(side_keys(numbers, shifts.reshape(-1, 2))[0], return_index=True)
    return _joined(vertices, numbers[distinct], np.diff(segments[distinct])[:, 0])


def _snapped(torus: Torus, segments: Array, snap: float) -> Array:
    """Move ends that lie within `snap` onto one of them, and drop the segments that vanish."""
    vertices, numbers, shifts = torus.merged(segments.ravel(), snap)
    moved = (vertices[numbers] + torus.place(shifts)).reshape(-1, 2)
    return np.asarray(moved[moved[:, 0] != moved[:, 1]])


def _cut_at_near_ends(segments: Array, snap: float) -> Array:
    """Lead each segment through the ends of others that lie within `snap` of it."""
    ends = np.unique(segments)
    tree = shapely.STRtree(shapely.linestrings(pairs(segments)))
    near, owners = tree.query(shapely.points(pairs(ends)), "dwithin", snap)
    start, end = segments[owners].T
    along = ((ends[near] - start) / (end - start)).real
    is_own = (ends[near] == start) | (ends[near] == end)
    is_on_way = is_own | (np.minimum(along, 1 - along) * abs(end - start) > snap / 10)
    in_turn = np.lexsort((along[is_on_way], owners[is_on_way]))
    points = ends[near[is_on_way][in_turn]]
    is_piece = np.diff(owners[is_on_way][in_turn]) == 0
    return np.asarray(np.stack([points[:-1], points[1:]], axis=1)[is_piece])


def _joined(vertices: Array, ends: Array, steps: Array) -> list[Array]:
    """Follow the segments, given by their ends' numbers and their vectors, from each corner or junction to the next.

    The way 2s runs along the segment s, and the way 2s + 1 runs back.
    """
    starts = ends.ravel().tolist()
    vectors = np.stack([steps, -steps], axis=1).ravel()
    leaving = defaultdict(list)
    for way, vertex in enumerate(starts):
        leaving[vertex].append(way)
    following = {}
    for ways in leaving.values():
        if len(ways) == 2 and abs(np.angle(-vectors[ways[0]] / vectors[ways[1]])) < _CORNER_TURN:
            following[ways[0] ^ 1] = ways[1]
            following[ways[1] ^ 1] = ways[0]
    is_followed = np.zeros(len(ends), bool)
    curves = []
    # What is left after the ways that start at corners is closed loops.
    for first in sorted(range(len(starts)), key=lambda way: way ^ 1 in following):
        path = []
        ahead: int | None = first
        while ahead is not None and not is_followed[ahead // 2]:
            is_followed[ahead // 2] = True
            path.append(ahead)
            ahead = following.get(ahead)
        if path:
            curves.append(vertices[starts[first]] + np.r_[0, np.cumsum(vectors[path])])
    return curves


def distances_along(curve: Array) -> Array:
    """Give the length of a curve up to each of its points."""
    return np.asarray(np.r_[0, np.cumsum(abs(np.diff(curve)))])


def points_at(curve: Array, shares: Array) -> Array:
    """Give the points at some shares of a curve's length."""
    distances = distances_along(curve)
    return np.asarray(np.interp(shares * distances[-1], distances, curve))


def pieces_of(curve: Array, shares: Array) -> list[Array]:
    """Cut a curve at some rising shares of its length."""
    distances = distances_along(curve)
    cuts = np.r_[0, shares, 1] * distances[-1]
    ends = np.interp(cuts, distances, curve)
    margin = 1e-9 * distances[-1]
    return [
        np.r_[ends[piece], curve[(distances > cuts[piece] + margin) & (distances < cut - margin)], ends[piece + 1]]
        for piece, cut in enumerate(cuts[1:])
    ]


def share_nearest(curve: Array, point: complex) -> float:
    """Give the share of a curve's length at which it comes nearest to a point."""
    return float(shapely.LineString(pairs(curve)).project(shapely.Point(point.real, point.imag), normalized=True))
