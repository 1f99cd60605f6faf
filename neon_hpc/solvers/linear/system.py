"""A sparse linear system whose rows may be shared among MPI ranks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array


@dataclass(frozen=True)
class Ranks:
    """The processes that share a solve: those of an mpi4py communicator, or this one alone."""

    comm: Any = None

    @property
    def size(self) -> int:
        return 1 if self.comm is None else int(self.comm.size)

    def share(self, count: int) -> range:
        rank = 0 if self.comm is None else self.comm.rank
        return range(count * rank // self.size, count * (rank + 1) // self.size)

    def sum(self, values: Array) -> Array:
        if self.size == 1:
            return values
        total = np.empty_like(values)
        self.comm.Allreduce(values, total)
        return total

    def all(self, condition: bool) -> bool:
        return condition if self.size == 1 else all(self.comm.allgather(condition))

    def join(self, part: Array) -> Array:
        return part if self.size == 1 else np.concatenate(self.comm.allgather(part))


@dataclass(frozen=True)
class System:
    """This rank's `rows` of the matrix and of the right-hand side."""

    matrix: sparse.coo_array | sparse.csr_array
    rhs: Array
    rows: range
    symmetric: bool

    @property
    def size(self) -> int:
        return int(self.matrix.shape[1])

    def relative_residual(self, solution: Array, ranks: Ranks) -> float:
        residual = self.matrix @ solution - self.rhs
        squares = ranks.sum(np.array([np.vdot(residual, residual).real, np.vdot(self.rhs, self.rhs).real]))
        return float(np.sqrt(squares[0] / max(squares[1], 1e-300)))
