"""Triangles that follow an outline: a Delaunay triangulation, refined until it holds every edge."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import Delaunay, KDTree

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, wave_index
from neon_hpc.solvers.helmholtz.outline import STRAIGHT, Outline, as_pairs, cross, mesh_lines, trace
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.triangle_sizes import Sizing, element_size

MAX_PASSES = 60
# Qhull works with squared coordinates, so it cannot tell apart points much closer than this share of the mesh.
FINEST_DETAIL = 2e-7


@dataclass(frozen=True)
class Triangulation:
    """Triangles run anticlockwise, and edge k lies opposite vertex k."""

    lines: tuple[Array, Array]
    snap: float
    points: Array
    vertices: Array
    centres: Array  # of each edge's arc
    neighbours: Array
    delaunay: Delaunay
    from_delaunay: Array
    has_metal_corner: bool = False


def triangulate(scene: Scene, accuracy: Accuracy) -> Triangulation:
    lines = mesh_lines(
        scene, element_size(scene, accuracy) / float(wave_index(np.array([scene.below, scene.above])).max())
    )
    low, high = (complex(lines[0][end], lines[1][end]) for end in (0, -1))
    snap = FINEST_DETAIL * abs(high - low)
    sizing = Sizing(scene, accuracy, snap)
    outline = sizing.first_division(trace(scene, lines, snap))
    sizing.find_corners(outline)
    for _ in range(MAX_PASSES):
        if scene.period:
            outline = _matched_across_period(outline, lines[0], snap)
        fractions = _encroachments(outline, snap)
        fractions[sizing.too_long(outline) & np.isnan(fractions)] = 0.5
        if np.isnan(fractions).all():
            points = np.concatenate([outline.points, _filling(outline, sizing, low, high)])
            triangulation, faulty = _delaunay(outline, points, lines, snap)
            if not faulty.any():
                return replace(triangulation, has_metal_corner=sizing.has_metal_corner)
            fractions[faulty] = 0.5
        edges = np.flatnonzero(~np.isnan(fractions))
        if outline.lengths[edges].min() < snap / 10:
            break
        outline = outline.split(edges, _on_shells(outline, fractions, sizing.wedge_tips)[edges])
    place = outline.middles()[outline.lengths.argmin()]
    raise SolveError(
        f"The shapes could not be meshed near ({place.real:.6g}, {place.imag:.6g}). Do two edges nearly coincide?"
    )


def _on_shells(outline: Outline, fractions: Array, tips: Array) -> Array:
    """Edges at the tip of a narrow wedge are split at a power of two from it, so that their points stand abreast."""
    lengths, half_turns = outline.lengths, abs(outline.turns) / 2 + 1e-9
    share = 2 ** np.round(np.log2(lengths / 2)) / lengths
    from_tip = np.arcsin(share * np.sin(half_turns)) / half_turns
    at_start, at_end = np.isin(outline.edges, tips).T
    return np.where(at_start, from_tip, np.where(at_end, 1 - from_tip, fractions))


def _matched_across_period(outline: Outline, ends: Array, snap: float) -> Outline:
    """With the same points on the left and the right side."""
    for side, other in (ends, ends[::-1]):
        start, end = outline.ends
        edges = np.flatnonzero((abs(start.real - side) < snap) & (abs(end.real - side) < snap))
        edges = edges[np.argsort((start + end).imag[edges])]
        heights = outline.points.imag[abs(outline.points.real - other) < snap]
        edges = edges[np.searchsorted(np.maximum(start.imag, end.imag)[edges][:-1], heights)]
        first, last = start.imag[edges], end.imag[edges]
        missing = np.minimum(abs(heights - first), abs(heights - last)) > snap
        outline = outline.split(edges[missing], ((heights - first) / (last - first))[missing])
    return outline


def _encroachments(outline: Outline, snap: float) -> Array:
    """Where an edge passes close by a point, the fraction of it nearest that point; else NaN.

    Splitting there lines up the points on the two sides of a thin gap, which then needs no small elements.
    """
    start, end = (points[:, None] for points in outline.ends)
    _, nearest = KDTree(as_pairs(outline.points)).query(as_pairs(outline.middles()), k=5)
    near = (outline.points[nearest] - start) / (end - start)
    clearance = np.minimum(near.real, 1 - near.real)
    close = (
        (abs(np.angle(near * np.conj(near - 1))) > 2 * np.pi / 3)
        & (clearance > 0.02)
        & (clearance * abs(end - start) > 3 * snap)
    )
    return np.where(close.any(axis=1), near.real[np.arange(len(near)), close.argmax(axis=1)], np.nan)


def _filling(outline: Outline, sizing: Sizing, low: complex, high: complex) -> Array:
    """Points about one element apart that keep clear of the outline, chosen from the leaves of a quadtree."""
    seeds, span = sizing.seeds(outline), high - low
    across, down = (math.ceil(length / (0.4 * sizing.unit)) for length in (span.real, span.imag))
    cell = complex(span.real / across, span.imag / down)
    centres = (low + (np.arange(across) + 0.5) * cell.real + 1j * (np.arange(down)[:, None] + 0.5) * cell.imag).ravel()
    leaves, leaf_sizes = [], []
    while len(centres):
        sizes = sizing.at(seeds, centres)
        fine = max(cell.real, cell.imag) <= 0.5 * sizes
        leaves.append(centres[fine])
        leaf_sizes.append(sizes[fine])
        cell /= 2
        centres = (centres[~fine, None] + np.array([cell, -cell, cell.conjugate(), -cell.conjugate()]) / 2).ravel()
    points, sizes = np.concatenate(leaves), np.concatenate(leaf_sizes)
    pairs = as_pairs(points)
    tree = KDTree(pairs)
    free = KDTree(as_pairs(outline.points)).query(pairs)[0] > 0.6 * sizes
    for near in tree.query_ball_point(as_pairs(outline.middles()), 0.62 * outline.lengths):
        free[near] = False
    chosen = []
    for index in np.argsort(sizes, kind="stable").tolist():
        if free[index]:
            chosen.append(index)
            free[tree.query_ball_point(pairs[index], 0.82 * sizes[index])] = False
    return np.asarray(points[chosen])


def _delaunay(outline: Outline, points: Array, lines: tuple[Array, Array], snap: float) -> tuple[Triangulation, Array]:
    """The triangulation, and which edges of the outline it lacks, or holds as arcs that bulge out of a triangle."""
    low, high = (complex(lines[0][end], lines[1][end]) for end in (0, -1))
    middle, count = (low + high) / 2, len(points)
    # Four far points keep the straight sides off the hull, where Qhull would make flat triangles.
    delaunay = Delaunay(as_pairs(np.concatenate([points - middle, abs(high - low) * np.array([1, 1j, -1, -1j])])))
    inside = delaunay.simplices.max(axis=1) < count
    vertices, number = delaunay.simplices[inside], np.where(inside, np.cumsum(inside) - 1, -1)
    corners = points[vertices]

    def keys(first: Array, second: Array) -> Array:
        return np.asarray(np.minimum(first, second).astype(np.int64) * count + np.maximum(first, second))

    wanted, sides = keys(*outline.edges.T), keys(np.roll(vertices, -1, axis=1), np.roll(vertices, -2, axis=1))
    order = np.argsort(wanted)
    edge = order[np.searchsorted(wanted[order], sides).clip(0, len(order) - 1)]
    follows = wanted[edge] == sides
    faulty = np.ones(len(wanted), bool)
    faulty[edge[follows]] = False
    faulty[order[:-1][np.diff(wanted[order]) == 0]] = True  # an arc and its own chord

    centres = np.where(follows, outline.centres[edge], STRAIGHT)
    start, end = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)
    bulge = abs(outline.turns[edge]) / 2 * (cross(end - start, centres - start) < 0)
    angles = abs(np.angle((start - corners) / (end - corners)))
    for shift in (1, 2):  # two edges of the outline may meet at any angle
        pinched = (bulge > 0.7 * np.roll(angles, -shift, axis=1)) & ~np.roll(follows, shift, axis=1)
        faulty[edge[pinched]] = True
    neighbours = number[delaunay.neighbors[inside]]
    return Triangulation(lines, snap, points, vertices, centres, neighbours, delaunay, number), faulty
