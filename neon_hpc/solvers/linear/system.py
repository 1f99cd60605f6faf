"""A sparse linear system whose rows may be shared among MPI ranks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.linear.ranks import Ranks


@dataclass(frozen=True)
class System:
    """One rank's share of the equations A u = f.

    Attributes:
        matrix: Its rows of A, with all the columns. Entries at one place add up.
        rhs: Its entries of f. For a direct solver, several columns are several right-hand sides.
        rows: Which rows these are.
        symmetric: Whether A equals its transpose, with no conjugation.
        body: What the mesh is like, for ordering the unknowns: 2D, a narrow column, or as wide as it is high.
    """

    matrix: sparse.coo_array | sparse.csr_array
    rhs: Array
    rows: range
    symmetric: bool
    body: Literal["flat", "slender", "bulky"] = "flat"

    @property
    def size(self) -> int:
        """The number of unknowns on all ranks together."""
        return int(self.matrix.shape[1])

    def relative_residual(self, solution: Array, ranks: Ranks) -> float:
        """Give ‖A u − f‖ / ‖f‖ over all ranks, for this rank's entries of the solution u."""
        residual = self._product(solution, ranks) - self.rhs
        squared_norms = np.array([np.vdot(residual, residual).real, np.vdot(self.rhs, self.rhs).real])
        residual_squared, rhs_squared = ranks.sum(squared_norms)
        return float(np.sqrt(residual_squared / max(rhs_squared, 1e-300)))

    def _product(self, solution: Array, ranks: Ranks) -> Array:
        """Give this rank's entries of A u, for which it fetches only those of u that its rows refer to."""
        if ranks.size == 1:
            return np.asarray(self.matrix @ solution)
        # The pages of these zeros take no memory until they are written to. Renumbering the columns would copy them.
        is_needed = np.zeros(self.size, bool)
        is_needed[self.matrix.indices if self.matrix.format == "csr" else self.matrix.col] = True
        columns = np.flatnonzero(is_needed)
        needed = np.zeros((self.size, *solution.shape[1:]), complex)
        needed[columns] = ranks.fetch(solution, columns)
        return np.asarray(self.matrix @ needed).reshape(solution.shape)
