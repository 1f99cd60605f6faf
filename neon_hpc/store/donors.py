"""Which groups can give their results to a stage, and which of their cases.

A stage with a fixed set of cases looks for them in its donors once (reuse.py). One that names its cases as it goes
looks again for each that it names. Both go by the rules here.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neon_hpc.arrays import NOWHERE, Array
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, LATTICE, Layout, Variable


@dataclass(frozen=True)
class Transfer:
    """Cases that one donor gives.

    Attributes:
        donor: The group that holds them.
        status: DONE or FAILED, for all of them.
        numbers: Their numbers in the group that takes them.
        donor_numbers: Their numbers in the donor.
    """

    donor: Group
    status: int
    numbers: Array
    donor_numbers: Array


class Donor:
    """A group that gives a layout those of its cases that have one `outcome`, DONE or FAILED."""

    def __init__(self, group: Group, outcome: int, layout: Layout) -> None:
        self.group = group
        self.outcome = outcome
        self._layout = layout

    @cached_property
    def has_outcome(self) -> Array:
        """For each of the group's cases, whether it had the outcome when this was first asked."""
        return self.group.status() == self.outcome

    def has_outputs(self, wanted: Mapping[str, Variable]) -> bool:
        """Tell whether its cases bring the outputs that are wanted. Failed cases and open-ended layouts need none."""
        return self.outcome == FAILED or self._layout.open_ended or covers(self.group, wanted)

    def offer(self, numbers: Array, counterparts: Array) -> Transfer:
        """Select those of the layout's cases that the donor can give.

        Args:
            numbers: The cases that are wanted.
            counterparts: The number in the donor of the case with the same parameters as each, or NOWHERE.
        """
        is_given = counterparts != NOWHERE
        if is_given.any():
            is_given[is_given] = self.has_outcome[counterparts[is_given]]
            is_given[is_given] = _is_still_right(self.group, counterparts[is_given], self.outcome, self._layout)
        return Transfer(self.group, self.outcome, numbers[is_given], counterparts[is_given])


def _is_still_right(donor: Group, numbers: Array, outcome: int, layout: Layout) -> Array:
    """Tell for each of these cases of a donor, which all have one outcome, whether it is still right for a layout."""
    if donor.family == layout.family:
        return np.ones(len(numbers), bool)
    if outcome == FAILED:  # what failed in an earlier release is tried again
        return np.zeros(len(numbers), bool)
    return layout.earlier_families[donor.family].kept(donor, numbers)


def donors_among(groups: Iterable[Group], layout: Layout, *, retry_failed: bool) -> list[Donor]:
    """Give the donors in the order in which to ask them: results before failures, and the present family first."""
    parameters = layout.cases.columns.keys()
    fit = [group for group in groups if can_donate(group, layout) and set(group.record["parameters"]) == parameters]
    fit.sort(key=lambda group: group.family != layout.family)
    outcomes = [DONE] if retry_failed else [DONE, FAILED]
    return [Donor(group, outcome, layout) for outcome in outcomes for group in fit]


def can_donate(group: Group, layout: Layout) -> bool:
    """Tell whether a group's results are answers to a layout's question, as far as the group as a whole can tell."""
    if not _is_related(group, layout) or changed_files(group, layout):
        return False
    # Samples on another lattice would leave gaps.
    is_sampled = any(variable.sampling for variable in layout.variables.values())
    return not is_sampled or group.attributes.get(LATTICE) == layout.attributes.get(LATTICE)


def _is_related(group: Group, layout: Layout) -> bool:
    if group.family == layout.family:
        return True
    earlier = layout.earlier_families.get(group.family)
    if earlier is None:
        return False
    return not earlier.is_ambiguous or group.record.get("carried_to", layout.family) == layout.family


def note_migration(donor: Group, layout: Layout) -> None:
    """Tie the results of an ambiguous earlier identity to the family that takes them over."""
    earlier = layout.earlier_families.get(donor.family)
    if earlier and earlier.is_ambiguous and "carried_to" not in donor.record:
        donor.update_record(carried_to=layout.family)


def changed_files(group: Group, layout: Layout) -> list[str]:
    """Give those of the files that a group's cases were found to read which have changed since."""
    if layout.is_unchanged is None:
        return []
    return [name for name, digest in group.files_read.items() if not layout.is_unchanged(name, digest)]


def solved(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """Leave out the variables that are arithmetic on the others. Those are never carried over, but worked out anew."""
    return {name: variable for name, variable in variables.items() if variable.formula is None}


def indexed_by_formulas(variables: Mapping[str, Variable]) -> set[str]:
    """Name the arrays that a formula picks numbers from. Even bulky ones must pass through whoever works those out."""
    formulas = " ".join(variable.formula or "" for variable in variables.values())
    return variables.keys() & set(re.findall(r"(\w+)\[", formulas))


def covers(donor: Group, wanted: Mapping[str, Variable]) -> bool:
    """Tell whether a group has all the solved variables that are needed."""
    return all(holds(donor, name, variable) for name, variable in solved(wanted).items() if not variable.optional)


def holds(donor: Group, name: str, wanted: Variable) -> bool:
    """Tell whether a group has solved one variable, in a type that fits and on axes that can be lined up."""
    if name not in donor.record["variables"]:
        return False
    held = donor.arrays[name].variable
    if held.formula is not None or held.dims != wanted.dims or held.sampling != wanted.sampling:
        return False
    axes = zip(wanted.dims, wanted.shape, held.shape, strict=True)
    axes_line_up = all(dim in donor.coordinates or size == held_size for dim, size, held_size in axes)
    return axes_line_up and bool(np.can_cast(held.dtype, wanted.dtype))
