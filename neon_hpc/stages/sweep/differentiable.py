"""From a problem as it was typed to a function of tensors, for parameters that only a call names."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from neon_hpc.arrays import Array, Values
from neon_hpc.config.context import Context
from neon_hpc.errors import InputError, KeyPath, suggestion
from neon_hpc.solvers.base import Output, Survey, solver_for
from neon_hpc.solvers.differentiable import DifferentiableProblem, in_double_precision
from neon_hpc.solvers.estimates import Refinable
from neon_hpc.stages.problem_entry import FORMULAS, ProblemEntry
from neon_hpc.stages.sweep.derived import Derived
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.sweep.solver_problem import additions_among, layout_of, outputs_beside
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
        assert isinstance(checked.template.example, Refinable)
        template: Template[Refinable] = Template(checked.template.example, checked.template.placeholders)
        with checked.at():
            given = _outputs_of(template, cases.one(0) | _first_maps(template, parameters))
        outputs = outputs_beside({*parameters, *problem.derived_names}, given)
        stored = layout_of(outputs)
        with problem.at(FORMULAS):
            derived = Derived(
                problem.formulas, stored.variables, cases, variables, stored.coordinates, additions_among(outputs)
            )
        if unused := parameters.keys() - template.parameters - derived.names_used:
            hint = suggestion(min(unused), template.parameters)
            raise InputError(f"The problem '{problem.name}' does not use the parameter '{min(unused)}'.{hint}")
        return DifferentiableProblem(template, derived.formulas)


def _outputs_of(template: Template[Refinable], case: Values) -> Mapping[str, Output]:
    """Ask the modal solver what it gives for one case."""

    def value_at(keys: str | KeyPath) -> Array:
        return np.asarray(template.value(keys, case))

    example = replace(template(case), method="rcwa")
    return solver_for(example).outputs(Survey([example], list(template.placeholders), value_at))


def _first_maps(template: Template[Refinable], parameters: Values) -> Values:
    """Give the first map, or the first stack of them, of each parameter that holds the `values` of a pixel map."""
    maps = {}
    for (*shape, key), placeholder in template.placeholders.items():
        if key == "values":
            axes = 2 if template.value((*shape, "layer"), parameters) is None else 3
            for name in placeholder.names:
                if isinstance(values := parameters[name], Tensor):
                    maps[name] = values[(0,) * (values.ndim - axes)].numpy(force=True)
    return maps


def _first_of(name: str, value: object) -> object:
    if not isinstance(value, Tensor):
        return value
    if not value.numel():
        raise InputError(f"The parameter '{name}' holds no number.")
    return value.detach().flatten()[0].item()
