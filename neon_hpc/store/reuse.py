"""Finding a stage's cases among the groups of its family, and carrying their results over."""

from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import CaseArray, DamagedError
from neon_hpc.store.disk import sync, write_file
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, LATTICE, PENDING, Layout, Variable
from neon_hpc.store.writer import MAX_WAITING_BYTES, Derive, Rows, write_rows


@dataclass(frozen=True)
class Transfer:
    donor: Group
    status: int
    numbers: Array
    donor_numbers: Array


@dataclass(frozen=True)
class Reuse:
    """What the store already holds for a layout. `current` is the stage's own group, if that can stay."""

    current: Group | None
    transfers: list[Transfer]
    status: Array
    variables: dict[str, Variable]


def solved(variables: dict[str, Variable]) -> dict[str, Variable]:
    return {name: variable for name, variable in variables.items() if variable.formula is None}


def covers(donor: Group, wanted: dict[str, Variable]) -> bool:
    """Whether a group has all the solved variables that are wanted, on axes that can be lined up."""
    held = solved(donor.variables)
    return all(
        name in held
        and (held[name].dims, held[name].sampling) == (variable.dims, variable.sampling)
        and np.can_cast(held[name].dtype, variable.dtype)
        and all(
            dim in donor.coordinates or a == b
            for dim, a, b in zip(variable.dims, variable.shape, held[name].shape, strict=True)
        )
        for name, variable in solved(wanted).items()
    )


def find_reuse(layout: Layout, own: Group | None, others: list[Group], *, retry_failed: bool) -> Reuse:
    current = own if own and own.record["signature"] == layout.signature() else None
    status = current.status() if current else np.zeros(len(layout.cases), np.uint8)
    variables = dict(current.variables if current else layout.variables)
    if retry_failed:
        status[status == FAILED] = PENDING
    transfers = []
    donors = [group for group in [*([own] if own and not current else []), *others] if group.family == layout.family]
    if "field" in layout.variables:  # fields on another lattice would leave gaps
        donors = [group for group in donors if group.attributes.get(LATTICE) == layout.attributes.get(LATTICE)]
    if layout.open_ended:  # a real output may have turned complex, and then only the later group can hold both
        donors.sort(key=lambda donor: -sum(variable.case_bytes for variable in donor.variables.values()))
    for outcome in (DONE,) if retry_failed else (DONE, FAILED):
        for donor in donors:
            if status.all():
                break
            try:
                if outcome == DONE and not covers(donor, variables):
                    continue
                found = layout.cases.find_in(donor.cases, np.flatnonzero(donor.status() == outcome))
            except DamagedError:
                continue
            if len(numbers := np.flatnonzero((found >= 0) & (status == PENDING))):
                transfers.append(Transfer(donor, outcome, numbers, found[numbers]))
                status[numbers] = outcome
                if layout.open_ended and outcome == DONE and not variables:
                    variables = donor.variables
    return Reuse(current, transfers, status, variables)


def carry_over(transfer: Transfer, group: Group, derive: Derive | None) -> None:
    donor = transfer.donor
    for file in donor.file("").glob("[!.]*"):
        group.make_room_for_files()
        if not group.file(file.name).exists():
            write_file(group.file(file.name), file.read_bytes())
    names = ["error"] if transfer.status == FAILED else ["seconds", *solved(group.variables)]
    linked = [name for name in names if group.arrays[name].variable.is_bulky and _same_axes(name, donor, group)]
    for name in linked:
        for number, donor_number in zip(transfer.numbers.tolist(), transfer.donor_numbers.tolist(), strict=True):
            group.arrays[name].share_file(number, donor.arrays[name], donor_number)
        sync(group.path / name)
    copied = [name for name in names if name not in linked]
    step = max(MAX_WAITING_BYTES // sum(group.arrays[name].variable.case_bytes for name in copied), 1)
    for first in range(0, len(transfer.numbers), step):
        part = slice(first, first + step)
        values = {name: read_onto_axes(donor, group, name, transfer.donor_numbers[part]) for name in copied}
        write_rows(group, [Rows(transfer.numbers[part], values, transfer.status)], derive)


def holds_everything_of(group: Group, other: Group) -> bool:
    """Whether deleting `other` would lose no finished result."""
    done = np.flatnonzero(other.status() == DONE)
    if not len(done):
        return True
    if group.family != other.family or not covers(group, other.variables):
        return False
    if not all(np.isin(values, group.coordinates.get(dim, [])).all() for dim, values in other.coordinates.items()):
        return False
    return bool((other.cases.find_in(group.cases, np.flatnonzero(group.status() == DONE))[done] >= 0).all())


def _same_axes(name: str, donor: Group, group: Group) -> bool:
    old, new = donor.arrays[name].variable, group.arrays[name].variable
    labelled = [dim for dim in new.dims if dim in group.coordinates]
    return old.dtype == new.dtype and all(
        np.array_equal(donor.coordinates[dim], group.coordinates[dim]) for dim in labelled
    )


def read_onto_axes(donor: Group, group: Group, name: str, numbers: Array) -> Array:
    values = donor.arrays[name].read(numbers)
    for axis, dim in enumerate(donor.arrays[name].variable.dims, 1):
        if dim in group.coordinates:
            values = _reindexed(values, axis, donor.coordinates[dim], group.coordinates[dim], group.arrays[name])
    return values


def _reindexed(values: Array, axis: int, old: Array, new: Array, target: CaseArray) -> Array:
    order = np.argsort(old)
    place = order[np.searchsorted(old, new, sorter=order).clip(max=len(old) - 1)]
    moved = np.take(values, place, axis)
    np.moveaxis(moved, axis, 0)[old[place] != new] = (
        target.variable.blank if target.variable.pad is None else target.variable.pad
    )
    return moved
