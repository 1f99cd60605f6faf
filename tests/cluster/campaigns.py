"""A campaign whose cases finish when a test says so, and a site to submit it to."""

from pathlib import Path

from neon_hpc.store.root import Store
from tests.helpers import DONE, python_campaign, write

# What the command lines of a job's processes hold.
JOB_PROCESSES = ("neon_hpc", "ray::", "raylet", "gcs_server")

GATED_MODEL = """
    import os, time
    def f(x):
        if not os.path.exists(f"HERE/gate {x}"):
            os.makedirs("HERE/waiting on " + os.environ.get("SLURMD_NODENAME", "a node"), exist_ok=True)
        while not os.path.exists(f"HERE/gate {x}"):
            time.sleep(0.1)
        return {"y": x}
"""


def gated_campaign(cases):
    """Write c.yaml, a sweep of y = x from x = 1, in which each case waits for `open_gates`."""
    python_campaign(GATED_MODEL, grid=f"x: {list(range(1, cases + 1))}")


def open_gates(up_to):
    """Let the cases with x up to this finish."""
    for x in range(1, up_to + 1):
        Path(f"gate {x}").touch()


def a_case_waits_on(node):
    """Tell whether a case on one of Slurm's nodes has met a closed gate since this last said so."""
    marker = Path(f"waiting on {node}")
    if not marker.exists():
        return False
    marker.rmdir()
    return True


def done(store="store", stage="scan"):
    """Count the cases of a stage that are done, without asking any site."""
    group = Store(store).stage(stage) if Path(store, stage).exists() else None
    return int((group.status(verify=False) == DONE).sum()) if group else 0


def site(**settings):
    """Write site.yaml for the test cluster. Every node and core costs a process, so ask for no more than are needed."""
    lines = {"kind": "slurm", "nodes": 2, "cpus": 1, "walltime": "1 h"} | settings
    return write("site.yaml", "\n".join(f"{key}: {value}" for key, value in lines.items()))
