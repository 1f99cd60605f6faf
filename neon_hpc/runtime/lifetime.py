"""Leaving no process behind."""

import ctypes
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a rank has no use for it
    import psutil

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends, however that happens."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def guarded(command: list[str]) -> list[str]:
    """Wrap a command so that its process group is killed once its standard input closes, as when its starter dies.

    The guard is no descendant of anything, so whatever kills the others leaves it to finish the job.
    """
    guard = "( (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & )"
    return ["/bin/sh", "-c", f'exec 3<&0 </dev/null; {guard}; exec "$@" 3<&-', "sh", *command]


def how_it_ended(exit_code: int) -> str:
    """Give the words for a process's end, from an exit code that is negative for a signal."""
    if exit_code == -signal.SIGKILL:
        return "was killed by SIGKILL, most often for want of memory"
    if -exit_code in signal.valid_signals():
        return f"was killed by {signal.Signals(-exit_code).name}"
    return f"exited with code {exit_code}"


def process_tree(pid: int) -> list["psutil.Process"]:
    """Give a process and all its descendants, or none if it has ended."""
    import psutil

    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill_tree(pid: int) -> None:
    """Kill a process and all its descendants, of which any may have ended already."""
    import psutil

    for process in process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()
