"""How many plane waves the modal method takes for a cell. A plan needs this without importing torch."""

import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.unit_cell import MAX_ORDERS, Layer, UnitCell

# A solve may hold so much, which takes a minute or two. With `orders` or a `tolerance` it may hold more.
USUAL_MOST_BYTES = 3e9
MOST_BYTES = 10e9
# Roughly how many matrices are alive while one patterned step is crossed, and how many are kept for each.
WORKING_MATRICES = 26
MATRICES_PER_STEP = 9
FILM_SHARE = 2 / 9  # of those, for a uniform layer between patterned ones

# The error falls as the third power of the orders for smooth outlines, but more slowly for corners and cusps.
RATE = 2.0
# With fewer orders, a slow part of the error hides under the quick one.
TRUSTED_ORDERS = 15
_GROWTH = 1.2  # of the orders, from one rung to the next, which triples the time
_FEWEST_ORDERS = 4
_ORDERS_PER_WAVELENGTH = 1.8  # in the densest material, across the cell
_FINENESSES = 2.25  # so that the third rung holds one more harmonic of a fine pattern than the first
_STEPS_PER_ORDER = 0.6


class BasisTooLargeError(SolveError):
    """A solve with so many orders would take more memory than is allowed."""


def radius_of(orders: int) -> float:
    """Give the radius of the circle of orders, in units of 2π / √(the cell's area). No order lies right on it."""
    return orders + 0.2


def step_count(layer: Layer, orders: int) -> int:
    """Give the number of steps into which a layer is cut, which is 1 unless it has sloped walls."""
    if all(is_zero(getattr(shape, "sidewall_angle", 0)) for shape in layer.shapes):
        return 1
    return max(math.ceil(_STEPS_PER_ORDER * orders), 2)


def bytes_of(functions: float, steps: float, *, is_real: bool) -> float:
    """Give the memory of a solve with so many functions in a sector, and so many patterned steps."""
    return (WORKING_MATRICES + MATRICES_PER_STEP * steps) * functions**2 * (10 if is_real else 16)


def plane_wave_bytes(cell: UnitCell, orders: int) -> float:
    """Give the most memory that a solve of one member may take, which is that with no symmetry."""
    steps = sum(step_count(layer, orders) for layer in cell.layers if layer.shapes)
    return bytes_of(2 * math.pi * radius_of(orders) ** 2, steps, is_real=False)


def check_size(cell: UnitCell, functions: int, steps: float, *, is_real: bool) -> None:
    """Refuse a solve that would take too much memory."""
    needed = bytes_of(functions, steps, is_real=is_real)
    allowed = MOST_BYTES if cell.orders or cell.tolerance else USUAL_MOST_BYTES
    if needed > allowed:
        raise BasisTooLargeError(
            f"The modal method would need over {needed / 1e9:.1f} GB for this cell, and may take {allowed / 1e9:g}. "
            "Set fewer orders, or try 'method: fem'."
        )


def plane_wave_rungs(
    cell: UnitCell, size_in_wavelengths: float, permittivities: Array, fineness: float
) -> tuple[int, ...]:
    """Give the rising `orders` that a cell is solved with.

    Args:
        cell: The cell.
        size_in_wavelengths: The root of its area over the vacuum wavelength.
        permittivities: Those of all its materials.
        fineness: The orders that hold half of its pattern. Rungs that see too little of it would agree with each other.
    """
    index = np.sqrt(permittivities.real.clip(1)).max()
    first = max(_FEWEST_ORDERS, _ORDERS_PER_WAVELENGTH * index * size_in_wavelengths)
    if cell.orders:
        first = max(cell.orders / _GROWTH**2, 2)
    rungs = [math.ceil(min(max(first, _FINENESSES * fineness), MAX_ORDERS / _GROWTH**3))]
    while (finer := max(round(rungs[-1] * _GROWTH), rungs[-1] + 1)) <= MAX_ORDERS:
        rungs.append(finer)
    return tuple(rungs)
