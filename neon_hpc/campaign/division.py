"""Dividing a campaign's stages into jobs.

A job waits for whole jobs. So two stages share one only if they have the same pool, and the same stages of other pools
before them and after them. Then no stage waits for a stage of another pool that it does not need, and no job holds its
nodes while it waits. Any two of the jobs that are left, if joined, would break that rule.
"""

import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from neon_hpc.stages.base import Stage


class JobOutline(NamedTuple):
    """The pool of a job by its name, its stages, and the numbers of the jobs that it waits for."""

    pool: str
    stages: list[str]
    after: list[int]


def is_made_at_once(stage: Stage) -> bool:
    """Tell whether a stage is finished by the first driver that starts, whichever job it is in, as a table is."""
    return not stage.needs_workers and not stage.own_store_inputs


def divide(stages: Mapping[str, Stage], pools: Mapping[str, str]) -> list[JobOutline]:
    """Give the jobs, each after those that it waits for.

    Args:
        stages: All of a campaign's by their names, each after those that it reads.
        pools: The name of the pool of each stage that is to run.
    """
    with_work = {name: pool for name, pool in pools.items() if not is_made_at_once(stages[name])} or pools
    jobs = _jobs_for(_needs(stages.values(), with_work), pools)
    # The rest are in the first job, which answers for their failures. No job needs to wait for it on their account.
    jobs[0].stages[:0] = [name for name in pools if name not in with_work]
    return jobs


def _jobs_for(needs: Mapping[str, set[str]], pools: Mapping[str, str]) -> list[JobOutline]:
    before = _all_that_lead_to(needs)
    after = _all_that_lead_to(_reversed(needs))
    alike: dict[object, list[str]] = defaultdict(list)
    for name in needs:
        elsewhere = frozenset(other for other in before[name] | after[name] if pools[other] != pools[name])
        alike[pools[name], elsewhere & before[name], elsewhere & after[name]].append(name)
    groups = list(alike.values())
    group_of = {name: index for index, group in enumerate(groups) for name in group}
    waits = {
        index: sorted({group_of[source] for name in group for source in needs[name]} - {index})
        for index, group in enumerate(groups)
    }
    order = list(graphlib.TopologicalSorter(waits).static_order())
    return [
        JobOutline(pools[groups[index][0]], groups[index], sorted(map(order.index, waits[index]))) for index in order
    ]


def _all_that_lead_to(sources: Mapping[str, Iterable[str]]) -> dict[str, set[str]]:
    """Give for each name its sources, their sources, and so on."""
    leading_to: dict[str, set[str]] = {}
    for name in graphlib.TopologicalSorter(sources).static_order():
        leading_to[name] = {earlier for source in sources[name] for earlier in (source, *leading_to[source])}
    return leading_to


def _needs(stages: Iterable[Stage], to_run: Collection[str]) -> dict[str, set[str]]:
    """Name for each stage that is to run the others that it must not run ahead of.

    They are those that it reads, even by way of stages that do not run, and the last that shares a limit with it. A
    driver counts only its own workers, so a licence that several jobs need is held by one of them at a time.
    """
    needs: dict[str, set[str]] = {}
    last_under_limit: dict[str, str] = {}
    for stage in stages:
        needs[stage.name] = set()
        for source in stage.own_store_inputs:
            needs[stage.name] |= {source} if source in to_run else needs[source]
        if stage.name in to_run:
            for key in stage.limit_keys:
                if key in last_under_limit:
                    needs[stage.name].add(last_under_limit[key])
                last_under_limit[key] = stage.name
    return {name: sources for name, sources in needs.items() if name in to_run}


def _reversed(sources: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    followers: dict[str, list[str]] = {name: [] for name in sources}
    for name, earlier in sources.items():
        for source in earlier:
            followers[source].append(name)
    return followers
