"""Raising the elements' order, or adding layers at the pillar's edges, until the answer settles."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from neon_hpc.problems.meta_atom import MAX_EDGE_LAYERS, MAX_ELEMENT_ORDER, MetaAtom
from neon_hpc.solvers.corners import worst_metal_exponent
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.linear import Ranks, check_solver
from neon_hpc.solvers.unit_cell.resolution import LAYER_RATIO, Cell
from neon_hpc.solvers.unit_cell.solver import CellSolution, solve_once

# By how much, at least, one more order divides the error of the smooth field.
ORDER_GAIN = 8.0
# With no layer, the edges limit what an order gains.
UNGRADED_ORDER_GAIN = 2.0
# These take about two minutes and 6 GB.
MAX_REFINED_UNKNOWNS = 120_000


def solve(problem: MetaAtom, comm: Any = None) -> CellSolution:
    """Solve in this process, or together with the other ranks of an mpi4py communicator, which all get the answer.

    The solves with one order less, and with one layer less, tell which of the two the answer needs more of.
    """
    ranks = Ranks(comm)
    check_solver(problem.solver, ranks.size)
    aim = aim_of(problem)
    if aim is None:
        return solve_once(problem, ranks)

    @cache
    def solution_with(order: int, layers: int) -> CellSolution:
        return solve_once(replace(problem, order=order, edge_layers=layers), ranks)

    start = Cell.of(problem)
    order, layers = max(start.order, 2), start.edge_layers
    # An edge's error goes as the innermost layer's size to the 2ν. The rim of a thin conductor has ν = 1/2.
    exponent = min(worst_metal_exponent(np.array([start.below, start.pillar, start.above])), 0.5)
    layer_gain = LAYER_RATIO ** (-2 * exponent)
    while True:
        solution = solution_with(order, layers)
        change = largest_change(problem, solution_with(order - 1, layers), solution)
        if layers:
            by_order = remaining_error(change, ORDER_GAIN)
            by_layers = remaining_error(largest_change(problem, solution_with(order, layers - 1), solution), layer_gain)
        else:
            by_order, by_layers = 0.0, remaining_error(change, UNGRADED_ORDER_GAIN)
        estimate = math.hypot(by_order, by_layers)
        if estimate <= aim:
            solution.outputs[ESTIMATE] = estimate
            return solution
        if by_layers > by_order and layers < MAX_EDGE_LAYERS:
            layers += 1
        else:
            order += 1
        finer = replace(start, order=order, edge_layers=layers)
        if order > MAX_ELEMENT_ORDER or finer.unknowns() > max(MAX_REFINED_UNKNOWNS, 2 * start.unknowns()):
            raise unsettled(problem, estimate)
