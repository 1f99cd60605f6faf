"""Shapes that reach the edge of the domain go on through the absorber. If they ended, their ends would reflect."""

from dataclasses import replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle, Span
from neon_hpc.solvers.helmholtz.region import MaterialRegion


def continued(region: MaterialRegion, axis: int, domain: Span, reach: float, snap: float) -> list[MaterialRegion]:
    """A region, and whatever carries it from the domain's ends along an axis to `reach` beyond them."""
    shape = region.shape
    bounds = shape.bounds()[axis]
    is_outside = bounds[1] <= domain[0] + snap or bounds[0] >= domain[1] - snap
    if is_outside or isinstance(shape, Circle) or (region.is_layer and axis == 0):
        return [region]
    sides = [side for side, outward in enumerate((-1, 1)) if outward * (bounds[side] - domain[side]) >= -snap]
    if isinstance(shape, Polygon):
        for side in sides:
            shape = _continued_polygon(shape, axis, domain[side], 2 * side - 1, reach, snap)
        return [MaterialRegion(shape, region.epsilon)]
    if isinstance(shape, Rectangle) and axis == 0 and len(sides) == 2:
        return [MaterialRegion(replace(shape, x=None), region.epsilon)]
    regions = [region]
    for side in sides:
        if abs(bounds[side] - domain[side]) < reach - snap:
            span = sorted((bounds[side], bounds[side] + (2 * side - 1) * reach))
            epsilon = np.take(region.epsilon, [-side], axis=1 - axis) if isinstance(shape, Pixels) else region.epsilon
            regions.append(MaterialRegion(replace(shape, **{"xy"[axis]: span}), epsilon))  # type: ignore[arg-type]
    return regions


def _continued_polygon(polygon: Polygon, axis: int, edge: float, outward: int, reach: float, snap: float) -> Polygon:
    """Each part beyond the edge gives way to a strip that keeps the width and the direction with which it left."""
    corners = np.array(polygon.vertices, float)
    is_beyond = outward * (corners[:, axis] - edge) >= -snap
    first = int(is_beyond.argmin())
    corners, is_beyond = np.roll(corners, -first, axis=0), np.roll(is_beyond, -first)

    def crossing(inside: Array, beyond: Array) -> Array:
        return np.asarray(inside + (beyond - inside) * (edge - inside[axis]) / (beyond[axis] - inside[axis]))

    vertices, before = [], 0
    for number, corner in enumerate(corners):
        following = (number + 1) % len(corners)
        if not is_beyond[number]:
            vertices.append(corner)
            before = number
        elif not is_beyond[following]:
            leaves = crossing(corners[before], corners[before + 1])
            returns = crossing(corners[following], corner)
            direction = (leaves - corners[before]) + (returns - corners[following])  # the longer side counts more
            onward = direction * reach / max(abs(direction[axis]), 0.01 * abs(direction).max())
            is_tip = abs(leaves - returns).max() <= snap
            vertices += [leaves] if is_tip else [leaves, leaves + onward, returns + onward, returns]
    return replace(polygon, vertices=tuple(map(tuple, vertices)))


def leaves_aslant(region: MaterialRegion, axis: int, domain: Span, snap: float) -> bool:
    """Whether a polygon has a side that crosses an end of the domain at other than a right angle."""
    if not isinstance(region.shape, Polygon):
        return False
    starts = np.array(region.shape.vertices, float)
    ends = np.roll(starts, 1, axis=0)
    overhangs = [np.maximum(domain[0] - points[:, axis], points[:, axis] - domain[1]) for points in (starts, ends)]
    crosses = (np.minimum(*overhangs) <= snap) & (np.maximum(*overhangs) > snap)
    steps = abs(ends - starts)[crosses]
    return bool((steps[:, 1 - axis] > 1e-6 * steps[:, axis]).any())
