"""Direct solvers that need SciPy alone."""

import numpy as np
from scipy.linalg import lapack

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.linear.system import System

# Up to here LAPACK's dense kernels beat the bookkeeping of a sparse factorisation.
MAX_BANDWIDTH = 190


def bandwidth(system: System) -> int:
    """Or some number above the limit, if the first row already shows that."""
    matrix = system.matrix
    if matrix.format == "csr" and (early := matrix.indices[: matrix.indptr[1]].max()) > MAX_BANDWIDTH:
        return int(early)
    entries = matrix.tocoo()
    return int(np.abs(entries.row - entries.col).max())


def solve_banded(system: System, width: int) -> Array:
    entries, height = system.matrix.tocoo(), 3 * width + 1
    band = np.zeros(system.size * height, complex)
    np.add.at(band, entries.col * np.int64(height - 1) + entries.row + 2 * width, entries.data)
    *_, solution, info = lapack.zgbsv(width, width, band.reshape(-1, height).T, system.rhs, overwrite_ab=True)
    if info:
        raise SolveError("The matrix is singular.")
    return np.asarray(solution)


def solve_superlu(system: System) -> Array:
    from scipy.sparse.linalg import splu

    # Thin elements give rows of very unlike sizes. Unscaled, their pivots are refused, and the factors fill up.
    diagonal = abs(system.matrix.diagonal())
    scale = np.where(diagonal > 0, diagonal, 1) ** -0.5
    scaled = system.matrix.tocsc(copy=True)  # a product would drop the stored zeros, which help the ordering
    scaled.data *= scale[scaled.indices] * np.repeat(scale, np.diff(scaled.indptr))
    try:
        factors = splu(scaled, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=1e-3, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise SolveError(f"SuperLU failed: {error}.") from None
    return np.asarray(scale * factors.solve(scale * system.rhs))
