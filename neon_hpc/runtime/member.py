"""The program of each process in a gang. Rank 0 talks to the actor, and answers case by case."""

import os
import pickle
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from typing import IO, Any

from neon_hpc.compute import Compute
from neon_hpc.errors import DISK_FULL, NeonError, RunError
from neon_hpc.runtime.lifetime import die_with_parent
from neon_hpc.runtime.task import Assignment, Task

READY, RESULT, FAILURE, END, FATAL = range(5)
MAX_CAUSE_LENGTH = 600


def describe(error: BaseException) -> str:
    if isinstance(error, NeonError):
        return str(error)[:MAX_CAUSE_LENGTH]
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if frame.filename.startswith(os.getcwd()) and "site-packages" not in frame.filename
    ]
    frame = (own or frames)[-1]
    text = "out of memory" if isinstance(error, MemoryError) else str(error)[:MAX_CAUSE_LENGTH]
    return f"{type(error).__name__}: {text} ({os.path.basename(frame.filename)}, line {frame.lineno})"


class Member:
    def __init__(self, channel: IO[bytes] | None, comm: Any) -> None:
        self.channel, self.comm = channel, comm

    def serve(self) -> None:
        task: Task[Any] = pickle.loads(self._shared(self._receive()))
        try:
            task.start(Compute(self.comm))
        except Exception as error:
            traceback.print_exc()
            self._send(FATAL, describe(error))
            return
        self._send(READY)
        for number, case, context in self._cases():
            started = time.perf_counter()
            try:
                values = task.run(number, case, context)
            except (Exception, SystemExit) as error:
                self._report(error)
            else:
                self._send(RESULT, values, time.perf_counter() - started)

    def _report(self, error: BaseException) -> None:
        if isinstance(error, RunError):
            self._send(FATAL, str(error))
        elif isinstance(error, OSError) and error.errno in DISK_FULL:
            self._send(FATAL, f"The disk is full ({error}).")
        elif self.comm is None or isinstance(error, NeonError):
            if not isinstance(error, NeonError):
                traceback.print_exc()
            self._send(FAILURE, describe(error))
        else:  # the other ranks may not have met this error, and would wait for this one for ever
            print(describe(error), file=sys.stderr, flush=True)
            os._exit(1)

    def _cases(self) -> Iterator[tuple[int, dict[str, Any], Any]]:
        while self.channel is None:
            if (item := self._shared(None)) is None:
                return
            yield item
        batch: Assignment | None
        while batch := self._receive():
            deadline = time.monotonic() + batch.seconds
            columns = {name: values.tolist() for name, values in batch.parameters.items()}
            for row, number in enumerate(batch.numbers.tolist()):
                yield self._shared((number, {name: values[row] for name, values in columns.items()}, batch.context))
                if time.monotonic() > deadline:
                    break
            self._send(END)
        self._shared(None)

    def _shared(self, item: Any) -> Any:
        """Rank 0's item, on every rank. Waiting in a broadcast would spin a core; a barrier can be polled."""
        if self.comm is None:
            return item
        barrier, started = self.comm.Ibarrier(), time.monotonic()
        while not barrier.Test():
            time.sleep(min((time.monotonic() - started) / 20, 0.02))
        return self.comm.bcast(item)

    def _receive(self) -> Any:
        try:
            return pickle.load(self.channel) if self.channel else None
        except EOFError:
            return None

    def _send(self, *message: Any) -> None:
        if self.channel:
            self.channel.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self.channel.flush()


def main(address: str, ranks: int) -> None:
    die_with_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray blocks some
    comm = None
    if ranks > 1:
        from mpi4py import MPI

        comm = MPI.COMM_WORLD
        if comm.size != ranks:
            sys.exit("mpiexec and mpi4py belong to different MPI libraries.")
    channel = None
    if comm is None or comm.rank == 0:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        channel = connection.makefile("rwb")
    Member(channel, comm).serve()  # type: ignore[arg-type]


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
