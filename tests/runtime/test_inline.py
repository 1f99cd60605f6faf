"""Runs without Ray."""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import neon_hpc
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime import gpus, machine
from neon_hpc.runtime.inline import InlineExecutor
from neon_hpc.runtime.task import Task
from tests.helpers import COMMAND, ROOT, assert_same_results, cli, python_campaign, read, wait_until
from tests.runtime.tasks import MemoryWork, Probe, events, finish


@pytest.fixture
def inline():
    with closing(InlineExecutor()) as executor:
        yield executor


def test_a_task_is_in_effect_around_its_start_and_its_cases_and_is_stopped(inline, tmp_path):
    work = finish(inline, MemoryWork(Probe(diary=tmp_path / "diary"), 1))
    assert events(tmp_path / "diary") == ["enter", "start", "leave", "enter", "case 0", "leave", "stop"]
    assert work.seen("pid") == {os.getpid()}


def test_a_task_is_told_its_device_and_a_gpu_is_tried_once_torch_is_there(inline, monkeypatch):
    """A function may reach its GPU without torch. One that imports it late would else compute on a core unnoticed."""
    assert finish(inline, MemoryWork(Probe(), 1)).seen("device") == {"cpu"}
    monkeypatch.setattr(machine, "visible_gpus", lambda: 1)
    monkeypatch.setattr(gpus, "why_gpu_is_unusable", lambda: "The driver is too old.")
    monkeypatch.setattr(gpus, "sys", SimpleNamespace(modules={}))
    work = MemoryWork(Probe(), 1000, gpus=0.5)
    work.on_results = lambda numbers: gpus.sys.modules.update(torch=None)
    with pytest.raises(RunError, match="cannot use it: The driver is too old"):
        finish(inline, work)
    assert work.seen("device") == {"cuda"} and len(work.results) < 1000 and not work.causes


def test_cases_run_together_and_an_error_fails_only_its_own(inline):
    work = finish(inline, MemoryWork(Probe(cases_at_once=4, fails=50), 200))
    assert list(work.causes) == [50] and work.causes[50].startswith("ValueError: no good (tasks.py, line")
    assert len(work.results) == 199 and max(work.seen("together")) == 4


def test_all_the_queues_of_a_work_are_served(inline):
    first = MemoryWork(Probe(), 0)
    second = MemoryWork(Probe(), 3)
    first.queues = second.queues = [first, second]
    second.on_results = first.enqueue
    finish(inline, second)
    assert set(first.results) == {0, 1, 2}


class ReusesItsArray(Task):
    def start(self, compute):
        self.array = np.zeros(2)

    def run(self, number, case, context):
        self.array[:] = number
        return {"y": self.array}


def test_a_later_case_cannot_change_an_earlier_result(inline):
    work = finish(inline, MemoryWork(ReusesItsArray(), 50))
    assert all(values["y"][0] == number for number, values in work.results.items())


class CannotStart(Probe):
    def start(self, compute):
        raise ImportError("no such solver")


def test_a_task_that_cannot_start_stops_the_run(inline):
    with pytest.raises(RunError, match="Stage 'probe': ImportError: no such solver"):
        finish(inline, MemoryWork(CannotStart(), 1))


class SwallowsCtrlC(Probe):
    def run(self, number, case, context):
        try:
            if number == 5:
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            return {"y": -1}
        return {"y": number}


def test_a_case_that_catches_ctrl_c_stays_pending(inline):
    work = MemoryWork(SwallowsCtrlC(), 100)
    with pytest.raises(KeyboardInterrupt):
        finish(inline, work)
    assert (work.seen("y"), work.queued, work.failed) == ({0, 1, 2, 3, 4}, 95, 0)


def test_one_note_tells_of_resources_that_need_ray(inline, caplog):
    with caplog.at_level(logging.WARNING):
        finish(inline, MemoryWork(Probe(), 1, cpus=2))
        assert not caplog.messages
        for request in ({"ranks": 2}, {"workers": 2}, {"timeout": 1e-9}, {"memory": 1.0}):
            assert finish(inline, MemoryWork(Probe(), 2, **request)).seen("ranks") == {1}
    assert [message[:17] for message in caplog.messages] == ["Note: Without Ray"]


def test_threads_are_limited_and_restored_also_for_libraries_that_load_meanwhile():
    script = """if True:
        import os, numpy
        from neon_hpc.runtime import threads
        sizes = lambda: {pool.size() for pool in threads._loaded_pools.__wrapped__(0).values()}
        with threads.threads_limited_to(1):
            import torch
            assert sizes() == {1} and torch.get_num_threads() == 1
        assert sizes() == {2} and os.environ["OMP_NUM_THREADS"] == "2" and "MKL_NUM_THREADS" not in os.environ
        with threads.threads_limited_to(1):
            assert sizes() == {1}
        assert sizes() == {2}
    """
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    settings = {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "FALSE"}
    subprocess.run([sys.executable, "-c", script], env=environment | settings, check=True)


def test_the_store_is_that_of_a_run_on_ray(folder, shared_ray):
    body = """
        import sys, threading
        def f(x):
            if x == 3:
                sys.exit("enough")
            return {"y": [1 / x, x], "thread": threading.current_thread() is threading.main_thread()}
    """
    python_campaign(body)
    neon_hpc.run("c.yaml", "on ray")
    progress = []
    finished = cli("run", "c.yaml", "--store", "store", "--no-ray")
    assert finished.returncode == 1 and "Traceback" not in finished.stderr
    assert_same_results(read(), read("on ray"), tolerance=0)
    np.testing.assert_array_equal(read().error, read("on ray").error)
    assert "Traceback" in Path("store/_run/run.log").read_text()
    neon_hpc.run(ROOT / "campaigns/slab.yaml", "slab on ray")
    neon_hpc.run(ROOT / "campaigns/slab.yaml", "slab", use_ray=False, on_progress=progress.append)
    assert_same_results(read("slab"), read("slab on ray"), tolerance=0)
    assert any(0 < stages["scan"]["finished"] < stages["scan"]["total"] for stages in progress)


def test_neither_a_plan_nor_the_run_imports_ray_or_starts_a_process(folder):
    script = f"""if True:
        import sys, neon_hpc
        started = []
        sys.addaudithook(lambda event, _: event in ("subprocess.Popen", "os.fork") and started.append(event))
        neon_hpc.plan({str(ROOT / "campaigns/slab.yaml")!r}, "store")
        assert neon_hpc.run({str(ROOT / "campaigns/slab.yaml")!r}, "store", use_ray=False)["state"] == "finished"
        assert "ray" not in sys.modules and not started
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_run_keeps_to_its_thread():
    works = []
    thread = threading.Thread(target=lambda: works.append(finish(InlineExecutor(), MemoryWork(Probe(), 3))))
    thread.start()
    thread.join()
    assert len(works[0].results) == 3


def test_a_stage_is_refused_a_gpu_that_the_machine_lacks(folder, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    python_campaign("def f(x): return {'y': x}", stage="resources: {gpus: 1}")
    with pytest.raises(InputError, match="1 GPUs"):
        neon_hpc.run("c.yaml", "store", use_ray=False)


@pytest.mark.parametrize("how", ["ctrl-c", "cancel"])
def test_results_reach_the_store_during_a_long_case_which_can_be_broken_off(folder, how):
    python_campaign("import time\ndef f(x):\n    time.sleep(1000 * (x == 7))\n    return {'y': x}")
    with subprocess.Popen([*COMMAND, "run", "c.yaml", "--store", "store", "--no-ray"], stdout=subprocess.PIPE) as run:
        try:
            wait_until(lambda: Path("store/scan").exists() and neon_hpc.status("store")["stages"]["scan"]["done"] == 7)
            if how == "ctrl-c":
                run.send_signal(signal.SIGINT)
            else:
                neon_hpc.cancel("store")
            assert b"Interrupted" in run.communicate()[0]
        finally:
            run.kill()
    assert run.returncode == 130
    assert neon_hpc.status("store")["stages"]["scan"].items() >= {"done": 7, "failed": 0, "pending": 3}.items()


def test_a_breakpoint_stops_in_the_function_and_quitting_fails_no_case(folder):
    python_campaign("def f(x):\n    if x in (2, 4):\n        breakpoint()\n    return {'y': x}")
    session = cli("run", "c.yaml", "--store", "store", "--no-ray", input="p x * 111\ncontinue\nquit\ny\n")
    assert "222" in session.stdout and session.returncode == 130
    assert neon_hpc.status("store")["stages"]["scan"].items() >= {"done": 4, "failed": 0}.items()
