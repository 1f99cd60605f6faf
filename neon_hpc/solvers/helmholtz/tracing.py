"""The outline of a scene: its faces, its line sources and its absorber's cells, cut wherever they meet.

Segments are arrays of [segment, 2], which hold each one's start and end as x + iy.
"""

from typing import NamedTuple

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon
from neon_hpc.problems.sources import LineSource
from neon_hpc.solvers.helmholtz.axis import middles, one_period
from neon_hpc.solvers.helmholtz.outline import STRAIGHT, Outline, as_pairs
from neon_hpc.solvers.helmholtz.region import MaterialRegion
from neon_hpc.solvers.helmholtz.scene import Scene

MAX_TURN = np.pi / 4  # of one arc


class _Ring(NamedTuple):
    centre: complex
    radius: float


def mesh_lines(scene: Scene, cell_size: float) -> tuple[Array, Array]:
    """Give the x and the y lines that bound the mesh, and divide its absorbers into cells of `cell_size` at most."""
    lines = []
    for axis, (low, high) in enumerate((scene.x, scene.y)):
        depths = np.zeros(1)
        if scene.absorber and scene.absorbs_along(axis):
            depths = np.linspace(0, scene.absorber.thickness, scene.absorber.cell_count(cell_size) + 1)
        lines.append(np.concatenate([low - depths[::-1], high + depths]))
    if scene.period:
        lines[0] = _place_to_cut_period(scene) + np.array([-scene.period, 0])
    return lines[0], lines[1]


def _place_to_cut_period(scene: Scene) -> float:
    """Give the x that lies furthest from every vertex and source, and from where a circle would touch the cut."""
    to_avoid = scene.places(0, scene.problem.sources)
    for region in scene.regions:
        to_avoid += region.straight_faces(0).tolist()
        if isinstance(region.shape, Polygon):
            to_avoid += [x for x, _ in region.shape.vertices]
    places = one_period(np.array(to_avoid, float), scene)
    return float(middles(places)[np.diff(places).argmax()])


def trace(scene: Scene, lines: tuple[Array, Array], snap: float) -> Outline:
    """Give the outline of everything within the outermost of the `lines`. Points within `snap` become one."""
    left, right = lines[0][[0, -1]]
    bottom, top = lines[1][[0, -1]]
    segments = [lines[0][:, None] + 1j * np.array([bottom, top]), np.array([left, right]) + 1j * lines[1][:, None]]
    if scene.below != scene.above:
        segments.append(np.array([[left, right]]))
    circles = set()
    for region in scene.regions:
        for shift in scene.copies(region, left, right):
            if isinstance(region.shape, Circle):
                x, y = region.shape.center
                circles.add((x + shift, y, region.shape.radius))
            else:
                segments.append(_sides(region, left, right) + shift)
    line_sources = [source for source in scene.problem.sources if isinstance(source, LineSource)]
    segments += [_source_segments(scene, source, left, right) for source in line_sources]

    straight = _cut_at_crossings(np.concatenate(segments), snap / 4)
    outline = _with_circles(straight, [_Ring(complex(x, y), radius) for x, y, radius in sorted(circles)], snap)
    middle_x, middle_y = as_pairs(outline.middles()).T
    inside = (abs(middle_x - middle_x.clip(left, right)) < snap) & (abs(middle_y - middle_y.clip(bottom, top)) < snap)
    return Outline(outline.points, outline.edges[inside], outline.centres[inside]).merged(snap)


def _source_segments(scene: Scene, source: LineSource, left: float, right: float) -> Array:
    """Give a line source, or those of its periodic copies that may reach between `left` and `right`."""
    segment = np.array([[complex(*point) for point in source.ends(scene.x, scene.y)]])
    if not scene.period:
        return segment
    first = int((left - segment.real.max()) // scene.period)
    last = int((right - segment.real.min()) // scene.period)
    return np.asarray(segment + np.arange(first, last + 1)[:, None] * scene.period)


def _sides(region: MaterialRegion, left: float, right: float) -> Array:
    """Give the straight faces of a region. A layer's run from `left` to `right`."""
    if isinstance(region.shape, Polygon):
        vertices = np.array(region.shape.vertices) @ [1, 1j]
        return np.stack([vertices, np.roll(vertices, -1)], axis=1)
    # A rectangle is a map of one pixel. The padding differs from every material, so the map's rim is a face too.
    xs = np.array([left, right]) if region.is_layer else region.straight_faces(0)
    grid = xs + 1j * region.straight_faces(1)[:, None]
    pixels = region.epsilon if isinstance(region.shape, Pixels) else np.ones((1, 1))
    padded = np.pad(pixels, 1, constant_values=np.nan)
    is_upright_face = padded[1:-1, :-1] != padded[1:-1, 1:]
    is_level_face = padded[:-1, 1:-1] != padded[1:, 1:-1]
    starts = np.concatenate([grid[:-1][is_upright_face], grid[:, :-1][is_level_face]])
    ends = np.concatenate([grid[1:][is_upright_face], grid[:, 1:][is_level_face]])
    return np.stack([starts, ends], axis=1)


def _cut_at_crossings(segments: Array, grid_size: float) -> Outline:
    """Cut segments wherever they meet, with all coordinates rounded to multiples of `grid_size`."""
    pieces = shapely.get_parts(shapely.union_all(shapely.linestrings(as_pairs(segments)), grid_size=grid_size))
    coordinates, piece = shapely.get_coordinates(pieces, return_index=True)
    links = np.flatnonzero(piece[:-1] == piece[1:])
    return Outline(coordinates @ [1, 1j], np.stack([links, links + 1], axis=1), np.full(len(links), STRAIGHT))


def _with_circles(straight: Outline, rings: list[_Ring], snap: float) -> Outline:
    """Add circles to straight edges, and cut both wherever they meet.

    Curves that come within `snap` of touching are taken to touch, at one point. Each curve gets its own copy of a
    point where two meet, so the result is still to be merged.
    """
    start, end = straight.ends
    lengths = abs(end - start)
    directions = (end - start) / lengths
    centres = np.array([ring.centre for ring in rings])
    radii = np.array([ring.radius for ring in rings], float)
    cut_edges = [np.zeros(0, int)]
    cut_fractions = [np.zeros(0)]
    points_by_ring = []
    for ring in rings:
        edges, distances = _crossings_with_edges(ring, start, directions, lengths, snap)
        cut_edges.append(edges)
        cut_fractions.append((distances / lengths[edges]).clip(0, 1))
        on_edges = start[edges] + distances * directions[edges] - ring.centre
        on_circles = _crossings_with_circles(ring, centres, radii, snap)
        points_by_ring.append(_points_around(ring, np.angle(np.concatenate([on_edges, on_circles]))))

    outline = straight.split(np.concatenate(cut_edges), np.concatenate(cut_fractions))
    all_edges = [outline.edges]
    all_centres = [outline.centres]
    count = len(outline.points)
    for ring, points in zip(rings, points_by_ring, strict=True):
        numbers = count + np.arange(len(points))
        all_edges.append(np.stack([numbers, np.roll(numbers, -1)], axis=1))
        all_centres.append(np.full(len(points), ring.centre))
        count += len(points)
    all_points = np.concatenate([outline.points, *points_by_ring])
    return Outline(all_points, np.concatenate(all_edges), np.concatenate(all_centres))


def _crossings_with_edges(
    ring: _Ring, start: Array, directions: Array, lengths: Array, snap: float
) -> tuple[Array, Array]:
    """Give the number of the edge, and the distance from its start, of each place where a circle meets an edge."""
    centre = (ring.centre - start) * directions.conj()  # as each edge sees it: along itself, and to its left
    edges = np.repeat(np.flatnonzero(abs(centre.imag) < ring.radius + snap), 2)
    half_chords = _half_chord(ring.radius, centre.imag[edges], snap)
    distances = centre.real[edges] + half_chords * np.resize([-1, 1], len(edges))
    is_on_edge = (-snap < distances) & (distances < lengths[edges] + snap)
    return edges[is_on_edge], distances[is_on_edge]


def _crossings_with_circles(ring: _Ring, centres: Array, radii: Array, snap: float) -> Array:
    """Give the places, counted from its centre, where a circle meets others. Concentric circles never meet.

    Circles of radii r and R whose centres lie d apart meet on a chord at (d² + r² − R²) / 2d from the first centre.
    """
    radius = ring.radius
    apart = abs(centres - ring.centre)
    meets = (apart > snap) & (abs(radii - radius) - snap < apart) & (apart < radii + radius + snap)
    apart = apart[meets]
    other_radii = radii[meets]
    towards = (centres[meets] - ring.centre) / apart
    along = (apart**2 + radius**2 - other_radii**2) / (2 * apart)
    touches = (apart > other_radii + radius - snap) | (apart < abs(other_radii - radius) + snap)
    across = np.where(touches, 0, _half_chord(radius, along, 0))
    return np.concatenate([towards * (along + 1j * across), towards * (along - 1j * across)])


def _points_around(ring: _Ring, required_angles: Array) -> Array:
    """Give points around a circle: at these angles, and evenly between them so that no arc exceeds `MAX_TURN`."""
    angles = np.sort(required_angles) if len(required_angles) else np.zeros(1)
    angles = np.append(angles, angles[0] + 2 * np.pi)
    arc_counts = np.ceil(np.diff(angles) / MAX_TURN - 1e-6).clip(1)
    angles = np.interp(np.arange(arc_counts.sum()), np.r_[0, arc_counts.cumsum()], angles)
    return np.asarray(ring.centre + ring.radius * np.exp(1j * angles))


def _half_chord(radius: float, offsets: Array, snap: float) -> Array:
    """Give half the length of chords at these offsets from the centre, or 0 for one within `snap` of a tangent."""
    return np.where(abs(offsets) > radius - snap, 0, np.sqrt((radius**2 - offsets**2).clip(0)))
