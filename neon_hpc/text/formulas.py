"""Arithmetic on a problem's outputs, which may index those that are arrays."""

import ast
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TypeVar

from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.errors import InputError
from neon_hpc.text.elements import AxesByOutput, Element
from neon_hpc.text.expressions import Expression

Value = TypeVar("Value")


class Formula(Expression):
    """An expression in which each element of an array, such as `jxy_orders[1, 0]`, stands as a name of its own.

    Args:
        text: The arithmetic as it was typed.
        known: Values by name, which are folded in at once.
        singles: The names of single numbers. `w[3]` is the name `w3` if that is among them.

    Attributes:
        elements: Those of the `names` that are elements.
    """

    def __init__(self, text: str, known: Mapping[str, object] | None = None, singles: Collection[str] = ()) -> None:
        self.elements: dict[str, Element] = {}
        self._singles = frozenset(singles)
        super().__init__(text, known)

    @property
    def sources(self) -> set[str]:
        """The outputs and parameters that it is worked out from."""
        indexed = {name for element in self.elements.values() for name in (element.array, *element.parameters)}
        return (self.names - self.elements.keys()) | indexed

    def on(self, values: Values, axes: AxesByOutput) -> Values:
        """Give `values` with the elements that a call needs, picked from those of them that are arrays."""
        picked = {
            name: element.picked(values[element.array], axes.get(element.array, ()), values)
            for name, element in self.elements.items()
        }
        return values | picked

    @override
    def _subscript(self, name: str, index: ast.expr, known: Mapping[str, object], depth: int) -> ast.expr:
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        if isinstance(known.get(name), list):
            if len(parts) != 1:
                raise InputError(f"In '{self.text}', the list {name} takes one index.")
            return super()._subscript(name, index, known, depth)
        element = Element(name, tuple(Expression(ast.unparse(part), known) for part in parts))
        numbered = element.name.replace("[", "").removesuffix("]")
        if not element.parameters and (numbered in self._singles or numbered in known):
            return super()._subscript(name, index, known, depth)
        self.folded |= {folded for each in element.indices for folded in each.folded}
        self.elements[element.name] = element
        self.names.add(element.name)
        return ast.Name(element.name)


def element_named(name: str, known: Mapping[str, object] | None = None) -> Element | None:
    """Give the element that a name such as 'transmitted_orders[1]' stands for, or None for any other name."""
    if name.endswith("]"):
        with suppress(InputError):
            formula = Formula(name, known)
            return formula.elements.get(formula.canonical())
    return None


def with_element_names(values: Mapping[str, Value]) -> dict[str, Value]:
    """Give values by name, with each element also under the spelling that a formula has for it."""
    elements = {name: element_named(name) for name in values}
    return {**values, **{element.name: values[name] for name, element in elements.items() if element}}


def with_formulas(values: Values, formulas: Mapping[str, Formula], axes: AxesByOutput) -> Values:
    """Give `values` with the result of each formula under its name. Each may use those before it."""
    results = dict(values)
    for name, formula in formulas.items():
        results[name] = formula(formula.on(results, axes))
    return results
