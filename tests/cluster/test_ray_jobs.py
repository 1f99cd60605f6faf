"""A Ray cluster that someone else started, reached through its Jobs API."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from neon_hpc.errors import RunError
from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.ray_node import QUIET, new_token, short_temporary_folder
from tests.cluster.campaigns import done, gated_campaign, open_gates
from tests.helpers import PATIENCE_SECONDS, edit, python_campaign, read, start_ray_patiently, wait_until, write

DASHBOARD_TIMEOUTS = ("RAY_DASHBOARD_STARTUP_TIMEOUT_S", "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT")


@contextmanager
def ray_head(network):
    """Keep up a cluster of one node with its dashboard, which cannot see what lies in the folder `unshared`."""
    home = Path(short_temporary_folder())
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # else the dashboard probes cloud metadata addresses
    hide = ["unshare", "--mount", "bash", "-c", 'mount -t tmpfs none unshared && exec "$@"', "-"]
    start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--num-cpus=2", f"--temp-dir={home}"]
    # Unless it is asked for by name, a dashboard that fails to start is passed over in silence.
    start += ["--include-dashboard=true", "--object-store-memory=200000000"]
    patience = dict.fromkeys(DASHBOARD_TIMEOUTS, str(PATIENCE_SECONDS))
    head = subprocess.Popen(
        [*network.prefix, *hide, *start],
        env=os.environ | QUIET | patience | {"HOME": str(home)},
        stdout=subprocess.PIPE,
    )
    try:
        if not any(b"Ray runtime started" in line for line in head.stdout):
            raise RunError("Ray did not start.")
        yield
    finally:
        kill_tree(head.pid)
        print(head.communicate()[0].decode())  # which tells, beside a failure, whether part of Ray had died
        shutil.rmtree(home)


@pytest.fixture
def cluster(network, folder):
    (folder / "unshared").mkdir()
    network.prefix += [f"{name}={value}" for name, value in new_token().items()]
    with ExitStack() as stack:
        start_ray_patiently(lambda: stack.enter_context(ray_head(network)))
        yield network


def test_submit_status_logs_cancel_and_refusals(cluster):
    python_campaign("def f(x): return {'y': 2 * x}", grid="x: [0, 0.1, 0.2]")
    cluster.submit("c.yaml", "--site", "ray", "--store", "it's $HOME")
    assert cluster.ended("it's $HOME")["state"] == "finished"
    np.testing.assert_array_equal(read("it's $HOME").y, [0, 0.2, 0.4])
    assert "The job has ended: finished" in cluster.cli("logs", "it's $HOME").stdout

    cluster.submit("c.yaml", "--site", "ray", "--store", "unshared/store")
    assert "all nodes share" in cluster.ended("unshared/store")["detail"]

    assert "cannot see" in cluster.cli("doctor", "--site", "ray", "--folder", "unshared").stdout

    gated_campaign(cases=2)
    open_gates(up_to=1)
    cluster.submit("c.yaml", "--site", "ray", "--store", "store")
    wait_until(done)
    running = cluster.status()
    assert (running["state"], running["stages"]["scan"]["done"]) == ("running", 1)
    assert cluster.cli("cancel", "store").returncode == 0
    assert cluster.status()["state"] == "cancelled"
    wait_until(lambda: not cluster.processes("neon_hpc", "ray::Worker"))

    edit("c.yaml", "grid:", "resources: {gpus: 1}, grid:")
    assert "Each worker needs" in cluster.cli("submit", "c.yaml", "--site", "ray", "--store", "store").stderr
    write("nowhere.yaml", "{kind: ray, address: 'http://127.0.0.1:9'}")
    assert "127.0.0.1:9" in cluster.cli("submit", "c.yaml", "--site", "nowhere.yaml", "--store", "store").stderr
