"""Solving the cases of a sweep in a worker."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, NeonError, SolveError
from neon_hpc.solvers.base import solver_for
from neon_hpc.solvers.outcomes import PartlySolvedError
from neon_hpc.stages.task import StageTask
from neon_hpc.text.template import Template

CaseKey = tuple[object, ...]


class SolverTask(StageTask):
    """Makes each case's problem from a template, solves it, and samples the outputs on the group's axes.

    The outputs `left_out` are those that the group goes without.
    """

    def __init__(self, template: Template[object], axes: Mapping[str, Array], left_out: Collection[str] = ()) -> None:
        self._left_out = left_out
        self._template = template
        self._axes = axes
        self._solver = solver_for(template.example)
        self._outcomes: dict[
            CaseKey, Mapping[str, object] | NeonError
        ] = {}  # of a joint call in which some cases failed

    @override
    def prepare(self, on: Compute) -> None:
        self._on = on
        self._solver.start(on)
        self.cases_at_once = self._solver.batch_size(self._template.example)

    @override
    def evaluate(self, case: Values) -> Values:
        if _key(case) not in self._outcomes:
            return self._kept(self._solver.solve_and_sample(self._template(case), self._on, self._axes))
        outcome = self._outcomes.pop(_key(case))
        if isinstance(outcome, NeonError):
            raise outcome
        return self._sampled(outcome)

    @override
    def evaluate_together(self, cases: list[Values]) -> list[Values]:
        """Solve the cases in one call. If some fail, keep the outcomes for `evaluate`, which is asked for each next."""
        problems = []
        possible = []
        for case in cases:
            with suppress(InputError):  # which `evaluate` meets again
                problems.append(self._template(case))
                possible.append(case)
        try:
            solutions = self._solver.solve_together(problems, self._on) if problems else []
        except PartlySolvedError as error:
            self._keep(possible, error.outcomes)
            raise
        if len(possible) == len(cases):
            with suppress(SolveError):  # likewise
                return [self._sampled(solution) for solution in solutions]
        self._keep(possible, solutions)
        raise SolveError("Some of the cases have failed.")

    def _keep(self, cases: list[Values], outcomes: Sequence[Mapping[str, object] | NeonError]) -> None:
        self._outcomes = dict(zip(map(_key, cases), outcomes, strict=True))

    def _sampled(self, solution: Mapping[str, object]) -> Values:
        return self._kept(self._solver.sampled(solution, self._axes)) if self._on.is_first_rank else {}

    def _kept(self, values: Values) -> Values:
        return {name: value for name, value in values.items() if name not in self._left_out}


def _key(case: Values) -> CaseKey:
    return tuple(case.values())
