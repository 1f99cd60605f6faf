"""Outputs that are arithmetic on other outputs. The driver works them out, so editing one solves nothing again."""

import copy
from collections.abc import Mapping

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.store.cases import Cases
from neon_hpc.store.layout import Variable
from neon_hpc.text.expressions import Expression


class Derived:
    """The formulas under a problem's `outputs`. Each may use the parameters, the solver's outputs and those above it.

    Args:
        formulas: What was typed there.
        solved: The solver's outputs.
        cases: The cases that they are worked out for.
        constants: The campaign's variables.

    Attributes:
        variables: How the result of each formula is stored.
    """

    def __init__(
        self, formulas: object, solved: Mapping[str, Variable], cases: Cases, constants: Mapping[str, object]
    ) -> None:
        if not isinstance(formulas, dict):
            raise InputError("outputs maps new names to arithmetic, as in {extinction: 1 - transmittance}.")
        self.variables: dict[str, Variable] = {}
        self._cases = cases
        self._expressions: dict[str, Expression] = {}
        # Each formula is tried on made-up numbers, which shows the type of its result.
        examples = {name: np.ones(1, variable.dtype) for name, variable in solved.items() if not variable.shape}
        examples |= {name: values for name, values in cases.take(np.zeros(1, int)).items() if values.dtype.kind != "U"}
        for name, formula in formulas.items():
            try:
                if name in solved or name in cases.columns or not name.isidentifier():
                    raise InputError(f"The name '{name}' is taken, or is not made of letters, digits and _.")
                expression = _expression_of(str(formula), examples, constants)
                examples[name] = np.atleast_1d(expression(examples))
            except InputError as error:
                raise error.under(name) from None
            self._expressions[name] = expression
            self.variables[name] = Variable(np.result_type(examples[name], float).name, formula=expression.canonical())

    @property
    def names_used(self) -> set[str]:
        """The parameters and outputs that stand in the formulas."""
        return {name for expression in self._expressions.values() for name in expression.names}

    def over(self, cases: Cases) -> "Derived":
        """Give the same formulas for other cases of the same parameters."""
        other = copy.copy(self)
        other._cases = cases
        return other

    def __call__(self, numbers: Array, solved: Mapping[str, Array]) -> dict[str, Array]:
        """Give the result of each formula for the cases with these numbers, from their solved outputs."""
        if not self._expressions:
            return {}
        values = {**self._cases.take(numbers), **solved}
        for name, expression in self._expressions.items():
            values[name] = np.broadcast_to(expression(values), numbers.shape)
        return {name: values[name] for name in self._expressions}


def _expression_of(formula: str, known: Mapping[str, Array], constants: Mapping[str, object]) -> Expression:
    expression = Expression(formula, {name: value for name, value in constants.items() if name not in known})
    if unknown := sorted(expression.names - known.keys()):
        raise InputError(f"'{unknown[0]}' is not a single-valued output or parameter.{suggestion(unknown[0], known)}")
    return expression
