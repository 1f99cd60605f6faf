"""What a campaign costs beyond its solves, on all the cores of this machine.

python -m benchmarks.campaigns [solves] [million] [uneven] [snakemake] [driver] [stages] [start] [growth]
"""

import contextlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import neon_hpc
from benchmarks.measuring import NEON, measure, on_one_thread
from tests.helpers import ROOT, python_campaign, write
from tests.physics.references import grating

CORES = len(os.sched_getaffinity(0))
TRIVIAL = "def f(x): return {'y': 2.0 * x}"


def numbers(count):
    return f"x: {{start: 1, stop: {count}, step: 1}}"


def best_of_three(*arguments):
    return min(measure(*NEON, *arguments).seconds for _ in range(3))


def _bare(case):
    return neon_hpc.solve(grating(*case))["transmittance"]


def solves():
    """20,000 solves of the grating, from the command to the store, against the same in a plain process pool."""
    text = (ROOT / "campaigns/grating.yaml").read_text().replace("keep: [field]", "").replace("count: 5", "count: 100")
    write("c.yaml", text.replace("[0.2, 0.4, 0.6]", "{start: 0.2, stop: 0.6, count: 100}"))
    cases = list(
        itertools.product(("Ez", "Hz"), np.linspace(0.2, 0.6, 100).tolist(), np.linspace(1.2, 1.6, 100).tolist())
    )
    with multiprocessing.Pool(CORES) as pool:
        pool.map(_bare, cases[:: len(cases) // 50])
        started = time.perf_counter()
        pool.map(_bare, cases, chunksize=50)
        bare = time.perf_counter() - started
    whole = measure(*NEON, "run", "c.yaml", "--store", "store", "--set", "ranks=1").seconds
    files = sum(path.is_file() for path in Path("store").rglob("*"))
    print(f"20,000 solves: {whole:.1f} s against {bare:.1f} s bare, {bare / whole:.0%} of its rate; {files} files")
    print(f"--help {best_of_three('--help'):.2f} s; status {best_of_three('status', 'store'):.2f} s")


def million(count=1_000_000):
    python_campaign(TRIVIAL, numbers(count))
    before = best_of_three("plan", "c.yaml", "--store", "store")
    run = measure(*NEON, "run", "c.yaml", "--store", "store")
    assert (neon_hpc.open("store").y == 2.0 * np.arange(1, count + 1)).all()
    after, status = best_of_three("plan", "c.yaml", "--store", "store"), best_of_three("status", "store")
    python_campaign(TRIVIAL, numbers(count + 1))
    edited = best_of_three("plan", "c.yaml", "--store", "store")
    print(
        f"{count:,} trivial cases: {run.seconds:.1f} s, driver {run.peak_bytes / 1e6:.0f} MB; status {status:.2f} s;",
        end=" ",
    )
    print(f"plan {before:.2f} s before, {after:.2f} s after, {edited:.2f} s with a value added")


def stages():
    """Campaigns of 20 and of 200 sweeps of three solves each."""
    times = {}
    for count in (20, 200):
        problem = "{kind: helmholtz, wavelength: wavelength, period: 0.2, above: {index: index}}"
        sweeps = [
            f"  s{number}: {{kind: sweep, problem: face, grid: {{wavelength: [1, 2, 3], index: [{2 + number / 100}]}}}}"
            for number in range(count)
        ]
        write("c.yaml", "\n".join([f"problems: {{face: {problem}}}", "stages:", *sweeps]))
        arguments = ["c.yaml", "--store", count]
        first = measure(*NEON, "run", *arguments).seconds
        times[count] = np.array([first, best_of_three("plan", *arguments), best_of_three("run", *arguments)])
        print("{} stages: first run {:.1f} s, plan {:.1f} s, rerun {:.1f} s".format(count, *times[count]))
    print("ten times the stages: {:.1f}, {:.1f} and {:.1f} times the time".format(*times[200] / times[20]))


def start():
    """What slab.yaml takes from the command to the store beyond its solves, as the best of three."""
    for label, options in (("--no-ray", ["--no-ray"]), ("with Ray", [])):
        runs = []
        for attempt in range(3):
            store = f"store{len(options)}{attempt}"
            whole = measure(*NEON, "run", ROOT / "campaigns/slab.yaml", "--store", store, *options).seconds
            runs.append((whole, float(neon_hpc.open(store).seconds.sum())))
        print("slab.yaml, {}: {:.2f} s, of which its solves take {:.2f} s".format(label, *min(runs)))


def growth():
    million(10_000_000 - 1)


def uneven():
    """Cases that keep a core busy for 0.2 to 1.8 s."""
    body = """
        import random, time
        def f(x):
            start = time.time()
            end = time.process_time() + random.Random(x).uniform(0.2, 1.8)
            while time.process_time() < end: pass
            return {"start": start, "end": time.time()}
    """
    python_campaign(body, numbers(90 * CORES))
    whole = measure(*NEON, "run", "c.yaml", "--store", "store").seconds
    data = neon_hpc.open("store").load()
    busy, span = float((data.end - data.start).sum()) / CORES, float(data.end.max() - data.start.min())
    print(
        f"uneven cases: cores {busy / span:.1%} busy from the first case to the last, "
        f"{busy / whole:.1%} over the whole command"
    )


def snakemake(count=10_000):
    """Snakemake's cheapest job: a shell line, with no Python to start."""
    rules = f"rule all:\n    input: expand('out/{{x}}', x=range({count}))\nrule one:\n    output: 'out/{{x}}'\n"
    write("Snakefile", rules + "    shell: 'echo $((2 * {wildcards.x})) > {output}'\n")
    options = [
        "--cores",
        CORES,
        "--scheduler",
        "greedy",
        "--quiet",
        "all",
        "--drop-metadata",
        "--max-jobs-per-timespan",
        "100000/1s",
    ]
    theirs = measure(os.environ.get("SNAKEMAKE", Path(sys.executable).with_name("snakemake")), *options).seconds
    python_campaign(TRIVIAL, numbers(count))
    ours = measure(*NEON, "run", "c.yaml", "--store", "store").seconds
    print(
        f"{count} trivial cases, start included: {ours / count * 1e3:.2f} ms each against Snakemake's "
        f"{theirs / count * 1e3:.1f} ms, {theirs / ours:.0f}×"
    )


def driver():
    """The driver's processor time, over all its threads, for batches of two sizes."""
    from neon_hpc.runtime import work

    costs = {}
    for size, count in ((1, 10_000), (500, 500_000)):
        work.MAX_BATCH, samples = size, []
        python_campaign(TRIVIAL, numbers(count))
        neon_hpc.run(
            "c.yaml",
            f"store{size}",
            on_progress=lambda now, s=samples: s.append((now["scan"]["finished"], time.process_time())),
        )
        first = next(sample for sample in samples if sample[0] > count / 10)
        costs[size] = (samples[-1][1] - first[1]) / (samples[-1][0] - first[0]) * size
    per_case = (costs[500] - costs[1]) / 499
    print(f"driver: {costs[1] * 1e3:.2f} ms for a batch, and {per_case * 1e6:.1f} µs more for each case")


if __name__ == "__main__":
    on_one_thread()
    for name in sys.argv[1:] or ["solves", "million", "uneven", "snakemake", "driver", "stages", "start"]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            globals()[name]()
