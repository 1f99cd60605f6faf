"""Mesh lines along one axis."""

import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.scene import Scene

FLAT, TOWARDS_START, TOWARDS_END = 0, 1, 2


def distinct(places: Array, snap: float) -> Array:
    ordered = np.sort(places)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] - ordered[:-1] > snap]])


def one_period(places: Array, scene: Scene) -> Array:
    """The places within a period that starts on the lowest, with that one again at the end."""
    period = scene.x[1] - scene.x[0]
    start = float(places.min()) if len(places) else scene.x[0]
    offsets = (places - start) % period
    return start + distinct(np.concatenate([[0.0, period], offsets[offsets < period - scene.snap]]), scene.snap)


def graded(start: float, end: float, count: int, first_sizes: tuple[float, float], growth: float) -> list[float]:
    """The starts of `count` equal elements, with those at the ends split into layers that grow from `first_sizes`."""
    step = (end - start) / count
    lines = [start + step * index for index in range(count)]
    for origin, direction, first_size in ((start, 1, first_sizes[0]), (end, -1, first_sizes[1])):
        distance = first_size
        while distance < 0.45 * step:
            lines.append(origin + direction * distance)
            distance *= growth
    return sorted(lines)


def element_count(length: float, max_size: float) -> int:
    return max(1, math.ceil(length / max_size - 1e-9))
