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

from neon_hpc.solvers.linear import has_petsc

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-P", "-m", "neon_hpc"]
PENDING, DONE, FAILED = 0, 1, 2


def require(condition, reason):
    """Skip where something cannot be had, except in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_petsc():
    require(has_petsc(), "PETSc is not installed; 'make test' installs it where there is micromamba, mamba or conda")


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def edit(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new), encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def cli(*arguments, prefix=(), **options):
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=300, **options)


def read(store="store", stage="scan"):
    return xarray.open_zarr(store, group=stage, consolidated=False).load()


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def assert_same_results(first, second, tolerance=1e-9):
    assert set(first.variables) == set(second.variables)
    np.testing.assert_array_equal(first.status, second.status)
    xarray.testing.assert_allclose(
        first.drop_vars(["seconds", "error"]), second.drop_vars(["seconds", "error"]), rtol=0, atol=tolerance
    )


def processes_where(belongs):
    """The living processes whose id passes a test."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if belongs(process.pid) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def write_model(body):
    """HERE stands for the test's folder, through which cases can signal: their own folders are scratch."""
    return write("model.py", body.replace("HERE", os.getcwd()))


def python_campaign(body, grid="x: {start: 0, stop: 9, step: 1}", stage="", problem="", name="c.yaml"):
    """A sweep of the function `f` that `body` defines."""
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
