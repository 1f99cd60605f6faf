"""Submitting the doctor's job to each pool of a site, and making sense of what comes back."""

import json
import logging
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from typing_extensions import override

from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.campaign.backends.base import Job, JobStatus
from neon_hpc.campaign.checkup.findings import LAST_LINE, Finding, broken, told_in
from neon_hpc.campaign.site_file import read_site
from neon_hpc.errors import InputError, NeonError, RunError
from neon_hpc.runtime.environment import stop_signals_handled
from neon_hpc.runtime.resources import parse_seconds
from neon_hpc.runtime.site import Pool, Site

log = logging.getLogger(__name__)

JOB_NAME = "neon-hpc-doctor"
JOB_SECONDS = 900  # at most. A minute is usual, but a broken site makes the job wait out several limits.
ENDING_SECONDS = 60  # for a cancelled job to go, before its folder does
SHORTEST_POLL_SECONDS = 0.5
LONGEST_POLL_SECONDS = 10.0
QUOTED_LINES = 3
MAX_QUOTED_LENGTH = 600


@dataclass(kw_only=True)
class CheckupJob(Job):
    """The doctor's job. Its command holds all that it needs, so that it can report a folder that it cannot see."""

    site: Site
    asked_pool: Pool  # as the site file has it, where `pool` has a shorter wall time

    @property
    @override
    def command(self) -> list[str]:
        order = {"kind": self.site.kind, "address": self.site.address, "pool": asdict(self.asked_pool)}
        program = [self.pool.python or sys.executable, "-P", "-m", "neon_hpc.campaign.checkup"]
        return [*program, str(self.folder), json.dumps(order)]


def visit(site_name: str | Path, folder: Path) -> list[Finding]:
    """Run the doctor's job in all pools of a site at once, and give their findings.

    Args:
        site_name: A site file, or the name of a shipped one.
        folder: Where a store would lie. The jobs get a folder in it, which stays only if it holds the log of a fault.

    Raises:
        InputError: The site file is wrong, or `folder` cannot be written to.
    """
    site, pools = read_site(site_name)
    try:
        home = Path(tempfile.mkdtemp(prefix=f"{JOB_NAME}-", dir=folder)).resolve()
    except OSError as error:
        raise InputError(f"{folder} must be a folder in which you can make a store: {error.strerror}.") from None
    visits = [_PoolVisit(name, site, pool, home / str(number)) for number, (name, pool) in enumerate(pools.items())]
    with ExitStack() as stack:
        stack.enter_context(stop_signals_handled(_interrupt))
        stack.callback(_remove_if_empty, home)
        for pool_visit in visits:
            stack.callback(pool_visit.tidy_up)
            pool_visit.submit()
        _wait_for(visits)
        return [finding for pool_visit in visits for finding in pool_visit.findings()]


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _wait_for(visits: list["_PoolVisit"]) -> None:
    started = time.monotonic()
    while visits := [pool_visit for pool_visit in visits if pool_visit.goes_on()]:
        waited = time.monotonic() - started
        time.sleep(min(SHORTEST_POLL_SECONDS + waited / 30, LONGEST_POLL_SECONDS))


class _PoolVisit:
    """The doctor's job in one pool."""

    def __init__(self, name: str, site: Site, pool: Pool, folder: Path) -> None:
        asked_pool = pool
        if pool.walltime and parse_seconds(pool.walltime) > JOB_SECONDS:  # a short job starts sooner
            pool = replace(pool, walltime=f"{JOB_SECONDS} s")
        self._name = name
        self._backend = BACKENDS[site.kind](site.address)
        self._job = CheckupJob(folder, 0, pool, [], site=site, asked_pool=asked_pool)
        self._status = JobStatus("unknown")
        self._script = ""
        self._refusal = ""
        self._last_queued = time.monotonic()
        self._keeps_folder = False

    def submit(self) -> None:
        self._job.folder.mkdir()
        try:
            self._script = self._backend.script(JOB_NAME, self._job)
            self._job.handle = self._backend.submit(self._job, self._script, after=[])
        except NeonError as error:
            self._refusal = str(error)

    def goes_on(self) -> bool:
        """Ask the site whether the job is still to end. The wait in a queue has no limit, and all else has."""
        if self._job.handle is None:
            return False
        status = self._ask()
        if status.is_active and (status.state, status.detail) != (self._status.state, self._status.detail):
            log.info("Pool '%s' is %s (%s).", self._name, status.state, status.detail)
        self._status = status
        if status.state == "queued":
            self._last_queued = time.monotonic()
        return self._may_be_active() and time.monotonic() < self._last_queued + JOB_SECONDS

    def findings(self) -> list[Finding]:
        """Give what the job has found and, if it did not get to its end, why."""
        findings, other_lines = told_in(self._output().replace(self._script, ""))  # Ray repeats the script
        if LAST_LINE not in other_lines:
            findings.append(self._explain_early_end(findings, other_lines))
        faults = [finding for finding in findings if finding["state"] == "broken"]
        self._keeps_folder = bool(faults) and self._job.file("log").exists()
        if self._keeps_folder:
            faults[-1]["remedy"] += f" The job's log is {self._job.file('log')}"
        return [finding | {"pool": self._name} for finding in findings]

    def tidy_up(self) -> None:
        if self._job.handle is not None and self._may_be_active():
            self._cancel()
        if not self._keeps_folder:
            shutil.rmtree(self._job.folder, ignore_errors=True)

    def _may_be_active(self) -> bool:
        return self._status.is_active or self._status.state == "unknown"

    def _ask(self) -> JobStatus:
        try:
            return self._backend.status(self._job, self._job.handle)
        except RunError as error:
            return JobStatus("unknown", str(error))

    def _cancel(self) -> None:
        try:
            self._backend.cancel(self._job.handle)
        except (RunError, ProcessLookupError) as error:
            log.warning("Job %s could not be cancelled. %s", self._backend.job_id(self._job.handle), error)
            return
        deadline = time.monotonic() + ENDING_SECONDS
        while self._ask().is_active and time.monotonic() < deadline:
            time.sleep(SHORTEST_POLL_SECONDS)

    def _output(self) -> str:
        """Give what the job has printed, which is in its log file unless the site keeps it."""
        path = self._job.file("log")
        if self._job.handle is not None and not path.exists():
            with suppress(RunError):
                if kept_by_the_site := self._backend.output(self._job.handle):
                    path.write_text(kept_by_the_site, encoding="utf-8")
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def _explain_early_end(self, findings: list[Finding], other_lines: list[str]) -> Finding:
        if self._refusal:
            return broken("Job", self._refusal, "See that the site file is right, and that the site can be reached.")
        last_words = " / ".join(other_lines[-QUOTED_LINES:])[-MAX_QUOTED_LENGTH:]
        ending = f"It had not ended after {JOB_SECONDS} s." if self._may_be_active() else "It ended early."
        if findings:
            description = (
                f"{ending} The last part tried was {findings[-1]['part']}. {last_words or self._status.detail}"
            )
            return broken("Job", description, "See that the pool has enough memory and wall time.")
        if not self._job.file("log").exists():
            remedy = (
                f"Most often its first node cannot see {self._job.folder.parents[1]}, or may not write there. Put "
                "stores on a file system that all nodes share, such as scratch, and name that folder to the doctor."
            )
            return broken("Job", f"It never wrote a word. {self._status.detail}", remedy)
        remedy = (
            "See that each line of the site's 'setup' succeeds on a node, and that its 'python' is there and has "
            "this release of neon-hpc."
        )
        description = f"{self._job.command[0]} did not start neon-hpc. {last_words or self._status.detail}"
        return broken("Python", description, remedy)
