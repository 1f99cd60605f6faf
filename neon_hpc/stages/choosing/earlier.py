"""Which results of active learning and screening stay right when the identity of their solver has changed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.reuse import find_reuse
from neon_hpc.store.root import Store
from neon_hpc.surrogates.labels import Columns, row_count, stacked


@dataclass(frozen=True, kw_only=True)
class _RestingOnSolves(EarlierIdentity):
    """A case is still right if every solve that it asked for is, and every solve of the rounds before it."""

    store: Store
    solves: Layout
    solver_family: str
    design_parameters: list[str]
    rows_asked_for: Callable[[Group, Array], Columns]

    @property
    def keeps_all(self) -> bool:
        return self.solver_family == self.solves.family

    def kept(self, group: Group, numbers: Array) -> Array:
        # Their order decides the picks, and release 0.1.0 did not count it.
        if group.attributes["design_parameters"] != self.design_parameters:
            return np.zeros(len(numbers), bool)
        if self.keeps_all or not len(numbers):
            return np.ones(len(numbers), bool)
        rows = [self.rows_asked_for(group, np.array([number])) for number in range(group.count)]
        asked_by = np.repeat(np.arange(group.count), [row_count(part) for part in rows])
        is_right = ~np.isin(np.arange(group.count), asked_by[~self._are_right(stacked(rows))])
        chains = is_right.reshape(-1, group.sizes.get("round", 1))
        return np.logical_and.accumulate(chains, 1).ravel()[numbers]

    def _are_right(self, rows: Columns) -> Array:
        cases = combine(rows, {})
        first, places = np.unique(cases.find_in(cases, np.arange(len(cases))), return_inverse=True)
        distinct = replace(self.solves, cases=combine(cases.take(first), {}))
        reuse = find_reuse(distinct, None, self.store.groups_of([self.solver_family]), retry_failed=True)
        return reuse.status[places] == DONE


def on_each_solver(
    identity_with: Callable[[str], Mapping[str, Any]],
    store: Store,
    solves: Layout,
    design_parameters: list[str],
    rows_asked_for: Callable[[Group, Array], Columns],
) -> Iterator[EarlierIdentity]:
    """`identity_with` gives the stage's identity for a family of its solves."""
    for family in solves.families:
        yield _RestingOnSolves(
            identity_with(family),
            store=store,
            solves=solves,
            solver_family=family,
            design_parameters=design_parameters,
            rows_asked_for=rows_asked_for,
        )
