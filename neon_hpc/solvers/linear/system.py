"""A sparse linear system whose rows may be shared among MPI ranks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array

if TYPE_CHECKING:  # importing mpi4py.MPI starts MPI
    from mpi4py.MPI import Intracomm


@dataclass(frozen=True)
class Ranks:
    """The processes that share a solve. All of them must call `sum`, `all` and `join` together.

    Attributes:
        comm: Their mpi4py communicator, or None for this process alone.
    """

    comm: "Intracomm | None" = None

    @property
    def size(self) -> int:
        """The number of ranks."""
        return 1 if self.comm is None else int(self.comm.size)

    def share(self, count: int) -> range:
        """Give this rank's part of `range(count)`. The parts are of about one size, and in the order of the ranks."""
        rank = 0 if self.comm is None else self.comm.rank
        return range(count * rank // self.size, count * (rank + 1) // self.size)

    def sum(self, values: Array) -> Array:
        """Add up the arrays of all ranks, entry by entry."""
        if self.comm is None or self.size == 1:
            return values
        total = np.empty_like(values)
        self.comm.Allreduce(values, total)
        return total

    def all(self, condition: bool) -> bool:
        """Tell whether a condition holds on every rank."""
        if self.comm is None or self.size == 1:
            return condition
        return all(self.comm.allgather(condition))

    def join(self, part: Array) -> Array:
        """Put the arrays of all ranks end to end."""
        if self.comm is None or self.size == 1:
            return part
        return np.concatenate(self.comm.allgather(part))


@dataclass(frozen=True)
class System:
    """One rank's share of the equations A u = f.

    Attributes:
        matrix: Its rows of A, with all the columns. Entries at one place add up.
        rhs: Its entries of f.
        rows: Which rows these are.
        symmetric: Whether A equals its transpose, with no conjugation.
    """

    matrix: sparse.coo_array | sparse.csr_array
    rhs: Array
    rows: range
    symmetric: bool

    @property
    def size(self) -> int:
        """The number of unknowns on all ranks together."""
        return int(self.matrix.shape[1])

    def relative_residual(self, solution: Array, ranks: Ranks) -> float:
        """Give ‖A u − f‖ / ‖f‖ over all ranks, for the whole solution u."""
        residual = self.matrix @ solution - self.rhs
        squared_norms = np.array([np.vdot(residual, residual).real, np.vdot(self.rhs, self.rhs).real])
        residual_squared, rhs_squared = ranks.sum(squared_norms)
        return float(np.sqrt(residual_squared / max(rhs_squared, 1e-300)))
