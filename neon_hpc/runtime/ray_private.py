"""Every use of what Ray keeps private. They serve only the nodes that we start, and are what to check in a new Ray.

Each function imports what it needs, so that importing this module imports no Ray.
"""

import logging
import os
import pkgutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from neon_hpc.runtime.resources import Capacity

if TYPE_CHECKING:
    from ray._private.node import Node
    from ray.train.torch import TorchTrainer
    from ray.train.v2.api.callback import RayTrainCallback

NEWEST_TRIED = "2.61"
OBJECT_STORE_BYTES_PER_CPU = 100_000_000
MAX_OBJECT_STORE_BYTES = 2_000_000_000
SLOW_START_SECONDS = 600
SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "health_check_period_ms": 2000,
    "enable_pipe_based_agent_to_parent_health_check": True,  # by which `_IDLE_AGENT` ends with its raylet
    # A raylet reaches for its object store a moment too early, and by default then waits a whole second.
    "raylet_client_connect_timeout_milliseconds": 20,
    "raylet_client_num_connect_attempts": 500,
    # On a cold network disk, Python and Ray can take minutes to load.
    "agent_register_timeout_ms": 1000 * SLOW_START_SECONDS,
    "worker_register_timeout_seconds": SLOW_START_SECONDS,
    # By default a placement group that found no room looks again only every second, while freed cores stand idle.
    "gcs_create_placement_group_retry_min_interval_ms": 20,
    "gcs_create_placement_group_retry_max_interval_ms": 200,
}
_HOOKS = (
    "ray._private.node:Node.start_api_server",
    "ray._private.node:Node.start_raylet",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER",
    "ray._private.ray_constants:PROCESS_TYPE_DASHBOARD_AGENT",
    "ray._private.services:_build_python_executable_command_memory_profileable",
    "ray._private.utils:get_dashboard_dependency_error",
)
_IDLE_AGENT = ["/bin/sh", "-c", "read line"]
_UNUSED_PORT = -1
_CLEANER = "PlacementGroupCleanerCallback"  # which an older Ray does not have
_QUIET_NODE = "NEON_HPC_QUIET_NODE"


class QuietNode:
    """A running Ray node that has no dashboard, and all of whose ports the system has chosen.

    `ray start` and `ray.init` cannot leave out the dashboard's process, which posts usage statistics, probes cloud
    metadata addresses, and is the slowest part to start.

    Args:
        capacity: What it offers.
        address: The interface that it listens on.
        head: The address of the head that it joins, or None to be one.
        name: Its name in Ray.
        folder: Where its sockets and logs go.
    """

    def __init__(self, capacity: Capacity, address: str, head: str | None, name: str | None, folder: str) -> None:
        _check_hooks()
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        class NodeWithoutDashboard(Node):
            @override
            def start_api_server(self, **_: object) -> None:
                self._webui_url = ""

            @override
            def start_raylet(self, *arguments: Any, **options: Any) -> None:
                with _dashboard_agent_left_out(self):
                    super().start_raylet(*arguments, **options)

        # A raylet that must learn its agent's port from the agent gives up after 15 s, and that cannot be set.
        self._agent_port = _held_port(address)
        settings = RayParams(
            node_ip_address=address,
            node_name=name,
            gcs_address=head,
            num_cpus=int(capacity.cpus),
            num_gpus=int(capacity.gpus),
            memory=int(capacity.memory),
            object_store_memory=int(min(OBJECT_STORE_BYTES_PER_CPU * (capacity.cpus + 1), MAX_OBJECT_STORE_BYTES)),
            temp_dir=folder,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
            runtime_env_agent_port=self._agent_port.getsockname()[1],
            include_dashboard=False,
            include_log_monitor=False,  # type: ignore[arg-type]
            no_monitor=True,
            webui="",
            _system_config={} if head else dict(SYSTEM_CONFIG),  # type: ignore[arg-type]
        )
        os.environ[_QUIET_NODE] = "1"  # which its workers inherit
        self._node = NodeWithoutDashboard(settings, head=head is None, shutdown_at_exit=False, spawn_reaper=True)

    @property
    def head_address(self) -> str:
        """The host and port by which drivers and other nodes reach its cluster."""
        return str(self._node.gcs_address)

    @property
    def daemons(self) -> list[subprocess.Popen[bytes]]:
        """The processes that make up the node."""
        return [info.process for infos in self._node.all_processes.values() for info in infos]


def _check_hooks() -> None:
    """Refuse to start a Ray that has moved what keeps it quiet, since that one would contact the outside."""
    import ray

    for name in _HOOKS:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            raise SystemExit(
                f"neon-hpc cannot start Ray {ray.__version__} without its dashboard, as {name} is gone. "
                f"Install an earlier one: pip install 'ray=={NEWEST_TRIED}.*'"
            ) from None


def _held_port(address: str) -> socket.socket:
    """Have the system choose a port, which it then gives to nobody else. A server that asks for it can still listen."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((address, 0))
    return holder


@contextmanager
def _dashboard_agent_left_out(node: "Node") -> Iterator[None]:
    """Have the raylet that starts meanwhile run an idle shell as its dashboard agent.

    A raylet insists on such a process, and waits to learn its ports. With no dashboard the agent serves nothing, and it
    takes more processor time than the rest of the node. So does Ray's test of whether its libraries are installed.
    """
    from ray import _raylet
    from ray._private import ray_constants, services, utils

    usual_command = services._build_python_executable_command_memory_profileable
    usual_test = utils.get_dashboard_dependency_error

    def command(component: str, session_dir: str, unbuffered: bool = True) -> list[str]:
        is_agent = component == ray_constants.PROCESS_TYPE_DASHBOARD_AGENT
        return _IDLE_AGENT if is_agent else usual_command(component, session_dir, unbuffered)

    if persist_port := getattr(_raylet, "persist_port", None):  # an older raylet is told the ports, and does not wait
        for port in ("METRICS_AGENT_PORT_NAME", "METRICS_EXPORT_PORT_NAME", "DASHBOARD_AGENT_LISTEN_PORT_NAME"):
            persist_port(node.get_session_dir_path(), node.node_id, getattr(_raylet, port), _UNUSED_PORT)
    services._build_python_executable_command_memory_profileable = command
    utils.get_dashboard_dependency_error = lambda: None
    try:
        yield
    finally:
        services._build_python_executable_command_memory_profileable = usual_command
        utils.get_dashboard_dependency_error = usual_test


def connect(address: str, node_address: str | None) -> None:
    """Make this process a driver of the Ray at `address`. Given its own address, Ray looks up no route to find it."""
    import ray

    if node_address is None:  # someone else's cluster, of any version
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        return
    from ray._private import worker

    worker._worker_logs_enabled = False  # pages of Ray's state for each lost node; the run logs the loss itself
    ray.init(address, _node_ip_address=node_address, log_to_driver=False, logging_level=logging.ERROR)


def keep_to_loopback() -> None:
    """Keep Ray from looking up its route to the outside, even if it was imported before the environment said so."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def forget_token() -> None:
    """Have Ray read its token, and whether to use one, from the environment again."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def is_on_a_quiet_node() -> bool:
    """Say whether this process was started by a `QuietNode`, and not by a Ray that someone else runs."""
    return _QUIET_NODE in os.environ


def trainer_without_cleaner() -> type["TorchTrainer"]:
    """Give a trainer that lacks Ray's cleaner of placement groups, which would poll the absent dashboard for ever."""
    from ray.train.torch import TorchTrainer

    class TrainerWithoutCleaner(TorchTrainer):
        def _create_default_callbacks(self) -> list["RayTrainCallback"]:
            usual = super()._create_default_callbacks()  # type: ignore[misc]
            return [callback for callback in usual if type(callback).__name__ != _CLEANER]

    return TrainerWithoutCleaner
