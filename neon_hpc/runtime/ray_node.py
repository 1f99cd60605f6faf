"""Starting Ray so that it contacts nothing, meets no other Ray, and never outlives its run.

As a program, this keeps one node. Nodes are built from Ray's `Node` class. Unlike `ray start` and `ray.init`, that can
leave out the dashboard's process,
which posts usage statistics and probes cloud metadata addresses, and whose start is the slowest part.
"""

import logging
import math
import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace
from typing import Any

import psutil

from neon_hpc.errors import RunError
from neon_hpc.runtime.environment import variables_set
from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.resources import Capacity, this_machine

LOOPBACK = "127.0.0.1"
OBJECT_STORE_BYTES_PER_CPU = 100_000_000
READY = "neon-hpc node ready:"
TOKEN = "RAY_AUTH_TOKEN"

# Ray reads these when it is imported.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # no look-up of a route to the outside; nodes are told their address
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",
}
for _name, _value in QUIET.items():
    os.environ.setdefault(_name, _value)

_CONFIG = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "health_check_period_ms": 2000,
    # A raylet reaches for its object store a moment too early, and by default then waits a whole second.
    "raylet_client_connect_timeout_milliseconds": 20,
    "raylet_client_num_connect_attempts": 500,
}


def new_token() -> dict[str, str]:
    """The environment that makes a cluster private. The token never touches a disk."""
    return {"RAY_AUTH_MODE": "token", TOKEN: secrets.token_hex(32)}


def short_temporary_folder() -> str:
    """Unix socket paths are limited to about 100 characters, of which Ray uses 65."""
    return tempfile.mkdtemp(prefix="neon-", dir=None if len(tempfile.gettempdir()) <= 25 else "/tmp")


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def started_node(
    capacity: Capacity, address: str = LOOPBACK, head: str | None = None, name: str | None = None
) -> Iterator[Any]:
    """A head node, or with `head` one that joins it. Every port is chosen by the system."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):
        def start_api_server(self, **_: Any) -> None:
            self._webui_url = ""

    folder = short_temporary_folder()
    settings = RayParams(
        node_ip_address=address,
        node_name=name,
        gcs_address=head,
        num_cpus=int(capacity.cpus),
        num_gpus=int(capacity.gpus),
        memory=int(capacity.memory),
        object_store_memory=int(min(OBJECT_STORE_BYTES_PER_CPU * (capacity.cpus + 1), 2e9)),
        temp_dir=folder,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        webui="",
        _system_config={} if head else dict(_CONFIG),  # type: ignore[arg-type]
    )
    node = None
    try:
        node = QuietNode(settings, head=head is None, shutdown_at_exit=False, spawn_reaper=True)
        yield node
    finally:
        for process in daemons(node) if node else ():
            kill_tree(process.pid)
            process.wait()
        shutil.rmtree(folder, ignore_errors=True)


def daemons(node: Any) -> list[Any]:
    return [info.process for infos in node.all_processes.values() for info in infos]


@contextmanager
def connected(address: str, node_address: str | None = None) -> Iterator[None]:
    import ray

    ray._private.worker._worker_logs_enabled = False  # pages of its own state for each lost node; the run logs the loss
    # Ray would claim breakpoint() for its remote debugger, also in a later run of this process without Ray.
    with variables_set({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}):
        ray.init(address, _node_ip_address=node_address, log_to_driver=False, logging_level=logging.ERROR)
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def local_ray(capacity: Capacity) -> Iterator[Callable[[], bool]]:
    """Connect to a new Ray on this machine alone, which listens on loopback. Gives a test of whether it lives."""
    settings = new_token() | QUIET
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = node_command("head", LOOPBACK, capacity)
    with subprocess.Popen(command, env=os.environ | settings, process_group=0, **pipes) as keeper:
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before the setting was made
        assert keeper.stdout
        if not (line := next((line for line in keeper.stdout if line.startswith(READY)), None)):
            raise RunError("Ray did not start. What it printed stands above.")
        with _environment(settings), connected(line.split()[-1], LOOPBACK):
            yield lambda: keeper.poll() is None


def node_command(role: str, peer: str, capacity: Capacity) -> list[str]:
    """For a 'head', `peer` is any other node, or loopback. For a 'join', it is the head's address."""
    return [sys.executable, "-P", "-m", "neon_hpc.runtime.ray_node", role, peer, *map(str, astuple(capacity))]


def _own_address_towards(peer: str) -> str:
    """The interface that reaches another node. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 9))
        return str(probe.getsockname()[0])


def _granted_memory(cpus: float) -> float:
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", "0")) * 2**20 for unit in ("NODE", "CPU"))
    return per_node or per_cpu * cpus or this_machine().memory


def _keep_node(role: str, peer: str, capacity: Capacity) -> None:
    """Keep a node up until standard input ends. A joining node whose Ray dies starts it again."""
    signal.signal(signal.SIGTERM, lambda *_: None)  # Slurm signals every process; the driver saves, and then ends this
    os.chdir("/")
    address, name = _own_address_towards(peer.split(":")[0]), os.environ.get("SLURMD_NODENAME")
    if math.isinf(capacity.memory):
        capacity = replace(capacity, memory=_granted_memory(capacity.cpus))
    while True:
        with started_node(capacity, address, peer if role == "join" else None, name) as node:
            os.write(sys.stdout.fileno(), f"{READY} {node.gcs_address}\n".encode())
            while all(process.poll() is None for process in daemons(node)):
                if select.select([sys.stdin], [], [], 0.05)[0]:
                    return
        print(f"Ray died on {name or 'this machine'}.", file=sys.stderr, flush=True)
        if role == "head" or select.select([sys.stdin], [], [], 2)[0]:
            return


def _kill_strays() -> None:
    """Ray's agents outlive a raylet that was killed, but stay in this process's group."""
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(OSError):
            if os.getpgid(pid) == os.getpid():
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    try:
        with suppress(BrokenPipeError):  # the run has ended before its Ray was up
            _keep_node(sys.argv[1], sys.argv[2], Capacity(*map(float, sys.argv[3:])))
    finally:
        _kill_strays()
