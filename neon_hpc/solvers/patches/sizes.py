"""How many polynomials each stretch gets, and the numbers of them that the modal solver tries in turn."""

import math
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.meta_atom import MAX_ORDERS
from neon_hpc.problems.unit_cell import PeriodicCell
from neon_hpc.solvers.corners import worst_metal_exponent

# A metal has a thin skin and far sharper fields at its edges, so the functions are drawn towards its faces.
METAL_CROWDING = 0.93
# So are a dielectric's, once there are more than the wave itself needs.
MOST_CROWDING = 0.8
_FOR_THE_WAVE = 6.5
_CROWDING_EXPONENT = 1.7

# Past this, an upright pillar takes ten seconds and more. Only a tolerance, or a first size near it, goes further.
USUAL_MAX_ORDERS = 24
_FEWEST_RUNGS = 3
_RATE = 2.5


class FittedRungs(NamedTuple):
    """The arguments of a `Ladder`."""

    orders: tuple[int, ...]
    rate: float
    comparisons: int


def fitted_rungs(cell: PeriodicCell, lines: int, size_in_wavelengths: float, permittivities: Array) -> FittedRungs:
    """Give the `orders` that a cell is solved with, each of which gives all stretches more functions.

    Args:
        cell: The cell.
        lines: The number of lines of its grid along the axis that has more.
        size_in_wavelengths: The root of its area over the vacuum wavelength. For a batch, the largest.
        permittivities: Those of all its materials, in a flat array.
    """
    halves = _half_stretches(lines)
    has_metal = permittivities.real.min() < 0
    if cell.orders:
        per_stretch = max(math.ceil(cell.orders / halves) - 1, 2)
    else:
        index = np.sqrt(permittivities.real.clip(1)).max()
        for_the_wave = max(math.ceil(0.9 * index * size_in_wavelengths + 0.1), 2)
        for_the_skin = 2 if has_metal else 0
        per_stretch = for_the_wave + for_the_skin
    per_stretch = min(per_stretch, MAX_ORDERS // halves - (_FEWEST_RUNGS - 1))

    most_orders = MAX_ORDERS if cell.tolerance else USUAL_MAX_ORDERS
    orders: list[int] = []
    while len(orders) < _FEWEST_RUNGS or per_stretch * halves <= most_orders:
        orders.append(per_stretch * halves)
        per_stretch += 1 if len(orders) < _FEWEST_RUNGS else 1 + per_stretch // 6
    if has_metal:
        # Polynomials of degree p resolve 1/p² of a stretch at its ends, and an edge's error goes as that to the 2ν.
        return FittedRungs(tuple(orders), min(6 * worst_metal_exponent(permittivities), _RATE), comparisons=2)
    return FittedRungs(tuple(orders), _RATE, comparisons=1)


def crowding_of(counts: tuple[int, ...], has_metal: bool) -> tuple[float, ...]:
    """Say how strongly the functions on each stretch are drawn towards its ends, from 0 up to 1."""
    if has_metal:
        return (METAL_CROWDING,) * len(counts)
    return tuple(min(max(1 - (_FOR_THE_WAVE / count) ** _CROWDING_EXPONENT, 0.0), MOST_CROWDING) for count in counts)


def functions_on_stretches(orders: int, stretches: int) -> tuple[int, ...]:
    """Share out a period's stretches. From its middle to its wall there are `orders` functions, inner ones first."""
    halves = _half_stretches(stretches)
    middle, *between, gap = (max((orders + halves - 1 - half) // halves, 1) for half in range(halves))
    return (*between[::-1], *([] if stretches % 2 else [2 * middle]), *between, 2 * gap)


def _half_stretches(stretches: int) -> int:
    """Count the stretches that lie, whole or in part, between the middle of a period and its wall."""
    return math.ceil(stretches / 2) + 1
