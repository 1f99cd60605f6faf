"""A sweep of fields whose workers and driver are killed at random moments, while plain xarray reads it."""

import os
import random
import subprocess
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
import xarray

from tests.helpers import COMMAND, DONE, PATIENCE_SECONDS, python_campaign, wait_until

# Each computation of a case has a mark of its own, so a case that is computed twice, or mixed from two, is seen.
MODEL = """
    import os, pathlib, time
    import numpy as np

    def f(a, b, seconds):
        pathlib.Path("HERE/workers", str(os.getpid())).touch()
        time.sleep(seconds)
        mark = float(int.from_bytes(os.urandom(6)))
        field = np.full((32, 32), complex(1000 * a + b, mark))
        return {"mark": mark, "field": field}
"""
PENDING_CASES_READ = 20  # at each look, beside the newly done ones: those that are being written
CASES_READ_AT_ONCE = 2000


@dataclass
class Observed:
    """What a reader has seen of a sweep."""

    marks: np.ndarray  # of the cases that were shown as done, and else NaN
    looks: int = 0
    most_files: int = 0
    kills: list[str] = field(default_factory=list)


def count_files(folder="store"):
    return 1 + sum(len(folders) + len(files) for _, folders, files in os.walk(folder))


def sweep_with_kills(rows, columns, victims, seconds=0.0, seed=0):
    """Run a grid to its end. Each of `victims`, 'worker' or 'driver', is killed once some more cases are done."""
    grid = f"a: {{start: 0, stop: {rows - 1}, step: 1}}, b: {{start: 0, stop: {columns - 1}, step: 1}}"
    python_campaign(MODEL, grid, problem=f"arguments: {{seconds: {seconds}}}")
    Path("workers").mkdir()
    generator = random.Random(seed)
    observed = Observed(np.full(rows * columns, np.nan))
    run = _start()
    try:
        for position, victim in enumerate(victims):
            enough = 0.8 * rows * columns * position / len(victims)
            _watch(run, observed, lambda enough=enough: np.isfinite(observed.marks).sum() > enough)
            time.sleep(generator.uniform(0, 2))  # the moment of the kill, which waits for nothing
            if victim == "driver" and run.poll() is None:
                _kill_driver(run)
                observed.kills.append(victim)
                _look(observed)
                run = _start()
            elif (
                victim == "worker" and wait_until(lambda run=run: run.poll() is not None or _kill_worker(run)) == victim
            ):
                observed.kills.append(victim)
        _watch(run, observed, lambda: False)
        assert run.returncode == 0, Path("run.out").read_text()
    finally:
        _kill_driver(run)
    _look(observed, at_all_cases=True)
    assert np.isfinite(observed.marks).all()
    return observed


def _start():
    with Path("run.out").open("a") as output:
        return subprocess.Popen([*COMMAND, "run", "c.yaml", "--store", "store"], stdout=output, stderr=output)


def _kill_driver(run):
    """Kill the driver alone. Its workers may go on writing for a moment, beside the next run."""
    run.kill()
    run.wait()


def _kill_worker(run):
    with suppress(psutil.Error):
        for process in psutil.Process(run.pid).children(recursive=True):
            if Path("workers", str(process.pid)).exists():
                process.kill()
                return "worker"
    return None


def _watch(run, observed, is_enough):
    """Look at the store again and again, until that is enough or the run has ended."""
    last_news = time.monotonic()
    while not is_enough() and run.poll() is None:
        if _look(observed):
            last_news = time.monotonic()
        assert time.monotonic() - last_news < PATIENCE_SECONDS, "waited in vain"
        time.sleep(0.2)


def _look(observed, *, at_all_cases=False):
    """Check that no done case is lost or changed and that the new ones are whole, and count those."""
    observed.most_files = max(observed.most_files, count_files())
    if not Path("store/scan/status/c.0.0").exists():
        return 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at \.\w+\.partial ")
        data = xarray.open_zarr("store", group="scan", consolidated=False, chunks=None)
    is_done = data.status.values.ravel() == DONE
    marks = np.where(is_done, data.mark.values.ravel(), np.nan)
    was_done = np.isfinite(observed.marks)
    np.testing.assert_array_equal(marks[was_done], observed.marks[was_done])
    is_read = is_done if at_all_cases else is_done & ~was_done
    numbers = np.union1d(np.flatnonzero(is_read), np.flatnonzero(~is_done)[:PENDING_CASES_READ])
    for first in range(0, len(numbers), CASES_READ_AT_ONCE):
        _check_fields(data, numbers[first : first + CASES_READ_AT_ONCE], marks)
    observed.marks = marks
    observed.looks += 1
    return (is_done & ~was_done).sum()


def _check_fields(data, numbers, marks):
    rows, columns = np.divmod(numbers, data.sizes["b"])
    for row in np.unique(rows):
        in_row = rows == row
        fields = data.field.isel(a=row, b=columns[in_row]).values
        for column, mark, values in zip(columns[in_row], marks[numbers[in_row]], fields, strict=True):
            if np.isfinite(mark) or not np.isnan(values).all():  # a pending case may already hold its final values
                assert (values == complex(1000 * row + column, mark if np.isfinite(mark) else values[0, 0].imag)).all()
