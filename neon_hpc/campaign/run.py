"""Running a campaign: bring the store up to date, then keep an executor busy until nothing is pending."""

import importlib.metadata
import logging
import platform
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Literal

from neon_hpc.campaign import submissions
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs
from neon_hpc.campaign.installing import Installer
from neon_hpc.campaign.progress import Progress, StageProgress
from neon_hpc.campaign.run_log import logging_to
from neon_hpc.campaign.sharing import JobScope, SharedStore
from neon_hpc.errors import DISK_FULL, RunError, lack_of_room
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.environment import stop_signals_handled
from neon_hpc.runtime.executor import Executor
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.work import Work
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED
from neon_hpc.store.lock import run_file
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
        job: The job that this run belongs to.
        pins: The digests that groups of other stores must have, by their paths.
        only_looks: Whether to compute nothing. The run then ends as 'interrupted' if any of its stages could start.
    """

    only: Collection[str] = ()
    retry_failed: bool = False
    first_retry: Callable[[str], bool] = lambda stage: True
    cluster: Cluster = field(default_factory=Cluster)
    job: JobScope | None = None
    pins: Mapping[str, str] = field(default_factory=dict)
    only_looks: bool = False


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
    with worded_faults(store):
        return _Run(campaign, store, options, listener).execute()


@contextmanager
def worded_faults(store: Store) -> Iterator[None]:
    """Turn what the system says of a failed write to a store into a RunError that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL:
            raise RunError(f"{lack_of_room(error.errno, store.path)} Results shown as done are safe.") from None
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
    """One start of a driver, from taking the store's lock to giving it back."""

    def __init__(self, campaign: Campaign, store: Store, options: RunOptions, listener: Listener | None) -> None:
        job = options.job
        self._campaign = campaign
        self._options = options
        self._listener = listener
        self._selected = {stage.name: stage for stage in campaign.selected(options.only)}
        self._lock = submissions.run_lock(store, job.place if job else None)
        self._shared = SharedStore(store.path, self._lock) if job and job.stages_beside else None
        self._store = self._shared or store
        self._outside = outside_inputs(campaign, store, options.pins)
        to_run = () if options.only_looks else self._selected
        self._stages = Installer(campaign, self._store, to_run, self._outside, self._retries)
        self._running: dict[str, Work] = {}
        self._perhaps_ready: list[str] = []  # the readers of stages that have ended, until they are looked at
        self._progress: dict[str, Progress] = {}
        self._computed: dict[str, int] = {}
        self._is_interrupted = False

    def execute(self) -> Outcome:
        if self._options.cluster.is_local and not self._options.only_looks:
            self._check_fits()
        with (
            self._lock if self._options.job else submissions.holding_alone(self._store, self._lock),
            logging_to(run_file(self._store, "run.log", self._lock.record["number"])),
            stop_signals_handled(self._interrupt),
            ExitStack() as stack,
        ):
            stack.callback(self._close_running_work)
            ready = self._update_store()
            if self._options.only_looks:
                return self._end_after_a_look()
            if ready and not self._is_interrupted:
                self._stages.check_blocked_stages()
                executor = self._start_executor(stack)
                with suppress(KeyboardInterrupt):  # from a case in this process that was broken off
                    self._drive(executor, ready)
            self._close_running_work()
            return self._end(self._end_state(), self._stages.blocked)

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True

    def _retries(self, name: str) -> bool:
        return self._options.retry_failed and self._options.first_retry(name)

    def _check_fits(self) -> None:
        cluster = self._options.cluster
        nodes, where = cluster.nodes()
        if not cluster.is_local and len(nodes) < cluster.node_count:
            return  # nodes that are late or lost are no fault of the campaign, and the executor waits for them
        for stage in self._selected.values():
            self._campaign.check_fits(stage, nodes, where, cluster.as_seen_by)

    def _update_store(self) -> list[Work]:
        """Do all that needs no worker, and give the work that can begin."""
        if self._shared is None:
            return self._update_whole_store()
        assert self._options.job
        with self._shared.turn():
            if self._shared.is_up_to_date:
                self._stages.make_way_for(self._options.job.stages_beside)
                return self._prepare(self._campaign.stages)
            ready = self._update_whole_store()
            self._shared.note_up_to_date()
            self._stages.make_way_for(self._options.job.stages_beside)
            return ready

    def _update_whole_store(self) -> list[Work]:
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
            cluster.check_sees(self._lock.path, self._lock.record["token"])
        return executor

    def _upcoming_requests(self) -> list[Request]:
        stages = (self._selected[name] for name in self._stages.blocked)
        return [request for stage in stages if stage.needs_workers for request in stage.requests]

    def _prepare(self, candidates: Iterable[str]) -> list[Work]:
        """Install those of these stages whose inputs are ready, and then their readers. Give the new work."""
        ready = []
        with self._shared.turn() if self._shared else nullcontext():
            for group, work in self._stages.prepare(candidates):
                ready.append(work)
                self._running[work.name] = work
                self._progress[work.name] = Progress(group.count, work)
                self._computed[work.name] = work.cases_left
                log.info("%s: %d of %d cases to compute", work.name, work.cases_left, group.count)
            self._lock.record["blocked"] = dict(self._stages.blocked)
            self._note_groups_being_written()
        return ready

    def _note_groups_being_written(self) -> None:
        self._lock.record["writing"] = [group for name in self._running for group in self._selected[name].groups]

    def _drive(self, executor: Executor, ready: list[Work]) -> None:
        while (self._running or self._perhaps_ready) and not self._is_interrupted:
            for work in ready:
                executor.add(work)
            ready = []
            finished = executor.step()
            for work in self._running.values():
                work.save()
            for work in finished:
                self._settle(work)
                self._perhaps_ready += self._stages.readers[work.name]
            # While another driver has its turn, this one's workers must still be fed.
            if self._perhaps_ready and not (self._shared and self._running and self._lock.turn.is_taken()):
                ready = self._prepare(self._perhaps_ready)
                self._perhaps_ready = []
            self._lock.check()
            self._is_interrupted |= self._lock.stop_requested
            self._show_progress()

    def _settle(self, work: Work) -> None:
        self._running.pop(work.name).close()
        self._note_groups_being_written()
        self._computed |= work.other_groups
        self._stages.settled[work.name] = Group(self._store.path / work.name)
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
        self._note_groups_being_written()

    def _end_state(self) -> EndState:
        settled = self._stages.settled
        started = [name for name in self._selected if name not in self._stages.blocked]
        if any(name not in settled for name in started) or self._perhaps_ready:
            return "interrupted"
        has_failures = any(FAILED in settled[name].status(verify=False) for name in started)
        return "failed" if has_failures or self._stages.blocked else "finished"

    def _hindrance(self, name: str) -> str:
        inputs = ready_inputs(self._selected[name], self._stages.settled, self._outside)
        return inputs if isinstance(inputs, str) else ""

    def _end_after_a_look(self) -> Outcome:
        hindrances = {name: self._hindrance(name) for name in self._selected}
        if all(hindrances.values()):
            self._lock.record["blocked"] = hindrances
            return self._end("failed", hindrances)
        self._lock.record["state"] = "interrupted"
        return Outcome("interrupted", {}, {}, self._lock.stop_requested)

    def _end(self, state: EndState, blocked: dict[str, str]) -> Outcome:
        self._lock.record["state"] = state
        log.info("The run ended: %s", state)
        return Outcome(state, self._computed, blocked, self._lock.stop_requested)
