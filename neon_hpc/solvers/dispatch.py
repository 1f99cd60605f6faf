"""Solving one problem from Python, by whichever solver it names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from neon_hpc.compute import Compute
from neon_hpc.solvers.base import solver_for

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def solve(problem: object, comm: "Intracomm | None" = None, device: str = "cpu") -> Mapping[str, Any]:
    """Solve one problem in this process, with no Ray and no store.

    Args:
        problem: One from `neon_hpc.problems`, such as a `UnitCell`, or a problem of another installed package.
            Lengths are in µm, and angles in degrees.
        comm: An mpi4py communicator whose ranks solve the problem together, and all get the answer. Only
            `method: fem` uses it.
        device: The torch device of a solver that can use a GPU.

    Returns:
        The outputs by name, such as `solution["transmittance"]`, as plain numbers and NumPy arrays. Powers are shares
        of the incident power. With `method: fem` the solution also has a `field` method.

    Raises:
        InputError: If the problem cannot be solved as it is given.
        SolveError: If the answer does not settle, or breaks what physics guarantees.
    """
    return solver_for(problem).solve(problem, Compute(comm, device))
