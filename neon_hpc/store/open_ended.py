"""Variables that are known only from the results. They grow to hold whatever any case returns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.layout import Variable


class MisfitError(Exception):
    """No array can hold two results for one output together."""


def merged(held: Mapping[str, Variable], more: Mapping[str, Variable]) -> dict[str, Variable]:
    """Give variables with room for the results of both sets.

    Raises:
        MisfitError: If an output is a file in one set only, or is an array of another rank in each.
    """
    variables = dict(held)
    for name, variable in more.items():
        variables[name] = _with_room_for_both(name, held[name], variable) if name in held else variable
    return variables


def _with_room_for_both(name: str, first: Variable, second: Variable) -> Variable:
    if first == second:
        return first
    if first.is_file != second.is_file:
        raise MisfitError(f"The output '{name}' is a file in some cases, and a number in others.")
    dtype = np.result_type(first.dtype, second.dtype).name
    if not first.shape or not second.shape:
        return replace(first if first.shape else second, dtype=dtype)  # a single number fits into any shape
    if len(first.shape) != len(second.shape):
        raise MisfitError(f"Its '{name}' has the shape {second.shape}, and that of earlier cases {first.shape}.")
    return replace(first, dtype=dtype, shape=tuple(map(max, first.shape, second.shape)))


def fitted(rows: Array, variable: Variable) -> Array:
    """Give rows in a variable's shape. A single number fills its row, and a shorter array is followed by NaN."""
    if variable.is_file:
        return rows.astype(np.dtypes.StringDType())
    if rows.shape[1:] == variable.shape:
        return rows
    full = variable.blank_rows(len(rows))
    if rows.ndim == 1:
        full.T[...] = rows
    else:
        full[tuple(map(slice, rows.shape))] = rows
    return full
