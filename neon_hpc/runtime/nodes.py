"""The nodes of the connected Ray, and how a worker's room is divided among them."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple

import ray

from neon_hpc.runtime.reservations import Room, live_nodes
from neon_hpc.runtime.resources import Capacity, Request, nodes_for

log = logging.getLogger(__name__)


class Nodes:
    """What the cluster had when it was last asked.

    Args:
        promised: The nodes to which an autoscaler can grow it, if there is one.

    Attributes:
        live: All that each live node has, by its id.
    """

    def __init__(self, promised: Sequence[Capacity] = ()) -> None:
        self.live: dict[str, Capacity] = {}
        self._promised = promised
        self._rooms: dict[Request, Room] = {}

    def survey(self) -> None:
        """Ask Ray again."""
        live = live_nodes()
        if live != self.live:
            self.live = live
            self._rooms.clear()

    def can_hold(self, request: Request) -> bool:
        """Say whether they, or those that are promised, could hold a worker with this request."""
        return request.fits(nodes_for(request, self.live.values(), self._promised))

    def room_for(self, request: Request) -> Room:
        """Give the room that a worker with this request is to take. One that fits nowhere waits for larger nodes."""
        if request not in self._rooms:
            parts = request.parts_on(nodes_for(request, self.live.values(), self._promised))
            if parts and not request.fits(self.live.values()):
                log.warning("Waiting for the autoscaler to add nodes with %s", "; ".join(map(str, parts)))
            self._rooms[request] = parts or (request.capacity,) * request.workers
        return self._rooms[request]

    def hold_without(self, room: Room, left_out: Collection[str]) -> bool:
        """Say whether the live nodes but for some, if empty, hold a room."""
        spaces = [capacity for node, capacity in self.live.items() if node not in left_out]
        for part in room:
            place = next((place for place, space in enumerate(spaces) if space.holds(part)), None)
            if place is None:
                return False
            spaces[place] -= part
        return True

    def at_most_free(self, held: Iterable[tuple[str, Capacity]]) -> dict[str, Capacity]:
        """Give an upper bound on what is free on each node, from what this run holds there.

        Ray tells what its other users leave only for the cluster as a whole.
        """
        unheld = dict(self.live)
        for node, part in held:
            if node in unheld:
                unheld[node] -= part
        in_all = astuple(Capacity.from_ray(ray.available_resources()))
        return {node: Capacity(*map(min, astuple(left), in_all)) for node, left in unheld.items()}
