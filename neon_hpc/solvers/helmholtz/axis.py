"""Mesh lines along one axis."""

import math
from collections.abc import Sequence

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene

# Towards which of its ends an element crowds its nodes.
FLAT = 0
TOWARDS_START = 1
TOWARDS_END = 2

LAYERED_SHARE = 0.45  # of an element, from each end, so that the layers from its two ends never meet


def middles(lines: Array) -> Array:
    """Give the middle of each interval between sorted lines."""
    return np.asarray((lines[:-1] + lines[1:]) / 2)


def distinct(places: Array, snap: float) -> Array:
    """Sort places, and drop each that lies within `snap` of the one before."""
    ordered = np.sort(places)
    is_apart = ordered[1:] - ordered[:-1] > snap
    return np.concatenate([ordered[:1], ordered[1:][is_apart]])


def one_period(places: Array, scene: Scene) -> Array:
    """Fold places along x into a period that starts on the lowest, and give that one again at the end."""
    period = scene.x[1] - scene.x[0]
    start = float(places.min()) if len(places) else scene.x[0]
    offsets = (places - start) % period
    return start + distinct(np.concatenate([[0.0, period], offsets[offsets < period - scene.snap]]), scene.snap)


def graded(start: float, end: float, count: int, first_sizes: Sequence[float], growth: float) -> list[float]:
    """Give the starts of `count` equal elements, of which the first and the last are split into layers.

    The layers' lines lie at s, s g, s g², ... from each end, where s is that end's first size and g the growth.
    """
    step = (end - start) / count
    lines = [start + step * index for index in range(count)]
    for origin, direction, first_size in ((start, 1, first_sizes[0]), (end, -1, first_sizes[1])):
        distance = first_size
        while distance < LAYERED_SHARE * step:
            lines.append(origin + direction * distance)
            distance *= growth
    return sorted(lines)


def element_count(length: float, max_size: float) -> int:
    """Give the fewest equal elements that fill a length. Rounding errors never add one."""
    return max(1, math.ceil(length / max_size - 1e-9))
