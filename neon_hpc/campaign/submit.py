"""Handing a campaign to a site. What it needs is frozen first, so that later edits do not reach the job."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from neon_hpc.campaign import submissions
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.inputs import outside_inputs
from neon_hpc.campaign.plan import plan
from neon_hpc.campaign.run import describe
from neon_hpc.campaign.submissions import Step, Submission
from neon_hpc.config.document import Document
from neon_hpc.config.validation import validated
from neon_hpc.errors import InputError, RunError, suggestion
from neon_hpc.runtime import ray_jobs, slurm
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.site import Pool, Site
from neon_hpc.shipped import shipped
from neon_hpc.stages.base import Stage
from neon_hpc.store import lock
from neon_hpc.store.disk import make_folder
from neon_hpc.store.root import Store

# Larger inputs are linked, not copied. Results are still filed under the content that the job finds.
MAX_FROZEN_FILE_BYTES = 50_000_000
MAX_FROZEN_BYTES = 500_000_000
MAX_FROZEN_FILES = 2000


def read_site(name: str | Path) -> tuple[Site, dict[str, Pool]]:
    """From a file, or by the name of a shipped one."""
    known = {path.stem: path for path in shipped("cluster").glob("*.yaml")}
    if not Path(name).is_file() and str(name) not in known:
        raise InputError(f"There is no site file {name}.{suggestion(Path(name).stem, known)}")
    document = Document.read(name if Path(name).is_file() else known[str(name)])
    with document.at():
        data = document.data
        for pool in (
            [data, *data["pools"].values()]
            if isinstance(data, dict) and isinstance(data.get("pools"), dict)
            else [data]
        ):
            if isinstance(pool, dict) and isinstance(pool.get("setup"), str):
                pool["setup"] = pool["setup"].splitlines()
        site = validated(Site, data)
        site.check_keys(data)
        return site, site.merged_pools(data)


class Submitter:
    def __init__(
        self,
        campaign: Campaign,
        store: Store,
        site: str | Path,
        only: Collection[str] = (),
        *,
        retry_failed: bool = False,
    ) -> None:
        self.campaign, self.store = campaign, store
        self.site, self.pools = read_site(site)
        plan(campaign, store, only)  # which refuses now what the job would refuse after its wait in the queue
        pins = {str(group.path): group.content_digest() for group in outside_inputs(campaign, store).values()}
        earlier = [int(path.name) for path in submissions.jobs_folder(store).glob("[0-9]*")]
        folder = submissions.jobs_folder(store) / f"{max(earlier, default=0) + 1:04d}"
        steps = self._steps(campaign.selected(only))
        self.submission = Submission(
            folder, self.site.kind, str(campaign.path), self.site.address, campaign.overrides, retry_failed, pins, steps
        )

    def scripts(self) -> list[str]:
        """What would be handed over for each job."""
        return [self._script(number) for number in range(len(self.submission.steps))]

    def submit(self) -> Submission:
        submission, scripts = self.submission, self.scripts()
        if self.site.kind == "ray":
            nodes = ray_jobs.nodes(str(self.site.address))
            for name in submission.steps[0].stages:
                self.campaign.check_fits(self.campaign.stages[name], nodes, "the cluster's best node")
        make_folder(submissions.jobs_folder(self.store))
        with FileLock(self.store.run_folder / "submit.lock"):
            submissions.refuse_if_active(self.store)
            if (
                (record := lock.last_run(self.store))
                and record["state"] == "running"
                and not submissions.has_ended(self.store, record)
            ):
                raise lock.busy(self.store, record)
            if not self.store.attributes:
                describe(self.campaign, self.store)
            submission.folder.mkdir()
            try:
                self._freeze()
                submission.save()
                for number, script in enumerate(scripts):
                    submission.steps[number].handle = self._hand_over(number, script)
                    submission.save()
            except BaseException:
                submission.cancel()
                shutil.rmtree(submission.folder)
                raise
        return submission

    def _steps(self, stages: list[Stage]) -> list[Step]:
        """As few jobs as can be, each with all the stages of its pool whose inputs come no later."""
        pools = {stage.name: self._pool_for(stage) for stage in stages}
        steps: list[Step] = []
        while stages:
            pool, taken, left = pools[stages[0].name], list[str](), list[Stage]()
            for stage in stages:
                waits = {source.stage for source in stage.inputs.values() if source.store is None} & {
                    other.name for other in left
                }
                if pools[stage.name] == pool and not waits:
                    taken.append(stage.name)
                else:
                    left.append(stage)
            steps.append(Step(asdict(self.pools[pool]), taken))
            stages = left
        return steps

    def _pool_for(self, stage: Stage) -> str:
        """The one that it names, or else the first that holds it, among those with the fewest GPUs."""
        pools = self.pools
        if stage.pool and self.site.pools:
            if stage.pool not in pools:
                raise self.campaign.document.error(
                    f"The site has no pool '{stage.pool}'.{suggestion(stage.pool, pools)}",
                    ("stages", stage.name, "resources", "pool"),
                )
            pools = {stage.pool: pools[stage.pool]}
        if self.site.kind == "local":
            self.campaign.check_fits(
                stage, *Cluster(cpus=self.site.cpus, gpus=self.site.gpus, memory=self.site.memory_bytes).nodes()
            )
        if self.site.kind != "slurm":
            return next(iter(pools))
        nodes = {name: [pool.capacity] * pool.nodes for name, pool in pools.items()}
        if not any(map(stage.request.fits, nodes.values())):
            one_each = [pool.capacity for pool in pools.values()]
            likeliest = max(nodes.values(), key=lambda own: own[0].room_for(stage.request.capacity) * len(own))
            self.campaign.check_fits(
                stage, likeliest if likeliest[0].holds(stage.request.capacity) else one_each, "the site's best node"
            )
        return min(
            (name for name in pools if stage.request.fits(nodes[name])),
            key=lambda name: pools[name].gpus or 0,
        )

    def _command(self, number: int) -> list[str]:
        python = self.submission.steps[number].pool["python"] or sys.executable
        return [python, "-P", "-m", "neon_hpc", "job", str(self.submission.folder), str(number)]

    def _script(self, number: int) -> str:
        submission, pool = self.submission, Pool(**self.submission.steps[number].pool)
        if self.site.kind == "slurm":
            return slurm.batch_script(
                self.campaign.name, pool, submission.folder, submission.log(number), self._command(number)
            )
        return ray_jobs.entrypoint(pool.setup, self._command(number))

    def _hand_over(self, number: int, script: str) -> object:
        submission = self.submission
        if self.site.kind == "ray":
            return ray_jobs.submit(str(self.site.address), script)
        if self.site.kind == "slurm":
            (path := submission.folder / f"{number}.sbatch").write_text(script, encoding="utf-8")
            try:
                return slurm.submit(path, submission.steps[number - 1].handle if number else None)
            except RunError as error:
                raise InputError(f"Slurm did not take the job. {error}") from None
        with submission.log(number).open("ab") as log:
            process = subprocess.Popen(
                self._command(number), stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        return lock.this_process(process.pid)

    def _freeze(self) -> None:
        files = dict.fromkeys(
            [str(self.campaign.path), *(file for stage in self.campaign.stages.values() for file in stage.files)]
        )
        room = MAX_FROZEN_BYTES
        for count, file in enumerate(
            sorted(files, key=lambda file: not file.endswith((".py", self.campaign.path.name)))
        ):
            copy, size = Path(f"{self.submission.mirror}{file}"), os.path.getsize(file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if size <= min(MAX_FROZEN_FILE_BYTES, room) and count < MAX_FROZEN_FILES:
                shutil.copy(file, copy)
                room -= size
            else:
                copy.symlink_to(file)
