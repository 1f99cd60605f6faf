"""The actor's class and its gang, called directly, with no Ray."""

import os
import pickle

import numpy as np
import psutil
import pytest

from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment
from neon_hpc.runtime.worker import Worker
from tests.helpers import ROOT, processes_where, wait_until
from tests.runtime.tasks import Hoarder, Licensed, Lingerer, Reader, events


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    earlier = set(psutil.Process().children())
    yield Worker()
    for gang in set(psutil.Process().children()) - earlier:
        kill_tree(gang.pid)


def run_one_case(worker, task):
    assert not worker.start(0, pickle.dumps(task), Request()).fatal
    (results,) = worker.work(0, Assignment(np.arange(1), {}, seconds=1)).results
    worker.release(keeps_gangs=True)
    return {name: column.item() for name, column in results.values.items()}


def test_later_copies_inherit_the_libraries_for_reading_a_stage(worker):
    first, second = (run_one_case(worker, Reader(runs_user_code=True)) for _ in range(2))
    assert first["parent"] == second["parent"] and first["pid"] != second["pid"]
    assert second["was_imported"] and not first["was_imported"]


def test_a_users_exit_handlers_run_with_the_task_in_effect_and_before_it_stops(worker, tmp_path):
    run_one_case(worker, Licensed(runs_user_code=True, diary=tmp_path / "diary"))
    assert events(tmp_path / "diary")[-4:] == ["enter", "exit", "leave", "stop"]


def test_a_process_that_does_not_end_with_its_task_is_killed(worker):
    pid = run_one_case(worker, Lingerer(runs_user_code=True))["pid"]
    wait_until(lambda: not processes_where(lambda candidate: candidate == pid))


def test_a_limit_on_memory_fails_a_single_case_and_only_cuts_a_joint_call_short(worker):
    worker.start(0, pickle.dumps(Hoarder(cases_at_once=2, hangs=0)), Request(memory=3e8))
    joint = worker.work(0, Assignment(np.arange(2), {}, seconds=1000))
    assert (joint.cut_short, joint.failures) == (2, {}) and "out of memory" in joint.crash
    single = worker.work(0, Assignment(np.arange(2), {}, seconds=1000, most_at_once=1))
    assert list(single.failures) == [0] and "out of memory" in single.failures[0]
