"""A program for each node of a Slurm job but the first, which requeues the job if the first node fails.

A job has `--no-kill`, so that the loss of a node does not end it. Slurm then keeps it even when that node is the one
that runs its script, and bills the idle rest until the wall limit.

The first node sends a beat to the standard input of every watch. Only a watch that hears nothing asks Slurm, and only
Slurm's word that the node has left the job makes it act.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress

from neon_hpc.errors import RunError
from neon_hpc.runtime import slurm

BEAT = b"."
GOODBYE = b"!"
BEAT_SECONDS = 2.0
SILENCE_SECONDS = 30.0
QUESTION_SECONDS = 2.0  # between two questions to Slurm, by all the watches together
_READ_BYTES = 4096


def watch_command(first_node: str) -> list[str]:
    """Give the command of a watch. It writes to the file that this process does, as srun dies with the first node."""
    log = os.path.realpath("/dev/stdout")
    return [sys.executable, "-P", "-m", "neon_hpc.runtime.first_node_watch", first_node, log]


def _listen() -> bytes:
    """Give what the first node has sent. It is nothing after a silence, or once the connection has broken."""
    readable, _, _ = select.select([sys.stdin], [], [], SILENCE_SECONDS)
    return os.read(sys.stdin.fileno(), _READ_BYTES) if readable else b""


def _has_left_the_job(node: str) -> bool:
    try:
        nodes = slurm.own_nodes()
    except RunError:
        return False
    return node not in nodes and os.environ["SLURMD_NODENAME"] in nodes  # else this is left from an earlier start


def _note(log: str, text: str) -> None:
    with suppress(OSError), open(log, "a", encoding="utf-8") as file:
        print(text, file=file)


def _start_over(first_node: str, log: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which the requeue sends at once, to scontrol too
    _note(log, f"The job's first node, {first_node}, has failed. The job goes back in the queue.")
    try:
        slurm.requeue()
    except RunError as error:
        if "disabled" not in str(error):  # Slurm's word for a job with --no-requeue
            raise
        _note(log, "Slurm may not requeue it, so it is cancelled. Submit it again to go on.")
        slurm.cancel_own_job()


def _watch(first_node: str, log: str) -> None:
    watches = int(os.environ["SLURM_STEP_NUM_TASKS"])
    place = int(os.environ["SLURM_PROCID"])
    pause = QUESTION_SECONDS * place
    while GOODBYE not in (heard := _listen()):
        if heard:
            continue
        time.sleep(pause)
        pause = QUESTION_SECONDS * watches
        if _has_left_the_job(first_node):
            with suppress(RunError):  # a controller that does not answer is asked again
                _start_over(first_node, log)
                return


if __name__ == "__main__":
    _watch(*sys.argv[1:])
