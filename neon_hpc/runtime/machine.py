"""Counting the cores, GPUs and memory that this process may use. Ray could count them, but is slow to import."""

import ctypes
import os
from pathlib import Path

import psutil

CONTROL_GROUP = Path("/sys/fs/cgroup")
_NVML_SUCCESS = 0


def usable_cpus() -> int:
    """Give the cores that this process may run on, or its container's quota if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Microseconds of processor time for each period, as version 2 and version 1 of control groups state them.
    quota = _limits("cpu.max") or _limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if quota:
        granted, period = quota
        cpus = min(cpus, granted // period)
    return max(cpus, 1)


def usable_memory() -> int:
    """Give the machine's memory in bytes, or its container's limit if that is less."""
    limits = _limits("memory.max") or _limits("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limits])


def visible_gpus() -> int:
    """Give the number of NVIDIA GPUs, leaving out those that CUDA_VISIBLE_DEVICES hides."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return _installed_gpus()
    if listed in ("", "NoDevFiles"):  # the second is Slurm's word for none
        return 0
    return min(_installed_gpus(), len(listed.split(",")))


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


def _limits(*files: str) -> list[int]:
    """Give the numbers in these files of the control group, or none if one is missing, 'max' or -1."""
    try:
        words = [word for file in files for word in (CONTROL_GROUP / file).read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []
