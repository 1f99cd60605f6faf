"""The executor on Ray. It asks for workers for all stages that have cases, feeds them, and lets them go."""

import logging
import queue
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from functools import partial

from ray.exceptions import RayError, RayTaskError
from typing_extensions import override

from neon_hpc.errors import NodesLostError, RunError
from neon_hpc.runtime.actors import ActorInRoom
from neon_hpc.runtime.demands import room_demands
from neon_hpc.runtime.executor import STEP_SECONDS, Executor
from neon_hpc.runtime.nodes import Nodes
from neon_hpc.runtime.reservations import Reservation, Reservations
from neon_hpc.runtime.resources import Capacity, Request
from neon_hpc.runtime.roster import SERVING, Roster, WorkerRecord, WorkerState
from neon_hpc.runtime.shares import Shares
from neon_hpc.runtime.task import WorkerReport
from neon_hpc.runtime.work import BATCH_SECONDS, Work

log = logging.getLogger(__name__)

# Batches lengthen with the number of workers, so that reports never come faster than this.
MAX_REPORTS_PER_SECOND = 300
SURVEY_SECONDS = 2.0
HOMELESS_SECONDS = 90.0
CLOSING_SECONDS = 4.0
RAY_TRAIN_START_SECONDS = 600.0  # for which nothing else is reserved, at most, while Ray Train takes over a room
IDLE_SECONDS = 60.0  # that a worker waits for more cases
WANTED_IDLE_SECONDS = 2.0  # the same while Ray refuses more workers to some stage
MAX_LOST_AT_START = 20
MAX_QUOTED_LENGTH = 300
LOST_BATCH_PIECES = 8


class Scheduler(Executor):
    """Runs all work side by side on the Ray that this process is connected to.

    Args:
        ray_is_alive: Says whether that Ray still lives. Calls to a dead one would hang.
        upcoming: Gives the requests of the stages that may yet be added, for which spare workers are kept.
        promised: The nodes to which an autoscaler can grow the cluster. A stage that needs them waits for them.
    """

    def __init__(
        self,
        ray_is_alive: Callable[[], bool],
        upcoming: Callable[[], Collection[Request]] = tuple,
        promised: Sequence[Capacity] = (),
    ) -> None:
        self._ray_is_alive = ray_is_alive
        self._upcoming = upcoming
        self._works: list[Work] = []
        self._queues: list[Work] = []  # of all those works
        self._refused: list[Work] = []  # the queues that want workers for which Ray has no room
        self._roster = Roster()
        self._actors: dict[WorkerRecord, ActorInRoom] = {}
        self._shares = Shares(self._roster, self._count_free)
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()  # from Ray's threads
        self._reservations = Reservations(partial(self._defer, self._hear_reservation))
        self._awaiting_ray_train: set[WorkerRecord] = set()
        self._nodes = Nodes(promised)
        self._homeless_at = time.monotonic() + HOMELESS_SECONDS
        self._next_survey = 0.0
        self._lost_at_start = 0
        self._must_place = False

    @override
    def add(self, work: Work) -> None:
        self._works.append(work)
        self._queues += work.queues

    @override
    def step(self) -> list[Work]:
        self._check_ray_lives()
        if time.monotonic() > self._next_survey:
            self._survey()
        self._must_place = True
        deadline = time.monotonic() + STEP_SECONDS
        while not any(work.is_finished for work in self._works):
            if self._must_place and (self._events.empty() or time.monotonic() > deadline):
                self._place()
            if time.monotonic() > deadline:
                break
            self._handle_next_event(deadline)
        finished = [work for work in self._works if work.is_finished]
        for work in finished:
            self._retire(work)
        return finished

    @override
    def close(self) -> None:
        if not self._ray_is_alive():
            return
        self._reservations.ask_for({})
        for worker in self._roster.having(*SERVING):
            self._remove(worker)
        deadline = time.monotonic() + CLOSING_SECONDS
        while self._roster and time.monotonic() < deadline:
            for worker in self._roster.having(WorkerState.SPARE):
                self._dismiss(worker)
            self._handle_next_event(deadline)
        for worker in self._roster:
            self._remove(worker)

    def _check_ray_lives(self) -> None:
        if not self._ray_is_alive():
            raise RunError("Ray died. Results shown as done are safe: run again to go on.")

    def _defer(self, handler: Callable[..., None], *arguments: object) -> None:
        self._events.put(partial(handler, *arguments))

    def _handle_next_event(self, deadline: float) -> None:
        try:
            event = self._events.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            return
        event()

    def _survey(self) -> None:
        """Take back the cases on nodes that were lost, and stop the run if all that is left has long had no nodes."""
        self._nodes.survey()
        now = time.monotonic()
        self._next_survey = now + SURVEY_SECONDS
        for worker in self._roster:
            if any(node not in self._nodes.live for node, _ in worker.parts):
                log.warning("%s: a node was lost; %d cases go back in the queue", worker.work.name, len(worker.numbers))
                worker.work.put_back(worker.numbers)
                self._remove(worker)
        pending = [work for work in self._queues if work.unanswered]
        if not pending or any(self._nodes.can_hold(work.request) for work in pending):
            self._homeless_at = now + HOMELESS_SECONDS
        elif now > self._homeless_at:
            work = pending[0]
            raise NodesLostError(
                f"The nodes that are left do not hold {work.request.capacity} for stage '{work.name}'."
            )

    def _count_free(self) -> dict[str, Capacity]:
        return self._nodes.at_most_free(part for worker in self._roster for part in worker.parts)

    def _retire(self, work: Work) -> None:
        self._works.remove(work)
        self._queues = [other for other in self._queues if other not in work.queues]
        for worker in self._roster.having(WorkerState.IDLE):
            if worker.work in work.queues:
                self._release(worker)

    # Finding workers for cases

    def _place(self) -> None:
        """Give waiting cases to the workers that there are, ask Ray for more, and let go of those in the way."""
        self._check_ray_lives()
        self._feed_idle_workers()
        self._employ_spare_workers()
        self._shares.end_spent_clearings()
        self._ask_for_rooms()
        self._must_place = False
        self._release_idle_workers()
        self._remove_unwanted_workers()

    def _feed_idle_workers(self) -> None:
        for worker in self._roster.having(WorkerState.IDLE):
            if _next_queue(worker):
                self._feed(worker)

    def _employ_spare_workers(self) -> None:
        for worker in self._roster.having(WorkerState.SPARE):
            suited = self._shares.neediest_first(work for work in self._queues if worker.suits(work.request))
            if suited:
                self._start_task(worker, suited[0])

    def _ask_for_rooms(self) -> None:
        wanting = self._shares.neediest_first(self._queues)
        if any(map(self._is_changing_rooms, self._awaiting_ray_train)):
            wanting = []
        self._reservations.ask_for(room_demands(wanting, self._roster, self._nodes, self._shares.cleared_nodes))
        self._refused = [work for work in wanting if self._reservations.is_refused(self._nodes.room_for(work.request))]

    def _is_changing_rooms(self, worker: WorkerRecord) -> bool:
        return worker.seconds_in_state < RAY_TRAIN_START_SECONDS and not self._actors[worker].ray_train_has_its_room()

    def _hear_reservation(self, reservation: Reservation, is_granted: bool) -> None:
        if not self._reservations.take(reservation):
            return
        self._must_place = True
        fitting = [work for work in self._queues if self._nodes.room_for(work.request) == reservation.room]
        wanting = self._shares.neediest_first(fitting)
        nodes = reservation.nodes() if is_granted and wanting else []
        if not nodes or not all(nodes):
            reservation.cancel()
            return
        for node in nodes:
            self._shares.note_grant(node)
        is_for_ray_train = wanting[0].request.workers > 1
        worker = WorkerRecord(wanting[0], [] if is_for_ray_train else list(zip(nodes, reservation.room, strict=True)))
        self._actors[worker] = ActorInRoom(worker.work, reservation, partial(self._defer, self._hear_worker, worker))
        self._start_task(worker, worker.work)

    # Feeding workers

    def _start_task(self, worker: WorkerRecord, work: Work) -> None:
        self._roster.set_state(worker, WorkerState.STARTING, work)
        self._actors[worker].start(work)

    def _feed(self, worker: WorkerRecord) -> None:
        """Give a worker that holds no cases the next thing to do."""
        work = _next_queue(worker)
        if work is None and len(worker.work.queues) > 1 and not worker.work.is_finished:
            self._roster.set_state(worker, WorkerState.IDLE)
        elif work is None or self._shares.gives_way(worker, self._refused):
            self._release(worker)
        elif work not in worker.started:
            self._start_task(worker, work)
        else:
            self._send_batch(worker, work)

    def _send_batch(self, worker: WorkerRecord, work: Work) -> None:
        self._roster.set_state(worker, WorkerState.WORKING, work)
        if work.request.workers > 1:
            # Ray Train makes a placement group of its own, so no reservation may wait for the room meanwhile.
            self._awaiting_ray_train.add(worker)
            self._reservations.ask_for({})
            self._actors[worker].give_room_back()
        seconds = max(BATCH_SECONDS, len(self._roster) / MAX_REPORTS_PER_SECOND)
        batch = work.assign(seconds, self._roster.serving(work), worker.started[work])
        worker.numbers = batch.numbers
        self._actors[worker].work(work, batch)

    def _hear_worker(self, worker: WorkerRecord, answer: Future[WorkerReport]) -> None:
        if worker not in self._roster:
            return
        try:
            report = answer.result()
        except RayError as error:
            self._handle_loss(worker, error)
            return
        self._lost_at_start = 0
        if worker.state is WorkerState.STOPPING:
            self._make_spare(worker)
        elif report.fatal and worker.work.is_finished:  # it started too late to matter
            self._remove(worker)
        else:
            self._take_report(worker, report)

    def _take_report(self, worker: WorkerRecord, report: WorkerReport) -> None:
        work = worker.work
        _log_report(worker, report)
        worker.numbers = work.settle(worker.numbers, report)
        if report.fatal:
            raise RunError(f"Stage '{work.name}': {report.fatal}")
        self._must_place |= len(work.queues) > 1 or worker.state is WorkerState.STARTING
        self._awaiting_ray_train.discard(worker)
        if worker.state is WorkerState.STARTING:
            worker.started[work] = report.cases_at_once
            self._feed(worker)
        elif report.busy:
            self._actors[worker].work(work, None)
        elif work.request.workers > 1:  # its room has gone with Ray Train's run
            self._remove(worker)
        else:
            self._feed(worker)

    def _handle_loss(self, worker: WorkerRecord, error: RayError) -> None:
        work = worker.work
        if worker.state is WorkerState.STARTING:
            self._lost_at_start += 1
        if worker.state is not WorkerState.STOPPING:
            if isinstance(error, RayTaskError) or self._lost_at_start > MAX_LOST_AT_START + len(self._roster):
                raise RunError(
                    f"Stage '{work.name}': workers cannot run. Is neon-hpc installed on every node?\n{error}"
                )
            cause = str(error).strip().splitlines()[-1][:MAX_QUOTED_LENGTH]
            log.warning(
                "%s: a worker was lost; %d cases go back in the queue. %s", work.name, len(worker.numbers), cause
            )
            # Which case killed the actor is not known, if any did. Smaller batches close in on it.
            crash = f"Its worker died: {cause}" if len(worker.numbers) == 1 else None
            work.put_back(worker.numbers, crash, pieces=LOST_BATCH_PIECES)
        self._remove(worker)

    # Letting workers go

    def _release_idle_workers(self) -> None:
        """Free idle workers that have waited long, or that hold room or a licence for which other cases wait."""
        patience = WANTED_IDLE_SECONDS if self._refused else IDLE_SECONDS
        if any(not self._roster.serving(work) for work in self._refused):
            patience = 0
        needed_limits = {key for work in self._queues if work.queued for key in work.limits}
        for worker in self._roster.having(WorkerState.IDLE):
            if worker.seconds_in_state >= patience or not needed_limits.isdisjoint(worker.work.limits):
                self._release(worker)

    def _remove_unwanted_workers(self) -> None:
        """Give back the room of workers with no task, unless a stage may use them soon and none needs that room."""
        workers = self._roster.having(WorkerState.SPARE) + self._roster.late_starters()
        if not workers:
            return
        requests = {*self._upcoming(), *(work.request for work in self._queues if work.queued or len(work.queues) > 1)}
        for worker in workers:
            is_of_use = worker.seconds_in_state < IDLE_SECONDS and any(map(worker.suits, requests))
            holds_licence = worker.state is WorkerState.STARTING and bool(worker.work.limits)
            is_in_the_way = any(not worker.suits(work.request) for work in self._refused)
            if holds_licence or is_in_the_way or not is_of_use:
                self._dismiss(worker)

    def _dismiss(self, worker: WorkerRecord) -> None:
        """Let a worker with no task go. A spare's processes end by themselves, so that their exit handlers run."""
        if worker.state is not WorkerState.SPARE:
            self._remove(worker)
            return
        self._roster.set_state(worker, WorkerState.STOPPING)
        worker.is_leaving = True
        self._actors[worker].release(keeps_gangs=False)

    def _release(self, worker: WorkerRecord) -> None:
        if worker.work.request.workers > 1:
            self._remove(worker)
            return
        self._roster.set_state(worker, WorkerState.STOPPING)
        worker.started.clear()
        # A process that has served a work with limits may hold a licence until it ends.
        self._actors[worker].release(keeps_gangs=not worker.is_leaving and not worker.work.limits)
        if worker.is_leaving:  # its node must be barred to others before its room is free
            self._ask_for_rooms()
        self._must_place = True

    def _make_spare(self, worker: WorkerRecord) -> None:
        if worker.is_leaving:
            self._remove(worker)
            return
        self._roster.set_state(worker, WorkerState.SPARE)
        worker.heir = None
        self._must_place = True

    def _remove(self, worker: WorkerRecord) -> None:
        actor = self._actors.pop(worker)
        self._roster.remove(worker)
        self._awaiting_ray_train.discard(worker)
        self._must_place = True
        if self._ray_is_alive():
            actor.kill()


def _next_queue(worker: WorkerRecord) -> Work | None:
    """Give the most urgent queue of a worker's work that has cases and that it can serve."""
    return next((work for work in worker.work.queues if work.queued and worker.can_switch_to(work)), None)


def _log_report(worker: WorkerRecord, report: WorkerReport) -> None:
    name = worker.work.name
    if report.output:
        log.info("%s printed:\n%s", name, report.output.rstrip())
    if report.cut_short:
        log.info("%s: %d cases that ran together will run one by one. %s", name, report.cut_short, report.crash)
    elif report.crash:
        log.warning("%s: case %d was cut short. %s", name, worker.numbers[report.answered], report.crash)
