"""Outputs as later stages name them: whole, or one element of an array, such as 'transmitted_orders[1]'."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.store.layout import Variable
from neon_hpc.text.elements import OutputAxis
from neon_hpc.text.formulas import element_named


def axes_of(variable: Variable, coordinates: Mapping[str, Array]) -> list[OutputAxis]:
    """Give the axes of a stored output. Along one that has no coordinates, places count from 0."""
    return [
        OutputAxis(dim, coordinates[dim], variable.pad) if dim in coordinates else OutputAxis(dim, np.arange(length))
        for dim, length in zip(variable.dims, variable.shape, strict=True)
    ]


def with_variables_in_indices(names: list[str], variables: Mapping[str, object]) -> list[str]:
    """Give the names of outputs with the values of any variables in their indices. The others keep their spelling."""
    resolved = []
    for name in names:
        element = element_named(name, variables)
        has_variable = element and any(index.folded for index in element.indices)
        resolved.append(element.name if element and has_variable else name)
    return resolved


@dataclass(frozen=True)
class StoredOutputs:
    """The `variables` of a group or of its layout, and the `coordinates` along their axes."""

    variables: Mapping[str, Variable]
    coordinates: Mapping[str, Array]

    def __contains__(self, name: str) -> bool:
        return self.source_of(name) in self.variables

    def source_of(self, name: str) -> str:
        """Name the variable that holds an output. A function may give an output whose own name has brackets."""
        element = None if name in self.variables else element_named(name)
        return element.array if element else name

    def shape_of(self, name: str) -> tuple[int, ...]:
        """Give the shape that an output has for one case."""
        return self.variables[name].shape if name in self.variables else ()

    def check(self, name: str, owner: str) -> None:
        """Refuse an output that is not among these. `owner` is how the message calls what gives them."""
        source = self.source_of(name)
        if source not in self.variables:
            raise InputError(f"{owner} has no output '{source}'.{suggestion(source, self.variables)}")
        self.rows_of(name, self.variables[source].blank_rows(0))

    def rows_of(self, name: str, source_rows: Array) -> Array:
        """Give the rows of an output from those of its source."""
        element = None if name in self.variables else element_named(name)
        if element is None:
            return source_rows
        if element.parameters:
            raise InputError(
                f"In {name}, the index '{min(element.parameters)}' is no variable. For an index that is a parameter, "
                "give the element a name under the problem's 'outputs'."
            )
        return element.picked(source_rows, axes_of(self.variables[element.array], self.coordinates), {})
