"""Finding a stage's cases among the groups of its family and its earlier ones, and filling a group with them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.arrays import NOWHERE, Array
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.carrying import carry_over
from neon_hpc.store.disk import Share, link_or_copy
from neon_hpc.store.donors import Donor, Transfer, can_donate, covers, donors_among
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, PENDING, Layout, Variable
from neon_hpc.store.open_ended import MisfitError, merged
from neon_hpc.store.writer import Derive


@dataclass
class Reuse:
    """What the store already holds for a layout.

    Attributes:
        current: The stage's own group, if that can stay.
        transfers: The cases that donors give.
        status: The status of each case once they have been carried over.
        variables: The variables that the group will have. Those of an open-ended one come from its donors.
    """

    current: Group | None
    transfers: list[Transfer]
    status: Array
    variables: dict[str, Variable]


def is_current(group: Group | None, layout: Layout) -> bool:
    """Tell whether a stage's group can stay as it is."""
    return group is not None and group.record["signature"] == layout.signature() and can_donate(group, layout)


def find_reuse(layout: Layout, stored: Group | None, others: Iterable[Group], *, retry_failed: bool) -> Reuse:
    """Work out which of a layout's cases need not be computed. Nothing is written.

    Args:
        layout: What the stage needs.
        stored: The group that lies under the stage's name. If it cannot stay, it is the first donor.
        others: The other groups that may be donors, the preferred ones first. They are opened only if needed.
        retry_failed: Whether failed cases count as pending.
    """
    current = stored if is_current(stored, layout) else None
    status = current.status() if current else np.full(len(layout.cases), PENDING, np.uint8)
    if retry_failed:
        status[status == FAILED] = PENDING
    reuse = Reuse(current, [], status, dict(current.variables if current else layout.variables))
    if PENDING not in status:
        return reuse
    candidates = [stored, *others] if stored and not current else others
    _ask_donors(reuse, donors_among(candidates, layout, retry_failed=retry_failed), layout)
    has_no_room = current and current.variables and reuse.variables != current.variables
    needs_packing = current and current.has_a_file_for_each_case  # workers store only in shards
    return for_a_new_group(reuse) if has_no_room or needs_packing else reuse


def _ask_donors(reuse: Reuse, donors: list[Donor], layout: Layout) -> None:
    """Add to `reuse` what each donor in turn has of the cases that are still pending."""
    for donor in donors:
        with suppress(DamagedError, MisfitError):
            if layout.cases.is_plainly_apart_from(donor.group.cases) or not donor.has_outputs(reuse.variables):
                continue
            pending = np.flatnonzero(reuse.status == PENDING)
            counterparts = layout.cases.counterparts_in(donor.group.cases)
            _accept(reuse, donor.offer(pending, counterparts[pending]), layout)
            if PENDING not in reuse.status:
                break


def _accept(reuse: Reuse, transfer: Transfer, layout: Layout) -> None:
    if not len(transfer.numbers):
        return
    if layout.open_ended and transfer.status == DONE:
        reuse.variables = merged(reuse.variables, transfer.donor.variables)
    reuse.transfers.append(transfer)
    reuse.status[transfer.numbers] = transfer.status


def for_a_new_group(reuse: Reuse) -> Reuse:
    """Give the same results for a new group, to which the current one is one more donor."""
    if reuse.current is None:
        return reuse
    transfers = list(reuse.transfers)
    held = reuse.current.status()
    for outcome in (DONE, FAILED):
        numbers = np.flatnonzero((held == outcome) & (reuse.status == outcome))
        transfers.append(Transfer(reuse.current, outcome, numbers, numbers))
    return replace(reuse, current=None, transfers=transfers)


def fill(group: Group, layout: Layout, reuse: Reuse, derive: Derive | None, share: Share = link_or_copy) -> None:
    """Carry into a group all that other groups hold for it."""
    if reuse.variables and not group.variables:
        group.declare(reuse.variables)
    for transfer in reuse.transfers:
        carry_over(transfer, group, layout, derive, share)


def holds_everything_of(group: Group, other: Group, layout: Layout) -> bool:
    """Tell whether deleting `other` would lose no finished result, given the `layout` of `group`."""
    done = np.flatnonzero(other.status() == DONE)
    if not len(done):
        return True
    if group.family != other.family or not can_donate(other, layout) or not _has_room_for(group, other, layout):
        return False
    counterparts = other.cases.counterparts_in(group.cases)[done]
    return NOWHERE not in counterparts and bool((group.status()[counterparts] == DONE).all())


def _has_room_for(group: Group, other: Group, layout: Layout) -> bool:
    """Tell whether a group has all the outputs of another, on axes that reach as far."""
    if layout.open_ended:
        has_outputs = merged(group.variables, other.variables) == group.variables
    else:
        has_outputs = covers(group, other.variables)
    return has_outputs and all(
        np.isin(values, group.coordinates.get(dim, [])).all() for dim, values in other.coordinates.items()
    )
