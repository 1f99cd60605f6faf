"""Where a run computes: on a Ray that it starts on this machine, on one that is running, or in its own process."""

import signal
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from neon_hpc.errors import InputError
from neon_hpc.runtime import ray_node
from neon_hpc.runtime.executor import Executor
from neon_hpc.runtime.resources import Capacity, Request, nodes_for, this_machine

PROBE_SECONDS = 120


@dataclass(frozen=True)
class Cluster:
    """The machines that a run may use. Making one starts nothing, and imports no Ray.

    Attributes:
        address: That of a running Ray. With None, the run uses the Ray that this process is connected to, or else
            starts one on this machine.
        node_address: This machine's address within the Ray at `address`.
        cpus: The cores to use of this machine, where `is_local`. None stands for all, as for the next two.
        gpus: The GPUs to use of it.
        memory: The bytes to use of it.
        node_count: The number of nodes that the Ray at `address` is meant to have, if that is known.
        promised: The nodes to which an autoscaler can grow a running Ray.
        use_ray: With False, all cases run in this process.
        is_local: Whether the run keeps to this machine, and so knows what it has before any Ray is reached.
    """

    address: str | None = None
    node_address: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    memory: float | None = None
    node_count: int = 0
    promised: tuple[Capacity, ...] = ()
    use_ray: bool = True
    is_local: bool = field(init=False)

    def __post_init__(self) -> None:
        is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        has_running_ray = self.address is not None or is_connected
        object.__setattr__(self, "is_local", not (self.use_ray and has_running_ray))

    def nodes(self) -> tuple[list[Capacity], str]:
        """Give what each node has, and the words for the largest in a message."""
        if self.is_local:
            return [self._local_capacity()], "this machine"
        from neon_hpc.runtime.reservations import live_nodes

        return list(live_nodes().values()), "the cluster's best node"

    def as_seen_by(self, request: Request, nodes: list[Capacity]) -> list[Capacity]:
        """Give the nodes that a request must fit. Without Ray, one process stands for all its ranks and workers."""
        if self.use_ray:
            return nodes_for(request, nodes, self.promised)
        (node,) = nodes
        if request.cpus <= node.cpus < request.capacity.cpus:
            node = replace(node, cpus=request.capacity.cpus)
        return [node] * request.workers

    @contextmanager
    def executor(
        self, is_cancelled: Callable[[], bool], upcoming: Callable[[], Collection[Request]]
    ) -> Iterator[Executor]:
        """Give the executor for a run, with Ray started or reached if it needs that.

        Args:
            is_cancelled: Says whether another process has asked the run to stop.
            upcoming: Gives the requests of the stages that wait for their inputs.
        """
        with ExitStack() as stack:
            if self.use_ray:
                ray_is_alive = self._reach_ray(stack)
                from neon_hpc.runtime.scheduler import Scheduler

                yield stack.enter_context(closing(Scheduler(ray_is_alive, upcoming, self.promised)))
            else:
                from neon_hpc.runtime.inline import InlineExecutor

                yield stack.enter_context(closing(InlineExecutor(is_cancelled)))

    def check_sees(self, file: Path, token: str) -> None:
        """Refuse a cluster in which some node with cores does not see `file` with `token` in it."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        from neon_hpc.runtime.reservations import live_nodes

        def look() -> str:
            return "" if file.is_file() and token in file.read_text() else f"The node {socket.gethostname()} cannot see"

        probe = ray.remote(num_cpus=0, max_retries=0)(look)
        nodes = [node for node, capacity in live_nodes().items() if capacity.cpus]
        looks = [
            probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()
            for node in nodes
        ]
        answered, silent = ray.wait(looks, num_returns=len(looks), timeout=PROBE_SECONDS)
        causes = ["A node hangs when it looks at"] if silent else []
        for answer in answered:
            try:
                causes.append(ray.get(answer))
            except ray.exceptions.RayTaskError as error:
                causes.append(f"A node meets {error.cause!r} when it reads")
            except ray.exceptions.RayError:  # the node has just died, and will get no work
                continue
        if cause := max(causes, default=""):
            raise InputError(f"{cause} {file.parents[1]}. The store must lie on a file system that all nodes share.")

    def _local_capacity(self) -> Capacity:
        machine = this_machine()
        return Capacity(
            machine.cpus if self.cpus is None else self.cpus,
            machine.gpus if self.gpus is None else self.gpus,
            machine.memory if self.memory is None else self.memory,
        )

    def _reach_ray(self, stack: ExitStack) -> Callable[[], bool]:
        """Connect to Ray for as long as the stack lasts, and give a test of whether that Ray lives."""
        on_terminate = signal.getsignal(signal.SIGTERM)
        is_alive = None
        if self.is_local:
            is_alive = stack.enter_context(ray_node.local_ray(self._local_capacity()))
        elif self.address:
            stack.enter_context(ray_node.connected(self.address, self.node_address))
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler would exit without saving
        return is_alive or (lambda: True)
