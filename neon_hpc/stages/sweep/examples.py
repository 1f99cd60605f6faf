"""The few cases of a sweep that are checked, or drawn, before anything runs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.store.cases import Cases
from neon_hpc.text.expressions import Expression
from neon_hpc.text.placeholders import Placeholder

MAX_CORNERS = 32
MAX_TEXT_VALUES = 100
MAX_EXPRESSIONS = 50
RANDOM_CASES = 6

Index = Sequence[int | np.integer]  # a case's place along each dimension


def example_cases(cases: Cases, placeholders: Iterable[Placeholder]) -> list[int]:
    """Give the numbers of the grid's corners, of each text value, of the problem's extremes, and of a few others."""
    first = (0,) * len(cases.shape)
    places = [first, *_corners(cases), *_one_for_each_text(cases), *_extremes(cases, placeholders)]
    numbers = [int(np.ravel_multi_index(tuple(place), cases.shape)) for place in places]
    others = np.random.default_rng(0).integers(len(cases), size=RANDOM_CASES).tolist()
    return list(dict.fromkeys([*numbers, *others]))


def _corners(cases: Cases) -> Iterator[Index]:
    ends = []
    for dim, size in cases.sizes.items():
        axis = cases.columns.get(dim)
        if axis and axis.values.dtype.kind in "if":
            ends.append((int(axis.values.argmin()), int(axis.values.argmax())))
        else:
            ends.append((0, size - 1))
    return itertools.islice(itertools.product(*ends), MAX_CORNERS)


def _one_for_each_text(cases: Cases) -> Iterator[Index]:
    for name in cases.columns:
        values = cases.broadcastable(name)
        if values.dtype.kind == "U":
            firsts = np.unique(values, return_index=True)[1][:MAX_TEXT_VALUES]
            yield from zip(*np.unravel_index(firsts, values.shape), strict=True)


def _extremes(cases: Cases, placeholders: Iterable[Placeholder]) -> Iterator[Index]:
    """Give the places at which each number in the problem is least and greatest."""
    columns = {name: cases.broadcastable(name) for name in cases.columns}
    expressions = [placeholder for placeholder in placeholders if isinstance(placeholder, Expression)]
    for expression in expressions[:MAX_EXPRESSIONS]:
        with suppress(InputError):  # the cases themselves will show what is wrong
            values = np.asarray(expression(columns))
            if values.dtype.kind in "ifc":
                yield np.unravel_index(values.real.argmin(), values.shape)
                yield np.unravel_index(values.real.argmax(), values.shape)
