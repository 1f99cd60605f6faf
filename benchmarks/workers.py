"""How many workers one driver feeds: so many real ones on this machine, whose cases only sleep.

python -m benchmarks.workers [WORKERS]

Each worker takes about 0.1 GB. They share the driver's cores, so the shares of busy time are lower bounds.
"""

import contextlib
import os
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

PHASE_SECONDS = 45
SETTLING_SECONDS = 8
# Cases take 3 s until every worker has had one, so that the queue outlasts their start. Then 1 s, and then 0.1 s.
SLEEPER = f"""
    import os, time
    def f(x):
        started = time.time()
        if os.path.exists("HERE/all up"):
            time.sleep(1 if started < os.path.getmtime("HERE/all up") + {PHASE_SECONDS} else 0.1)
        else:
            open(f"HERE/up {{os.getpid()}}", "w").close()
            if sum(name.startswith("up ") for name in os.listdir("HERE")) >= WORKERS:
                open("HERE/all up", "w").close()
            time.sleep(3)
        return {{"worker": os.getpid(), "started": started, "ended": time.time()}}
"""


def measure(workers):
    (keeper,) = psutil.Process().children()
    (head,) = (process for process in keeper.children() if process.name() == "gcs_server")
    samples = []

    def sample(_):
        samples.append((time.time(), time.process_time(), sum(head.cpu_times()[:2])))

    cases = workers * (60 + 11 * PHASE_SECONDS)
    python_campaign(SLEEPER.replace("WORKERS", str(workers)), f"x: {{start: 1, stop: {cases}, step: 1}}")
    began = time.time()
    neon_hpc.run("c.yaml", "store", on_progress=sample)
    data = neon_hpc.open("store").load()
    assert (data.status == 1).all()
    all_up = os.path.getmtime("all up")
    print(f"{len(np.unique(data.worker))} workers, all up after {all_up - began:.0f} s, for {cases:,} cases")

    times, *processor_times = np.transpose(samples)
    for phase, seconds in enumerate((1, 0.1)):
        first = all_up + phase * PHASE_SECONDS + SETTLING_SECONDS
        last = min(all_up + (phase + 1) * PHASE_SECONDS, float(data.ended.max()) - SETTLING_SECONDS)
        span = last - first
        busy = float((data.ended.clip(first, last) - data.started.clip(first, last)).sum()) / (workers * span)
        rate = int(((data.ended > first) & (data.ended < last)).sum()) / span
        driver, of_head = (np.diff(np.interp([first, last], times, spent))[0] / span for spent in processor_times)
        print(
            f"cases of {seconds:g} s, over {span:.0f} s: {busy:.1%} busy, {rate:,.0f} cases a second; "
            f"of one core the driver took {driver:.1%}, and Ray's head {of_head:.1%}"
        )


if __name__ == "__main__":
    on_one_thread()
    count = int(sys.argv[1]) if sys.argv[1:] else 128
    with local_ray(Capacity(count, 0, count * 1e9)), tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        measure(count)
