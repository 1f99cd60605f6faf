"""The finished stages that a stage reads, in this store or another."""

from collections.abc import Mapping

import numpy as np

from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.base import Input, Stage
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, PENDING
from neon_hpc.store.root import Store


def outside_inputs(campaign: Campaign, store: Store, pins: Mapping[str, str] | None = None) -> dict[Input, Group]:
    """The stages of other stores that a campaign reads. `pins` holds their digests at submission."""
    groups = {}
    for stage in campaign.stages.values():
        for key, source in stage.inputs.items():
            if source.store is not None:
                with campaign.document.at("stages", stage.name, "inputs", key):
                    groups[source] = _outside(source, Store(campaign.folder.original(source.store)), store, pins or {})
    return groups


def _outside(source: Input, other: Store, own: Store, pins: Mapping[str, str]) -> Group:
    if other.path == own.path:
        raise InputError("That is this campaign's own store. Leave 'store' out.", ("store",))
    if (group := other.stage(source.stage)) is None:
        hint = suggestion(source.stage, other.attributes.get("stages", {}))
        raise InputError(f"{other.path} has no stage '{source.stage}'.{hint}", ("stage",))
    if cause := shortfall(source, group):
        raise InputError(f"{other.path}: {cause}.")
    expected = source.digest or pins.get(str(group.path))
    if expected and expected not in (digests := group.content_digests()):
        raise InputError(f"{group.path} has changed: its digest is {digests[0]}, and {expected} was pinned.")
    return group


def shortfall(source: Input, group: Group | None) -> str:
    """Says why an input cannot be read yet, and is empty if it can."""
    counts = np.bincount(group.status(), minlength=3) if group else None
    if counts is None or counts[PENDING]:
        return f"'{source.stage}' is not finished"
    if counts[FAILED] and not source.allow_failed:
        return f"'{source.stage}' has {counts[FAILED]:,} failed cases; retry them, or set allow_failed on the input"
    return ""


def ready_inputs(stage: Stage, current: Mapping[str, Group], outside: Mapping[Input, Group]) -> dict[str, Group] | str:
    """A stage's inputs by keyword, or else what it waits for."""
    for source in stage.inputs.values():
        if source.store is None and (cause := shortfall(source, current.get(source.stage))):
            return cause
    return {
        key: current[source.stage] if source.store is None else outside[source] for key, source in stage.inputs.items()
    }
