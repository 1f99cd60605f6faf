"""Handing a campaign to a site. What it needs is frozen first, so that later edits do not reach the job."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from filelock import FileLock

from neon_hpc.campaign import submissions
from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.campaign.backends.base import Job
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.inputs import outside_inputs
from neon_hpc.campaign.plan import plan
from neon_hpc.campaign.run import describe
from neon_hpc.campaign.site_file import read_site
from neon_hpc.campaign.submissions import Submission
from neon_hpc.errors import suggestion
from neon_hpc.stages.base import Stage
from neon_hpc.store import lock
from neon_hpc.store.disk import make_folder
from neon_hpc.store.root import Store

# Larger inputs are linked, not copied. Results are still filed under the content that the job finds.
MAX_FROZEN_FILE_BYTES = 50_000_000
MAX_FROZEN_BYTES = 500_000_000
MAX_FROZEN_FILES = 2000


class Submitter:
    """The jobs that a campaign needs at a site. Making one checks the campaign and the site, and writes nothing.

    Args:
        campaign: What to run.
        store: Where its results go. It need not exist yet.
        site: A site file, or the name of a shipped one.
        only: The stages to run. By default all run.
        retry_failed: Whether failed cases are tried again.

    Attributes:
        submission: The jobs, which have no handles until `submit` has handed them over.

    Raises:
        InputError: The site file is wrong, a run would refuse the campaign, or no pool holds one of its stages.
    """

    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        site: str | Path,
        only: Collection[str] = (),
        *,
        retry_failed: bool = False,
    ) -> None:
        self._campaign = campaign
        self._store = store
        self._site, self._pools = read_site(site)
        self._backend = BACKENDS[self._site.kind](self._site.address)
        plan(campaign, store, only)  # which refuses now what the job would refuse after its wait in the queue
        folder = submissions.next_folder(store)
        self.submission = Submission(
            folder=folder,
            kind=self._site.kind,
            campaign=str(campaign.path),
            address=self._site.address,
            overrides=campaign.overrides,
            retry_failed=retry_failed,
            pins={str(group.path): group.content_digest() for group in outside_inputs(campaign, store).values()},
            jobs=self._divide_into_jobs(campaign.selected(only), folder),
        )

    def scripts(self) -> list[str]:
        """Give the text that the site gets for each job."""
        return [self._backend.script(self._campaign.name, job) for job in self.submission.jobs]

    def submit(self) -> Submission:
        """Hand the jobs over, and return at once. If the site refuses one, none is left.

        Raises:
            InputError: The store is in use, or the site refuses a job.
            RunError: The site does not answer.
        """
        submission = self.submission
        scripts = self.scripts()
        for job in submission.jobs:
            self._backend.check_room(self._campaign, job)
        make_folder(submissions.jobs_folder(self._store))
        with FileLock(self._store.run_folder / "submit.lock"):
            _refuse_if_in_use(self._store)
            if not self._store.attributes:
                describe(self._campaign, self._store)
            submission.folder.mkdir()
            try:
                _freeze(self._campaign, submission.mirror)
                self._hand_over(scripts)
            except BaseException:
                submission.cancel()
                shutil.rmtree(submission.folder)
                raise
        return submission

    def _hand_over(self, scripts: list[str]) -> None:
        self.submission.save()  # a job may start, and read this, before the site has answered
        previous: list[object] = []
        for job, script in zip(self.submission.jobs, scripts, strict=True):
            job.handle = self._backend.submit(job, script, after=previous)
            self.submission.save()
            previous = [job.handle]

    def _divide_into_jobs(self, stages: list[Stage], folder: Path) -> list[Job]:
        """Make as few jobs as can be, each with all the stages of its pool whose inputs come no later."""
        pool_names = {stage.name: self._pool_for(stage) for stage in stages}
        jobs: list[Job] = []
        while stages:
            pool = self._pools[pool_names[stages[0].name]]
            taken = _next_job(stages, pool_names)
            jobs.append(Job(folder, len(jobs), pool, taken))
            stages = [stage for stage in stages if stage.name not in taken]
        return jobs

    def _pool_for(self, stage: Stage) -> str:
        """Name the pool that a stage asks for, or else the one that the site chooses."""
        candidates = self._pools
        if stage.pool and self._site.pools:
            if stage.pool not in candidates:
                raise self._campaign.document.error(
                    f"The site has no pool '{stage.pool}'.{suggestion(stage.pool, candidates)}",
                    ("stages", stage.name, "resources", "pool"),
                )
            candidates = {stage.pool: candidates[stage.pool]}
        return self._backend.choose_pool(self._campaign, stage, candidates)


def _next_job(stages: list[Stage], pool_names: Mapping[str, str]) -> list[str]:
    """Name the stages that share the first one's pool, and read nothing that is left for a later job.

    Each of `stages` comes after those that it reads.
    """
    pool_name = pool_names[stages[0].name]
    taken = []
    left: set[str] = set()
    for stage in stages:
        if pool_names[stage.name] == pool_name and left.isdisjoint(stage.own_store_inputs):
            taken.append(stage.name)
        else:
            left.add(stage.name)
    return taken


def _refuse_if_in_use(store: Store) -> None:
    submissions.refuse_if_active(store)
    record = lock.last_run(store)
    if record and record["state"] == "running" and not submissions.has_ended(store, record):
        raise lock.busy(store, record)


def _freeze(campaign: Campaign, mirror: Path) -> None:
    """Copy the campaign file and all that it reads under `mirror`, and link what is beyond the limits."""
    inputs = [file for stage in campaign.stages.values() for file in stage.files]
    files = list(dict.fromkeys([str(campaign.path), *inputs]))
    # The campaign file and its modules are the likeliest to be edited, so they have the first claim on the room.
    files.sort(key=lambda file: not file.endswith((".py", campaign.path.name)))
    room = MAX_FROZEN_BYTES
    for count, file in enumerate(files):
        size = os.path.getsize(file)
        copy = Path(f"{mirror}{file}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if size <= min(MAX_FROZEN_FILE_BYTES, room) and count < MAX_FROZEN_FILES:
            shutil.copy(file, copy)
            room -= size
        else:
            copy.symlink_to(file)
