"""A stage's cases, as the scheduler sees them: a queue that is cut into batches."""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, WorkerReport

MAX_BATCH = 20_000
# A kill from outside must not fail a case, and a case that kills must not run for ever.
MAX_CRASHES = 3


class Work(ABC):
    """`limits` caps the workers that run at once, over all work that shares a key."""

    scratch: Path  # for a team of workers: a folder that they all see

    def __init__(self, name: str, task: bytes, request: Request, numbers: Array, limits: Mapping[str, int]) -> None:
        self.name, self.task, self.request, self.limits = name, task, request, limits
        self.queued = self.unanswered = len(numbers)
        self.failed = 0
        self.queues: list[Work] = [self]  # or else several queues that feed one another, the most urgent first
        self.takes_all = request.workers > 1  # in one batch and in order, as a team is slow to start
        self._queue: deque[Array] = deque([numbers] if len(numbers) else [])
        self._crashes: Counter[int] = Counter()
        self._seconds = self._cases = 0.0
        self._largest_batch = 1

    @property
    def is_finished(self) -> bool:
        return not any(own.unanswered for own in self.queues)

    @property
    def other_groups(self) -> dict[str, int]:
        """The cases that it has computed for groups beside its own."""
        return {}

    @property
    def cases_left(self) -> int:
        """More than `unanswered`, where one answer serves several cases."""
        return self.unanswered

    @abstractmethod
    def batch(self, numbers: Array, seconds: float) -> Assignment: ...

    @abstractmethod
    def record(self, results: CaseResults) -> None: ...

    @abstractmethod
    def record_failures(self, causes: Mapping[int, str]) -> None: ...

    @abstractmethod
    def save(self) -> None:
        """Called often, to keep finished results flowing to the store."""

    @abstractmethod
    def close(self) -> None:
        """Store all that has finished."""

    def enqueue(self, numbers: Array) -> None:
        if len(numbers):
            self._queue.append(numbers)
            self.queued, self.unanswered = self.queued + len(numbers), self.unanswered + len(numbers)

    def take(self, seconds: float, workers: int) -> Array:
        """About `seconds` of cases; fewer at first, and towards the end, so that all workers finish together."""
        if self.takes_all:
            numbers, self.queued = np.sort(np.concatenate(self._queue)), 0
            self._queue.clear()
            return numbers
        rate = self._cases / self._seconds if self._seconds else 0.0
        share = max(self.queued / (2 * workers), 0.02 * rate)
        count = max(1, math.floor(min(seconds * rate, share, 8 * self._largest_batch, MAX_BATCH)))
        self._largest_batch = max(self._largest_batch, count)
        numbers = self._queue.popleft()
        if len(numbers) > count:
            self._queue.appendleft(numbers[count:])
        self.queued -= min(count, len(numbers))
        return numbers[:count]

    def settle(self, numbers: Array, report: WorkerReport) -> Array:
        """Take in a report on open cases. Gives those that the worker still holds."""
        for results in report.results:
            self.record(results)
        if report.failures:
            self.record_failures(report.failures)
        self.unanswered -= report.answered
        if report.answered:
            self._seconds, self._cases = 0.7 * self._seconds + report.seconds, 0.7 * self._cases + report.answered
        left = numbers[report.answered :]
        if report.busy:
            return left
        self.put_back(left, report.crash)
        return left[:0]

    def put_back(self, numbers: Array, crash: str | None = None, pieces: int = 1) -> None:
        """With `crash`, the first case is the suspect."""
        if crash and len(numbers):
            suspect = int(numbers[0])
            self._crashes[suspect] += 1
            if self._crashes[suspect] >= MAX_CRASHES:
                self.record_failures({suspect: f"It crashed {MAX_CRASHES} times. {crash}"})
                self.unanswered -= 1
                numbers = numbers[1:]
        self._queue.extendleft(piece for piece in reversed(np.array_split(numbers, pieces)) if len(piece))
        self.queued += len(numbers)
