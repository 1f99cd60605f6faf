"""The lasting process, or MPI ranks, that do an actor's work. A crash or a hang there does the actor no harm."""

import io
import math
import os
import pickle
import queue
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil
from typing_extensions import Buffer, override

from neon_hpc.runtime.case_loop import Message, RunMustStop
from neon_hpc.runtime.gang_processes import gang_environment, resident_bytes, start_guarded
from neon_hpc.runtime.hosts import OtherHosts
from neon_hpc.runtime.lifetime import how_it_ended, kill_tree, process_tree
from neon_hpc.runtime.mpi import mpi_launcher, mpi_launcher_across
from neon_hpc.runtime.rank_watch import CRASH_MARK, STOP_MARK
from neon_hpc.runtime.ray_node import short_temporary_folder
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, TaskOrder

MAX_OUTPUT_LINES = 2000  # between two reports; the latest are kept
MAX_LINE_BYTES = 2000
MAX_QUOTED_LENGTH = 300  # of the last line, in a cause of death
ACCEPT_SECONDS = 0.2  # between two looks at whether a gang that has yet to connect still lives
MEETING_SECONDS = 600.0  # that ranks on several nodes get to load, from a cold disk too, and to find one another
DYING_SECONDS = 10.0  # that a gang whose connection has broken gets to give its exit code
DYING_POLL_SECONDS = 0.01
LAST_OUTPUT_SECONDS = 0.5
READ_BUFFER_BYTES = 1 << 20
# Quick cases' answers are read after a pause, unless a read was so large that the socket might fill in that time.
READ_PAUSE_SECONDS = 0.04
LARGE_READ_BYTES = 8000
_LONE_RANK = "neon_hpc.runtime.rank"
_RANK_UNDER_WATCH = "neon_hpc.runtime.rank_watch"


class Gang:
    """The processes of one worker, started for a request's ranks and threads.

    Args:
        request: What they are started for.
        others: The further nodes on which ranks run, if this one does not hold them all.

    Attributes:
        messages: All that rank 0 sends, and then None when it is gone.
        expects_many_answers: Whether to read answers a few at a time. Each waking takes the core from the gang.
    """

    def __init__(self, request: Request, others: OtherHosts | None = None) -> None:
        self.messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.expects_many_answers = False
        self._request = request
        self._output: deque[str] = deque(maxlen=MAX_OUTPUT_LINES)
        self._others = others
        self._last_line = ""
        self._told_cause = ""
        self._connection: socket.socket | None = None
        folder = short_temporary_folder()
        try:
            with socket.socket(socket.AF_UNIX) as listener:
                address = os.path.join(folder, "gang")
                listener.bind(address)
                listener.listen()
                self._process = _launch(request, address, others)
                self._output_reader = threading.Thread(target=self._gather_output, daemon=True)
                self._output_reader.start()
                self._connection = self._meet(listener)
        finally:
            shutil.rmtree(folder)
        threading.Thread(target=self._gather_messages, daemon=True).start()

    def can_serve(self, request: Request) -> bool:
        """Say whether it may take another task. Under a limit on memory, what earlier ones left would count."""
        is_alike = (request.ranks, request.cpus) == (self._request.ranks, self._request.cpus)
        return is_alike and request.memory is None and not self.has_exited()

    def send(self, item: TaskOrder | Assignment | None) -> None:
        """Send to rank 0. If that has died, `messages` will show it."""
        if self._connection is None:
            return
        if isinstance(item, TaskOrder):
            self._last_line = ""  # an earlier task's words would not explain this one's death
        with suppress(OSError):
            self._connection.sendall(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))

    def has_exited(self) -> bool:
        """Say whether its first process, which is mpiexec for several ranks, has ended."""
        return self._process.poll() is not None

    def memory(self) -> int:
        """Give the resident bytes of all its processes, and of those that they have started."""
        return resident_bytes(self._process.pid) + (self._others.memory() if self._others else 0)

    def is_computing(self) -> bool:
        """Say whether any of those processes is on a core or waits for one, as opposed to waiting for an event."""
        for process in process_tree(self._process.pid):
            with suppress(psutil.NoSuchProcess):
                if process.status() == psutil.STATUS_RUNNING:
                    return True
        return False

    def take_output(self) -> str:
        """Give what it has printed since the last call."""
        return "".join(self._output.popleft() for _ in range(len(self._output)))

    def cause_of_death(self) -> str:
        """Close a gang that has died, and say how it did."""
        deadline = time.monotonic() + DYING_SECONDS
        while not (self._told_cause or self.has_exited() or time.monotonic() > deadline):
            time.sleep(DYING_POLL_SECONDS)
        code = self._process.returncode
        self.close()
        if self._told_cause:
            return self._told_cause
        last_words = f" Last output: {self._last_line[:MAX_QUOTED_LENGTH]}" if self._last_line else ""
        fate = "broke off its connection" if code is None else how_it_ended(code)
        return f"Its {'mpiexec' if self._request.ranks > 1 else 'process'} {fate}.{last_words}"

    def close(self, patience: float = 0.0) -> None:
        """End its processes. For `patience` seconds they may end by themselves, and so hand back a licence."""
        self._hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        if not self.has_exited():
            kill_tree(self._process.pid)
            self._process.wait()
        if self._others:
            self._others.stop()
        assert self._process.stdin
        self._process.stdin.close()
        self._output_reader.join(LAST_OUTPUT_SECONDS)

    def _hang_up(self) -> None:
        if self._connection:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)

    def _meet(self, listener: socket.socket) -> socket.socket | None:
        """Start the daemons that mpiexec asks for on the other nodes, and give the connection from rank 0."""
        deadline = time.monotonic() + (MEETING_SECONDS if self._others else math.inf)
        while caller := self._accept(listener, deadline):
            with suppress(EOFError, OSError), caller.makefile("rb") as incoming:
                command = pickle.load(incoming)
                if command is None:
                    return caller
                assert self._others
                host, line = command
                self._others.serve(caller, host, line, self._request, self._hear_failed_daemon)
        return None

    def _accept(self, listener: socket.socket, deadline: float) -> socket.socket | None:
        """Wait for a process to connect, or for the gang to die."""
        listener.settimeout(ACCEPT_SECONDS)
        while not self.has_exited() and not self._told_cause:
            with suppress(TimeoutError):
                return listener.accept()[0]
            if time.monotonic() > deadline:
                self._told_cause = (
                    f"Its ranks did not find one another in {MEETING_SECONDS:g} s. MPI may have chosen a network that "
                    "does not join the nodes: name one in the site's setup, in the variable that your MPI reads."
                )
        return None

    def _hear_failed_daemon(self, cause: str) -> None:
        """Give up a start for which mpiexec might wait for ever. Once the ranks run, it ends them by itself."""
        self._output.append(cause)
        if self._connection is None:
            self._told_cause = self._told_cause or " ".join(cause.split())[:MAX_QUOTED_LENGTH]

    def _gather_messages(self) -> None:
        if self._connection:
            with (
                suppress(EOFError, OSError, pickle.UnpicklingError),
                self._connection,
                io.BufferedReader(_UnhurriedReader(self._connection, self), READ_BUFFER_BYTES) as channel,
            ):
                while True:
                    self.messages.put(pickle.load(channel))
        self.messages.put(None)

    def _gather_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while line := pipe.readline(MAX_LINE_BYTES).decode(errors="replace"):
                self._output.append(line)
                self._last_line = line.strip() or self._last_line
                if line.startswith(STOP_MARK):
                    self.messages.put(RunMustStop(line.removeprefix(STOP_MARK).strip()))
                if line.startswith((CRASH_MARK, STOP_MARK)):
                    self._told_cause = self._told_cause or line.removeprefix(CRASH_MARK).strip()
                    self._hang_up()  # what rank 0 has sent can still be read


def _launch(request: Request, address: str, others: OtherHosts | None) -> subprocess.Popen[bytes]:
    python = [sys.executable, "-P", "-m"]
    launcher = []
    if others:
        script = Path(address).with_name("remote-shell")
        script.write_text(f'exec {shlex.join([*python, "neon_hpc.runtime.remote_shell", address])} "$@"\n')
        launcher = mpi_launcher_across(others.ranks_by_host(request), script)
    elif request.ranks > 1:
        launcher = mpi_launcher()
    program = [*launcher, "-n", str(request.ranks), *python, _RANK_UNDER_WATCH] if launcher else [*python, _LONE_RANK]
    command = [*program, address, str(request.ranks)]
    return start_guarded(command, gang_environment(request, others.own_address if others else None))


class _UnhurriedReader(io.RawIOBase):
    """A gang's socket, which pauses before each read while the gang `expects_many_answers`."""

    def __init__(self, connection: socket.socket, gang: Gang) -> None:
        self._connection = connection
        self._gang = gang
        self._last_size = 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        if self._gang.expects_many_answers and self._last_size < LARGE_READ_BYTES:
            time.sleep(READ_PAUSE_SECONDS)
        self._last_size = self._connection.recv_into(buffer)
        return self._last_size
