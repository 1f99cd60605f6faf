"""Sweeps that keep a field of 16 kB for each case: their files, their safety under kills, and their speed.

python -m benchmarks.fields [kills] [speed]

`kills` needs 2 GB in the temporary folder, and `speed` 1 GB.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray

import neon_hpc
from tests.helpers import python_campaign

CONSTANT = "import numpy as np\ndef f(x): return {'field': np.full((32, 32), complex(x))}"


def kills():
    """100,000 fields, with twelve kills by SIGKILL and a reader that checks every case with plain xarray."""
    from tests.store.kills import count_files, sweep_with_kills

    started = time.perf_counter()
    observed = sweep_with_kills(250, 400, ["worker", "driver"] * 6, seconds=0.0005)
    sizes = [file.stat() for file in Path("store/scan/field").iterdir()]
    raw = 100_000 * 32 * 32 * 16
    print(
        f"100,000 fields in {time.perf_counter() - started:.0f} s, with {observed.kills.count('worker')} workers and "
        f"{observed.kills.count('driver')} drivers killed. None was lost or changed in {observed.looks} readings."
    )
    print(f"Files and folders: {count_files()} at the end, and {observed.most_files} at most.")
    print(
        f"The shards are {sum(size.st_size for size in sizes) / raw:.2f} times as long as the values, "
        f"and take {sum(512 * size.st_blocks for size in sizes) / raw:.2f} times their space."
    )


def timed(name, action, repeats=1):
    wall = time.perf_counter()
    cpu = time.process_time()
    for _ in range(repeats):
        action()
    wall = time.perf_counter() - wall
    cpu = time.process_time() - cpu
    print(f"{name}: {wall / repeats:.4g} s, of CPU {cpu / repeats:.4g} s", flush=True)


def speed(count=20_000):
    """Writing, reading and editing in one process, so that its CPU time counts all."""

    def run(start, stop, step):
        python_campaign(CONSTANT, f"x: {{start: {start}, stop: {stop}, step: {step}}}")
        neon_hpc.run("c.yaml", "store", use_ray=False)

    timed(f"{count:,} fields computed and stored", lambda: run(1, count, 1))
    timed("status", lambda: neon_hpc.status("store"))
    numbers = np.random.default_rng(0)
    plain = xarray.open_zarr("store", group="scan", consolidated=False, chunks=None)
    lazy = neon_hpc.open("store")
    timed("one case, by plain xarray", lambda: plain.field[numbers.integers(count)].values, 300)
    timed("one case, by neon_hpc.open", lambda: lazy.field[numbers.integers(count)].values, 20)
    timed("all cases, by plain xarray", lambda: plain.field.values)
    timed("all cases, by neon_hpc.open", lambda: lazy.field.values)
    timed("a case added at the end", lambda: run(1, count + 1, 1))
    timed("a case added in front", lambda: run(0, count + 1, 1))


if __name__ == "__main__":
    for name in sys.argv[1:] or ("kills", "speed"):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            globals()[name]()
