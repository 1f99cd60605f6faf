"""Running a campaign: bring the store up to date, then keep the cluster busy until nothing is pending."""

import importlib.metadata
import logging
import platform
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from neon_hpc.campaign import submissions
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.inputs import outside_inputs, ready_inputs
from neon_hpc.campaign.progress import Progress
from neon_hpc.errors import RunError
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.member import DISK_FULL
from neon_hpc.runtime.work import Work
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, PENDING
from neon_hpc.store.lock import RunLock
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
        self.selected = campaign.selected(options.only)
        self.outside = outside_inputs(campaign, store, options.pins)
        self.lock = RunLock(store, options.job, lambda record: submissions.has_ended(store, record, options.job))
        self.installed: set[str] = set()
        self.settled: dict[str, Group] = {}  # stages that this run will not change any more
        self.blocked: dict[str, str] = {}
        self.running: dict[str, Work] = {}
        self.progress: dict[str, Progress] = {}
        self.computed: dict[str, int] = {}
        self.interrupted = False

    def execute(self) -> Outcome:
        cluster = self.options.cluster
        if cluster.starts_ray:
            self._check_fits()
        if self.options.job is None:
            submissions.refuse_if_active(self.store)
        with self.lock, self._logging(), self._catching_signals(), ExitStack() as stack:
            stack.callback(self._close_all)
            if not self.store.attributes:
                describe(self.campaign, self.store)
            self.store.keep_only(self.campaign.groups)
            ready = self._prepare()
            describe(self.campaign, self.store)
            if ready and not self.interrupted:
                scheduler = stack.enter_context(cluster.scheduler())
                if not cluster.starts_ray:
                    self._check_fits()
                    cluster.check_sees(self.store.run_folder / "run.json", self.lock.record["token"])
                self._drive(scheduler, ready)
            self._close_all()
            outcome = Outcome(self._state(), self.computed, self.blocked, self.lock.stop_requested)
            self.lock.record["state"] = outcome.state
            log.info("The run ended: %s", outcome.state)
        return outcome

    def _check_fits(self) -> None:
        nodes, where = self.options.cluster.nodes()
        for stage in self.selected:
            self.campaign.check_fits(stage, nodes, where)

    def _prepare(self) -> list[Work]:
        """Install every stage whose inputs are ready. Gives the work that has become possible."""
        ready = []
        for name, stage in self.campaign.stages.items():
            if name in self.installed:
                continue
            inputs = ready_inputs(stage, self.settled, self.outside)
            if isinstance(inputs, str):
                self.store.set_aside(name)  # what it holds came from inputs that are being replaced
                if stage in self.selected:
                    self.blocked[name] = inputs
                continue
            self.blocked.pop(name, None)
            self.installed.add(name)
            layout = stage.layout(self.store, inputs)
            retry = self.options.retry_failed and stage in self.selected and self.options.first_retry(name)
            group = stage.install(self.store, layout, retry_failed=retry)
            if stage in self.selected and (group.status(verify=False) == PENDING).any():
                work = self.running[name] = stage.work(self.store, group, layout, inputs)
                self.progress[name], self.computed[name] = Progress(group.count, work), work.cases_left
                log.info("%s: %d of %d cases to compute", name, work.cases_left, group.count)
                ready.append(work)
            else:
                self.settled[name] = group
        self.lock.record["blocked"] = dict(self.blocked)
        return ready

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
            ready = self._prepare() if finished else []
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
        groups = [self.settled.get(stage.name) for stage in self.selected if stage.name not in self.blocked]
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
        logger.addHandler(handler)
        try:
            yield
        except Exception as error:
            log.info("The run stopped: %s", error)
            raise
        finally:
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
