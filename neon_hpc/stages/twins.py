"""Pairs of cases of which one solve answers both, as a pillar's does for the same pillar turned."""

from collections.abc import Mapping

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.base import Symmetry
from neon_hpc.store.writer import Rows

NO_TWIN = -1


class Twins:
    """Keeps track of the pending cases that wait for their twin's solve.

    Args:
        numbers: For each case, the number of the one whose results are its own under other names, or -1.
        symmetry: How a twin's outputs follow from those of the case that was solved.

    Attributes:
        waiting: The number of cases that still wait.
    """

    def __init__(self, numbers: Array, symmetry: Symmetry) -> None:
        self.waiting = 0
        self._numbers = numbers
        self._symmetry = symmetry
        self._also_serves = np.full(len(numbers), NO_TWIN)

    def to_solve(self, pending: Array) -> Array:
        """Give the pending cases that need a solve: of two pending twins, the first."""
        twins = self._numbers[pending]
        leads = (twins > pending) & (self._numbers[twins] == pending) & np.isin(twins, pending)
        self._also_serves[pending[leads]] = twins[leads]
        self.waiting = int(leads.sum())
        return np.setdiff1d(pending, twins[leads])

    def served_by(self, solved: Rows) -> Rows | None:
        """Give the rows of the twins that have waited for these results, if any have. They took no time."""
        twins = self._also_serves[solved.numbers]
        has_twin = twins != NO_TWIN
        if not has_twin.any():
            return None
        self.waiting -= int(has_twin.sum())
        renamed = self._symmetry.renamed
        values = {renamed.get(name, name): column[has_twin] for name, column in solved.values.items()}
        if self._symmetry.converted:
            values.update(self._symmetry.converted(values))
        return Rows(twins[has_twin], values | {"seconds": np.zeros(has_twin.sum())})

    def failing_with(self, causes: Mapping[int, str]) -> dict[int, str]:
        """Give the twins that have waited for these failed cases, with the same causes."""
        twins = {int(self._also_serves[number]): cause for number, cause in causes.items()}
        twins.pop(NO_TWIN, None)
        self.waiting -= len(twins)
        return twins
