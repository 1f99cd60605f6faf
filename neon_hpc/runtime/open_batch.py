"""Turning the messages of a loop over cases into reports, with the results in columns."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array, Values
from neon_hpc.runtime.case_loop import BatchEnded, CaseDone, CaseFailed, JointCall, Message, RunMustStop
from neon_hpc.runtime.task import CaseResults, WorkerReport

_SCALAR_BYTES = 8


class _AlikeResults(NamedTuple):
    case_bytes: int
    by_number: dict[int, CaseDone]


class OpenBatch:
    """A batch that a worker has begun.

    Attributes:
        numbers: The cases that have no answer yet, the next one first.
        report: What has been heard since the last report was taken, but for the results.
        result_bytes: The size of those results.
        joint_cases: How many of the open cases are in the call of `run_together` that is under way.
        call_started: When the call that is under way began, by `time.monotonic`.
        case_seconds: How long the latest case took.
    """

    def __init__(self, numbers: Array) -> None:
        self.numbers: deque[int] = deque(numbers.tolist())
        self.report = WorkerReport(busy=True)
        self.result_bytes = 0
        self.joint_cases = 0
        self.call_started = time.monotonic()
        self.case_seconds = 0.0
        self._report_started = time.monotonic()
        self._results_by_form: dict[tuple[object, ...], _AlikeResults] = {}

    def hear(self, message: Message) -> None:
        """Take in the loop's next message."""
        if isinstance(message, CaseDone):
            self._keep(message)
        elif isinstance(message, CaseFailed):
            self.report.failures[self._close_next_case()] = message.cause
        elif isinstance(message, JointCall):
            self.joint_cases = message.cases
        elif isinstance(message, RunMustStop):
            self.report.fatal = message.cause
            self.report.busy = False
        elif isinstance(message, BatchEnded):
            self._end(message.crash)
        self.call_started = time.monotonic()

    def take_report(self) -> WorkerReport:
        """Give all that has been heard since the last report."""
        report = self.report
        report.results = [_in_columns(alike.by_number) for alike in self._results_by_form.values()]
        report.seconds = time.monotonic() - self._report_started
        self.report = WorkerReport(busy=report.busy)
        self.result_bytes = 0
        self._report_started = time.monotonic()
        self._results_by_form.clear()
        return report

    def _keep(self, result: CaseDone) -> None:
        form = _form(result.values)
        alike = self._results_by_form.get(form)
        if alike is None:
            case_bytes = sum(getattr(value, "nbytes", _SCALAR_BYTES) for value in result.values.values())
            alike = _AlikeResults(case_bytes, {})
            self._results_by_form[form] = alike
        alike.by_number[self._close_next_case()] = result
        self.result_bytes += alike.case_bytes
        self.case_seconds = result.seconds

    def _close_next_case(self) -> int:
        self.report.answered += 1
        self.joint_cases = 0
        return self.numbers.popleft()

    def _end(self, crash: str | None) -> None:
        self.report.busy = False
        if crash and self.numbers:
            self.report.crash = crash
            self.report.cut_short = self.joint_cases


def _form(values: Values) -> tuple[object, ...]:
    """Give what the results of cases must have in common to share columns."""
    return (*values, *map(_kind, values.values()))


def _kind(value: object) -> object:
    if type(value) is float:  # by far the commonest
        return float
    return getattr(value, "shape", ()), getattr(value, "dtype", type(value))


def _in_columns(results: dict[int, CaseDone]) -> CaseResults:
    rows = [result.values for result in results.values()]
    columns = {
        name: None if first is None else np.array([row[name] for row in rows]) for name, first in rows[0].items()
    }
    seconds = np.array([result.seconds for result in results.values()])
    return CaseResults(np.array(list(results)), columns, seconds)
