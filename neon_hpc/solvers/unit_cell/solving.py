"""How a cell's equations are solved: by one factorisation if they are few, and else by iterating on three parts.

The parts are the elements of a low order, which carry the waves through the cell; each inner plane with its level,
which is a 2D problem; and the planes between the elements along z, with the inner ones that vary slowly. Each part
holds the gradients of its own nodal functions, so the thinness of elements does not slow the iteration.
"""

import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.linear import Ranks, Subspace, has_petsc, solve_in_subspaces, solve_linear
from neon_hpc.solvers.unit_cell.equations import Equations
from neon_hpc.solvers.unit_cell.numbering import EDGE, NODAL
from neon_hpc.solvers.unit_cell.resolution import ELEMENT_WAVELENGTHS, Cell, factorisation_cost
from neon_hpc.solvers.unit_cell.section import Section

COARSE_ORDER = 2
# An inner plane with fewer half waves than light has there, or nearly as few, can resonate if it is solved alone.
_NEAR_RESONANCE = 1.1


class TooManyUnknownsError(SolveError):
    """A system is larger than is allowed, or than the machine can hold."""


def check_size(unknowns: int, needed_bytes: float, ranks: Ranks, most_unknowns: float = math.inf) -> None:
    """Refuse a system before it is built or factorised."""
    import psutil

    memory = min(ranks.each(psutil.virtual_memory().total))
    if unknowns > most_unknowns or needed_bytes / ranks.size > memory:
        raise TooManyUnknownsError(
            f"The cell needs about {needed_bytes / 1e9:,.0f} GB for {unknowns:,} unknowns, and this machine has "
            f"{memory / 1e9:.0f} GB. Are all lengths in µm? A lower order needs less, and so may the modal method."
        )


def solve_equations(cell: Cell, section: Section, equations: Equations, incident: Array, ranks: Ranks) -> Array:
    """Give this rank's unknowns as [unknown, incident], for the waves that `Equations.system` takes."""
    solver = cell.problem.solver
    system = equations.system(incident)
    if cell.is_iterated(equations.size):
        subspaces = _subspaces(cell, section, equations, system.rows)
        with ranks.failing_together():
            solution = solve_in_subspaces(system, subspaces, ranks, by_mumps=solver == "auto" and has_petsc())
        if solution is not None:
            return solution
        check_size(equations.size, factorisation_cost(equations.size).bytes, ranks)
    return solve_linear(system, solver, ranks)


def _subspaces(cell: Cell, section: Section, equations: Equations, rows: range) -> list[Subspace]:
    is_coarse = np.ones(equations.size, bool)
    inner_plane = np.zeros(equations.size, np.int32)  # or 0 for none
    order_across = min(COARSE_ORDER, max(cell.order - 1, 1))
    for storey in equations.storeys:
        order_along_z = max(storey.order - cell.order + 1, 1)  # which it has in a cell of order 1
        media = np.concatenate([block.permittivities[storey.slab] for block in section.mesh.blocks])
        half_waves = (storey.top - storey.bottom) / cell.element_size(media) * 2 * ELEMENT_WAVELENGTHS
        inner = np.arange(1 + int(_NEAR_RESONANCE * half_waves), storey.order)
        for family in (EDGE, NODAL):
            unknowns = equations.unknowns_of(storey, family)
            inner_plane[unknowns[inner]] = storey.first + inner[:, None]
            is_coarse[unknowns[order_along_z : storey.order]] = False
            is_coarse[unknowns[:, section.numberings[family].orders > order_across]] = False
    here = slice(rows.start, rows.stop)
    planes = inner_plane[here]
    return [Subspace(is_coarse[here]), Subspace(planes > 0, planes), Subspace(planes == 0)]
