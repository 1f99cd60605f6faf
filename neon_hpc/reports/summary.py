"""A few rows that show what a stage found."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.reports.parts import Table, cell
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE

ROWS, PARAMETERS, OUTPUTS = 8, 4, 3


def spread(values: Array, count: int) -> Array:
    """At most so many, evenly from first to last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def single_outputs(group: Group) -> list[str]:
    """Those that are one number, the user's own first."""
    variables = group.variables
    return sorted(
        (name for name in variables if not variables[name].shape and not variables[name].is_file),
        key=lambda name: not variables[name].formula,
    )


def excerpt(group: Group) -> Table:
    """Evenly spread done cases, with the user's own outputs first."""
    done = np.flatnonzero(group.status(verify=False) == DONE)
    numbers, scalars = spread(done, ROWS), single_outputs(group)
    parameters = {name: values for name, values in group.cases.take(numbers).items() if not name.endswith("_digest")}
    outputs = ((name, group.arrays[name].read(numbers)) for name in scalars[: 2 * OUTPUTS])
    shown = [*list(parameters.items())[:PARAMETERS], *[own for own in outputs if not np.isnan(own[1]).all()][:OUTPUTS]]
    rows = [list(map(cell, row)) for row in zip(*(values.tolist() for _, values in shown), strict=True)]
    return Table(f"{len(rows)} of {len(done):,} cases", [name for name, _ in shown], rows)
