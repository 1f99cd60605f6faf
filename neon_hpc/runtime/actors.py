"""The driver's handle on a worker's Ray actor, and on the room that the actor holds."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from neon_hpc.runtime.hosts import Host, HostShare
from neon_hpc.runtime.reservations import Reservation, noted_groups, remove_noted_groups
from neon_hpc.runtime.task import Assignment, WorkerReport
from neon_hpc.runtime.work import Work
from neon_hpc.runtime.worker import Worker


class ActorInRoom:
    """A new actor for a work, in a granted reservation. No call waits for its answer.

    Args:
        work: The first work that it is to serve.
        reservation: Its room. For a gang across nodes, a further actor holds each part but the first.
        on_report: Called, from another thread, with the answer to each call.
    """

    def __init__(self, work: Work, reservation: Reservation, on_report: Callable[[Future[WorkerReport]], None]) -> None:
        self._reservation: Reservation | None = reservation
        self._on_report = on_report
        self._train_folder = work.scratch if work.request.workers > 1 else None
        self._hosts: list[HostShare] = []
        if self._train_folder:
            from neon_hpc.runtime.ray_train import TrainWorker

            self._actor = _remote(TrainWorker).options(num_cpus=0, max_concurrency=2).remote(self._train_folder)
            return
        for part, need in enumerate(reservation.room[1:], start=1):
            host = _remote(Host).options(max_concurrency=2, **_placed_in(reservation, part)).remote()
            self._hosts.append(HostShare(host, int(need.cpus)))
        self._actor = _remote(Worker).options(**_placed_in(reservation, 0)).remote(self._hosts)

    def start(self, queue: Work) -> None:
        """Have it start the task of a queue."""
        self._follow(self._actor.start.remote(queue.queues.index(queue), queue.task, queue.request))

    def work(self, queue: Work, batch: Assignment | None) -> None:
        """Have it begin a batch of a queue whose task it has started, or with None go on with the last."""
        self._follow(self._actor.work.remote(queue.queues.index(queue), batch))

    def release(self, *, keeps_gangs: bool) -> None:
        """Have it stop all its tasks, and say whether their processes are to stay for others."""
        self._follow(self._actor.release.remote(keeps_gangs))

    def ray_train_has_its_room(self) -> bool:
        """Say whether Ray Train has started its workers, after `give_room_back`."""
        return self._train_folder is not None and bool(noted_groups(self._train_folder))

    def give_room_back(self) -> None:
        """End its reservation. Only an actor for Ray Train, which holds no resources itself, outlives that."""
        if self._reservation:
            self._reservation.cancel()
            self._reservation = None

    def kill(self) -> None:
        """End it with all its processes, and give back all that it held."""
        ray.kill(self._actor)
        for host in self._hosts:
            ray.kill(host.actor)
        self.give_room_back()
        if self._train_folder:
            remove_noted_groups(self._train_folder)

    def _follow(self, answer: "ray.ObjectRef[WorkerReport]") -> None:
        answer.future().add_done_callback(self._on_report)


def _placed_in(reservation: Reservation, part: int) -> dict[str, object]:
    """Give the options of an actor that takes one part of a room."""
    need = reservation.room[part]
    strategy = PlacementGroupSchedulingStrategy(reservation.group, placement_group_bundle_index=part)
    return {"num_cpus": need.cpus, "num_gpus": need.gpus, "scheduling_strategy": strategy}


@functools.cache
def _remote(actor_class: type) -> Any:
    """Give Ray's wrapper of a class, which it sends to the cluster once, however many actors are made."""
    return ray.remote(actor_class)
