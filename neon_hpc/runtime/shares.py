"""Fair shares of the cores between stages. Ray grants room to whoever fits it, and knows nothing of these.

A stage that Ray refuses gets room from one with more cores, as that one's workers end their batches. A worker that
suits it changes sides. Otherwise workers leave, and their node is barred to all others until the stage has its room.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from neon_hpc.runtime.resources import Capacity
from neon_hpc.runtime.roster import Roster, WorkerRecord, WorkerState
from neon_hpc.runtime.work import Work

# If room that was made for a stage is not granted in this time, another user of the cluster has taken it.
GRANT_SECONDS = 3.0
RETRY_SECONDS = 60.0  # after which room is made again for that stage on that node
FREE_COUNT_SECONDS = 0.5  # for which Ray's count of free resources is used again


@dataclass
class _Clearing:
    """Room that is being made on a node: what was free there, and what the workers that were told to leave held."""

    work: Work
    room: Capacity
    givers: set[Work]  # whose workers may be told to leave
    leavers: list[WorkerRecord] = field(default_factory=list)
    expires: float | None = None

    @property
    def is_enough(self) -> bool:
        return self.room.holds(self.work.request.capacity)


class Shares:
    """Decides which stage goes first, and which workers give way.

    Args:
        roster: The workers.
        count_free: Gives the most that is free on each node. That tells whether giving way may help.
    """

    def __init__(self, roster: Roster, count_free: Callable[[], Mapping[str, Capacity]]) -> None:
        self._roster = roster
        self._count_free = count_free
        self._free: Mapping[str, Capacity] = {}
        self._free_expires = 0.0
        self._clearings: dict[str, _Clearing] = {}
        self._retry_at: dict[tuple[str, Work], float] = {}

    @property
    def cleared_nodes(self) -> dict[str, Work]:
        """The nodes on which room is being made, and for whom."""
        return {node: clearing.work for node, clearing in self._clearings.items()}

    def neediest_first(self, works: Iterable[Work]) -> list[Work]:
        """Give those queues that want a worker: first those with the fewest cores, and of these the widest."""
        wanting = [work for work in works if self._roster.wanted_by(work)]
        return sorted(wanting, key=self._precedence)

    def gives_way(self, worker: WorkerRecord, refused: Iterable[Work]) -> bool:
        """Decide whether a worker between two batches stops for a refused queue, and set its `heir` or `is_leaving`."""
        if worker.node is None:
            return False
        if worker.node not in self._clearings:
            for other in refused:
                if self._may_take_from(other, worker) and self._make_way(worker, worker.node, other):
                    break
        return worker.heir is not None or self._joins_clearing(worker, worker.node)

    def note_grant(self, node: str) -> None:
        """Open a node to all again, once Ray has granted room on it."""
        if clearing := self._clearings.pop(node, None):
            self._retry_at.pop((node, clearing.work), None)
        self._free_expires = 0.0

    def end_spent_clearings(self) -> None:
        """Open the nodes on which room is not needed any more, or was made in vain."""
        for node, clearing in list(self._clearings.items()):
            if self._is_spent(node, clearing):
                del self._clearings[node]

    def _precedence(self, work: Work) -> tuple[float, float]:
        return self._cores(work), -work.request.capacity.cpus * work.request.workers

    def _cores(self, work: Work, more_workers: int = 0) -> float:
        return (self._roster.serving(work) + more_workers) * work.request.capacity.cpus

    def _promised(self, work: Work) -> int:
        """Give the number of workers for which way is already being made."""
        heirs = sum(worker.heir is work for worker in self._roster.having(WorkerState.STOPPING))
        return heirs + sum(clearing.work is work for clearing in self._clearings.values())

    def _may_take_from(self, other: Work, worker: WorkerRecord) -> bool:
        if other.request.workers > 1 or worker.can_switch_to(other):
            return False
        if other in worker.work.queues and self._roster.serving(worker.work) == 1:
            return False  # they would take turns at every case, and starting a worker costs more than most cases
        return self._cores(other) < self._cores(worker.work) and self._roster.wanted_by(other) > self._promised(other)

    def _make_way(self, worker: WorkerRecord, node: str, other: Work) -> bool:
        """Promise a queue this worker or room on its node, if the stage that gives keeps as many cores as that gets."""
        need = other.request.capacity
        promised = self._promised(other)
        is_fair_swap = self._cores(other, promised + 1) <= self._cores(worker.work, -1)
        if is_fair_swap and worker.suits(other.request):
            worker.heir = other
            return True
        is_starved = not self._roster.serving(other) and not promised
        if is_starved and self._can_spare(worker.work, need):
            givers = {peer.work for peer in self._roster.serving_on(node) if self._can_spare(peer.work, need)}
            on_offer = self._held_on(node, givers)
        elif is_fair_swap:
            givers = {worker.work}
            on_offer = worker.capacity
        else:
            return False
        if time.monotonic() < self._retry_at.get((node, other), 0):
            return False
        free = self._free_on(node)
        if not (free + on_offer).holds(need):
            return False
        self._clearings[node] = _Clearing(other, free, givers)
        return True

    def _can_spare(self, work: Work, need: Capacity) -> bool:
        return self._roster.serving(work) > 1 and 2 * need.cpus <= self._cores(work)

    def _joins_clearing(self, worker: WorkerRecord, node: str) -> bool:
        """Have a worker leave if room is being made on its node, and it holds something that is still lacking."""
        clearing = self._clearings.get(node)
        if clearing is None or worker.work not in clearing.givers:
            return False
        lacking = clearing.work.request.capacity - clearing.room
        if not worker.capacity.shares_a_kind_with(lacking):
            return False
        clearing.room += worker.capacity
        clearing.leavers.append(worker)
        worker.is_leaving = True
        return True

    def _is_spent(self, node: str, clearing: _Clearing) -> bool:
        if not self._roster.wanted_by(clearing.work):
            return True
        if any(worker in self._roster for worker in clearing.leavers):
            return False
        if not clearing.is_enough:
            if self._roster.serving(clearing.work):  # it has found room elsewhere, and only the starved may take more
                return True
            if (clearing.room + self._held_on(node, clearing.givers)).holds(clearing.work.request.capacity):
                return False
        if clearing.expires is None:
            clearing.expires = time.monotonic() + GRANT_SECONDS
            self._retry_at[node, clearing.work] = clearing.expires + RETRY_SECONDS
        return time.monotonic() > clearing.expires

    def _held_on(self, node: str, works: set[Work]) -> Capacity:
        return sum((worker.capacity for worker in self._roster.serving_on(node) if worker.work in works), Capacity(0))

    def _free_on(self, node: str) -> Capacity:
        if time.monotonic() > self._free_expires:
            self._free = self._count_free()
            self._free_expires = time.monotonic() + FREE_COUNT_SECONDS
        return self._free.get(node, Capacity(0))
