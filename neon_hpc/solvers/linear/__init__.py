"""Sparse linear solvers. Every answer is checked against its own equations."""

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, SolveError
from neon_hpc.problems.helmholtz import IterativeSolver, LinearSolver
from neon_hpc.solvers.linear import scipy_solvers
from neon_hpc.solvers.linear.installation import has_petsc, require_petsc
from neon_hpc.solvers.linear.ranks import Ranks
from neon_hpc.solvers.linear.starting import start_petsc
from neon_hpc.solvers.linear.subspaces import Subspace, solve_in_subspaces
from neon_hpc.solvers.linear.system import System

__all__ = [
    "MAX_DIRECT_RESIDUAL",
    "Ranks",
    "Subspace",
    "System",
    "as_settings",
    "check_solver",
    "has_petsc",
    "solve_in_subspaces",
    "solve_linear",
]

MAX_DIRECT_RESIDUAL = 1e-6


def check_solver(solver: LinearSolver, rank_count: int) -> None:
    """Raise an InputError unless this machine can run the solver on so many ranks."""
    if rank_count > 1:
        require_petsc(f"Solving on {rank_count} ranks")
        if solver == "scipy":
            raise InputError(f"SciPy solves on one rank, not {rank_count}. Use 'solver: auto' or 'ranks: 1'.")
    elif solver not in ("auto", "scipy"):
        name = solver if isinstance(solver, str) else solver.method
        require_petsc(f"The solver '{name}'")


def as_settings(solver: LinearSolver) -> LinearSolver:
    """Replace an iterative method's name by its default settings, and leave any other solver as it is."""
    match solver:
        case "bicgstab" | "gmres" | "tfqmr":
            return IterativeSolver(method=solver)
    return solver


def solve_linear(system: System, solver: LinearSolver, ranks: Ranks) -> Array:
    """Solve a system together with the other ranks.

    Args:
        system: This rank's rows of the equations.
        solver: A problem's `solver`. With 'auto', a narrow band goes to LAPACK, and anything else to MUMPS, or to
            SuperLU where there is no PETSc that suits.
        ranks: The processes that hold the rows. All of them must make this call.

    Returns:
        This rank's entries of the solution.

    Raises:
        SolveError: The solver failed, or the relative residual is above an iterative method's tolerance, or above
            `MAX_DIRECT_RESIDUAL` for a direct one. All ranks raise it.
    """
    solver = as_settings(solver)
    limit = solver.tolerance if isinstance(solver, IterativeSolver) else MAX_DIRECT_RESIDUAL
    with ranks.failing_together():
        if len(set(ranks.each(system.size))) > 1:
            raise SolveError("The ranks have built different meshes. Do all nodes run the same libraries?")
        solution = _solve_unchecked(system, solver, ranks)
        residual = system.relative_residual(solution, ranks)
        if not residual <= limit:  # NaN fails too
            raise SolveError(f"The linear solve did not converge: its residual is {residual:.1e}, above {limit:.1e}.")
    return solution


def _solve_unchecked(system: System, solver: LinearSolver, ranks: Ranks) -> Array:
    if solver in ("auto", "scipy") and ranks.size == 1:
        bandwidth = scipy_solvers.narrow_bandwidth(system)
        if bandwidth is not None:
            return scipy_solvers.solve_banded(system, bandwidth)
        if solver == "scipy" or not has_petsc():
            return scipy_solvers.superlu_solver(system.matrix)(system.rhs)
    start_petsc(ranks)
    from neon_hpc.solvers.linear import petsc_solvers

    if isinstance(solver, IterativeSolver):
        return petsc_solvers.solve_krylov(system, solver, ranks)
    return petsc_solvers.solve_mumps(system, ranks)
