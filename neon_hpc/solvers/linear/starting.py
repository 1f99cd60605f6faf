"""Starting PETSc, and with it MPI, in the processes that need it."""

import sys

from neon_hpc.solvers.linear.ranks import Ranks

_ARGUMENTS = ["neon-hpc", "-no_signal_handler"]  # PETSc would otherwise read the program's own


def start_petsc(ranks: Ranks) -> None:
    """Start PETSc, unless it runs already. All the ranks must make this call.

    By default its start waits for every process of the program. Where some of those may never come, because they have
    no part in this solve or have started it before, each process starts it by itself.
    """
    import petsc4py

    is_running = "petsc4py.PETSc" in sys.modules
    all_start_now = ranks.are_all_processes and not any(ranks.each(is_running))
    if is_running:
        return
    if all_start_now or "mpi4py.MPI" not in sys.modules:
        petsc4py.init(_ARGUMENTS)
        return
    from mpi4py import MPI

    petsc4py.init(_ARGUMENTS, comm=MPI.COMM_SELF)
    from petsc4py import PETSc

    # The program's own use of PETSc must still span all its processes.
    world = PETSc.Comm(MPI.COMM_WORLD)  # type: ignore[attr-defined]
    PETSc.Sys.setDefaultComm(world)  # type: ignore[attr-defined]
    vars(PETSc)["COMM_WORLD"] = world
