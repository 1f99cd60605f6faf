"""How a worker's ranks are divided among nodes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neon_hpc.runtime.resources import Capacity, Request


@pytest.mark.parametrize(
    ("asked", "nodes", "parts"),
    [
        ({"ranks": 4}, [(2,), (2,), (4,)], [(4,)]),
        ({"ranks": 96}, [(64,)] * 4, [(64,), (32,)]),
        ({"ranks": 5, "cpus": 2}, [(3,), (8,), (3,)], [(8,), (2,)]),
        ({"ranks": 4, "expected_memory": 400}, [(8, 0, 250)] * 2, [(2, 0, 200)] * 2),
        ({"ranks": 8, "gpus": 4}, [(4, 2), (4, 0), (4, 2)], [(4, 2)] * 2),
        ({"ranks": 3}, [(1,), (1,)], []),
        ({"cpus": 2}, [(1,), (1,)], []),
        ({"workers": 3}, [(2,), (1,)], [(1,)] * 3),
    ],
)
def test_ranks_take_one_node_if_they_can_and_else_the_fewest(asked, nodes, parts):
    assert Request(**asked).parts_on(Capacity(*node) for node in nodes) == tuple(Capacity(*part) for part in parts)


@given(st.integers(1, 40), st.integers(1, 3), st.lists(st.tuples(st.integers(0, 16), st.integers(0, 16)), max_size=6))
def test_a_gang_fits_just_if_its_ranks_do_and_each_part_has_a_node_of_its_own(ranks, cpus, sizes):
    nodes = [Capacity(cores, 0, memory) for cores, memory in sizes]
    parts = Request(ranks=ranks, cpus=cpus, expected_memory=ranks).parts_on(nodes)
    holds = sorted((min(cores // cpus, memory) for cores, memory in sizes), reverse=True)
    assert bool(parts) == (sum(holds) >= ranks)
    assert sum(part.cpus for part in parts) == (ranks * cpus if parts else 0)
    assert all(part.cpus <= most * cpus for part, most in zip(parts, holds, strict=False))
