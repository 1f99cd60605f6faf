"""Where a solve or a task runs: on which ranks, and on which device."""

import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # importing mpi4py.MPI starts MPI
    from mpi4py.MPI import Intracomm


@dataclass(frozen=True)
class Compute:
    """What a solve may use.

    Attributes:
        comm: The mpi4py communicator of the ranks that solve each case together, or None for a single process.
        device: The torch device to compute on: 'cpu', or 'cuda' where the stage has asked for a GPU.
    """

    comm: "Intracomm | None" = None
    device: str = "cpu"

    @property
    def is_first_rank(self) -> bool:
        """Whether this is the process whose answers are stored."""
        return self.comm is None or self.comm.rank == 0

    def first_rank_on_this_node(self) -> int:
        """Give the lowest of the ranks that share this one's machine. All ranks must call this together."""
        if self.comm is None:
            return 0
        return self.comm.allgather(socket.gethostname()).index(socket.gethostname())
