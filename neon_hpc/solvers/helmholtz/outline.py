"""The straight and circular edges that a triangle mesh must follow, cut wherever they meet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon
from neon_hpc.problems.sources import LineSource
from neon_hpc.solvers.helmholtz.axis import one_period
from neon_hpc.solvers.helmholtz.region import MaterialRegion
from neon_hpc.solvers.helmholtz.scene import Scene

STRAIGHT = complex(np.nan, np.nan)


def as_pairs(points: Array) -> Array:
    """Points are complex numbers here, and pairs of floats in SciPy."""
    return np.stack([points.real, points.imag], axis=-1)


def cross(a: Array, b: Array) -> Array:
    return np.asarray((np.conj(a) * b).imag)


def point_on(start: Array, end: Array, centre: Array, fraction: Array | float) -> Array:
    """Along a straight edge, whose centre is NaN, or along the shorter arc."""
    with np.errstate(invalid="ignore"):
        turn = np.angle((end - centre) / (start - centre))
        on_arc = centre + (start - centre) * np.exp(1j * turn * fraction)
    return np.where(np.isnan(centre), start + (end - start) * fraction, on_arc)


@dataclass(frozen=True)
class Outline:
    points: Array
    edges: Array  # pairs of point numbers
    centres: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.points[self.edges[:, 0]], self.points[self.edges[:, 1]]

    @property
    def lengths(self) -> Array:
        start, end = self.ends
        return np.asarray(abs(end - start))

    @property
    def turns(self) -> Array:
        """The signed angle that each edge turns through."""
        start, end = self.ends
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(np.angle((end - self.centres) / (start - self.centres))))

    def middles(self) -> Array:
        return point_on(*self.ends, self.centres, 0.5)

    def split(self, edges: Array, fractions: Array) -> "Outline":
        """With a point added at each fraction of an edge. Edges may repeat."""
        start, end = self.ends
        added = point_on(start[edges], end[edges], self.centres[edges], fractions)
        every = np.arange(len(self.edges))
        owner = np.concatenate([every, edges, every])
        order = np.lexsort((np.concatenate([np.zeros(len(every)), fractions, np.ones(len(every))]), owner))
        chain = np.concatenate([self.edges[:, 0], len(self.points) + np.arange(len(edges)), self.edges[:, 1]])[order]
        owner = owner[order]
        links = np.flatnonzero(owner[:-1] == owner[1:])
        pieces = np.stack([chain[links], chain[links + 1]], axis=1)
        return Outline(np.concatenate([self.points, added]), pieces, self.centres[owner[links]])

    def divided(self, counts: Array) -> "Outline":
        cuts = counts.astype(int) - 1
        edges = np.repeat(np.arange(len(cuts)), cuts)
        return self.split(edges, (np.arange(len(edges)) - (cuts.cumsum() - cuts)[edges] + 1) / counts[edges])

    def merged(self, snap: float) -> "Outline":
        """With close points made one, and no edge twice."""
        pairs = KDTree(as_pairs(self.points)).query_pairs(snap, output_type="ndarray")
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(self.points),) * 2)
        cluster = connected_components(graph, directed=False)[1]
        points = self.points[np.unique(cluster, return_index=True)[1]]
        edges = np.sort(cluster[self.edges], axis=1)
        keys = np.column_stack([edges, np.nan_to_num(as_pairs(self.centres) / snap / 100, nan=np.inf).round()])
        kept = np.unique(keys, axis=0, return_index=True)[1]
        kept = kept[edges[kept, 0] != edges[kept, 1]]
        used, edges = np.unique(edges[kept], return_inverse=True)
        return Outline(points[used], edges.reshape(-1, 2), self.centres[kept])


def mesh_lines(scene: Scene, cell_size: float) -> tuple[Array, Array]:
    """The x and y lines that bound the mesh and divide its absorbers."""
    lines = []
    for axis, (low, high) in enumerate((scene.x, scene.y)):
        depths = np.zeros(1)
        if scene.absorber and scene.absorbs_along(axis):
            depths = np.linspace(0, scene.absorber.thickness, scene.absorber.cell_count(cell_size) + 1)
        lines.append(np.concatenate([low - depths[::-1], high + depths]))
    if scene.period:
        # The period is cut as far as can be from every vertex and from where a circle would touch the cut.
        shapes = [region.shape for region in scene.regions if not region.is_layer]
        events: list[Any] = [
            [x for x, _ in shape.vertices] if isinstance(shape, Polygon) else shape.bounds()[0] for shape in shapes
        ]
        events += [region.straight_faces(0) for region in scene.regions]
        places = one_period(np.concatenate([scene.places(0, scene.problem.sources), *events]), scene)
        middles = (places[:-1] + places[1:]) / 2
        lines[0] = middles[np.diff(places).argmax()] + np.array([-scene.period, 0])
    return lines[0], lines[1]


def trace(scene: Scene, lines: tuple[Array, Array], snap: float) -> Outline:
    (left, right), (bottom, top) = (line[[0, -1]] for line in lines)
    segments = [
        [(x + 1j * bottom, x + 1j * top) for x in lines[0]],
        [(left + 1j * y, right + 1j * y) for y in lines[1]],
    ]
    if scene.below != scene.above:
        segments.append([(left, right)])
    circles = set()
    for region in scene.regions:
        for shift in scene.copies(region, left, right):
            if isinstance(region.shape, Circle):
                circles.add((*np.add(region.shape.center, (shift, 0)), region.shape.radius))
            else:
                segments.append(list(_sides(region, left, right) + shift))
    for source in scene.problem.sources:
        if isinstance(source, LineSource):
            start, end = (complex(*point) for point in source.ends(scene.x, scene.y))
            period = scene.period or np.inf
            turns = range(
                int((left - max(start.real, end.real)) // period),
                int((right - min(start.real, end.real)) // period) + 1,
            )
            segments.append(
                [(start + shift, end + shift) for shift in (np.multiply(turns, period) if scene.period else [0])]
            )
    straight = _noded(np.concatenate([np.reshape(part, (-1, 2)) for part in segments]), snap / 4)
    outline = _with_circles(straight, np.array(sorted(circles)).reshape(-1, 3), snap)
    middles = outline.middles()
    inside = (abs(middles.real - middles.real.clip(left, right)) < snap) & (
        abs(middles.imag - middles.imag.clip(bottom, top)) < snap
    )
    return Outline(outline.points, outline.edges[inside], outline.centres[inside]).merged(snap)


def _sides(region: MaterialRegion, left: float, right: float) -> Array:
    """A region's straight edges, as pairs of points."""
    if isinstance(region.shape, Polygon):
        vertices = np.array(region.shape.vertices) @ [1, 1j]
        return np.stack([vertices, np.roll(vertices, -1)], axis=1)
    xs, ys = np.array([left, right]) if region.is_layer else region.straight_faces(0), region.straight_faces(1)
    grid = xs + 1j * ys[:, None]
    values = np.pad(region.epsilon if isinstance(region.shape, Pixels) else np.ones((1, 1)), 1, constant_values=np.nan)
    upright, level = values[1:-1, :-1] != values[1:-1, 1:], values[:-1, 1:-1] != values[1:, 1:-1]
    starts = np.concatenate([grid[:-1][upright], grid[:, :-1][level]])
    return np.stack([starts, np.concatenate([grid[1:][upright], grid[:, 1:][level]])], axis=1)


def _noded(segments: Array, grid: float) -> Outline:
    pieces = shapely.get_parts(shapely.union_all(shapely.linestrings(as_pairs(segments)), grid_size=grid))
    coordinates, piece = shapely.get_coordinates(pieces, return_index=True)
    links = np.flatnonzero(piece[:-1] == piece[1:])
    return Outline(coordinates @ [1, 1j], np.stack([links, links + 1], axis=1), np.full(len(links), STRAIGHT))


def _with_circles(straight: Outline, circles: Array, snap: float) -> Outline:
    """Curves that come within `snap` of touching are taken to touch, at one point."""
    start, end = straight.ends
    lengths, direction = abs(end - start), (end - start) / abs(end - start)
    centres, radii = circles[:, 0] + 1j * circles[:, 1], circles[:, 2]
    cut_edges, cut_fractions, rings = [np.zeros(0, int)], [np.zeros(0)], []
    for centre, radius in zip(centres, radii, strict=True):
        foot = (centre - start) * direction.conj()
        edges = np.repeat(np.flatnonzero(abs(foot.imag) < radius + snap), 2)
        half_chords = _half_chord(radius, foot.imag[edges], snap)
        distances = foot.real[edges] + half_chords * np.resize([-1, 1], len(edges))
        hits = (-snap < distances) & (distances < lengths[edges] + snap)
        edges, distances = edges[hits], distances[hits]
        cut_edges.append(edges)
        cut_fractions.append((distances / lengths[edges]).clip(0, 1))

        apart = abs(centres - centre)
        meets = (apart > snap) & (abs(radii - radius) - snap < apart) & (apart < radii + radius + snap)
        apart, towards = apart[meets], (centres[meets] - centre) / apart[meets]
        along = (apart**2 + radius**2 - radii[meets] ** 2) / (2 * apart)
        touches = (apart > radii[meets] + radius - snap) | (apart < abs(radii[meets] - radius) + snap)
        across = np.where(touches, 0, _half_chord(radius, along, 0))
        crossings = [
            start[edges] + distances * direction[edges] - centre,
            *(towards * (along + s * across) for s in (1j, -1j)),
        ]
        angles = np.sort(np.angle(np.concatenate(crossings))) if sum(map(len, crossings)) else np.zeros(1)
        angles = np.append(angles, angles[0] + 2 * np.pi)
        pieces = np.ceil(np.diff(angles) / (np.pi / 4) - 1e-6).clip(1)
        angles = np.interp(np.arange(pieces.sum()), np.r_[0, pieces.cumsum()], angles)
        rings.append(centre + radius * np.exp(1j * angles))

    outline = straight.split(np.concatenate(cut_edges), np.concatenate(cut_fractions))
    points, all_edges, all_centres = [outline.points], [outline.edges], [outline.centres]
    count = len(outline.points)
    for ring, centre in zip(rings, centres, strict=True):
        numbers = count + np.arange(len(ring))
        points.append(ring)
        all_edges.append(np.stack([numbers, np.roll(numbers, -1)], axis=1))
        all_centres.append(np.full(len(ring), centre))
        count += len(ring)
    return Outline(np.concatenate(points), np.concatenate(all_edges), np.concatenate(all_centres))


def _half_chord(radius: float, offsets: Array, snap: float) -> Array:
    return np.where(abs(offsets) > radius - snap, 0, np.sqrt((radius**2 - offsets**2).clip(0)))
