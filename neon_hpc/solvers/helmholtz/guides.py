"""Shapes that reach the edge of the domain go on through the absorber. If they ended, their ends would reflect.

An axis is 0 for x and 1 for y, and a side is 0 for its lower end and 1 for its upper one.
"""

from dataclasses import replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle, Span
from neon_hpc.solvers.helmholtz.region import MaterialRegion

OUTWARD = (-1, 1)  # by side
LEAST_SLOPE_TO_EDGE = 0.01  # a guide that only grazes the edge would go on without end


def continued(region: MaterialRegion, axis: int, domain: Span, reach: float, snap: float) -> list[MaterialRegion]:
    """Carry a region on beyond those ends of the domain that it reaches.

    Args:
        region: Any region. Circles are never continued.
        axis: The axis along which to continue it.
        domain: The ends of the domain along that axis, in µm.
        reach: How far beyond them it must go, in µm.
        snap: The distance within which it counts as reaching an end, in µm.

    Returns:
        The regions that take its place.
    """
    shape = region.shape
    low, high = shape.bounds()[axis]
    is_outside = high <= domain[0] + snap or low >= domain[1] - snap
    if is_outside or isinstance(shape, Circle) or (region.is_layer and axis == 0):
        return [region]
    overhangs = (domain[0] - low, high - domain[1])
    sides = [side for side in (0, 1) if overhangs[side] >= -snap]
    if isinstance(shape, Polygon):
        for side in sides:
            shape = _continued_polygon(shape, axis, domain[side], OUTWARD[side], reach, snap)
        return [MaterialRegion(shape, region.values)]
    if isinstance(shape, Rectangle) and axis == 0 and len(sides) == 2:  # it becomes a layer
        return [MaterialRegion(replace(shape, x=None), region.values)]
    short_sides = [side for side in sides if abs(overhangs[side]) < reach - snap]
    return [region, *(_extension(shape, region.values, axis, side, reach) for side in short_sides)]


def _extension(shape: Rectangle | Pixels, values: Array, axis: int, side: int, reach: float) -> MaterialRegion:
    """Give the block that adjoins one side of a shape. That of a map repeats its outermost row or column."""
    face = shape.bounds()[axis][side]
    low, high = sorted((face, face + OUTWARD[side] * reach))
    if isinstance(shape, Pixels):
        outermost = slice(-1, None) if side else slice(1)
        values = values[outermost] if axis else values[:, outermost]
    return MaterialRegion(replace(shape, y=(low, high)) if axis else replace(shape, x=(low, high)), values)


def _continued_polygon(polygon: Polygon, axis: int, edge: float, outward: int, reach: float, snap: float) -> Polygon:
    """Replace each part beyond the edge by a strip that keeps the width and the direction with which it left."""
    corners = np.array(polygon.vertices, float)
    is_beyond = outward * (corners[:, axis] - edge) >= -snap
    first_inside = int(is_beyond.argmin())
    corners = np.roll(corners, -first_inside, axis=0)
    is_beyond = np.roll(is_beyond, -first_inside)

    def crossing(inside: Array, beyond: Array) -> Array:
        return np.asarray(inside + (beyond - inside) * (edge - inside[axis]) / (beyond[axis] - inside[axis]))

    vertices = []
    last_inside = 0
    for number, corner in enumerate(corners):
        following = (number + 1) % len(corners)
        if not is_beyond[number]:
            vertices.append(corner)
            last_inside = number
        elif not is_beyond[following]:
            leaves = crossing(corners[last_inside], corners[last_inside + 1])
            returns = crossing(corners[following], corner)
            direction = (leaves - corners[last_inside]) + (returns - corners[following])  # the longer side counts more
            onward = direction * reach / max(abs(direction[axis]), LEAST_SLOPE_TO_EDGE * abs(direction).max())
            is_tip = abs(leaves - returns).max() <= snap
            vertices += [leaves] if is_tip else [leaves, leaves + onward, returns + onward, returns]
    return replace(polygon, vertices=tuple(map(tuple, vertices)))


def leaves_aslant(region: MaterialRegion, axis: int, domain: Span, snap: float) -> bool:
    """Tell whether a region is a polygon with a side that crosses an end of the domain at other than a right angle."""
    if not isinstance(region.shape, Polygon):
        return False
    starts = np.array(region.shape.vertices, float)
    ends = np.roll(starts, 1, axis=0)
    is_beyond = np.maximum(domain[0] - starts[:, axis], starts[:, axis] - domain[1]) > snap
    crosses = is_beyond != np.roll(is_beyond, 1)
    steps = abs(ends - starts)[crosses]
    return bool((steps[:, 1 - axis] > 1e-6 * steps[:, axis]).any())
