"""Batch scripts, and Slurm's commands."""

import math
import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.resources import parse_seconds
from neon_hpc.runtime.site import Pool
from neon_hpc.shipped import shipped

COMMAND_SECONDS = 60
# How long before its wall limit a job is warned. Slurm looks every 30 s, and so warns up to that much earlier still.
WARNING_SECONDS = 120
WARNING_SECONDS_PER_MINUTE = 10  # a short job is warned a sixth of its time before the limit
MEBIBYTE = 2**20


def batch_script(name: str, pool: Pool, folder: Path, log: Path, command: Sequence[str]) -> str:
    """Give the text of a script for sbatch.

    Args:
        name: The job's name in Slurm's queue.
        pool: The nodes to ask for, and the shell lines that run first.
        folder: Where the job runs.
        log: The file to which its output is added.
        command: What it runs, on its first node.

    Raises:
        InputError: A name or path holds a character that a batch script cannot.
    """
    import jinja2

    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"directive": _quote_directive, "pattern": _escape_pattern, "word": shlex.quote}
    template = environment.from_string((shipped("slurm") / "job.sbatch.j2").read_text())
    minutes = math.ceil(parse_seconds(pool.walltime) / 60)
    return template.render(
        name=name,
        pool=pool,
        folder=folder,
        log=log,
        command=command,
        minutes=minutes,
        megabytes=math.ceil(pool.memory_bytes / MEBIBYTE) if pool.memory_bytes else None,
        warning_seconds=min(WARNING_SECONDS, WARNING_SECONDS_PER_MINUTE * minutes),
    )


def _quote_directive(value: object) -> str:
    """Quote a value for an #SBATCH line, in which sbatch expands nothing but reads quotes and backslashes."""
    text = str(value)
    if not text.isprintable():
        raise InputError(f"{value!r} holds a line break or a control character, which a batch script cannot.")
    if shlex.quote(text) == text:
        return text
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _escape_pattern(path: Path) -> str:
    """Escape the name of an output file. In it % is special, unless there is a backslash, which then is."""
    text = str(path)
    special = "\\" if "\\" in text else "%"
    return text.replace(special, special + special)


def call(*command: str) -> str:
    """Run one of Slurm's commands, and give what it printed.

    Raises:
        RunError: The command is not installed, fails, or gives no answer in time.
    """
    program = command[0]
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, timeout=COMMAND_SECONDS, stdin=subprocess.DEVNULL, check=False
        )
    except FileNotFoundError:
        raise RunError(f"{program} is not on the PATH. Use a machine that has Slurm's commands.") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{program} gave no answer in {COMMAND_SECONDS} s.") from None
    if answer.returncode:
        raise RunError(answer.stderr.strip() or f"{program} failed.")
    return answer.stdout


def submit(script: Path, after: Sequence[str]) -> str:
    """Queue a batch script, and give its job's id. It waits until the jobs `after` have ended, however they did."""
    options = [f"--dependency=afterany:{':'.join(after)}"] if after else []
    job_id, _, _cluster = call("sbatch", "--parsable", *options, str(script)).strip().partition(";")
    return job_id


class QueueEntry(NamedTuple):
    """What squeue says of a job, in its own words.

    Attributes:
        state: Such as 'PENDING' or 'COMPLETED'.
        reason: Why the job waits or failed, or 'None'.
        time_left: The wall time that is left, as [days-][hours:]minutes:seconds.
    """

    state: str
    reason: str
    time_left: str


def queue_entry(job_id: str, folder: Path) -> QueueEntry | None:
    """Look a job up, and give None once Slurm has forgotten it.

    Ids are used again, so the job must also be one that runs in `folder`.
    """
    try:
        listing = call("squeue", "--noheader", "--states=all", f"--jobs={job_id}", "--format=%T|%r|%L|%Z")
    except RunError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    match listing.rstrip("\n").split("|", maxsplit=3):
        case [state, reason, time_left, working_folder] if working_folder == str(folder):
            return QueueEntry(state, reason, time_left)
    return None


def requeue() -> None:
    """Put the job that this process belongs to back in the queue."""
    job_id = os.environ["SLURM_JOB_ID"]
    call("scontrol", "requeue", job_id)
    # Slurm adds a wait of two minutes, unless a start time still lies ahead when this job has ended.
    with suppress(RunError):
        call("scontrol", "update", f"JobId={job_id}", "StartTime=now+10")
