"""Running a user's code in a copy of a process, which spares it the imports and leaves the original clean."""

import gc
import mmap
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from neon_hpc.runtime.lifetime import die_with_parent, guarded


def is_safe() -> bool:
    """Say whether this process can be forked. Another thread might hold a lock, and macOS's libraries forbid it."""
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def in_a_copy() -> Iterator[bool]:
    """Fork, and tell the block whether it runs in the copy, which exits at the block's end.

    The original waits for that, and then goes on. All processes that the copy leaves behind are killed. If the copy
    dies within the block, the original dies in the same way, so that to its starter the two are one process.
    """
    has_finished = mmap.mmap(-1, 1)  # a byte that both see
    guard_input, guard_release = os.pipe()
    gc.freeze()  # else the copy's collector would touch, and so copy, every page
    pid = os.fork()
    if pid == 0:
        os.close(guard_release)
        _become_independent(guard_input)
        yield True
        has_finished[0] = 1
        sys.exit()
    os.close(guard_input)
    yield False
    _, status = os.waitpid(pid, 0)
    os.close(guard_release)
    if not has_finished[0]:
        _die_with(os.waitstatus_to_exitcode(status))


def _become_independent(guard_input: int) -> None:
    """Take a process group, which is killed when the pipe closes, and a random stream that no other copy has."""
    die_with_parent()
    os.setpgid(0, 0)
    subprocess.run(guarded(["/bin/sh", "-c", ":"]), stdin=guard_input, check=True)
    os.close(guard_input)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _die_with(exit_code: int) -> NoReturn:
    """End this process with an exit code or, if that is negative, by that signal."""
    if exit_code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    os._exit(exit_code)
