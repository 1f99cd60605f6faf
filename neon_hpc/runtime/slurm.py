"""Batch scripts, and Slurm's commands."""

import argparse
import itertools
import math
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime import slurm_environment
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


def call(*command: str, environment: Mapping[str, str] | None = None) -> str:
    """Run one of Slurm's commands, and give what it printed. By default it has the environment for questions.

    Raises:
        RunError: The command is not installed, fails, or gives no answer in time.
    """
    program = command[0]
    try:
        answer = subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
            stdin=subprocess.DEVNULL,
            env=slurm_environment.for_questions() if environment is None else environment,
            check=False,
        )
    except FileNotFoundError:
        raise RunError(f"{program} is not on the PATH. Use a machine that has Slurm's commands.") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{program} gave no answer in {COMMAND_SECONDS} s.") from None
    if answer.returncode:
        raise RunError(answer.stderr.strip() or f"{program} failed.")
    return answer.stdout


class JobId(NamedTuple):
    """What Slurm knows a job by.

    Attributes:
        number: Its number, which a job of another cluster may have too.
        cluster: The cluster that `--clusters` sent it to. It is empty for the one that the commands ask by default.
    """

    number: str
    cluster: str = ""

    @classmethod
    def parse(cls, text: str) -> "JobId":
        """Read 'number' or 'number;cluster', as sbatch prints it."""
        return cls(*text.split(";"))

    @property
    def cluster_options(self) -> list[str]:
        """The options that send a command to its cluster."""
        return [f"--clusters={self.cluster}"] if self.cluster else []

    def __str__(self) -> str:
        return f"{self.number} on {self.cluster}" if self.cluster else self.number


def submit(script: Path, after: Sequence[JobId]) -> str:
    """Queue a batch script, and give the text of its job's id. It waits until the jobs `after` have ended somehow.

    Raises:
        RunError: Slurm refuses it, or it is for another cluster than the jobs that it waits for.
    """
    environment = slurm_environment.for_sbatch()
    # Variables such as SBATCH_PARTITION override a script's own options, and only the command line overrides them.
    options = _options_in(script)
    if after:
        _refuse_other_cluster(_clusters_asked_for(options, environment), after)
        numbers = ":".join(job.number for job in after)
        options += [f"--dependency=afterany:{numbers}", *after[0].cluster_options]
    printed = call("sbatch", *options, "--parsable", str(script), environment=environment)
    return printed.strip().rpartition("\n")[2]  # a site's wrapper may greet first


def _options_in(script: Path) -> list[str]:
    """Give the words of the #SBATCH lines at the head of a script."""
    _interpreter, *lines = script.read_text(encoding="utf-8").splitlines()
    words = []
    for line in itertools.takewhile(lambda line: line.startswith("#SBATCH "), lines):
        try:
            words += shlex.split(line.removeprefix("#SBATCH "), comments=True)
        except ValueError as error:
            raise RunError(f"{error} in the line: {line}") from None
    return words


def _clusters_asked_for(options: list[str], environment: Mapping[str, str]) -> list[str]:
    """Name the clusters among which sbatch will choose. An empty name stands for the default one."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    default = environment.get("SLURM_CLUSTERS") or environment.get("SBATCH_CLUSTERS", "")
    parser.add_argument("-M", "--clusters", "--cluster", nargs="?", const="", default=default)
    return str(parser.parse_known_args(options)[0].clusters).lower().split(",")


def _refuse_other_cluster(asked_for: list[str], after: Sequence[JobId]) -> None:
    """Slurm would take the number of a job elsewhere for that of a stranger's job here."""
    for job in after:
        if job.cluster != after[0].cluster or not {job.cluster.lower(), "all"}.intersection(asked_for):
            raise RunError(
                f"It must wait for job {job}, and cannot from another cluster. Give the pools the same --clusters, "
                "or submit the stages of one cluster with --only, and the rest once those have finished."
            )


def cancel(job: JobId) -> None:
    """Tell Slurm to end a job."""
    call("scancel", *job.cluster_options, job.number)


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


def queue_entry(job: JobId, folder: Path) -> QueueEntry | None:
    """Look a job up, and give None once Slurm has forgotten it.

    Ids are used again, so the job must also be one that runs in `folder`.
    """
    selection = ["--all", "--states=all", *job.cluster_options, f"--jobs={job.number}"]
    try:
        listing = call("squeue", "--noheader", *selection, "--format=%T|%r|%L|%Z")
    except RunError as error:
        if "Invalid job id" in str(error):
            return None
        raise
    for line in listing.splitlines():
        match line.split("|", maxsplit=3):
            case [state, reason, time_left, working_folder] if working_folder == str(folder):
                return QueueEntry(state, reason, time_left)
    return None


# The rest is for a process inside a job.


def _call_inside(*command: str) -> str:
    return call(*command, environment=slurm_environment.inside_the_job())


def _own_field(code: str) -> str:
    """Give a field of this process's job, by squeue's code for it.

    Raises:
        RunError: Slurm does not answer, or does not count the job as running.
    """
    selection = ["--all", "--states=RUNNING,CONFIGURING", f"--jobs={os.environ['SLURM_JOB_ID']}"]
    field = _call_inside("squeue", "--noheader", *selection, f"--format={code}").rstrip("\n")
    if not field:
        raise RunError("Slurm does not show this job as running.")
    return field


def own_nodes() -> list[str]:
    """Name the nodes that this process's job has. SLURM_JOB_NODELIST also names those that it has lost."""
    return _call_inside("scontrol", "show", "hostnames", _own_field("%N")).split()


def own_folder() -> Path:
    """Give the folder in which this process's job started, which a line of its setup may have left."""
    return Path(_own_field("%Z"))


def own_time_limit() -> str | None:
    """Give the longest wall time of this job's partition, as [days-]hours:minutes:seconds, or None if it has none."""
    described = _call_inside("scontrol", "--all", "--oneliner", "show", "partition", _own_field("%P"))
    limit = re.search(r"\bMaxTime=([\d:-]+)", described)
    return limit[1] if limit else None


def address_of(node: str) -> str:
    """Give the address by which Slurm reaches a node. Where a site keeps that private, the node's name must do."""
    with suppress(RunError, IndexError):
        selection = ["--all", "--Node", f"--nodes={node}"]
        return _call_inside("sinfo", "--noheader", *selection, "--Format=NodeAddr:255").split()[0]
    return node


def requeue() -> None:
    """Put the job that this process belongs to back in the queue."""
    job_id = os.environ["SLURM_JOB_ID"]
    _call_inside("scontrol", "requeue", job_id)
    # Slurm adds a wait of two minutes, unless a start time still lies ahead when this job has ended.
    with suppress(RunError):
        _call_inside("scontrol", "update", f"JobId={job_id}", "StartTime=now+10")


def cancel_own_job() -> None:
    """End the job that this process belongs to."""
    _call_inside("scancel", os.environ["SLURM_JOB_ID"])
