"""How many Fourier orders the modal solver keeps by default. A plan needs this without importing torch."""

import math
from collections.abc import Iterable

from neon_hpc.errors import InputError
from neon_hpc.problems.meta_atom import MAX_ORDERS

MAX_GRATING_ORDERS = 1000
# A pillar whose single pass fades by less is solved as lossless, in real arithmetic, unless `orders` is set.
NEGLIGIBLE_DECAY = 5e-5


def pillar_orders(periods_per_wavelength: float, epsilons: Iterable[complex]) -> int:
    """`periods_per_wavelength` is period / wavelength."""
    epsilons = list(epsilons)
    if any(epsilon.real < 0 for epsilon in epsilons):
        raise InputError(
            "With a metal, the modal method converges too slowly to have a default. Use 'method: fem', or set 'orders' "
            "and check them with 'verify'.",
            ("material",),
        )
    largest = max(abs(epsilon) for epsilon in epsilons)
    orders = math.sqrt(largest) * max(3.55, 4.25 * periods_per_wavelength)
    return min(max(math.ceil(orders), 9), MAX_ORDERS)


def grating_orders(periods_per_wavelength: float, epsilons: Iterable[complex], polarization: str) -> int:
    epsilons = list(epsilons)
    is_hard = polarization == "Hz" and any(epsilon.real < 0 for epsilon in epsilons)
    orders = (40 + 6 * periods_per_wavelength * math.sqrt(max(abs(epsilon) for epsilon in epsilons))) * (1 + is_hard)
    return min(math.ceil(orders), MAX_GRATING_ORDERS)
