"""The sizes of basis that the modal solver tries in turn. A plan needs these without importing torch."""

import math
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import MAX_GRATING_ORDERS, Helmholtz
from neon_hpc.problems.meta_atom import MAX_ORDERS, MetaAtom
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.estimates import Refinable, aim_of
from neon_hpc.solvers.plane_wave_sizes import RATE, plane_wave_rungs

# Past this, a pillar takes ten seconds and more. Only a tolerance, or a first size near it, goes further.
USUAL_MAX_PILLAR_ORDERS = 24
_FEWEST_PILLAR_RUNGS = 3
_PILLAR_RATE = 2.5
_GRATING_GROWTH = 1.5  # of the orders, from one rung to the next
_EZ_RATE = 2.0
_HZ_RATE = 1.2
_NEAR_SOURCE_RATE = 0.9


@dataclass(frozen=True)
class Ladder:
    """The bases that a problem is solved in, one rung after another, until its answer settles.

    Attributes:
        orders: The rising values of a problem's `orders`.
        rate: The error falls as the orders to the power of −`rate`.
        comparisons: Each rung is compared with so many before it, so those first ones are never the answer.
        least_gain: Each comparison counts as dividing the error by this much or more.
    """

    orders: tuple[int, ...]
    rate: float = math.inf
    comparisons: int = 0
    least_gain: float = 1.0

    @property
    def usual(self) -> tuple[int, ...]:
        """The orders that every case is solved with."""
        return self.orders[: self.comparisons + 1]


def ladder_for(problem: Refinable, period_in_wavelengths: float, permittivities: Array) -> Ladder:
    """Choose the ladder of a problem, which has a single rung if the user has fixed the orders.

    Args:
        problem: A grating or a meta-atom.
        period_in_wavelengths: Its period over the vacuum wavelength. For a batch, the longest.
        permittivities: Those of all its materials, in a flat array.
    """
    if aim_of(problem) is None:
        return Ladder((int(problem.orders or 0),))
    if isinstance(problem, MetaAtom):
        return _pillar_ladder(problem, period_in_wavelengths, permittivities)
    if isinstance(problem, UnitCell):
        # The error wavers from one close rung to the next, so that step's change is taken as it is, and not magnified.
        rungs = plane_wave_rungs(problem, period_in_wavelengths, permittivities)
        return Ladder(rungs, RATE, comparisons=2, least_gain=2.0)
    return _grating_ladder(problem, period_in_wavelengths, permittivities)


def _pillar_ladder(problem: MetaAtom, period_in_wavelengths: float, permittivities: Array) -> Ladder:
    """The pillar's faces cut half a period into stretches, and each rung gives all of them more functions."""
    stretches = len(problem.shape.rectangles()) + 1
    has_metal = permittivities.real.min() < 0
    if problem.orders:
        per_stretch = max(math.ceil(problem.orders / stretches) - 1, 2)
    else:
        index = np.sqrt(permittivities.real.clip(1)).max()
        for_the_wave = max(math.ceil(0.9 * index * period_in_wavelengths + 0.1), 2)
        for_the_skin = 2 if has_metal else 0
        per_stretch = for_the_wave + for_the_skin
    per_stretch = min(per_stretch, MAX_ORDERS // stretches - (_FEWEST_PILLAR_RUNGS - 1))

    most_orders = MAX_ORDERS if problem.tolerance else USUAL_MAX_PILLAR_ORDERS
    orders: list[int] = []
    while len(orders) < _FEWEST_PILLAR_RUNGS or per_stretch * stretches <= most_orders:
        orders.append(per_stretch * stretches)
        per_stretch += 1 if len(orders) < _FEWEST_PILLAR_RUNGS else 1 + per_stretch // 6
    if has_metal:
        # Polynomials of degree p resolve 1/p² of a stretch at its ends, and an edge's error goes as that to the 2ν.
        return Ladder(tuple(orders), min(6 * worst_metal_exponent(permittivities), _PILLAR_RATE), comparisons=2)
    return Ladder(tuple(orders), _PILLAR_RATE, comparisons=1)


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
