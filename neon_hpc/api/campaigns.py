"""Planning, running and submitting a campaign file."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from neon_hpc.api.reports import report_if_asked
from neon_hpc.campaign import plan as planning
from neon_hpc.campaign import run as running
from neon_hpc.campaign import status as watching
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.campaign.submit import Submitter
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.store.root import Store


def _load(file: str | Path, store: str | Path | None, variables: Mapping[str, Any] | None) -> tuple[Campaign, Store]:
    campaign = Campaign(file, variables)
    return campaign, Store(store or campaign.default_store(), must_exist=False)


def plan(
    file: str | Path,
    store: str | Path | None = None,
    *,
    variables: Mapping[str, Any] | None = None,
    only: Collection[str] = (),
    retry_failed: bool = False,
) -> dict[str, Any]:
    """What a run would compute, and why."""
    return planning.plan(*_load(file, store, variables), only, retry_failed=retry_failed)


def run(
    file: str | Path,
    store: str | Path | None = None,
    *,
    variables: Mapping[str, Any] | None = None,
    only: Collection[str] = (),
    retry_failed: bool = False,
    cpus: int | None = None,
    use_ray: bool = True,
    on_progress: running.Listener | None = None,
) -> dict[str, Any]:
    """Compute what the store lacks, on the Ray that this process is connected to, or else on a local one.

    Gives the store's status, with the number of cases that this run `computed` for each stage.
    """
    campaign, target = _load(file, store, variables)
    options = running.RunOptions(only=only, retry_failed=retry_failed, cluster=Cluster(cpus=cpus, use_ray=use_ray))
    computed = running.run(campaign, target, options, on_progress).computed
    result = watching.status(target, verify=False)
    for name, stage in result["stages"].items():
        stage["computed"] = computed.get(name, 0)
    return result | (
        {"report": str(path)} if result["state"] != "interrupted" and (path := report_if_asked(target)) else {}
    )


def submit(
    file: str | Path,
    site: str | Path,
    store: str | Path | None = None,
    *,
    variables: Mapping[str, Any] | None = None,
    only: Collection[str] = (),
    retry_failed: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Hand a campaign to a site, and return at once. Gives the store, and each job's stages, script and id."""
    campaign, target = _load(file, store, variables)
    submitter = Submitter(campaign, target, site, only, retry_failed=retry_failed)
    submission = submitter.submission if dry_run else submitter.submit()
    jobs = [
        {
            "stages": step.stages,
            "script": script,
            "id": step.handle["pid"] if isinstance(step.handle, dict) else step.handle,
        }
        for step, script in zip(submission.steps, submitter.scripts(), strict=True)
    ]
    return {"store": str(target.path), "jobs": jobs}
