"""Carrying the results and files of a donor's cases over into a group."""

from collections.abc import Iterator

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.disk import Share, link_or_copy, sync
from neon_hpc.store.donors import Transfer, holds, indexed_by_formulas, solved
from neon_hpc.store.group import FILES, Group
from neon_hpc.store.layout import FAILED, MAX_BYTES_AT_ONCE, PENDING, Layout
from neon_hpc.store.open_ended import fitted
from neon_hpc.store.packed import PackedArray
from neon_hpc.store.writer import Derive, Rows, write_rows


class DonorMovedError(RunError):
    """Another run has replaced a donor while it was read, so what was read may belong to other cases."""


def carry_over(transfer: Transfer, group: Group, layout: Layout, derive: Derive | None, share: Share) -> None:
    """Store a transfer's cases in a group: their files first, then the bulky results that are alike, then the rest.

    A case's status is written with the last of these, so that it is never shown as done too early.

    Raises:
        DonorMovedError: If the donor has left its place. No case that was read since then is shown as done.
    """
    donor = transfer.donor
    try:
        for rows in _carried_rows(transfer, group, layout, share):
            _check_in_place(donor)
            write_rows(group, [rows], derive)
    except (DamagedError, OSError, IndexError, ValueError):  # what lies at its path may have any shape
        _check_in_place(donor)
        raise


def _carried_rows(transfer: Transfer, group: Group, layout: Layout, share: Share) -> Iterator[Rows]:
    """Carry over all that needs no decoding, and then give the rest, a block of cases at a time."""
    donor = transfer.donor
    group.note_files_read(donor.files_read)
    share_files(_files_to_carry(transfer, layout), donor, group, share)
    copied = []
    indexed = indexed_by_formulas(group.variables)
    for name in carried_arrays(transfer, group):
        array = group.arrays[name]
        if isinstance(array, PackedArray) and name not in indexed and _is_stored_alike(name, donor, group):
            is_settled = donor.status() != PENDING  # verified, so that a damaged shard is copied and not linked
            array.take_over(transfer.numbers, donor.arrays[name], transfer.donor_numbers, is_settled, share)
        else:
            copied.append(name)
    block_size = max(MAX_BYTES_AT_ONCE // sum(group.arrays[name].variable.case_bytes for name in copied), 1)
    for first in range(0, len(transfer.numbers), block_size):
        block = slice(first, first + block_size)
        values = {name: read_onto_axes(donor, group, name, transfer.donor_numbers[block]) for name in copied}
        yield Rows(transfer.numbers[block], values, transfer.status)


def _check_in_place(donor: Group) -> None:
    if not donor.is_in_place():
        raise DonorMovedError(f"A run rebuilt {donor.path} while it was read. Try again.") from None


def carried_arrays(transfer: Transfer, group: Group) -> list[str]:
    """Name the arrays of a group that a transfer fills."""
    return ["error"] if transfer.status == FAILED else ["seconds", *solved(group.variables)]


def share_files(names: list[str], donor: Group, group: Group, share: Share = link_or_copy) -> None:
    """Give a group those of these files of a donor that it lacks."""
    if not names:
        return
    group.make_room_for_files()
    for name in set(names).difference(group.file_names()):
        share(donor.file(name), group.file(name))
    sync(group.path / FILES)


def read_onto_axes(donor: Group, group: Group, name: str, numbers: Array) -> Array:
    """Give the values of a donor's cases in the shape that a group needs. An output that the donor lacks is NaN."""
    wanted = group.arrays[name].variable
    if name not in donor.arrays or (wanted.optional and not holds(donor, name, wanted)):
        return wanted.blank_rows(len(numbers))
    values = donor.arrays[name].read(numbers)
    padding = wanted.blank if wanted.pad is None else wanted.pad
    for axis, dim in enumerate(donor.arrays[name].variable.dims, start=1):
        if dim in group.coordinates:
            values = _reindexed(values, axis, donor.coordinates[dim], group.coordinates[dim], padding)
    return fitted(values, wanted)


def _reindexed(values: Array, axis: int, old: Array, new: Array, padding: str | complex) -> Array:
    """Move values from the `old` coordinates of an axis to the `new` ones, and pad those that had none."""
    order = np.argsort(old)
    nearest = order[np.searchsorted(old, new, sorter=order).clip(max=len(old) - 1)]
    moved = np.take(values, nearest, axis)
    np.moveaxis(moved, axis, 0)[old[nearest] != new] = padding
    return moved


def _files_to_carry(transfer: Transfer, layout: Layout) -> list[str]:
    """Name the donor's files, but for those of cases that are not right any more: a checkpoint would revive them."""
    donor = transfer.donor
    earlier = layout.earlier_families.get(donor.family)
    if earlier is None or earlier.keeps_all or layout.files_of is None:
        return donor.file_names()
    cases = map(donor.cases.one, transfer.donor_numbers.tolist())
    return [name for case in cases for name in layout.files_of(case) if donor.file(name).exists()]


def _is_stored_alike(name: str, donor: Group, group: Group) -> bool:
    """Tell whether a donor's cases of an output are, byte for byte, what the group would write."""
    held = donor.variables.get(name)
    wanted = group.variables[name]
    if held is None or held.dtype != wanted.dtype or held.shape != wanted.shape:
        return False
    labelled = [dim for dim in wanted.dims if dim in group.coordinates]
    return all(np.array_equal(donor.coordinates[dim], group.coordinates[dim]) for dim in labelled)
