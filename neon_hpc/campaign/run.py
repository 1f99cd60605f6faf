"""Running a campaign: bring the store up to date, then keep the cluster busy until nothing is pending."""

import heapq
import importlib.metadata
import logging
import platform
import signal
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from neon_hpc.campaign import submissions
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.foresight import Foresight
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs
from neon_hpc.campaign.progress import Progress
from neon_hpc.errors import DISK_FULL, RunError
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.work import Work
from neon_hpc.stages.base import Stage
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, Layout
from neon_hpc.store.lock import RunLock
from neon_hpc.store.reuse import is_current
from neon_hpc.store.root import Store

log = logging.getLogger(__name__)

RECORDED_PACKAGES = ("neon-hpc", "numpy", "scipy", "zarr", "ray", "petsc4py", "mpi4py", "torch", "refractiveindex")
MAX_LOG_BYTES = 20_000_000

Listener = Callable[[dict[str, dict[str, Any]]], None]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    only: Collection[str] = ()
    retry_failed: bool = False
    first_retry: Callable[[str], bool] = lambda stage: True  # asked once, when a stage is about to be retried
    cluster: Cluster = field(default_factory=Cluster)
    job: str | None = None  # the submission that this run belongs to
    pins: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """`state` is 'finished', 'failed' (some cases did, or a stage could not start) or 'interrupted'."""

    state: str
    computed: dict[str, int]
    blocked: dict[str, str]
    was_cancelled: bool


def run(campaign: Campaign, store: Store, options: RunOptions, listener: Listener | None = None) -> Outcome:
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
    versions = {"python": platform.python_version()}
    for package in RECORDED_PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    store.describe({"campaign": campaign.resolved, "stages": campaign.groups, "versions": versions})


class _Run:
    def __init__(self, campaign: Campaign, store: Store, options: RunOptions, listener: Listener | None) -> None:
        self.campaign, self.store, self.options, self.listener = campaign, store, options, listener
        self.selected = {stage.name: stage for stage in campaign.selected(options.only)}
        self.outside = outside_inputs(campaign, store, options.pins)
        self.lock = RunLock(store, options.job, lambda record: submissions.has_ended(store, record, options.job))
        self.layouts: dict[str, Layout] = {}  # of the stages that have been installed
        self.settled: dict[str, Group] = {}  # stages that this run will not change any more
        self.blocked: dict[str, str] = {}
        self.running: dict[str, Work] = {}
        self.progress: dict[str, Progress] = {}
        self.computed: dict[str, int] = {}
        self.interrupted = False
        self._withdrawn: set[str] = set()
        self._places = {name: place for place, name in enumerate(campaign.stages)}
        self._readers: dict[str, list[str]] = {name: [] for name in campaign.stages}
        for name, stage in campaign.stages.items():
            for source in stage.own_store_inputs:
                self._readers[source].append(name)

    def execute(self) -> Outcome:
        cluster = self.options.cluster
        if cluster.is_local:
            self._check_fits()
        if self.options.job is None:
            submissions.refuse_if_active(self.store)
        with self.lock, self._logging(), self._catching_signals(), ExitStack() as stack:
            stack.callback(self._close_all)
            if not self.store.attributes:
                describe(self.campaign, self.store)
            self.store.keep_only(self.campaign.groups)
            ready = self._prepare(self.campaign.stages)
            describe(self.campaign, self.store)
            if ready and not self.interrupted:
                self._check_waiting_stages()
                scheduler = stack.enter_context(cluster.executor(lambda: self.lock.stop_requested))
                if not cluster.is_local:
                    self._check_fits()
                    cluster.check_sees(self.store.run_folder / "run.json", self.lock.record["token"])
                with suppress(KeyboardInterrupt):
                    self._drive(scheduler, ready)
            self._close_all()
            outcome = Outcome(self._state(), self.computed, self.blocked, self.lock.stop_requested)
            self.lock.record["state"] = outcome.state
            log.info("The run ended: %s", outcome.state)
        return outcome

    def _check_fits(self) -> None:
        nodes, where = self.options.cluster.nodes()
        for stage in self.selected.values():
            self.campaign.check_fits(stage, self.options.cluster.as_seen_by(stage.request, nodes), where)

    def _prepare(self, candidates: Iterable[str]) -> list[Work]:
        """Install those of these stages whose inputs are ready, and then of theirs. Gives the work that this opens."""
        ready = []
        queue = [(self._places[name], name) for name in candidates]
        heapq.heapify(queue)
        while queue:
            name = heapq.heappop(queue)[1]
            if name in self.layouts:
                continue
            stage = self.campaign.stages[name]
            inputs = ready_inputs(stage, self.settled, self.outside)
            if isinstance(inputs, str):
                self._withdraw([name])
                self.blocked |= {name: inputs} if name in self.selected else {}
                continue
            self.blocked.pop(name, None)
            if work := self._install(stage, inputs):
                ready.append(work)
                continue
            for reader in self._readers[name]:
                heapq.heappush(queue, (self._places[reader], reader))
        self.lock.record["blocked"] = dict(self.blocked)
        return ready

    def _install(self, stage: Stage, inputs: Mapping[str, Group]) -> Work | None:
        name, is_selected = stage.name, stage.name in self.selected
        layout = self.layouts[name] = stage.recorded_layout(self.store, inputs)
        if not is_current(self.store.stage(name), layout):
            self._withdraw(self._readers[name])
        retry = self.options.retry_failed and is_selected and self.options.first_retry(name)
        group = stage.install(self.store, layout, retry_failed=retry)
        if not is_selected or group.status(verify=False).all():
            self.settled[name] = group
            return None
        work = self.running[name] = stage.work(self.store, group, layout, inputs)
        self.progress[name], self.computed[name] = Progress(group.count, work), work.cases_left
        log.info("%s: %d of %d cases to compute", name, work.cases_left, group.count)
        return work

    def _withdraw(self, names: Iterable[str]) -> None:
        """Sets aside stages whose inputs are being replaced, and all that read them, before the inputs change.

        So however the run ends, none is shown as done. What is still right comes back when it is installed.
        """
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in self._withdrawn:
                self._withdrawn.add(name)
                self.store.set_aside(name, with_failures=True)
                waiting += self._readers[name]

    def _check_waiting_stages(self) -> None:
        foresight = Foresight(self.store, self.settled, self.outside)
        for name, layout in self.layouts.items():
            foresight.expect(name, layout)
        for name, stage in self.campaign.stages.items():
            if name in self.blocked:
                foresight.check(stage)

    def _drive(self, scheduler: Any, ready: list[Work]) -> None:
        while self.running and not self.interrupted:
            for work in ready:
                scheduler.add(work)
            finished = scheduler.step()
            for work in self.running.values():
                work.save()
            for work in finished:
                self.running.pop(work.name).close()
                self.computed |= work.other_groups
                self.settled[work.name] = Group(self.store.path / work.name)
                log.info("%s: finished, with %d new failures", work.name, work.failed)
            ready = self._prepare(reader for work in finished for reader in self._readers[work.name])
            self.lock.check()
            self.interrupted |= self.lock.stop_requested
            self.lock.record["progress"] = snapshot = {
                name: progress.snapshot() for name, progress in self.progress.items()
            }
            if self.listener:
                self.listener(snapshot)

    def _close_all(self) -> None:
        with ExitStack() as stack:
            for name, work in self.running.items():
                self.computed |= {name: self.computed[name] - work.cases_left, **work.other_groups}
                stack.callback(work.close)
            self.running = {}

    def _state(self) -> str:
        groups = [self.settled.get(name) for name in self.selected if name not in self.blocked]
        if None in groups:
            return "interrupted"
        has_failures = any((group.status(verify=False) == FAILED).any() for group in groups if group)
        return "failed" if has_failures or self.blocked else "finished"

    @contextmanager
    def _logging(self) -> Iterator[None]:
        from logging.handlers import RotatingFileHandler

        handler = RotatingFileHandler(
            self.store.run_folder / "run.log", maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8"
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        handler.handleError = lambda record: None  # type: ignore[method-assign] # the store reports a full disk
        logger = logging.getLogger("neon_hpc")
        logger.setLevel(logging.INFO)
        terminal = logging.StreamHandler()
        terminal.addFilter(lambda record: record.getMessage().startswith("Note: "))
        if not logger.hasHandlers():
            logger.addHandler(terminal)
        logger.addHandler(handler)
        try:
            yield
        except Exception as error:
            log.info("The run stopped: %s", error)
            raise
        finally:
            logger.removeHandler(terminal)
            logger.removeHandler(handler)
            with suppress(OSError):
                handler.close()

    def _catching_signals(self) -> AbstractContextManager[Any]:
        """Ctrl-C and SIGTERM end the run at the next step, with all that has finished stored."""
        stack = ExitStack()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, self._interrupt))
        return stack

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
