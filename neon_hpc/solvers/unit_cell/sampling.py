"""The permittivity of a cell's layers at points, and a line that cuts their shapes, for drawings.

A point or a vector in the plane is the complex number x + iy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.problems.crossing import coordinates
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.loops import PLAIN
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.outlines import Outliner, enclosing_spans, outline_of
from neon_hpc.problems.painting import painted_regions
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import Layer, UnitCell

_MAX_PLACES_TRIED = 100
_PLACES_ACROSS = 9  # that are tried evenly across the cell, since a pixel map has no middles to aim at
_POINTS_ALONG = 200
_GOOD_CHORD = 0.25  # of the root of a shape's area; a shorter one only grazes it
_NUDGE = 1e-7  # of the cell, which moves points off the faces that lie on round numbers


def permittivity_at(layer: Layer, cell: UnitCell, points: Array, height_share: float = 0.5) -> Array:
    """Give a layer's permittivity at points that fill a rectangle or a line, at a share of its thickness."""
    lattice = cell.lattice_vectors()
    size = min(math.hypot(*vector) for vector in lattice)
    points = points + _NUDGE * size * complex(1, math.e)
    rim = np.concatenate([np.atleast_2d(points)[row, [0, -1]] for row in (0, -1)])
    window = shapely.multipoints(coordinates(rim)).convex_hull.buffer(1e-3 * size, quad_segs=1)
    _, *regions = painted_regions(layer, lattice, height_share, window=window)
    epsilon = np.full(points.shape, permittivity(layer.fill, cell.wavelength), complex)
    for shape, region in zip(layer.shapes, regions, strict=True):
        is_inside = shapely.contains_xy(region, points.real, points.imag)
        if isinstance(shape, Pixels):
            epsilon[is_inside] = _of_map(shape, lattice, points[is_inside])
        else:
            epsilon[is_inside] = permittivity(shape.material, cell.wavelength)
    return epsilon


def _of_map(pixels: Pixels, lattice: LatticeVectors, points: Array) -> Array:
    """Give the permittivity of a map at points that lie in it or in its copies."""
    outliner = Outliner(PLAIN, lattice)
    first, second = outliner.vectors()
    middle, across, up = outliner.pixel_frame(pixels)
    m, n = np.round(_components(points - middle, first, second))
    nearest = points - middle - m * first - n * second
    reach = np.ceil(abs(_components(np.array([across + up, across - up]) / 2, first, second)).max(axis=1)).astype(int)
    places = _components(nearest, across, up)
    for steps in np.ndindex(*2 * reach + 1):
        in_copy = _components(nearest + (steps - reach) @ [first, second], across, up)
        places = np.where(abs(places).max(axis=0) > 0.5, in_copy, places)
    values = pixels.as_given()
    counts = np.array(values.shape[::-1])[:, None]
    columns, rows = np.clip((places + 0.5) * counts, 0, counts - 1).astype(int)
    return pixels.permittivities_of(values[rows, columns])


def _components(points: Array, first: Array, second: Array) -> Array:
    """Give the multiples of two vectors that add up to each point, as [vector, point]."""
    return np.array([(points / second).imag / (first / second).imag, (points / first).imag / (second / first).imag])


class SectionLine(NamedTuple):
    """A line along a lattice vector, with the point on it that is nearest to the origin."""

    middle: complex
    vector: complex

    @property
    def direction(self) -> complex:
        """The unit vector along it."""
        return self.vector / abs(self.vector)

    def at(self, distances: Array) -> Array:
        """Give its points at these distances from the middle, in µm."""
        return self.middle + self.direction * distances


def line_through_shapes(layers: Sequence[Layer], cell: UnitCell) -> SectionLine:
    """Choose the line that cuts most shapes well. Of equals, it is along the first vector and through the origin."""
    lattice = cell.lattice_vectors()
    regions = [
        region
        for layer in layers
        for shape, region in zip(layer.shapes, painted_regions(layer, lattice)[1:], strict=True)
        if not (region.is_empty or isinstance(shape, Pixels))
    ]
    parts = shapely.get_parts(regions or None)
    largest = parts[np.argsort(-shapely.area(parts), kind="stable")[:_MAX_PLACES_TRIED]]
    insides = shapely.get_coordinates(shapely.point_on_surface(largest)) @ [1, 1j]
    shapes = [shape for layer in layers for shape in layer.shapes][:_MAX_PLACES_TRIED]
    middles = [np.mean(enclosing_spans(outline_of(shape, lattice)), axis=1) @ [1, 1j] for shape in shapes]
    first, second = (complex(*vector) for vector in lattice)
    evenly = (first + second) * (np.arange(_PLACES_ACROSS) / _PLACES_ACROSS - 0.5)
    places = np.r_[0, middles, insides, evenly]
    places -= [first, second] @ _components(places, np.array(first), np.array(second)).round()  # into the cell
    lines = [
        SectionLine(1j * (place / vector).imag * vector, vector)
        for vector in (first, second)
        for place in places.tolist()
    ]

    # Each line is tried where it crosses the cell about the origin, which is all that the regions cover.
    shares = (np.arange(_POINTS_ALONG) + 0.5) / _POINTS_ALONG - 0.5
    along_first, along_second = _components(places, np.array(first), np.array(second))[..., None]
    points = np.concatenate([shares * first + along_second * second, along_first * first + shares * second])
    lengths = np.repeat([abs(first), abs(second)], len(places))
    scores = _cuts_of_maps(layers, cell, points) + sum(_cuts(region, points, lengths) for region in regions)
    return lines[int(scores.argmax())]


def _cuts(region: shapely.Geometry, points: Array, lengths: Array) -> Array:
    """Score from 0 to 1 how well each line of [line, point] cuts a region. One that stays inside it shows nothing."""
    covered = shapely.contains_xy(region, points.real, points.imag).mean(axis=1)
    return np.asarray(np.minimum(covered * lengths / (_GOOD_CHORD * math.sqrt(region.area)), 1) * (covered < 1))


def _cuts_of_maps(layers: Sequence[Layer], cell: UnitCell, points: Array) -> Array:
    """Count the layers with pixel maps that vary along each line of [line, point]."""
    counts = np.zeros(len(points))
    for layer in layers:
        if any(isinstance(shape, Pixels) for shape in layer.shapes):
            counts += [len(np.unique(permittivity_at(layer, cell, along))) > 1 for along in points]
    return counts
