"""How many workers one driver feeds: so many real ones on this machine, whose cases only sleep.

python -m benchmarks.workers [WORKERS]

Each worker takes about 0.1 GB. They share the driver's cores, so the shares of busy time are lower bounds.
"""

import contextlib
import sys
import tempfile
import time

import numpy as np
import psutil

import neon_hpc
from benchmarks.measuring import on_one_thread
from neon_hpc.runtime.ray_node import local_ray
from neon_hpc.runtime.resources import Capacity
from tests.helpers import python_campaign

STEADY_SECONDS = 40
# Cases are slow until every worker has had one, so that the queue outlasts their start.
SLEEPER = """
    import os, time
    def f(x):
        started = time.time()
        if not os.path.exists("HERE/all up"):
            open(f"HERE/up {os.getpid()}", "w").close()
            if sum(name.startswith("up ") for name in os.listdir("HERE")) >= WORKERS:
                open("HERE/all up", "w").close()
            time.sleep(2)
        time.sleep(SECONDS)
        return {"worker": os.getpid(), "started": started, "ended": time.time()}
"""


def ray_seconds():
    """Give the processor time of Ray's head, which on a cluster would share the driver's node."""
    heads = [process for process in psutil.Process().children(recursive=True) if process.name() == "gcs_server"]
    return sum(sum(process.cpu_times()[:2]) for process in heads)


def measure(workers, seconds):
    cases = int(workers * (STEADY_SECONDS / seconds + 40))
    model = SLEEPER.replace("WORKERS", str(workers)).replace("SECONDS", str(seconds))
    python_campaign(model, f"x: {{start: 1, stop: {cases}, step: 1}}")
    samples = []
    began = time.time()
    head_before = ray_seconds()
    neon_hpc.run("c.yaml", "store", on_progress=lambda _: samples.append((time.time(), time.process_time())))
    head = (ray_seconds() - head_before) / (time.time() - began)

    data = neon_hpc.open("store").load()
    assert (data.status == 1).all()
    by_worker = data[["started", "ended"]].groupby(data.worker)
    all_up = float(by_worker.min().started.max())
    first, last = all_up + 5, float(by_worker.max().ended.min()) - 2
    overlap = np.clip(data.ended, first, last) - np.clip(data.started, first, last)
    busy = float(overlap.sum()) / (workers * (last - first))
    rate = int(((data.ended > first) & (data.ended < last)).sum()) / (last - first)
    driver = np.diff(np.interp([first, last], *np.transpose(samples)))[0] / (last - first)
    print(
        f"{len(by_worker)} workers, cases of {seconds:g} s: all up after {all_up - began:.0f} s; "
        f"over {last - first:.0f} s {busy:.1%} busy, {rate:,.0f} cases a second; "
        f"of one core the driver took {driver:.1%} and Ray's head {head:.1%}",
        flush=True,
    )


if __name__ == "__main__":
    on_one_thread()
    count = int(sys.argv[1]) if sys.argv[1:] else 128
    with local_ray(Capacity(count, 0, count * 1e9)):
        for case_seconds in (1, 0.1):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                measure(count, case_seconds)
