"""The Ray actor. It feeds batches to its gang, watches time and memory, and hands results back in columns."""

import queue
import time
from collections import defaultdict, deque
from typing import Any

import numpy as np

from neon_hpc.runtime.gang import Gang
from neon_hpc.runtime.member import END, FAILURE, FATAL, READY, RESULT
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, WorkerReport

WATCH_SECONDS = 0.1
MAX_FAILED_STARTS = 5
MAX_REPORT_BYTES = 20_000_000


class Worker:
    """It may serve several tasks in turn. Each keeps its gang, so that changing between them costs nothing."""

    def __init__(self, roles: list[tuple[bytes, Request]], first: int) -> None:
        self._runners = [_Runner(*role) for role in roles]
        self.switch(first)

    def switch(self, role: int) -> None:
        self._runner = self._runners[role]

    def start(self) -> WorkerReport:
        return self._runner.start()

    def work(self, batch: Assignment | None) -> WorkerReport:
        return self._runner.work(batch)

    def close(self) -> None:
        for runner in self._runners:
            runner.close()


class _Runner:
    def __init__(self, task: bytes, request: Request) -> None:
        self._task, self._request = task, request
        self._gang: Gang | None = None
        self._open: deque[int] = deque()
        self._hold_seconds = self._case_started = self._case_seconds = 0.0

    def start(self) -> WorkerReport:
        for _ in range(MAX_FAILED_STARTS):
            gang = Gang(self._task, self._request, self._many_to_come)
            message = gang.messages.get()
            if message and message[0] == READY:
                self._gang = gang
                return WorkerReport(output=gang.take_output())
            cause = gang.cause_of_death()
            if message:
                return WorkerReport(fatal=message[1], output=gang.take_output())
        return WorkerReport(fatal=f"A worker could not start. {cause}", output=gang.take_output())

    def work(self, batch: Assignment | None) -> WorkerReport:
        """Begin a batch, or with None go on with the last. Results are not held back for a slow case behind them."""
        if batch:
            if self._gang and self._gang.has_exited():
                self.close()
            if self._gang is None and (report := self.start()).fatal:
                return report
            assert self._gang
            self._open, self._hold_seconds = deque(batch.numbers.tolist()), batch.seconds
            self._gang.send(batch)
            self._case_started = time.monotonic()
        assert self._gang
        gang, report, started = self._gang, WorkerReport(busy=True), time.monotonic()
        self._collect(gang, report)
        report.seconds, report.output = time.monotonic() - started, gang.take_output()
        return report

    def close(self) -> None:
        if self._gang:
            self._gang.close(patience=3.0)
            self._gang = None

    def _collect(self, gang: Gang, report: WorkerReport) -> None:
        alike: dict[Any, list[tuple[int, dict[str, Any], float]]] = defaultdict(list)
        due, size = time.monotonic() + self._hold_seconds, 0
        while report.busy and not (
            report.answered and self._open and (time.monotonic() > due or size > MAX_REPORT_BYTES)
        ):
            try:
                message = gang.messages.get(timeout=WATCH_SECONDS)
            except queue.Empty:
                message = (READY,) if not gang.has_exited() else None
            if message is None:
                cause = gang.cause_of_death()
                report.crash, report.busy, self._gang = cause if self._open else None, False, None
            elif message[0] == FATAL:
                report.fatal, report.busy = message[1], False
            elif message[0] == END:
                report.busy = False
            elif message[0] == RESULT:
                _, values, self._case_seconds = message
                form = tuple(
                    (name, getattr(value, "shape", ()), getattr(value, "dtype", type(value)))
                    for name, value in values.items()
                )
                alike[form].append((self._answer(report), values, self._case_seconds))
                size += sum(getattr(value, "nbytes", 8) for value in values.values())
            elif message[0] == FAILURE:
                report.failures[self._answer(report)] = message[1]
            elif self._open and (cause := self._overrun(gang)):
                gang.close()
                report.failures[self._answer(report)] = cause
                report.busy, self._gang = False, None
        report.results = [in_columns(rows) for rows in alike.values()]

    def _many_to_come(self) -> bool:
        return 3e-4 < self._case_seconds < 0.02 and len(self._open) * self._case_seconds > 0.1

    def _answer(self, report: WorkerReport) -> int:
        report.answered += 1
        self._case_started = time.monotonic()
        return self._open.popleft()

    def _overrun(self, gang: Gang) -> str:
        timeout, limit = self._request.timeout, self._request.memory
        if timeout and time.monotonic() - self._case_started > timeout:
            return f"It passed its timeout of {timeout:g} s."
        if limit and (used := gang.memory()) > limit:
            return f"It ran out of memory: it took {used / 1e9:.2f} GB, and resources.memory is {limit / 1e9:.2f} GB."
        return ""


def in_columns(rows: list[tuple[int, dict[str, Any], float]]) -> CaseResults:
    numbers, values, seconds = zip(*rows, strict=True)
    columns = {
        name: None if first is None else np.array([row[name] for row in values]) for name, first in values[0].items()
    }
    return CaseResults(np.array(numbers), columns, np.array(seconds))
