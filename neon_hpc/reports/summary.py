"""A few rows that show what a stage found."""

import numpy as np

from neon_hpc.reports.parts import Table, cell
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE

ROWS, PARAMETERS, OUTPUTS = 8, 4, 3


def excerpt(group: Group) -> Table:
    """Evenly spread done cases, with the user's own outputs first."""
    done = np.flatnonzero(group.status(verify=False) == DONE)
    numbers = done[np.linspace(0, len(done) - 1, min(ROWS, len(done))).round().astype(int)]
    scalars = sorted(
        (name for name, v in group.variables.items() if not v.shape), key=lambda name: not group.variables[name].formula
    )
    parameters = {name: values for name, values in group.cases.take(numbers).items() if not name.endswith("_digest")}
    outputs = ((name, group.arrays[name].read(numbers)) for name in scalars[: 2 * OUTPUTS])
    shown = [*list(parameters.items())[:PARAMETERS], *[own for own in outputs if not np.isnan(own[1]).all()][:OUTPUTS]]
    rows = [list(map(cell, row)) for row in zip(*(values.tolist() for _, values in shown), strict=True)]
    return Table(f"{len(rows)} of {len(done):,} cases", [name for name, _ in shown], rows)
