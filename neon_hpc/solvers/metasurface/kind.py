"""`kind: metasurface` as a campaign sees it: its outputs, its cost, its field and its drawing."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError
from neon_hpc.problems.cell_outputs import AXES, BY_LAYER, BY_ORDER, OUTPUTS
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.solvers.base import Cost, FieldExtent, Output, Solver, Survey
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.scene import PillarScene
from neon_hpc.solvers.unit_cell.kind import FIELD_LABELS, LEADING_OUTPUTS, CellSolver
from neon_hpc.solvers.unit_cell.swept_orders import ORDER_AXES, on_order_axes, order_axes

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

MAPS = tuple(f"j{leaving}{incident}_map" for leaving in AXES for incident in AXES)
MAP_AXES = ("pillar_row", "pillar_column")


class MetasurfaceSolver(Solver[Metasurface]):
    """The integral equation, on one core or one GPU. Torch is imported only once something is solved."""

    problem = Metasurface
    accuracy_keys = frozenset({"tolerance"})
    minor_outputs = CellSolver.minor_outputs
    vanishing_outputs = CellSolver.vanishing_outputs
    listed_axes = frozenset(ORDER_AXES)
    uses_gpu = True
    process_bytes = 0.3e9

    @override
    def outputs(self, survey: Survey[Metasurface]) -> dict[str, Output]:
        rows, columns = survey.examples[0].sizes.length.shape
        by_pillar = {name: np.arange(1, count + 1) for name, count in zip(MAP_AXES, (rows, columns), strict=True)}
        for example in survey.examples:
            _check_same_shape(example.sizes.length.shape, by_pillar)
        by_order = order_axes(survey, (columns, rows))
        outputs = {
            name: Output(OUTPUTS[name], axes=by_order, pad=0.0) if name in BY_ORDER else Output(OUTPUTS[name])
            for name in dict.fromkeys([*LEADING_OUTPUTS, *OUTPUTS])
            if name not in BY_LAYER
        }
        outputs |= dict.fromkeys(MAPS, Output(complex, axes=by_pillar))
        return outputs | {ESTIMATE: Output(optional=True, compared=False)}

    @override
    def solve(self, problem: Metasurface, on: Compute) -> Mapping[str, object]:
        import torch

        from neon_hpc.solvers.metasurface.solution import MetasurfaceSolution

        return MetasurfaceSolution(problem, torch.device(on.device))

    @override
    def cost(self, problem: Metasurface) -> Cost:
        scene = PillarScene.of(problem).surrounded_by(problem.surround)
        return PillarResolution.first(scene, problem.tolerance).cost(scene)

    @override
    def sampled(self, solution: Mapping[str, object], axes: Mapping[str, Array]) -> Values:
        from neon_hpc.solvers.metasurface.solution import MetasurfaceSolution

        assert isinstance(solution, MetasurfaceSolution)
        values = dict(solution)
        if ORDER_AXES[0] in axes:
            _check_same_shape(values[MAPS[0]].shape, axes)
            values |= on_order_axes(values, axes)
        if "z" in axes:
            values["field"] = solution.field(axes["x"], axes["y"], axes["z"])
        return values

    @override
    def field_extent(self, problem: Metasurface) -> FieldExtent:
        """Cover the array, in steps that suit the light above it."""
        rows, columns = problem.sizes.length.shape
        corners = np.array([[0, 0], [columns, 0], [0, rows], [columns, rows]]) @ np.array(problem.lattice_vectors())
        x, y = zip(corners.min(axis=0).tolist(), corners.max(axis=0).tolist(), strict=True)
        above = np.sqrt(PillarScene.of(problem).above).real
        return FieldExtent({"x": x, "y": y, "z": problem.field_heights()}, problem.wavelength / above, FIELD_LABELS)

    @override
    def draw(self, problem: Metasurface, figure: "SubFigure") -> None:
        from neon_hpc.solvers.metasurface.drawing import draw

        draw(problem, figure)


def _check_same_shape(shape: tuple[int, ...], axes: Mapping[str, Array]) -> None:
    rows, columns = (len(axes[name]) for name in MAP_AXES)
    if shape != (rows, columns):
        raise InputError(
            f"All cases of a sweep need the same rows and columns of pillars. One has {rows} × {columns}, "
            f"and another {shape[0]} × {shape[1]}.",
            ("pillars",),
        )
