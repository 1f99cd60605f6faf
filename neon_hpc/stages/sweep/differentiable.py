"""From a problem as it was typed to a function of tensors, for parameters that only a call names."""

import numpy as np
from torch import Tensor

from neon_hpc.arrays import Values
from neon_hpc.config.context import Context
from neon_hpc.errors import InputError, suggestion
from neon_hpc.solvers.differentiable import DifferentiableProblem, in_double_precision
from neon_hpc.solvers.estimates import Refinable
from neon_hpc.stages.problem_entry import FORMULAS, ProblemEntry
from neon_hpc.stages.sweep.derived import Derived
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.sweep.settings import SweepSettings
from neon_hpc.stages.sweep.solver_problem import SweptSolver
from neon_hpc.stages.sweep.template import template_over
from neon_hpc.text.template import Template


class ProblemOfTensors:
    """Solves a problem of a campaign file for the parameters of each call. The first call checks it."""

    def __init__(self, problem: ProblemEntry, context: Context) -> None:
        if not issubclass(problem.schema, Refinable):
            with problem.at("kind"):
                raise InputError("Only the modal method gives gradients, and it does not solve this kind of problem.")
        self._problem = problem
        self._context = context
        self._by_parameters: dict[frozenset[str], DifferentiableProblem] = {}

    def __call__(self, /, **parameters: object) -> dict[str, Tensor]:
        """Give the solver's outputs and the derived ones."""
        names = frozenset(parameters)
        if names not in self._by_parameters:
            self._by_parameters[names] = self._checked(in_double_precision(parameters))
        with self._problem.at():
            return self._by_parameters[names](parameters)

    def _checked(self, parameters: Values) -> DifferentiableProblem:
        """Read the problem as a sweep of one case would, which has the first number of each tensor."""
        problem = self._problem
        variables = self._context.variables
        if taken := parameters.keys() & variables.keys():
            raise InputError(f"'{min(taken)}' is a variable of the file. Set it under `variables`, or remove it there.")
        cases = combine({}, {name: np.array([_first_of(name, value)]) for name, value in parameters.items()})
        checked = template_over(self._context, problem, cases)
        example = checked.template.example
        assert isinstance(example, Refinable)
        with checked.at():
            settings = SweepSettings(kind="sweep", problem=problem.name)
            swept = SweptSolver(checked.template, settings, cases, checked.examples, problem.derived_names)
        outputs = swept.outputs()
        with problem.at(FORMULAS):
            derived = Derived(
                problem.formulas, outputs.variables, cases, variables, outputs.coordinates, swept.additions
            )
        if unused := parameters.keys() - swept.parameters - derived.names_used:
            hint = suggestion(min(unused), swept.parameters)
            raise InputError(f"The problem '{problem.name}' does not use the parameter '{min(unused)}'.{hint}")
        return DifferentiableProblem(Template(example, checked.template.placeholders), derived.formulas)


def _first_of(name: str, value: object) -> object:
    if not isinstance(value, Tensor):
        return value
    if not value.numel():
        raise InputError(f"The parameter '{name}' holds no number.")
    return value.detach().flatten()[0].item()
