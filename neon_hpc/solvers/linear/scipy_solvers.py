"""Direct solvers that need SciPy alone, and run on one rank."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.linear.system import System

# Up to here LAPACK's dense kernels beat the bookkeeping of a sparse factorisation.
MAX_BANDWIDTH = 190


def narrow_bandwidth(system: System) -> int | None:
    """Give the distance from the diagonal to the furthest entry, or None if that is above `MAX_BANDWIDTH`."""
    matrix = system.matrix
    if matrix.format == "csr":
        columns_of_first_row = matrix.indices[: matrix.indptr[1]]
        if columns_of_first_row.max() > MAX_BANDWIDTH:  # this spares converting a large matrix
            return None
    entries = matrix.tocoo()
    bandwidth = int(np.abs(entries.row - entries.col).max())
    return bandwidth if bandwidth <= MAX_BANDWIDTH else None


def solve_banded(system: System, bandwidth: int) -> Array:
    """Solve by LAPACK's banded LU factorisation.

    With w the bandwidth, LAPACK stores each column in 3w + 1 places, and the entry (i, j) at place 2w + i − j of
    column j. The first w places are room for pivoting.
    """
    entries = system.matrix.tocoo()
    height = 3 * bandwidth + 1
    band = np.zeros(system.size * height, complex)
    np.add.at(band, entries.col * np.int64(height - 1) + entries.row + 2 * bandwidth, entries.data)
    *_, solution, failure = lapack.zgbsv(
        bandwidth, bandwidth, band.reshape(-1, height).T, system.rhs, overwrite_ab=True
    )
    if failure:
        raise SolveError("The matrix is singular.")
    return np.asarray(solution)


def superlu_solver(matrix: sparse.coo_array | sparse.csr_array) -> Callable[[Array], Array]:
    """Factorise by SuperLU, with the matrix scaled from both sides so that its diagonal has magnitude 1.

    Thin elements give rows of very unlike sizes. Unscaled, their pivots are refused, and the factors fill up.

    Returns:
        A function from a right-hand side to the solution.
    """
    from scipy.sparse.linalg import splu

    diagonal = abs(matrix.diagonal())
    scale = np.where(diagonal > 0, diagonal, 1) ** -0.5
    scaled = matrix.tocsc(copy=True)  # a product would drop the stored zeros, which help the ordering
    scaled.data *= scale[scaled.indices] * np.repeat(scale, np.diff(scaled.indptr))
    try:
        factors = splu(scaled, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=1e-3, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise SolveError(f"SuperLU failed: {error}.") from None
    return lambda rhs: np.asarray(scale * factors.solve((scale * rhs.T).T).T).T
