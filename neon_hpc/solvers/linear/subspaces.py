"""An iterative solver for systems that are too large to factorise whole, but have parts that can be.

Each step corrects the solution in one subspace after another, by a direct solve there. The solution is then the sum of
all steps' corrections that leaves the least residual. That is the method of generalised conjugate residuals, with a
multiplicative Schwarz preconditioner. The right-hand sides share their corrections.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.linear import scipy_solvers
from neon_hpc.solvers.linear.ranks import Ranks
from neon_hpc.solvers.linear.starting import start_petsc
from neon_hpc.solvers.linear.system import System

MAX_STEPS = 150
# Of the equations once they are scaled to a diagonal of 1, so that thin elements do not outweigh the others.
RESIDUAL = 1e-6


class Subspace(NamedTuple):
    """Some of a system's unknowns.

    Attributes:
        is_in: Marks them among this rank's rows.
        groups: If given, a number for each of this rank's rows. Each group is then solved for as if the others were
            zero, and must lie on one rank.
    """

    is_in: Array
    groups: Array | None = None


class _Correction:
    """The direct solve in one subspace, and the matrix's columns for it."""

    def __init__(self, system: System, subspace: Subspace, ranks: Ranks, cleanup: ExitStack | None) -> None:
        self._ranks = ranks
        self.rows = np.flatnonzero(subspace.is_in)
        columns = system.matrix.tocsr()[:, np.flatnonzero(ranks.join(subspace.is_in))]
        numbers, _ = ranks.place_of(len(self.rows))
        within = replace(system, matrix=columns[self.rows], rhs=np.zeros(len(numbers), complex), rows=numbers)
        self.solve: Callable[[Array], Array]
        if subspace.groups is not None:
            self.solve = _group_solver(within.matrix[:, numbers.start : numbers.stop], subspace.groups[self.rows])
        elif cleanup is None:
            self.solve = scipy_solvers.superlu_solver(within.matrix)
        else:
            start_petsc(ranks)
            from neon_hpc.solvers.linear import petsc_solvers

            self.solve = cleanup.enter_context(petsc_solvers.mumps_solver(within, ranks))
        self._needed = np.flatnonzero(np.bincount(columns.indices, minlength=columns.shape[1]))
        self._columns = columns if len(self._needed) == columns.shape[1] else columns[:, self._needed]

    def product(self, values: Array) -> Array:
        """Give this rank's rows of the matrix times a vector in the subspace."""
        return np.asarray(self._columns @ self._ranks.fetch(values, self._needed))


def _group_solver(matrix: sparse.csr_array, groups: Array) -> Callable[[Array], Array]:
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    solvers = [scipy_solvers.superlu_solver(matrix[rows][:, rows]) for rows in members]

    def solve(rhs: Array) -> Array:
        solution = np.empty_like(rhs)
        for rows, solver in zip(members, solvers, strict=True):
            solution[rows] = solver(rhs[rows])
        return solution

    return solve


def solve_in_subspaces(system: System, subspaces: Sequence[Subspace], ranks: Ranks, *, by_mumps: bool) -> Array | None:
    """Solve for the columns of the right-hand side. All ranks must make this call, in `failing_together`.

    Args:
        system: This rank's rows.
        subspaces: In the order in which they are corrected. Together they must hold every unknown.
        ranks: The processes that hold the rows.
        by_mumps: Whether to factorise by MUMPS, or else by SuperLU on one rank.

    Returns:
        This rank's rows of the solution, or None if the residual did not fall to `RESIDUAL` within `MAX_STEPS`.
    """
    scale = abs(system.matrix.diagonal(system.rows.start))[:, None] ** -0.5
    with ExitStack() as cleanup:
        corrections = [_Correction(system, subspace, ranks, cleanup if by_mumps else None) for subspace in subspaces]

        def corrected(scaled_residual: Array) -> tuple[Array, Array]:
            change = np.zeros_like(scaled_residual)
            residual = scaled_residual / scale
            for correction in corrections:
                values = correction.solve(residual[correction.rows])
                change[correction.rows] += values
                residual -= correction.product(values)
            return change, scaled_residual - scale * residual

        return _least_residual(scale * system.rhs, corrected, ranks)


def _least_residual(rhs: Array, corrected: Callable[[Array], tuple[Array, Array]], ranks: Ranks) -> Array | None:
    """Combine the changes that `corrected` gives for a residual, along with what each takes off it."""

    def norms(vectors: Array) -> Array:
        return np.sqrt(ranks.sum((vectors.real**2 + vectors.imag**2).sum(axis=0)))

    width = rhs.shape[1]
    changes = []
    # The changes' effects are basisᵀ × triangle, with an orthonormal basis. Its pages take no memory until written to.
    basis = np.empty((MAX_STEPS * width, len(rhs)), complex)
    triangle = np.zeros((len(basis),) * 2, complex)
    amounts = np.zeros((len(basis), width), complex)
    residual = rhs.copy()
    first_norms = norms(rhs)
    for start in range(0, len(basis), width):
        stop = start + width
        change, effect = corrected(residual)
        changes.append(change)
        triangle[:start, start:stop] = ranks.sum(basis[:start] @ effect.conj()).conj()
        effect -= basis[:start].T @ triangle[:start, start:stop]
        for column, new in enumerate(range(start, stop)):
            triangle[start:new, new] = ranks.sum(basis[start:new].conj() @ effect[:, column])
            rest = effect[:, column] - triangle[start:new, new] @ basis[start:new]
            triangle[new, new] = norms(rest[:, None])[0]
            basis[new] = rest / triangle[new, new]
        amounts[start:stop] = ranks.sum(basis[start:stop].conj() @ residual)
        residual -= basis[start:stop].T @ amounts[start:stop]
        if ranks.of_first(float((norms(residual) / first_norms).max())) <= RESIDUAL:
            weights = linalg.solve_triangular(triangle[:stop, :stop], amounts[:stop]).reshape(-1, width, width)
            return np.asarray(sum(change @ weight for change, weight in zip(changes, weights, strict=True)))
    return None
