"""Handing a campaign to a site. What it needs is frozen first, so that later edits do not reach the job."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from neon_hpc.campaign import submissions
from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.campaign.backends.base import Job
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.division import divide
from neon_hpc.campaign.inputs import outside_inputs
from neon_hpc.campaign.plan import plan
from neon_hpc.campaign.run import describe, worded_faults
from neon_hpc.campaign.site_file import read_site
from neon_hpc.campaign.submissions import Submission
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.base import Stage
from neon_hpc.store.disk import link_or_copy, make_folder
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
        # Planning refuses now what the job would refuse after its wait in the queue.
        planned = plan(campaign, store, only, retry_failed=retry_failed)["stages"]
        self._to_compute = [campaign.stages[name] for name, stage in planned.items() if stage["new"]]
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
        """Fetch what the jobs would download, and hand them over. If the site refuses one, none is left.

        Raises:
            InputError: The store is in use, or the site refuses a job.
            RunError: The site does not answer, a download fails, or the disk is full.
        """
        submission = self.submission
        scripts = self.scripts()
        for job in submission.jobs:
            self._backend.check_room(self._campaign, job)
        submissions.refuse_if_active(self._store)  # before a download that may take an hour
        downloads = {download for stage in self._to_compute for download in stage.downloads()}
        fetched = {download.file_name: download.fetch() for download in downloads}
        lock = submissions.run_lock(self._store)
        with worded_faults(self._store), submissions.idle_turn(self._store, lock):
            lock.refuse_if_held()
            if not self._store.attributes:
                describe(self._campaign, self._store)
            self._make_folder()
            try:
                _freeze(self._campaign, submission.mirror)
                _bring_along(fetched, submissions.downloads_folder(self._store))
                self._hand_over(scripts)
            except BaseException:
                submission.cancel()
                shutil.rmtree(submission.folder)
                raise
        return submission

    def _make_folder(self) -> None:
        folder = self.submission.folder
        if folder.exists():
            raise InputError(f"{self._store.path} has had another submission since this one was planned. Try again.")
        make_folder(folder)

    def _hand_over(self, scripts: list[str]) -> None:
        jobs = self.submission.jobs
        self.submission.save()  # a job may start, and read this, before the site has answered
        for job, script in zip(jobs, scripts, strict=True):
            job.handle = self._backend.submit(job, script, after=[jobs[number].handle for number in job.after])
            self.submission.save()

    def _divide_into_jobs(self, stages: list[Stage], folder: Path) -> list[Job]:
        pool_names = {stage.name: self._pool_for(stage) for stage in stages}
        jobs = []
        for number, outline in enumerate(divide(self._campaign.stages, pool_names)):
            groups = [group for name in outline.stages for group in self._campaign.stages[name].groups]
            pool = self._pools[outline.pool]
            jobs.append(Job(folder, number, pool, outline.stages, after=outline.after, groups=groups))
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


def _bring_along(files: dict[str, Path], folder: Path) -> None:
    """Leave just these files in a folder of the store, under these names. Nodes may not see the cache."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, file in files.items():
        make_folder(folder)
        link_or_copy(file.resolve(), folder / name)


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
