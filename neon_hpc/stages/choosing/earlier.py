"""Which results of active learning and screening stay right when the identity of their solver has changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.reuse import find_reuse
from neon_hpc.store.root import Store
from neon_hpc.surrogates.labels import Columns, row_count, stacked


@dataclass(frozen=True, kw_only=True)
class RestingOnSolves(EarlierIdentity):
    """An earlier identity whose cases are still right if their solves are, and those of the rounds before them.

    Attributes:
        store: The store that holds the solves.
        solves: Their present layout.
        solver_family: The family that they had under this identity.
        design_parameters: The present order of a design's parameters.
        rows_asked_for: Gives the solves that some cases of a group have asked for.
    """

    store: Store
    solves: Layout
    solver_family: str
    design_parameters: list[str]
    rows_asked_for: Callable[[Group, Array], Columns]

    @property
    @override
    def keeps_all(self) -> bool:
        return self.solver_family == self.solves.family

    @override
    def kept(self, group: Group, numbers: Array) -> Array:
        # Their order decides the picks, and release 0.1.0 did not count it.
        if group.attributes["design_parameters"] != self.design_parameters:
            return np.zeros(len(numbers), bool)
        if self.keeps_all or not len(numbers):
            return np.ones(len(numbers), bool)
        rows_by_case = [self.rows_asked_for(group, np.array([number])) for number in range(group.count)]
        case_of_row = np.repeat(np.arange(group.count), [row_count(rows) for rows in rows_by_case])
        is_right = np.ones(group.count, bool)
        is_right[case_of_row[~self._are_right(stacked(rows_by_case))]] = False
        by_chain = is_right.reshape(-1, group.sizes.get("round", 1))
        return np.logical_and.accumulate(by_chain, 1).ravel()[numbers]

    def _are_right(self, rows: Columns) -> Array:
        """Tell for each row whether its earlier solve would be carried over today."""
        cases = combine(rows, {})
        first_of_each, places = np.unique(cases.find_in(cases, np.arange(len(cases))), return_inverse=True)
        distinct = replace(self.solves, cases=combine(cases.take(first_of_each), {}))
        reuse = find_reuse(distinct, None, self.store.groups_of([self.solver_family]), retry_failed=True)
        return reuse.status[places] == DONE
