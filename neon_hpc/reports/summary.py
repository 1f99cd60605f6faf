"""A few rows that show what a stage found. Every run prints them, so they need neither xarray nor matplotlib."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.reports.parts import Table, cell
from neon_hpc.solvers.base import vanishing_outputs
from neon_hpc.store.cases import is_digest
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE

MAX_ROWS = 8
MAX_PARAMETERS = 4
MAX_OUTPUTS = 3
NEGLIGIBLE = 1e-3  # of an amplitude, which is a millionth of the power


def spread(values: Array, count: int) -> Array:
    """Pick at most so many of the values, evenly from the first to the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def single_outputs(group: Group) -> list[str]:
    """Name the outputs that are one number for each case, those that the user defined by a formula first."""
    variables = group.variables
    names = [name for name, variable in variables.items() if not variable.shape and not variable.is_file]
    return sorted(names, key=lambda name: not variables[name].formula)


def is_negligible(group: Group, name: str, largest: float) -> bool:
    """Say whether an output is a cross term that symmetry has made zero, but for a solver's error, in all cases."""
    is_solvers = not group.variables[name].formula
    return is_solvers and largest < NEGLIGIBLE and name in vanishing_outputs(group.attributes.get("problem", {}))


def excerpt(group: Group) -> Table:
    """Tabulate the first parameters and outputs of a few evenly spread cases that are done."""
    done = np.flatnonzero(group.status(verify=False) == DONE)
    numbers = spread(done, MAX_ROWS)
    parameters = [(name, values) for name, values in group.cases.take(numbers).items() if not is_digest(name)]
    candidates = [(name, group.arrays[name].read(numbers)) for name in single_outputs(group)[: 2 * MAX_OUTPUTS]]
    outputs = [
        (name, values)
        for name, values in candidates
        if not np.isnan(values).all() and not is_negligible(group, name, float(abs(values).max()))
    ]
    columns = dict(parameters[:MAX_PARAMETERS] + outputs[:MAX_OUTPUTS])
    rows = [list(map(cell, row)) for row in zip(*(values.tolist() for values in columns.values()), strict=True)]
    return Table(f"{len(rows)} of {len(done):,} cases", list(columns), rows)
