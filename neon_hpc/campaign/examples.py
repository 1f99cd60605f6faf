"""The few cases of a sweep that are checked before anything runs."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.problems.expressions import Expression
from neon_hpc.problems.template import Slot
from neon_hpc.store.cases import Cases

MAX_CORNER_DIMENSIONS = 5
MAX_TEXT_VALUES = 100
MAX_SLOTS = 50
RANDOM_CASES = 6


def example_cases(cases: Cases, slots: Iterable[Slot]) -> list[int]:
    """The corners of the grid, the extremes of each number in the problem, each text value, and a few others."""
    columns = {name: cases.broadcastable(name) for name in cases.columns}
    ends = [
        (0, size - 1)
        if dim not in cases.columns or cases.columns[dim].values.dtype.kind not in "if"
        else (cases.columns[dim].values.argmin(), cases.columns[dim].values.argmax())
        for dim, size in cases.sizes.items()
    ]
    places: list[Any] = [(0,) * len(ends), *itertools.islice(itertools.product(*ends), 2**MAX_CORNER_DIMENSIONS)]
    for values in columns.values():
        if values.dtype.kind == "U":
            firsts = np.unique(values, return_index=True)[1][:MAX_TEXT_VALUES]
            places += zip(*np.unravel_index(firsts, values.shape), strict=True)
    for slot in itertools.islice((slot for slot in slots if isinstance(slot, Expression)), MAX_SLOTS):
        with suppress(InputError):  # the cases themselves will show what is wrong
            if (values := np.asarray(slot(columns))).dtype.kind in "ifc":
                places += [np.unravel_index(pick(values.real), values.shape) for pick in (np.argmin, np.argmax)]
    others = np.random.default_rng(0).integers(len(cases), size=RANDOM_CASES).tolist()
    return list(dict.fromkeys([*(int(np.ravel_multi_index(place, cases.shape)) for place in places), *others]))
