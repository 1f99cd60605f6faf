"""A stage's cases, as an executor sees them: a queue that is cut into batches."""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, WorkerReport

BATCH_SECONDS = 0.5
# For a task that runs cases together. One case alone may take it nearly as long as many, as on a GPU.
JOINT_BATCH_SECONDS = 2.0
JOINT_SHARE_OF_TIMEOUT = 0.25  # a joint call has no more time than one case, so it aims well below that
SHORTEST_BATCH_SECONDS = 0.02  # towards the end of a queue; shorter ones would cost more than they even out
SHORTEST_GPU_BATCH_SECONDS = 1.0  # as a small batch keeps a GPU nearly as long as a large one
OVERTIME = 2  # a batch that has taken so many times as long as was meant is handed back
MAX_BATCH = 20_000
MAX_GROWTH = 8  # of a batch over the largest before it, since the first cases may be the quickest
RATE_MEMORY = 0.7  # the weight that earlier reports keep in the rate, at each new one
# A kill from outside must not fail a case, and a case that kills must not run for ever.
MAX_CRASHES = 3


class Work(ABC):
    """A stage's queue of cases. A subclass says what is sent with them, and where their results go.

    Args:
        name: The stage's.
        task: The pickled `Task`.
        request: What each worker needs.
        numbers: The cases that are pending at first.
        limits: Caps on the workers that run at once, each over all work that shares its key.

    Attributes:
        queued: How many cases wait for a worker.
        unanswered: How many wait, or are with a worker.
        failed: How many have failed in this run.
        queues: This work alone, or else several queues that feed one another, the most urgent first.
        takes_all: Whether all cases go in one batch and in order, as for Ray Train, which is slow to start.
        scratch: Where `request.workers` is above 1, a folder that all those workers see.
    """

    scratch: Path

    def __init__(self, name: str, task: bytes, request: Request, numbers: Array, limits: Mapping[str, int]) -> None:
        self.name = name
        self.task = task
        self.request = request
        self.limits = limits
        self.queued = len(numbers)
        self.unanswered = len(numbers)
        self.failed = 0
        self.queues: list[Work] = [self]
        self.takes_all = request.workers > 1
        self._queue: deque[Array] = deque([numbers] if len(numbers) else [])
        self._crashes: Counter[int] = Counter()
        self._recent_seconds = 0.0
        self._recent_cases = 0.0
        self._largest_batch = 1
        self._to_run_singly: set[int] = set()
        self._most_at_once: int | None = None

    @property
    def is_finished(self) -> bool:
        """Whether every case of all its queues has a result or a failure."""
        return not any(queue.unanswered for queue in self.queues)

    @property
    def other_groups(self) -> dict[str, int]:
        """The number of cases that it has computed for each group beside its own."""
        return {}

    @property
    def cases_left(self) -> int:
        """The pending cases of its group. They are more than `unanswered` where one answer serves several."""
        return self.unanswered

    @abstractmethod
    def batch(self, numbers: Array, seconds: float) -> Assignment:
        """Give all that a worker needs for these cases, of which it is to start none after `seconds`."""

    @abstractmethod
    def record(self, results: CaseResults) -> None:
        """Take in the results of some cases."""

    @abstractmethod
    def record_failures(self, causes: Mapping[int, str]) -> None:
        """Take in why some cases failed, by their numbers, and add them to `failed`."""

    @abstractmethod
    def save(self) -> None:
        """Keep finished results flowing to the store. This is called often, and must be quick."""

    @abstractmethod
    def close(self) -> None:
        """Store all that has finished."""

    def enqueue(self, numbers: Array) -> None:
        """Add new cases at the back of the queue. They share a batch with no others."""
        if len(numbers):
            self._queue.append(numbers)
            self.queued += len(numbers)
            self.unanswered += len(numbers)

    def assign(self, seconds: float, workers: int, cases_at_once: int = 1) -> Assignment:
        """Take about `seconds` of cases from the queue, as the next batch of one of its `workers`."""
        if cases_at_once > 1:
            seconds = max(seconds, JOINT_BATCH_SECONDS)
            seconds = min(seconds, JOINT_SHARE_OF_TIMEOUT * (self.request.timeout or math.inf))
        numbers = self.take(seconds, workers)
        has_suspects = bool(self._to_run_singly) and not self._to_run_singly.isdisjoint(numbers.tolist())
        return replace(self.batch(numbers, OVERTIME * seconds), most_at_once=1 if has_suspects else self._most_at_once)

    def take(self, seconds: float, workers: int) -> Array:
        """Take about `seconds` of cases: fewer at first, and towards the end, so that all workers finish together."""
        if self.takes_all:
            numbers = np.sort(np.concatenate(self._queue))
            self._queue.clear()
        else:
            count = self._batch_size(seconds, workers)
            self._largest_batch = max(self._largest_batch, count)
            numbers = self._queue.popleft()
            if len(numbers) > count:
                self._queue.appendleft(numbers[count:])
            numbers = numbers[:count]
        self.queued -= len(numbers)
        return numbers

    def settle(self, numbers: Array, report: WorkerReport) -> Array:
        """Take in a worker's report on its open cases `numbers`, and give those that it still holds."""
        for results in report.results:
            self.record(results)
        if report.failures:
            self.record_failures(report.failures)
        self.unanswered -= report.answered
        if report.answered:
            self._recent_seconds = RATE_MEMORY * self._recent_seconds + report.seconds
            self._recent_cases = RATE_MEMORY * self._recent_cases + report.answered
        left = numbers[report.answered :]
        if report.busy:
            return left
        if report.cut_short:
            self._split_joint_call(left, report.cut_short)
        else:
            self.put_back(left, report.crash)
        return left[:0]

    def put_back(self, numbers: Array, crash: str | None = None, pieces: int = 1) -> None:
        """Return cases to the front of the queue, in so many `pieces`. With `crash`, the first case is the suspect."""
        if crash and len(numbers):
            suspect = int(numbers[0])
            self._crashes[suspect] += 1
            if self._crashes[suspect] >= MAX_CRASHES:
                self.record_failures({suspect: f"It crashed {MAX_CRASHES} times. {crash}"})
                self.unanswered -= 1
                numbers = numbers[1:]
        self._queue.extendleft(piece for piece in reversed(np.array_split(numbers, pieces)) if len(piece))
        self.queued += len(numbers)

    def _batch_size(self, seconds: float, workers: int) -> int:
        rate = self._recent_cases / self._recent_seconds if self._recent_seconds else 0.0
        half_a_share = self.queued / (2 * workers)
        shortest = SHORTEST_GPU_BATCH_SECONDS if self.request.gpus else SHORTEST_BATCH_SECONDS
        even_finish = max(half_a_share, shortest * rate)
        count = min(seconds * rate, even_finish, MAX_GROWTH * self._largest_batch, MAX_BATCH)
        return max(1, math.floor(count))

    def _split_joint_call(self, numbers: Array, count: int) -> None:
        """Put cases back, and have the first `count`, whose joint call was cut short, run one by one.

        No case is blamed. Later calls are smaller, since the fault may have been this one's size.
        """
        self._to_run_singly.update(numbers[:count].tolist())
        self._most_at_once = max(count // 2, 1)
        self.put_back(numbers[count:])
        self.put_back(numbers[:count])
