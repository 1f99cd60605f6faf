"""Working out which rooms to ask Ray for."""

from collections import defaultdict
from collections.abc import Mapping

from neon_hpc.runtime.nodes import Nodes
from neon_hpc.runtime.reservations import Demand, Room
from neon_hpc.runtime.roster import Roster
from neon_hpc.runtime.work import Work

# Rooms of a kind are asked for as many at a time as are in use, so that their number doubles, but no more than this.
MAX_WAITING_ROOMS = 64


def room_demands(wanting: list[Work], roster: Roster, nodes: Nodes, cleared: Mapping[str, Work]) -> dict[Room, Demand]:
    """Give what to ask for now, in the order of the queues that want it.

    Args:
        wanting: The queues that want more workers, the neediest first.
        roster: The workers that there are. Those that will soon be spare are not asked for again.
        nodes: The cluster's.
        cleared: The nodes on which room is being made, and for whom.
    """
    works_by_room = defaultdict(list)
    for work in wanting:
        works_by_room[nodes.room_for(work.request)].append(work)
    soon_spare = roster.soon_spare()
    demands = {}
    for room, works in works_by_room.items():
        request = works[0].request
        wanted = sum(map(roster.wanted_by, works)) - sum(worker.suits(request) for worker in soon_spare)
        if wanted > 0:
            barred = frozenset(node for node, work in cleared.items() if work not in works)
            in_use = sum(map(roster.serving, works)) + len(cleared) - len(barred)
            demands[room] = _demand(room, min(wanted, max(in_use, 1), MAX_WAITING_ROOMS), nodes, barred)
    return demands


def _demand(room: Room, rooms: int, nodes: Nodes, barred: frozenset[str]) -> Demand:
    if barred and not nodes.hold_without(room, barred):
        return Demand(0)
    # Placement groups, unlike actors, do not keep the cores beside GPUs for those who need them.
    shunned = frozenset(node for node, capacity in nodes.live.items() if capacity.gpus and not room[0].gpus)
    if shunned and nodes.hold_without(room, barred | shunned):
        return Demand(rooms, barred, shunned)
    return Demand(rooms, barred)
