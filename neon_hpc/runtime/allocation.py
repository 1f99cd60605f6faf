"""One Ray cluster over a Slurm allocation."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from neon_hpc.errors import RunError
from neon_hpc.runtime import first_node_watch, ray_node, slurm, slurm_environment
from neon_hpc.runtime.lifetime import die_with_parent
from neon_hpc.runtime.restarting import restarting
from neon_hpc.runtime.site import Pool

START_SECONDS = 600
JOIN_SECONDS = 180  # after which the campaign starts on the nodes that there are, and the others join it later
STOP_SECONDS = 10
POLL_SECONDS = 0.05
FIRST_RETRY_SECONDS = 2.0  # before an srun that has ended is started again; the wait doubles each time
LONGEST_RETRY_SECONDS = 120.0

Answer = TypeVar("Answer")

_SRUN_OPTIONS = (
    "--ntasks-per-node=1",
    "--overlap",
    "--mpi=none",
    # With these three, the loss of one node leaves the others running.
    "--no-kill",
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--export=ALL",
    "--input=all",  # every node sees the end of standard input, which tells it to tidy up and go
)


class _Srun:
    """One copy of a command on each of some nodes. It dies with the thread that started it."""

    def __init__(self, nodes: Sequence[str], cpus: int | None, command: list[str], environment: Mapping[str, str]):
        self.node_count = len(nodes)
        placement = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", f"--nodelist={','.join(nodes)}"]
        self._process = subprocess.Popen(
            ["srun", *placement, f"--cpus-per-task={cpus}", *_SRUN_OPTIONS, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=environment,
            preexec_fn=die_with_parent,
        )
        assert self._process.stdin and self._process.stdout
        self._input = self._process.stdin
        self._output = self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        os.set_blocking(self._output.fileno(), False)
        self._printed = b""

    def lives(self) -> bool:
        return self._process.poll() is None

    def send(self, message: bytes) -> None:
        with suppress(OSError):
            self._input.write(message)

    def announcements(self) -> list[str]:
        """Give the head's address once for each time that a node has said, in a whole line, that its Ray is up."""
        self._printed += self._output.read() or b""
        *lines, _unfinished = self._printed.decode(errors="replace").split("\n")
        return [line.split()[-1] for line in lines if line.startswith(ray_node.READY)]

    def close(self) -> None:
        """End the standard input of the tasks, which tells them to go, and wait for that."""
        self._input.close()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.terminate()
        self._output.close()


class _OtherNodes:
    """Keeps a command running on the job's nodes but the first, for as long as `tend` is called.

    One srun serves them all, and fails whole if it meets a node that is dead before Slurm knows so. It is then started
    again, on the nodes that the job has by then.
    """

    def __init__(self, first: str, start: Callable[[list[str]], _Srun]) -> None:
        self.srun: _Srun | None = None
        self._first = first
        self._start = start
        self._next_start = 0.0
        self._retry_seconds = FIRST_RETRY_SECONDS
        self.are_gone = False

    def tend(self) -> None:
        if self.srun and not self.srun.lives():
            self.srun.close()
            self.srun = None
            self._wait_longer()
        if self.srun or self.are_gone or time.monotonic() < self._next_start:
            return
        try:
            others = [node for node in slurm.own_nodes() if node != self._first]
        except RunError:
            self._wait_longer()
            return
        self.are_gone = not others
        if others:
            self.srun = self._start(others)

    def _wait_longer(self) -> None:
        self._next_start = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)


class Allocation:
    """The Ray on the nodes of the Slurm job that this process belongs to. This process's node is its head.

    Attributes:
        address: The head's address. It is empty until the head is up.
        environment: That of a process that may use this Ray, since it holds the token.
    """

    def __init__(self, pool: Pool, should_stop: Callable[[], bool]) -> None:
        self.address = ""
        self.environment = slurm_environment.inside_the_job() | ray_node.new_token()
        self._pool = pool
        self._should_stop = should_stop
        self._first = os.environ["SLURMD_NODENAME"]
        self._joined = 0
        self._all_have_joined = threading.Event()
        self._is_over = threading.Event()

    def head_lives(self) -> bool:
        """Tell whether the head still runs. The cluster ends with it."""
        return self._head.lives()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep Ray up on every node. Once `should_stop` holds, this waits for no more of them to start.

        Raises:
            RunError: The head did not start, or Slurm does not say which nodes the job has.
        """
        self._job_folder = self._ask_patiently(slurm.own_folder)
        others = [node for node in self._ask_patiently(slurm.own_nodes) if node != self._first]
        peer = slurm.address_of(others[0]) if others else ray_node.LOOPBACK
        with ExitStack() as stack:
            self._head = self._start_ray([self._first], "head", peer)
            stack.callback(self._head.close)
            if others:
                tender = threading.Thread(target=self._tend_other_nodes)
                tender.start()
                stack.callback(tender.join)
                stack.callback(self._is_over.set)
            self._wait_for_head()
            if others and self.address:
                self._wait(self._all_have_joined.is_set, JOIN_SECONDS)
                print(f"{1 + self._joined} of {self._pool.nodes} nodes are up", flush=True)
            yield

    def _ask_patiently(self, question: Callable[[], Answer]) -> Answer:
        """Put a question to Slurm until it answers. A restart of the controller must not end a job."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and not self._should_stop():
            with suppress(RunError):
                return question()
            time.sleep(FIRST_RETRY_SECONDS)
        return question()

    def _wait_for_head(self) -> None:
        self._wait(lambda: bool(self._head.announcements()), START_SECONDS)
        if addresses := self._head.announcements():
            self.address = addresses[0]
        elif not self._should_stop():
            raise RunError("Ray's head did not start. The job's log says why.")

    def _wait(self, has_happened: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not has_happened() and self._head.lives() and not self._should_stop() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def _start_ray(self, nodes: list[str], role: str, peer: str) -> _Srun:
        command = ray_node.node_command(role, peer, self._pool.capacity, str(self._job_folder))
        return _Srun(nodes, self._pool.cpus, restarting(command) if role == "join" else command, self.environment)

    def _start_watches(self, nodes: list[str]) -> _Srun:
        command = first_node_watch.watch_command(self._first)
        return _Srun(nodes, self._pool.cpus, command, slurm_environment.inside_the_job())

    def _tend_other_nodes(self) -> None:
        """Keep a watch on each of the other nodes and, once the head is up, a Ray that joins it."""
        watches = _OtherNodes(self._first, self._start_watches)
        rays = _OtherNodes(self._first, lambda nodes: self._start_ray(nodes, "join", self.address))
        next_beat = 0.0
        try:
            while not self._is_over.wait(POLL_SECONDS) and not self._should_stop():
                watches.tend()
                if watches.srun and time.monotonic() > next_beat:
                    watches.srun.send(first_node_watch.BEAT)
                    next_beat = time.monotonic() + first_node_watch.BEAT_SECONDS
                if self.address:
                    rays.tend()
                    self._count_joined(rays)
            self._is_over.wait()  # the driver needs its workers while it saves
        finally:
            if watches.srun:
                watches.srun.send(first_node_watch.GOODBYE)
            for srun in filter(None, (watches.srun, rays.srun)):
                srun.close()

    def _count_joined(self, rays: _OtherNodes) -> None:
        self._joined = len(rays.srun.announcements()) if rays.srun else 0
        if rays.are_gone or (rays.srun and self._joined >= rays.srun.node_count):
            self._all_have_joined.set()
