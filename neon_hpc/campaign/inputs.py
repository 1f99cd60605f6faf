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
    """Give the stages of other stores that a campaign reads. `pins` holds their digests at submission, by path."""
    groups = {}
    for stage in campaign.stages.values():
        for key, source in stage.inputs.items():
            if source.store is None:
                continue
            with stage.entry.at("inputs", key):
                other = Store(campaign.folder.original(source.store))
                if other.path == store.path:
                    raise InputError("That is this campaign's own store. Leave 'store' out.", ("store",))
                groups[source] = _finished_group(source, other, pins or {})
    return groups


def _finished_group(source: Input, store: Store, pins: Mapping[str, str]) -> Group:
    group = store.stage(source.stage)
    if group is None:
        hint = suggestion(source.stage, store.attributes.get("stages", {}))
        raise InputError(f"{store.path} has no stage '{source.stage}'.{hint}", ("stage",))
    if cause := shortfall(source, group):
        raise InputError(f"{store.path}: {cause}.")
    if expected := source.digest or pins.get(str(group.path)):
        digests = group.content_digests()
        if expected not in digests:
            raise InputError(f"{group.path} has changed: its digest is {digests[0]}, and {expected} was pinned.")
    return group


def shortfall(source: Input, group: Group | None) -> str:
    """Say why an input cannot be read yet, or give '' if it can."""
    counts = np.bincount(group.status(), minlength=3) if group else None
    if counts is None or counts[PENDING]:
        return f"'{source.stage}' is not finished"
    if counts[FAILED] and not source.allow_failed:
        return f"'{source.stage}' has {counts[FAILED]:,} failed cases; retry them, or set allow_failed on the input"
    return ""


def ready_inputs(stage: Stage, current: Mapping[str, Group], outside: Mapping[Input, Group]) -> dict[str, Group] | str:
    """Give a stage's inputs by their keys, or else say what it waits for."""
    groups = {}
    for key, source in stage.inputs.items():
        if source.store is not None:
            groups[key] = outside[source]
        elif cause := shortfall(source, current.get(source.stage)):
            return cause
        else:
            groups[key] = current[source.stage]
    return groups
