"""The doctor's job, on sites that are healthy and on sites that are broken on purpose."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

import neon_hpc
from neon_hpc.campaign.checkup.solve_trials import _across_nodes
from neon_hpc.errors import InputError
from neon_hpc.runtime.machine import _installed_gpus as installed_gpus
from neon_hpc.runtime.resources import Capacity
from tests.cluster.campaigns import JOB_PROCESSES, site
from tests.helpers import COMMAND, PATIENCE_SECONDS, require_petsc, write

HEALTHY = dict.fromkeys(["Python", "Ray", "Files", "Store", "PETSc", "MPI"], "ok")


def by_part(findings, pool="default"):
    return {finding["part"]: finding for finding in findings if finding["pool"] == pool}


def states(findings):
    return {part: finding["state"] for part, finding in findings.items()}


def test_a_healthy_slurm_site_passes_and_nothing_is_left(slurm, folder):
    require_petsc()
    done = slurm.cli("doctor", "--site", site())
    assert done.returncode == 0, done.stdout + done.stderr
    assert dict(line.split()[:2] for line in done.stdout.splitlines()[1:]) == HEALTHY
    assert "on n1, n2" in done.stdout and "2 ranks on 2 of 2 nodes" in done.stdout
    assert [path.name for path in folder.iterdir()] == ["site.yaml"]
    assert not slurm.processes(*JOB_PROCESSES)


def test_each_pool_of_a_broken_site_is_told_what_to_mend(slurm, folder):
    """The node n2 does not see the stores' folder, one pool's setup finds a real-valued PETSc, and no GPU is real."""
    Path("scratch").mkdir()
    slurm.call_on("n2", "mount", "-t", "tmpfs", "none", folder / "scratch")
    slurm.call("scontrol", "update", "PartitionName=wide", "MaxTime=30")
    pools = {
        "faulty": {
            "nodes": 2,
            "gpus": 1,
            "partition": "wide",
            "options": ["--nodelist=n1,n2"],
            "setup": ["ulimit -n 2000", "export PYTHONPATH=$PWD/../../..:$PYTHONPATH"],
        },
        "blind": {"partition": "other"},
        "pythonless": {"python": "/absent/python", "options": ["--nodelist=n1"]},
        "refused": {"partition": "absent"},
    }
    write("petsc4py/lib.py", "def getPathArchPETSc(): return '', ''")
    write("petsc4py/__init__.py", f"def get_config(): return {{'PETSC_DIR': {str(folder)!r}}}")
    write("include/petscconf.h", "#define PETSC_USE_REAL_DOUBLE 1\n#define PETSC_HAVE_MUMPS 1")
    done = slurm.cli("doctor", "--site", site(nodes=1, pools=json.dumps(pools)), "--folder", "scratch", "--json")
    assert done.returncode == 1, done.stderr
    faulty, blind, pythonless, refused = (by_part(json.loads(done.stdout), pool) for pool in pools)
    faults = {"Time": "broken", "Files": "broken", "Store": "broken", "PETSc": "missing", "GPUs": "broken"}
    if installed_gpus():  # Slurm's stand-in then names a real one
        faults["GPUs"] = faulty["GPUs"]["state"]
    assert states(faulty) == {"Python": "ok", "Ray": "ok"} | faults
    assert "only 2,000" in faulty["Files"]["found"]
    assert faulty["Store"]["found"] == f"n2: cannot see {folder / 'scratch'}"
    assert "is real-valued" in faulty["PETSc"]["remedy"]
    assert installed_gpus() or faulty["GPUs"]["found"].startswith("n1, n2: torch")
    assert "never wrote a word" in blind["Job"]["found"] and "all nodes share" in blind["Job"]["remedy"]
    assert "No such file" in pythonless["Python"]["found"]
    assert "/absent/python" in Path(re.search("log is (.*)", pythonless["Python"]["remedy"])[1]).read_text()
    assert "nvalid partition" in refused["Job"]["found"]


def test_ctrl_c_cancels_the_job_that_the_doctor_waits_for(slurm, folder):
    command = [*slurm.prefix, *COMMAND, "doctor", "--site", site(options="[--hold]")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as doctor:
        job = re.search(r"is queued \(Slurm job (\d+): PENDING \(JobHeldUser", doctor.stderr.readline())[1]
        doctor.send_signal(signal.SIGINT)
        assert doctor.wait(PATIENCE_SECONDS) == 130
    assert slurm.job_state(job)[0] == "CANCELLED"
    assert [path.name for path in folder.iterdir()] == ["site.yaml"]


def test_this_machine_is_a_site_too(folder):
    require_petsc()
    findings = neon_hpc.doctor(site=write("site.yaml", "{kind: local, cpus: 2, gpus: 0}"))
    assert states(by_part(findings)) == HEALTHY, findings
    assert [path.name for path in folder.iterdir()] == ["site.yaml"]
    with pytest.raises(InputError, match="absent must be a folder"):
        neon_hpc.doctor(site="laptop", folder="absent")


@pytest.mark.parametrize("cores", [[1, 1], [32] * 100, [0, 4, 4], [64, 8, 8]])
def test_the_trial_of_mpi_fits_the_nodes_and_no_one_of_them(cores):
    nodes = [Capacity(count) for count in cores]
    assert len(_across_nodes(nodes).parts_on(nodes)) > 1
