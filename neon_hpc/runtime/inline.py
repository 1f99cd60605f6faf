"""Running cases in the calling process and thread, for debuggers, profilers and notebooks. It imports no Ray."""

import logging
import os
import pickle
import signal
import threading
import traceback
from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.compute import Compute
from neon_hpc.errors import RunError
from neon_hpc.runtime.case_loop import BatchEnded, CaseLoop, Message, RunMustStop, TaskStarted
from neon_hpc.runtime.environment import stop_signals_handled
from neon_hpc.runtime.executor import Executor
from neon_hpc.runtime.open_batch import OpenBatch
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.threads import threads_limited_to
from neon_hpc.runtime.work import BATCH_SECONDS, Work

log = logging.getLogger(__name__)

SAVE_SECONDS = 1.0  # between two savings while a case keeps the calling thread
UNMET_RESOURCES = (
    "Note: Without Ray, a stage runs in this one process whatever its ranks or workers, "
    "and no timeout or memory limit is enforced."
)


class InlineExecutor(Executor):
    """Runs one work after another, so that the tasks of two stages never share the process.

    Args:
        is_cancelled: Says whether another process has asked the run to stop. A long case is then broken off.
    """

    def __init__(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        self._is_cancelled = is_cancelled
        self._is_in_main_thread = threading.current_thread() is threading.main_thread()
        self._works: list[Work] = []
        self._workers: dict[Work, _InlineWorker] = {}  # one for each queue of the first work that has had cases
        self._has_noted_resources = False

    @override
    def add(self, work: Work) -> None:
        self._works.append(work)
        if not self._has_noted_resources and any(_needs_ray(queue.request) for queue in work.queues):
            log.warning(UNMET_RESOURCES)
            self._has_noted_resources = True

    @override
    def step(self) -> list[Work]:
        if not self._works:
            return []
        work = self._works[0]
        if not work.is_finished:
            self._run_batch(next(queue for queue in work.queues if queue.queued))
        if not work.is_finished:
            return []
        self._stop_workers()
        return [self._works.pop(0)]

    @override
    def close(self) -> None:
        self._stop_workers()

    def _run_batch(self, queue: Work) -> None:
        if queue not in self._workers:
            self._workers[queue] = _InlineWorker(queue, self._tend_run)
            self._workers[queue].start()
        self._workers[queue].run_batch()

    def _tend_run(self) -> None:
        """Do, from another thread, what the run cannot while a long case keeps its own."""
        for work in self._works:
            work.save()
        if self._is_cancelled() and self._is_in_main_thread:
            os.kill(os.getpid(), signal.SIGINT)

    def _stop_workers(self) -> None:
        while self._workers:
            _, worker = self._workers.popitem()
            worker.stop()


def _needs_ray(request: Request) -> bool:
    return request.ranks > 1 or request.workers > 1 or bool(request.timeout or request.memory)


class _InlineLoop(CaseLoop):
    """Leaving a debugger ends the run and fails no case, and tracebacks go to the run's log as a worker's do."""

    @override
    def _raise_if_beyond_the_loop(self, error: BaseException) -> None:
        if isinstance(error, BdbQuit):
            raise error

    @override
    def _handle_failed_start(self, error: BaseException) -> None:
        self._raise_if_beyond_the_loop(error)
        super()._handle_failed_start(error)

    @override
    def _show_traceback(self) -> None:
        log.info("%s", traceback.format_exc().rstrip())


class _InlineWorker:
    """The task of one queue. All that passes to and from it is pickled, as for a gang, so that nothing is shared."""

    def __init__(self, work: Work, tend_run: Callable[[], None]) -> None:
        self._work = work
        self._tend_run = tend_run
        self._messages: deque[bytes] = deque()
        self._is_interrupted = False
        self._cases_at_once = 1
        self._loop = _InlineLoop(pickle.loads(work.task), Compute(device=work.request.device), self._send)

    def start(self) -> None:
        with threads_limited_to(self._work.request.cpus), self._interruptible():
            self._loop.start()
        message: TaskStarted | RunMustStop = pickle.loads(self._messages.popleft())
        if isinstance(message, RunMustStop):
            raise RunError(f"Stage '{self._work.name}': {message.cause}")
        self._cases_at_once = message.cases_at_once

    def run_batch(self) -> None:
        assignment = self._work.assign(BATCH_SECONDS, workers=1, cases_at_once=self._cases_at_once)
        self._held: Array = assignment.numbers
        self._batch = OpenBatch(assignment.numbers)
        assignment = pickle.loads(pickle.dumps(assignment, pickle.HIGHEST_PROTOCOL))
        try:
            with _repeating(self._save_meanwhile), threads_limited_to(self._work.request.cpus), self._interruptible():
                self._loop.run(assignment)
        finally:
            self._messages.append(pickle.dumps(BatchEnded()))
            self._settle()

    def stop(self) -> None:
        try:
            self._loop.stop()
        except Exception as error:  # as in a gang, where the results stand whatever becomes of the process
            log.warning("%s: its task did not stop cleanly. %r", self._work.name, error)

    def _send(self, message: Message) -> None:
        if self._is_interrupted:  # the task has caught the interrupt, and what it gives cannot be trusted
            raise KeyboardInterrupt
        self._messages.append(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def _settle(self) -> None:
        """Hand the answers so far to the work."""
        while self._messages and self._batch.report.busy:
            self._batch.hear(pickle.loads(self._messages.popleft()))
        report = self._batch.take_report()
        self._held = self._work.settle(self._held, report)
        if report.fatal:
            raise RunError(f"Stage '{self._work.name}': {report.fatal}")

    def _save_meanwhile(self) -> None:
        """Keep a long case from holding back the results before it.

        Queues that feed one another compute as they are answered, so their answers wait for the calling thread.
        """
        if self._messages and len(self._work.queues) == 1:
            self._settle()
        self._tend_run()

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM break into the task. Elsewhere they must wait, as the store may be half written."""
        try:
            with stop_signals_handled(self._interrupt):
                yield
        except BdbQuit:
            raise KeyboardInterrupt from None

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._is_interrupted = True
        raise KeyboardInterrupt


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    """Have another thread do something every `SAVE_SECONDS`. An error ends that, and is raised on leaving."""
    has_left = threading.Event()
    errors: list[Exception] = []

    def repeat() -> None:
        try:
            while not has_left.wait(SAVE_SECONDS):
                action()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=repeat, name="saving", daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_left.set()
        thread.join()
    if errors:
        raise errors[0]
