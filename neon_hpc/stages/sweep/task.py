"""Solving the cases of a sweep in a worker."""

from collections.abc import Mapping

from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.solvers.base import solver_for
from neon_hpc.stages.task import StageTask
from neon_hpc.text.template import Template


class SolverTask(StageTask):
    """Makes each case's problem from a template, solves it, and samples the outputs on the group's axes."""

    def __init__(self, template: Template[object], axes: Mapping[str, Array]) -> None:
        self._template = template
        self._axes = axes
        self._solver = solver_for(template.example)
        self.cases_at_once = self._solver.batch_size(template.example)

    @override
    def prepare(self, on: Compute) -> None:
        self._on = on
        self._solver.start(on)

    @override
    def evaluate(self, case: Values) -> Values:
        return self._sampled(self._solver.solve(self._template(case), self._on))

    @override
    def evaluate_together(self, cases: list[Values]) -> list[Values]:
        problems = [self._template(case) for case in cases]
        return [self._sampled(solution) for solution in self._solver.solve_together(problems, self._on)]

    def _sampled(self, solution: Mapping[str, object]) -> Values:
        return self._solver.sampled(solution, self._axes) if self._on.is_first_rank else {}
