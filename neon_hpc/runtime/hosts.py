"""The further nodes of a gang that no one node holds. Ray starts MPI's daemon on each, so nothing needs ssh or srun."""

import os
import socket
import subprocess
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeVar

from neon_hpc.runtime.gang_processes import gang_environment, resident_bytes, start_guarded
from neon_hpc.runtime.lifetime import kill_tree
from neon_hpc.runtime.mpi import host_names
from neon_hpc.runtime.resources import Request

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

MAX_DAEMON_OUTPUT = 2000

Answer = TypeVar("Answer")


class Host:
    """The Ray actor that holds a gang's room on a further node. `run` blocks, so it needs a second thread."""

    def __init__(self) -> None:
        self._daemon: subprocess.Popen[bytes] | None = None

    def address(self) -> str:
        """Give the address by which Ray knows this node."""
        import ray

        return ray.util.get_node_ip_address()

    def run(self, line: str, request: Request) -> tuple[int, str]:
        """Run MPI's daemon to its end, and give its exit code and the last that it printed."""
        with start_guarded(["/bin/sh", "-c", line], gang_environment(request, self.address())) as daemon:
            self._daemon = daemon
            assert daemon.stdout
            output = daemon.stdout.read()[-MAX_DAEMON_OUTPUT:]
            return daemon.wait(), output.decode(errors="replace")

    def memory(self) -> int:
        """Give the resident bytes of the daemon and its ranks."""
        return resident_bytes(self._daemon.pid) if self._daemon and self._daemon.returncode is None else 0

    def stop(self) -> None:
        """Kill the daemon and its ranks."""
        daemon = self._daemon
        if daemon and daemon.stdin:
            if daemon.returncode is None:
                kill_tree(daemon.pid)
            daemon.stdin.close()


class HostShare(NamedTuple):
    """A `Host`, and the cores that it holds."""

    actor: "ActorHandle[Host]"
    cpus: int


class OtherHosts:
    """A worker's handle on its further nodes. If one of them is lost, the worker ends, as if its own node had been.

    Args:
        shares: The actors on those nodes. Its length is the number of daemons that mpiexec starts on them.

    Attributes:
        own_address: That of the worker's own node.
    """

    def __init__(self, shares: Sequence[HostShare]) -> None:
        self._shares = shares
        self.own_address = Host().address()
        self._names = host_names([self.own_address, *_answers([share.actor.address.remote() for share in shares])])

    def __len__(self) -> int:
        return len(set(self._names)) - 1

    def ranks_by_host(self, request: Request) -> Counter[str]:
        """Give the number of ranks on each node of a gang, this one first, by mpiexec's name for it."""
        elsewhere = [share.cpus // request.cpus for share in self._shares]
        ranks: Counter[str] = Counter()
        for name, count in zip(self._names, [request.ranks - sum(elsewhere), *elsewhere], strict=True):
            ranks[name] += count
        return ranks

    def serve(
        self, caller: socket.socket, name: str, line: str, request: Request, on_failure: Callable[[str], None]
    ) -> None:
        """Start the command that `remote_shell` has sent, and answer it when that has ended.

        Args:
            caller: The connection from `remote_shell`.
            name: mpiexec's name for the node.
            line: The command, for a shell.
            request: The gang's.
            on_failure: Called, from another thread, with the daemon's output if it fails.
        """
        share = self._shares[self._names.index(name) - 1]

        def answer(ended: Future[tuple[int, str]]) -> None:
            if ended.exception():
                _leave()
            code, output = ended.result()
            if code:
                on_failure(f"MPI's daemon on {name} ended with code {code}. {output.strip()}\n")
            with caller, suppress(OSError):
                caller.sendall(bytes([code != 0]))

        share.actor.run.remote(line, request).future().add_done_callback(answer)

    def memory(self) -> int:
        """Give the resident bytes of the ranks on those nodes."""
        return sum(_answers([share.actor.memory.remote() for share in self._shares]))

    def stop(self) -> None:
        """Kill the ranks on those nodes."""
        _answers([share.actor.stop.remote() for share in self._shares])


def _answers(calls: "Sequence[ObjectRef[Answer]]") -> list[Answer]:
    import ray

    try:
        return ray.get(list(calls))
    except ray.exceptions.RayActorError:
        _leave()


def _leave() -> NoReturn:
    """End this actor. The driver then puts its cases back, and asks Ray for a room on the nodes that are left."""
    os._exit(1)
