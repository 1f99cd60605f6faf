"""Whether loops of straight sides cross themselves, and what is then inside them. Corners are given as x + iy."""

from collections.abc import Sequence

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import neighbours


def coordinates(points: Array) -> Array:
    """Give points with x and y along a new last axis, as shapely takes them."""
    return np.stack([points.real, points.imag], axis=-1)


def polygons_in(geometry: shapely.Geometry) -> shapely.MultiPolygon:
    """Give those parts of a geometry that have an area."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def are_simple(corners: Array) -> Array:
    """Say of each loop of [member, corner] whether it has an inside, and neither crosses nor touches itself."""
    return np.asarray(shapely.is_valid(shapely.polygons(coordinates(np.append(corners, corners[:, :1], axis=1)))))


def even_odd_inside(rings: Array) -> shapely.MultiPolygon:
    """Give what some of shapely's rings wind around an odd number of times. They may cross and touch."""
    lines = shapely.multilinestrings(rings)
    if lines.is_simple:
        return polygons_in(shapely.build_area(lines))
    faces = shapely.get_parts(shapely.polygonize([shapely.node(lines)]))
    probes = shapely.STRtree(shapely.point_on_surface(faces))
    _, enclosed = probes.query(shapely.polygons(rings), predicate="contains_properly")
    return polygons_in(shapely.union_all(faces[np.bincount(enclosed, minlength=len(faces)) % 2 == 1]))


def even_odd_rings(corners: Array) -> tuple[Array, ...]:
    """Give the rings around what a loop winds an odd number of times, as [corner, 2] with the inside on their left."""
    if (corners == corners[0]).all():
        return ()
    inside = even_odd_inside(shapely.linearrings(coordinates(np.append(corners, corners[0]))[None]))
    parts = map(shapely.geometry.polygon.orient, inside.geoms)
    return tuple(shapely.get_coordinates(ring) for part in parts for ring in shapely.get_rings(part))


def enclose_once(corners: Array, counts: Sequence[int]) -> bool:
    """Say whether the loops of each member of [member, corner] wind around no place twice, or backwards."""
    signed_areas = (corners.conj() * corners[:, neighbours(counts, 1)]).imag.sum(axis=1) / 2
    loop_numbers = np.repeat(np.arange(len(counts)), counts)
    for points, signed_area in zip(coordinates(corners), signed_areas, strict=True):
        area = even_odd_inside(shapely.linearrings(points, indices=loop_numbers)).area
        if not np.isclose(area, signed_area, rtol=1e-9, atol=0):
            return False
    return True
