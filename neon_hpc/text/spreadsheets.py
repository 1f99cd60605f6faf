"""Results as the columns of a table, in which users' text stays text."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from neon_hpc.arrays import Array

_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?\s*\w{0,2}")


def as_text(text: str) -> str:
    """Give the text, with an apostrophe before it if a spreadsheet would take it for a formula."""
    looks_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if looks_like_formula else text


def real_parts(name: str, values: Array, taken: Collection[object]) -> dict[str, Array]:
    """Split a complex column NAME into NAME_re and NAME_im, with further underscores where those are taken."""
    if values.dtype.kind != "c":
        return {name: values}
    return {_free(f"{name}_re", taken): values.real, _free(f"{name}_im", taken): values.imag}


def flat_columns(values: Mapping[str, Array], headings: Mapping[str, Sequence[str]] | None = None) -> dict[str, Array]:
    """Give columns of single real values. No column replaces another.

    Values over (row, ...) become NAME_0, NAME_1, …, unless `headings` names their entries, in C order. Complex numbers
    become two columns each.
    """
    columns: dict[str, Array] = {}
    taken = set(values)
    for name, array in values.items():
        indices = list(np.ndindex(array.shape[1:]))
        wanted = (headings or {}).get(name) or ["_".join([name, *map(str, index)]) for index in indices]
        for index, entry in zip(indices, wanted, strict=True):
            heading = _free(entry, taken) if index else name
            parts = real_parts(heading, array[:, *index], taken)
            columns |= parts
            taken |= parts.keys()
    return columns


def _free(name: str, taken: Collection[object]) -> str:
    while name in taken:
        name += "_"
    return name
