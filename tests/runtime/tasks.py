"""Small tasks, and a work that keeps its results in memory, for testing executors without a store."""

import atexit
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.random

from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, Task
from neon_hpc.runtime.work import Work

PATIENCE_SECONDS = 400  # as in tests.helpers, which is too slow for each gang to import


@dataclass
class Probe(Task):
    """Tells where and how each case ran, and writes each call that it gets to `diary`.

    Cases wait for the file `gate`, if one is named. The other fields name the case that misbehaves.
    """

    diary: Path | None = None
    gate: Path | None = None
    cases_at_once: int = 1
    runs_user_code: bool = False
    fails: int = -1
    crashes: int = -1
    hangs: int = -1

    def start(self, compute):
        self.compute = compute
        self.note("start")

    def run(self, number, case, context):
        return self.answer(number, together=1)

    def run_together(self, numbers, cases, context):
        return [self.answer(number, together=len(numbers)) for number in numbers]

    @contextmanager
    def in_effect(self):
        self.note("enter")
        try:
            yield
        finally:
            self.note("leave")

    def stop(self):
        self.note("stop")

    def answer(self, number, together):
        self.note(f"case {number}")
        while number == self.hangs or (self.gate and not self.gate.exists()):
            time.sleep(0.01)
        if number == self.crashes:
            os.kill(os.getpid(), signal.SIGKILL)
        if number == self.fails:
            raise ValueError("no good")
        return {
            "pid": os.getpid(),
            "parent": os.getppid(),
            "together": together,
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", "all"),
            "device": self.compute.device,
            "ranks": self.compute.comm.size if self.compute.comm else 1,
        }

    def note(self, event):
        if self.diary:
            with self.diary.open("a") as file:
                file.write(f"{event}\n")


class LastRankDies(Probe):
    """The first rank waits for the last, which is killed."""

    def answer(self, number, together):
        comm = self.compute.comm
        if comm.rank == comm.size - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        signal.pause()


class LastRankFillsDisk(Probe):
    """The first rank waits for the last, which has silenced its standard error, as for a talkative library."""

    def answer(self, number, together):
        if self.compute.is_first_rank:
            signal.pause()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.write(os.open("/dev/full", os.O_WRONLY), b"more")


class TorchUser(Probe):
    def start(self, compute):
        super().start(compute)
        importlib.import_module("torch")


class Together(Probe):
    """Under Ray Train, it adds up the workers' numbers, counted from 1, and tells where they have met."""

    def answer(self, number, together):
        import torch

        total = torch.tensor(torch.distributed.get_rank() + 1)
        torch.distributed.barrier()
        torch.distributed.all_reduce(total)
        store = torch.distributed.distributed_c10d._get_default_store()
        while isinstance(store, torch.distributed.PrefixStore):
            store = store.underlying_store
        return super().answer(number, together) | {"sum": int(total), "store": type(store).__name__}


class Paced(Probe):
    """Slow enough that a long queue of it neither ends nor fills the memory."""

    def answer(self, number, together):
        time.sleep(0.02)
        return super().answer(number, together)


class Leaker(Probe):
    """As a user's code, it leaves a mark in its process, and a child that runs on."""

    def answer(self, number, together):
        values = {"saw_leak": "a users module" in sys.modules, "random": np.random.random(), "child": 0}
        if self.runs_user_code:
            sys.modules["a users module"] = sys
            values["child"] = subprocess.Popen(["sleep", "1000"]).pid
        return super().answer(number, together) | values


class Reader(Probe):
    """As a user's function that reads another stage, it imports xarray."""

    def answer(self, number, together):
        was_imported = "xarray" in sys.modules
        importlib.import_module("xarray")
        return super().answer(number, together) | {"was_imported": was_imported}


class Lingerer(Probe):
    """Its process cannot end by itself."""

    def stop(self):
        threading.Thread(target=threading.Event().wait).start()


class Dawdler(Probe):
    """It computes as it stops, until its diary is removed."""

    def stop(self):
        while self.diary.exists():
            pass


class Licensed(Probe):
    """It has something to hand back when its process ends."""

    def start(self, compute):
        super().start(compute)
        atexit.register(self.note, "exit")


class Hoarder(Probe):
    """Takes 400 MB for cases that run together, and for the one that `hangs`, and waits to be caught."""

    def run(self, number, case, context):
        if number == self.hangs:
            self.run_together([number], [case], context)
        return super().run(number, case, context)

    def run_together(self, numbers, cases, context):
        self.hoard = np.ones(50_000_000)
        signal.pause()


class MemoryWork(Work):
    def __init__(self, task, count, name="probe", limits=None, **request):
        super().__init__(name, pickle.dumps(task), Request(**request), np.arange(count), limits or {})
        self.results = {}
        self.causes = {}
        self.on_results = lambda numbers: None

    def batch(self, numbers, seconds):
        return Assignment(numbers, {"x": numbers}, seconds)

    def record(self, results):
        for row, number in enumerate(results.numbers.tolist()):
            assert number not in self.results
            self.results[number] = {name: column[row] for name, column in results.values.items()}
            self.results[number]["seconds"] = results.seconds[row]
        self.on_results(results.numbers)

    def record_failures(self, causes):
        self.causes |= causes
        self.failed += len(causes)

    def save(self):
        pass

    def close(self):
        pass

    def seen(self, output):
        return {values[output] for values in self.results.values()}


def step_until(executor, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        executor.step()


def finish(executor, work):
    """Add a work, and step until the executor gives it back."""
    executor.add(work)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while work not in executor.step():
        assert time.monotonic() < deadline, "waited in vain"
    return work


def events(diary):
    return diary.read_text().splitlines() if diary.exists() else []
