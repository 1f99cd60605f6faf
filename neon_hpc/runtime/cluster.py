"""The Ray that a run uses: one that it starts on this machine, or one that is running."""

import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from neon_hpc.errors import InputError
from neon_hpc.runtime import ray_node
from neon_hpc.runtime.resources import Capacity, this_machine

if TYPE_CHECKING:
    from neon_hpc.runtime.scheduler import Scheduler

PROBE_SECONDS = 120


@dataclass(frozen=True)
class Cluster:
    """With no `address`, the Ray that this process is connected to, or else a new local one with these resources."""

    address: str | None = None
    node_address: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    memory: float | None = None
    starts_ray: bool = field(init=False)

    def __post_init__(self) -> None:
        is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        object.__setattr__(self, "starts_ray", self.address is None and not is_connected)

    def nodes(self) -> tuple[list[Capacity], str]:
        """What the nodes have, and how to speak of the largest."""
        if self.starts_ray:
            limits = {key: value for key in ("cpus", "gpus", "memory") if (value := getattr(self, key)) is not None}
            return [replace(this_machine(), **limits)], "this machine"
        from neon_hpc.runtime.scheduler import live_nodes

        return list(live_nodes().values()), "the cluster's best node"

    @contextmanager
    def scheduler(self) -> Iterator["Scheduler"]:
        from neon_hpc.runtime.scheduler import Scheduler

        with ExitStack() as stack:
            on_terminate = signal.getsignal(signal.SIGTERM)
            is_alive = None
            if self.starts_ray:
                is_alive = stack.enter_context(ray_node.local_ray(self.nodes()[0][0]))
            elif self.address:
                stack.enter_context(ray_node.connected(self.address, self.node_address))
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler would exit without saving
            scheduler = Scheduler(is_alive or (lambda: True))
            stack.callback(scheduler.close)
            yield scheduler

    def check_sees(self, file: Path, token: str) -> None:
        """Refuse a cluster in which some node with cores does not see `file` with `token` in it."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        from neon_hpc.runtime.scheduler import live_nodes

        def look() -> str:
            return "" if file.is_file() and token in file.read_text() else f"The node {socket.gethostname()} cannot see"

        probe = ray.remote(num_cpus=0, max_retries=0)(look)
        nodes = [node for node, capacity in live_nodes().items() if capacity.cpus]
        looks = [
            probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()
            for node in nodes
        ]
        answered, silent = ray.wait(looks, num_returns=len(looks), timeout=PROBE_SECONDS)
        causes = ["A node hangs when it looks at"] * len(silent)
        for answer in answered:
            try:
                causes.append(ray.get(answer))
            except ray.exceptions.RayTaskError as error:
                causes.append(f"A node meets {error.cause!r} when it reads")
            except ray.exceptions.RayError:  # the node has just died, and will get no work
                continue
        if cause := max(causes, default=""):
            raise InputError(f"{cause} {file.parents[1]}. The store must lie on a file system that all nodes share.")
