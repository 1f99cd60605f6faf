"""The program of each process in a gang. Rank 0 talks to the actor, and answers case by case.

The actor sends a `TaskOrder`, then any number of batches, and then None to stop the task. Another order may follow.
"""

import atexit
import pickle
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from neon_hpc.compute import Compute
from neon_hpc.runtime.case_loop import BatchEnded, CaseLoop, Message, RunMustStop, TaskStopped, describe
from neon_hpc.runtime.forking import Forker
from neon_hpc.runtime.lifetime import die_with_parent
from neon_hpc.runtime.rank_watch import CRASH_MARK, STOP_MARK, Alarm
from neon_hpc.runtime.task import Assignment, Task, TaskOrder

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# A rank that waits for the others naps for this share of its wait so far, so that it wakes little later than they do.
NAP_SHARE = 0.05
MAX_NAP_SECONDS = 0.02

Item = TypeVar("Item")


class Rank:
    """One process of a gang.

    Args:
        connection: The socket to the actor, which only rank 0 has.
        comm: The gang's communicator, or None if this process is all of it.
    """

    def __init__(self, connection: socket.socket | None, comm: "Intracomm | None") -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb") if connection else None
        self._comm = comm
        self._has_run_a_task = False
        self._forker = Forker()
        self._alarm = Alarm()

    def serve(self) -> None:
        """Run one task after another, until the actor hangs up or the process is no longer fit for another."""
        while isinstance(order := self._receive(), TaskOrder):
            task: Task[object] = pickle.loads(order.task)
            if task.runs_user_code and self._has_run_a_task:
                return  # a user's code must not find libraries already in use, so the actor starts a new gang
            if task.runs_user_code and order.may_fork and self._can_fork():
                self._forker.run_in_a_copy(partial(self._run_task, task, order.device))
            else:
                self._has_run_a_task = True
                self._run_task(task, order.device)
                if task.runs_user_code:
                    return
            with suppress(ConnectionError):  # the actor may have stopped the task by hanging up
                self._send(TaskStopped())

    def _can_fork(self) -> bool:
        """Say whether a copy of this process is as good as a new one. MPI, OpenMP and CUDA do not survive a fork."""
        return self._comm is None and self._forker.prepare()

    def _run_task(self, task: Task[object], device: str) -> None:
        compute = Compute(self._comm, device)
        loop = CaseLoop(task, compute, self._send, self._from_first_rank if self._comm else None)
        at_exit = ExitStack()
        if task.runs_user_code:
            atexit.register(at_exit.close)  # before the user's own exit handlers, so that it runs after them
        if not loop.start():
            if self._comm:
                self._alarm.sound(CRASH_MARK, "It could not start.")
            sys.exit(1)
        while isinstance(batch := self._receive(), Assignment):
            self._run_batch(loop, batch)
        if task.runs_user_code:  # this process is about to end, and those handlers need their folder and modules
            at_exit.callback(loop.stop)
            at_exit.enter_context(task.in_effect())
        else:
            loop.stop()

    def _run_batch(self, loop: CaseLoop, batch: Assignment) -> None:
        try:
            loop.run(batch)
        except (Exception, SystemExit) as error:
            self._alarm.sound(CRASH_MARK, loop.last_error or describe(error))
        self._send(BatchEnded())

    def _from_first_rank(self, item: Item) -> Item:
        """Give rank 0's item on every rank. Waiting in a broadcast would spin a core; a barrier can be polled."""
        if self._comm is None:
            return item
        barrier = self._comm.Ibarrier()
        started = time.monotonic()
        while not barrier.Test():
            time.sleep(min(NAP_SHARE * (time.monotonic() - started), MAX_NAP_SECONDS))
        item = self._comm.bcast(item)
        self._comm.Barrier()  # over a network, what a rank has sent may not leave until its next call of MPI
        return item

    def _receive(self) -> object:
        """Give the actor's next item on every rank, or None if it has hung up."""
        item = None
        if self._incoming:
            with suppress(EOFError, ConnectionError):
                item = pickle.load(self._incoming)
        return self._from_first_rank(item)

    def _send(self, message: Message) -> None:
        if self._connection:
            self._connection.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        elif isinstance(message, RunMustStop):  # rank 0 may not have met this, and be waiting for this rank
            self._alarm.sound(STOP_MARK, message.cause)


def main(address: str, ranks: int) -> None:
    """Serve the actor that listens on the Unix socket `address`, as one of so many ranks."""
    die_with_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray blocks some
    comm = None
    if ranks > 1:
        from mpi4py import MPI

        comm = MPI.COMM_WORLD
        if comm.size != ranks:
            sys.exit("mpiexec and mpi4py belong to different MPI libraries.")
        comm.Barrier()  # the actor serves the remote shells of all other nodes before it takes rank 0's call
    connection = None
    if comm is None or comm.rank == 0:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        connection.sendall(pickle.dumps(None))  # where a remote shell would send its command
    Rank(connection, comm).serve()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
