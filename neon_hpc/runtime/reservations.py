"""Asking Ray for room, with a placement group for each worker. Ray chooses the nodes, and its autoscaler sees all."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import ray
from ray.util.placement_group import PlacementGroup

from neon_hpc.runtime.resources import Capacity

# Ray grants room that is free within milliseconds, and tells nobody when there is none.
REFUSAL_SECONDS = 0.25
_NODE_LABEL = "ray.io/node-id"


# What one worker needs, in parts that each lie on one node. A gang across nodes has several, and so has Ray Train.
Room = tuple[Capacity, ...]


class Demand(NamedTuple):
    """What is asked for of one kind of room.

    Attributes:
        rooms: How many.
        barred_nodes: The nodes on which they must not lie.
        shunned_nodes: Those on which they are to lie only once the others are full.
    """

    rooms: int
    barred_nodes: frozenset[str] = frozenset()
    shunned_nodes: frozenset[str] = frozenset()


@dataclass(eq=False)
class Reservation:
    """A placement group for one room, which waits until Ray has that room and then holds it."""

    room: Room
    barred_nodes: frozenset[str]
    group: PlacementGroup

    def nodes(self) -> list[str]:
        """Ask Ray for the id of the node on which it has granted each part. One that was lost since has none."""
        by_part = ray.util.placement_group_table(self.group)["bundles_to_node_id"]
        return [by_part[part] for part in range(len(self.room))]

    def cancel(self) -> None:
        """Withdraw it, or give its room back."""
        ray.util.remove_placement_group(self.group)


class Reservations:
    """The reservations that wait for Ray.

    Args:
        on_answer: Called, from another thread, with a reservation and whether Ray has granted it.
    """

    def __init__(self, on_answer: Callable[[Reservation, bool], None]) -> None:
        self._on_answer = on_answer
        self._waiting: dict[Room, list[Reservation]] = defaultdict(list)
        self._waiting_since: dict[Room, float] = {}
        self._overflowing: set[Room] = set()  # which may lie on their shunned nodes

    def ask_for(self, demands: Mapping[Room, Demand]) -> None:
        """Make and withdraw reservations until just these wait. Ray tries new ones in the order given."""
        self._overflowing &= demands.keys()
        demands = {room: self._with_shunned_nodes_barred(room, demand) for room, demand in demands.items()}
        for room in list(self._waiting):
            self._withdraw_beyond(room, demands.get(room, Demand(0)))
        self._waiting_since = {room: self._waiting_since.get(room, time.monotonic()) for room in demands}
        for room, demand in demands.items():
            while len(self._waiting[room]) < demand.rooms:
                self._waiting[room].append(self._reserve(room, demand.barred_nodes))

    def take(self, reservation: Reservation) -> bool:
        """Hand an answered reservation over to the caller. Give False if it has been withdrawn meanwhile."""
        if reservation not in self._waiting.get(reservation.room, ()):
            return False
        self._waiting[reservation.room].remove(reservation)
        self._waiting_since.pop(reservation.room, None)
        return True

    def is_refused(self, room: Room) -> bool:
        """Say whether such a room has been wanted for so long that Ray has none free."""
        return room in self._waiting_since and time.monotonic() - self._waiting_since[room] > REFUSAL_SECONDS

    def _with_shunned_nodes_barred(self, room: Room, demand: Demand) -> Demand:
        """Bar the shunned nodes, until Ray has refused the room without them."""
        if demand.shunned_nodes and room not in self._overflowing and self.is_refused(room):
            self._overflowing.add(room)
            del self._waiting_since[room]
        if room in self._overflowing:
            return demand
        return Demand(demand.rooms, demand.barred_nodes | demand.shunned_nodes)

    def _withdraw_beyond(self, room: Room, demand: Demand) -> None:
        kept: list[Reservation] = []
        for reservation in self._waiting.pop(room):
            if len(kept) < demand.rooms and reservation.barred_nodes == demand.barred_nodes:
                kept.append(reservation)
            else:
                reservation.cancel()
        if kept:
            self._waiting[room] = kept

    def _reserve(self, room: Room, barred_nodes: frozenset[str]) -> Reservation:
        selector = {_NODE_LABEL: f"!in({','.join(sorted(barred_nodes))})"} if barred_nodes else {}
        group = ray.util.placement_group(
            [part.for_ray() for part in room], bundle_label_selector=[selector] * len(room)
        )
        reservation = Reservation(room, barred_nodes, group)

        def answer(future: Future[object]) -> None:
            self._on_answer(reservation, future.exception() is None)

        group.ready().future().add_done_callback(answer)
        return reservation


def live_nodes() -> dict[str, Capacity]:
    """Give all that each live node of the connected Ray has, by its id."""
    return {node["NodeID"]: Capacity.from_ray(node["Resources"]) for node in ray.nodes() if node["Alive"]}


def note_placement_group(folder: Path) -> None:
    """In a worker of Ray Train, leave the id of its placement group for `noted_groups`."""
    if group := ray.util.get_current_placement_group():
        (folder / f"{group.id.hex()}.placement").touch()


def noted_groups(folder: Path) -> list[str]:
    """Give the ids that `note_placement_group` has left in a folder."""
    return [note.stem for note in folder.glob("*.placement")]


def remove_noted_groups(folder: Path) -> None:
    """Give back the room of a Ray Train run that was killed, which Ray would hold until the driver ends."""
    for group_id in noted_groups(folder):
        ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group_id)))
    shutil.rmtree(folder, ignore_errors=True)
