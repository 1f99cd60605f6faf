"""What a machine is taken to have."""

import os

import pytest

from neon_hpc.runtime import machine
from tests.helpers import write


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    """Eight cores and four GPUs, outside any job, with control groups under `tmp_path`."""
    monkeypatch.setattr(machine, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    monkeypatch.setattr(machine, "_installed_gpus", lambda: 4)
    for name in [name for name in os.environ if name.startswith(("SLURM", "CUDA_VISIBLE"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("files", "cpus", "memory"),
    [
        ({}, 8, None),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 8, None),
        ({"cpu.max": "250000 100000", "memory.max": "1000000"}, 2, 10**6),
        ({"cpu.max": "50000 100000"}, 1, None),
        (
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000", "memory/memory.limit_in_bytes": str(2**63)},
            8,
            None,
        ),
        (
            {"cpu/cpu.cfs_quota_us": "3000", "cpu/cpu.cfs_period_us": "1000", "memory/memory.limit_in_bytes": "50"},
            3,
            50,
        ),
        (  # Slurm limits the job, and its processes lie three groups further down
            {
                "memberships": "0::/slurmstepd.scope/job_7/step_0/user/task_0",
                "slurmstepd.scope/memory.max": "9000",
                "slurmstepd.scope/job_7/memory.max": "4000",
                "slurmstepd.scope/job_7/cpu.max": "200000 100000",
                "slurmstepd.scope/job_7/step_0/user/task_0/memory.max": "max",
                "slurmstepd.scope/job_8/memory.max": "10",
            },
            2,
            4000,
        ),
        (
            {
                "memberships": "5:memory:/slurm/uid_1/job_7/step_0\n3:cpu,cpuacct:/user.slice\n0::/",
                "memory/slurm/uid_1/job_7/memory.limit_in_bytes": "4000",
                "memory/slurm/uid_1/job_7/step_0/memory.limit_in_bytes": str(2**63),
                "cpu/user.slice/cpu.cfs_quota_us": "5000",
                "cpu/user.slice/cpu.cfs_period_us": "1000",
            },
            5,
            4000,
        ),
        ({"memberships": "5:memory:/docker/unseen", "memory/memory.limit_in_bytes": "50"}, 8, 50),
    ],
)
def test_a_containers_limits_count(tmp_path, files, cpus, memory):
    for name, text in files.items():
        write(tmp_path / name, text + "\n")
    assert machine.usable_cpus() == cpus
    assert machine.usable_memory() == (memory or machine.psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("listed", "gpus"), [(None, 4), ("", 0), ("-1", 0), ("NoDevFiles", 0), ("0,2", 2), ("0,1,2,3,4", 4)]
)
def test_hidden_gpus_do_not_count(monkeypatch, listed, gpus):
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert machine.visible_gpus() == gpus


@pytest.mark.parametrize(
    ("variables", "granted"),
    [
        ("SLURMD_NODENAME=n1 SLURM_CPUS_ON_NODE=3 SLURM_MEM_PER_NODE=500", (3, 0, 500)),
        ("SLURMD_NODENAME=n1 SLURM_CPUS_ON_NODE=3 SLURM_MEM_PER_CPU=100", (3, 0, 300)),
        ("SLURMD_NODENAME=n1 SLURM_GPUS_ON_NODE=2 SLURM_MEM_PER_GPU=100", (8, 2, 200)),
        ("SLURMD_NODENAME=n1 SLURM_CPUS_ON_NODE=64 SLURM_MEM_PER_NODE=0", (8, 0, None)),
        ("SLURM_JOB_ID=7 SLURM_MEM_PER_NODE=500", (8, 4, None)),  # the shell of salloc, on the login node
    ],
)
def test_what_slurm_grants_counts_where_no_control_group_holds_a_job_to_it(monkeypatch, variables, granted):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    cpus, gpus, mebibytes = granted
    memory = mebibytes * 2**20 if mebibytes else machine.psutil.virtual_memory().total
    assert (machine.usable_cpus(), machine.visible_gpus(), machine.usable_memory()) == (cpus, gpus, memory)
