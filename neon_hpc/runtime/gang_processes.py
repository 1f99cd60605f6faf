"""Starting and measuring the processes of a gang, on whichever node."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

import psutil

from neon_hpc.runtime.gpus import NO_GPUS
from neon_hpc.runtime.lifetime import guarded, process_tree
from neon_hpc.runtime.ray_node import TOKEN
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.threads import thread_variables

# Huge pages speed large factorisations, and a heap that is kept spares small solves their page faults.
MALLOC_SETTINGS = "glibc.malloc.hugetlb=1:glibc.malloc.trim_threshold=67108864:glibc.malloc.mmap_threshold=33554432"
_DEFAULT_VARIABLES = {
    "GLIBC_TUNABLES": MALLOC_SETTINGS,
    "THP_MEM_ALLOC_ENABLE": "1",
    "PYTHONUNBUFFERED": "1",
    "I_MPI_PIN": "0",  # Intel MPI would pin every gang of a node to its first cores
}
_SHARED_MEMORY_ONLY = {"UCX_TLS": "self,sm"}
# The cluster's token, Ray's hook that would start a Ray for breakpoint(), and what srun left for an MPI job of its own.
_HIDDEN_PREFIXES = (TOKEN, "PYTHONBREAKPOINT", "PMI_", "PMIX_", "SLURM_STEP", "SLURM_PROCID", "SLURM_NODELIST")


def gang_environment(request: Request, node_address: str | None = None) -> dict[str, str]:
    """Give this process's environment, with the request's threads, and without what a gang must not see.

    Args:
        request: The gang's.
        node_address: For a gang across nodes, the address by which the others reach this one.
    """
    hidden = (*_HIDDEN_PREFIXES, "SLURM_") if request.ranks > 1 else _HIDDEN_PREFIXES
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    # Where libfabric falls back on TCP, it would take the first interface, which may lead nowhere.
    interface = interface_with(node_address) if node_address else None
    network = {"FI_TCP_IFACE": interface} if interface else {}
    defaults = _DEFAULT_VARIABLES | (network if node_address else _SHARED_MEMORY_ONLY)
    gpus = {} if request.gpus else NO_GPUS  # Ray leaves all of a node's to an actor that has asked for none
    return defaults | inherited | thread_variables(request.cpus) | gpus


def interface_with(address: str) -> str | None:
    """Name the network interface that has an address, if one has."""
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, entries in interfaces if any(entry.address == address for entry in entries)), None)


def start_guarded(command: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Start a process whose output is piped, and whose whole group is killed once its standard input is closed."""
    return subprocess.Popen(
        guarded(command),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        process_group=0,
    )


def resident_bytes(pid: int) -> int:
    """Give the resident memory of a process and of all its descendants."""
    total = 0
    for process in process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
