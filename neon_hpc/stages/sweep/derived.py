"""Outputs that are arithmetic on other outputs. The driver works them out, so editing one solves nothing again."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.store.cases import Cases
from neon_hpc.store.layout import Variable
from neon_hpc.text.expressions import Expression


class Derived:
    def __init__(self, formulas: Any, solved: Mapping[str, Variable], cases: Cases, known: Mapping[str, Any]) -> None:
        if not isinstance(formulas, dict):
            raise InputError("outputs maps new names to arithmetic, as in {extinction: 1 - transmittance}.")
        self._cases = cases
        self._expressions: dict[str, Expression] = {}
        self.variables: dict[str, Variable] = {}
        examples = {name: np.ones(1, variable.dtype) for name, variable in solved.items() if not variable.shape}
        examples |= {name: values for name, values in cases.take(np.zeros(1, int)).items() if values.dtype.kind != "U"}
        for name, formula in formulas.items():
            try:
                if name in solved or name in cases.columns or not name.isidentifier():
                    raise InputError(f"The name '{name}' is taken, or is not made of letters, digits and _.")
                expression = Expression(
                    str(formula), {key: value for key, value in known.items() if key not in examples}
                )
                if unknown := sorted(expression.names - examples.keys()):
                    raise InputError(
                        f"'{unknown[0]}' is not a single-valued output or parameter.{suggestion(unknown[0], examples)}"
                    )
                examples[name] = np.atleast_1d(expression(examples))
            except InputError as error:
                raise error.under(name) from None
            self._expressions[name] = expression
            self.variables[name] = Variable(np.result_type(examples[name], float).name, formula=expression.canonical())

    @property
    def names_used(self) -> set[str]:
        return {name for expression in self._expressions.values() for name in expression.names}

    def over(self, cases: Cases) -> "Derived":
        other = copy.copy(self)
        other._cases = cases
        return other

    def __call__(self, numbers: Array, solved: Mapping[str, Array]) -> dict[str, Array]:
        values = {**self._cases.take(numbers), **solved} if self._expressions else {}
        for name, expression in self._expressions.items():
            values[name] = np.broadcast_to(expression(values), numbers.shape)
        return {name: values[name] for name in self._expressions}
