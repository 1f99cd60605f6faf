"""Shapes that reach the edge of the domain go on through the absorber. If they ended, their ends would reflect."""

from dataclasses import replace

import numpy as np

from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle, Span
from neon_hpc.solvers.helmholtz.region import Region


def continued(region: Region, axis: int, domain: Span, extent: Span, snap: float) -> list[Region]:
    """A region, and whatever carries it from the domain's ends along an axis to beyond the absorbers."""
    bounds = region.shape.bounds()[axis]
    if region.is_layer and axis == 0:
        return [region]
    if isinstance(region.shape, Circle) or bounds[1] <= domain[0] + snap or bounds[0] >= domain[1] - snap:
        return [region]
    reaches = [bounds[0] <= domain[0] + snap, bounds[1] >= domain[1] - snap]
    if isinstance(region.shape, Rectangle) and axis == 0 and all(reaches):
        return [Region(replace(region.shape, x=None), region.epsilon)]
    beyond = (2 * extent[0] - extent[1], 2 * extent[1] - extent[0])
    regions = [region]
    for side in (0, 1):
        if reaches[side] and extent[0] + snap < bounds[side] < extent[1] - snap:
            span = (min(bounds[side], beyond[side]), max(bounds[side], beyond[side]))
            regions += _extensions(region, axis, side, span, snap)
    return regions


def _extensions(region: Region, axis: int, side: int, span: Span, snap: float) -> list[Region]:
    """Regions that fill `span` with the cross-section that a shape has at its low (0) or high (1) end."""
    shape, along, across = region.shape, "xy"[axis], "yx"[axis]
    if isinstance(shape, Polygon):
        end = shape.bounds()[axis][side]
        sides = zip(shape.vertices, shape.vertices[1:] + shape.vertices[:1], strict=True)
        flat_ends = [
            sorted((first[1 - axis], second[1 - axis]))
            for first, second in sides
            if abs(first[axis] - end) <= snap and abs(second[axis] - end) <= snap and first != second
        ]
        rectangles = (Rectangle(material=shape.material, **{along: span, across: ends}) for ends in flat_ends)  # type: ignore[arg-type]
        return [Region(rectangle, region.epsilon) for rectangle in rectangles]
    epsilon = np.take(region.epsilon, [-side], axis=1 - axis) if isinstance(shape, Pixels) else region.epsilon
    return [Region(replace(shape, **{along: span}), epsilon)]  # type: ignore[arg-type]
