"""The driver's record of its workers: what each is doing, and how many each work has."""

import enum
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.runtime.resources import Capacity, Request
from neon_hpc.runtime.work import Work

# A worker may go on to a work whose estimate of memory is this much above what it holds: about what imports take.
ESTIMATE_SLACK_BYTES = 250e6
# It may not if it holds more than twice the need and this, as the surplus might keep other workers from starting.
SURPLUS_BYTES = 1e9
# A worker that has been stopping or starting for longer than this is not waited for. A new one would be as quick.
SOON_SECONDS = 2.0


class WorkerState(enum.Enum):
    """A worker goes through these from the top, may go back and forth in the middle, and from SPARE starts again."""

    STARTING = enum.auto()  # its work's task
    WORKING = enum.auto()
    IDLE = enum.auto()  # while the queues of its work are empty, and will fill again
    STOPPING = enum.auto()  # its tasks
    SPARE = enum.auto()  # with no task, and kept for the next work


SERVING = (WorkerState.STARTING, WorkerState.WORKING, WorkerState.IDLE)


@dataclass(eq=False)
class WorkerRecord:
    """What the driver knows of one worker.

    Attributes:
        work: The queue that it serves, or served last.
        parts: What it holds, each with the id of its node. There are none for Ray Train, which chooses its own.
        state: What it is doing.
        since: When that began, by `time.monotonic`.
        numbers: The cases that it holds.
        started: The queues whose tasks it has started, with the `cases_at_once` of each.
        heir: The work for which it is stopping its tasks, if any.
        is_leaving: Whether it is to give its room back once its tasks have stopped.
    """

    work: Work
    parts: list[tuple[str, Capacity]]
    state: WorkerState = WorkerState.SPARE
    since: float = field(default_factory=time.monotonic)
    numbers: Array = field(default_factory=lambda: np.zeros(0, int))
    started: dict[Work, int] = field(default_factory=dict)
    heir: Work | None = None
    is_leaving: bool = False

    @cached_property
    def node(self) -> str | None:
        """The id of its node, if it lies on just one. Only such a worker goes on to other work, or makes way for it."""
        return self.parts[0][0] if len(self.parts) == 1 else None

    @cached_property
    def capacity(self) -> Capacity:
        """All that it holds."""
        return sum((part for _, part in self.parts), Capacity(0))

    @property
    def seconds_in_state(self) -> float:
        """How long it has been in its state."""
        return time.monotonic() - self.since

    def suits(self, request: Request) -> bool:
        """Say whether the room that it holds is right for another request."""
        need = request.capacity
        if (
            self.node is None
            or request.workers > 1
            or (need.cpus, need.gpus) != (self.capacity.cpus, self.capacity.gpus)
        ):
            return False
        least = request.memory or need.memory - ESTIMATE_SLACK_BYTES
        return least <= self.capacity.memory <= 2 * need.memory + SURPLUS_BYTES

    def can_switch_to(self, queue: Work) -> bool:
        """Say whether it can serve a queue and keep the tasks that it has.

        A gang that is kept waiting might hold a licence, so queues with limits share no workers.
        """
        if queue is self.work:
            return True
        if self.node is None or queue not in self.work.queues or queue.limits or self.work.limits:
            return False
        need = queue.request.capacity
        return (need.cpus, need.gpus) == (self.capacity.cpus, self.capacity.gpus) and self.capacity.holds(need)


class Roster:
    """All workers by their state, with the counts that must not take a pass over thousands of them."""

    def __init__(self) -> None:
        self._by_state: dict[WorkerState, dict[WorkerRecord, None]] = {state: {} for state in WorkerState}
        self._by_node: defaultdict[str | None, dict[WorkerRecord, None]] = defaultdict(dict)
        self._serving: Counter[Work] = Counter()
        self._starting: Counter[Work] = Counter()
        self._under_limit: Counter[str] = Counter()

    def __iter__(self) -> Iterator[WorkerRecord]:
        return iter(self.having(*WorkerState))

    def __len__(self) -> int:
        return sum(map(len, self._by_state.values()))

    def __contains__(self, worker: WorkerRecord) -> bool:
        return worker in self._by_state[worker.state]

    def having(self, *states: WorkerState) -> list[WorkerRecord]:
        """Give the workers that are in any of these states."""
        return [worker for state in states for worker in self._by_state[state]]

    def late_starters(self) -> list[WorkerRecord]:
        """Give the workers whose work has finished while they started."""
        return [worker for worker in self.having(WorkerState.STARTING) if worker.work.is_finished]

    def soon_spare(self) -> list[WorkerRecord]:
        """Give the workers that are about to be free for another work."""
        staying = [worker for worker in self.having(WorkerState.STOPPING) if not worker.is_leaving]
        return [worker for worker in staying + self.late_starters() if worker.seconds_in_state < SOON_SECONDS]

    def serving_on(self, node: str) -> list[WorkerRecord]:
        """Give the workers of one node that serve a queue."""
        return [worker for worker in self._by_node[node] if worker.state in SERVING]

    def serving(self, work: Work) -> int:
        """Give how many workers a queue has, with those that are starting or idle."""
        return self._serving[work]

    def wanted_by(self, work: Work) -> int:
        """Give how many more workers a queue has cases for, and may have under its limits."""
        allowed = [most - self._under_limit[key] for key, most in work.limits.items()]
        return max(min([work.queued - self._starting[work], *allowed]), 0)

    def set_state(self, worker: WorkerRecord, state: WorkerState, work: Work | None = None) -> None:
        """Enter a worker or change its state, and with `work` the queue that it serves."""
        if worker in self:
            self.remove(worker)
        worker.state = state
        worker.since = time.monotonic()
        worker.work = work or worker.work
        self._by_state[state][worker] = None
        self._by_node[worker.node][worker] = None
        self._count(worker, 1)

    def remove(self, worker: WorkerRecord) -> None:
        """Forget a worker."""
        del self._by_state[worker.state][worker]
        del self._by_node[worker.node][worker]
        self._count(worker, -1)

    def _count(self, worker: WorkerRecord, change: int) -> None:
        if worker.state in SERVING:
            self._serving[worker.work] += change
        if worker.state is WorkerState.STARTING:
            self._starting[worker.work] += change
        if worker.state is not WorkerState.SPARE:  # a licence is held until the task has stopped
            for key in worker.work.limits:
                self._under_limit[key] += change
