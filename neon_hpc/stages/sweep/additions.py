"""Outputs that a solver has gained since some results were stored. No case is solved again just to have them.

A group never holds such an output for only some of its cases. It goes without them for as long as that spares solves,
and the campaign names none of them.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from neon_hpc.stages.entry import Entry
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.donors import holds
from neon_hpc.store.group import Group
from neon_hpc.store.layout import PENDING, Layout
from neon_hpc.store.root import Store
from neon_hpc.text.trees import leaves

_KEYS_THAT_NAME_OUTPUTS = ("outputs", "objective", "constraints")


def named_by_stages(entry: Entry, sweep: str) -> set[str]:
    """Give the words with which an entry, and those that read its sweep, may ask for outputs."""
    variables = entry.context.variables
    words = set()
    for name, written in entry.context.stages.items():
        texts = [str(variables.get(value, value)) for _, value in leaves(written) if isinstance(value, str)]
        if name == entry.name or sweep in texts:
            words |= set(re.findall(r"\w+", repr([written.get(key) for key in _KEYS_THAT_NAME_OUTPUTS])))
    return words - variables.keys()


def sparing_solves(
    store: Store,
    name: str,
    layout: Layout,
    additions: Collection[str],
    asked_for: Collection[str],
    *,
    knows_cases: bool,
) -> Layout:
    """Give a layout without those `additions` that stored cases of it lack, unless any of them is `asked_for`.

    Args:
        store: The store that the layout is for.
        name: The name of its group.
        layout: The layout with all outputs.
        additions: Those of its variables that results of earlier releases lack.
        asked_for: The outputs that the campaign names.
        knows_cases: Whether the layout has the cases that will be solved. If not, any stored case may be among them.
    """
    if not additions:
        return layout
    # What the stage itself already holds is never taken from it.
    current = store.stage(name)
    kept = set(asked_for)
    if current and current.family in layout.families:
        kept |= set(additions) - _gap(current, layout, additions)
    gaps = {_gap(group, layout, additions) for group in store.groups_of(layout.families)}
    gaps = {gap for gap in gaps if gap and gap.isdisjoint(kept)}
    choices = [layout, *(_without(layout, gap) for gap in sorted(gaps, key=lambda gap: (len(gap), sorted(gap))))]
    if not gaps or not knows_cases:
        return choices[-1]
    return min(choices, key=lambda choice: np.count_nonzero(store.reuse(name, choice).status == PENDING))


def _gap(group: Group, layout: Layout, additions: Collection[str]) -> frozenset[str]:
    """Give the additions that a group lacks. A damaged one is of no use, and counts as lacking none."""
    with suppress(DamagedError):
        return frozenset(name for name in additions if not holds(group, name, layout.variables[name]))
    return frozenset()


def _without(layout: Layout, outputs: Collection[str]) -> Layout:
    variables = {name: variable for name, variable in layout.variables.items() if name not in outputs}
    dims = {dim for variable in variables.values() for dim in variable.dims}
    coordinates = {dim: values for dim, values in layout.coordinates.items() if dim in dims}
    return replace(layout, variables=variables, coordinates=coordinates)
