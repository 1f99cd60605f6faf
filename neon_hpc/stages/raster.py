"""The points on which a stage keeps its fields."""

import math
from collections.abc import Sequence

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.problems.shapes import Span

POINTS_PER_WAVELENGTH = 8
MAX_POINTS = 30_000_000


def round_step(step: float) -> float:
    """The next of 1, 2, 2.5 or 5 times a power of ten that is no larger."""
    decade = 10.0 ** math.floor(math.log10(step) + 1e-9)
    return decade * max(factor for factor in (1, 2, 2.5, 5) if factor * decade <= step * (1 + 1e-9))


def lattice(spans: Sequence[Span], steps: Sequence[float], origins: Sequence[float]) -> list[Array]:
    """For each axis, the points within its span that lie a whole number of steps from its origin."""
    ends = [
        (math.ceil((low - origin) / step - 1e-6), math.floor((high - origin) / step + 1e-6))
        for (low, high), step, origin in zip(spans, steps, origins, strict=True)
    ]
    if not 0 < (count := math.prod(last - first + 1 for first, last in ends)) <= MAX_POINTS:
        raise InputError(
            f"The field would have {count:,} points; the limit is {MAX_POINTS:,}. Set 'raster: {{step: …}}'."
        )
    points = [
        origin + step * np.arange(first, last + 1)
        for (first, last), step, origin in zip(ends, steps, origins, strict=True)
    ]
    return [round_significant(axis.round(12)) for axis in points]
