"""The background of this machine."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from typing_extensions import override

from neon_hpc.campaign.backends.base import Backend, Job, JobStatus
from neon_hpc.runtime.site import Pool
from neon_hpc.store.processes import ProcessRecord, is_on_this_machine, process_lives, this_process

if TYPE_CHECKING:
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.stages.base import Stage


class LocalBackend(Backend[ProcessRecord]):
    """A job is a process in a session of its own, which outlives the terminal. Its driver starts its own Ray."""

    keys = frozenset({"cpus", "gpus", "memory"})

    @override
    def choose_pool(self, campaign: "Campaign", stage: "Stage", pools: Mapping[str, Pool]) -> str:
        from neon_hpc.runtime.cluster import Cluster

        [(name, pool)] = pools.items()
        machine = Cluster(cpus=pool.cpus, gpus=pool.gpus, memory=pool.memory_bytes)
        campaign.check_fits(stage, *machine.nodes())
        return name

    @override
    def submit(self, job: Job, script: str, after: Sequence[ProcessRecord]) -> ProcessRecord:
        with job.file("log").open("ab") as log:
            process = subprocess.Popen(
                job.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        return this_process(process.pid)

    @override
    def job_id(self, handle: ProcessRecord) -> int:
        return handle["pid"]

    @override
    def status(self, job: Job, handle: ProcessRecord) -> JobStatus:
        if not is_on_this_machine(handle):
            return JobStatus("unknown", f"It was started on {handle['host']}.")
        return JobStatus("running" if process_lives(handle) else "died", f"process {handle['pid']}")

    @override
    def cancel(self, handle: ProcessRecord) -> None:
        os.kill(handle["pid"], signal.SIGTERM)
