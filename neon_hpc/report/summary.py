"""A few rows that show what a stage found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE

ROWS, PARAMETERS, OUTPUTS = 8, 4, 3


@dataclass(frozen=True)
class Excerpt:
    headings: list[str]
    rows: list[list[str]]
    done: int


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else f"{value:.4g}" if isinstance(value, complex) else str(value)


def excerpt(group: Group) -> Excerpt:
    """Evenly spread done cases, with the user's own outputs first."""
    done = np.flatnonzero(group.status(verify=False) == DONE)
    numbers = done[np.linspace(0, len(done) - 1, min(ROWS, len(done))).round().astype(int)]
    scalars = sorted(
        (name for name, v in group.variables.items() if not v.shape), key=lambda name: not group.variables[name].formula
    )
    parameters = {name: values for name, values in group.cases.take(numbers).items() if not name.endswith("_digest")}
    columns = dict(list(parameters.items())[:PARAMETERS]) | {
        name: group.arrays[name].read(numbers) for name in scalars[:OUTPUTS]
    }
    rows = [
        [_cell(value) for value in row] for row in zip(*(values.tolist() for values in columns.values()), strict=True)
    ]
    return Excerpt(list(columns), rows, len(done))
