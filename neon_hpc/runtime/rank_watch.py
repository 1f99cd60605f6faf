"""How any rank of a gang tells the actor that it has failed, though only rank 0 has a socket.

It prints one marked line and waits for the actor to end all ranks. If it ended first, mpiexec might drop that line, and
each mpiexec words a death in its own way.

As a program, this starts a rank and tells if it is killed. It imports little, since it stays for as long as the rank.
"""

import os
import sys
import time
from typing import NoReturn

from neon_hpc.runtime.lifetime import die_with_parent, how_it_ended

# No line that a user's code prints must begin so.
CRASH_MARK = "neon-hpc: this gang has failed:"
STOP_MARK = "neon-hpc: the run must stop:"
PATIENCE_SECONDS = 60.0
_STANDARD_ERROR = 2


class Alarm:
    """A rank's way to the actor, which stays open where a task silences its standard error."""

    def __init__(self) -> None:
        self._descriptor = os.dup(_STANDARD_ERROR)

    def sound(self, mark: str, cause: str) -> NoReturn:
        """Print a cause after `CRASH_MARK` or `STOP_MARK`, and wait to be ended."""
        os.write(self._descriptor, f"\n{mark} {' '.join(cause.split())}\n".encode(errors="replace"))
        time.sleep(PATIENCE_SECONDS)
        os._exit(1)  # a plain exit would wait for the other ranks


def main(address: str, ranks: int) -> None:
    """Run `rank.main` in a copy of this process, and wait for it."""
    die_with_parent()
    pid = os.fork()
    if pid == 0:
        from neon_hpc.runtime import rank

        rank.main(address, ranks)
        return
    _, status = os.waitpid(pid, 0)
    if os.WIFSIGNALED(status):
        Alarm().sound(CRASH_MARK, f"One of its ranks {how_it_ended(os.waitstatus_to_exitcode(status))}.")
    sys.exit(os.WEXITSTATUS(status))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
