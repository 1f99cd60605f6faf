"""Jobs on a real Slurm whose processes and nodes die."""

from contextlib import suppress
from subprocess import CalledProcessError

import numpy as np
import pytest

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

    a_case_waits_on("n2")  # which forgets those of the dead job
    open_gates(up_to=3)
    slurm.submit("c.yaml", "--site", site(), "--store", "store")
    wait_until(lambda: done() == 3 and a_case_waits_on("n2"))
    slurm.call("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")  # and a node that fails costs no job
    try:
        open_gates(up_to=8)
        assert slurm.ended()["state"] == "finished"
    finally:
        with suppress(CalledProcessError):  # it may have come back by itself
            slurm.call("scontrol", "update", "NodeName=n2", "State=RESUME")
    np.testing.assert_array_equal(read().y, np.arange(1, 9))


def test_kills_lose_and_change_nothing(slurm, folder):
    require_petsc()
    assert survive_kills(slurm, kills=5, seed=0).total() == 5
