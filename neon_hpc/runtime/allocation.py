"""One Ray cluster over a Slurm allocation. As a program, this is what srun starts on each node."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from neon_hpc.errors import RunError
from neon_hpc.runtime import ray_node, slurm
from neon_hpc.runtime.lifetime import die_with_parent
from neon_hpc.runtime.resources import Capacity, this_machine
from neon_hpc.runtime.site import Pool

START_SECONDS = 300
JOIN_SECONDS = 60  # after which the campaign starts on the nodes that there are
_READY = "neon-hpc node ready:"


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
            found = self._start([first], 1, ["head", peer], START_SECONDS, should_stop)
            if not found and not should_stop():
                raise RunError("Ray's head did not start. The job's log says why.")
            self.address = found[0] if found else ""
            if others and found:
                joined = self._start(others, len(others), ["join", self.address], JOIN_SECONDS, should_stop)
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
        self, nodes: list[str], count: int, arguments: list[str], seconds: float, should_stop: Callable[[], bool]
    ) -> list[str]:
        """Gives the address of each node that came up in time."""
        pool = self.pool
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
        command += [
            sys.executable,
            "-P",
            "-m",
            __name__,
            *arguments,
            json.dumps([pool.cpus, pool.gpus or 0, pool.memory_bytes]),
        ]
        step = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment, preexec_fn=die_with_parent
        )
        self._steps.append(step)
        assert step.stdout
        os.set_blocking(step.stdout.fileno(), False)
        printed, deadline = "", time.monotonic() + seconds
        while printed.count(f"{_READY} ") < count or not printed.endswith("\n"):
            if step.poll() is not None or time.monotonic() > deadline or should_stop():
                break
            time.sleep(0.05)
            printed += (step.stdout.read() or b"").decode(errors="replace")
        return [line.split()[-1] for line in printed.splitlines() if line.startswith(_READY)]


def _slurm_address(node: str) -> str:
    return slurm.call("sinfo", "--noheader", "--Node", f"--nodes={node}", "--Format=NodeAddr:255").split()[0]


def _own_address_towards(peer: str) -> str:
    """The interface that reaches another node of the job. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 9))
        return str(probe.getsockname()[0])


def _capacity(cpus: int, gpus: int, memory: float | None) -> Capacity:
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", "0")) * 2**20 for unit in ("NODE", "CPU"))
    machine = this_machine()
    return replace(machine, cpus=cpus, gpus=gpus, memory=memory or per_node or per_cpu * cpus or machine.memory)


def _serve(role: str, peer: str, resources: str) -> None:
    """Keep a Ray node up until standard input ends. A joining node whose Ray dies starts it again."""
    signal.signal(
        signal.SIGTERM, signal.SIG_IGN
    )  # Slurm signals every process; the driver saves first, and then ends this
    os.chdir("/")
    address, capacity = _own_address_towards(peer.split(":")[0]), _capacity(*json.loads(resources))
    while True:
        with ray_node.started_node(
            capacity, address, peer if role == "join" else None, os.environ["SLURMD_NODENAME"]
        ) as node:
            print(_READY, node.gcs_address, flush=True)
            while all(process.poll() is None for process in ray_node.daemons(node)):
                if select.select([sys.stdin], [], [], 0.2)[0]:
                    return
        print(f"Ray died on {os.environ['SLURMD_NODENAME']}", file=sys.stderr, flush=True)
        if role == "head" or select.select([sys.stdin], [], [], 2)[0]:
            return


if __name__ == "__main__":
    _serve(*sys.argv[1:])
