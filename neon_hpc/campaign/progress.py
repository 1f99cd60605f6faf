"""How far a run is, and how fast it goes."""

import time
from collections import deque
from typing import NamedTuple, TypedDict

from neon_hpc.runtime.work import Work

WINDOW_SECONDS = 30.0  # over which the rate is taken
WINDOW_READINGS = 10  # kept however old, for cases that take longer than the window


class StageProgress(TypedDict):
    """How far a run is with one stage.

    Attributes:
        total: The stage's cases.
        finished: Those that have a result or a failure, from this run or an earlier one.
        new_failures: Those that have failed in this run.
        rate: Cases per second, of late.
        seconds_left: The time that the rest take at that rate, or None before any case has finished.
    """

    total: int
    finished: int
    new_failures: int
    rate: float
    seconds_left: float | None


class _Reading(NamedTuple):
    time: float
    cases_left: int


class Progress:
    """Follows the work on a stage that has `total` cases."""

    def __init__(self, total: int, work: Work) -> None:
        self._total = total
        self._work = work
        self._readings = deque([_Reading(time.monotonic(), work.cases_left)])

    def snapshot(self) -> StageProgress:
        """Give the progress as it is now. The rate rests on the counts that earlier calls have seen."""
        now = _Reading(time.monotonic(), self._work.cases_left)
        if now.cases_left != self._readings[-1].cases_left:
            self._readings.append(now)
        while len(self._readings) > WINDOW_READINGS and now.time - self._readings[1].time > WINDOW_SECONDS:
            self._readings.popleft()
        oldest = self._readings[0]
        seconds = now.time - oldest.time
        rate = (oldest.cases_left - now.cases_left) / seconds if seconds else 0.0
        return StageProgress(
            total=self._total,
            finished=self._total - now.cases_left,
            new_failures=self._work.failed,
            rate=rate,
            seconds_left=now.cases_left / rate if rate > 0 else None,
        )
