"""What a run would do, and why. Nothing is written."""

from collections.abc import Collection
from typing import Any

import numpy as np

from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs
from neon_hpc.stages.stage import Stage
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, DONE, FAILED, PENDING, Layout, digest_of
from neon_hpc.store.reuse import Reuse, covers
from neon_hpc.store.root import Store

TIMED_CASES = 20_000


def plan(campaign: Campaign, store: Store, only: Collection[str] = (), *, retry_failed: bool = False) -> dict[str, Any]:
    outside, selected = outside_inputs(campaign, store), campaign.selected(only)
    current: dict[str, Group] = {}
    stages = {}
    for name, stage in campaign.stages.items():
        inputs = ready_inputs(stage, current, outside)
        if isinstance(inputs, str):
            entry = _entry(stage, np.array([stage.count, 0, 0]), f"its input {inputs}", stage.seconds, None)
        else:
            layout = stage.layout(store, inputs)
            reuse = store.reuse(name, layout, retry_failed=retry_failed and stage in selected)
            counts = np.bincount(reuse.status, minlength=3)
            if reuse.current and not counts[PENDING] and not reuse.transfers:
                current[name] = reuse.current
            reason = _reason(store.stage(name), layout, reuse) if counts[PENDING] else "up to date"
            case_bytes = (
                sum(v.case_bytes for v in (*reuse.variables.values(), *BOOKKEEPING.values()))
                if reuse.variables
                else None
            )
            entry = _entry(stage, counts, reason, _measured_seconds(reuse) or stage.seconds, case_bytes)
        if stage in selected:
            digests = {} if isinstance(inputs, str) else {key: group.content_digest() for key, group in inputs.items()}
            stages[name] = entry | {"inputs": digests}
    return {"campaign": campaign.name, "store": str(store.path), "stages": stages}


def _entry(stage: Stage, counts: Any, reason: str, seconds: float | None, case_bytes: int | None) -> dict[str, Any]:
    new, need = int(counts[PENDING]), stage.request.capacity
    return {
        "new": new,
        "cached": int(counts[DONE]),
        "failed": int(counts[FAILED]),
        "total": stage.count,
        "reason": reason,
        "core_hours": None
        if seconds is None and new
        else new * (seconds or 0) * need.cpus * stage.request.workers / 3600,
        "memory_bytes": round(need.memory) or None,
        "store_bytes": None if case_bytes is None else case_bytes * stage.count,
    }


def _reason(own: Group | None, layout: Layout, reuse: Reuse) -> str:
    if reuse.current:
        return "not finished yet"
    if own is None:
        return "new cases" if reuse.transfers else "never run"
    before, now = own.record["identity"], {part: digest_of(content) for part, content in layout.identity.items()}
    if changed := sorted(part for part in before.keys() | now.keys() if before.get(part) != now.get(part)):
        return f"changed: {', '.join(changed)}"
    return "new cases, or new content in a swept file" if covers(own, reuse.variables) else "other outputs are kept"


def _measured_seconds(reuse: Reuse) -> float | None:
    for group in filter(None, [reuse.current, *(transfer.donor for transfer in reuse.transfers)]):
        if len(done := np.flatnonzero(group.status() == DONE)[:TIMED_CASES]):
            return float(group.arrays["seconds"].read(done).mean())
    return None
