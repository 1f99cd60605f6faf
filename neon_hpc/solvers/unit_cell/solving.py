"""How a cell's equations are solved: by one factorisation if they are few, and else by iterating on three parts.

The parts are the elements of a low order, which carry the waves through the cell; each inner plane with its level,
which is a 2D problem; and the planes between the elements along z. Each part holds the gradients of its own nodal
functions, so the thinness of elements does not slow the iteration.
"""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.linear import Ranks, Subspace, has_petsc, solve_in_subspaces, solve_linear
from neon_hpc.solvers.unit_cell.equations import Equations
from neon_hpc.solvers.unit_cell.numbering import EDGE, NODAL
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.section import Section

# Up to so many unknowns, a factorisation of a whole cell is the quicker. A quarter's always is.
MOST_FACTORISED = 12_000
COARSE_ORDER = 2



class TooManyUnknownsError(SolveError):
    """A system is larger than is allowed, or than the machine can hold."""


def check_size(cell: Cell, unknowns: float, most_unknowns: float, ranks: Ranks) -> None:
    """Refuse a system before it is built."""
    import psutil

    needed = cell.bytes_for(unknowns)
    memory = min(ranks.each(psutil.virtual_memory().total))
    if unknowns > most_unknowns or needed / ranks.size > memory:
        raise TooManyUnknownsError(
            f"The cell needs about {needed / 1e9:,.0f} GB for {unknowns:,.0f} unknowns, and this machine has "
            f"{memory / 1e9:.0f} GB. Are all lengths in µm? A lower order needs less, and so may the modal method."
        )


def solve_equations(cell: Cell, section: Section, equations: Equations, incident: Array, ranks: Ranks) -> Array:
    """Give this rank's unknowns as [unknown, incident], for the waves that `Equations.system` takes."""
    solver = cell.problem.solver
    system = equations.system(incident)
    if cell.upright or solver == "mumps" or equations.size <= MOST_FACTORISED:
        return solve_linear(system, solver, ranks)
    subspaces = _subspaces(cell, section, equations, system.rows)
    with ranks.failing_together():
        return solve_in_subspaces(system, subspaces, ranks, by_mumps=solver == "auto" and has_petsc())


def _subspaces(cell: Cell, section: Section, equations: Equations, rows: range) -> list[Subspace]:
    is_coarse = np.ones(equations.size, bool)
    inner_plane = np.zeros(equations.size, np.int32)  # or 0 for none
    order_across = min(COARSE_ORDER, max(cell.order - 1, 1))
    for storey in equations.storeys:
        order_along_z = max(storey.order - cell.order + 1, 1)  # which it has in a cell of order 1
        inner = np.arange(1, storey.order)
        for family in (EDGE, NODAL):
            unknowns = equations.unknowns_of(storey, family)
            inner_plane[unknowns[inner]] = storey.first + inner[:, None]
            is_coarse[unknowns[order_along_z : storey.order]] = False
            is_coarse[unknowns[:, section.numberings[family].orders > order_across]] = False
    own = slice(rows.start, rows.stop)
    planes = inner_plane[own]
    return [Subspace(is_coarse[own]), Subspace(planes > 0, planes), Subspace(planes == 0)]
