"""`kind: meta_atom` as a campaign sees it: its two methods, with their outputs, costs and fields."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.problems.meta_atom import OUTPUTS, TURNED, MetaAtom
from neon_hpc.solvers.base import MUMPS_GROWTH_PER_RANK, Cost, FieldExtent, Output, Solver, Survey, Symmetry
from neon_hpc.solvers.by_modes import ModalSolver
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.truncation import ladder_for
from neon_hpc.solvers.unit_cell.resolution import Cell

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

_FIELD_LABELS = {"incident": ["x", "y"], "component": ["Ex", "Ey", "Ez"]}
_CHECKED_SOLVE_FACTOR = 1.5  # the time of a solve with the coarser one that vouches for it, over its time alone


class MetaAtomSolver(Solver[MetaAtom]):
    """What both methods share. Exchanging a pillar's length and width only turns it by a right angle."""

    problem = MetaAtom
    accuracy_keys = frozenset({"method", "order", "orders", "edge_layers", "tolerance", "solver"})
    symmetry = Symmetry((("shape", "length"), ("shape", "width")), TURNED)

    @override
    def outputs(self, survey: Survey[MetaAtom]) -> dict[str, Output]:
        outputs = {name: Output(dtype) for name, dtype in OUTPUTS.items()}
        if aim_of(survey.examples[0]):
            outputs[ESTIMATE] = Output(optional=True, compared=False)
        return outputs

    @override
    def draw(self, problem: MetaAtom, figure: "SubFigure") -> None:
        from neon_hpc.solvers.unit_cell.drawing import draw

        draw(problem, figure)

    @override
    def is_still_right(self, problem: MetaAtom, stored: Values, version: int) -> bool:
        from neon_hpc.solvers.unit_cell.released import was_solved_well

        return was_solved_well(problem)


class MetaAtomByElements(MetaAtomSolver):
    """`method: fem`: edge elements on a quarter of the cell."""

    version = 2
    earlier_versions = (1,)
    uses_ranks = True

    @override
    def solve(self, problem: MetaAtom, on: Compute) -> Mapping[str, object]:
        from neon_hpc.solvers.unit_cell.refinement import solve

        return solve(problem, on.comm)

    @override
    def solve_and_sample(self, problem: MetaAtom, on: Compute, axes: Mapping[str, Array]) -> Values:
        from neon_hpc.solvers.linear import Ranks
        from neon_hpc.solvers.unit_cell.refinement import solve_in_shares

        ranks = Ranks(on.comm)
        with ranks.failing_together():
            values = self.sampled(solve_in_shares(problem, ranks), axes)
        return values if ranks.is_first else {}

    @override
    def check(self, problem: MetaAtom, ranks: int) -> None:
        from neon_hpc.solvers.linear import check_solver

        check_solver(problem.solver, ranks)

    @override
    def cost(self, problem: MetaAtom) -> Cost:
        """Estimate from the size of the matrix's factor, which is fitted as the unknowns to the power of 1.5."""
        factor_size = Cell.of(problem).unknowns() ** 1.5
        seconds = (0.05 + 3e-7 * factor_size) * (_CHECKED_SOLVE_FACTOR if aim_of(problem) else 1)
        return Cost(seconds, 200 * factor_size, MUMPS_GROWTH_PER_RANK)

    @override
    def field_extent(self, problem: MetaAtom) -> FieldExtent:
        cell = Cell.of(problem)
        across = (-problem.side / 2, problem.side / 2)
        heights = cell.heights()
        spans = {"x": across, "y": across, "z": (heights[0], heights[-1])}
        return FieldExtent(spans, 2 * cell.element_size(cell.below, cell.pillar, cell.above), _FIELD_LABELS)

    @override
    def sampled(self, solution: Mapping[str, object], axes: Mapping[str, Array]) -> Values:
        from neon_hpc.solvers.unit_cell.solver import CellSolution

        values: Values = dict(solution)
        if "z" in axes:
            assert isinstance(solution, CellSolution)
            values["field"] = solution.raster(axes["x"], axes["y"], axes["z"])
        return values


class MetaAtomByModes(MetaAtomSolver, ModalSolver[MetaAtom]):
    """`method: rcwa`: the modal method, with functions that are fitted to the pillar's outline."""

    @override
    def cost(self, problem: MetaAtom) -> Cost:
        """Estimate from the pillar's eigenproblem, whose time goes with the cube of the number of its modes."""
        cell = Cell.of(problem)
        permittivities = np.array([cell.below, cell.pillar, cell.above])
        ladder = ladder_for(problem, problem.side / problem.wavelength, permittivities)
        modes = 2.0 * np.array(ladder.usual) ** 2
        return Cost(float((2e-3 + 8e-9 * modes**3).sum()), 1500 * modes[-1] ** 2)
