"""The jobs that were submitted for a store, and what their sites say of them.

Each submission has a numbered folder under the store's _run/jobs. A job can wait in a queue while neon-hpc is
upgraded, and an old store must still give its status, so these files and their keys stay as they are:

    job.json     the submission, with its jobs under "steps"
    frozen/      copies of the campaign file and its inputs, each under its absolute path
    N.sbatch     the script of job N, on Slurm
    N.log        what it printed
    N.verdict    how its latest driver ended
    N.json       how the job ended
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.campaign.backends.base import Backend, Ending, Job, JobStatus
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.site import Pool, SiteKind
from neon_hpc.store import lock
from neon_hpc.store.disk import read_json, write_json
from neon_hpc.store.root import Store


@dataclass(kw_only=True)
class Submission:
    """A campaign that is handed to a site, as jobs that follow one another.

    Attributes:
        folder: Where its files lie in the store. The folder's name is the submission's.
        kind: The kind of site.
        campaign: The absolute path that the campaign file had.
        address: Where the site is reached, for a kind that needs to be told.
        overrides: The values that were set for the campaign's variables.
        retry_failed: Whether failed cases are tried again.
        pins: The digest that each group of another store had, by its path. The jobs refuse one that has changed.
        jobs: The jobs, in the order in which they run.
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
        jobs = [
            Job(folder, number, Pool(**job["pool"]), job["stages"], job["handle"])
            for number, job in enumerate(content.pop("steps"))
        ]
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
            "steps": [{"pool": asdict(job.pool), "stages": job.stages, "handle": job.handle} for job in self.jobs],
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

    def status(self) -> JobStatus:
        """Give the status of the first job that is still to end, or else of the first that went wrong."""
        statuses = [self._status_of(job) for job in self.jobs]
        active = [status for status in statuses if status.is_active]
        unfinished = [status for status in statuses if status.state != "finished"]
        return (active or unfinished or statuses)[0]

    def cancel(self) -> None:
        """Tell the site to end every job that is queued or running."""
        for job in reversed(self.jobs):  # the end of one job would let the next one start
            if self._status_of(job).is_active:
                record_end(job, "cancelled")
                self.backend.cancel(job.handle)

    def _status_of(self, job: Job) -> JobStatus:
        """Give the job's own record of its end if there is one, and else the site's word."""
        ended = _recorded_end(job)
        if ended and ended.state != "cancelled":  # a job that Slurm ends to make room may start again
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


def record_end(job: Job, state: Ending, detail: str = "") -> None:
    """Keep how a job ended in the store, since a site knows only an exit code and soon forgets that."""
    write_json(job.file("json"), {"state": state, "detail": detail})


def _recorded_end(job: Job) -> JobStatus | None:
    record = read_json(job.file("json"))
    return JobStatus(**record) if record else None


def jobs_folder(store: Store) -> Path:
    """Give the folder that holds a folder for each submission."""
    return store.run_folder / "jobs"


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


def has_ended(store: Store, record: lock.RunRecord, own_job: str | None = None) -> bool:
    """Tell whether a run that looks alive is known to be over, because the job that it belonged to is.

    Args:
        store: The store that the run works on.
        record: The run's record.
        own_job: The name of the submission that asks. Any other run of that submission is an earlier start, and over.
    """
    name = record["job"]
    if name is None:
        return False
    if name == own_job:
        return True
    folder = jobs_folder(store) / name
    return (folder / "job.json").exists() and Submission.read(folder).status().state not in ("running", "unknown")
