"""A job, and what each kind of site does with one."""

import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, TypeVar

from neon_hpc.errors import KeyPath
from neon_hpc.runtime.resources import Capacity
from neon_hpc.runtime.site import Pool

if TYPE_CHECKING:
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.stages.base import Stage

# How a job can end by itself. A failed one has failed cases, and a stopped one met an error that ended its run.
Ending = Literal["finished", "failed", "stopped", "cancelled"]
# One that died left no word of its end. The state is unknown where the site cannot be asked.
JobState = Literal["queued", "running", Ending, "died", "unknown"]
ACTIVE: tuple[JobState, ...] = ("queued", "running")

Handle = TypeVar("Handle")


@dataclass(frozen=True)
class JobStatus:
    """A job's state, with the site's own words for it, and the wall time that is left as the site writes it."""

    state: JobState
    detail: str = ""
    wall_time_left: str | None = None

    @property
    def is_active(self) -> bool:
        """Whether the job is still to end."""
        return self.state in ACTIVE


@dataclass
class Job:
    """Some stages of a campaign, which run together on one pool.

    Attributes:
        folder: Its submission's folder in the store, where it keeps its files.
        number: Its place in the submission, from 0.
        pool: The nodes that it runs on.
        stages: The names of its stages.
        handle: What `Backend.submit` gave for it, or None before that. Only the back end looks inside.
        after: The numbers of the jobs that it waits for, which are all below its own.
        groups: The groups that its stages write, or None where release 0.1.0 has not recorded them.
    """

    folder: Path
    number: int
    pool: Pool
    stages: list[str]
    handle: object = None
    after: list[int] = field(default_factory=list)
    groups: list[str] | None = None

    @property
    def command(self) -> list[str]:
        """The command that runs the job, wherever the site puts it."""
        return [self.pool.python or sys.executable, "-P", "-m", "neon_hpc", "job", str(self.folder), str(self.number)]

    def file(self, suffix: Literal["log", "json", "verdict", "sbatch", "requeues", "cancel"]) -> Path:
        """Give the path of one of its files, which `submissions` lists."""
        return self.folder / f"{self.number}.{suffix}"


@dataclass(frozen=True)
class JobRay:
    """The Ray that a job's driver is to use.

    Attributes:
        address: Where it is. With None, the driver starts one of its own.
        environment: The driver's environment, if it needs another than the job's.
        head_lives: Tells whether this Ray is still there.
    """

    address: str | None = None
    environment: Mapping[str, str] | None = None
    head_lives: Callable[[], bool] = lambda: True


class Backend(ABC, Generic[Handle]):
    """One kind of site: how it is described, how it takes a job, and what it gives a job that runs.

    A `Handle` is what it knows a job by. That is kept in the store, so it must be plain JSON.

    Attributes:
        keys: The keys, beside `kind`, that a site file of this kind may have.
        requeues: Whether the site warns a job of its wall limit by SIGUSR2, and lets it `requeue`.
        address: Where the site is reached, for a kind that needs to be told.
    """

    keys: ClassVar[frozenset[str]]
    requeues: ClassVar[bool] = False

    def __init__(self, address: str | None) -> None:
        self.address = address

    # Before a submission

    def check_settings(self, pool: Pool, path: KeyPath) -> None:
        """Refuse a site file that lacks what this kind needs. `path` is the pool's place in the file."""

    def choose_pool(self, campaign: "Campaign", stage: "Stage", pools: Mapping[str, Pool]) -> str:
        """Name the pool for a stage, and refuse one that none can hold. A dry run calls this, so it asks no site."""
        return next(iter(pools))

    def check_room(self, campaign: "Campaign", job: Job) -> None:
        """Refuse a job that the site cannot hold, where only the site itself can tell."""

    def promised_nodes(self, pool: Pool) -> tuple[Capacity, ...]:
        """Give the nodes to which the site can grow while a job runs, for a kind that does."""
        return ()

    def script(self, name: str, job: Job) -> str:
        """Give the text that runs a job. `name` is its campaign's."""
        lines = [*job.pool.setup, f"exec {shlex.join(job.command)}"]
        return shlex.join(["bash", "-ec", "\n".join(lines)])

    # From outside a job

    @abstractmethod
    def submit(self, job: Job, script: str, after: Sequence[Handle]) -> Handle:
        """Hand a job over, to start once all the jobs `after` have ended."""

    def job_id(self, handle: Handle) -> str | int:
        """Give the name or number by which a user finds the job at the site."""
        return str(handle)

    @abstractmethod
    def status(self, job: Job, handle: Handle) -> JobStatus:
        """Ask the site about a job. One that has ended, and was not cancelled, has died as far as the site can tell.

        Raises:
            RunError: The site does not answer.
        """

    @abstractmethod
    def cancel(self, handle: Handle) -> None:
        """Tell the site to end a job, and return at once."""

    def output(self, handle: Handle) -> str:
        """Give what a job printed, if the site keeps that and the job's log file does not."""
        return ""

    def refuse_if_in_doubt(self, detail: str) -> None:
        """Keep others out of a store whose last job is in an unknown state, if asking again is likely to tell."""

    # From inside a job

    def ray(self, pool: Pool, should_stop: Callable[[], bool]) -> AbstractContextManager[JobRay]:
        """Provide Ray for one start of the driver, and give up waiting for it once `should_stop` holds."""
        return nullcontext(JobRay())

    def requeue(self) -> None:
        """Put the job that this process belongs to back in the queue."""
        raise NotImplementedError
