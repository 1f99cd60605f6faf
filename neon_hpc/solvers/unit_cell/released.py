"""Which pillars release 0.1.0 solved well."""

import numpy as np

from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.released import has_only_plain_tables
from neon_hpc.solvers.unit_cell.resolution import Cell

# Within these, its default orders kept a rectangle or a cross within 0.01, away from sharp resonances.
_MOST_WAVELENGTHS_HIGH = 3.5  # measured in the pillar
_LEAST_GAP = 0.1  # of the period
_HIGHEST_INDEX = 3.0
# With fewer Fourier orders than these, its answers are far from those of the fitted functions.
_DEFAULT_ORDERS = 9
_FINE_ORDERS = 14


def was_solved_well(problem: MetaAtom) -> bool:
    """Say whether the answer of release 0.1.0 to this problem can be kept."""
    if not has_only_plain_tables(problem):
        return False
    cell = Cell.of(problem)
    has_metal = bool((cell.permittivities.real < 0).any())
    if problem.method == "fem":
        return problem.order is not None or not has_metal
    if problem.shape.kind not in ("rectangle", "cross") or has_metal:
        return False
    index = max(np.sqrt(cell.media[0]).real)
    gap = 1 - max(problem.shape.extent) / problem.side
    is_low = index * problem.height / problem.wavelength <= _MOST_WAVELENGTHS_HIGH
    is_ordinary = is_low and gap >= _LEAST_GAP - 1e-9 and index <= _HIGHEST_INDEX
    orders_needed = _DEFAULT_ORDERS if is_ordinary else _FINE_ORDERS
    return (problem.orders or _DEFAULT_ORDERS) >= orders_needed
