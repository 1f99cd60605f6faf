"""Planning, running and submitting a campaign file."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypedDict

from neon_hpc.api.reports import report_if_asked
from neon_hpc.campaign import plan as planning
from neon_hpc.campaign import run as running
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.status import Status, status
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.store.root import Store


class SubmittedJob(TypedDict):
    """One job of a submission.

    Attributes:
        stages: The stages that it runs.
        script: The text that the site gets.
        id: The name or number by which the site knows it, or None in a dry run.
        after: The places in the list of jobs, from 0, of those that it waits for.
    """

    stages: list[str]
    script: str
    id: str | int | None
    after: list[int]


class Submitted(TypedDict):
    """What was handed to a site.

    Attributes:
        store: The folder of the store that the jobs write.
        jobs: The jobs, each after those that it waits for.
    """

    store: str
    jobs: list[SubmittedJob]


def plan(
    file: str | Path,
    store: str | Path | None = None,
    *,
    variables: Mapping[str, object] | None = None,
    only: Collection[str] = (),
    retry_failed: bool = False,
) -> planning.Plan:
    """Tell what a run would compute, why, and at what cost. Nothing is written, and Ray is not started.

    Args:
        file: The campaign file.
        store: The store's folder, which need not exist. By default it is runs/NAME.zarr.
        variables: Values that replace those under the file's `variables`.
        only: The stages to plan for. By default all are.
        retry_failed: Whether to count failed cases as new.

    Returns:
        A dict whose "stages" gives for each stage its `new`, `cached` and `failed` cases, the `reason` for the new
        ones, and estimates of `core_hours`, `memory_bytes` and `store_bytes`.

    Raises:
        InputError: The campaign is wrong. The message gives the line.
    """
    campaign, target = _load(file, store, variables)
    return planning.plan(campaign, target, only, retry_failed=retry_failed)


def run(
    file: str | Path,
    store: str | Path | None = None,
    *,
    variables: Mapping[str, object] | None = None,
    only: Collection[str] = (),
    retry_failed: bool = False,
    cpus: int | None = None,
    use_ray: bool = True,
    on_progress: running.Listener | None = None,
) -> Status:
    """Compute what a campaign's store lacks, and return when that is done.

    Cases run on the Ray that this process is connected to, or else on one that is started on this machine for the run.
    A case that fails is recorded, and stops no other. Ctrl-C ends the run with all that has finished stored, and the
    same call goes on from there.

    Args:
        file: The campaign file.
        store: The store's folder, which is made if need be. By default it is runs/NAME.zarr.
        variables: Values that replace those under the file's `variables`.
        only: The stages to run. By default all run.
        retry_failed: Whether to try failed cases again.
        cpus: How many of this machine's cores to use. By default all are. A Ray that is already running ignores this.
        use_ray: With False, all cases run one after another in this process and thread, where debuggers and profilers
            see them. The results are the same. A stage's `ranks` and `workers` are then one process, its `timeout` and
            `memory` are not enforced, and a case that crashes takes this process with it.
        on_progress: Called up to several times a second with a dict of the stages that have had work. Each has its
            `total` and `finished` cases, `new_failures`, `rate` in cases per second, and `seconds_left`.

    Returns:
        What `neon_hpc.status` gives, with a "state" of 'finished', 'failed' or 'interrupted'. Each of its "stages" also
        has the number of cases that this run `computed`, and "report" is the report's path if one was asked for.

    Raises:
        InputError: The campaign is wrong or does not fit the machine, or the store is in use.
        RunError: Something other than a case has failed, such as the disk or Ray. Finished results stay.
    """
    campaign, target = _load(file, store, variables)
    options = running.RunOptions(only=only, retry_failed=retry_failed, cluster=Cluster(cpus=cpus, use_ray=use_ray))
    outcome = running.run(campaign, target, options, on_progress)
    result = status(target, verify=False)
    for name, stage in result["stages"].items():
        stage["computed"] = outcome.computed.get(name, 0)
    if result["state"] != "interrupted" and (report := report_if_asked(target)):
        result["report"] = str(report)
    return result


def submit(
    file: str | Path,
    site: str | Path,
    store: str | Path | None = None,
    *,
    variables: Mapping[str, object] | None = None,
    only: Collection[str] = (),
    retry_failed: bool = False,
    dry_run: bool = False,
) -> Submitted:
    """Hand a campaign to Slurm, a Ray cluster or this machine's background, without waiting for it.

    The campaign and its inputs are copied into the store, so later edits do not reach the jobs. What they would
    download is fetched first. `neon_hpc.status` follows them, and `neon_hpc.cancel` stops them.

    Args:
        file: The campaign file.
        site: A site file, or the name of a shipped one, such as 'laptop'.
        store: The store's folder, which all the site's nodes must see. By default it is runs/NAME.zarr.
        variables: Values that replace those under the file's `variables`.
        only: The stages to run. By default all run.
        retry_failed: Whether to try failed cases again.
        dry_run: Whether only to check the campaign and give the scripts, with nothing written or submitted.

    Returns:
        A dict with the "store" and the "jobs", each with its `stages`, `script`, `id`, and the jobs that it comes
        `after`.

    Raises:
        InputError: The campaign or the site file is wrong, the store is in use, or the site refuses a job.
        RunError: The site does not answer, or a download fails.
    """
    from neon_hpc.campaign.submit import Submitter

    campaign, target = _load(file, store, variables)
    submitter = Submitter(campaign, target, site, only, retry_failed=retry_failed)
    submission = submitter.submission if dry_run else submitter.submit()
    jobs = [
        SubmittedJob(stages=job.stages, script=script, id=submission.id_of(job), after=job.after)
        for job, script in zip(submission.jobs, submitter.scripts(), strict=True)
    ]
    return Submitted(store=str(target.path), jobs=jobs)


def _load(file: str | Path, store: str | Path | None, variables: Mapping[str, object] | None) -> tuple[Campaign, Store]:
    campaign = Campaign(file, variables)
    return campaign, Store(store or campaign.default_store(), must_exist=False)
