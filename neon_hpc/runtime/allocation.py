"""One Ray cluster over a Slurm allocation."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from neon_hpc.errors import RunError
from neon_hpc.runtime import ray_node, slurm
from neon_hpc.runtime.lifetime import die_with_parent
from neon_hpc.runtime.site import Pool

START_SECONDS = 300
JOIN_SECONDS = 60  # after which the campaign starts on the nodes that there are
STOP_SECONDS = 10
POLL_SECONDS = 0.05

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


class Allocation:
    """The Ray on the nodes of the Slurm job that this process belongs to. The first node is its head.

    Attributes:
        address: The head's address. It is empty until the head is up.
        environment: That of a process that may use this Ray, since it holds the token.
    """

    def __init__(self, pool: Pool, should_stop: Callable[[], bool]) -> None:
        self.address = ""
        self.environment = os.environ | ray_node.new_token()
        self._pool = pool
        self._should_stop = should_stop
        self._sruns: list[subprocess.Popen[bytes]] = []  # the head's, then one for all other nodes

    def head_lives(self) -> bool:
        """Tell whether the head still runs. The cluster ends with it."""
        return self._sruns[0].poll() is None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep Ray up on every node. Once `should_stop` holds, this waits for no more of them to start.

        Raises:
            RunError: The head did not start.
        """
        try:
            self._start()
            yield
        finally:
            self._stop()

    def _start(self) -> None:
        first, *others = slurm.call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
        peer = _address_of(others[0]) if others else ray_node.LOOPBACK
        heads = self._start_nodes([first], "head", peer, START_SECONDS)
        if not heads:
            if self._should_stop():
                return
            raise RunError("Ray's head did not start. The job's log says why.")
        self.address = heads[0]
        if others:
            joined = self._start_nodes(others, "join", self.address, JOIN_SECONDS)
            print(f"{1 + len(joined)} of {1 + len(others)} nodes are up", flush=True)

    def _start_nodes(self, nodes: list[str], role: str, peer: str, seconds: float) -> list[str]:
        """Start Ray on some nodes, and give the head's address once for each that came up in time."""
        command = [
            "srun",
            f"--nodes={len(nodes)}",
            f"--ntasks={len(nodes)}",
            f"--nodelist={','.join(nodes)}",
            f"--cpus-per-task={self._pool.cpus}",
            *_SRUN_OPTIONS,
            *ray_node.node_command(role, peer, self._pool.capacity),
        ]
        srun = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment, preexec_fn=die_with_parent
        )
        self._sruns.append(srun)
        printed = self._read_until_ready(srun, len(nodes), seconds)
        return [line.split()[-1] for line in printed.splitlines() if line.startswith(ray_node.READY)]

    def _read_until_ready(self, srun: subprocess.Popen[bytes], count: int, seconds: float) -> str:
        """Give what srun prints until `count` nodes have each said, in a whole line, that they are ready."""
        assert srun.stdout
        os.set_blocking(srun.stdout.fileno(), False)
        deadline = time.monotonic() + seconds
        printed = ""
        while printed.count(f"{ray_node.READY} ") < count or not printed.endswith("\n"):
            if srun.poll() is not None or time.monotonic() > deadline or self._should_stop():
                break
            time.sleep(POLL_SECONDS)
            printed += (srun.stdout.read() or b"").decode(errors="replace")
        return printed

    def _stop(self) -> None:
        for srun in self._sruns:
            assert srun.stdin
            with suppress(OSError):
                srun.stdin.close()
        for srun in self._sruns:
            try:
                srun.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                srun.terminate()


def _address_of(node: str) -> str:
    """Give the address by which Slurm reaches a node, which need not be its name."""
    return slurm.call("sinfo", "--noheader", "--Node", f"--nodes={node}", "--Format=NodeAddr:255").split()[0]
