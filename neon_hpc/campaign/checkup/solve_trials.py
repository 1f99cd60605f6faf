"""The doctor's trials of PETSc and of MPI across nodes, which go through the scheduler and its gangs."""

import pickle
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.campaign.checkup.findings import NO_PETSC, Finding, broken, missing, ok
from neon_hpc.campaign.checkup.glass import GlassTask
from neon_hpc.errors import NeonError
from neon_hpc.runtime.resources import Capacity, Request
from neon_hpc.runtime.scheduler import Scheduler
from neon_hpc.runtime.task import Assignment, CaseResults
from neon_hpc.runtime.work import Work
from neon_hpc.solvers.linear.installation import HOW_TO_INSTALL, petsc_fault

TRIAL_SECONDS = 240
MAX_RANKS = 8
MAX_QUOTED_LENGTH = 500

_MEND_MPI = (
    "The site's 'setup' must load the MPI that mpi4py and PETSc were built with, and the nodes must reach one another "
    "on its network. Until then, keep each stage's ranks within what one node holds."
)


def try_solves(nodes: Sequence[Capacity]) -> Iterator[Finding]:
    """Solve a small problem with PETSc on one rank, and then on several that lie on different nodes."""
    if all(node.cpus < 1 for node in nodes):
        yield missing("PETSc", "not tried, as no node with cores is up", "Ask again while the cluster has one.")
        return
    if fault := petsc_fault():
        yield missing("PETSc", NO_PETSC, fault)
        return
    if fault := _fault_in_solve(Request()):
        yield broken("PETSc", fault, HOW_TO_INSTALL)
        return
    yield ok("PETSc", "MUMPS gave the right reflectance of glass")
    request = _across_nodes(nodes)
    if request.ranks == 1:
        return
    place = f"{request.ranks} ranks on {len(request.parts_on(nodes))} of {len(nodes)} nodes"
    if fault := _fault_in_solve(request):
        yield broken("MPI", f"{place}: {fault}", _MEND_MPI)
    else:
        yield ok("MPI", f"{place} gave it too")


def _across_nodes(nodes: Sequence[Capacity]) -> Request:
    """Give a request for a few ranks that no one node holds, or for two ranks where there is only one node."""
    cores = sorted(int(node.cpus) for node in nodes if node.cpus >= 1)
    if len(cores) == 1:
        return Request(ranks=min(cores[0], 2))
    over_half = cores[-1] // 2 + 1  # no node holds two ranks of this size
    large_nodes = sum(count >= over_half for count in cores)
    if large_nodes == 1:
        return Request(ranks=cores[-1] + 1)
    return Request(ranks=min(large_nodes, MAX_RANKS), cpus=over_half)


def _fault_in_solve(request: Request) -> str:
    """Solve the problem on a worker with this request. Give what went wrong, or an empty text."""
    work = _OneCase(request)
    deadline = time.monotonic() + TRIAL_SECONDS
    try:
        with closing(Scheduler(ray_is_alive=lambda: True)) as scheduler:
            scheduler.add(work)
            while not scheduler.step():
                if time.monotonic() > deadline:
                    return f"no answer in {TRIAL_SECONDS} s; it hangs, or others hold the cores"
    except NeonError as error:
        work.fault = str(error)
    return " ".join(work.fault.split())[:MAX_QUOTED_LENGTH]


class _OneCase(Work):
    """A queue that holds one case of `GlassTask`, and keeps only why it failed."""

    def __init__(self, request: Request) -> None:
        super().__init__("doctor", pickle.dumps(GlassTask(request.ranks)), request, np.arange(1), limits={})
        self.fault = ""

    @override
    def batch(self, numbers: Array, seconds: float) -> Assignment:
        return Assignment(numbers, {"number": numbers}, seconds)

    @override
    def record(self, results: CaseResults) -> None:
        """Keep nothing, since the task checks its own answer."""

    @override
    def record_failures(self, causes: Mapping[int, str]) -> None:
        self.failed += len(causes)
        self.fault = " ".join(causes.values())

    @override
    def save(self) -> None:
        """Do nothing, as there is no store."""

    @override
    def close(self) -> None:
        """Do nothing, as there is no store."""
