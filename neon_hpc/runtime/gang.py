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
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from neon_hpc.errors import InputError
from neon_hpc.runtime.lifetime import guarded, kill_tree
from neon_hpc.runtime.ray_node import TOKEN, short_temporary_folder
from neon_hpc.runtime.resources import Request

MAX_OUTPUT_LINES = 2000  # between two reports; the latest are kept
# Huge pages speed large factorisations, and a heap that is kept spares small solves their page faults.
MALLOC_SETTINGS = "glibc.malloc.hugetlb=1:glibc.malloc.trim_threshold=67108864:glibc.malloc.mmap_threshold=33554432"
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def mpi_launcher() -> list[str]:
    """MPICH's gforker keeps to this node, even inside a Slurm job, and opens no port."""
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not (mpiexec := shutil.which("mpiexec", path=search)):
        raise InputError("Several ranks need mpiexec, which is not on the PATH. conda-forge's mpich has it.")
    if gforker := shutil.which(f"{mpiexec}.gforker"):
        return [gforker]
    if shutil.which(f"{mpiexec}.hydra"):
        return [mpiexec, "-launcher", "fork", "-hosts", "localhost"]
    return [mpiexec, "--oversubscribe", "--bind-to", "none"]  # Open MPI


def gang_environment(request: Request) -> dict[str, str]:
    """Without the cluster's token, and without what srun left for an MPI job of its own."""
    hidden = (
        TOKEN,
        "PMI_",
        "PMIX_",
        "SLURM_STEP",
        "SLURM_PROCID",
        "SLURM_NODELIST",
        *("SLURM_",) * (request.ranks > 1),
    )
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    defaults = {
        "UCX_TLS": "self,sm",
        "GLIBC_TUNABLES": MALLOC_SETTINGS,
        "THP_MEM_ALLOC_ENABLE": "1",
        "PYTHONUNBUFFERED": "1",
    }
    return defaults | inherited | dict.fromkeys(_THREAD_SETTINGS, str(request.cpus))


class _Unhurried(io.RawIOBase):
    """While many answers are still to come, reads them a few at a time: each waking takes the core from the gang."""

    def __init__(self, connection: socket.socket, many_to_come: Callable[[], bool]) -> None:
        self._connection, self._many_to_come, self._last_size = connection, many_to_come, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._last_size < 8000 and self._many_to_come():
            time.sleep(0.04)
        self._last_size = self._connection.recv_into(buffer)
        return self._last_size


class Gang:
    """`messages` gets all that rank 0 sends, and None when it is gone."""

    def __init__(self, task: bytes, request: Request, many_to_come: Callable[[], bool]) -> None:
        self._many_to_come = many_to_come
        self.messages: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self._output: deque[str] = deque(maxlen=MAX_OUTPUT_LINES)
        self._last_line = ""
        self._connection: socket.socket | None = None
        folder = short_temporary_folder()
        try:
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(address := os.path.join(folder, "gang"))
                listener.listen()
                launcher = [*mpi_launcher(), "-n", str(request.ranks)] if request.ranks > 1 else []
                self._process = subprocess.Popen(
                    guarded(
                        [*launcher, sys.executable, "-P", "-m", "neon_hpc.runtime.member", address, str(request.ranks)]
                    ),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    env=gang_environment(request),
                    process_group=0,
                )
                self._printer = threading.Thread(target=self._gather_output, daemon=True)
                self._printer.start()
                listener.settimeout(0.2)
                while self._connection is None and self._process.poll() is None:
                    with suppress(TimeoutError):
                        self._connection = listener.accept()[0]
        finally:
            shutil.rmtree(folder)
        threading.Thread(target=self._gather_messages, daemon=True).start()
        self.send(task)

    def send(self, item: Any) -> None:
        if self._connection:
            with suppress(OSError):  # a death shows in `messages`
                self._connection.sendall(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def memory(self) -> int:
        total = 0
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._process.pid)
            for process in [root, *root.children(recursive=True)]:
                total += process.memory_info().rss
        return total

    def take_output(self) -> str:
        return "".join(self._output.popleft() for _ in range(len(self._output)))

    def cause_of_death(self) -> str:
        self.close(patience=1.0)
        code = self._process.returncode
        cause = (
            f"was killed by {signal.Signals(-code).name}"
            if -code in signal.valid_signals()
            else f"exited with code {code}"
        )
        if code == -signal.SIGKILL:
            cause += ", most often for want of memory"
        return f"Its process {cause}." + (f" Last output: {self._last_line[:300]}" if self._last_line else "")

    def close(self, patience: float = 0.0) -> None:
        """With `patience`, the processes may first end by themselves, and so hand back a licence."""
        if self._connection:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        if self._process.poll() is None:
            kill_tree(self._process.pid)
            self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._printer.join(0.5)

    def _gather_messages(self) -> None:
        if self._connection:
            with (
                suppress(EOFError, OSError, pickle.UnpicklingError),
                self._connection,
                io.BufferedReader(_Unhurried(self._connection, self._many_to_come), 1 << 20) as channel,
            ):
                while True:
                    self.messages.put(pickle.load(channel))
        self.messages.put(None)

    def _gather_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while line := pipe.readline(2000).decode(errors="replace"):
                self._output.append(line)
                self._last_line = line.strip() or self._last_line
