"""The lasting process, or MPI ranks, that do an actor's work. A crash or a hang there does the actor no harm."""

import io
import os
import pickle
import queue
import shutil
import signal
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

from neon_hpc.errors import InputError
from neon_hpc.runtime.case_loop import Message
from neon_hpc.runtime.lifetime import guarded, kill_tree, process_tree
from neon_hpc.runtime.ray_node import TOKEN, short_temporary_folder
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, TaskOrder
from neon_hpc.runtime.threads import thread_variables

MAX_OUTPUT_LINES = 2000  # between two reports; the latest are kept
MAX_LINE_BYTES = 2000
MAX_QUOTED_LENGTH = 300  # of the last line, in a cause of death
ACCEPT_SECONDS = 0.2  # between two looks at whether a gang that has yet to connect still lives
DYING_SECONDS = 1.0  # that a gang whose connection has broken gets to give its exit code
LAST_OUTPUT_SECONDS = 0.5
READ_BUFFER_BYTES = 1 << 20
# Quick cases' answers are read after a pause, unless a read was so large that the socket might fill in that time.
READ_PAUSE_SECONDS = 0.04
LARGE_READ_BYTES = 8000
# Huge pages speed large factorisations, and a heap that is kept spares small solves their page faults.
MALLOC_SETTINGS = "glibc.malloc.hugetlb=1:glibc.malloc.trim_threshold=67108864:glibc.malloc.mmap_threshold=33554432"
_DEFAULT_VARIABLES = {
    "UCX_TLS": "self,sm",
    "GLIBC_TUNABLES": MALLOC_SETTINGS,
    "THP_MEM_ALLOC_ENABLE": "1",
    "PYTHONUNBUFFERED": "1",
}
# The cluster's token, Ray's hook that would start a Ray for breakpoint(), and what srun left for an MPI job of its own.
_HIDDEN_PREFIXES = (TOKEN, "PYTHONBREAKPOINT", "PMI_", "PMIX_", "SLURM_STEP", "SLURM_PROCID", "SLURM_NODELIST")


def mpi_launcher() -> list[str]:
    """Give the command that starts ranks on this node alone, even inside a Slurm job.

    MPICH's gforker is preferred, since it opens no port.

    Raises:
        InputError: If there is no mpiexec.
    """
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    mpiexec = shutil.which("mpiexec", path=search)
    if not mpiexec:
        raise InputError("Several ranks need mpiexec, which is not on the PATH. conda-forge's mpich has it.")
    if gforker := shutil.which(f"{mpiexec}.gforker"):
        return [gforker]
    if shutil.which(f"{mpiexec}.hydra"):
        return [mpiexec, "-launcher", "fork", "-hosts", "localhost"]
    return [mpiexec, "--oversubscribe", "--bind-to", "none"]  # Open MPI


def gang_environment(request: Request) -> dict[str, str]:
    """Give this process's environment, with the request's threads, and without what a gang must not see."""
    hidden = (*_HIDDEN_PREFIXES, "SLURM_") if request.ranks > 1 else _HIDDEN_PREFIXES
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    return _DEFAULT_VARIABLES | inherited | thread_variables(request.cpus)


class Gang:
    """The processes of one worker, started for a request's ranks and threads.

    Attributes:
        messages: All that rank 0 sends, and then None when it is gone.
        expects_many_answers: Whether to read answers a few at a time. Each waking takes the core from the gang.
    """

    def __init__(self, request: Request) -> None:
        self.messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.expects_many_answers = False
        self._request = request
        self._output: deque[str] = deque(maxlen=MAX_OUTPUT_LINES)
        self._last_line = ""
        folder = short_temporary_folder()
        try:
            with socket.socket(socket.AF_UNIX) as listener:
                address = os.path.join(folder, "gang")
                listener.bind(address)
                listener.listen()
                self._process = _launch(request, address)
                self._output_reader = threading.Thread(target=self._gather_output, daemon=True)
                self._output_reader.start()
                self._connection = self._accept(listener)
        finally:
            shutil.rmtree(folder)
        threading.Thread(target=self._gather_messages, daemon=True).start()

    def can_serve(self, request: Request) -> bool:
        """Say whether it may take another task. Under a limit on memory, what earlier ones left would count."""
        is_alike = (request.ranks, request.cpus) == (self._request.ranks, self._request.cpus)
        return is_alike and request.memory is None and not self.has_exited()

    def send(self, item: TaskOrder | Assignment | None) -> None:
        """Send to rank 0. If that has died, `messages` will show it."""
        if isinstance(item, TaskOrder):
            self._last_line = ""  # an earlier task's words would not explain this one's death
        if self._connection:
            with suppress(OSError):
                self._connection.sendall(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))

    def has_exited(self) -> bool:
        """Say whether its first process, which is mpiexec for several ranks, has ended."""
        return self._process.poll() is not None

    def memory(self) -> int:
        """Give the resident bytes of all its processes, and of those that they have started."""
        total = 0
        for process in process_tree(self._process.pid):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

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
        self.close(patience=DYING_SECONDS)
        code = self._process.returncode
        if code == -signal.SIGKILL:
            cause = "was killed by SIGKILL, most often for want of memory"
        elif -code in signal.valid_signals():
            cause = f"was killed by {signal.Signals(-code).name}"
        else:
            cause = f"exited with code {code}"
        last_words = f" Last output: {self._last_line[:MAX_QUOTED_LENGTH]}" if self._last_line else ""
        return f"Its process {cause}.{last_words}"

    def close(self, patience: float = 0.0) -> None:
        """End its processes. For `patience` seconds they may end by themselves, and so hand back a licence."""
        if self._connection:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        if not self.has_exited():
            kill_tree(self._process.pid)
            self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._output_reader.join(LAST_OUTPUT_SECONDS)

    def _accept(self, listener: socket.socket) -> socket.socket | None:
        """Wait for rank 0 to connect, or for the gang to die."""
        listener.settimeout(ACCEPT_SECONDS)
        while not self.has_exited():
            with suppress(TimeoutError):
                return listener.accept()[0]
        return None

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


def _launch(request: Request, address: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "neon_hpc.runtime.rank", address, str(request.ranks)]
    if request.ranks > 1:
        command = [*mpi_launcher(), "-n", str(request.ranks), *command]
    return subprocess.Popen(
        guarded(command),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=gang_environment(request),
        process_group=0,
    )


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
