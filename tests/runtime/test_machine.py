"""What a machine is taken to have."""

import pytest

from neon_hpc.runtime import machine
from tests.helpers import write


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
    ],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, files, cpus, memory):
    monkeypatch.setattr(machine, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    for name, text in files.items():
        write(tmp_path / name, text + "\n")
    assert machine.usable_cpus() == cpus
    assert machine.usable_memory() == (memory or machine.psutil.virtual_memory().total)


@pytest.mark.parametrize(("listed", "gpus"), [(None, 4), ("", 0), ("NoDevFiles", 0), ("0,2", 2), ("0,1,2,3,4", 4)])
def test_hidden_gpus_do_not_count(monkeypatch, listed, gpus):
    monkeypatch.setattr(machine, "_installed_gpus", lambda: 4)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert machine.visible_gpus() == gpus
