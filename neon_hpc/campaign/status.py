"""How far a store is, and whether anything is working on it. No Ray is needed."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

import numpy as np

from neon_hpc.campaign import submissions
from neon_hpc.campaign.backends.base import ACTIVE, JobState
from neon_hpc.campaign.submissions import Submission
from neon_hpc.errors import RunError
from neon_hpc.store import lock
from neon_hpc.store.failures import CommonFailure, failures_by_cause
from neon_hpc.store.layout import FAILED, Attributes
from neon_hpc.store.root import Store

CANCEL_SECONDS = 90
CANCEL_POLL_SECONDS = 0.3
LOG_POLL_SECONDS = 2

# A store is idle until its first run. An interrupted run ended early, by Ctrl-C or `cancel`, with its results saved.
StoreState = Literal["idle", "interrupted", JobState]


class StageStatus(TypedDict):
    """How far one stage is.

    Attributes:
        done: The cases that have results.
        failed: The cases that were tried and failed.
        pending: The cases that are still to be tried.
        total: The sum of those three.
        rate: Cases per second, while a run works on the stage.
        seconds_left: The time that the pending cases take at that rate.
        waits_for: Why the stage cannot start, if one of its inputs is not ready.
        failures: The commonest causes of failure, each with its `cause`, its `count` and an `example` of a case.
        computed: The cases that this run computed. Only `neon_hpc.run` gives it.
    """

    done: int
    failed: int
    pending: int
    total: int
    rate: float | None
    seconds_left: float | None
    waits_for: str | None
    failures: list[CommonFailure]
    computed: NotRequired[int]


class JobSummary(TypedDict):
    """How one job of a submission stands.

    Attributes:
        id: The name or number by which its site knows it.
        stages: The stages that it runs.
        after: The places in the list of jobs, from 0, of those that it waits for.
        state: Such as 'queued', 'running' or 'finished'.
        detail: What the job or its site says of that state.
        wall_time_left: The time until a Slurm job's wall limit, as Slurm writes it.
    """

    id: str | int | None
    stages: list[str]
    after: list[int]
    state: JobState
    detail: str
    wall_time_left: str | None


class Status(TypedDict):
    """How far a store is, and what works on it.

    Attributes:
        campaign: The campaign's name.
        store: The store's folder.
        state: That of the latest run or submission: 'idle', 'queued', 'running', 'finished', 'failed',
            'interrupted', 'stopped', 'cancelled', 'died' or 'unknown'. Of several jobs, it is that of one that runs or
            waits, or else of the first that went wrong.
        detail: What the run or its site says of that state.
        wall_time_left: The time until a Slurm job's wall limit, as Slurm writes it.
        jobs: Each job of the latest submission, unless a plain run has followed that.
        stages: Each stage, by its name.
        report: The report that was written. Only `neon_hpc.run` gives it, for a campaign that asks for one.
    """

    campaign: str
    store: str
    state: StoreState
    detail: str
    wall_time_left: str | None
    jobs: list[JobSummary]
    stages: dict[str, StageStatus]
    report: NotRequired[str]


@dataclass
class _Activity:
    """What works on a store. `progress` and `blocked` are what the runs' records say of each stage."""

    state: StoreState = "idle"
    detail: str = ""
    wall_time_left: str | None = None
    progress: Attributes = field(default_factory=dict)
    blocked: dict[str, str] = field(default_factory=dict)
    jobs: list[JobSummary] = field(default_factory=list)


def status(store: Store, *, verify: bool = True) -> Status:
    """Count each stage's cases, and find the state of the latest run or job.

    Args:
        store: The store to look at.
        verify: Whether to read the results, and count the damaged ones as pending.
    """
    activity = _activity(store)
    return Status(
        campaign=store.attributes["campaign"]["name"],
        store=str(store.path),
        state=activity.state,
        detail=activity.detail,
        wall_time_left=activity.wall_time_left,
        jobs=activity.jobs,
        stages={
            name: _stage_status(store, name, described["cases"], activity, verify=verify)
            for name, described in store.attributes["stages"].items()
        },
    )


def _stage_status(store: Store, name: str, planned_cases: int, activity: _Activity, *, verify: bool) -> StageStatus:
    counts = [planned_cases, 0, 0]
    failures = []
    if group := store.stage(name):
        states = group.status(verify=verify)
        counts = np.bincount(states, minlength=len(counts)).tolist()
        if counts[FAILED]:
            failures = failures_by_cause(group, np.flatnonzero(states == FAILED))
    pending, done, failed = counts
    progress = activity.progress.get(name) if pending else None
    return StageStatus(
        done=done,
        failed=failed,
        pending=pending,
        total=done + failed + pending,
        rate=progress["rate"] if progress else None,
        seconds_left=progress["seconds_left"] if progress else None,
        waits_for=activity.blocked.get(name),
        failures=failures,
    )


def _activity(store: Store) -> _Activity:
    """Join the drivers' last records with the site's word on the last submission, which counts for more."""
    record = lock.last_run(store)
    submission = submissions.latest(store)
    if submission is None or (record and _ran_after(record, submission)):
        return _recorded_activity(record) if record else _Activity()
    return _activity_of_jobs(submission)


def _activity_of_jobs(submission: Submission) -> _Activity:
    records = [run for run in lock.all_runs(submission.store) if run["job"] == submission.folder.name]
    statuses = [submission.status_of(job) for job in submission.jobs]
    overall = submissions.most_telling(statuses)
    # With no word from the site, records that have all ended say nothing of a job that has not begun.
    drivers_can_tell = len(records) == len(statuses) or any(run["state"] == "running" for run in records)
    if overall.state == "unknown" and drivers_can_tell:
        activity = _as_drivers_tell(records)
    else:
        activity = _Activity(overall.state, overall.detail, overall.wall_time_left)
    for recorded in map(_recorded_activity, records):
        activity.blocked |= recorded.blocked
        if activity.state == "running":
            activity.progress = {**activity.progress, **recorded.progress}
    activity.jobs = [
        JobSummary(
            id=submission.id_of(job),
            stages=job.stages,
            after=job.after,
            state=reported.state,
            detail=reported.detail,
            wall_time_left=reported.wall_time_left,
        )
        for job, reported in zip(submission.jobs, statuses, strict=True)
    ]
    return activity


def _as_drivers_tell(records: list[lock.RunRecord]) -> _Activity:
    """Give the activity of a driver that runs, or else of the last that has started."""
    return _recorded_activity(max(records, key=lambda record: (record["state"] == "running", record["started"])))


def _recorded_activity(record: lock.RunRecord) -> _Activity:
    activity = _Activity(record["state"], record.get("message", ""), blocked=dict(record.get("blocked", {})))
    if activity.state in ("running", "died"):
        silence = max(time.time() - record["beat"], 0)
        activity.detail = f"process {record['pid']} on {record['host']}, last heard {silence:.0f} s ago"
    if activity.state == "running":
        activity.progress = record.get("progress", {})
    return activity


def _ran_after(record: lock.RunRecord, submission: Submission) -> bool:
    """Tell whether a record is that of a plain run which started after the submission."""
    return record["job"] is None and record["after_job"] == submission.folder.name


def cancel(store: Store) -> bool:
    """Stop whatever works on a store, and wait until it has.

    Returns:
        Whether anything did.

    Raises:
        RunError: The job's site cannot be asked from here, or the run does not stop in time.
    """
    activity = _activity(store)
    if activity.state == "unknown":
        raise RunError(f"The job's state cannot be learnt from here, so nothing was cancelled. {activity.detail}")
    if activity.state not in ACTIVE:
        return False
    if submission := submissions.latest(store):
        submission.cancel()
    for record in lock.all_runs(store):
        if record["state"] == "running":
            lock.ask_to_stop(store, record)
    deadline = time.monotonic() + CANCEL_SECONDS
    while _activity(store).state in ACTIVE:
        if time.monotonic() > deadline:
            raise RunError(f"The run was told to stop, and has not after {CANCEL_SECONDS} s.")
        time.sleep(CANCEL_POLL_SECONDS)
    return True


def logs(store: Store, *, follow: bool = False) -> Iterator[str]:
    """Give, piece by piece, the runs' logs with all that users' functions printed, then the logs of the latest jobs.

    Args:
        store: The store whose logs are read.
        follow: Whether to go on with what is added to them, until nothing works on the store.
    """
    submission = submissions.latest(store)
    jobs = submission.jobs if submission else []
    files = [lock.run_file(store, "run.log", number) for number in range(max(len(jobs), 1))]
    titles = dict.fromkeys([*files, *(job.file("log") for job in jobs)], "")
    if submission and len(jobs) > 1:
        for job, run_log in zip(jobs, files, strict=True):
            title = f"== Job {submission.id_of(job)}: {', '.join(job.stages)} ==\n"
            titles |= dict.fromkeys([run_log, job.file("log")], title)
    bytes_read = dict.fromkeys(titles, 0)
    while follow and _activity(store).state in ACTIVE:
        yield from _read_on(bytes_read, titles)
        time.sleep(LOG_POLL_SECONDS)
    yield from _read_on(bytes_read, titles)
    if submission:
        yield from _output_kept_by_site(submission)


def _read_on(bytes_read: dict[Path, int], titles: Mapping[Path, str]) -> Iterator[str]:
    """Give what each file holds beyond the bytes that were read of it, under its title, and count that as read."""
    for path, start in bytes_read.items():
        if not path.exists():
            continue
        with path.open("rb") as file:
            was_rotated = start > path.stat().st_size
            file.seek(0 if was_rotated else start)
            if text := file.read().decode(errors="replace"):
                yield titles[path] + text
            bytes_read[path] = file.tell()


def _output_kept_by_site(submission: Submission) -> Iterator[str]:
    try:
        for job in submission.jobs:
            if job.handle is not None:
                yield submission.backend.output(job.handle)
    except RunError as error:
        yield f"{error}\n"
