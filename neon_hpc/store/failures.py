"""A stage's failed cases, by cause."""

import re
from collections import Counter
from typing import Any

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.group import Group

MAX_CAUSES = 10
_NUMBER = re.compile(r"(?<!line )(?<!code )(?<![\w.])-?\d[\d,]*\.?\d*(e[+-]?\d+)?")


def failures_by_cause(group: Group, numbers: Array) -> list[dict[str, Any]]:
    """By cause, the commonest first. Causes that differ only in their numbers are one."""
    counts: Counter[str] = Counter()
    first: dict[str, tuple[int, str]] = {}
    kinds: dict[str, str] = {}
    try:
        for number, cause in zip(numbers.tolist(), group.arrays["error"].read(numbers).tolist(), strict=True):
            kind = kinds.get(cause) or kinds.setdefault(cause, _NUMBER.sub("#", cause))
            counts[kind] += 1
            first.setdefault(kind, (number, cause))
        examples = {kind: group.cases.one(first[kind][0]) for kind, _ in counts.most_common(MAX_CAUSES)}
    except DamagedError:
        return []
    return [
        {
            "cause": first[kind][1],
            "count": counts[kind],
            "example": {k: str(v) if isinstance(v, complex) else v for k, v in case.items()},
        }
        for kind, case in examples.items()
    ]
