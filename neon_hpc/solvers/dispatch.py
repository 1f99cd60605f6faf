"""The solver for each problem and method. Each is imported when it is first needed."""

from typing import Any

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom

# Raise one whenever that solver's numbers change, so that its stored results are computed again.
# `SolverModel.earlier_identities` can keep those that are still right.
VERSIONS = {("helmholtz", "fem"): 3, ("helmholtz", "rcwa"): 2, ("meta_atom", "fem"): 2, ("meta_atom", "rcwa"): 2}


def solve(problem: Helmholtz | MetaAtom, comm: Any = None) -> Any:
    """The outputs by name, as plain numbers and arrays. With `method: fem` the solution also has a `field` method.

    Elements can be solved together with the other ranks of an mpi4py communicator, which all get the answer.
    """
    if problem.method == "rcwa":
        from neon_hpc.solvers import modal

        return modal.solve_plainly(problem)
    if isinstance(problem, MetaAtom):
        from neon_hpc.solvers.unit_cell.refinement import solve as solve_cell

        return solve_cell(problem, comm)
    from neon_hpc.solvers.helmholtz import solve as solve_plane

    return solve_plane(problem, comm)
