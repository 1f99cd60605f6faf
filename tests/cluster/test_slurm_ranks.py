"""One solve across the nodes of a real Slurm."""

from pathlib import Path

import pytest

import neon_hpc
from tests.cluster.campaigns import JOB_PROCESSES, site
from tests.cluster.test_two_machines import CAMPAIGN
from tests.helpers import assert_same_results, read, require_petsc, wait_until, write, write_model

pytestmark = pytest.mark.starts_first

GATED_RANKS = """
    import os, time
    from mpi4py.MPI import COMM_WORLD as comm
    def f(x, wire, pillar):
        node = os.environ["SLURMD_NODENAME"]
        os.makedirs(f"HERE/waiting on {node}", exist_ok=True)
        while not os.path.exists("HERE/gate"):
            time.sleep(0.1)
        return {"nodes": sorted(comm.allgather(int(node[1])))}
"""
LAST_STAGE = """      last:
        {kind: sweep, problem: f, grid: {x: [1]}, inputs: {wire: wire, pillar: pillar}, resources: {ranks: 2}}
"""


def test_ranks_span_nodes_of_one_core_and_a_job_that_loses_one_gets_another(slurm, folder):
    require_petsc()
    neon_hpc.run(write("c.yaml", CAMPAIGN), "alone", use_ray=False)
    write_model(GATED_RANKS)
    write(
        "c.yaml", CAMPAIGN.replace("problems:", "problems:\n      f: {kind: python, function: 'model:f'}") + LAST_STAGE
    )
    refused = slurm.cli("submit", "c.yaml", "--site", site(nodes=1), "--store", "store")
    assert "Each worker needs 2 CPUs" in refused.stderr
    (job,) = slurm.submit("c.yaml", "--site", site(partition="wide"), "--store", "store")
    wait_until(lambda: Path("waiting on n1").exists() and Path("waiting on n2").exists())
    for stage in ("wire", "pillar"):
        assert_same_results(read(stage=stage), read("alone", stage), tolerance=1e-9)
    with slurm.node_killed("n2"):
        slurm.hurry(job)
        write("gate", "")
        assert slurm.ended()["state"] == "finished"
    assert read(stage="last").nodes.values.tolist() == [[1, 3]]
    wait_until(lambda: not slurm.processes(*JOB_PROCESSES))
