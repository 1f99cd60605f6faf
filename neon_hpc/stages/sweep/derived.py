"""Outputs that are arithmetic on other outputs. The driver works them out, so editing one solves nothing again."""

import copy
from collections.abc import Collection, Mapping

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.stored_elements import axes_of
from neon_hpc.store.cases import Cases
from neon_hpc.store.layout import Variable
from neon_hpc.text.elements import Element
from neon_hpc.text.formulas import Formula, with_formulas


class Derived:
    """The formulas under a problem's `outputs`. Each may use the parameters, the solver's outputs and those above it.

    Args:
        formulas: What was typed there.
        solved: The solver's outputs.
        cases: The cases that they are worked out for.
        constants: The campaign's variables.
        coordinates: The values along the axes of the solver's outputs.
        additions: Those outputs that give way to a variable of their name, as arrays do.

    Attributes:
        formulas: Each of them, checked.
        variables: How the result of each is stored.
    """

    def __init__(
        self,
        formulas: object,
        solved: Mapping[str, Variable],
        cases: Cases,
        constants: Mapping[str, object],
        coordinates: Mapping[str, Array],
        additions: Collection[str] = (),
    ) -> None:
        if not isinstance(formulas, dict):
            raise InputError("outputs maps new names to arithmetic, as in {extinction: 1 - transmittance}.")
        self.formulas: dict[str, Formula] = {}
        self.variables: dict[str, Variable] = {}
        self._cases = cases
        self._solved = solved
        self._axes = {name: axes_of(variable, coordinates) for name, variable in solved.items()}
        # Each formula is tried on made-up numbers, which shows the type of its result.
        examples = {name: np.ones(1, variable.dtype) for name, variable in solved.items() if not variable.shape}
        examples |= {name: values for name, values in cases.take(np.zeros(1, int)).items() if values.dtype.kind != "U"}
        for name, typed in formulas.items():
            known = {key: value for key, value in constants.items() if key not in examples or key in additions}
            try:
                if name in solved or name in cases.columns or not name.isidentifier():
                    raise InputError(f"The name '{name}' is taken, or is not made of letters, digits and _.")
                formula = Formula(str(typed), known, examples)
                examples[name] = self._tried(formula, examples)
            except InputError as error:
                raise error.under(name) from None
            self.formulas[name] = formula
            self.variables[name] = Variable(np.result_type(examples[name], float).name, formula=formula.canonical())

    @property
    def names_used(self) -> set[str]:
        """The parameters and outputs that stand in the formulas."""
        return {name for formula in self.formulas.values() for name in formula.sources}

    def over(self, cases: Cases) -> "Derived":
        """Give the same formulas for other cases of the same parameters."""
        other = copy.copy(self)
        other._cases = cases
        return other

    def __call__(self, numbers: Array, solved: Mapping[str, Array]) -> dict[str, Array]:
        """Give the result of each formula for the cases with these numbers, from their solved outputs."""
        if not self.formulas:
            return {}
        values = with_formulas({**self._cases.take(numbers), **solved}, self.formulas, self._axes)
        return {name: np.broadcast_to(values[name], numbers.shape) for name in self.formulas}

    def _tried(self, formula: Formula, singles: Mapping[str, Array]) -> Array:
        """Work out a formula on examples of the single numbers, or refuse it."""
        elements = {name: self._example_of(element, singles) for name, element in formula.elements.items()}
        if unknown := sorted(formula.names - singles.keys() - elements.keys()):
            name = unknown[0]
            if axes := self._axes.get(name):
                indices = ", ".join(axis.name for axis in axes)
                raise InputError(f"'{name}' is not a single-valued output. Pick one number, as {name}[{indices}].")
            raise InputError(f"'{name}' is not a single-valued output or parameter.{suggestion(name, singles)}")
        return np.atleast_1d(formula({**singles, **elements}))

    def _example_of(self, element: Element, singles: Collection[str]) -> Array:
        """Give a number of an element's type, once every case is known to have that element."""
        array = element.array
        if array not in self._solved and array not in singles:
            arrays = [name for name, axes in self._axes.items() if axes]
            raise InputError(f"'{array}' is no output, and no variable that holds a list.{suggestion(array, arrays)}")
        if array in self._solved and self._solved[array].sampling:
            raise InputError(f"'{array}' cannot be indexed, since its points are chosen by the sweep.")
        if others := sorted(element.parameters - self._cases.columns.keys()):
            raise InputError(f"In {element.name}, the index '{others[0]}' is neither a parameter nor a variable.")
        parameters = {name: self._cases.broadcastable(name) for name in element.parameters}
        element.places(self._axes.get(array, ()), parameters)
        return np.ones(1, self._solved[array].dtype)
