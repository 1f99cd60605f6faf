"""Hands a cluster's cores to all stages that have work, and takes them back the moment they are idle."""

import logging
import queue
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from neon_hpc.arrays import Array
from neon_hpc.errors import RunError
from neon_hpc.runtime.executor import Executor
from neon_hpc.runtime.resources import Capacity
from neon_hpc.runtime.task import WorkerReport
from neon_hpc.runtime.work import Work
from neon_hpc.runtime.worker import Worker

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.5
# Batches lengthen with the number of workers, so that reports never come faster than this.
MAX_REPORTS_PER_SECOND = 750
SURVEY_SECONDS = 2.0
HOMELESS_SECONDS = 90.0
MAX_LOST_AT_START = 20
# How long a worker waits for its crew to queue more: while other work could use its room, and while none could.
WANTED_IDLE_SECONDS, IDLE_SECONDS = 2.0, 60.0


def live_nodes() -> dict[str, Capacity]:
    return {
        node["NodeID"]: Capacity(*(node["Resources"].get(kind, 0) for kind in ("CPU", "GPU", "memory")))
        for node in ray.nodes()
        if node["Alive"]
    }


@dataclass(eq=False)
class _Slot:
    work: Work
    nodes: list[str]  # one, or one for each worker of a team
    actor: Any
    capacity: Capacity
    state: str = "starting"  # then "working" or "idle", then "closing"
    idle_since: float = 0.0
    numbers: Array = field(default_factory=lambda: np.zeros(0, int))


class Scheduler(Executor):
    def __init__(self, ray_is_alive: Callable[[], bool]) -> None:
        self._ray_is_alive = ray_is_alive
        self._actor_class: Any = ray.remote(Worker)
        self._added: list[Work] = []
        self._works: list[Work] = []  # with their crews
        self._slots: set[_Slot] = set()
        self._workers: Counter[Work] = Counter()
        self._starting: Counter[Work] = Counter()
        self._limited: Counter[str] = Counter()
        self._nodes: dict[str, Capacity] = {}
        self._free: dict[str, Capacity] = {}
        self._answers: queue.SimpleQueue[tuple[_Slot, Any]] = queue.SimpleQueue()
        self._surveyed, self._may_place, self._lost_at_start = 0.0, True, 0
        self._claims: dict[str, Work] = {}  # nodes that are being emptied for a stage whose workers are wide
        self._homeless_since: dict[Work, float] = {}

    @property
    def worker_count(self) -> int:
        return len(self._slots)

    def add(self, work: Work) -> None:
        self._added.append(work)
        self._works += work.queues
        self._may_place = True

    def step(self, seconds: float = 0.1) -> list[Work]:
        """Keep workers busy for a while. Gives the work that has finished."""
        if not self._ray_is_alive():
            raise RunError("Ray died. Results shown as done are safe: run again to go on.")
        deadline = time.monotonic() + seconds
        if time.monotonic() - self._surveyed > SURVEY_SECONDS:
            self._survey()
        while (left := deadline - time.monotonic()) > 0 and not any(work.is_finished for work in self._added):
            if self._may_place:
                self._place(deadline)
            try:
                slot, future = self._answers.get(timeout=left)
            except queue.Empty:
                break
            if slot in self._slots:
                self._handle(slot, future)
        finished = [work for work in self._added if work.is_finished]
        for work in finished:
            self._added.remove(work)
            self._works = [other for other in self._works if other not in work.queues]
            for slot in [slot for slot in self._slots if slot.work in work.queues]:
                if slot.state == "starting":
                    self._remove(slot)
                elif slot.state == "idle":
                    self._dismiss(slot)
        return finished

    def close(self) -> None:
        """Workers that are closing get a moment to do so. The others are killed."""
        deadline = time.monotonic() + 4
        while any(slot.state == "closing" for slot in self._slots) and time.monotonic() < deadline:
            try:
                slot, _ = self._answers.get(timeout=0.1)
            except queue.Empty:
                continue
            if slot in self._slots:
                self._remove(slot)
        for slot in list(self._slots):
            self._remove(slot)

    def _survey(self) -> None:
        nodes, now = live_nodes(), time.monotonic()
        for slot in [slot for slot in self._slots if not nodes.keys() >= set(slot.nodes)]:
            log.warning("%s: a node was lost; %d cases go back in the queue", slot.work.name, len(slot.numbers))
            slot.work.put_back(slot.numbers)
            self._remove(slot)
        self._free = {node: self._free.get(node, capacity) for node, capacity in nodes.items()}
        self._nodes, self._surveyed, self._may_place = nodes, now, True
        for work in self._works:
            if work.request.fits(nodes.values()):
                self._homeless_since.pop(work, None)
            elif now - self._homeless_since.setdefault(work, now) > HOMELESS_SECONDS:
                raise RunError(f"No node is left that has {work.request.capacity} for stage '{work.name}'.")

    def _wants_worker(self, work: Work) -> bool:
        return work.queued > self._starting[work] and all(
            self._limited[key] < most for key, most in work.limits.items()
        )

    def _cores(self, work: Work, extra_workers: int = 0) -> float:
        return (self._workers[work] + extra_workers) * work.request.capacity.cpus

    def _place(self, deadline: float) -> None:
        """On each node in turn, the stage with the fewest cores goes first. Nodes without GPUs fill first."""
        for slot in [slot for slot in self._slots if slot.state == "idle" and self._next_work(slot)]:
            self._feed(slot)
        self._claims = {
            node: work
            for node, work in self._claims.items()
            if node in self._free and self._wants_worker(work) and not self._workers[work]
        }
        nodes = sorted(self._free, key=lambda node: self._nodes[node].gpus)
        for work in [work for work in self._works if work.request.workers > 1 and self._wants_worker(work)]:
            places = [node for node in nodes for _ in range(self._free[node].room_for(work.request.capacity))]
            if len(places) >= work.request.workers:
                self._start(work, places[: work.request.workers])
        for node in nodes:
            while wanting := [work for work in self._candidates(node) if self._free[node].holds(work.request.capacity)]:
                self._start(min(wanting, key=lambda work: (self._cores(work), -work.request.capacity.cpus)), [node])
                if time.monotonic() > deadline:
                    return
        self._may_place = False
        unplaced = [work for work in self._works if self._wants_worker(work)]
        is_urgent = any(not self._workers[work] for work in unplaced)
        patience = 0 if is_urgent else WANTED_IDLE_SECONDS if unplaced else IDLE_SECONDS
        for slot in [slot for slot in self._slots if slot.state == "idle"]:
            holds_up = any(work.queued and work.limits.keys() & slot.work.limits.keys() for work in self._works)
            if holds_up or time.monotonic() - slot.idle_since >= patience:
                self._dismiss(slot)

    def _candidates(self, node: str) -> list[Work]:
        works = [self._claims[node]] if node in self._claims else self._works
        return [work for work in works if work.request.workers == 1 and self._wants_worker(work)]

    def _actor(self, work: Work, node: str) -> Any:
        if work.request.workers > 1:  # Ray Train reserves the workers' resources, and may choose other nodes
            from neon_hpc.runtime.team import Team

            team: Any = ray.remote(Team)
            return team.options(num_cpus=0, max_concurrency=2).remote(work.task, work.request, work.scratch)
        need = work.request.capacity
        # On a shared cluster others may hold this node, so Ray is free to use another.
        strategy = NodeAffinitySchedulingStrategy(node, soft=True, _spill_on_unavailable=True)
        options = {
            "num_cpus": need.cpus,
            "num_gpus": need.gpus,
            "memory": int(need.memory),
            "scheduling_strategy": strategy,
        }
        roles = [(own.task, own.request) for own in work.queues]
        return self._actor_class.options(**options).remote(roles, work.queues.index(work))

    def _start(self, work: Work, nodes: list[str]) -> None:
        slot = _Slot(work, nodes, self._actor(work, nodes[0]), work.request.capacity)
        self._slots.add(slot)
        self._claims = {claimed: other for claimed, other in self._claims.items() if other is not work}
        for node in nodes:
            self._free[node] -= work.request.capacity
        self._workers[work] += 1
        self._starting[work] += 1
        self._limited.update(work.limits.keys())
        self._await(slot, slot.actor.start.remote())

    def _await(self, slot: _Slot, answer: Any) -> None:
        answer.future().add_done_callback(lambda future: self._answers.put((slot, future)))

    def _set_state(self, slot: _Slot, state: str) -> None:
        self._starting[slot.work] -= slot.state == "starting"
        self._workers[slot.work] -= state == "closing" and slot.state != "closing"
        slot.state = state

    def _remove(self, slot: _Slot) -> None:
        if self._ray_is_alive():  # else the call would hang
            ray.kill(slot.actor)
            if len(slot.nodes) > 1:
                from neon_hpc.runtime.team import release

                release(slot.work.scratch)
        self._set_state(slot, "closing")
        self._slots.remove(slot)
        for node in slot.nodes:
            self._free[node] += slot.capacity
        self._limited.subtract(slot.work.limits.keys())
        self._may_place = True

    def _handle(self, slot: _Slot, future: Any) -> None:
        work = slot.work
        if slot.state == "closing":
            self._remove(slot)
            return
        try:
            report: WorkerReport = future.result()
        except RayError as error:
            self._handle_loss(slot, error)
            return
        self._lost_at_start = 0
        if report.output:
            log.info("%s printed:\n%s", work.name, report.output.rstrip())
        if report.crash:
            log.warning("%s: case %d was cut short. %s", work.name, slot.numbers[report.answered], report.crash)
        slot.numbers = work.settle(slot.numbers, report)
        if report.fatal:
            raise RunError(f"Stage '{work.name}': {report.fatal}")
        self._set_state(slot, "working")
        if report.busy:
            self._await(slot, slot.actor.work.remote(None))
        else:
            self._feed(slot)
        self._may_place |= len(work.queues) > 1

    def _next_work(self, slot: _Slot) -> Work | None:
        return next((work for work in slot.work.queues if work.queued and self._can_serve(slot, work)), None)

    def _can_serve(self, slot: _Slot, work: Work) -> bool:
        """A gang that is kept waiting might hold a licence, so work with limits shares no workers."""
        need, own = work.request.capacity, slot.capacity
        is_alike = (need.cpus, need.gpus) == (own.cpus, own.gpus) and own.holds(need)
        return work is slot.work or (work in slot.work.queues and is_alike and not (work.limits or slot.work.limits))

    def _feed(self, slot: _Slot) -> None:
        work = self._next_work(slot)
        if work is None and len(slot.work.queues) > 1 and not slot.work.is_finished:
            slot.state, slot.idle_since = "idle", time.monotonic()
        elif work is None or self._should_yield(slot):
            self._dismiss(slot)
        else:
            if work is not slot.work:
                self._workers.update({slot.work: -1, work: 1})
                slot.actor.switch.remote(work.queues.index(work))
            seconds = max(BATCH_SECONDS, len(self._slots) / MAX_REPORTS_PER_SECOND)
            slot.work, slot.state, slot.numbers = work, "working", work.take(seconds, self._workers[work])
            self._await(slot, slot.actor.work.remote(work.batch(slot.numbers, 2 * seconds)))

    def _dismiss(self, slot: _Slot) -> None:
        self._set_state(slot, "closing")
        self._await(slot, slot.actor.close.remote())

    def _handle_loss(self, slot: _Slot, error: RayError) -> None:
        cause = str(error).strip().splitlines()[-1][:300]
        self._lost_at_start += slot.state == "starting"
        if isinstance(error, RayTaskError) or self._lost_at_start > MAX_LOST_AT_START + len(self._slots):
            raise RunError(
                f"Stage '{slot.work.name}': workers cannot run. Is neon-hpc installed on every node?\n{error}"
            )
        log.warning(
            "%s: a worker was lost; %d cases go back in the queue. %s", slot.work.name, len(slot.numbers), cause
        )
        # Which case killed the actor is not known, if any did. Smaller batches close in on it.
        slot.work.put_back(slot.numbers, f"Its worker died: {cause}" if len(slot.numbers) == 1 else None, pieces=8)
        self._remove(slot)

    def _should_yield(self, slot: _Slot) -> bool:
        """To a stage that has no worker yet and holds a claim on this node, or to one that could use this room at once.

        Either way the stage that yields keeps at least as many cores as the other gets.
        """
        node = slot.nodes[0]
        room = self._free[node] + slot.capacity
        for other in self._works:
            if self._can_serve(slot, other) or other.request.workers > 1 or not self._wants_worker(other):
                continue
            if other in slot.work.queues and self._workers[slot.work] == 1:
                continue  # they would take turns at every job, and starting a worker costs more than most jobs
            need = other.request.capacity
            if self._cores(other, 1) <= self._cores(slot.work, -1) and room.holds(need):
                return True
            can_claim = (
                not self._workers[other] and self._nodes[node].holds(need) and 2 * need.cpus <= self._cores(slot.work)
            )
            if can_claim and node not in self._claims and other not in self._claims.values():
                self._claims[node] = other
        claimant = self._claims.get(node)
        return claimant is not None and not self._free[node].holds(claimant.request.capacity)
