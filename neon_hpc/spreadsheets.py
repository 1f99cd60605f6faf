"""Results as the columns of a table, in which users' text stays text."""

import re
from collections.abc import Mapping

import numpy as np

from neon_hpc.arrays import Array


def as_text(text: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    is_number = re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?\s*\w{0,2}", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text


def flat_columns(values: Mapping[str, Array]) -> dict[str, Array]:
    """An array becomes NAME_0, NAME_1, …, and a complex number NAME_re and NAME_im. No column replaces another."""
    columns: dict[str, Array] = {}
    for name, own in values.items():
        for index in np.ndindex(own.shape[1:]):
            stem, column = "_".join([name, *map(str, index)]), own[:, *index]
            parts = (
                {f"{stem}_re": column.real, f"{stem}_im": column.imag} if column.dtype.kind == "c" else {stem: column}
            )
            for key, part in parts.items():
                while key != name and (key in values or key in columns):
                    key += "_"  # noqa: PLW2901
                columns[key] = part
    return columns
