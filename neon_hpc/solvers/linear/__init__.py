"""Sparse linear solvers. Every answer is checked against its own equations."""

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, SolveError
from neon_hpc.problems.helmholtz import IterativeSolver, LinearSolver
from neon_hpc.solvers.linear import scipy_solvers
from neon_hpc.solvers.linear.installation import has_petsc, require_petsc
from neon_hpc.solvers.linear.system import Ranks, System

__all__ = ["MAX_DIRECT_RESIDUAL", "Ranks", "System", "as_settings", "check_solver", "has_petsc", "solve_linear"]

MAX_DIRECT_RESIDUAL = 1e-6


def check_solver(solver: LinearSolver, rank_count: int) -> None:
    if rank_count > 1:
        require_petsc(f"Solving on {rank_count} ranks")
        if solver == "scipy":
            raise InputError(f"SciPy solves on one rank, not {rank_count}. Use 'solver: auto' or 'ranks: 1'.")
    elif solver not in ("auto", "scipy"):
        require_petsc(f"The solver '{solver if isinstance(solver, str) else solver.method}'")


def as_settings(solver: LinearSolver) -> LinearSolver:
    """An iterative method's name stands for its default settings."""
    if solver == "bicgstab" or solver == "gmres" or solver == "tfqmr":
        return IterativeSolver(method=solver)
    return solver


def solve_linear(system: System, solver: LinearSolver, ranks: Ranks) -> Array:
    """The whole solution, on every rank."""
    solver = as_settings(solver)
    solution = _solution(system, solver, ranks)
    limit = solver.tolerance if isinstance(solver, IterativeSolver) else MAX_DIRECT_RESIDUAL
    if not (residual := system.relative_residual(solution, ranks)) <= limit:
        raise SolveError(f"The linear solve did not converge: its residual is {residual:.1e}, above {limit:.1e}.")
    return solution


def _solution(system: System, solver: LinearSolver, ranks: Ranks) -> Array:
    if solver in ("auto", "scipy") and ranks.size == 1:
        if (width := scipy_solvers.bandwidth(system)) <= scipy_solvers.MAX_BANDWIDTH:
            return scipy_solvers.solve_banded(system, width)
        if solver == "scipy" or not has_petsc():
            return scipy_solvers.solve_superlu(system)
    from neon_hpc.solvers.linear import petsc_solvers

    if isinstance(solver, IterativeSolver):
        return petsc_solvers.solve_krylov(system, solver, ranks)
    return petsc_solvers.solve_mumps(system, ranks)
