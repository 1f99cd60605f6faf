"""Raising the elements' order, or adding layers at the pillar's edges, until the answer settles."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from neon_hpc.problems.meta_atom import MAX_EDGE_LAYERS, MAX_ELEMENT_ORDER, MetaAtom
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.linear import Ranks, check_solver
from neon_hpc.solvers.unit_cell.resolution import LAYER_RATIO, Cell
from neon_hpc.solvers.unit_cell.solver import CellSolution

if TYPE_CHECKING:  # importing mpi4py.MPI starts MPI
    from mpi4py.MPI import Intracomm

# By how much, at least, one more order divides the error of the smooth field.
ORDER_GAIN = 8.0
# With no layer, the edges limit what an order gains.
UNGRADED_ORDER_GAIN = 2.0
# These take about two minutes and 6 GB.
MAX_REFINED_UNKNOWNS = 120_000
# The exponent ν at the rim of a thin conductor.
_RIM_EXPONENT = 0.5


def solve(problem: MetaAtom | UnitCell, comm: "Intracomm | None" = None) -> CellSolution:
    """Solve a meta-atom by finite elements, and refine it until it meets its aim.

    The error has two parts: that of the smooth field, which a higher order reduces, and that of the singular field at
    the pillar's edges, which more layers of small elements reduce. Each step refines for the larger part.

    Args:
        problem: The meta-atom. With an `order` and no `tolerance` it is solved once, just as asked.
        comm: The mpi4py communicator of the ranks that solve it together, which all get the answer and its field.

    Raises:
        SolveError: The finest affordable solve misses the aim, or an answer does not conserve power.
    """
    ranks = Ranks(comm)
    with ranks.failing_together():
        solution = solve_in_shares(problem, ranks)
        solution.gather()
    return solution


def solve_in_shares(problem: MetaAtom | UnitCell, ranks: Ranks) -> CellSolution:
    """Do what `solve` does, but leave each rank with only its share of the field. Call it in `failing_together`."""
    check_solver(problem.solver, ranks.size)
    start = Cell.of(problem)
    aim = aim_of(problem)
    if aim is None:
        return CellSolution(start, ranks)

    @cache
    def solution_with(order: int, layers: int) -> CellSolution:
        return CellSolution(replace(start, order=order, edge_layers=layers), ranks)

    most_unknowns = max(MAX_REFINED_UNKNOWNS, 2 * start.unknowns())
    cell = replace(start, order=max(start.order, 2))
    while True:
        solution = solution_with(cell.order, cell.edge_layers)
        by_order, by_layers = ranks.of_first(_error_parts(cell, solution_with))
        estimate = math.hypot(by_order, by_layers)
        if estimate <= aim:
            solution.outputs[ESTIMATE] = estimate
            return solution
        if by_layers > by_order and cell.edge_layers < MAX_EDGE_LAYERS:
            cell = replace(cell, edge_layers=cell.edge_layers + 1)
        else:
            cell = replace(cell, order=cell.order + 1)
        if cell.order > MAX_ELEMENT_ORDER or cell.unknowns() > most_unknowns:
            raise unsettled(problem, estimate)


def _error_parts(cell: Cell, solution_with: Callable[[int, int], CellSolution]) -> tuple[float, float]:
    """Estimate the errors of the smooth field and of the edges, from the solves with one order and one layer less."""
    solution = solution_with(cell.order, cell.edge_layers)
    order_change = largest_change(cell.problem, solution_with(cell.order - 1, cell.edge_layers), solution)
    if not cell.edge_layers:
        return 0.0, remaining_error(order_change, UNGRADED_ORDER_GAIN)
    layer_change = largest_change(cell.problem, solution_with(cell.order, cell.edge_layers - 1), solution)
    # An edge's error goes as the innermost layer's size to the 2ν.
    exponent = min(worst_metal_exponent(cell.permittivities), _RIM_EXPONENT)
    layer_gain = LAYER_RATIO ** (-2 * exponent)
    return remaining_error(order_change, ORDER_GAIN), remaining_error(layer_change, layer_gain)
