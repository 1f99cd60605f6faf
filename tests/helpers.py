"""What tests of every part share."""

import os
import re
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray

from neon_hpc.errors import RunError
from neon_hpc.solvers.linear import has_petsc

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-P", "-m", "neon_hpc"]

# A case's status, as the store's format fixes it.
PENDING = 0
DONE = 1
FAILED = 2

# How long a test waits for an event. Only one that fails waits this out, so it is long enough for a busy machine.
PATIENCE_SECONDS = 400


def require(condition, reason):
    """Skip where something cannot be had, except in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_petsc():
    require(has_petsc(), "PETSc is not installed; 'make test' installs it where there is micromamba, mamba or conda")


def write(name, text):
    """Write a file without the indent that the text has in the test, and give its path."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def edit(name, old, new):
    """Replace a text in a file, which must hold it."""
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new), encoding="utf-8")


def blocks(page, language):
    """Give the code blocks in one language of a Markdown page."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def cli(*arguments, prefix=(), **options):
    """Run neon-hpc to its end, through the command `prefix` if there is one. `options` are subprocess.run's."""
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=PATIENCE_SECONDS, **options)


def read(store="store", stage="scan"):
    """Load a stage with xarray alone, as someone without neon-hpc would."""
    return xarray.open_zarr(store, group=stage, consolidated=False).load()


def wait_until(condition, seconds=PATIENCE_SECONDS):
    """Call `condition` until it gives something true, and give that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def start_ray_patiently(start):
    """Call `start`, and again if it raises RunError. Ray allows a node a fixed 30 s, which a busy machine can miss."""
    for _ in range(2):
        with suppress(RunError):
            return start()
    return start()


def assert_same_results(first, second, tolerance=1e-9):
    assert set(first.variables) == set(second.variables)
    np.testing.assert_array_equal(first.status, second.status)
    xarray.testing.assert_allclose(
        first.drop_vars(["seconds", "error"]), second.drop_vars(["seconds", "error"]), rtol=0, atol=tolerance
    )


def processes_where(belongs):
    """Give the living processes whose id passes a test."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if belongs(process.pid) and process.status() != psutil.STATUS_ZOMBIE:
                processes.append(process)
    return processes


def write_model(body):
    """Write model.py. HERE stands for the test's folder, through which cases can signal, as their own are scratch."""
    return write("model.py", body.replace("HERE", os.getcwd()))


def python_campaign(body, grid="x: {start: 0, stop: 9, step: 1}", stage="", problem="", name="c.yaml"):
    """Write a campaign with one sweep, `scan`, of the function `f` that `body` defines."""
    write_model(body)
    return write(
        name,
        f"""
        problems:
          mine: {{kind: python, function: "model:f", {problem}}}
        stages:
          scan: {{kind: sweep, problem: mine, grid: {{{grid}}}, {stage}}}
        """,
    )
