"""Running a campaign: bring the store up to date, then keep an executor busy until nothing is pending."""

import heapq
import importlib.metadata
import logging
import platform
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Literal

from neon_hpc.campaign import submissions
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.foresight import Foresight
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs
from neon_hpc.campaign.progress import Progress, StageProgress
from neon_hpc.campaign.run_log import logging_to
from neon_hpc.errors import DISK_FULL, RunError
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.environment import stop_signals_handled
from neon_hpc.runtime.executor import Executor
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.work import Work
from neon_hpc.stages.base import Stage
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, Layout
from neon_hpc.store.lock import RunLock
from neon_hpc.store.reuse import is_current
from neon_hpc.store.root import Store

log = logging.getLogger(__name__)

RECORDED_PACKAGES = ("neon-hpc", "numpy", "scipy", "zarr", "ray", "petsc4py", "mpi4py", "torch", "refractiveindex")

Listener = Callable[[dict[str, StageProgress]], None]
EndState = Literal["finished", "failed", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a run computes, and where.

    Attributes:
        only: The stages to compute. With none, all are.
        retry_failed: Whether failed cases are tried again.
        first_retry: Asked once with a stage's name, when it is about to be retried. False leaves its failures.
        cluster: Where cases are computed.
        job: The name of the submission that this run belongs to.
        pins: The digests that groups of other stores must have, by their paths.
    """

    only: Collection[str] = ()
    retry_failed: bool = False
    first_retry: Callable[[str], bool] = lambda stage: True
    cluster: Cluster = field(default_factory=Cluster)
    job: str | None = None
    pins: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """How a run ended.

    Attributes:
        state: 'finished', 'failed' (some cases did, or a stage could not start) or 'interrupted'.
        computed: The number of cases that it computed for each group.
        blocked: Why each stage that could not start did not.
        was_cancelled: Whether another process asked it to stop.
    """

    state: EndState
    computed: dict[str, int]
    blocked: dict[str, str]
    was_cancelled: bool


def run(campaign: Campaign, store: Store, options: RunOptions, listener: Listener | None = None) -> Outcome:
    """Compute what a store lacks. Ctrl-C and SIGTERM end the run with all that has finished stored.

    Args:
        campaign: What to compute.
        store: Where the results go. It need not exist yet.
        options: Which stages to compute, and where.
        listener: Called several times a second with the progress of each stage that has had work.

    Raises:
        InputError: The store is in use, or the campaign cannot run here.
        RunError: Something other than a case has failed, such as the disk or Ray.
    """
    try:
        return _Run(campaign, store, options, listener).execute()
    except OSError as error:
        if error.errno in DISK_FULL:
            raise RunError(
                f"The disk that holds {store.path} is full. Results shown as done are safe: "
                "free some space and run again."
            ) from None
        if isinstance(error, PermissionError) or error.filename:
            raise RunError(f"{error.filename}: {error.strerror}.") from None
        raise


def describe(campaign: Campaign, store: Store) -> None:
    """Record in a store the campaign as resolved, its groups, and the versions of what computes them."""
    versions = {"python": platform.python_version()}
    for package in RECORDED_PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    store.describe({"campaign": campaign.resolved, "stages": campaign.groups, "versions": versions})


class _Run:
    """A stage is blocked until its inputs are settled, is then installed, runs if cases are pending, and is settled."""

    def __init__(self, campaign: Campaign, store: Store, options: RunOptions, listener: Listener | None) -> None:
        self._campaign = campaign
        self._store = store
        self._options = options
        self._listener = listener
        self._selected = {stage.name: stage for stage in campaign.selected(options.only)}
        self._outside = outside_inputs(campaign, store, options.pins)
        self._lock = RunLock(store, options.job, lambda record: submissions.has_ended(store, record, options.job))
        self._blocked: dict[str, str] = {}
        self._installed: dict[str, Layout] = {}
        self._running: dict[str, Work] = {}
        self._settled: dict[str, Group] = {}
        self._withdrawn: set[str] = set()
        self._progress: dict[str, Progress] = {}
        self._computed: dict[str, int] = {}
        self._is_interrupted = False
        self._places = {name: place for place, name in enumerate(campaign.stages)}
        self._readers: dict[str, list[str]] = {name: [] for name in campaign.stages}
        for name, stage in campaign.stages.items():
            for source in stage.own_store_inputs:
                self._readers[source].append(name)

    def execute(self) -> Outcome:
        if self._options.cluster.is_local:
            self._check_fits()
        if self._options.job is None:
            submissions.refuse_if_active(self._store)
        with (
            self._lock,
            logging_to(self._store.run_folder / "run.log"),
            stop_signals_handled(self._interrupt),
            ExitStack() as stack,
        ):
            stack.callback(self._close_running_work)
            ready = self._update_store()
            if ready and not self._is_interrupted:
                self._check_blocked_stages()
                executor = self._start_executor(stack)
                with suppress(KeyboardInterrupt):  # from a case in this process that was broken off
                    self._drive(executor, ready)
            self._close_running_work()
            outcome = Outcome(self._end_state(), self._computed, self._blocked, self._lock.stop_requested)
            self._lock.record["state"] = outcome.state
            log.info("The run ended: %s", outcome.state)
        return outcome

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True

    def _check_fits(self) -> None:
        cluster = self._options.cluster
        nodes, where = cluster.nodes()
        for stage in self._selected.values():
            self._campaign.check_fits(stage, cluster.as_seen_by(stage.request, nodes), where)

    def _check_blocked_stages(self) -> None:
        """Refuse now, as far as can be foreseen, what a stage would refuse once its inputs have been computed."""
        foresight = Foresight(self._store, self._settled, self._outside)
        for name, layout in self._installed.items():
            foresight.expect(name, layout)
        for name, stage in self._campaign.stages.items():
            if name in self._blocked:
                foresight.check(stage)

    def _update_store(self) -> list[Work]:
        """Do all that needs no worker, and give the work that can begin."""
        if not self._store.attributes:
            describe(self._campaign, self._store)
        self._store.keep_only(self._campaign.groups)
        ready = self._prepare(self._campaign.stages)
        describe(self._campaign, self._store)
        return ready

    def _start_executor(self, stack: ExitStack) -> Executor:
        cluster = self._options.cluster
        executor = stack.enter_context(cluster.executor(lambda: self._lock.stop_requested, self._upcoming_requests))
        if not cluster.is_local:
            self._check_fits()
            cluster.check_sees(self._store.run_folder / "run.json", self._lock.record["token"])
        return executor

    def _upcoming_requests(self) -> list[Request]:
        stages = (self._selected[name] for name in self._blocked)
        return [stage.request for stage in stages if stage.needs_workers]

    def _prepare(self, candidates: Iterable[str]) -> list[Work]:
        """Install those of these stages whose inputs are ready, and then their readers. Give the new work."""
        ready = []
        in_file_order = [(self._places[name], name) for name in candidates]
        heapq.heapify(in_file_order)
        while in_file_order:
            _, name = heapq.heappop(in_file_order)
            if name in self._installed:
                continue
            stage = self._campaign.stages[name]
            inputs = ready_inputs(stage, self._settled, self._outside)
            if isinstance(inputs, str):
                self._block(name, cause=inputs)
            elif work := self._install(stage, inputs):
                ready.append(work)
            else:
                for reader in self._readers[name]:
                    heapq.heappush(in_file_order, (self._places[reader], reader))
        self._lock.record["blocked"] = dict(self._blocked)
        return ready

    def _block(self, name: str, cause: str) -> None:
        self._withdraw([name])
        if name in self._selected:
            self._blocked[name] = cause

    def _install(self, stage: Stage, inputs: Mapping[str, Group]) -> Work | None:
        """Bring a stage's group up to date, and give its work unless that settles it."""
        name = stage.name
        is_selected = name in self._selected
        self._blocked.pop(name, None)
        layout = stage.recorded_layout(self._store, inputs)
        self._installed[name] = layout
        if not is_current(self._store.stage(name), layout):
            self._withdraw(self._readers[name])
        retry = self._options.retry_failed and is_selected and self._options.first_retry(name)
        group = stage.install(self._store, layout, retry_failed=retry)
        if not is_selected or group.status(verify=False).all():
            self._settled[name] = group
            return None
        work = stage.work(self._store, group, layout, inputs)
        self._running[name] = work
        self._progress[name] = Progress(group.count, work)
        self._computed[name] = work.cases_left
        log.info("%s: %d of %d cases to compute", name, work.cases_left, group.count)
        return work

    def _withdraw(self, names: Iterable[str]) -> None:
        """Set aside stages whose inputs are being replaced, and all that read them, before the inputs change.

        So however the run ends, none is shown as done. What is still right comes back when it is installed.
        """
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in self._withdrawn:
                self._withdrawn.add(name)
                self._store.set_aside(name, with_failures=True)
                waiting += self._readers[name]

    def _drive(self, executor: Executor, ready: list[Work]) -> None:
        while self._running and not self._is_interrupted:
            for work in ready:
                executor.add(work)
            finished = executor.step()
            for work in self._running.values():
                work.save()
            for work in finished:
                self._settle(work)
            ready = self._prepare(reader for work in finished for reader in self._readers[work.name])
            self._lock.check()
            self._is_interrupted |= self._lock.stop_requested
            self._show_progress()

    def _settle(self, work: Work) -> None:
        self._running.pop(work.name).close()
        self._computed |= work.other_groups
        self._settled[work.name] = Group(self._store.path / work.name)
        log.info("%s: finished, with %d new failures", work.name, work.failed)

    def _show_progress(self) -> None:
        snapshots = {name: progress.snapshot() for name, progress in self._progress.items()}
        self._lock.record["progress"] = snapshots
        if self._listener:
            self._listener(snapshots)

    def _close_running_work(self) -> None:
        """Store what unfinished work has computed. An error in one keeps none of the others from being closed."""
        with ExitStack() as stack:
            for name, work in self._running.items():
                self._computed[name] -= work.cases_left
                self._computed |= work.other_groups
                stack.callback(work.close)
            self._running = {}

    def _end_state(self) -> EndState:
        started = [name for name in self._selected if name not in self._blocked]
        if any(name not in self._settled for name in started):
            return "interrupted"
        has_failures = any(FAILED in self._settled[name].status(verify=False) for name in started)
        return "failed" if has_failures or self._blocked else "finished"
