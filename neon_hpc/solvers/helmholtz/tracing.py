"""The outline of a scene: its faces, its line sources and its absorber's cells, cut wherever they meet.

Segments are arrays of [segment, 2], which hold each one's start and end as x + iy.
"""

import numpy as np
import shapely
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.sources import LineSource
from neon_hpc.solvers.helmholtz.axis import middles, one_period
from neon_hpc.solvers.helmholtz.curves import STRAIGHT, EllipticalArc, arcs_of, sharpened, straight_sides
from neon_hpc.solvers.helmholtz.outline import SceneOutline, as_pairs
from neon_hpc.solvers.helmholtz.region import MaterialRegion
from neon_hpc.solvers.helmholtz.scene import Scene

LEAST_CORNER_RADIUS = 20  # in snap distances; a mesh cannot tell a tighter corner from a sharp one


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
    """Give the x that lies furthest from every vertex and source, and from where a curve would touch the cut."""
    to_avoid = scene.places(0, scene.problem.sources)
    for region in scene.regions:
        to_avoid += region.landmarks(0).tolist()
    places = one_period(np.array(to_avoid, float), scene)
    return float(middles(places)[np.diff(places).argmax()])


def trace(scene: Scene, lines: tuple[Array, Array], snap: float) -> SceneOutline:
    """Give the outline of everything within the outermost of the `lines`. Points within `snap` become one."""
    left, right = lines[0][[0, -1]]
    bottom, top = lines[1][[0, -1]]
    segments = [lines[0][:, None] + 1j * np.array([bottom, top]), np.array([left, right]) + 1j * lines[1][:, None]]
    if scene.below != scene.above:
        segments.append(np.array([[left, right]]))
    arcs = set()
    for region in scene.regions:
        sides, curved = _faces(region, left, right, snap)
        for shift in scene.copies(region, left, right):
            segments.append(sides + shift)
            arcs |= {arc._replace(centre=arc.centre + shift) for arc in curved}
    line_sources = [source for source in scene.problem.sources if isinstance(source, LineSource)]
    segments += [_source_segments(scene, source, left, right) for source in line_sources]

    straight = _cut_at_crossings(np.concatenate(segments), snap / 4)
    outline = _with_arcs(straight, sorted(arcs, key=_in_a_fixed_order), snap)
    middle_x, middle_y = as_pairs(outline.middles()).T
    inside = (abs(middle_x - middle_x.clip(left, right)) < snap) & (abs(middle_y - middle_y.clip(bottom, top)) < snap)
    return SceneOutline(outline.points, outline.edges[inside], outline.curves[inside]).merged(snap)


def _in_a_fixed_order(arc: EllipticalArc) -> tuple[float, ...]:
    return arc.centre.real, arc.centre.imag, arc.radius, arc.first_angle, arc.sweep, arc.squash.real, arc.squash.imag


def _source_segments(scene: Scene, source: LineSource, left: float, right: float) -> Array:
    """Give a line source, or those of its periodic copies that may reach between `left` and `right`."""
    segment = np.array([[complex(*point) for point in source.ends(scene.x, scene.y)]])
    if not scene.period:
        return segment
    first = int((left - segment.real.max()) // scene.period)
    last = int((right - segment.real.min()) // scene.period)
    return np.asarray(segment + np.arange(first, last + 1)[:, None] * scene.period)


def _faces(region: MaterialRegion, left: float, right: float, snap: float) -> tuple[Array, list[EllipticalArc]]:
    """Give a region's straight faces and its curved ones."""
    if region.outline is None:
        return _faces_of_block(region, left, right), []
    if region.is_ellipse:
        return np.zeros((0, 2)), region.arcs
    outline = sharpened(region.outline, abs(region.outline.u) < LEAST_CORNER_RADIUS * snap)
    return straight_sides(outline), arcs_of(outline)


def _faces_of_block(region: MaterialRegion, left: float, right: float) -> Array:
    """Give the faces of a rectangle or a pixel map. A layer's run from `left` to `right`."""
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


def _cut_at_crossings(segments: Array, grid_size: float) -> SceneOutline:
    """Cut segments wherever they meet, with all coordinates rounded to multiples of `grid_size`."""
    pieces = shapely.get_parts(shapely.union_all(shapely.linestrings(as_pairs(segments)), grid_size=grid_size))
    coordinates, piece = shapely.get_coordinates(pieces, return_index=True)
    links = np.flatnonzero(piece[:-1] == piece[1:])
    return SceneOutline(coordinates @ [1, 1j], np.stack([links, links + 1], axis=1), np.repeat(STRAIGHT, len(links)))


def _with_arcs(straight: SceneOutline, arcs: list[EllipticalArc], snap: float) -> SceneOutline:
    """Add arcs to straight edges, and cut both wherever they meet.

    Curves that come within `snap` of touching are taken to touch, at one point. Each curve gets its own copy of a
    point where two meet, so the result is still to be merged.
    """
    start, end = straight.ends
    lengths = abs(end - start)
    directions = (end - start) / lengths
    cut_edges = [np.zeros(0, int)]
    cut_fractions = [np.zeros(0)]
    points_by_arc = []
    for arc, on_other_arcs in zip(arcs, _where_arcs_meet(arcs, snap), strict=True):
        edges, distances = arc.meets_edges(start, directions, lengths, snap)
        cut_edges.append(edges)
        cut_fractions.append((distances / lengths[edges]).clip(0, 1))
        on_edges = start[edges] + distances * directions[edges]
        points_by_arc.append(arc.points_along(np.concatenate([on_edges, *on_other_arcs]), snap))

    outline = straight.split(np.concatenate(cut_edges), np.concatenate(cut_fractions))
    all_edges = [outline.edges]
    all_curves = [outline.curves]
    count = len(outline.points)
    for arc, points in zip(arcs, points_by_arc, strict=True):
        numbers = count + np.arange(len(points))
        all_edges.append(np.stack([numbers[:-1], numbers[1:]], axis=1))
        all_curves.append(np.repeat(arc.curve, len(points) - 1))
        count += len(points)
    all_points = np.concatenate([outline.points, *points_by_arc])
    return SceneOutline(all_points, np.concatenate(all_edges), np.concatenate(all_curves))


def _where_arcs_meet(arcs: list[EllipticalArc], snap: float) -> list[list[Array]]:
    """Give, for each arc, the points that it shares with each arc that comes near it."""
    shared: list[list[Array]] = [[] for _ in arcs]
    if len(arcs) < 2:
        return shared
    middles, radii = (np.array(part) for part in zip(*(arc.enclosing_disc() for arc in arcs), strict=True))
    pairs = KDTree(as_pairs(middles)).query_pairs(2 * radii.max() + snap, output_type="ndarray")
    are_near = abs(np.diff(middles[pairs]))[:, 0] < radii[pairs].sum(axis=1) + snap
    for first, second in pairs[are_near]:
        points = arcs[first].meets_arc(arcs[second], snap)
        shared[first].append(points)
        shared[second].append(points)
    return shared
