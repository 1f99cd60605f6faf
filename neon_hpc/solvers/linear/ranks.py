"""The MPI ranks that share a solve, and all that they tell each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import NeonError

if TYPE_CHECKING:  # importing mpi4py.MPI starts MPI
    from mpi4py.MPI import Intracomm

Item = TypeVar("Item")


class _FailedElsewhereError(Exception):
    """Carries another rank's error to the end of the `failing_together` block."""

    def __init__(self, error: NeonError) -> None:
        self.error = error


@dataclass(frozen=True)
class Ranks:
    """The processes that share a solve.

    All of them must call `each` and the methods after it together, inside a `failing_together` block. Every one of
    those begins with a round in which a rank that has failed says so, and so no rank waits for one that never comes.

    Attributes:
        comm: Their mpi4py communicator, or None for this process alone.
    """

    comm: "Intracomm | None" = None

    @property
    def size(self) -> int:
        """The number of ranks."""
        return 1 if self.comm is None else int(self.comm.size)

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0."""
        return self.comm is None or self.comm.rank == 0

    @property
    def are_all_processes(self) -> bool:
        """Whether the communicator is that of all the processes that were started together."""
        if self.comm is None:
            return False
        from mpi4py import MPI

        return bool(self.comm == MPI.COMM_WORLD)

    def shares(self, count: int) -> list[range]:
        """Give each rank's part of `range(count)`. The parts are of about one size, and in the order of the ranks."""
        ends = [count * rank // self.size for rank in range(self.size + 1)]
        return [range(start, stop) for start, stop in pairwise(ends)]

    def share(self, count: int) -> range:
        """Give this rank's part of `range(count)`."""
        return self.shares(count)[0 if self.comm is None else self.comm.rank]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise on every rank the NeonError that any of them raises in the block. Of several, the first rank's wins."""
        if self.comm is None or self.size == 1:
            yield
            return
        self.meet()  # so that an error from before this block is not taken for one within it
        try:
            yield
            self.meet()
        except _FailedElsewhereError as failure:
            raise failure.error from None
        except NeonError as error:
            first_error = next(item for item in self.comm.allgather(error) if isinstance(item, NeonError))
            raise first_error.with_traceback(error.__traceback__) from None

    def each(self, item: Item) -> list[Item]:
        """Give the items of all ranks, in their order."""
        if self.comm is None or self.size == 1:
            return [item]
        items = self.comm.allgather(item)
        for other in items:
            if isinstance(other, NeonError):
                raise _FailedElsewhereError(other)
        return items

    def meet(self) -> "Intracomm | None":
        """Wait for the other ranks, and give their communicator, or None if there are no others."""
        return self.comm if len(self.each(None)) > 1 else None

    def each_on_first(self, item: Item) -> list[Item]:
        """Give the first rank the items of all ranks, and the others none."""
        comm = self.meet()
        return [item] if comm is None else comm.gather(item) or []

    def of_first(self, item: Item | None) -> Item:
        """Give the first rank's item. Unlike processors round differently, and all must take the same decisions."""
        agreed = self.each(item if self.is_first else None)[0]
        assert agreed is not None
        return agreed

    def sum(self, values: Array) -> Array:
        """Add up the arrays of all ranks, entry by entry."""
        comm = self.meet()
        if comm is None:
            return values
        total = np.empty(values.shape, values.dtype)
        comm.Allreduce(np.ascontiguousarray(values), total)
        return total

    def total(self, number: complex) -> complex:
        """Add up one number of each rank."""
        first, *others = self.each(number)
        return sum(others, first)

    def join(self, part: Array) -> Array:
        """Put the arrays of all ranks end to end."""
        parts = self.each(part)
        return np.concatenate(parts) if len(parts) > 1 else part

    def place_of(self, count: int) -> tuple[range, int]:
        """Number the things of all ranks in turn, `count` of them here. Give this rank's numbers, and the total."""
        counts = self.each(count)
        start = sum(counts[: 0 if self.comm is None else self.comm.rank])
        return range(start, start + count), sum(counts)

    def fetch(self, part: Array, wanted: Array) -> Array:
        """Give entries of the vector that the ranks' parts make end to end, without putting it together.

        Args:
            part: This rank's part of the vector. Its entries may be arrays.
            wanted: The places of the entries that this rank needs, in an array of any shape.
        """
        if self.comm is None or self.size == 1:
            return np.asarray(part[wanted])
        ends = np.cumsum(self.each(len(part)))
        start = ends[self.comm.rank] - len(part)
        is_here = (start <= wanted) & (wanted < start + len(part))
        elsewhere, which = np.unique(wanted[~is_here], return_inverse=True)
        requests = self.comm.alltoall(np.split(elsewhere, np.searchsorted(elsewhere, ends[:-1])))
        answers = self.comm.alltoall([part[places - start] for places in requests])
        entries = np.empty(wanted.shape + part.shape[1:], part.dtype)
        entries[is_here] = part[wanted[is_here] - start]
        entries[~is_here] = np.concatenate(answers)[which]
        return entries
