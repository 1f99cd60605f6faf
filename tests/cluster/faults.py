"""A seeded fault test: a Slurm job is killed again and again, and must end as one that was left alone."""

import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import neon_hpc
from tests.helpers import DONE, assert_same_results, cli, read, wait_until, write

VICTIMS = ("driver", "actor", "rank", "worker node", "head")
COMMAND_LINES = {"driver": "neon_hpc drive", "actor": "ray::Worker", "rank": "runtime.rank", "head": "gcs/gcs_server"}

MODEL = """
    import os, time
    import numpy as np
    from neon_hpc import solve
    from neon_hpc.problems import Helmholtz, Material, Rectangle

    def f(width, ranks):
        comm = None
        if ranks > 1:
            from mpi4py.MPI import COMM_WORLD as comm
        time.sleep(0 if os.path.exists(os.environ["CALM"]) else 0.2)
        ridge = Rectangle(x=(0, width), y=(0, 0.3), material=Material(epsilon=12))
        solution = solve(Helmholtz(wavelength=1.3, period=0.9, shapes=(ridge,)), comm)
        return {"t": solution["t"], "field": solution.field(np.linspace(0, 0.9, 40), np.linspace(-1, 1, 40)[:, None])}
"""
CAMPAIGN = """
    problems:
      alone: {kind: python, function: "model:f", arguments: {ranks: 1}}
      shared: {kind: python, function: "model:f", arguments: {ranks: 2}}
    stages:
      alone: {kind: sweep, problem: alone, grid: {width: {start: 0.1, stop: 0.8, count: %d}}}
      shared: {kind: sweep, problem: shared, resources: {ranks: 2}, grid: {width: {start: 0.1, stop: 0.8, count: %d}}}
"""


def _on_node(process, node):
    with suppress(psutil.Error):
        return process.environ().get("SLURMD_NODENAME") == node
    return False


def _is_one_of_two_ranks(process):
    with suppress(psutil.Error):
        return process.name() != "mpiexec.gforker" and process.cmdline()[-1:] == ["2"]
    return False


def _targets(slurm, victim, choose):
    if victim == "worker node":
        return [process for process in slurm.processes("raylet/raylet", "runtime.ray_node") if _on_node(process, "n2")]
    candidates = slurm.processes(COMMAND_LINES[victim])
    if victim == "rank":
        candidates = list(filter(_is_one_of_two_ranks, candidates))
    return [choose(candidates)] if candidates else []


class Witness:
    """Remembers every result that was ever shown as done, and checks that it still is."""

    def __init__(self):
        self.seen = {}

    def look(self):
        for stage in ("alone", "shared"):
            if not Path("store", stage, "t").exists():
                continue
            done = neon_hpc.open("store", stage).status.values == DONE
            if done.any():
                data = neon_hpc.open("store", stage)
                now = {
                    int(i): (t, field.tobytes())
                    for i, t, field in zip(
                        np.flatnonzero(done), data.t.values[done], data.field[done].values, strict=True
                    )
                }
                assert all(np.isfinite(t) and np.isfinite(np.frombuffer(field)).all() for t, field in now.values())
                assert self.seen.get(stage, {}).items() <= now.items()
                self.seen[stage] = now
        return {stage: len(results) for stage, results in self.seen.items()}

    def sees_progress(self, before, totals):
        """Whether each stage has gone on or ended. A case that is killed thrice in a row is rightly taken to crash."""
        now = self.look()
        return all(now.get(stage, 0) > before.get(stage, 0) or now.get(stage) == totals[stage] for stage in totals)


def survive_kills(slurm, kills, seed):
    """Run in an empty folder. Gives how often each kind of process was killed."""
    generator = random.Random(seed)
    witness = Witness()
    killed = Counter()
    calm = Path("calm").resolve()
    write("model.py", MODEL)
    totals = {"alone": 100 + 60 * kills, "shared": 50 + 30 * kills}
    write("c.yaml", CAMPAIGN % tuple(totals.values()))
    write("site.yaml", f"{{kind: slurm, nodes: 2, cpus: 2, walltime: 2 h, setup: [\"export CALM='{calm}'\"]}}")
    (job,) = slurm.submit("c.yaml", "--site", "site.yaml", "--store", "store")
    while killed.total() < kills:
        for victim in generator.sample(VICTIMS, len(VICTIMS)):
            before = witness.look()
            if killed.total() % 2 == 0:  # the others may come at any moment, during a restart too
                wait_until(lambda before=before: time.sleep(0.5) or witness.sees_progress(before, totals))
            time.sleep(generator.uniform(0, 1.5))  # the moment of the kill, which waits for nothing
            if killed.total() >= kills:
                break
            for process in _targets(slurm, victim, generator.choice):
                with suppress(psutil.NoSuchProcess):
                    # A node counts once, by its raylet. The name is read first, as a killed process may have none.
                    counts = victim != "worker node" or process.name() == "raylet"
                    process.kill()
                    killed[victim] += counts
    calm.touch()
    assert slurm.ended()["state"] == "finished"
    assert slurm.job_state(job) == ("COMPLETED", "0:0")
    witness.look()
    assert cli("run", "c.yaml", "--store", "undisturbed", "--no-ray", prefix=["env", f"CALM={calm}"]).returncode == 0
    for stage in ("alone", "shared"):
        assert_same_results(read("store", stage), read("undisturbed", stage))
    return killed
