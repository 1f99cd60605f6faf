"""The site's mpiexec, and how it is told where to start ranks.

There are two families. Hydra starts the ranks of MPICH, MVAPICH and Intel MPI, and Open MPI has a launcher of its own.
Neither is left to find the nodes from Slurm's variables, since a gang has only a part of its job.
"""

import functools
import ipaddress
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from neon_hpc.errors import InputError

_NETWORK_LIBRARY = "MPIR_CVAR_CH4_NETMOD"
_LAUNCHER_ARGUMENTS = ("HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS")
_INTEL_NO_TREE = "I_MPI_HYDRA_BRANCH_COUNT=0"  # so that no other node calls the script
_SPARE_LOOPBACK = ipaddress.IPv4Address("127.255.0.0")  # a name that is no number would be looked up in DNS
_OPEN_MPI_NAMES = ("Open MPI", "OpenRTE")  # as versions 5 and 4 give them


def mpi_launcher() -> list[str]:
    """Give the command that starts ranks on this node alone, even inside a Slurm job. They meet in shared memory.

    Raises:
        InputError: If there is no mpiexec.
    """
    mpiexec = _find_mpiexec()
    if _is_open_mpi(mpiexec):
        # It insists on a program that reaches other nodes, and ssh may be missing.
        return _open_mpi_command(mpiexec, pml="ob1", btl="self,vader", plm_rsh_agent="false")
    if gforker := shutil.which(f"{mpiexec}.gforker"):  # which opens no port
        return [gforker]
    return [mpiexec, "-launcher", "fork", "-hosts", "localhost"]


def mpi_launcher_across(ranks_by_host: Mapping[str, int], remote_shell: Path) -> list[str]:
    """Give the command that starts ranks on several nodes.

    Args:
        ranks_by_host: The number of ranks on each node, by its name. This node comes first.
        remote_shell: A shell script that stands in for ssh. It gets a host's name, and a command to run there.
            Its folder lasts until the ranks have started.
    """
    mpiexec = _find_mpiexec()
    places = [f"{host}:{ranks}" for host, ranks in ranks_by_host.items()]
    if _is_open_mpi(mpiexec):
        # Each daemon is started from here, and stays the child of whatever ran its command.
        command = _open_mpi_command(mpiexec, plm_rsh_agent=f"/bin/sh {remote_shell}", plm_rsh_no_tree_spawn="1")
        return [*command, "--leave-session-attached", "--host", ",".join(places)]
    machines = remote_shell.with_name("machines")  # Intel's Hydra heeds the counts only in such a file
    machines.write_text("\n".join(places) + "\n")
    # The script is an argument of the shell, because temporary folders may forbid running programs.
    launcher = ["env", *(f"{name}={remote_shell}" for name in _LAUNCHER_ARGUMENTS), _INTEL_NO_TREE, mpiexec]
    launcher += ["-launcher", "rsh", "-launcher-exec", "/bin/sh", "-machinefile", str(machines)]
    launcher += ["-localhost", next(iter(ranks_by_host))]
    launcher.append("-genvnone")  # else every rank would get this node's variables, such as its GPUs
    if _NETWORK_LIBRARY not in os.environ and _has_ucx_and_libfabric(mpiexec):
        # Such an MPICH, as conda-forge's is, takes UCX by default, over whose TCP PETSc's assembly hangs.
        launcher += ["-genv", _NETWORK_LIBRARY, "ofi"]
        # Of libfabric's ways over TCP, MPICH would choose an old and slow one.
        launcher += ["-genv", "FI_PROVIDER", os.environ.get("FI_PROVIDER", "^sockets")]
    return launcher


def host_names(addresses: Sequence[str]) -> list[str]:
    """Give mpiexec's name for each of Ray's nodes, which is its address unless several lie on one machine.

    Hydra is told to keep such nodes apart. Open MPI cannot, and runs all their ranks under the first.
    """
    if _is_open_mpi(_find_mpiexec()):
        return list(addresses)
    return [
        str(_SPARE_LOOPBACK + place) if address in addresses[:place] else address
        for place, address in enumerate(addresses)
    ]


def _find_mpiexec() -> str:
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=search)
    if not mpiexec:
        raise InputError(
            "Several ranks need mpiexec, which is not on the PATH. Load the MPI that mpi4py was built with, "
            "or install conda-forge's mpich."
        )
    return mpiexec


@functools.cache
def _is_open_mpi(mpiexec: str) -> bool:
    answer = subprocess.run([mpiexec, "--version"], capture_output=True, text=True, check=False)
    return any(name in answer.stdout for name in _OPEN_MPI_NAMES)


@functools.cache
def _has_ucx_and_libfabric(mpiexec: str) -> bool:
    teller = shutil.which("mpichversion", path=os.path.dirname(mpiexec))
    device = subprocess.check_output([teller, "--device"], text=True) if teller else ""
    return "ucx" in device and "ofi" in device


def _open_mpi_command(mpiexec: str, **settings: str) -> list[str]:
    """Give mpiexec with these settings. Several gangs share a node, so none may pin its ranks to the first cores."""
    command = [mpiexec, "--oversubscribe", "--bind-to", "none"]
    if os.geteuid() == 0:  # as in most containers
        command.append("--allow-run-as-root")
    for name, value in settings.items():
        command += ["--mca", name, value]
    return command
