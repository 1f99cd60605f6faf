"""The sizes of basis that the modal solver tries in turn. A plan needs these without importing torch."""

import math
from dataclasses import dataclass

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import MAX_GRATING_ORDERS, Helmholtz
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.estimates import aim_of
from neon_hpc.solvers.patches.sizes import GridSizing
from neon_hpc.solvers.plane_wave_sizes import RATE, TRUSTED_ORDERS, plane_wave_rungs

_GRATING_GROWTH = 1.5  # of the orders, from one rung to the next
_EZ_RATE = 2.0
_HZ_RATE = 1.2
_NEAR_SOURCE_RATE = 0.9
# This covers an error that falls only as 1 / orders, as it does at the corners and steps of a high index.
_MOST_CAUTION = 3.0


@dataclass(frozen=True)
class Ladder:
    """The bases that a problem is solved in, one rung after another, until its answer settles.

    Attributes:
        orders: The rising values of a problem's `orders`.
        rate: The error falls as the orders to the power of −`rate`.
        comparisons: Each rung is compared with so many before it, so those first ones are never the answer.
        least_gain: Each comparison counts as dividing the error by this much or more.
        trusted_orders: With fewer orders, the estimate is raised.
    """

    orders: tuple[int, ...]
    rate: float = math.inf
    comparisons: int = 0
    least_gain: float = 1.0
    trusted_orders: int = 0

    @property
    def usual(self) -> tuple[int, ...]:
        """The orders that every case is solved with."""
        return self.orders[: self.comparisons + 1]

    def caution(self, orders: int) -> float:
        """Give the factor on a rung's estimate. It is greatest well below the trusted orders, and 1 from them on."""
        return min(max((self.trusted_orders / orders) ** 3, 1), _MOST_CAUTION)


def ladder_for(
    problem: Helmholtz | UnitCell,
    period_in_wavelengths: float,
    permittivities: Array,
    sizing: GridSizing | None = None,
    fineness: float = 0,
) -> Ladder:
    """Choose the ladder of a problem, which has a single rung if the user has fixed the orders.

    Args:
        problem: A grating or a cell.
        period_in_wavelengths: Its period over the vacuum wavelength. For a batch, the longest.
        permittivities: Those of all its materials, in a flat array.
        sizing: That of a cell's grid, if it is solved in fitted polynomials and not in plane waves.
        fineness: As for `plane_wave_rungs`.
    """
    if aim_of(problem) is None:
        return Ladder((int(problem.orders or 0),))
    if isinstance(problem, UnitCell) and sizing:
        return Ladder(*sizing.rungs(problem, period_in_wavelengths, permittivities))
    if isinstance(problem, UnitCell):
        # The error wavers from one close rung to the next, so that step's change is taken as it is, and not magnified.
        rungs = plane_wave_rungs(problem, period_in_wavelengths, permittivities, fineness)
        return Ladder(rungs, RATE, comparisons=2, least_gain=2.0, trusted_orders=TRUSTED_ORDERS)
    return _grating_ladder(problem, period_in_wavelengths, permittivities)


def _grating_ladder(problem: Helmholtz, period_in_wavelengths: float, permittivities: Array) -> Ladder:
    usual = 40 + 6 * period_in_wavelengths * math.sqrt(abs(permittivities).max())
    comparisons = 1
    if problem.polarization == "Hz" and permittivities.real.min() < 0:
        # With metals in Hz, spurious modes make the answer wander, and two solves could agree by chance.
        usual *= 2
        comparisons = 2
    first = max(int(problem.orders or min(math.ceil(usual), MAX_GRATING_ORDERS)), 3)
    refinements = 6 if problem.tolerance else 3
    steps = range(-comparisons, refinements + 1)
    orders = {min(math.floor(first * _GRATING_GROWTH**step), MAX_GRATING_ORDERS) for step in steps}

    rate = _EZ_RATE if problem.polarization == "Ez" else min(2 * worst_metal_exponent(permittivities), _HZ_RATE)
    if problem.probes and not problem.has_plane_wave:  # a probe may lie level with a source, whose series is slow
        rate = min(rate, _NEAR_SOURCE_RATE)
    return Ladder(tuple(sorted(orders)), rate, comparisons)
