"""Raising the elements' order, or adding layers at the shapes' edges, until the answer settles."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from neon_hpc.arrays import Values
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.unit_cell import MAX_EDGE_LAYERS, MAX_ELEMENT_ORDER, UnitCell
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.linear import Ranks, check_solver
from neon_hpc.solvers.unit_cell.resolution import DEFAULT_ORDER, LAYER_RATIO, UNGRADED_ORDER, Cell
from neon_hpc.solvers.unit_cell.solver import CellSolution
from neon_hpc.solvers.unit_cell.solving import TooManyUnknownsError

if TYPE_CHECKING:  # importing mpi4py.MPI starts MPI
    from mpi4py.MPI import Intracomm

# By how much, at least, one more order divides the error of the smooth field in a quarter cell.
ORDER_GAIN = 8.0
# In a whole cell the thin elements have lower orders, and beside a metal the dielectrics' edges have no layers.
WHOLE_CELL_ORDER_GAIN = 3.0
# With no layer, the edges limit what an order gains.
UNGRADED_ORDER_GAIN = 2.0
# Their error falls as the order to the power of −4ν, so high orders gain still less. A square edge has ν ≥ 2/3.
_UNGRADED_RATE = 8 / 3
# In a whole cell, the errors of the edges and of the smooth field may cancel in the first comparison.
FIRST_GAIN = 1.5
# Up to here, a higher order is a cheaper way to treat a whole cell's edges than a first layer along all of them.
HIGHEST_UNGRADED_ORDER = 6
# These take about three minutes and 10 GB.
MAX_REFINED_UNKNOWNS = 400_000
# The exponent ν at the rim of a thin conductor.
_RIM_EXPONENT = 0.5


def solve(problem: MetaAtom | UnitCell, comm: "Intracomm | None" = None) -> CellSolution:
    """Solve a periodic cell by finite elements, and refine it until it meets its aim.

    The error has two parts: that of the smooth field, which a higher order reduces, and that of the singular field at
    the shapes' edges, which more layers of small elements reduce. Each step refines for the larger part.

    Args:
        problem: The unit cell or the meta-atom. With an `order` and no `tolerance` it is solved once, just as asked.
        comm: The mpi4py communicator of the ranks that solve it together, which all get the answer and its field.

    Raises:
        SolveError: The cell is too large, the finest affordable solve misses the aim, or an answer does not conserve
            power.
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

    known: dict[tuple[int, int], Values] = {}

    def outputs_with(order: int, layers: int) -> Values:
        if (order, layers) not in known:
            known[order, layers] = CellSolution(replace(start, order=order, edge_layers=layers), ranks).outputs
        return known[order, layers]

    cell = start
    solution = CellSolution(cell, ranks)
    most_unknowns = max(MAX_REFINED_UNKNOWNS, 2 * solution.unknowns)
    while True:
        known[cell.order, cell.edge_layers] = solution.outputs
        by_order, by_layers = _error_parts(cell, aim, outputs_with, ranks)
        estimate = math.hypot(by_order, by_layers)
        if estimate <= aim:
            solution.outputs[ESTIMATE] = estimate
            return solution
        cell = _refined(cell, by_order, by_layers)
        if cell.order > MAX_ELEMENT_ORDER:
            raise unsettled(problem, estimate)
        try:
            solution = CellSolution(cell, ranks, most_unknowns)
        except TooManyUnknownsError:
            raise unsettled(problem, estimate) from None


def _refined(cell: Cell, by_order: float, by_layers: float) -> Cell:
    if by_layers > by_order and cell.edge_layers < MAX_EDGE_LAYERS:
        return replace(cell, edge_layers=cell.edge_layers + 1)
    return replace(cell, order=cell.order + 1)


def _error_parts(
    cell: Cell, aim: float, outputs_with: Callable[[int, int], Values], ranks: Ranks
) -> tuple[float, float]:
    """Estimate the errors of the smooth field and of the edges, from the solves with one order and one layer less."""
    order = cell.order
    layers = cell.edge_layers

    def change(coarse: tuple[int, int], fine: tuple[int, int]) -> float:
        return ranks.of_first(float(largest_change(cell.problem, outputs_with(*coarse), outputs_with(*fine))))

    def error_of_layers(at_order: int) -> float:
        # An edge's error goes as the innermost layer's size to the 2ν.
        exponent = min(worst_metal_exponent(cell.permittivities), _RIM_EXPONENT)
        return remaining_error(change((at_order, layers - 1), (at_order, layers)), LAYER_RATIO ** (-2 * exponent))

    by_order = remaining_error(change((order - 1, layers), (order, layers)), _order_gain(cell))
    if not layers:
        return (0.0, by_order) if cell.upright or order >= HIGHEST_UNGRADED_ORDER else (by_order, 0.0)
    if by_order > aim and not cell.upright:
        return by_order, 0.0  # the order has to rise in any case
    # A layer changes more at a lower order, so that far cheaper check may do.
    if order > DEFAULT_ORDER and math.hypot(by_order, error_of_layers(order - 1)) <= aim:
        return by_order, error_of_layers(order - 1)
    return by_order, error_of_layers(order)


def _order_gain(cell: Cell) -> float:
    """Give by how much, at least, the step up to the cell's order has divided the error."""
    if not cell.upright and cell.order <= (DEFAULT_ORDER if cell.edge_layers else UNGRADED_ORDER):
        return FIRST_GAIN
    if not cell.edge_layers:
        return min(UNGRADED_ORDER_GAIN, math.pow(cell.order / (cell.order - 1), _UNGRADED_RATE))
    return ORDER_GAIN if cell.upright else WHOLE_CELL_ORDER_GAIN
