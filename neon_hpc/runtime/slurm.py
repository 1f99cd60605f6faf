"""Batch scripts, and Slurm's commands."""

import math
import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.resources import parse_seconds
from neon_hpc.runtime.site import Pool
from neon_hpc.shipped import shipped

COMMAND_SECONDS = 60
# Slurm looks every 30 s, and so sends the signal up to that much earlier still.
WARNING_SECONDS = 120
WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT", "CONFIGURING")
RUNNING = ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "COMPLETING", "STAGE_OUT")


def _directive(value: object) -> str:
    """sbatch expands nothing in its own lines, but reads quotes and backslashes."""
    if not str(value).isprintable():
        raise InputError(f"{value!r} holds a line break or a control character, which a batch script cannot.")
    text = str(value)
    return text if shlex.quote(text) == text else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _pattern(path: object) -> str:
    """In the name of an output file % is special, unless there is a backslash, which then is."""
    return str(path).replace("\\", "\\\\") if "\\" in str(path) else str(path).replace("%", "%%")


def batch_script(name: str, pool: Pool, folder: Path, log: Path, command: Sequence[str]) -> str:
    import jinja2

    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"directive": _directive, "pattern": _pattern, "word": shlex.quote}
    minutes = math.ceil(parse_seconds(pool.walltime) / 60)
    return environment.from_string((shipped("slurm") / "job.sbatch.j2").read_text()).render(
        name=name,
        pool=pool,
        folder=folder,
        log=log,
        command=command,
        minutes=minutes,
        megabytes=pool.memory_bytes and math.ceil(pool.memory_bytes / 2**20),
        warning_seconds=min(WARNING_SECONDS, 10 * minutes),
    )


def call(*command: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=COMMAND_SECONDS, stdin=subprocess.DEVNULL, check=False
        )
    except FileNotFoundError:
        raise RunError(f"{command[0]} is not on the PATH. Use a machine that has Slurm's commands.") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} gave no answer in {COMMAND_SECONDS} s.") from None
    if done.returncode:
        raise RunError(done.stderr.strip() or f"{command[0]} failed.")
    return done.stdout


def submit(script: Path, after: str | None) -> str:
    """With `after`, the job waits until that one has ended, however it did."""
    return (
        call("sbatch", "--parsable", *([f"--dependency=afterany:{after}"] if after else []), str(script))
        .strip()
        .split(";")[0]
    )


@dataclass(frozen=True)
class JobState:
    state: str
    reason: str
    time_left: str


def job_state(job: str, folder: Path) -> JobState | None:
    """None once Slurm has forgotten the job. Numbers are used again, so the job must also be the one in `folder`."""
    try:
        listing = call("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T|%r|%L|%Z")
    except RunError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    parts = listing.rstrip("\n").split("|", 3)
    return JobState(*parts[:3]) if parts[3:] == [str(folder)] else None


def requeue() -> None:
    """Put the job that this process belongs to back in the queue."""
    job = os.environ["SLURM_JOB_ID"]
    call("scontrol", "requeue", job)
    # Slurm adds a wait of two minutes, unless a start time still lies ahead when this job has ended.
    with suppress(RunError):
        call("scontrol", "update", f"JobId={job}", "StartTime=now+10")
