"""Triangles that follow an outline: a Delaunay triangulation, refined until it holds every edge."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.shapes import Circle, Pixels, Polygon
from neon_hpc.problems.sources import PointSource
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, plasmon_index, wave_index
from neon_hpc.solvers.helmholtz.outline import STRAIGHT, Outline, as_pairs, cross, mesh_lines, trace
from neon_hpc.solvers.helmholtz.scene import Scene

MAX_PASSES = 60
# Qhull works with squared coordinates, so it cannot tell apart points much closer than this share of the mesh.
FINEST_DETAIL = 2e-7
GROWTH = 1.0  # of element size with distance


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


def _element_size(scene: Scene, accuracy: Accuracy) -> float:
    return min(accuracy.element_wavelengths, 0.45) * scene.wavelength / accuracy.subdivision


def estimated_triangles(scene: Scene, accuracy: Accuracy) -> float:
    """From areas and vertices, without building anything."""
    size = _element_size(scene, accuracy)
    spans = [np.ptp(scene.extent(axis)) for axis in (0, 1)]
    area = spans[0] * spans[1] * float(wave_index(np.array([scene.below, scene.above])).mean()) ** 2
    details = 0.0
    for region in scene.regions:
        width, height = (min(high - low, span) for (low, high), span in zip(region.shape.bounds(), spans, strict=True))
        area += width * height * (float(wave_index(region.epsilon).max()) ** 2 - 1)
        details += 12 * (width + height) * math.sqrt(abs(region.epsilon).max()) / size
        corners = len(region.shape.vertices) if isinstance(region.shape, Polygon) else 1 if isinstance(region.shape, Circle) else 4
        details += 40 * corners
        if isinstance(region.shape, Pixels):
            details += 10 * np.count_nonzero(np.diff(region.epsilon))
    return float(3 * area / size**2 + details)


class _Sizing:
    """Element size: that of the material, and less near corners and short edges."""

    def __init__(self, scene: Scene, accuracy: Accuracy, snap: float) -> None:
        self.scene, self.accuracy, self.snap = scene, accuracy, snap
        self.unit = _element_size(scene, accuracy)
        self.corners, self.corner_sizes = np.zeros(0, complex), np.zeros(0)

    def sides(self, outline: Outline) -> Array:
        """The permittivity on both sides of each edge."""
        start, end = outline.ends
        points = outline.middles() + np.array([[2j], [-2j]]) * self.snap * (end - start) / abs(end - start)
        return self.scene.paint(points.real, points.imag)

    def first_division(self, outline: Outline) -> Outline:
        sides = self.sides(outline)
        index = wave_index(sides).max(axis=0)
        index = np.maximum(index, np.sqrt(abs(sides)).max(axis=0) * (sides[0] != sides[1]))  # for a metal's skin
        thinnest = min((high - low for region in self.scene.regions for low, high in region.shape.bounds()), default=1)
        index = np.maximum(index, plasmon_index(self.scene, thinnest) * (sides.real.prod(axis=0) < 0))
        by_turn = abs(outline.turns) * self.accuracy.subdivision / (np.pi / 4)
        return outline.divided(np.ceil(np.maximum(outline.lengths * index / self.unit, by_turn) - 1e-6).clip(1))

    def find_corners(self, outline: Outline) -> None:
        """Where faces between materials meet at an angle. The sharper it is, the smaller the elements."""
        scene, sides, (start, end) = self.scene, self.sides(outline), outline.ends
        is_face = sides[0] != sides[1]
        chord, bend = (end - start) / abs(end - start), np.exp(0.5j * outline.turns)
        tangents = np.stack([chord / bend, -chord * bend], axis=1)[is_face].ravel()
        vertex, count = outline.edges[is_face].ravel(), len(outline.points)
        degree, pull, shortest, metal = np.bincount(vertex, minlength=count), np.zeros(count, complex), np.full(count, np.inf), np.zeros(count, bool)
        np.add.at(pull, vertex, tangents)
        np.minimum.at(shortest, vertex, np.repeat(outline.lengths[is_face], 2))
        np.logical_or.at(metal, vertex, np.repeat(sides.real.min(axis=0)[is_face] < 0, 2))
        right_angles = np.where(degree > 2, 1, np.arcsin((abs(pull) / 2).clip(0, 1)) * 4 / np.pi).clip(0, 1.3) * (degree > 1)
        shrink = np.where(metal, 0.002, 0.02) if scene.problem.polarization == "Hz" else np.where(metal, 0.15, 0.3)
        found = right_angles > 0.1
        sizes = shortest[found] * (shrink[found] * 0.3**self.accuracy.corner_layers) ** right_angles[found]
        sources = np.array([complex(*s.position) for s in scene.problem.sources if isinstance(s, PointSource)])
        if scene.period:
            left = outline.points.real.min()
            sources = sources - (sources.real - left) // scene.period * scene.period
        self.corners = np.concatenate([outline.points[found], sources])
        self.corner_sizes = np.concatenate([sizes, np.full(len(sources), self.unit / 30)]).clip(10 * self.snap)

    def seeds(self, outline: Outline) -> tuple[KDTree, Array]:
        places = np.concatenate([self.corners, outline.middles()])
        return KDTree(as_pairs(places)), np.concatenate([self.corner_sizes, outline.lengths])

    def near_seeds(self, seeds: tuple[KDTree, Array], points: Array) -> Array:
        distances, nearest = seeds[0].query(as_pairs(points), k=min(6, len(seeds[1])))
        return np.asarray((seeds[1][nearest] + GROWTH * distances).min(axis=1))

    def at(self, seeds: tuple[KDTree, Array], points: Array) -> Array:
        in_material = self.unit / wave_index(self.scene.paint(points.real, points.imag))
        return np.asarray(np.minimum(in_material, self.near_seeds(seeds, points)))


def triangulate(scene: Scene, accuracy: Accuracy) -> Triangulation:
    lines = mesh_lines(scene, _element_size(scene, accuracy) / float(wave_index(np.array([scene.below, scene.above])).max()))
    low, high = (complex(lines[0][end], lines[1][end]) for end in (0, -1))
    snap = FINEST_DETAIL * abs(high - low)
    sizing = _Sizing(scene, accuracy, snap)
    outline = sizing.first_division(trace(scene, lines, snap))
    sizing.find_corners(outline)
    for _ in range(MAX_PASSES):
        if scene.period:
            outline = _matched_across_period(outline, lines[0], snap)
        fractions = _encroachments(outline, snap)
        too_long = outline.lengths > 1.01 * sizing.near_seeds(sizing.seeds(outline), outline.middles())
        fractions[too_long & np.isnan(fractions)] = 0.5
        if np.isnan(fractions).all():
            points = np.concatenate([outline.points, _filling(outline, sizing, low, high)])
            triangulation, faulty = _delaunay(outline, points, lines, snap)
            if not faulty.any():
                return triangulation
            fractions[faulty] = 0.5
        edges = np.flatnonzero(~np.isnan(fractions))
        if outline.lengths[edges].min() < snap / 10:
            break
        outline = outline.split(edges, fractions[edges])
    place = outline.middles()[outline.lengths.argmin()]
    raise SolveError(f"The shapes could not be meshed near ({place.real:.6g}, {place.imag:.6g}). Do two edges nearly coincide?")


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
    _, nearest = KDTree(as_pairs(outline.points)).query(as_pairs(outline.middles()), k=3)
    near = (outline.points[nearest] - start) / (end - start)
    clearance = np.minimum(near.real, 1 - near.real)
    close = (abs(np.angle(near * np.conj(near - 1))) > 2 * np.pi / 3) & (clearance > 0.05) & (clearance * abs(end - start) > 3 * snap)
    return np.where(close.any(axis=1), near.real[np.arange(len(near)), close.argmax(axis=1)], np.nan)


def _filling(outline: Outline, sizing: _Sizing, low: complex, high: complex) -> Array:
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
        pinched = (bulge > 0.45 * np.roll(angles, -shift, axis=1)) & ~np.roll(follows, shift, axis=1)
        faulty[edge[pinched]] = True
    neighbours = number[delaunay.neighbors[inside]]
    return Triangulation(lines, snap, points, vertices, centres, neighbours, delaunay, number), faulty
