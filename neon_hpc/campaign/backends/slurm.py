"""A Slurm cluster."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING

from typing_extensions import override

from neon_hpc.campaign.backends.base import Backend, Job, JobRay, JobStatus
from neon_hpc.errors import InputError, KeyPath, RunError
from neon_hpc.runtime import slurm
from neon_hpc.runtime.resources import Capacity
from neon_hpc.runtime.site import Pool

if TYPE_CHECKING:
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.stages.base import Stage

_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT", "CONFIGURING")
_RUNNING = ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "COMPLETING", "STAGE_OUT")


class SlurmBackend(Backend[str]):
    """A job is a batch job, which starts one Ray cluster over its allocation. Its handle is the text of a `JobId`."""

    keys = frozenset({"pools", *(setting.name for setting in fields(Pool))})
    requeues = True

    @override
    def check_settings(self, pool: Pool, path: KeyPath) -> None:
        for key in ("cpus", "walltime"):
            if getattr(pool, key) is None:
                raise InputError(f"A Slurm site needs '{key}'.", path)

    @override
    def choose_pool(self, campaign: "Campaign", stage: "Stage", pools: Mapping[str, Pool]) -> str:
        """Name the first pool that holds the stage, among those with the fewest GPUs."""
        fitting = [name for name, pool in pools.items() if stage.fits(_nodes_of(pool))]
        if not fitting:
            nodes = _nearest_miss(stage, list(pools.values()))
            campaign.check_fits(stage, nodes, "the site's best node")
        return min(fitting, key=lambda name: pools[name].gpus or 0)

    @override
    def script(self, name: str, job: Job) -> str:
        return slurm.batch_script(name, job.pool, job.folder, job.file("log"), job.command)

    @override
    def submit(self, job: Job, script: str, after: Sequence[str]) -> str:
        path = job.file("sbatch")
        path.write_text(script, encoding="utf-8")
        try:
            return slurm.submit(path, [slurm.JobId.parse(handle) for handle in after])
        except RunError as error:
            raise InputError(f"Slurm did not take the job. {error}") from None

    @override
    def job_id(self, handle: str) -> str:
        return slurm.JobId.parse(handle).number

    @override
    def status(self, job: Job, handle: str) -> JobStatus:
        job_id = slurm.JobId.parse(handle)
        entry = slurm.queue_entry(job_id, job.folder)
        if entry is None:
            return JobStatus("died", f"Slurm no longer knows job {job_id}.")
        detail = f"Slurm job {job_id}: {entry.state}"
        if entry.state in _WAITING + _RUNNING:
            if entry.reason != "None":
                detail += f" ({entry.reason})"
            return JobStatus("queued" if entry.state in _WAITING else "running", detail, entry.time_left)
        hint = "" if job.file("log").exists() else " It wrote no log: can the nodes see the store?"
        return JobStatus("cancelled" if entry.state == "CANCELLED" else "died", f"{detail}.{hint}")

    @override
    def cancel(self, handle: str) -> None:
        slurm.cancel(slurm.JobId.parse(handle))

    @override
    def refuse_if_in_doubt(self, detail: str) -> None:
        if shutil.which("squeue"):  # without it, this is a copy of the store on another machine
            raise RunError(f"Slurm does not say whether this store's last job has ended. Try again. {detail}")

    @override
    @contextmanager
    def ray(self, pool: Pool, should_stop: Callable[[], bool]) -> Iterator[JobRay]:
        from neon_hpc.runtime.allocation import Allocation

        allocation = Allocation(pool, should_stop)
        with allocation.running():
            yield JobRay(allocation.address, allocation.environment, allocation.head_lives)

    @override
    def requeue(self) -> None:
        slurm.requeue()


def _nodes_of(pool: Pool) -> list[Capacity]:
    return [pool.capacity] * pool.nodes


def _nearest_miss(stage: "Stage", pools: list[Pool]) -> list[Capacity]:
    """Give the nodes that best explain why no pool holds a stage.

    They are those of the pool with room for the most workers or, if no pool has room for any, of the pool that comes
    nearest in GPUs, then in cores, and then in memory.
    """
    need = stage.request.capacity

    def nearness(pool: Pool) -> tuple[float, ...]:
        node = pool.capacity
        return node.room_for(need) * pool.nodes, node.gpus >= need.gpus, node.cpus >= need.cpus, node.memory

    return _nodes_of(max(pools, key=nearness))
