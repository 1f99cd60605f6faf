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


class Allocation:
    """The head's address, once it is up."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.address, self.environment = pool, "", os.environ | ray_node.new_token()
        self._steps: list[subprocess.Popen[bytes]] = []

    def head_lives(self) -> bool:
        return self._steps[0].poll() is None

    @contextmanager
    def running(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        first, *others = slurm.call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
        try:
            peer = _slurm_address(others[0]) if others else ray_node.LOOPBACK
            found = self._start([first], "head", peer, START_SECONDS, should_stop)
            if not found and not should_stop():
                raise RunError("Ray's head did not start. The job's log says why.")
            self.address = found[0] if found else ""
            if others and found:
                joined = self._start(others, "join", self.address, JOIN_SECONDS, should_stop)
                print(f"{1 + len(joined)} of {1 + len(others)} nodes are up", flush=True)
            yield
        finally:
            for step in self._steps:
                assert step.stdin
                with suppress(OSError):
                    step.stdin.close()  # which tells every node to tidy up and go
            for step in self._steps:
                try:
                    step.wait(10)
                except subprocess.TimeoutExpired:
                    step.terminate()

    def _start(
        self, nodes: list[str], role: str, peer: str, seconds: float, should_stop: Callable[[], bool]
    ) -> list[str]:
        """Gives the address of each node that came up in time."""
        pool, count = self.pool, len(nodes)
        command = [
            "srun",
            f"--nodes={count}",
            f"--ntasks={count}",
            "--ntasks-per-node=1",
            f"--nodelist={','.join(nodes)}",
        ]
        command += [
            f"--cpus-per-task={pool.cpus}",
            "--overlap",
            "--mpi=none",
            "--no-kill",
            "--kill-on-bad-exit=0",
            "--wait=0",
            "--export=ALL",
            "--input=all",
        ]
        command += ray_node.node_command(role, peer, pool.capacity)
        step = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment, preexec_fn=die_with_parent
        )
        self._steps.append(step)
        assert step.stdout
        os.set_blocking(step.stdout.fileno(), False)
        printed, deadline = "", time.monotonic() + seconds
        while printed.count(f"{ray_node.READY} ") < count or not printed.endswith("\n"):
            if step.poll() is not None or time.monotonic() > deadline or should_stop():
                break
            time.sleep(0.05)
            printed += (step.stdout.read() or b"").decode(errors="replace")
        return [line.split()[-1] for line in printed.splitlines() if line.startswith(ray_node.READY)]


def _slurm_address(node: str) -> str:
    return slurm.call("sinfo", "--noheader", "--Node", f"--nodes={node}", "--Format=NodeAddr:255").split()[0]
