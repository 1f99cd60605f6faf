"""MUMPS and Krylov methods, through PETSc. Import this module only after `start_petsc`.

Each rank hands MUMPS its own rows and its own part of the right-hand side, and gets its own part of the solution.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from petsc4py import PETSc as _PETSc
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import IterativeSolver
from neon_hpc.solvers.linear.ranks import Ranks
from neon_hpc.solvers.linear.system import System

PETSc: Any = _PETSc  # its stubs refuse NumPy's arrays and mpi4py's communicators

# Larger factors are freed at once: they hold much memory, and analysis is a small share of their cost.
MAX_UNKNOWNS_KEPT = 200_000
# A sweep goes to and fro between a mesh and its coarser check.
MAX_FACTORISATIONS_KEPT = 2

_KRYLOV_TYPES = {"bicgstab": "bcgs", "gmres": "gmres", "tfqmr": "tfqmr"}
_GMRES_RESTART = 200
_MAX_KRYLOV_STARTS = 3

# A sequential analysis gathers the places of all entries on the first rank. A parallel one does not, but takes longer.
# It pays for a large matrix on so many ranks, unless the rows are as full as those of high-order elements in 3D.
LEAST_RANKS_FOR_PARALLEL_ANALYSIS = 4
LEAST_UNKNOWNS_FOR_PARALLEL_ANALYSIS = 200_000
MAX_ROW_LENGTH_FOR_PARALLEL_ANALYSIS = 100  # on average

# The number of one of MUMPS's controls (ICNTL), values for it, and MUMPS's errors (INFOG(1)).
_SPARE_WORKSPACE_CONTROL = 14
_SPARE_WORKSPACE_PERCENTS = (40, 400, 4000)
_WORKSPACE_TOO_SMALL = (-8, -9, -11, -14, -17, -20)
_NO_SUCH_ORDERING = -38
_CAUSES = {
    **dict.fromkeys((-6, -10), ": the matrix is singular"),
    **dict.fromkeys((-5, -7, -13), ": out of memory"),
    **dict.fromkeys(_WORKSPACE_TOO_SMALL, ": its workspace is too small for the pivots that it had to put off"),
    -19: ": it needs more memory than -mat_mumps_icntl_23 allows, in PETSC_OPTIONS or .petscrc",
}


class _Ordering(Enum):
    """A way to order the unknowns, as pairs of a control's number and its value."""

    PARMETIS = ((28, 2), (29, 2))
    PT_SCOTCH = ((28, 2), (29, 1))
    APPROXIMATE_MINIMUM_FILL = ((7, 2),)
    MINIMUM_DEGREE_WITH_DENSE_ROWS = ((7, 6),)
    METIS = ((7, 5),)  # a MUMPS that lacks it chooses another


class _PetscSolver:
    """A matrix in PETSc's memory, and its solver. PETSc frees them only when all ranks call `destroy`."""

    def __init__(self, system: System, rows: sparse.csr_array, ranks: Ranks, *, upper_only: bool) -> None:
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

    def solve(self, rhs: Array, guess: Array | None = None) -> Array:
        """Give this rank's part of the solution, from its part of the right-hand side."""
        solution_vector, rhs_vector = self.matrix.createVecs()
        try:
            rhs_vector.setArray(rhs)
            if guess is not None:
                solution_vector.setArray(guess)
                self.ksp.setInitialGuessNonzero(True)
            self.ksp.solve(rhs_vector, solution_vector)
            return np.array(solution_vector.getArray())
        finally:
            solution_vector.destroy()
            rhs_vector.destroy()

    def solve_each(self, rhs: Array) -> Array:
        """Do what `solve` does, for one right-hand side or for each column of several."""
        if rhs.ndim == 1:
            return self.solve(rhs)
        if self.matrix.comm.size > 1:  # PETSc would gather a block of right-hand sides on the first rank
            return np.stack([self.solve(column) for column in rhs.T], axis=1)
        blocks = [PETSc.Mat().createDense(rhs.shape, comm=PETSc.COMM_SELF).setUp() for _ in range(2)]
        try:
            blocks[0].getDenseArray()[:] = rhs
            self.ksp.matSolve(*blocks)
            return np.array(blocks[1].getDenseArray())
        finally:
            for block in blocks:
                block.destroy()

    def destroy(self) -> None:
        self.ksp.destroy()
        self.matrix.destroy()


@dataclass
class _Factorisation:
    """A solver by MUMPS, with the pattern of entries that it has analysed if it is worth keeping."""

    solver: _PetscSolver
    symmetric: bool
    pattern: tuple[Array, Array] | None

    def fits(self, rows: sparse.csr_array, symmetric: bool) -> bool:
        """Tell whether the analysis holds for these rows too."""
        if self.pattern is None or self.symmetric != symmetric:
            return False
        return all(map(np.array_equal, (rows.indptr, rows.indices), self.pattern))


# The latest factorisations, oldest first, by the numbers of ranks and of unknowns.
_kept: dict[tuple[int, int], _Factorisation] = {}


def solve_mumps(system: System, ranks: Ranks) -> Array:
    """Solve by LDLᵀ if the matrix is symmetric, else by LU, and reuse a recent analysis of the same pattern."""
    factorisation, solution = _factorised(system, ranks, may_keep=_may_keep(system, ranks))
    if factorisation.pattern is None:
        factorisation.solver.destroy()
    else:
        _keep(factorisation, ranks.size, system.size)
    return solution


@contextmanager
def mumps_solver(system: System, ranks: Ranks) -> Iterator[Callable[[Array], Array]]:
    """Factorise, and lend a function from this rank's part of a right-hand side to its part of the solution."""
    factorisation, _ = _factorised(system, ranks, may_keep=False)
    # Ranks can only free it together. After an error they have not yet met, and so it is left to PETSc's own collector.
    yield factorisation.solver.solve_each
    factorisation.solver.destroy()


def _factorised(system: System, ranks: Ranks, *, may_keep: bool) -> tuple[_Factorisation, Array]:
    """Factorise and solve. MUMPS tells its errors to all ranks, so they all try again, or all raise a SolveError."""
    orderings = _orderings_for(system, ranks)
    percents = list(_SPARE_WORKSPACE_PERCENTS)
    while True:
        factorisation = _factorisation_for(system, ranks, orderings[0], may_keep=may_keep)
        factors = factorisation.solver.ksp.getPC().getFactorMatrix()
        factors.setMumpsIcntl(_SPARE_WORKSPACE_CONTROL, percents[0])
        solution = factorisation.solver.solve_each(system.rhs)
        code = factors.getMumpsInfog(1)
        factors.destroy()  # this reference alone
        if code >= 0:
            return factorisation, solution
        factorisation.solver.destroy()  # after any error, PETSc would skip every further factorisation
        if code == _NO_SUCH_ORDERING and len(orderings) > 1:
            del orderings[0]
        elif code in _WORKSPACE_TOO_SMALL and len(percents) > 1:
            del percents[0]
        else:
            raise SolveError(f"MUMPS failed with error {code}{_CAUSES.get(code, '')}.")


def solve_krylov(system: System, settings: IterativeSolver, ranks: Ranks) -> Array:
    """Solve by an iterative method, which aims at a tenth of the tolerance. Raise a SolveError if it falls short.

    The residual that a method keeps track of drifts from the true one. If that misses, it starts again from its answer.
    """
    rows = system.matrix.tocsr()
    rows.sort_indices()
    solver = _PetscSolver(system, rows, ranks, upper_only=False)
    ksp = solver.ksp
    try:
        ksp.setType(_KRYLOV_TYPES[settings.method])
        # Block Jacobi runs ILU on each rank's own rows.
        ksp.getPC().setType("bjacobi" if settings.preconditioner == "ilu" else settings.preconditioner)
        ksp.setPCSide(PETSc.PC.Side.RIGHT)  # so that the method watches the true residual
        ksp.setGMRESRestart(_GMRES_RESTART)
        iterations = 0
        guess = None
        for _ in range(_MAX_KRYLOV_STARTS):
            ksp.setTolerances(
                rtol=settings.tolerance / 10, divtol=1e12, max_it=int(settings.max_iterations) - iterations
            )
            solution = solver.solve(system.rhs, guess)
            iterations += ksp.getIterationNumber()
            reason = ksp.getConvergedReason()
            if reason <= 0:
                name = next(key for key, value in vars(PETSc.KSP.ConvergedReason).items() if value == reason)
                raise SolveError(f"{settings.method} did not converge: {name} after {iterations} iterations.")
            if system.relative_residual(solution, ranks) <= settings.tolerance:
                break
            guess = solution
        return solution
    finally:
        solver.destroy()


def _orderings_for(system: System, ranks: Ranks) -> list[_Ordering]:
    """Give the orderings to try in turn, since a site's MUMPS may have been built without the parallel ones."""
    if system.body != "flat":
        return [_Ordering.METIS if system.body == "bulky" else _Ordering.MINIMUM_DEGREE_WITH_DENSE_ROWS]
    if ranks.size < LEAST_RANKS_FOR_PARALLEL_ANALYSIS or system.size < LEAST_UNKNOWNS_FOR_PARALLEL_ANALYSIS:
        return [_Ordering.APPROXIMATE_MINIMUM_FILL]
    is_sparse = sum(ranks.each(system.matrix.nnz)) <= MAX_ROW_LENGTH_FOR_PARALLEL_ANALYSIS * system.size
    return [*([_Ordering.PARMETIS, _Ordering.PT_SCOTCH] if is_sparse else []), _Ordering.APPROXIMATE_MINIMUM_FILL]


def _may_keep(system: System, ranks: Ranks) -> bool:
    """Ranks can only free a factorisation together, and those of a smaller group than all may never meet again."""
    is_lasting = ranks.size == 1 or ranks.are_all_processes
    return is_lasting and system.size <= MAX_UNKNOWNS_KEPT


def _factorisation_for(system: System, ranks: Ranks, ordering: _Ordering, *, may_keep: bool) -> _Factorisation:
    """Load the matrix into a kept factorisation of the same pattern, or else into a new one."""
    rows = system.matrix.tocsr()
    if system.symmetric:
        rows = sparse.triu(rows, k=system.rows.start, format="csr")
    rows.sort_indices()
    kept = _kept.pop((ranks.size, system.size), None) if may_keep else None
    if kept and all(ranks.each(kept.fits(rows, system.symmetric))):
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
    for control, value in ordering.value:
        preconditioner.getFactorMatrix().setMumpsIcntl(control, value)
    return _Factorisation(solver, system.symmetric, (rows.indptr, rows.indices) if may_keep else None)


def _keep(factorisation: _Factorisation, rank_count: int, size: int) -> None:
    """Keep a factorisation, and free the oldest of those on as many ranks, which all make the same choice."""
    _kept[rank_count, size] = factorisation
    on_these_ranks = [key for key in _kept if key[0] == rank_count]
    for key in on_these_ranks[:-MAX_FACTORISATIONS_KEPT]:
        _kept.pop(key).solver.destroy()


def _csr_parts(rows: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Give the rows' starts, the columns and the values, as PETSc takes them."""
    return rows.indptr.astype(PETSc.IntType, copy=False), rows.indices.astype(PETSc.IntType, copy=False), rows.data
