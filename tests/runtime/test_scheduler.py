"""The scheduler, on the tests' shared Ray of two cores."""

import os
import signal
import subprocess
from contextlib import closing, contextmanager

import psutil
import pytest
import ray

from neon_hpc.errors import NodesLostError, RunError
from neon_hpc.runtime import scheduler as scheduling
from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.ray_node import READY, node_command
from neon_hpc.runtime.reservations import live_nodes
from neon_hpc.runtime.resources import Capacity, Request
from neon_hpc.runtime.scheduler import Scheduler
from tests.helpers import require_petsc, wait_until
from tests.runtime.tasks import (
    Dawdler,
    Hoarder,
    LastRankDies,
    LastRankFillsDisk,
    Leaker,
    Licensed,
    MemoryWork,
    Paced,
    Probe,
    Together,
    TorchUser,
    events,
    finish,
    step_until,
)

ENDLESS = 10**6


def placement_groups(*states):
    return [group for group in ray.util.placement_group_table().values() if group["state"] in states]


def free_cores():
    return ray.available_resources().get("CPU", 0)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def joined_node(capacity, **variables):
    """Add a node to the shared Ray, and give the process that keeps it up."""
    command = node_command("join", ray.get_runtime_context().gcs_address, capacity)
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"} | variables
    try:
        with subprocess.Popen(
            command, env=environment, process_group=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as node:
            assert any(line.startswith(READY.encode()) for line in node.stdout)
            yield node
    finally:
        wait_until(lambda: len(live_nodes()) == 1)


@pytest.fixture
def upcoming():
    return [Request()]


@pytest.fixture
def scheduler(shared_ray, upcoming):
    wait_until(lambda: free_cores() == 2)
    with closing(Scheduler(lambda: True, lambda: upcoming)) as executor:
        yield executor
    wait_until(lambda: not placement_groups("PENDING", "CREATED"))


@pytest.fixture
def foreign_actor(shared_ray):
    """Another user of the cluster, which holds one core."""

    class Foreigner:
        def ping(self):
            pass

    actor = ray.remote(num_cpus=1)(Foreigner).remote()
    yield actor
    ray.kill(actor)


def test_a_worker_keeps_its_process_for_the_next_work_and_goes_when_none_can_use_it(scheduler, upcoming, tmp_path):
    diary = tmp_path / "diary"
    works = [finish(scheduler, MemoryWork(Probe(diary=diary), 1)) for _ in range(3)]
    (pid,) = set.union(*(work.seen("pid") for work in works))
    assert works[0].seen("device") == {"cpu"}
    upcoming.clear()
    step_until(scheduler, lambda: free_cores() == 2 and has_ended(pid))
    assert events(diary) == ["enter", "start", "leave", "enter", "case 0", "leave", "stop"] * 3


def test_no_task_gets_a_process_that_has_run_a_users_code(scheduler):
    works = [finish(scheduler, MemoryWork(Leaker(runs_user_code=is_users), 1)) for is_users in (True, True, False)]
    works += [finish(scheduler, MemoryWork(Leaker(runs_user_code=is_users), 1)) for is_users in (True, False)]
    first, second, clean, last_users, after = (work.results[0] for work in works)
    assert not any(result["saw_leak"] for result in (first, second, clean, last_users, after))
    assert len({first["pid"], second["pid"], clean["pid"], last_users["pid"], after["pid"]}) == 5
    assert last_users["parent"] != clean["pid"], "nor does a user's code get one that has run a task"
    assert first["parent"] == second["parent"] == clean["pid"], "the first two ran in copies, which import nothing"
    assert first["random"] != second["random"]
    wait_until(lambda: all(has_ended(result["child"]) for result in (first, second, last_users)))


@pytest.mark.parametrize("limits", [{"licence": 1}, {}])
def test_exit_handlers_run_at_once_under_a_limit_and_else_when_the_worker_goes(shared_ray, upcoming, tmp_path, limits):
    diary = tmp_path / "diary"
    with closing(Scheduler(lambda: True, lambda: upcoming)) as scheduler:
        finish(scheduler, MemoryWork(Licensed(diary=diary), 1, limits=limits))
        step_until(scheduler, lambda: events(diary)[-1] == ("exit" if limits else "stop"))
    wait_until(lambda: events(diary)[-1] == "exit")


def test_a_worker_that_is_slow_to_stop_keeps_no_stage_from_a_free_core(scheduler, tmp_path):
    slow = finish(scheduler, MemoryWork(Dawdler(diary=tmp_path / "diary"), 1))
    following = finish(scheduler, MemoryWork(Probe(), 1))
    (pid,) = slow.seen("pid")
    assert not has_ended(pid) and following.seen("parent") != slow.seen("parent")
    (tmp_path / "diary").unlink()


def test_a_crash_in_a_copy_is_told_as_any_other(scheduler):
    work = finish(scheduler, MemoryWork(Probe(runs_user_code=True, crashes=0), 1))
    assert work.causes[0].startswith("It crashed 3 times. Its process was killed by SIGKILL")


def test_a_stage_with_a_memory_limit_gets_a_new_process(scheduler):
    first = finish(scheduler, MemoryWork(Probe(), 1, expected_memory=1e9))
    second = finish(scheduler, MemoryWork(Probe(), 1, memory=1e9))
    assert first.seen("pid") != second.seen("pid") and first.seen("parent") == second.seen("parent")


def test_ranks_are_told_of_one_another_run_cases_together_and_are_kept(scheduler, upcoming):
    require_petsc()
    upcoming.append(Request(ranks=2))
    first = finish(scheduler, MemoryWork(Probe(cases_at_once=4, fails=30), 60, ranks=2))
    assert first.seen("ranks") == {2} and max(first.seen("together")) > 1
    assert list(first.causes) == [30] and first.causes[30].startswith("It crashed 3 times. ValueError: no good")
    second = finish(scheduler, MemoryWork(Probe(), 1, ranks=2))
    assert second.seen("pid") == {first.results[59]["pid"]}


def test_the_death_or_full_disk_of_a_rank_without_a_socket_is_told_by_its_cause(scheduler):
    require_petsc()
    work = finish(scheduler, MemoryWork(LastRankDies(), 1, ranks=2))
    assert work.causes[0].startswith("It crashed 3 times. One of its ranks was killed by SIGKILL")
    with pytest.raises(RunError, match=r"disk .*is full"):
        finish(scheduler, MemoryWork(LastRankFillsDisk(), 1, ranks=2))


def test_a_fault_in_a_joint_call_is_pinned_on_its_own_case(scheduler):
    task = Probe(cases_at_once=16, fails=100, crashes=200, hangs=300)
    work = finish(scheduler, MemoryWork(task, 2000, timeout=8))
    assert sorted(work.causes) == [100, 200, 300] and len(work.results) == 1997
    assert work.causes[100].startswith("ValueError: no good")
    assert work.causes[200].startswith("It crashed 3 times")
    assert work.causes[300] == "It passed its timeout of 8 s."
    assert max(work.seen("together")) == 16


def test_cases_that_pass_the_memory_limit_only_together_do_not_fail(scheduler):
    work = finish(scheduler, MemoryWork(Hoarder(cases_at_once=4), 40, memory=3e8))
    assert not work.causes and work.seen("together") == {1}


def test_idle_workers_do_not_keep_a_wide_stage_waiting(scheduler, tmp_path):
    diary = tmp_path / "diary"
    narrow = MemoryWork(Probe(diary=diary, gate=tmp_path / "gate"), 2)
    scheduler.add(narrow)
    step_until(scheduler, lambda: {"case 0", "case 1"} <= set(events(diary)))
    (tmp_path / "gate").touch()
    step_until(scheduler, lambda: narrow.is_finished)
    scheduler.add(wide := MemoryWork(Probe(), 1, cpus=2))
    step_until(scheduler, lambda: placement_groups("CREATED") and wide.is_finished)
    assert all(map(has_ended, narrow.seen("pid")))


@pytest.mark.parametrize("memory", [0, 2e9], ids=["a worker changes sides", "a worker leaves"])
def test_a_later_stage_gets_its_share_from_one_that_fills_the_cluster(scheduler, memory):
    scheduler.add(first := MemoryWork(Paced(), ENDLESS))
    step_until(scheduler, lambda: len(first.seen("pid")) == 2)
    second = finish(scheduler, MemoryWork(Probe(), 3, expected_memory=memory))
    assert len(second.seen("pid")) == 1
    assert (second.seen("pid") <= first.seen("pid")) == (not memory)


def test_one_worker_serves_queues_that_feed_each_other_with_a_process_for_each(scheduler, tmp_path):
    diary = tmp_path / "diary"
    answers = MemoryWork(Probe(diary=diary), 0)
    questions = MemoryWork(Probe(diary=diary), 1)
    answers.queues = questions.queues = [answers, questions]
    questions.on_results = answers.enqueue
    answers.on_results = lambda numbers: questions.enqueue(numbers[numbers < 9] + 1)
    finish(scheduler, questions)
    assert len(answers.results) == len(questions.results) == 10
    assert len(answers.seen("pid") | questions.seen("pid")) == 2 and answers.seen("parent") == questions.seen("parent")
    step_until(scheduler, lambda: events(diary).count("stop") == 2)


def test_a_limit_holds_over_all_work_that_shares_it(scheduler, tmp_path):
    diary = tmp_path / "diary"
    works = [MemoryWork(Probe(diary=diary), 20, limits={"licence": 1}) for _ in range(2)]
    for work in works:
        scheduler.add(work)
    step_until(scheduler, lambda: events(diary).count("stop") == 2)
    assert [event for event in events(diary) if event in ("start", "stop")] == ["start", "stop"] * 2


def test_beside_a_foreign_actor_work_runs_on_what_is_left_and_the_rest_is_asked_for(scheduler, foreign_actor):
    ray.get(foreign_actor.ping.remote())
    scheduler.add(wide := MemoryWork(Probe(), 1, cpus=2))
    narrow = finish(scheduler, MemoryWork(Probe(), 50))
    assert len(narrow.seen("pid")) == 1 and not wide.results
    assert {"CPU": 2} in [group["bundles"][0] for group in placement_groups("PENDING")], "an autoscaler sees this"
    ray.kill(foreign_actor)
    step_until(scheduler, lambda: wide.is_finished)


def test_the_cases_of_a_killed_actor_are_run_again(scheduler, tmp_path):
    diary = tmp_path / "diary"
    actor = finish(scheduler, MemoryWork(Probe(), 1)).results[0]["parent"]
    scheduler.add(work := MemoryWork(Probe(diary=diary, gate=tmp_path / "gate"), 1))
    step_until(scheduler, lambda: "case 0" in events(diary))
    os.kill(actor, signal.SIGKILL)
    step_until(scheduler, lambda: events(diary).count("case 0") == 2)
    (tmp_path / "gate").touch()
    step_until(scheduler, lambda: work.is_finished)
    assert not work.causes and work.seen("parent") != {actor}


def test_on_two_nodes_gpus_are_spared_room_is_made_for_a_wide_stage_and_a_lost_node_costs_no_case(scheduler, tmp_path):
    """The second node has two cores, more memory, and a GPU that only Ray believes in."""
    with joined_node(Capacity(2, 1, 16e9), RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0") as node:
        wait_until(lambda: free_cores() == 4)
        plain = finish(scheduler, MemoryWork(Probe(), 1, expected_memory=1e9))
        assert node.pid not in [process.pid for process in psutil.Process(int(plain.results[0]["pid"])).parents()]

        scheduler.add(narrow := MemoryWork(Paced(), ENDLESS))
        step_until(scheduler, lambda: len(narrow.seen("pid")) == 4)
        assert narrow.seen("gpus") == {""}, "not even on the node whose Ray hides none"
        finish(scheduler, MemoryWork(Probe(), 1, cpus=2))
        step_until(scheduler, lambda: len(narrow.seen("pid")) == 6)
        held_back = max(narrow.results)
    step_until(scheduler, lambda: narrow.results.keys() >= set(range(held_back + 500)))
    assert not narrow.causes


def test_a_gang_across_nodes_waits_for_an_autoscaler_and_a_lost_node_costs_no_case(shared_ray, tmp_path, monkeypatch):
    require_petsc()
    monkeypatch.setattr(scheduling, "HOMELESS_SECONDS", -1)
    wait_until(lambda: free_cores() == 2)
    work = MemoryWork(Probe(diary=tmp_path / "diary", gate=tmp_path / "gate"), 5, ranks=3)
    with closing(Scheduler(lambda: True, promised=[Capacity(2, 0, 8e9)] * 2)) as scheduler:
        scheduler.add(work)
        step_until(scheduler, lambda: placement_groups("PENDING"))
        assert placement_groups("PENDING")[0]["bundles"] == {0: {"CPU": 2}, 1: {"CPU": 1}}
        with joined_node(Capacity(1, 0, 8e9)) as node:
            step_until(scheduler, lambda: events(tmp_path / "diary").count("case 0") == 3)
            kill_tree(node.pid)
        with joined_node(Capacity(1, 0, 8e9)):
            step_until(scheduler, lambda: events(tmp_path / "diary").count("case 0") == 6)
            (tmp_path / "gate").touch()
            step_until(scheduler, lambda: work.is_finished)
    assert not work.causes and len(work.results) == 5 and work.seen("ranks") == {3}
    wait_until(lambda: not placement_groups("PENDING", "CREATED"))


def test_a_stage_that_no_nodes_hold_stops_the_run_only_once_the_others_are_done(scheduler, monkeypatch):
    monkeypatch.setattr(scheduling, "HOMELESS_SECONDS", -1)
    scheduler.add(MemoryWork(Probe(), 1, name="wide", ranks=3))
    assert len(finish(scheduler, MemoryWork(Paced(), 150)).results) == 150
    with pytest.raises(NodesLostError, match=r"3 CPUs.*'wide'"):
        step_until(scheduler, lambda: False)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_gpu_that_only_ray_believes_in_stops_the_run_with_the_cure(shared_ray, tmp_path, workers):
    """No machine has a GPU of this number, so the test holds where there is a real one too."""
    with joined_node(Capacity(2, 2, 8e9), CUDA_VISIBLE_DEVICES="98,99"), closing(Scheduler(lambda: True)) as scheduler:
        work = MemoryWork(TorchUser(), 1, gpus=1, workers=workers)
        work.scratch = tmp_path / "scratch"
        with pytest.raises(RunError, match=r"given a GPU and cannot use it.*(make setup GPU=yes|nvidia-smi)"):
            finish(scheduler, work)
    assert not work.results and not work.causes


def test_ray_trains_workers_meet_without_flock_see_no_gpu_and_a_timeout_fails_one_case(scheduler, tmp_path):
    work = MemoryWork(Together(hangs=1), 2, workers=2, timeout=20)
    work.scratch = tmp_path / "scratch"
    scheduler.add(work)
    step_until(scheduler, lambda: work.is_finished)
    assert (work.seen("sum"), work.seen("gpus"), work.seen("store")) == ({3}, {""}, {"MeetingStore"})
    assert work.causes == {1: "It passed its timeout of 20 s."}
