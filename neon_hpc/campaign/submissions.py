"""The jobs that were submitted for a store, and what their sites say of them.

Each submission has a numbered folder under the store's _run/jobs. A job can wait in a queue while neon-hpc is
upgraded, and an old store must still give its status, so these files and their keys stay as they are:

    job.json     the submission, with its jobs under "steps"
    frozen/      copies of the campaign file and its inputs, each under its absolute path
    N.sbatch     the script of job N, on Slurm
    N.log        what it printed
    N.verdict    how its latest driver ended
    N.cancel     is there once the user has cancelled it
    N.requeues   how often in a row it was requeued for want of nodes
    N.json       how the job ended

A job with no "after" is one of release 0.1.0, and waits for the job before it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.campaign.backends.base import Backend, Ending, Job, JobState, JobStatus
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.site import Pool, SiteKind
from neon_hpc.store import lock
from neon_hpc.store.disk import make_folder, read_json, write_json
from neon_hpc.store.root import Store

# The states of a job that may still write, the most telling first.
_NOT_OVER: tuple[JobState, ...] = ("running", "queued", "unknown")


@dataclass(kw_only=True)
class Submission:
    """A campaign that is handed to a site, as jobs that each wait for those whose stages they read.

    Attributes:
        folder: Where its files lie in the store. The folder's name is the submission's.
        kind: The kind of site.
        campaign: The absolute path that the campaign file had.
        address: Where the site is reached, for a kind that needs to be told.
        overrides: The values that were set for the campaign's variables.
        retry_failed: Whether failed cases are tried again.
        pins: The digest that each group of another store had, by its path. The jobs refuse one that has changed.
        jobs: The jobs, each after those that it waits for.
    """

    folder: Path
    kind: SiteKind
    campaign: str
    address: str | None
    overrides: dict[str, object]
    retry_failed: bool
    pins: dict[str, str]
    jobs: list[Job]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the submission in a folder.

        Raises:
            InputError: It is not there, as on a node that does not see the store.
        """
        content = read_json(folder / "job.json")
        if content is None:
            raise InputError(f"{folder} is not there. The store must lie on a file system that all nodes share.")
        jobs = []
        for number, job in enumerate(content.pop("steps")):
            after = job.get("after", [number - 1] if number else [])
            jobs.append(
                Job(folder, number, Pool(**job["pool"]), job["stages"], job["handle"], after, job.get("groups"))
            )
        return cls(folder=folder, jobs=jobs, **content)

    def save(self) -> None:
        """Write job.json, from which the jobs learn what to do and `status` learns whom to ask."""
        content = {
            "kind": self.kind,
            "campaign": self.campaign,
            "address": self.address,
            "overrides": self.overrides,
            "retry_failed": self.retry_failed,
            "pins": self.pins,
            "steps": [_as_saved(job) for job in self.jobs],
        }
        write_json(self.folder / "job.json", content)

    @property
    def backend(self) -> Backend[Any]:
        """The site that has the jobs."""
        return BACKENDS[self.kind](self.address)

    @property
    def store(self) -> Store:
        """The store that the folder lies in."""
        return Store(self.folder.parents[2])

    @property
    def mirror(self) -> Path:
        """The folder under which each frozen file lies by its absolute path."""
        return self.folder / "frozen"

    def id_of(self, job: Job) -> str | int | None:
        """Give the name or number by which a user finds a job at the site, or None if it was not handed over."""
        return None if job.handle is None else self.backend.job_id(job.handle)

    def beside(self, job: Job) -> list[Job]:
        """Give the jobs that may run at the same time as one: neither waits for the other, even by way of a third."""
        earlier = {job.number}
        for other in reversed(self.jobs):
            if other.number in earlier:
                earlier.update(other.after)
        later = {job.number}
        for other in self.jobs:
            if not later.isdisjoint(other.after):
                later.add(other.number)
        return [other for other in self.jobs if other.number not in earlier | later]

    def may_lack_inputs(self, job: Job) -> bool:
        """Tell whether any of the jobs that one waits for has left no word that all its cases are done."""
        endings = [_recorded_end(self.jobs[number]) for number in job.after]
        return any(ending is None or ending.state != "finished" for ending in endings)

    def status(self) -> JobStatus:
        """Give the status that stands for all its jobs."""
        return most_telling([self.status_of(job) for job in self.jobs])

    def cancel(self) -> None:
        """Tell the site to end every job that is queued or running."""
        for job in reversed(self.jobs):  # the end of one job would let those after it start
            if self.status_of(job).is_active:
                with suppress(OSError):  # a full disk must not keep a job from being stopped
                    job.file("cancel").touch()  # a requeue that is under way would undo the site's cancelling
                    record_end(job, "cancelled")
                self.backend.cancel(job.handle)

    def status_of(self, job: Job) -> JobStatus:
        """Give the job's own record of its end if there is one, and else the site's word."""
        ended = _recorded_end(job)
        if ended and not _may_start_again(job):
            return ended
        if job.handle is None:
            return ended or JobStatus("died", "It was never handed to the scheduler.")
        try:
            reported = self.backend.status(job, job.handle)
        except RunError as error:
            return ended or JobStatus("unknown", str(error))
        if reported.is_active:
            return reported
        return _recorded_end(job) or reported  # it may have ended while the site was being asked


def _as_saved(job: Job) -> dict[str, object]:
    saved = {"pool": asdict(job.pool), "stages": job.stages, "handle": job.handle}
    return saved if job.groups is None else saved | {"after": job.after, "groups": job.groups}


def most_telling(statuses: list[JobStatus]) -> JobStatus:
    """Give the status of a job that may still write, or else of the first that went wrong, or else of the first."""
    not_over = [status for state in _NOT_OVER for status in statuses if status.state == state]
    unfinished = [status for status in statuses if status.state != "finished"]
    return (not_over or unfinished or statuses)[0]


def record_end(job: Job, state: Ending, detail: str = "", *, is_final: bool = True) -> None:
    """Keep how a job ended in the store, since a site knows only an exit code and soon forgets that.

    Unless it `is_final`, the site may yet start the job again, and is asked.
    """
    write_json(job.file("json"), {"state": state, "detail": detail} | ({} if is_final else {"is_final": False}))


def _recorded_end(job: Job) -> JobStatus | None:
    record = read_json(job.file("json"))
    return JobStatus(record["state"], record["detail"]) if record else None


def _may_start_again(job: Job) -> bool:
    """Tell whether a job's recorded end may not be its last. Slurm also cancels a job to make room, and requeues it."""
    record = read_json(job.file("json")) or {}
    return record.get("state") == "cancelled" or not record.get("is_final", True)


def jobs_folder(store: Store) -> Path:
    """Give the folder that holds a folder for each submission."""
    return store.run_folder / "jobs"


def downloads_folder(store: Store) -> Path:
    """Give the folder for the public files that the latest submission has fetched for its jobs."""
    return store.run_folder / "downloads"


def next_folder(store: Store) -> Path:
    """Give the folder that a new submission is to have, without making it."""
    numbers = [int(folder.name) for folder in jobs_folder(store).glob("[0-9]*")]
    return jobs_folder(store) / f"{max(numbers, default=0) + 1:04d}"


def latest(store: Store) -> Submission | None:
    """Give a store's last submission, or None if it has had none."""
    folders = [file.parent for file in jobs_folder(store).glob("*/job.json")]
    return Submission.read(max(folders)) if folders else None


def refuse_if_active(store: Store) -> None:
    """Refuse to go on while a submitted job may still write to a store.

    Raises:
        InputError: A job is queued or running.
        RunError: The site should know whether one is, and does not answer.
    """
    submission = latest(store)
    if submission is None:
        return
    status = submission.status()
    if status.is_active:
        raise InputError(
            f"{store.path} is in use by a job that is {status.state} ({status.detail}). Wait, "
            "or stop it with 'neon-hpc cancel'."
        )
    if status.state == "unknown":
        submission.backend.refuse_if_in_doubt(status.detail)


def run_lock(store: Store, job: lock.JobPlace | None = None, *, leaves_record: bool = True) -> lock.RunLock:
    """Give a store's lock, able to ask the sites of its jobs. The arguments are those of `RunLock`."""
    return lock.RunLock(store, job, partial(_job_runs, store), leaves_record=leaves_record)


@contextmanager
def holding_alone(store: Store, run_lock: lock.RunLock) -> Iterator[None]:
    """Hold a lock for a process that is no job. It is refused while a job is queued or running, as any run is.

    Raises:
        InputError: The store is in use.
        RunError: The site should know whether it is, and does not answer.
    """
    with ExitStack() as stack:
        with idle_turn(store, run_lock):
            stack.enter_context(run_lock)
        yield


@contextmanager
def idle_turn(store: Store, run_lock: lock.RunLock) -> Iterator[None]:
    """Take the turn on a store that has no active job. Nobody can submit or start a run until it ends."""
    refuse_if_active(store)  # at once, since a job's turn may be long
    make_folder(store.run_folder)
    with run_lock.turn:
        refuse_if_active(store)
        yield


def _job_runs(store: Store, record: lock.RunRecord) -> bool | None:
    """Tell whether the job behind a run's record is running, or give None if there is none or its site does not say."""
    if record["job"] is None:
        return None
    folder = jobs_folder(store) / record["job"]
    if not (folder / "job.json").exists():
        return None
    submission = Submission.read(folder)
    number = record.get("number")
    status = submission.status() if number is None else submission.status_of(submission.jobs[number])
    return None if status.state == "unknown" else status.state == "running"
