"""Shapes that reach the edge of the domain go on through the absorber. If they ended, their ends would reflect.

An axis is 0 for x and 1 for y, and a side is 0 for its lower end and 1 for its upper one.
"""

from dataclasses import replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import PLAIN, Outline
from neon_hpc.problems.shapes import Circle, Ellipse, Pixels, Rectangle, Span
from neon_hpc.solvers.helmholtz.curves import ends_of_arcs, sharpened, straight_sides
from neon_hpc.solvers.helmholtz.region import MaterialRegion

OUTWARD = (-1, 1)  # by side
LEAST_SLOPE_TO_EDGE = 0.01  # a guide that only grazes the edge would go on without end


def continued(region: MaterialRegion, axis: int, domain: Span, reach: float, snap: float) -> list[MaterialRegion]:
    """Carry a region on beyond those ends of the domain that it reaches.

    Args:
        region: Any region. Circles and ellipses are never continued.
        axis: The axis along which to continue it.
        domain: The ends of the domain along that axis, in µm.
        reach: How far beyond them it must go, in µm.
        snap: The distance within which it counts as reaching an end, in µm.

    Returns:
        The regions that take its place.
    """
    shape = region.shape
    low, high = region.bounds[axis]
    is_outside = high <= domain[0] + snap or low >= domain[1] - snap
    if is_outside or isinstance(shape, Circle | Ellipse) or (region.is_layer and axis == 0):
        return [region]
    overhangs = (domain[0] - low, high - domain[1])
    sides = [side for side in (0, 1) if overhangs[side] >= -snap]
    if region.outline is not None:
        outline = region.outline
        for side in sides:
            outline = _continued_outline(outline, OUTWARD[side] * 1j**axis, OUTWARD[side] * domain[side], reach, snap)
        return [replace(region, outline=outline)]
    assert isinstance(shape, Rectangle | Pixels)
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


def _continued_outline(
    outline: Outline[Array], outward: complex, edge: float, reach: float, snap: float
) -> Outline[Array]:
    """Carry an outline on beyond an edge, which lies so far from the origin in the direction `outward`."""
    # Turned so, the outline leaves towards +x.
    facing = outline.placed(np.conj(outward), np.array(0j), PLAIN)
    loops = [_continued_loop(loop, edge, reach, snap) for loop in facing.loops()]
    center, u, v, sweep = np.concatenate(loops).T
    counts = tuple(len(loop) for loop in loops if len(loop))
    continued = Outline(center, u, v, sweep.real, np.ones_like(center), counts)
    directions = np.exp(1j * np.angle(np.diff(straight_sides(continued))[:, 0]))
    return replace(continued, direction=directions).placed(np.array(outward), np.array(0j), PLAIN)


def _continued_loop(loop: Outline[Array], edge: float, reach: float, snap: float) -> Array:
    """Replace each part beyond x = `edge` by a strip that keeps the width and the direction with which it left.

    A rounded corner that reaches the edge is made sharp first. The result holds each arc's center, u, v and sweep.
    """
    furthest = np.angle(loop.u.real + 1j * loop.v.real) % (2 * np.pi)
    angles = np.minimum([0 * furthest, furthest, loop.sweep], loop.sweep)
    reaches_edge = (loop.center + loop.u * np.cos(angles) + loop.v * np.sin(angles)).real.max(axis=0) >= edge - snap
    corners = sharpened(loop, np.ones_like(reaches_edge)).center
    loop = sharpened(loop, reaches_edge)
    starts, ends = ends_of_arcs(loop)
    arcs = np.stack([loop.center, loop.u, loop.v, loop.sweep], axis=1)
    is_beyond = starts.real >= edge - snap

    def crossing(inside: complex, beyond: complex) -> complex:
        return inside + (beyond - inside) * (edge - inside.real) / (beyond.real - inside.real)

    kept = []
    count = len(arcs)
    last_inside = int(is_beyond.argmin())
    for number in np.roll(np.arange(count), -last_inside).tolist():
        following = (number + 1) % count
        if not is_beyond[number]:
            kept.append(arcs[number])
            last_inside = number
        elif not is_beyond[following]:
            leaves = crossing(ends[last_inside], starts[(last_inside + 1) % count])
            returns = crossing(starts[following], ends[number])
            direction = (leaves - corners[last_inside]) + (returns - corners[following])  # the longer side counts more
            longer_part = max(abs(direction.real), abs(direction.imag))
            onward = direction * reach / max(abs(direction.real), LEAST_SLOPE_TO_EDGE * longer_part)
            is_tip = abs(leaves - returns) <= snap
            strip = [leaves] if is_tip else [leaves, leaves + onward, returns + onward, returns]
            kept += [[vertex, 0, 0, 0] for vertex in strip]
    return np.array(kept, complex).reshape(-1, 4)


def leaves_aslant(region: MaterialRegion, axis: int, domain: Span, snap: float) -> bool:
    """Tell whether a region has a straight side that crosses an end of the domain at other than a right angle."""
    low, high = region.bounds[axis]
    if region.outline is None or domain[0] <= low <= high <= domain[1]:
        return False
    sides = straight_sides(region.outline).T / 1j**axis
    is_beyond = np.maximum(domain[0] - sides.real, sides.real - domain[1]) > snap
    steps = (sides[1] - sides[0])[is_beyond[0] != is_beyond[1]]
    return bool((abs(steps.imag) > 1e-6 * abs(steps.real)).any())
