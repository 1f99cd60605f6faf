"""Finding a stage's cases among the groups of its family and its earlier ones, and carrying their results over."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import CaseArray, DamagedError
from neon_hpc.store.disk import Share, link_or_copy, sync
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, LATTICE, PENDING, Layout, Variable
from neon_hpc.store.open_ended import MisfitError, fitted, merged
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


def solved(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    return {name: variable for name, variable in variables.items() if variable.formula is None}


def covers(donor: Group, wanted: Mapping[str, Variable]) -> bool:
    """Whether a group has all the solved variables that are needed, on axes that can be lined up."""
    return all(_holds(donor, name, variable) for name, variable in solved(wanted).items() if not variable.optional)


def _holds(donor: Group, name: str, wanted: Variable) -> bool:
    held = solved(donor.variables).get(name)
    if held is None or (held.dims, held.sampling) != (wanted.dims, wanted.sampling):
        return False
    sizes = zip(wanted.dims, wanted.shape, held.shape, strict=True)
    axes_line_up = all(dim in donor.coordinates or size == held_size for dim, size, held_size in sizes)
    return axes_line_up and bool(np.can_cast(held.dtype, wanted.dtype))


def can_donate(group: Group, layout: Layout) -> bool:
    """Whether a group's results are answers to a layout's question, as far as the group as a whole can tell."""
    if group.family != layout.family:
        earlier = layout.earlier_families.get(group.family)
        if earlier is None or (earlier.is_ambiguous and group.record.get("carried_to", layout.family) != layout.family):
            return False
    if changed_files(group, layout):
        return False
    # Fields on another lattice would leave gaps.
    return "field" not in layout.variables or group.attributes.get(LATTICE) == layout.attributes.get(LATTICE)


def changed_files(group: Group, layout: Layout) -> list[str]:
    """Gives those of the files that a group's cases were found to read which have changed since."""
    is_unchanged = layout.is_unchanged
    return [name for name, digest in group.files_read.items() if is_unchanged and not is_unchanged(name, digest)]


def is_current(group: Group | None, layout: Layout) -> bool:
    """Whether a stage's group can stay as it is."""
    return group is not None and group.record["signature"] == layout.signature() and can_donate(group, layout)


def usable(donor: Group, numbers: Array, outcome: int, layout: Layout) -> Array:
    """Says for each of a donor's cases, which all have this outcome, whether a layout can take it over."""
    if donor.family == layout.family:
        return np.ones(len(numbers), bool)
    if outcome == FAILED:
        return np.zeros(len(numbers), bool)
    return layout.earlier_families[donor.family].kept(donor, numbers)


def find_reuse(layout: Layout, own: Group | None, others: Iterable[Group], *, retry_failed: bool) -> Reuse:
    current = own if is_current(own, layout) else None
    status = current.status() if current else np.zeros(len(layout.cases), np.uint8)
    variables = dict(current.variables if current else layout.variables)
    if retry_failed:
        status[status == FAILED] = PENDING
    if current and status.all():
        return Reuse(current, [], status, variables)
    candidates = [own, *others] if own and not current else others
    donors = [group for group in candidates if can_donate(group, layout)]
    donors.sort(key=lambda donor: donor.family != layout.family)
    transfers = []
    for outcome in (DONE,) if retry_failed else (DONE, FAILED):
        for donor in donors:
            if status.all():
                break
            try:
                if outcome == DONE and not layout.open_ended and not covers(donor, variables):
                    continue
                transfer = _transfer(donor, outcome, layout, np.flatnonzero(status == PENDING))
                if layout.open_ended and outcome == DONE and len(transfer.numbers):
                    variables = merged(variables, donor.variables)
            except (DamagedError, MisfitError):
                continue
            if len(transfer.numbers):
                transfers.append(transfer)
                status[transfer.numbers] = outcome
    if current and current.variables and variables != current.variables:
        return _as_donor(Reuse(current, transfers, status, variables))  # it has no room for a donor's outputs
    return Reuse(current, transfers, status, variables)


def _transfer(donor: Group, outcome: int, layout: Layout, pending: Array) -> Transfer:
    counterparts = layout.cases.counterparts_in(donor.cases)
    numbers = pending[counterparts[pending] >= 0]
    if len(numbers):
        numbers = numbers[donor.status()[counterparts[numbers]] == outcome]
        numbers = numbers[usable(donor, counterparts[numbers], outcome, layout)]
    return Transfer(donor, outcome, numbers, counterparts[numbers])


def _as_donor(reuse: Reuse) -> Reuse:
    """Gives the same results for a new group, to which the current one is one more donor."""
    if reuse.current is None:
        return reuse
    transfers = list(reuse.transfers)
    held = reuse.current.status()
    for outcome in (DONE, FAILED):
        numbers = np.flatnonzero((held == outcome) & (reuse.status == outcome))
        transfers.append(Transfer(reuse.current, outcome, numbers, numbers))
    return replace(reuse, current=None, transfers=transfers)


def note_migration(donor: Group, layout: Layout) -> None:
    """Ties the results of an ambiguous earlier identity to the family that takes them over."""
    earlier = layout.earlier_families.get(donor.family)
    if earlier and earlier.is_ambiguous and "carried_to" not in donor.record:
        donor.update_record(carried_to=layout.family)


def fill(group: Group, layout: Layout, reuse: Reuse, derive: Derive | None, share: Share = link_or_copy) -> None:
    """Carries into a group all that other groups hold for it."""
    if reuse.variables and not group.variables:
        group.declare(reuse.variables)
    for transfer in reuse.transfers:
        _carry_over(transfer, group, layout, derive, share)


def rehearse(path: Path, stage: str, layout: Layout, reuse: Reuse, derive: Derive | None) -> Group:
    """Builds outside the store the group that a run would build. Its bulky results and files are symbolic links."""
    group = Group.create(path, stage, layout)
    fill(group, layout, _as_donor(reuse), derive, share=lambda source, target: target.symlink_to(source))
    return group


def _carry_over(transfer: Transfer, group: Group, layout: Layout, derive: Derive | None, share: Share) -> None:
    donor = transfer.donor
    group.note_files_read(donor.files_read)
    share_files(_files_to_carry(transfer, layout), donor, group, share)
    names = ["error"] if transfer.status == FAILED else ["seconds", *solved(group.variables)]
    linked = [name for name in names if group.arrays[name].variable.is_bulky and _same_axes(name, donor, group)]
    for name in linked:
        for number, donor_number in zip(transfer.numbers.tolist(), transfer.donor_numbers.tolist(), strict=True):
            group.arrays[name].share_file(number, donor.arrays[name], donor_number, share)
        sync(group.path / name)
    copied = [name for name in names if name not in linked]
    step = max(MAX_WAITING_BYTES // sum(group.arrays[name].variable.case_bytes for name in copied), 1)
    for first in range(0, len(transfer.numbers), step):
        part = slice(first, first + step)
        values = {name: read_onto_axes(donor, group, name, transfer.donor_numbers[part]) for name in copied}
        write_rows(group, [Rows(transfer.numbers[part], values, transfer.status)], derive)


def _files_to_carry(transfer: Transfer, layout: Layout) -> list[str]:
    """The files of cases that are no longer right must stay behind, or a checkpoint would bring them back."""
    donor = transfer.donor
    earlier = layout.earlier_families.get(donor.family)
    if earlier and not earlier.keeps_all and layout.files_of:
        names = [
            name for number in transfer.donor_numbers.tolist() for name in layout.files_of(donor.cases.one(number))
        ]
        return [name for name in names if donor.file(name).exists()]
    return donor.file_names()


def share_files(names: list[str], donor: Group, group: Group, share: Share = link_or_copy) -> None:
    if not names:
        return
    group.make_room_for_files()
    for name in names:
        if not group.file(name).exists():
            share(donor.file(name), group.file(name))
    sync(group.file(""))


def holds_everything_of(group: Group, other: Group, layout: Layout) -> bool:
    """Whether deleting `other` would lose no finished result."""
    done = np.flatnonzero(other.status() == DONE)
    if not len(done):
        return True
    if group.family != other.family or not can_donate(other, layout):
        return False
    if layout.open_ended:
        has_room = merged(group.variables, other.variables) == group.variables
    else:
        has_room = covers(group, other.variables)
    if not has_room:
        return False
    if not all(np.isin(values, group.coordinates.get(dim, [])).all() for dim, values in other.coordinates.items()):
        return False
    counterparts = other.cases.counterparts_in(group.cases)[done]
    return bool((counterparts >= 0).all() and (group.status()[counterparts] == DONE).all())


def _same_axes(name: str, donor: Group, group: Group) -> bool:
    old, new = donor.variables.get(name), group.variables[name]
    if old is None or (old.dtype, old.shape) != (new.dtype, new.shape):
        return False
    labelled = [dim for dim in new.dims if dim in group.coordinates]
    return all(np.array_equal(donor.coordinates[dim], group.coordinates[dim]) for dim in labelled)


def read_onto_axes(donor: Group, group: Group, name: str, numbers: Array) -> Array:
    """Gives a donor's values in the shape that a group needs. An output that the donor lacks is NaN."""
    wanted = group.arrays[name].variable
    if name not in donor.arrays or (wanted.optional and not _holds(donor, name, wanted)):
        return wanted.blank_rows(len(numbers))
    values = donor.arrays[name].read(numbers)
    for axis, dim in enumerate(donor.arrays[name].variable.dims, 1):
        if dim in group.coordinates:
            values = _reindexed(values, axis, donor.coordinates[dim], group.coordinates[dim], group.arrays[name])
    return fitted(values, wanted)


def _reindexed(values: Array, axis: int, old: Array, new: Array, target: CaseArray) -> Array:
    order = np.argsort(old)
    place = order[np.searchsorted(old, new, sorter=order).clip(max=len(old) - 1)]
    moved = np.take(values, place, axis)
    np.moveaxis(moved, axis, 0)[old[place] != new] = (
        target.variable.blank if target.variable.pad is None else target.variable.pad
    )
    return moved
