"""MUMPS and Krylov methods, through PETSc."""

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

PETSc: Any = _PETSc

# Larger factors are freed at once: they hold much memory, and analysis is a small share of their cost.
MAX_UNKNOWNS_KEPT = 200_000

_KRYLOV_TYPES = {"bicgstab": "bcgs", "gmres": "gmres", "tfqmr": "tfqmr"}
_ORDERING, _AMF, _SPARE_WORKSPACE_PERCENT = 7, 2, 14
_WORKSPACE_TOO_SMALL = (-8, -9, -17, -20)


@dataclass
class _Factorisation:
    solver: Any
    matrix: Any
    pattern: sparse.csr_array
    kind: tuple[bool, Ranks]

    def fits(self, rows: sparse.csr_array, kind: tuple[bool, Ranks]) -> bool:
        same_rows = self.kind == kind and np.array_equal(rows.indptr, self.pattern.indptr)
        return same_rows and np.array_equal(rows.indices, self.pattern.indices)

    def destroy(self) -> None:
        self.solver.destroy()
        self.matrix.destroy()


# The last few, by the numbers of ranks and of unknowns. A sweep goes to and fro between a mesh and its coarser check.
_kept: dict[tuple[int, int], _Factorisation] = {}
_MAX_KEPT = 2


def solve_mumps(system: System, ranks: Ranks) -> Array:
    """LDLᵀ for a symmetric matrix, else LU. A matrix with the pattern of a recent one reuses its analysis."""
    rows = system.matrix.tocsr()
    if system.symmetric:
        rows = sparse.triu(rows, k=system.rows.start, format="csr")
    rows.sort_indices()
    kind = (system.symmetric, ranks)
    factors = _kept.pop((ranks.size, system.size), None)
    if factors and ranks.all(factors.fits(rows, kind)):
        factors.matrix.setValuesCSR(*_csr(rows))
        factors.matrix.assemble()
    else:
        if factors:
            factors.destroy()
        factors = _prepare_mumps(system, rows, kind)
    del rows
    for spare in (40, 400):
        factor_matrix = factors.solver.getPC().getFactorMatrix()
        factor_matrix.setMumpsIcntl(_SPARE_WORKSPACE_PERCENT, spare)
        solution = _solve(factors.solver, factors.matrix, system, ranks)
        if (code := factor_matrix.getMumpsInfog(1)) not in _WORKSPACE_TOO_SMALL:
            break
        factors.matrix.assemble()  # marks the matrix as changed, so that it is factorised again
    if code >= 0 and system.size <= MAX_UNKNOWNS_KEPT:
        _kept[ranks.size, system.size] = factors
        for key in [key for key in _kept if key[0] == ranks.size][:-_MAX_KEPT]:
            _kept.pop(key).destroy()
    else:
        factors.destroy()
    if code < 0:
        cause = {-10: ": the matrix is singular", -13: ": out of memory"}.get(code, "")
        raise SolveError(f"MUMPS failed with error {code}{cause}.")
    return solution


def solve_krylov(system: System, settings: IterativeSolver, ranks: Ranks) -> Array:
    rows = system.matrix.tocsr()
    rows.sort_indices()
    solver, matrix = _solver_for(system, rows, ranks, upper_only=False)
    try:
        solver.setType(_KRYLOV_TYPES[settings.method])
        # Block Jacobi runs ILU on each rank's own rows.
        solver.getPC().setType("bjacobi" if settings.preconditioner == "ilu" else settings.preconditioner)
        solver.setPCSide(PETSc.PC.Side.RIGHT)  # so that the method watches the true residual
        solver.setTolerances(rtol=settings.tolerance / 10, divtol=1e12, max_it=int(settings.max_iterations))
        solver.setGMRESRestart(200)
        solution = _solve(solver, matrix, system, ranks)
        if (reason := solver.getConvergedReason()) <= 0:
            name = next(key for key, value in vars(PETSc.KSP.ConvergedReason).items() if value == reason)
            steps = solver.getIterationNumber()
            raise SolveError(f"{settings.method} did not converge: {name} after {steps} iterations.")
        return solution
    finally:
        solver.destroy()
        matrix.destroy()


def _prepare_mumps(system: System, rows: sparse.csr_array, kind: tuple[bool, Ranks]) -> _Factorisation:
    solver, matrix = _solver_for(system, rows, kind[1], upper_only=system.symmetric)
    solver.setType("preonly")
    factors = solver.getPC()
    factors.setType("cholesky" if system.symmetric else "lu")
    factors.setFactorSolverType("mumps")
    factors.setFactorSetUpSolverType()
    factors.getFactorMatrix().setMumpsIcntl(_ORDERING, _AMF)
    return _Factorisation(solver, matrix, rows if system.size <= MAX_UNKNOWNS_KEPT else rows[:0], kind)


def _csr(rows: sparse.csr_array) -> tuple[Array, Array, Array]:
    return rows.indptr.astype(PETSc.IntType, copy=False), rows.indices.astype(PETSc.IntType, copy=False), rows.data


def _solver_for(system: System, rows: sparse.csr_array, ranks: Ranks, *, upper_only: bool) -> tuple[Any, Any]:
    comm = ranks.comm if ranks.size > 1 else PETSc.COMM_SELF
    sizes = ((len(system.rows), system.size),) * 2
    if upper_only:
        matrix = PETSc.Mat().createSBAIJ(sizes, 1, csr=_csr(rows), comm=comm)
    else:
        matrix = PETSc.Mat().createAIJ(sizes, csr=_csr(rows), comm=comm)
    matrix.assemble()
    solver = PETSc.KSP().create(comm)
    solver.setOperators(matrix)
    return solver, matrix


def _solve(solver: Any, matrix: Any, system: System, ranks: Ranks) -> Array:
    solution, rhs = matrix.createVecs()
    try:
        rhs.setArray(system.rhs)
        solver.solve(rhs, solution)
        return ranks.join(solution.getArray().copy())
    finally:
        solution.destroy()
        rhs.destroy()
