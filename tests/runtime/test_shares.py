"""Who gives way to whom, with no Ray."""

import pytest

from neon_hpc.runtime import shares as sharing
from neon_hpc.runtime.resources import Capacity
from neon_hpc.runtime.roster import Roster, WorkerRecord, WorkerState
from tests.runtime.tasks import MemoryWork, Probe


class Node:
    """One node, and a scheduler's part in keeping its roster."""

    def __init__(self):
        self.free = Capacity(0)
        self.roster = Roster()
        self.shares = sharing.Shares(self.roster, lambda: {"node": self.free})

    def run(self, workers, **request):
        work = MemoryWork(Probe(), 1000, **request)
        for _ in range(workers):
            self.roster.set_state(WorkerRecord(work, [("node", work.request.capacity)]), WorkerState.WORKING)
        return work

    def end_batches(self, refused):
        """Give the workers that stop, as each in turn ends a batch."""
        for worker in self.roster.having(WorkerState.WORKING):
            if self.shares.gives_way(worker, [refused]):
                self.roster.set_state(worker, WorkerState.STOPPING)
        return self.roster.having(WorkerState.STOPPING)


@pytest.fixture
def node():
    return Node()


def test_the_stage_with_the_fewest_cores_goes_first_and_then_the_widest(node):
    served = node.run(1)
    narrow = node.run(0)
    wide = node.run(0, cpus=4)
    at_its_limit = node.run(1, limits={"licence": 1})
    assert node.shares.neediest_first([served, narrow, at_its_limit, wide]) == [wide, narrow, served]


def test_half_the_workers_change_to_a_stage_that_they_suit(node):
    node.run(8)
    later = node.run(0)
    assert [worker.heir for worker in node.end_batches(later)] == [later] * 4
    assert not node.shares.cleared_nodes


@pytest.mark.parametrize(("narrow", "free", "leavers"), [(8, 0, 4), (8, 1, 3), (7, 0, 0)])
def test_just_enough_workers_leave_for_a_wide_stage_and_never_more_than_half(node, narrow, free, leavers):
    node.run(narrow)
    node.free = Capacity(free)
    wide = node.run(0, cpus=4)
    assert [worker.is_leaving for worker in node.end_batches(wide)] == [True] * leavers
    assert node.shares.cleared_nodes == ({"node": wide} if leavers else {})


def test_nobody_leaves_for_a_gpu_that_is_not_theirs_to_give(node):
    node.run(8)
    node.run(1, cpus=2, gpus=1)
    assert not node.end_batches(node.run(0, gpus=1))
    assert not node.shares.cleared_nodes


def test_a_node_is_opened_again_if_another_user_takes_the_room_that_was_made(node, monkeypatch):
    monkeypatch.setattr(sharing, "GRANT_SECONDS", -1)
    node.run(4)
    leavers = node.end_batches(node.run(0, cpus=2))
    node.shares.end_spent_clearings()
    assert node.shares.cleared_nodes
    for worker in leavers:
        node.roster.remove(worker)
    node.shares.end_spent_clearings()
    assert not node.shares.cleared_nodes
