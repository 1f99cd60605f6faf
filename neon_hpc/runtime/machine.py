"""Counting the cores, GPUs and memory that this process may use. Ray could count them, but is slow to import."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

import psutil

CONTROL_GROUP = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")
_NVML_SUCCESS = 0
_MEBIBYTE = 2**20


def usable_cpus() -> int:
    """Give the cores that this process may run on, or what its container or Slurm job grants if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Microseconds of processor time for each period, as version 2 and version 1 of control groups state them.
    quotas = _limits("", "cpu.max") + _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    granted = [microseconds // period for microseconds, period in quotas]
    return max(min([cpus, *granted, _from_slurm("SLURM_CPUS_ON_NODE") or cpus]), 1)


def usable_memory() -> int:
    """Give the machine's memory in bytes, or what this process's container or Slurm job grants if that is less."""
    total = psutil.virtual_memory().total
    limits = _limits("", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    of_the_job = _MEBIBYTE * (
        _from_slurm("SLURM_MEM_PER_NODE")
        or _from_slurm("SLURM_MEM_PER_GPU") * _from_slurm("SLURM_GPUS_ON_NODE")
        or _from_slurm("SLURM_MEM_PER_CPU") * _from_slurm("SLURM_CPUS_ON_NODE")
    )
    return min([total, *(limit for (limit,) in limits), of_the_job or total])


def visible_gpus() -> int:
    """Give the number of NVIDIA GPUs, leaving out those that CUDA_VISIBLE_DEVICES hides or that Slurm withholds."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed in ("", "-1", "NoDevFiles"):  # the last is Slurm's word for none
        return 0
    installed = _installed_gpus()
    if listed:
        return min(installed, len(listed.split(",")))
    # A job that was granted none gets no variable at all, and the node's GPUs are then those of others.
    return min(installed, _from_slurm("SLURM_GPUS_ON_NODE")) if "SLURMD_NODENAME" in os.environ else installed


def _from_slurm(variable: str) -> int:
    """Give a number by which Slurm describes this node's part of a job, or 0 if it does not.

    The shell of salloc has some of these variables too, but may run on the login node. It has no node's name.
    """
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() and "SLURMD_NODENAME" in os.environ else 0


def _installed_gpus() -> int:
    """Ask the driver's management library, which unlike CUDA leaves no state in this process."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return 0
    if nvml.nvmlInit_v2() != _NVML_SUCCESS:
        return 0
    count = ctypes.c_uint(0)
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    nvml.nvmlShutdown()
    return count.value


def _limits(controller: str, *files: str) -> list[list[int]]:
    """Give the numbers in these files, for this process's control group and each one above it that sets a limit.

    Args:
        controller: The hierarchy of version 1, such as 'memory'. The single one of version 2 has an empty name.
        files: Those that state the limit. One that is missing, or holds 'max' or -1, sets none.
    """
    group = _own_group(controller)
    limits = []
    for level in (group, *group.parents):
        with suppress(OSError):
            folder = CONTROL_GROUP / controller / level
            words = [word for file in files for word in (folder / file).read_text().split()]
            if words and all(word.isdigit() for word in words):
                limits.append([int(word) for word in words])
    return limits


def _own_group(controller: str) -> Path:
    """Give the path of this process's control group, from the top of a hierarchy."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", maxsplit=2)
            if controller in controllers.split(","):
                return Path(path.lstrip("/"))
    return Path()
