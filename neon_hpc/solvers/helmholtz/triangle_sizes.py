"""How large triangles may be, place by place."""

import math

import numpy as np
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon
from neon_hpc.problems.sources import PointSource
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, plasmon_index, wave_index
from neon_hpc.solvers.helmholtz.outline import Outline, as_pairs
from neon_hpc.solvers.helmholtz.scene import Scene

GROWTH = 1.0  # of element size with distance


def element_size(scene: Scene, accuracy: Accuracy) -> float:
    return min(accuracy.element_wavelengths, 0.45) * scene.wavelength / accuracy.subdivision


def estimated_triangles(scene: Scene, accuracy: Accuracy) -> float:
    """From areas and vertices, without building anything."""
    size = element_size(scene, accuracy)
    spans = [np.ptp(scene.extent(axis)) for axis in (0, 1)]
    area = spans[0] * spans[1] * float(wave_index(np.array([scene.below, scene.above])).mean()) ** 2
    # Along every face the elements follow a metal's skin, along that between the half-spaces too.
    details = 8 * spans[0] * math.sqrt(max(abs(scene.below), abs(scene.above))) / size * (scene.below != scene.above)
    for region in scene.regions:
        width, height = (min(high - low, span) for (low, high), span in zip(region.shape.bounds(), spans, strict=True))
        area += width * height * (float(wave_index(region.epsilon).max()) ** 2 - 1)
        details += 4 * (width + height) * math.sqrt(abs(region.epsilon).max()) / size
        corners = len(region.shape.vertices) if isinstance(region.shape, Polygon) else 4
        details += (
            30 if isinstance(region.shape, Circle) else (100 if scene.problem.polarization == "Hz" else 20) * corners
        )
        if isinstance(region.shape, Pixels):
            details += 10 * np.count_nonzero(np.diff(region.epsilon))
    return float(3 * area / size**2 + details)


class Seeds:
    """Places that call for small elements, which may grow with distance from them."""

    def __init__(self, places: Array, sizes: Array) -> None:
        self.tree, self.sizes = KDTree(as_pairs(places)), sizes

    def size_at(self, points: Array, at_least: float = 1.0) -> Array:
        distances, nearest = self.tree.query(as_pairs(points), k=range(1, min(6, len(self.sizes)) + 1))
        return np.maximum(self.sizes[nearest] + GROWTH * distances, at_least * self.sizes[nearest]).min(axis=1)


class Sizing:
    """Element size: that of the material, and less near corners and short edges."""

    def __init__(self, scene: Scene, accuracy: Accuracy, snap: float) -> None:
        self.scene, self.accuracy, self.snap = scene, accuracy, snap
        self.unit = element_size(scene, accuracy)
        self.corners, self.corner_sizes = np.zeros(0, complex), np.zeros(0)
        self.has_metal_corner, self.wedge_tips = False, np.zeros(0, int)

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
        all_tangents = np.stack([chord / bend, -chord * bend], axis=1)
        tangents = all_tangents[is_face].ravel()
        vertex, count = outline.edges[is_face].ravel(), len(outline.points)
        degree, pull, shortest, metal = (
            np.bincount(vertex, minlength=count),
            np.zeros(count, complex),
            np.full(count, np.inf),
            np.zeros(count, bool),
        )
        np.add.at(pull, vertex, tangents)
        np.minimum.at(shortest, vertex, np.repeat(outline.lengths[is_face], 2))
        np.logical_or.at(metal, vertex, np.repeat(sides.real.min(axis=0)[is_face] < 0, 2))
        right_angles = np.where(degree > 2, 1, np.arcsin((abs(pull) / 2).clip(0, 1)) * 4 / np.pi).clip(0, 1.3) * (
            degree > 1
        )
        shrink = np.where(metal, 0.002, 0.02) if scene.problem.polarization == "Hz" else np.where(metal, 0.15, 0.3)
        found = right_angles > 0.1
        self.has_metal_corner = bool((found & metal).any())
        sizes = shortest[found] * (shrink[found] * 0.3**self.accuracy.corner_layers) ** right_angles[found]
        narrowest = _narrowest_angles(outline, all_tangents)
        self.wedge_tips = np.flatnonzero(narrowest < np.pi / 6)
        sizes = np.maximum(sizes, 30 * self.snap / narrowest[found].clip(0.01, 1))
        sources = np.array([complex(*s.position) for s in scene.problem.sources if isinstance(s, PointSource)])
        if scene.period:
            left = outline.points.real.min()
            sources = sources - (sources.real - left) // scene.period * scene.period
        self.corners = np.concatenate([outline.points[found], sources])
        self.corner_sizes = np.concatenate([sizes, np.full(len(sources), self.unit / 30)])

    def too_long(self, outline: Outline) -> Array:
        """No half may be shorter than what calls for it, or two edges at a sharp angle would split each other for ever.

        In a cusp they still can, so below some size only corners call for more.
        """
        middles, lengths = outline.middles(), outline.lengths
        allowed = Seeds(middles, lengths.clip(3000 * self.snap)).size_at(middles, at_least=2)
        if len(self.corners):
            allowed = np.minimum(allowed, Seeds(self.corners, self.corner_sizes).size_at(middles, at_least=2))
        return lengths > 1.01 * allowed

    def seeds(self, outline: Outline) -> Seeds:
        return Seeds(
            np.concatenate([self.corners, outline.middles()]), np.concatenate([self.corner_sizes, outline.lengths])
        )

    def at(self, seeds: Seeds, points: Array) -> Array:
        in_material = self.unit / wave_index(self.scene.paint(points.real, points.imag))
        return np.asarray(np.minimum(in_material, seeds.size_at(points)))


def _narrowest_angles(outline: Outline, tangents: Array) -> Array:
    """At each point. Deep inside a narrow wedge, the two sides could not be told apart."""
    vertex, directions = outline.edges.ravel(), np.angle(tangents.ravel())
    vertex, directions = np.tile(vertex, 2), np.concatenate([directions, directions + 2 * np.pi])
    order = np.lexsort((directions, vertex))
    same = np.diff(vertex[order]) == 0
    angles = np.full(len(outline.points), np.pi)
    np.minimum.at(angles, vertex[order][1:][same], np.diff(directions[order])[same])
    return angles
