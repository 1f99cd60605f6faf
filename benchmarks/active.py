"""Active learning and screening.

python -m benchmarks.active evolution STORE     STORE is that of neon-design.yaml
python -m benchmarks.active same
python -m benchmarks.active busy
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import xarray
from scipy.optimize import differential_evolution

import neon_hpc
from benchmarks.measuring import NEON, measure, on_one_thread
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.solvers import modal
from neon_hpc.surrogates.structures import batches
from tests.helpers import ROOT, wait_until, write

EVOLUTIONS = {"defaults": {}, "popsize 5": {"popsize": 5}, "popsize 3": {"popsize": 3}}


def evolution(store):
    """SciPy's differential evolution on the same filter and solver. Counts are of designs, at six wavelengths each."""
    stage = Campaign(ROOT / "campaigns/neon-design.yaml").stages["filters"]
    space = stage.designs.space
    template = stage.solver.swept.template
    study, screen = (neon_hpc.open(store, name).sel(strategy="objective").load() for name in ("study", "filters"))
    designs = float((study.solves.max("round") + screen.solves).median()) / space.rows_per_design
    ours = float(screen.best_objective.median())
    print(f"screening: {designs:.0f} designs, median {ours:.5f}, each {np.sort(screen.best_objective, None).round(4)}")

    def history(seed, options):
        costs = []

        def cost(unit):
            design = space.at(unit[None])
            solved = modal.solve(next(batches(template, space.rows(design), torch.device("cpu")))[1])
            costs.append(stage.designs.merit(design, {"transmittance": solved["transmittance"].numpy()}).cost[0])
            return costs[-1]

        differential_evolution(cost, [(0, 1)] * len(space.names), rng=seed, **options)
        return np.minimum.accumulate(costs)

    for name, options in EVOLUTIONS.items():
        runs = [history(seed, options) for seed in range(10)]
        curve = np.median([np.pad(run, (0, 50_000 - len(run)), "edge") for run in runs], 0)
        matched = f"after {(curve <= ours).argmax() + 1}" if curve[-1] <= ours else "never"
        print(
            f"{name}: {np.median(list(map(len, runs))):.0f} designs, median {curve[-1]:.5f}, "
            f"each {np.sort([run[-1] for run in runs]).round(4)}; its median is {curve[int(designs) - 1]:.4f} with our "
            f"designs and {curve[10 * int(designs) - 1]:.4f} with ten times as many, and matches ours {matched}"
        )


def same():
    """The ten-hole study with every strategy, on two cores, on one, and with its driver killed twice."""
    sizes = ("seeds=2", "rounds=2", "initial=64", "batch=16", "test=64", "steps=200")
    command = [
        *NEON,
        "run",
        ROOT / "campaigns/holes-active.yaml",
        *(word for size in sizes for word in ("--set", size)),
    ]
    measure(*command, "--store", "two")
    measure(*command, "--store", "one", "--cpus", 1)
    for solves in (40, 200):
        with subprocess.Popen([*map(str, command), "--store", "killed"], stdout=subprocess.DEVNULL) as driver:
            wait_until(lambda solves=solves: _done("killed", "study_solves") > solves, 300)
            driver.kill()
        print(f"killed with {_done('killed', 'study')} of 30 rounds and {_done('killed', 'study_solves')} solves done")
    measure(*command, "--store", "killed")
    for store in ("one", "killed"):
        for stage in ("study", "study_solves"):
            xarray.testing.assert_equal(*(neon_hpc.open(path, stage).drop_vars("seconds") for path in ("two", store)))
        print(f"{store}: equal to the last bit")


def _done(store, stage):
    with contextlib.suppress(ValueError, KeyError):
        return neon_hpc.status(store, verify=False)["stages"][stage]["done"]
    return 0


def busy():
    """64 seeds of the slab study with model A. Only the time inside solves, picks and training counts as busy."""
    text = (ROOT / "campaigns/neon-active.yaml").read_text()
    write("c.yaml", text.replace("[A, B, C]", "A").replace("[spread, diverse]", "[spread]"))
    started = time.perf_counter()
    marks = []

    def mark(stages):
        if "study" in stages:
            marks.append(time.perf_counter())

    neon_hpc.run("c.yaml", "store", variables={"seeds": 64, "rounds": 4}, cpus=2, on_progress=mark)
    whole = time.perf_counter() - started
    span = marks[-1] - marks[0]
    seconds = {name: float(stage.seconds.sum()) / 2 for name, stage in neon_hpc.open("store").children.items()}
    print(
        f"64 seeds: two cores {(seconds['study'] + seconds['study_solves']) / span:.1%} busy during the stage, and "
        f"{sum(seconds.values()) / whole:.1%} over the whole run of {whole:.0f} s"
    )


if __name__ == "__main__":
    on_one_thread()
    arguments = [Path(word).resolve() for word in sys.argv[2:]]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        {"evolution": evolution, "same": same, "busy": busy}[sys.argv[1]](*arguments)
