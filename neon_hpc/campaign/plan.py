"""What a run would do, and why. Nothing is written to the store."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.foresight import Foresight
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs, shortfall
from neon_hpc.errors import InputError
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.resources import Capacity
from neon_hpc.stages.base import Stage
from neon_hpc.store.donors import changed_files, covers
from neon_hpc.store.expected import NotYetKnownError
from neon_hpc.store.file_count import FOLDER_AND_METADATA, files_below, files_of_arrays
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, DONE, FAILED, PENDING, Layout, digest_of
from neon_hpc.store.rehearsal import RehearsedGroup
from neon_hpc.store.reuse import Reuse, is_current
from neon_hpc.store.root import Store

TIMED_CASES = 20_000
SMALLEST_MACHINE = Capacity(1, 0, 1e9)


class StagePlan(TypedDict):
    """What a run would do with one stage.

    Attributes:
        new: The cases that it would compute.
        cached: The cases that the store has results for.
        failed: The cases that have failed, and would not be tried again.
        total: All cases.
        reason: Why there are new cases, or 'up to date'.
        core_hours: The estimated cost of the new cases, or None where nothing tells yet.
        memory_bytes: What one worker is expected to need, or None if that is not known.
        store_bytes: The size of the finished stage before compression, or None if that is not known.
        store_files: The files and folders of the finished stage, as far as they are known.
        uncounted_files: Why it will have more than `store_files`, or None if all are counted.
        inputs: The digest of the content of each input, once all are finished.
        refused_here: Why `run` on this machine would refuse the stage, or None. A cluster may still hold it.
    """

    new: int
    cached: int
    failed: int
    total: int
    reason: str
    core_hours: float | None
    memory_bytes: int | None
    store_bytes: int | None
    store_files: int
    uncounted_files: str | None
    inputs: dict[str, str]
    refused_here: str | None


class Plan(TypedDict):
    """What a run would do.

    Attributes:
        campaign: The campaign's name.
        store: The path of its store.
        stages: The plan for each stage, in an order in which each follows its inputs.
        store_files: The sum of their `store_files`.
        notes: Sentences that name what the file gives and is not used.
    """

    campaign: str
    store: str
    stages: dict[str, StagePlan]
    store_files: int
    notes: list[str]


def plan(campaign: Campaign, store: Store, only: Collection[str] = (), *, retry_failed: bool = False) -> Plan:
    """Give the plan for all stages, or for those named in `only`, and refuse all that a run would refuse."""
    with tempfile.TemporaryDirectory(prefix="neon-plan-") as folder:
        planner = _Planner(campaign, store, only, Path(folder), retry_failed=retry_failed)
        plans = {name: planner.plan(stage) for name, stage in campaign.stages.items()}
    stages = {name: planned for name, planned in plans.items() if name in planner.selected}
    for name, planned in stages.items():
        planned["refused_here"] = _refusal_here(campaign, campaign.stages[name])
    files = sum(planned["store_files"] for planned in stages.values())
    return Plan(campaign=campaign.name, store=str(store.path), stages=stages, store_files=files, notes=campaign.notes)


class _Planner:
    """Plans stage after stage. One that a run would finish without workers is built in `folder`, for later ones."""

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

    def plan(self, stage: Stage) -> StagePlan:
        inputs = ready_inputs(stage, self._finished, self._outside)
        if isinstance(inputs, str):
            return self._plan_of_waiting(stage, inputs)
        return self._plan_of_ready(stage, inputs)

    def _plan_of_ready(self, stage: Stage, inputs: Mapping[str, Group]) -> StagePlan:
        layout = stage.recorded_layout(self._store, inputs)
        self._foresight.expect(stage.name, layout)
        retries = self._retry_failed and stage.name in self.selected and stage.needs_workers
        reuse = self._store.reuse(stage.name, layout, retry_failed=retries)
        group = self._group_once_installed(stage, layout, reuse)
        status = reuse.status.copy()
        if group:
            status[stage.to_do_again(group, retries)] = PENDING
        if group and (status.all() or not stage.needs_workers):
            self._finished[stage.name] = group
        elif stage.name in self.selected:
            self._to_compute.add(stage.name)
        counts = np.bincount(status, minlength=3)
        reason = _reason(self._store.stage(stage.name), layout, reuse) if counts[PENDING] else "up to date"
        planned = _stage_plan(stage, counts, reason, _measured_seconds(reuse) or stage.seconds)
        planned["store_bytes"] = _store_bytes(reuse)
        self._count_files(planned, stage, layout, reuse)
        planned["inputs"] = {key: source.content_digest() for key, source in inputs.items()}
        return planned

    def _plan_of_waiting(self, stage: Stage, cause: str) -> StagePlan:
        """Count all its cases as new, unless one of its inputs will not be ready in this run either."""
        is_selected = stage.name in self.selected
        layout = self._foresight.check(stage) if is_selected else None
        count = len(layout.cases) if layout else stage.count
        if hindrance := self._hindrance(stage):
            planned = _stage_plan(stage, np.zeros(3, int), f"cannot start: its input {hindrance}", stage.seconds)
            planned["total"] = count
        else:
            planned = _stage_plan(stage, np.array([count, 0, 0]), f"its input {cause}", stage.seconds)
            if is_selected:
                self._to_compute.add(stage.name)
        if layout:
            self._count_files(planned, stage, layout)
        return planned

    def _count_files(self, planned: StagePlan, stage: Stage, layout: Layout, reuse: Reuse | None = None) -> None:
        """Enter in a stage's plan how many files it will have."""
        variables = reuse.variables if reuse else layout.variables
        planned["store_files"] = files_of_arrays(layout, reuse)
        planned["uncounted_files"] = None
        try:
            if kept := stage.count_kept_files(layout, variables):
                planned["store_files"] += kept + FOLDER_AND_METADATA
        except NotYetKnownError:
            planned["uncounted_files"] = "the files that it keeps are known only from its results"
        if layout.open_ended and not variables and planned["new"]:
            planned["uncounted_files"] = "a function's outputs are known only from its first result"
        for name in stage.groups.keys() - {stage.name}:
            if group := self._store.stage(name):
                planned["store_files"] += files_below(group.path)
            if planned["new"] or not (group and reuse and reuse.current):
                planned["uncounted_files"] = f"the group '{name}' is made as it runs"

    def _hindrance(self, stage: Stage) -> str | None:
        """Say what is wrong with the first of a stage's inputs that this run will not mend."""
        for source in stage.inputs.values():
            stays_as_it_is = source.store is None and source.stage not in self._to_compute
            if stays_as_it_is and (cause := shortfall(source, self._finished.get(source.stage))):
                return cause
        return None

    def _group_once_installed(self, stage: Stage, layout: Layout, reuse: Reuse) -> Group | None:
        """Give the group as a run would install it, or None where that would tell no more than `reuse` does."""
        is_complete = bool(reuse.status.all())
        if reuse.current and not reuse.transfers and (stage.needs_workers or is_complete):
            return reuse.current
        is_read_later = stage.name in self._read_later
        if is_read_later and not stage.needs_workers:
            scratch = Store(self._folder / stage.name, must_exist=False)
            scratch.describe({})
            return stage.install(scratch, layout, retry_failed=False)
        may_lack_files = any(transfer.donor.file("").exists() for transfer in reuse.transfers)
        if may_lack_files or (is_read_later and is_complete):
            return RehearsedGroup(self._folder / stage.name, stage.name, layout, reuse, stage.derived)
        return None


def _refusal_here(campaign: Campaign, stage: Stage) -> str | None:
    if stage.fits([SMALLEST_MACHINE]):  # which spares looking for this machine's GPUs
        return None
    try:
        campaign.check_fits(stage, *Cluster().nodes())
    except InputError as error:
        return str(error)
    return None


def _stage_plan(stage: Stage, counts: Array, reason: str, seconds: float | None) -> StagePlan:
    """Give a plan from the number of cases in each state and the time of one, with no inputs and no size yet."""
    new = int(counts[PENDING])
    need = stage.request.capacity
    core_hours = new * (seconds or 0) * need.cpus * stage.request.workers / 3600
    return StagePlan(
        new=new,
        cached=int(counts[DONE]),
        failed=int(counts[FAILED]),
        total=int(counts.sum()),
        reason=reason,
        core_hours=None if seconds is None and new else core_hours,
        memory_bytes=round(need.memory) or None,
        store_bytes=None,
        store_files=0,
        uncounted_files="its outputs are known only once its inputs are",
        inputs={},
        refused_here=None,
    )


def _store_bytes(reuse: Reuse) -> int | None:
    if not reuse.variables:  # a function's outputs are known only from its results
        return None
    return len(reuse.status) * sum(
        variable.case_bytes for variable in (*reuse.variables.values(), *BOOKKEEPING.values())
    )


def _reason(stored: Group | None, layout: Layout, reuse: Reuse) -> str:
    """Say why a stage has new cases, given the group that the store has under its name."""
    if is_current(stored, layout):
        return "not finished yet"
    if stored is None:
        return "new cases" if reuse.transfers else "never run"
    if stored.family in layout.earlier_families:
        return "new cases, or results of an earlier release that may be wrong"
    before = stored.record["identity"]
    now = {part: digest_of(content) for part, content in layout.identity.items()}
    changed_parts = sorted(part for part in before.keys() | now.keys() if before.get(part) != now.get(part))
    if changed := changed_parts or changed_files(stored, layout):
        return f"changed: {', '.join(changed)}"
    return "new cases, or new content in a swept file" if covers(stored, reuse.variables) else "other outputs are kept"


def _measured_seconds(reuse: Reuse) -> float | None:
    """Give the mean time of the done cases in the first group that has any."""
    for group in filter(None, [reuse.current, *(transfer.donor for transfer in reuse.transfers)]):
        done = np.flatnonzero(group.status() == DONE)[:TIMED_CASES]
        if len(done):
            return float(group.arrays["seconds"].read(done).mean())
    return None
