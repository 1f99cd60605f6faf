"""Timing and memory, measured the same way for every contender."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from neon_hpc.runtime.gang_processes import MALLOC_SETTINGS

NEON = [sys.executable, "-P", "-m", "neon_hpc"]


def environment(threads=1):
    """Everyone gets the allocator settings of campaign workers, and finds MKL."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    return os.environ | limits | {"GLIBC_TUNABLES": MALLOC_SETTINGS, "LD_LIBRARY_PATH": f"{sys.prefix}/lib"}


def on_one_thread():
    """Start this program again with `environment()`, which libraries read only when they load."""
    if os.environ.get("LD_LIBRARY_PATH") != environment()["LD_LIBRARY_PATH"]:
        os.execve(sys.executable, sys.orig_argv, environment())


@dataclass
class Measured:
    seconds: float
    peak_bytes: int  # of the command's own process
    output: str


def measure(*command, **options):
    started, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        while True:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.1)[0]
                break
    if process.returncode:
        sys.exit(f"{command} failed:\n{output}")
    return Measured(time.perf_counter() - started, peak, output)


def seconds_each(function, cases, repeats=3):
    """The best of a few passes, after one call to warm up."""
    function(*cases[0])
    passes = []
    for _ in range(repeats):
        started = time.perf_counter()
        for case in cases:
            function(*case)
        passes.append((time.perf_counter() - started) / len(cases))
    return min(passes)
