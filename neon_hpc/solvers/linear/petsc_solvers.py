"""MUMPS and Krylov methods, through PETSc. Importing this module starts MPI."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import petsc4py
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import IterativeSolver
from neon_hpc.solvers.linear.system import Ranks, System

petsc4py.init(["neon-hpc", "-no_signal_handler"])  # PETSc would otherwise read the program's own arguments
from petsc4py import PETSc as _PETSc  # noqa: E402

PETSc: Any = _PETSc  # its stubs refuse NumPy's arrays and mpi4py's communicators

# Larger factors are freed at once: they hold much memory, and analysis is a small share of their cost.
MAX_UNKNOWNS_KEPT = 200_000
# A sweep goes to and fro between a mesh and its coarser check.
MAX_FACTORISATIONS_KEPT = 2

_KRYLOV_TYPES = {"bicgstab": "bcgs", "gmres": "gmres", "tfqmr": "tfqmr"}
_GMRES_RESTART = 200

# The numbers of MUMPS's controls (ICNTL), values for them, and its errors (INFOG(1)).
_ORDERING_CONTROL = 7
_APPROXIMATE_MINIMUM_FILL = 2
_SPARE_WORKSPACE_CONTROL = 14
_SPARE_WORKSPACE_PERCENTS = (40, 400)
_WORKSPACE_TOO_SMALL = (-8, -9, -17, -20)
_CAUSES = {-10: ": the matrix is singular", -13: ": out of memory"}


class _PetscSolver:
    """A matrix in PETSc's memory, and its solver. PETSc frees them only when all ranks call `destroy`."""

    def __init__(self, system: System, rows: sparse.csr_array, ranks: Ranks, *, upper_only: bool) -> None:
        self.ranks = ranks
        comm = ranks.comm if ranks.size > 1 else PETSc.COMM_SELF
        local_and_whole = (len(system.rows), system.size)
        sizes = (local_and_whole, local_and_whole)
        if upper_only:
            self.matrix = PETSc.Mat().createSBAIJ(sizes, 1, csr=_csr_parts(rows), comm=comm)
        else:
            self.matrix = PETSc.Mat().createAIJ(sizes, csr=_csr_parts(rows), comm=comm)
        self.matrix.assemble()
        self.ksp = PETSc.KSP().create(comm)
        self.ksp.setOperators(self.matrix)

    def solve(self, rhs: Array) -> Array:
        """Give the whole solution, from this rank's part of the right-hand side."""
        solution_vector, rhs_vector = self.matrix.createVecs()
        try:
            rhs_vector.setArray(rhs)
            self.ksp.solve(rhs_vector, solution_vector)
            return self.ranks.join(solution_vector.getArray().copy())
        finally:
            solution_vector.destroy()
            rhs_vector.destroy()

    def destroy(self) -> None:
        self.ksp.destroy()
        self.matrix.destroy()


@dataclass
class _Factorisation:
    """A solver by MUMPS, with the pattern of entries that it has analysed."""

    solver: _PetscSolver
    pattern: sparse.csr_array
    symmetric: bool

    def fits(self, rows: sparse.csr_array, symmetric: bool, ranks: Ranks) -> bool:
        """Tell whether the analysis holds for these rows too."""
        return (
            self.symmetric == symmetric
            and self.solver.ranks == ranks
            and np.array_equal(rows.indptr, self.pattern.indptr)
            and np.array_equal(rows.indices, self.pattern.indices)
        )


# The latest factorisations, oldest first, by the numbers of ranks and of unknowns.
_kept: dict[tuple[int, int], _Factorisation] = {}


def solve_mumps(system: System, ranks: Ranks) -> Array:
    """Solve by LDLᵀ if the matrix is symmetric, else by LU, and reuse a recent analysis of the same pattern."""
    factorisation = _factorisation_for(system, ranks)
    solver = factorisation.solver
    for percent in _SPARE_WORKSPACE_PERCENTS:
        factors = solver.ksp.getPC().getFactorMatrix()
        factors.setMumpsIcntl(_SPARE_WORKSPACE_CONTROL, percent)
        solution = solver.solve(system.rhs)
        code = factors.getMumpsInfog(1)
        if code not in _WORKSPACE_TOO_SMALL:
            break
        solver.matrix.assemble()  # marks the matrix as changed, so that it is factorised again
    if code >= 0 and system.size <= MAX_UNKNOWNS_KEPT:
        _keep(factorisation, ranks.size, system.size)
    else:
        solver.destroy()
    if code < 0:
        raise SolveError(f"MUMPS failed with error {code}{_CAUSES.get(code, '')}.")
    return solution


def solve_krylov(system: System, settings: IterativeSolver, ranks: Ranks) -> Array:
    """Solve by an iterative method, which aims at a tenth of the tolerance. Raise a SolveError if it falls short."""
    rows = system.matrix.tocsr()
    rows.sort_indices()
    solver = _PetscSolver(system, rows, ranks, upper_only=False)
    ksp = solver.ksp
    try:
        ksp.setType(_KRYLOV_TYPES[settings.method])
        # Block Jacobi runs ILU on each rank's own rows.
        ksp.getPC().setType("bjacobi" if settings.preconditioner == "ilu" else settings.preconditioner)
        ksp.setPCSide(PETSc.PC.Side.RIGHT)  # so that the method watches the true residual
        ksp.setTolerances(rtol=settings.tolerance / 10, divtol=1e12, max_it=int(settings.max_iterations))
        ksp.setGMRESRestart(_GMRES_RESTART)
        solution = solver.solve(system.rhs)
        reason = ksp.getConvergedReason()
        if reason <= 0:
            name = next(key for key, value in vars(PETSc.KSP.ConvergedReason).items() if value == reason)
            raise SolveError(f"{settings.method} did not converge: {name} after {ksp.getIterationNumber()} iterations.")
        return solution
    finally:
        solver.destroy()


def _factorisation_for(system: System, ranks: Ranks) -> _Factorisation:
    """Load the matrix into a kept factorisation of the same pattern, or else into a new one."""
    rows = system.matrix.tocsr()
    if system.symmetric:
        rows = sparse.triu(rows, k=system.rows.start, format="csr")
    rows.sort_indices()
    kept = _kept.pop((ranks.size, system.size), None)
    if kept and ranks.all(kept.fits(rows, system.symmetric, ranks)):
        kept.solver.matrix.setValuesCSR(*_csr_parts(rows))
        kept.solver.matrix.assemble()
        return kept
    if kept:
        kept.solver.destroy()

    solver = _PetscSolver(system, rows, ranks, upper_only=system.symmetric)
    solver.ksp.setType("preonly")
    preconditioner = solver.ksp.getPC()
    preconditioner.setType("cholesky" if system.symmetric else "lu")
    preconditioner.setFactorSolverType("mumps")
    preconditioner.setFactorSetUpSolverType()
    preconditioner.getFactorMatrix().setMumpsIcntl(_ORDERING_CONTROL, _APPROXIMATE_MINIMUM_FILL)
    pattern = rows if system.size <= MAX_UNKNOWNS_KEPT else rows[:0]  # a large one would only hold memory
    return _Factorisation(solver, pattern, system.symmetric)


def _keep(factorisation: _Factorisation, rank_count: int, size: int) -> None:
    """Keep a factorisation, and free the oldest of those on as many ranks, which all make the same choice."""
    _kept[rank_count, size] = factorisation
    on_these_ranks = [key for key in _kept if key[0] == rank_count]
    for key in on_these_ranks[:-MAX_FACTORISATIONS_KEPT]:
        _kept.pop(key).solver.destroy()


def _csr_parts(rows: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Give the rows' starts, the columns and the values, as PETSc takes them."""
    return rows.indptr.astype(PETSc.IntType, copy=False), rows.indices.astype(PETSc.IntType, copy=False), rows.data
