"""Outlines and layers as shapely's geometries, for meshers and drawings."""

import numpy as np
import shapely
from shapely import affinity

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError
from neon_hpc.problems.crossing import coordinates, even_odd_inside, polygons_in
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.loops import PLAIN, Outline
from neon_hpc.problems.outlines import Outliner, inset_at, outline_of
from neon_hpc.problems.unit_cell import Layer

GRID = 1e-9  # in µm: painted regions have their corners on it, so that sides which should meet leave no sliver
MAX_COPIES = 2500  # of one shape that may reach into a cell
_ARC_STEP = np.pi / 64


def points_along(loop: Outline[Array], arc_step: float = _ARC_STEP) -> Array:
    """Give points x + iy in turn along one loop, with both ends of each arc and at most `arc_step` radians between."""
    has_size = (loop.u != 0) | (loop.v != 0)
    steps = np.where(has_size, np.ceil(loop.sweep / arc_step - 1e-9), 0).astype(int)
    arcs = np.repeat(np.arange(len(steps)), steps + 1)
    numbers = np.arange(len(arcs)) - (np.cumsum(steps + 1) - steps - 1)[arcs]
    angles = loop.sweep[arcs] * numbers / np.maximum(steps, 1)[arcs]
    points = loop.center[arcs] + loop.u[arcs] * np.cos(angles) + loop.v[arcs] * np.sin(angles)
    return np.asarray(points[abs(points - np.roll(points, 1)) > GRID / 100])


def geometry_of(outline: Outline[Array], arc_step: float = _ARC_STEP) -> shapely.MultiPolygon:
    """Give what lies inside one outline, with its arcs as chords of at most `arc_step` radians."""
    loops = [points_along(loop, arc_step) for loop in outline.loops()]
    rings = [shapely.LinearRing(coordinates(points)) for points in loops if len(points) >= 3]
    return even_odd_inside(np.array(rings)) if rings else shapely.MultiPolygon()


def cell_geometry(lattice: LatticeVectors) -> shapely.Polygon:
    """Give the parallelogram of the two lattice vectors, centred on the origin."""
    first, second = Outliner(PLAIN, lattice).vectors()
    return shapely.Polygon(coordinates(first * np.array([-1, 1, 1, -1]) + second * np.array([-1, -1, 1, 1])) / 2)


def painted_regions(
    layer: Layer,
    lattice: LatticeVectors,
    height_share: float = 0.5,
    *,
    window: shapely.Geometry | None = None,
    arc_step: float = _ARC_STEP,
) -> list[shapely.MultiPolygon]:
    """Give the part of a window that the layer's fill shows in, and then that of each shape. Some may be empty.

    Args:
        layer: Its later shapes cover its earlier ones, and all wrap around the cell. A pixel map counts as its frame.
        lattice: The cell's two vectors.
        height_share: Where sloped walls are cut, from 0 at the layer's bottom to 1 at its top.
        window: By default it is `cell_geometry`.
        arc_step: The most radians of an arc that one chord stands for.
    """
    window = cell_geometry(lattice) if window is None else window
    uncovered = polygons_in(shapely.set_precision(window, GRID))
    regions = []
    for shape in reversed(layer.shapes):
        outline = outline_of(shape, lattice, inset_at(shape, layer.thickness, height_share))
        copies = shapely.union_all(_copies(geometry_of(outline, arc_step), lattice, window), grid_size=GRID)
        regions.append(polygons_in(shapely.intersection(uncovered, polygons_in(copies), grid_size=GRID)))
        uncovered = polygons_in(shapely.difference(uncovered, polygons_in(copies), grid_size=GRID))
    return [uncovered, *reversed(regions)]


def _copies(geometry: shapely.Geometry, lattice: LatticeVectors, window: shapely.Geometry) -> list[shapely.Geometry]:
    """Give the copies of a geometry on the lattice that may reach into a window."""
    if geometry.is_empty:
        return []
    vectors = coordinates(np.array(Outliner(PLAIN, lattice).vectors()))
    inside, around = (shapely.get_coordinates(part) @ np.linalg.inv(vectors) for part in (geometry, window))
    lowest = np.ceil(around.min(axis=0) - inside.max(axis=0))
    counts = np.floor(around.max(axis=0) - inside.min(axis=0)) - lowest + 1
    if counts.prod() > MAX_COPIES:
        raise GeometryError(f"A shape reaches over more than {MAX_COPIES:,} cells. Are its sizes in µm?")
    return [affinity.translate(geometry, *(lowest + steps) @ vectors) for steps in np.ndindex(*counts.astype(int))]
