"""A program that runs a command again whenever it fails, until its standard input ends.

One srun serves all nodes that join a job's Ray, and would not tell of a single one that has lost its keeper.
"""

import select
import signal
import subprocess
import sys

from neon_hpc.runtime.lifetime import die_with_parent

PAUSE_SECONDS = 5.0


def restarting(command: list[str]) -> list[str]:
    """Give the command that keeps another one running."""
    return [sys.executable, "-P", "-m", "neon_hpc.runtime.restarting", *command]


def _keep_running(command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # Slurm signals every process, and the command decides when to go
    # A keeper kills its whole process group as it ends.
    while subprocess.run(command, process_group=0, preexec_fn=die_with_parent, check=False).returncode:
        has_ended, _, _ = select.select([sys.stdin], [], [], PAUSE_SECONDS)
        if has_ended:
            return


if __name__ == "__main__":
    _keep_running(sys.argv[1:])
