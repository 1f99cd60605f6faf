"""Starting Ray so that it contacts nothing, meets no other Ray, and never outlives its run.

As a program, this keeps one node up until its standard input closes.
"""

import math
import os
import re
import resource
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple, replace
from pathlib import Path

import psutil

from neon_hpc.errors import RunError
from neon_hpc.runtime import ray_private
from neon_hpc.runtime.environment import variables_set
from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.machine import usable_memory
from neon_hpc.runtime.resources import Capacity

LOOPBACK = "127.0.0.1"
READY = "neon-hpc node ready:"
TOKEN = "RAY_AUTH_TOKEN"
WHAT_A_NODE_NEEDS = (
    "Each node needs the site's Python, a temporary folder and /dev/shm that can be written to, and a network on "
    "which the other nodes reach any of its ports."
)
WATCH_SECONDS = 0.05
RESTART_SECONDS = 2.0
LONGEST_RESTART_SECONDS = 60.0  # the wait doubles after each start that fails
OPEN_FILES = 2**20  # the head has two connections for each worker
KEPT_LOG_BYTES = 20_000  # from the end of each of Ray's logs
MAX_TEMPORARY_PATH = 25  # a Unix socket's path has about 100 characters, of which Ray uses 65
_DISCARD_PORT = 9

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


def new_token() -> dict[str, str]:
    """Give the environment that makes a cluster private. The token never touches a disk."""
    return {"RAY_AUTH_MODE": "token", TOKEN: secrets.token_hex(32)}


def short_temporary_folder() -> str:
    """Make a folder whose path is short enough for Unix sockets in it. The caller removes it."""
    usual = tempfile.gettempdir()
    is_fit = len(usual) <= MAX_TEMPORARY_PATH and not re.search(r"[\s:]", usual)  # mpiexec splits paths at these
    return tempfile.mkdtemp(prefix="neon-", dir=None if is_fit else "/tmp")


@contextmanager
def connected(address: str, node_address: str | None = None) -> Iterator[None]:
    """Connect this process to the running Ray at `address`, in which this machine has `node_address`."""
    import ray

    # Ray would claim breakpoint() for its remote debugger, also in a later run of this process without Ray.
    with variables_set({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}):
        ray_private.connect(address, node_address)
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def local_ray(capacity: Capacity) -> Iterator[Callable[[], bool]]:
    """Connect to a new Ray on this machine alone, which listens on loopback.

    Args:
        capacity: The cores, GPUs and bytes that it offers to workers.

    Yields:
        A test of whether that Ray still lives.

    Raises:
        RunError: If Ray does not start.
    """
    settings = new_token() | QUIET
    with subprocess.Popen(
        node_command("head", LOOPBACK, capacity),
        env=os.environ | settings,
        process_group=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as keeper:
        ray_private.keep_to_loopback()  # which imports Ray here, while the node starts
        assert keeper.stdout
        announcement = next((line for line in keeper.stdout if line.startswith(READY)), None)
        if announcement is None:
            raise RunError("Ray did not start. What it printed stands above.")
        # A call to a Ray that is dying hangs, so the test does not wait for the keeper to notice and end.
        daemons = psutil.Process(keeper.pid).children()
        with _ray_environment(settings), connected(announcement.split()[-1], LOOPBACK):
            yield lambda: keeper.poll() is None and all(map(_lives, daemons))


def node_command(role: str, peer: str, capacity: Capacity, log_folder: str = "") -> list[str]:
    """Give the command that keeps a node up, and prints `READY` and the head's address once it is.

    Args:
        role: 'head', or 'join' for any other node.
        peer: For a head, any other node or else loopback. For the others, the head's address.
        capacity: What the node offers. Infinite memory stands for all that it is granted.
        log_folder: Where Ray's logs are kept if it does not start. By default that is the temporary folder.
    """
    arguments = [role, peer, log_folder, *map(str, astuple(capacity))]
    return [sys.executable, "-P", "-m", "neon_hpc.runtime.ray_node", *arguments]


def _lives(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


@contextmanager
def _ray_environment(values: Mapping[str, str]) -> Iterator[None]:
    try:
        with variables_set(values):
            ray_private.forget_token()
            yield
    finally:
        ray_private.forget_token()


@contextmanager
def _node_folder() -> Iterator[str]:
    """Give a folder for one start of Ray. Afterwards it is gone, with every daemon, also of a start that failed."""
    folder = short_temporary_folder()
    try:
        yield folder
    finally:
        daemons = psutil.Process().children()
        for process in daemons:
            kill_tree(process.pid)
        psutil.wait_procs(daemons)
        shutil.rmtree(folder, ignore_errors=True)


def _report_failed_start(error: Exception, folder: str, name: str | None, log_folder: str) -> None:
    """Keep the ends of Ray's logs in one file, which a later failure on this node replaces, and say where it is."""
    texts = ["".join(traceback.format_exception(error)).encode()]
    for log in sorted(Path(folder).glob("session_latest/logs/*.*")):
        texts += [f"==> {log.name} <==".encode(), log.read_bytes()[-KEPT_LOG_BYTES:]]
    try:
        kept = Path(log_folder or tempfile.mkdtemp(prefix="neon-hpc-logs-"), f"ray-{name or 'start'}.log")
        kept.write_bytes(b"\n".join(texts))
        whereabouts = f"Its logs are in {kept}"
    except OSError as obstacle:
        whereabouts = f"Its logs could not be kept: {obstacle}"
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    print(f"Ray did not start on {name or 'this machine'}. {cause}\n{whereabouts}", file=sys.stderr, flush=True)


def _address_towards(peer: str) -> str:
    """Give the address of the interface that reaches another node. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer, _DISCARD_PORT))
        return str(probe.getsockname()[0])


def _allow_many_open_files() -> None:
    """Raise the soft limit, which is often 1,024, for Ray's daemons and workers. `ray.init` does so for the driver."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with suppress(ValueError, OSError):  # macOS has a limit below the hard one
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _input_ends_within(seconds: float) -> bool:
    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    return bool(readable)


def _dies_before_input_ends(node: ray_private.QuietNode) -> bool:
    while all(process.poll() is None for process in node.daemons):
        if _input_ends_within(WATCH_SECONDS):
            return False
    return True


def _keep_node(role: str, peer: str, log_folder: str, capacity: Capacity) -> None:
    """Keep a node up until standard input ends. A joining node whose Ray dies, or does not start, tries again."""
    signal.signal(signal.SIGTERM, lambda *_: None)  # Slurm signals every process; the driver saves, and then ends this
    os.chdir("/")
    _allow_many_open_files()
    address = _address_towards(peer.split(":", maxsplit=1)[0])
    name = os.environ.get("SLURMD_NODENAME")
    if math.isinf(capacity.memory):
        capacity = replace(capacity, memory=usable_memory())
    pause = RESTART_SECONDS
    while True:
        with _node_folder() as folder:
            try:
                node = ray_private.QuietNode(capacity, address, peer if role == "join" else None, name, folder)
            except Exception as error:  # Ray raises many kinds
                _report_failed_start(error, folder, name, log_folder)
                pause = min(2 * pause, LONGEST_RESTART_SECONDS)
            else:
                os.write(sys.stdout.fileno(), f"{READY} {node.head_address}\n".encode())
                if not _dies_before_input_ends(node):
                    return
                print(f"Ray died on {name or 'this machine'}.", file=sys.stderr, flush=True)
                pause = RESTART_SECONDS
        if role == "head" or _input_ends_within(pause):
            return


def _kill_strays() -> None:
    """Kill the rest of this process's group, in which Ray's agents outlive a raylet that was killed."""
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(OSError):
            if os.getpgid(pid) == os.getpid():
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    try:
        with suppress(BrokenPipeError):  # the run has ended before its Ray was up
            _keep_node(sys.argv[1], sys.argv[2], sys.argv[3], Capacity(*map(float, sys.argv[4:])))
    finally:
        _kill_strays()
