"""`kind: unit_cell` and `kind: meta_atom` as a campaign sees them: two methods, with outputs, costs and fields."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.problems.cell_outputs import AMPLITUDES, AMPLITUDES_BY_ORDER, BY_LAYER, BY_ORDER, OUTPUTS, SHARES
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.base import MUMPS_GROWTH_PER_RANK, Cost, FieldExtent, Output, Solver, Survey, Symmetry
from neon_hpc.solvers.by_modes import ModalSolver
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.patches.grid import Grid
from neon_hpc.solvers.patches.survey import grid_of
from neon_hpc.solvers.plane_wave_sizes import MOST_BYTES, plane_wave_bytes, radius_of, step_count
from neon_hpc.solvers.truncation import ladder_for
from neon_hpc.solvers.unit_cell.contents import AnyCell, as_unit_cell, checked_cell
from neon_hpc.solvers.unit_cell.swept_orders import (
    MIRRORED_NAMES,
    ORDER_AXES,
    mirrored_orders,
    on_order_axes,
    order_axes,
)

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

LAYER_AXIS = "layer"
FIELD_LABELS = {"incident": ["x", "y"], "component": ["Ex", "Ey", "Ez"]}
_CHECKED_SOLVE_FACTOR = 1.5  # the time of a solve with the coarser one that vouches for it, over its time alone
_REFLECTED = tuple(name for name in AMPLITUDES if name.startswith("r"))
# A table or a report shows the first outputs, so the Jones matrix and the totals lead.
LEADING_OUTPUTS = (*(name for name in AMPLITUDES if name not in _REFLECTED), *SHARES)
_FIRST_OF_META_ATOMS = {"jxx", "jyy", *SHARES}  # all that their earliest stored results hold
# A swept setting under one of these keys may leave an upright pillar, or its square lattice, without its symmetry.
_MAY_BREAK_SYMMETRY = {"lattice", "angle", "azimuth", "rotation", "corner_radius", "sidewall_angle"}


class CellSolver(Solver[AnyCell]):
    """What both methods share, for both kinds."""

    accuracy_keys = frozenset({"method", "order", "orders", "edge_layers", "tolerance", "solver"})
    minor_outputs = frozenset(_REFLECTED)
    vanishing_outputs = frozenset({"jxy", "jyx", "rxy", "ryx"})
    compared_arrays = frozenset({*AMPLITUDES_BY_ORDER, *BY_LAYER})
    listed_axes = frozenset({*ORDER_AXES, LAYER_AXIS})

    @override
    def outputs(self, survey: Survey[AnyCell]) -> dict[str, Output]:
        example = survey.examples[0]
        layers = np.arange(1, len(as_unit_cell(example).layers) + 1)
        axes = dict.fromkeys(BY_ORDER, order_axes(survey)) | {name: {LAYER_AXIS: layers} for name in BY_LAYER}
        outputs = {}
        for name in dict.fromkeys([*LEADING_OUTPUTS, *OUTPUTS]):
            is_addition = isinstance(example, MetaAtom) and name not in _FIRST_OF_META_ATOMS
            pad = 0.0 if name in BY_ORDER else None
            if len(layers) or name not in BY_LAYER:
                outputs[name] = Output(OUTPUTS[name], axes=axes.get(name, {}), pad=pad, is_addition=is_addition)
        if aim_of(example):
            outputs[ESTIMATE] = Output(optional=True, compared=False)
        return outputs

    @override
    def sampled(self, solution: Mapping[str, object], axes: Mapping[str, Array]) -> Values:
        values: Values = dict(solution)
        if ORDER_AXES[0] in axes:
            values |= on_order_axes(values, axes)
        for name in BY_LAYER:
            if not len(values[name]):  # the cell is one interface
                del values[name]
        if "z" in axes:
            values["field"] = self._field_of(solution, axes["x"], axes["y"], axes["z"])
        return values

    @override
    def field_extent(self, problem: AnyCell) -> FieldExtent:
        """Cover the cell that is centred on the origin, from a little below the structure to as far above."""
        cell = checked_cell(problem)
        vectors = np.array(problem.lattice_vectors())
        half_x, half_y = (abs(vectors).sum(axis=0) / 2).tolist()
        spans = {"x": (-half_x, half_x), "y": (-half_y, half_y), "z": cell.field_span()}
        return FieldExtent(spans, 2 * cell.element_size(), FIELD_LABELS)

    @override
    def draw(self, problem: AnyCell, figure: "SubFigure") -> None:
        from neon_hpc.solvers.unit_cell.drawing import draw

        draw(problem, figure)

    def _field_of(self, solution: Mapping[str, object], x: Array, y: Array, z: Array) -> Array | None:
        """Give the first rank a solution's field on a grid."""
        raise NotImplementedError


class CellByElements(CellSolver):
    """`method: fem`: edge elements between exact ports."""

    uses_ranks = True

    @override
    def solve(self, problem: AnyCell, on: Compute) -> Mapping[str, object]:
        from neon_hpc.solvers.unit_cell.refinement import solve

        return solve(problem, on.comm)

    @override
    def solve_and_sample(self, problem: AnyCell, on: Compute, axes: Mapping[str, Array]) -> Values:
        from neon_hpc.solvers.linear import Ranks
        from neon_hpc.solvers.unit_cell.refinement import solve_in_shares

        ranks = Ranks(on.comm)
        with ranks.failing_together():
            values = self.sampled(solve_in_shares(problem, ranks), axes)
        return values if ranks.is_first else {}

    @override
    def check(self, problem: AnyCell, ranks: int) -> None:
        from neon_hpc.solvers.linear import check_solver

        check_solver(problem.solver, ranks)

    @override
    def cost(self, problem: AnyCell) -> Cost:
        cell = checked_cell(problem)
        seconds, memory = cell.cost(cell.unknowns())
        return Cost(seconds * (_CHECKED_SOLVE_FACTOR if aim_of(problem) else 1), memory, MUMPS_GROWTH_PER_RANK)

    @override
    def _field_of(self, solution: Mapping[str, object], x: Array, y: Array, z: Array) -> Array | None:
        from neon_hpc.solvers.unit_cell.solver import CellSolution

        assert isinstance(solution, CellSolution)
        return solution.raster(x, y, z)


class CellByModes(CellSolver, ModalSolver[AnyCell]):
    """`method: rcwa`: the modal method."""

    @override
    def cost(self, problem: AnyCell) -> Cost:
        """Estimate from the size of each layer's matrices, with the cube of which the time goes."""
        permittivities = checked_cell(problem).permittivities
        cell = replace(as_unit_cell(problem), method="rcwa")
        grid = grid_of(cell)
        return _cost_in_polynomials(cell, grid, permittivities) if grid else _cost_in_plane_waves(cell, permittivities)

    @override
    def _field_of(self, solution: Mapping[str, object], x: Array, y: Array, z: Array) -> Array | None:
        from neon_hpc.solvers.modal.near_field import ModalCellSolution

        assert isinstance(solution, ModalCellSolution)
        return solution.field(x, y, z)


class UnitCellByElements(CellByElements):
    """`kind: unit_cell` with `method: fem`."""

    problem = UnitCell


class UnitCellByModes(CellByModes):
    """`kind: unit_cell` with `method: rcwa`."""

    problem = UnitCell
    version = 1
    earlier_versions = ()


class MetaAtomSolver(CellSolver):
    """What both methods share for one pillar. Exchanging an upright one's length and width only mirrors it."""

    problem = MetaAtom
    version = 2
    earlier_versions: tuple[int, ...] = (1,)
    symmetry = Symmetry((("shape", "length"), ("shape", "width")), MIRRORED_NAMES, mirrored_orders)

    @override
    def symmetry_in(self, survey: Survey[AnyCell]) -> Symmetry | None:
        example = survey.examples[0]
        has_two_periods = any(path[0] == "period" and len(path) > 1 for path in survey.swept)
        may_break = has_two_periods or any(_MAY_BREAK_SYMMETRY.intersection(path) for path in survey.swept)
        return self.symmetry if isinstance(example, MetaAtom) and example.is_upright and not may_break else None

    @override
    def is_still_right(self, problem: AnyCell, stored: Values, version: int) -> bool:
        from neon_hpc.solvers.unit_cell.released import was_solved_well

        return isinstance(problem, MetaAtom) and was_solved_well(problem)


class MetaAtomByElements(MetaAtomSolver, CellByElements):
    """`kind: meta_atom` with `method: fem`."""


class MetaAtomByModes(MetaAtomSolver, CellByModes):
    """`kind: meta_atom` with `method: rcwa`."""


def _cost_in_polynomials(cell: UnitCell, grid: Grid, permittivities: Array) -> Cost:
    size = float(np.sqrt(abs(np.linalg.det(cell.lattice_vectors()))))
    ladder = ladder_for(cell, size / cell.wavelength, permittivities, grid.sizing)
    functions, sectors = np.array([grid.functions(orders) for orders in ladder.usual], float).T
    stacks = sectors * len(cell.layers)
    return Cost(float((2e-3 + 4e-9 * stacks * functions**3).sum()), 750 * stacks[-1] * functions[-1] ** 2)


def _cost_in_plane_waves(cell: UnitCell, permittivities: Array) -> Cost:
    """Count on two refinements beyond the fewest, and at normal incidence on the gain of some symmetry."""
    size = float(np.sqrt(abs(np.linalg.det(cell.lattice_vectors()))))
    ladder = ladder_for(cell, size / cell.wavelength, permittivities)
    rungs = ladder.orders[: len(ladder.usual) + 2]
    seconds = 0.0
    for orders in rungs:
        functions = 2 * np.pi * radius_of(orders) ** 2
        steps = sum(step_count(layer, orders) for layer in cell.layers if layer.shapes)
        seconds += 0.02 + (1e-8 if cell.angle else 1e-9) * steps * functions**3
    return Cost(seconds, min(plane_wave_bytes(cell, rungs[-1]), MOST_BYTES))
