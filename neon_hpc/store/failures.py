"""A stage's failed cases, by cause."""

import re
from collections import Counter
from functools import cache
from typing import TypedDict

from neon_hpc.arrays import Array, Values
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.group import Group

MAX_CAUSES = 10
# The number of a line and an exit code tell causes apart. Other numbers mostly come from the case.
_NUMBER = re.compile(r"(?<!line )(?<!code )(?<![\w.])-?\d[\d,]*\.?\d*(e[+-]?\d+)?")


class CommonFailure(TypedDict):
    """The cases that failed for one cause.

    Attributes:
        cause: The error of the first of them.
        count: How many they are.
        example: The parameters of the first. Complex ones are given as text, so that JSON can hold them.
    """

    cause: str
    count: int
    example: Values


def failures_by_cause(group: Group, numbers: Array) -> list[CommonFailure]:
    """Sort these failed cases by cause, the commonest first. Causes that differ only in their numbers are one.

    The list is empty if the errors or the parameters are damaged.
    """
    try:
        return _commonest(group, numbers)
    except DamagedError:
        return []


def _commonest(group: Group, numbers: Array) -> list[CommonFailure]:
    causes = group.arrays["error"].read(numbers).tolist()
    without_numbers = cache(lambda cause: _NUMBER.sub("#", cause))  # a million cases may share one cause
    patterns = list(map(without_numbers, causes))
    failures = []
    for pattern, count in Counter(patterns).most_common(MAX_CAUSES):
        first = patterns.index(pattern)
        case = group.cases.one(int(numbers[first]))
        example = {name: str(value) if isinstance(value, complex) else value for name, value in case.items()}
        failures.append(CommonFailure(cause=causes[first], count=count, example=example))
    return failures
