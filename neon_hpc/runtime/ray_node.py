"""Starting Ray so that it contacts nothing, meets no other Ray, and dies with this process.

Nodes are built from Ray's `Node` class. Unlike `ray start` and `ray.init`, that can leave out the dashboard's process,
which posts usage statistics and probes cloud metadata addresses, and whose start is the slowest part.
"""

import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.resources import Capacity

LOOPBACK = "127.0.0.1"
OBJECT_STORE_BYTES_PER_CPU = 100_000_000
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

_CONFIG = {"enable_metrics_collection": False, "task_events_report_interval_ms": 0, "health_check_period_ms": 2000}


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

    ray.init(address, _node_ip_address=node_address, log_to_driver=False, logging_level=logging.ERROR)
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def local_ray(capacity: Capacity) -> Iterator[None]:
    """A Ray on this machine alone, listening on loopback."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before the setting was made
    with _environment(new_token() | QUIET), started_node(capacity) as node, connected(node.gcs_address, LOOPBACK):
        yield
