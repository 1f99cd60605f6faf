"""Running a user's code in a copy of a process, which spares it the imports and leaves the original clean."""

import gc
import importlib
import mmap
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from neon_hpc.runtime.lifetime import die_with_parent, guarded

# The slow imports of a function that reads another stage. Unlike a user's own, they are known to survive a fork.
INHERITED_LIBRARIES = ("xarray", "zarr", "dask.array")


class Forker:
    """Makes copies of this process, one at a time."""

    def __init__(self) -> None:
        # A byte for each of those libraries, by which a copy tells the original that it has needed it.
        self._needed = mmap.mmap(-1, len(INHERITED_LIBRARIES))

    def prepare(self) -> bool:
        """Import what earlier copies have needed, and say whether this process can be forked.

        It cannot while another thread might hold a lock, nor on macOS, whose libraries forbid it.
        """
        for place, library in enumerate(INHERITED_LIBRARIES):
            if self._needed[place]:
                importlib.import_module(library)
        return sys.platform == "linux" and threading.active_count() == 1

    def run_in_a_copy(self, action: Callable[[], None]) -> None:
        """Fork, have the copy do something and exit, and wait for that. All processes that it leaves are killed.

        If the copy dies before it has finished, this process dies in the same way, so that to its starter they are one.
        """
        has_finished = mmap.mmap(-1, 1)
        guard_input, guard_release = os.pipe()
        gc.freeze()  # else the copy's collector would touch, and so copy, every page
        pid = os.fork()
        if pid == 0:
            os.close(guard_release)
            _become_independent(guard_input)
            action()
            self._needed[:] = bytes(library in sys.modules for library in INHERITED_LIBRARIES)
            has_finished[0] = True
            sys.exit()
        os.close(guard_input)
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
