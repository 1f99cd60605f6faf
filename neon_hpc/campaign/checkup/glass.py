"""The problem that the doctor solves. Gangs import this module, so it imports no Ray."""

from typing import TYPE_CHECKING

from typing_extensions import override

import neon_hpc
from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import SolveError
from neon_hpc.problems import Helmholtz, Material
from neon_hpc.runtime.task import Task

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

INDEX = 1.5
TOLERANCE = 1e-6


def check_reflectance_of_glass(comm: "Intracomm | None" = None) -> None:
    """Have MUMPS solve for a face of glass, and raise SolveError unless it reflects ((n - 1) / (n + 1))²."""
    glass = Helmholtz(wavelength=1, period=0.2, above=Material(index=INDEX), solver="mumps")
    reflectance = float(neon_hpc.solve(glass, comm)["reflectance"])
    expected = ((INDEX - 1) / (INDEX + 1)) ** 2
    if not abs(reflectance - expected) < TOLERANCE:
        raise SolveError(f"MUMPS gave a reflectance of {reflectance:g} in place of {expected:g}.")


class GlassTask(Task[object]):
    """Checks that its gang has as many ranks as were asked for, and that they solve the problem together."""

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks

    @override
    def start(self, compute: Compute) -> None:
        self._comm = compute.comm

    @override
    def run(self, number: int, case: Values, context: object) -> Values:
        ranks = self._comm.size if self._comm else 1
        if ranks != self._ranks:
            raise SolveError(f"Only {ranks} of them met: mpiexec and mpi4py belong to different MPI libraries.")
        check_reflectance_of_glass(self._comm)
        return {"ranks": ranks}
