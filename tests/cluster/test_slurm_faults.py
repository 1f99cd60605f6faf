"""Jobs on a real Slurm whose processes and nodes die."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from tests.cluster.campaigns import JOB_PROCESSES, a_case_waits_on, done, gated_campaign, open_gates, site
from tests.cluster.faults import survive_kills
from tests.helpers import read, require_petsc, wait_until

pytestmark = pytest.mark.starts_first


def test_a_job_that_died_is_not_shown_as_running_and_its_store_is_free(slurm, folder):
    gated_campaign(cases=8)
    open_gates(up_to=2)
    (job,) = slurm.submit("c.yaml", "--site", site(), "--store", "store")
    wait_until(lambda: done() == 2)
    slurm.processes("neon_hpc job")[0].kill()
    assert slurm.job_state(job)[0] == "FAILED"
    assert slurm.status()["state"] == "died"
    wait_until(lambda: not slurm.processes(*JOB_PROCESSES))

    open_gates(up_to=8)
    neon_hpc.run("c.yaml", "store", use_ray=False)
    np.testing.assert_array_equal(read().y, np.arange(1, 9))


def test_a_job_outlasts_a_failed_start_and_the_loss_of_any_node(slurm, folder):
    def log():
        return "".join(path.read_text() for path in Path("store").glob("_run/jobs/*/0.log"))

    def kill_on(node, words):
        matching = set(slurm.processes(words)).intersection(slurm.processes_on(node))
        (process,) = matching - set(slurm.processes("runtime.restarting"))
        process.kill()

    gated_campaign(cases=12)
    open_gates(up_to=2)
    raylet = Path(importlib.util.find_spec("ray").origin).with_name("core") / "src/ray/raylet/raylet"
    slurm.call_on("n3", "mount", "--bind", "/dev/null", raylet)
    (job,) = slurm.submit("c.yaml", "--site", site(partition="wide", nodes=3), "--store", "store")
    kept = wait_until(lambda: re.search(r"Ray did not start on n3.*\nIts logs are in (.*)\n", log()))[1]
    assert "Permission denied" in Path(kept).read_text()
    slurm.call_on("n3", "umount", raylet)
    wait_until(lambda: done() == 2 and a_case_waits_on("n3"))

    with slurm.node_killed("n2"):
        open_gates(up_to=6)
        wait_until(lambda: done() > 2)
        kill_on("n1", "gcs/gcs_server")
        wait_until(lambda: "2 of 3 nodes are up" in log() and done() == 6)
        kill_on("n3", "runtime.ray_node")  # which is started again, and joins late
        a_case_waits_on("n3")  # which forgets the earlier ones
        wait_until(lambda: a_case_waits_on("n3"))
        assert slurm.job_fields(job)["Restarts"] == "0"

    with slurm.node_killed("n1"):
        wait_until(lambda: slurm.job_fields(job)["JobState"] == "PENDING")
        assert (slurm.status()["state"], done()) == ("queued", 6)
        assert "first node, n1, has failed" in log()
        slurm.call("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would hold it for two minutes
    slurm.hurry(job)
    open_gates(up_to=12)
    assert slurm.ended()["state"] == "finished"
    assert (slurm.job_state(job), slurm.job_fields(job)["Restarts"]) == (("COMPLETED", "0:0"), "1")
    np.testing.assert_array_equal(read().y, np.arange(1, 13))
    assert not slurm.processes(*JOB_PROCESSES)


def test_kills_lose_and_change_nothing(slurm, folder):
    require_petsc()
    assert survive_kills(slurm, kills=5, seed=0).total() == 5
