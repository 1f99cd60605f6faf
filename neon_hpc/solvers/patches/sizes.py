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
# So are a dielectric's, once a stretch has more than the wave itself needs.
MOST_CROWDING = 0.8
_FOR_THE_WAVE = 6.5
_CROWDING_EXPONENT = 1.7

# Past this, an upright pillar takes ten seconds and more. Only a tolerance, or a first size near it, goes further.
USUAL_MAX_ORDERS = 24
_MOST_STEP_OF_A_PILLAR = 4  # a grid with larger steps may go further in proportion
_FEWEST_RUNGS = 3
_RATE = 2.5


class FittedRungs(NamedTuple):
    """The arguments of a `Ladder`."""

    orders: tuple[int, ...]
    rate: float
    comparisons: int


class GridSizing(NamedTuple):
    """What the numbers of functions depend on, beside `orders`.

    Attributes:
        lines: The number of the grid's lines along the axis that has more.
        has_metal: Whether a layer with shapes holds any.
        is_curved: Whether the outlines are.
        is_quartered: Whether two mirrors split the functions, so that more of them can be afforded.
    """

    lines: int
    has_metal: bool
    is_curved: bool
    is_quartered: bool

    @property
    def _shares_evenly(self) -> bool:
        """Whether all stretches have the same need, because each ends in a metal's corners."""
        return self.has_metal and not self.is_curved and self.lines > 2

    def functions_on_stretches(self, orders: int, stretches: int) -> tuple[int, ...]:
        """Share out the functions along an axis, which has about `orders` from the middle of a period to its wall."""
        if self._shares_evenly:
            return (max(round(2 * orders / self.lines), 2),) * stretches
        halves = _half_stretches(stretches)
        middle, *between, gap = (max((orders + halves - 1 - half) // halves, 1) for half in range(halves))
        return (*between[::-1], *([] if stretches % 2 else [2 * middle]), *between, 2 * gap)

    def crowding(self, counts: tuple[int, ...]) -> tuple[float, ...]:
        """Say how strongly so many functions on each stretch are drawn towards its ends, from 0 up to 1."""
        if self.has_metal:
            return (METAL_CROWDING,) * len(counts)
        return tuple(min(max(1 - (_FOR_THE_WAVE / n) ** _CROWDING_EXPONENT, 0.0), MOST_CROWDING) for n in counts)

    def rungs(self, cell: PeriodicCell, size_in_wavelengths: float, permittivities: Array) -> FittedRungs:
        """Give the `orders` that a cell is solved with. Each step gives every stretch more functions of each parity.

        Args:
            cell: The cell.
            size_in_wavelengths: The root of its area over the vacuum wavelength. For a batch, the largest.
            permittivities: Those of all its materials, in a flat array.
        """
        step = self.lines if self._shares_evenly else _half_stretches(self.lines)
        touches_metal = permittivities.real.min() < 0
        if cell.orders:
            steps = max(math.ceil(cell.orders / step) - 1, 2)
        else:
            index = np.sqrt(permittivities.real.clip(1)).max()
            for_the_wave = max(math.ceil(0.9 * index * size_in_wavelengths + 0.1), 2)
            # A uniform metal has no corners of its own, so it gets more functions at first only where they are cheap.
            for_the_skin = 2 if self.is_quartered and self.lines == 2 else int(self.is_quartered or self.has_metal)
            steps = for_the_wave + touches_metal * for_the_skin
        steps = min(steps, MAX_ORDERS // min(step, _MOST_STEP_OF_A_PILLAR) - (_FEWEST_RUNGS - 1))

        most_steps = (MAX_ORDERS if cell.tolerance else USUAL_MAX_ORDERS) // min(step, _MOST_STEP_OF_A_PILLAR)
        orders: list[int] = []
        while len(orders) < _FEWEST_RUNGS or steps <= most_steps:
            orders.append(steps * step)
            steps += 1 if len(orders) < _FEWEST_RUNGS else 1 + steps // 6
        if not touches_metal:
            return FittedRungs(tuple(orders), _RATE, comparisons=1)
        # Polynomials of degree p resolve 1/p² of a stretch at its ends, and an edge's error goes as that to the 2ν.
        rate = min(6 * worst_metal_exponent(permittivities), _RATE)
        # A metal's answer may wander, and two solves agree by chance, unless their steps are long and its corners mild.
        return FittedRungs(tuple(orders), rate, comparisons=1 if self._shares_evenly and rate == _RATE else 2)


def _half_stretches(stretches: int) -> int:
    """Count the stretches that lie, whole or in part, between the middle of a period and its wall."""
    return math.ceil(stretches / 2) + 1
