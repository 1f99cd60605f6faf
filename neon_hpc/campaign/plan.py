"""What a run would do, and why. Nothing is written to the store."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.foresight import Foresight
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs, shortfall
from neon_hpc.errors import InputError
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.resources import Capacity
from neon_hpc.stages.base import Stage
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, DONE, FAILED, PENDING, Layout, digest_of
from neon_hpc.store.reuse import Reuse, changed_files, covers, rehearse
from neon_hpc.store.root import Store

TIMED_CASES = 20_000
ANY_MACHINE = Capacity(1, 0, 1e9)


def plan(campaign: Campaign, store: Store, only: Collection[str] = (), *, retry_failed: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="neon-plan-") as folder:
        planner = _Planner(campaign, store, only, Path(folder), retry_failed=retry_failed)
        entries = {name: planner.entry(stage) for name, stage in campaign.stages.items()}
    stages = {
        name: entry | {"refused_here": _refusal_here(campaign, campaign.stages[name])}
        for name, entry in entries.items()
        if name in planner.selected
    }
    return {"campaign": campaign.name, "store": str(store.path), "stages": stages, "notes": campaign.notes}


class _Planner:
    """A stage that a run would finish without workers is built in `folder`, where later stages can read it."""

    def __init__(
        self, campaign: Campaign, store: Store, only: Collection[str], folder: Path, *, retry_failed: bool
    ) -> None:
        self.selected = {stage.name for stage in campaign.selected(only)}
        self._store = store
        self._folder = folder
        self._retry_failed = retry_failed
        self._outside = outside_inputs(campaign, store)
        self._finished: dict[str, Group] = {}
        self._to_compute: set[str] = set()
        self._read_later = {source for stage in campaign.stages.values() for source in stage.own_store_inputs}
        self._foresight = Foresight(store, self._finished, self._outside)

    def entry(self, stage: Stage) -> dict[str, Any]:
        inputs = ready_inputs(stage, self._finished, self._outside)
        if isinstance(inputs, str):
            return self._waiting_entry(stage, inputs)
        layout = stage.layout(self._store, inputs)
        self._foresight.expect(stage.name, layout)
        retries = self._retry_failed and stage.name in self.selected and stage.needs_workers
        reuse = self._store.reuse(stage.name, layout, retry_failed=retries)
        group = self._group_once_installed(stage, layout, reuse)
        status = reuse.status.copy()
        if group:
            status[stage.to_do_again(group, retries)] = PENDING
        if group and (status.all() or not stage.needs_workers):
            self._finished[stage.name] = group
        else:
            self._to_compute |= {stage.name} & self.selected
        counts = np.bincount(status, minlength=3)
        reason = _reason(self._store.stage(stage.name), layout, reuse) if counts[PENDING] else "up to date"
        case_bytes = sum(variable.case_bytes for variable in (*reuse.variables.values(), *BOOKKEEPING.values()))
        seconds = _measured_seconds(reuse) or stage.seconds
        entry = _entry(stage, counts, reason, seconds, case_bytes if reuse.variables else None)
        return entry | {"inputs": {key: source.content_digest() for key, source in inputs.items()}}

    def _waiting_entry(self, stage: Stage, cause: str) -> dict[str, Any]:
        """All its cases are new, unless one of its inputs will not be ready in this run either."""
        layout = self._foresight.check(stage) if stage.name in self.selected else None
        count = len(layout.cases) if layout else stage.count
        hindrances = [
            shortfall(source, self._finished.get(source.stage))
            for source in stage.inputs.values()
            if source.store is None and source.stage not in self._to_compute
        ]
        if hindrance := next(filter(None, hindrances), None):
            entry = _entry(stage, np.zeros(3, int), f"cannot start: its input {hindrance}", stage.seconds, None)
        else:
            entry = _entry(stage, np.array([count, 0, 0]), f"its input {cause}", stage.seconds, None)
            self._to_compute |= {stage.name} & self.selected
        return entry | {"total": count, "inputs": {}}

    def _group_once_installed(self, stage: Stage, layout: Layout, reuse: Reuse) -> Group | None:
        """Gives None where nothing more could be learnt from the group than `reuse` tells."""
        if reuse.current and not reuse.transfers and (stage.needs_workers or reuse.status.all()):
            return reuse.current
        is_read_later = stage.name in self._read_later
        if is_read_later and not stage.needs_workers:
            scratch = Store(self._folder / stage.name, must_exist=False)
            scratch.describe({})
            return stage.install(scratch, layout, retry_failed=False)
        may_lack_files = any(transfer.donor.file("").exists() for transfer in reuse.transfers)
        if may_lack_files or (is_read_later and reuse.status.all()):
            return rehearse(self._folder / stage.name, stage.name, layout, reuse, stage.derived)
        return None


def _refusal_here(campaign: Campaign, stage: Stage) -> str | None:
    """Says why `run` on this machine would refuse a stage. It is no error, as the plan may be for a cluster."""
    if stage.request.fits([ANY_MACHINE]):  # which spares asking Ray, whose import is slow
        return None
    try:
        campaign.check_fits(stage, *Cluster().nodes())
    except InputError as error:
        return str(error)
    return None


def _entry(stage: Stage, counts: Array, reason: str, seconds: float | None, case_bytes: int | None) -> dict[str, Any]:
    new, total, need = int(counts[PENDING]), int(counts.sum()), stage.request.capacity
    return {
        "new": new,
        "cached": int(counts[DONE]),
        "failed": int(counts[FAILED]),
        "total": total,
        "reason": reason,
        "core_hours": None
        if seconds is None and new
        else new * (seconds or 0) * need.cpus * stage.request.workers / 3600,
        "memory_bytes": round(need.memory) or None,
        "store_bytes": None if case_bytes is None else case_bytes * total,
    }


def _reason(stored: Group | None, layout: Layout, reuse: Reuse) -> str:
    if reuse.current:
        return "not finished yet"
    if stored is None:
        return "new cases" if reuse.transfers else "never run"
    if stored.family in layout.earlier_families:
        return "new cases, or results of an earlier release that may be wrong"
    before, now = stored.record["identity"], {part: digest_of(content) for part, content in layout.identity.items()}
    changed = sorted(part for part in before.keys() | now.keys() if before.get(part) != now.get(part))
    if changed := changed or changed_files(stored, layout):
        return f"changed: {', '.join(changed)}"
    return "new cases, or new content in a swept file" if covers(stored, reuse.variables) else "other outputs are kept"


def _measured_seconds(reuse: Reuse) -> float | None:
    for group in filter(None, [reuse.current, *(transfer.donor for transfer in reuse.transfers)]):
        if len(done := np.flatnonzero(group.status() == DONE)[:TIMED_CASES]):
            return float(group.arrays["seconds"].read(done).mean())
    return None
