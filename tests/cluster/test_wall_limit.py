"""What a job does when a real Slurm warns it of its wall limit."""

from pathlib import Path

import numpy as np
import pytest

from tests.cluster.campaigns import a_case_waits_on, done, gated_campaign, open_gates, site
from tests.helpers import cli, read, wait_until

pytestmark = pytest.mark.starts_first


def test_the_wall_limit_requeues_a_job_that_progresses(slurm, folder):
    gated_campaign(cases=6)
    open_gates(up_to=2)
    (job,) = slurm.submit("c.yaml", "--site", site(), "--store", "store")
    wait_until(lambda: done() == 2)
    # However long the start took, the limit is now two minutes away, so Slurm warns the job when it next looks.
    # The hold does nothing to a job that runs, and keeps it in the queue afterwards until it has its hour back.
    slurm.call("scontrol", "hold", job)
    slurm.call("scontrol", "update", f"JobId={job}", "EndTime=now+120")
    wait_until(lambda: slurm.job_fields(job)["JobState"] not in ("RUNNING", "COMPLETING"))
    assert (slurm.status()["state"], done()) == ("queued", 2)
    open_gates(up_to=6)
    slurm.call("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    slurm.call("scontrol", "release", job)
    assert slurm.ended()["state"] == "finished"
    np.testing.assert_array_equal(read().y, np.arange(1, 7))
    assert "goes back in the queue" in slurm.cli("logs", "store").stdout
    assert slurm.job_state(job) == ("COMPLETED", "0:0")
    assert slurm.job_fields(job)["Restarts"] == "1"


def test_the_warning_ends_a_job_that_has_finished_no_case(slurm, folder):
    gated_campaign(cases=1)
    (job,) = slurm.submit("c.yaml", "--site", site(nodes=1, options="[--nodelist=n1]"), "--store", "store")
    wait_until(lambda: a_case_waits_on("n1"))
    slurm.call("scancel", "--batch", "--signal=USR2", job)
    assert "Raise the site's walltime" in slurm.ended()["detail"]
    assert slurm.job_state(job) == ("FAILED", "3:0")

    # A site may requeue such a job after all. It then counts as queued, and stays cancelled once it is.
    slurm.call("scontrol", "requeuehold", job)
    assert slurm.status()["state"] == "queued"
    assert slurm.cli("cancel", "store").stdout == "Cancelled.\n"
    open_gates(up_to=1)
    ended = cli("job", Path("store/_run/jobs/0001").resolve(), 0, prefix=slurm.login)
    assert (ended.returncode, done()) == (143, 0)
