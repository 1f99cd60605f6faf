"""The sizes of basis that the modal solver tries in turn. A plan needs these without importing torch."""

import math
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import MAX_GRATING_ORDERS, Helmholtz
from neon_hpc.problems.meta_atom import MAX_ORDERS, MetaAtom
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.estimates import aim_of

# Past this, a pillar takes ten seconds and more. Only a tolerance, or a first size near it, goes further.
USUAL_MAX_PILLAR_ORDERS = 24


@dataclass(frozen=True)
class Ladder:
    """Rising values of `orders`, along which the error falls as orders to the power of −`rate`.

    Each is compared with the `comparisons` before it, so those first ones are never the answer.
    """

    orders: list[int]
    rate: float = math.inf
    comparisons: int = 0

    @property
    def usual(self) -> list[int]:
        """Those that every case is solved with."""
        return self.orders[: self.comparisons + 1]


def ladder_for(problem: Helmholtz | MetaAtom, period_in_wavelengths: float, permittivities: Array) -> Ladder:
    """The ladder of a problem that has these materials, or of a batch whose longest period is this."""
    if aim_of(problem) is None:
        return Ladder([int(problem.orders or 0)])
    if isinstance(problem, MetaAtom):
        return _pillar_ladder(problem, period_in_wavelengths, permittivities)
    return _grating_ladder(problem, period_in_wavelengths, permittivities)


def _pillar_ladder(problem: MetaAtom, period_in_wavelengths: float, permittivities: Array) -> Ladder:
    stretches = len(problem.shape.rectangles()) + 1
    index = np.sqrt(permittivities.real.clip(1)).max()
    each = max(math.ceil(0.9 * index * period_in_wavelengths + 0.1), 2)  # functions on each stretch
    has_metal = permittivities.real.min() < 0
    each += 2 * has_metal  # for its skin
    if problem.orders:
        each = max(math.ceil(problem.orders / stretches) - 1, 2)
    most = MAX_ORDERS if problem.tolerance else USUAL_MAX_PILLAR_ORDERS
    orders: list[int] = []
    each = min(each, MAX_ORDERS // stretches - 2)
    while each * stretches <= (most if len(orders) >= 3 else MAX_ORDERS):
        orders.append(each * stretches)
        each += 1 + each // 6 * (len(orders) >= 3)
    # Polynomials of degree p resolve 1/p² of a stretch at its ends, and an edge's error goes as that to the 2ν.
    if has_metal:
        return Ladder(orders, min(6 * worst_metal_exponent(permittivities), 2.5), comparisons=2)
    return Ladder(orders, 2.5, comparisons=1)


def _grating_ladder(problem: Helmholtz, period_in_wavelengths: float, permittivities: Array) -> Ladder:
    is_hard = problem.polarization == "Hz" and permittivities.real.min() < 0
    usual = (40 + 6 * period_in_wavelengths * math.sqrt(abs(permittivities).max())) * (2 if is_hard else 1)
    first = max(int(problem.orders or min(math.ceil(usual), MAX_GRATING_ORDERS)), 3)
    # With metals in Hz, spurious modes make the answer wander, and two solves could agree by chance.
    comparisons = 2 if is_hard else 1
    refinements = 6 if problem.tolerance else 3
    steps = range(-comparisons, refinements + 1)
    orders = sorted({min(math.floor(first * 1.5**step), MAX_GRATING_ORDERS) for step in steps})
    rate = 2.0 if problem.polarization == "Ez" else min(2 * worst_metal_exponent(permittivities), 1.2)
    if problem.probes and not problem.has_plane_wave:  # a probe may lie level with a source, whose series is slow
        rate = min(rate, 0.9)
    return Ladder(orders, rate, comparisons)
