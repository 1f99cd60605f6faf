"""How large triangles may be, place by place."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels
from neon_hpc.problems.sources import PointSource
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, plasmon_index, wave_index
from neon_hpc.solvers.helmholtz.curves import MAX_TURN
from neon_hpc.solvers.helmholtz.outline import SceneOutline, as_pairs
from neon_hpc.solvers.helmholtz.region import MaterialRegion
from neon_hpc.solvers.helmholtz.scene import Scene

MAX_TRIANGLE_WAVELENGTHS = 0.45
GROWTH = 1.0  # of element size with distance
SEEDS_CONSULTED = 6  # the nearest ones

# The size at a right-angled corner, as a share of the shortest face there: with a metal, and without.
CORNER_SHRINKAGE = {"Hz": (0.002, 0.02), "Ez": (0.15, 0.3)}
LAYER_SHRINKAGE = 0.3  # for each further corner layer
# A face's bend, in right angles: the least that makes a corner, and the most that counts.
LEAST_BEND = 0.1
MOST_BEND = 1.3
WEDGE_ANGLE = np.pi / 6  # edges that meet at less form a narrow wedge
SOURCE_SHRINKAGE = 30  # by which the size at a point source lies below that in vacuum
# In snap distances: the least width of an element in a corner, and the least size for which a short edge can call.
LEAST_CORNER_WIDTH = 30
LEAST_EDGE_SEED = 3000

# For estimates: about how many triangles the grading adds.
TRIANGLES_PER_CIRCLE = 30
TRIANGLES_PER_CORNER = {"Hz": 100, "Ez": 20}
TRIANGLES_PER_PIXEL_FACE = 10


def element_size(scene: Scene, accuracy: Accuracy) -> float:
    """Give the size of a triangle in vacuum, in µm."""
    return min(accuracy.element_wavelengths, MAX_TRIANGLE_WAVELENGTHS) * scene.wavelength / accuracy.subdivision


def estimated_triangles(scene: Scene, accuracy: Accuracy) -> float:
    """Estimate the number of triangles from areas, faces and vertices, without building anything."""
    size = element_size(scene, accuracy)
    spans = [np.ptp(scene.extent(axis)) for axis in (0, 1)]
    optical_area = spans[0] * spans[1] * float(wave_index(np.array([scene.below, scene.above])).mean()) ** 2
    # Along every face the elements follow a metal's skin, along that between the half-spaces too.
    for_details = 0.0
    if scene.below != scene.above:
        for_details += 8 * spans[0] * math.sqrt(max(abs(scene.below), abs(scene.above))) / size
    for region in scene.regions:
        width, height = (min(high - low, span) for (low, high), span in zip(region.bounds, spans, strict=True))
        optical_area += width * height * (float(wave_index(region.epsilon).max()) ** 2 - 1)
        for_details += 4 * (width + height) * math.sqrt(abs(region.epsilon).max()) / size
        for_details += _triangles_for_corners(region, scene.problem.polarization)
        if isinstance(region.shape, Pixels):
            for_details += TRIANGLES_PER_PIXEL_FACE * np.count_nonzero(np.diff(region.epsilon))
    return float(3 * optical_area / size**2 + for_details)


def _triangles_for_corners(region: MaterialRegion, polarization: str) -> int:
    if isinstance(region.shape, Circle):
        return TRIANGLES_PER_CIRCLE
    corner_count = 4 if region.outline is None else sum(region.outline.counts)
    return TRIANGLES_PER_CORNER[polarization] * corner_count


class SizeSeeds:
    """Places that call for small elements, which may grow with distance from them."""

    def __init__(self, places: Array, sizes: Array) -> None:
        self.tree = KDTree(as_pairs(places))
        self.sizes = sizes

    def size_at(self, points: Array, at_least: float = 1.0) -> Array:
        """Give the size that is allowed at points. No seed calls for less than `at_least` times its own size."""
        distances, nearest = self.tree.query(as_pairs(points), k=range(1, min(SEEDS_CONSULTED, len(self.sizes)) + 1))
        sizes = self.sizes[nearest]
        return np.maximum(sizes + GROWTH * distances, at_least * sizes).min(axis=1)


class _Junctions(NamedTuple):
    """How the faces between materials meet, at each point of an outline."""

    bend: Array  # in right angles; 0 where no two faces meet
    shortest_face: Array
    touches_metal: Array


class Sizing:
    """The sizes of a scene's triangles: that of the material, and less near corners and short edges.

    Args:
        scene: The scene.
        accuracy: How fine the mesh is to be.
        traced: The scene's outline, before any division.
        snap: The distance within which the outline's points are one.

    Attributes:
        size_in_vacuum: The size of a triangle in vacuum, in µm.
        first_outline: The outline with its edges divided as the materials beside them ask.
        has_metal_corner: Whether a metal's face has a corner.
        wedge_tips: The numbers of the points at which two edges form a narrow wedge.
    """

    def __init__(self, scene: Scene, accuracy: Accuracy, traced: SceneOutline, snap: float) -> None:
        self.scene = scene
        self.accuracy = accuracy
        self.snap = snap
        self.size_in_vacuum = element_size(scene, accuracy)
        outline = self._divided_for_materials(traced)
        self.first_outline = outline

        tangents = _tangents(outline)
        junctions = _junctions(outline, tangents, self._materials_beside(outline))
        narrowest = _narrowest_angles(outline, tangents)
        is_corner = junctions.bend > LEAST_BEND
        self.has_metal_corner = bool((is_corner & junctions.touches_metal).any())
        self.wedge_tips = np.flatnonzero(narrowest < WEDGE_ANGLE)
        sources = self._point_sources(outline)
        source_sizes = np.full(len(sources), self.size_in_vacuum / SOURCE_SHRINKAGE)
        is_tight = self._are_tight_bends(outline)
        self._corners = np.concatenate([outline.points[is_corner], sources, outline.middles()[is_tight]])
        corner_sizes = self._sizes_as_corners(junctions, narrowest)[is_corner]
        bend_sizes = outline.lengths[is_tight].clip(LEAST_CORNER_WIDTH * snap)
        self._corner_sizes = np.concatenate([corner_sizes, source_sizes, bend_sizes])

    def too_long(self, outline: SceneOutline) -> Array:
        """Mark the edges that are to be halved, because a corner or a much shorter edge is near.

        No half may be shorter than what calls for it, or two edges at a sharp angle would split each other for ever.
        In a cusp they still can, so below some size only corners call for more.
        """
        middles = outline.middles()
        lengths = outline.lengths
        allowed = SizeSeeds(middles, lengths.clip(LEAST_EDGE_SEED * self.snap)).size_at(middles, at_least=2)
        if len(self._corners):
            allowed = np.minimum(allowed, SizeSeeds(self._corners, self._corner_sizes).size_at(middles, at_least=2))
        return lengths > 1.01 * allowed

    def seeds(self, outline: SceneOutline) -> SizeSeeds:
        """Give the corners and the edges of a finished outline, as seeds for the sizes between them."""
        places = np.concatenate([self._corners, outline.middles()])
        return SizeSeeds(places, np.concatenate([self._corner_sizes, outline.lengths]))

    def at(self, seeds: SizeSeeds, points: Array) -> Array:
        """Give the size that both the material and the seeds allow at points."""
        in_material = self.size_in_vacuum / wave_index(self.scene.paint(points.real, points.imag))
        return np.asarray(np.minimum(in_material, seeds.size_at(points)))

    def _materials_beside(self, outline: SceneOutline) -> Array:
        """Give the permittivity to the left and to the right of each edge, as [side, edge]."""
        start, end = outline.ends
        points = outline.middles() + np.array([[2j], [-2j]]) * self.snap * (end - start) / abs(end - start)
        return self.scene.paint(points.real, points.imag)

    def _divided_for_materials(self, outline: SceneOutline) -> SceneOutline:
        """Divide each edge to resolve the waves beside it, a metal's skin, a plasmon along it, and its own turn."""
        sides = self._materials_beside(outline)
        is_face = sides[0] != sides[1]
        is_metal_surface = sides.real.prod(axis=0) < 0
        thinnest = min((high - low for region in self.scene.regions for low, high in region.bounds), default=1)
        index = wave_index(sides).max(axis=0)
        index = np.maximum(index, np.sqrt(abs(sides)).max(axis=0) * is_face)
        index = np.maximum(index, plasmon_index(self.scene, thinnest) * is_metal_surface)
        by_length = outline.lengths * index / self.size_in_vacuum
        by_turn = outline.turns * self.accuracy.subdivision / MAX_TURN
        return outline.divided(np.ceil(np.maximum(by_length, by_turn) - 1e-6).clip(1))

    def _sizes_as_corners(self, junctions: _Junctions, narrowest: Array) -> Array:
        """Give the size at each point, should it be a corner. The sharper the bend, the smaller the elements."""
        with_metal, without_metal = CORNER_SHRINKAGE[self.scene.problem.polarization]
        shrinkage = np.where(junctions.touches_metal, with_metal, without_metal)
        sizes = junctions.shortest_face * (shrinkage * LAYER_SHRINKAGE**self.accuracy.corner_layers) ** junctions.bend
        # Deep inside a narrow wedge, the two sides could not be told apart.
        return np.asarray(np.maximum(sizes, LEAST_CORNER_WIDTH * self.snap / narrowest.clip(0.01, 1)))

    def _are_tight_bends(self, outline: SceneOutline) -> Array:
        """Mark the arcs of rounded corners and of ellipses' tips that are too short to grade the mesh as edges do.

        The field around them is that of a sharp corner. A small circle has no such field.
        """
        x = outline.points.real
        centres = [
            arc.centre + shift
            for region in self.scene.regions
            if not isinstance(region.shape, Circle)
            for shift in self.scene.copies(region, x.min(), x.max())
            for arc in region.arcs
        ]
        return np.isin(outline.curves["centre"], centres) & (outline.lengths < LEAST_EDGE_SEED * self.snap)

    def _point_sources(self, outline: SceneOutline) -> Array:
        """Give the places of the point sources, in the period that the outline covers."""
        sources = self.scene.problem.sources
        places = np.array([complex(*source.position) for source in sources if isinstance(source, PointSource)])
        if period := self.scene.period:
            return places - (places.real - outline.points.real.min()) // period * period
        return places


def _tangents(outline: SceneOutline) -> Array:
    """Give the unit vector along which each edge leaves its start and its end, as [edge, 2]."""
    start, end = outline.ends
    chord = (end - start) / abs(end - start)
    from_start, to_end = np.exp(1j * outline.half_turns).T
    return np.stack([chord / from_start, -chord * to_end], axis=1)


def _junctions(outline: SceneOutline, tangents: Array, sides: Array) -> _Junctions:
    """Describe the faces at each point, from the edges' tangents and the materials on their two sides.

    Two faces with a bend β between them leave along tangents whose sum has the length 2 sin(β / 2). Three faces or
    more count as a right angle.
    """
    is_face = sides[0] != sides[1]
    face_ends = outline.edges[is_face].ravel()
    count = len(outline.points)
    tangent_sum = np.zeros(count, complex)
    np.add.at(tangent_sum, face_ends, tangents[is_face].ravel())
    shortest_face = np.full(count, np.inf)
    np.minimum.at(shortest_face, face_ends, np.repeat(outline.lengths[is_face], 2))
    touches_metal = np.zeros(count, bool)
    np.logical_or.at(touches_metal, face_ends, np.repeat(sides.real.min(axis=0)[is_face] < 0, 2))

    face_count = np.bincount(face_ends, minlength=count)
    bend = (np.arcsin((abs(tangent_sum) / 2).clip(0, 1)) * 4 / np.pi).clip(0, MOST_BEND)
    bend[face_count > 2] = 1
    bend[face_count < 2] = 0
    return _Junctions(bend, shortest_face, touches_metal)


def _narrowest_angles(outline: SceneOutline, tangents: Array) -> Array:
    """Give the least angle between two edges at each point, in radians, and π at most."""
    # Each direction is listed again a full turn later, so that the last at a point is followed by the first.
    directions = np.angle(tangents.ravel())
    directions = np.concatenate([directions, directions + 2 * np.pi])
    at_point = np.tile(outline.edges.ravel(), 2)
    in_sequence = np.lexsort((directions, at_point))
    at_point = at_point[in_sequence]
    share_a_point = np.diff(at_point) == 0
    angles = np.full(len(outline.points), np.pi)
    np.minimum.at(angles, at_point[1:][share_a_point], np.diff(directions[in_sequence])[share_a_point])
    return angles
