"""A Ray cluster that is already running, reached through its Jobs API."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from typing_extensions import override

from neon_hpc.campaign.backends.base import Backend, Job, JobRay, JobState, JobStatus
from neon_hpc.errors import InputError, KeyPath, RunError
from neon_hpc.runtime.resources import Capacity, nodes_for
from neon_hpc.runtime.site import Pool

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

    from neon_hpc.campaign.campaign import Campaign

MAX_NODES = 10_000
MAX_ERROR_CHARACTERS = 500
MAX_MESSAGE_CHARACTERS = 600

_STATES: dict[str, JobState] = {"PENDING": "queued", "RUNNING": "running", "STOPPED": "cancelled"}
_ADDRESS_VARIABLES = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")  # either would take the place of the site's address


class RayBackend(Backend[str]):
    """A job is one of Ray's, known by its submission id. The address is that of the cluster's dashboard.

    Ray does not tell what its autoscaler could add, so the site's `nodes`, `cpus`, `gpus` and `memory` may.
    """

    keys = frozenset({"address", "setup", "python", "nodes", "cpus", "gpus", "memory"})

    @override
    def check_settings(self, pool: Pool, path: KeyPath) -> None:
        if not (self.address or "").startswith(("http://", "https://")):
            raise InputError(
                "Give the address of the cluster's dashboard, such as http://127.0.0.1:8265.", ("address",)
            )
        if pool.cpus is None and (pool.nodes > 1 or pool.gpus or pool.memory):
            raise InputError("The nodes that an autoscaler can add need 'cpus'.", path)

    @override
    def check_room(self, campaign: "Campaign", job: Job) -> None:
        live = self._live_nodes()
        as_seen_by = partial(nodes_for, promised=self.promised_nodes(job.pool))
        for name in job.stages:
            campaign.check_fits(campaign.stages[name], live, "the cluster's best node", as_seen_by)

    @override
    def promised_nodes(self, pool: Pool) -> tuple[Capacity, ...]:
        return (pool.capacity,) * pool.nodes if pool.cpus else ()

    @override
    def submit(self, job: Job, script: str, after: Sequence[str]) -> str:
        with self._client() as client:
            return client.submit_job(entrypoint=script)

    @override
    def status(self, job: Job, handle: str) -> JobStatus:
        state, message = self._state_and_message(handle)
        detail = f"Ray job {handle}: {state}"
        if state in _STATES:
            return JobStatus(_STATES[state], detail)
        return JobStatus("died", f"{detail}. {message[-MAX_MESSAGE_CHARACTERS:]}")

    @override
    def cancel(self, handle: str) -> None:
        with self._client() as client:
            client.stop_job(handle)

    @override
    def output(self, handle: str) -> str:
        with self._client() as client:
            return client.get_job_logs(handle)

    @override
    def ray(self, pool: Pool, should_stop: Callable[[], bool]) -> AbstractContextManager[JobRay]:
        return nullcontext(JobRay("auto"))

    def _live_nodes(self) -> list[Capacity]:
        from ray.util.state import list_nodes

        with self._client():
            nodes = list_nodes(self.address, filters=[("state", "=", "ALIVE")], limit=MAX_NODES)
        totals = [node.resources_total for node in nodes]
        return [Capacity(total.get("CPU", 0), total.get("GPU", 0), total.get("memory", 0)) for total in totals]

    def _state_and_message(self, handle: str) -> tuple[str, str]:
        """Give Ray's own words on a job. Its state is 'GONE' if the cluster does not know it."""
        with self._client() as client:
            try:
                job = client.get_job_info(handle)
            except RuntimeError as error:
                if "404" in str(error):
                    return "GONE", ""
                raise
        return job.status.value, job.message or ""

    @contextmanager
    def _client(self) -> Iterator["JobSubmissionClient"]:
        """Connect to the cluster, and turn whatever goes wrong meanwhile into a RunError that names it."""
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        hidden = {name: os.environ.pop(name) for name in _ADDRESS_VARIABLES if name in os.environ}
        try:
            yield JobSubmissionClient(self.address)
        except (OSError, RuntimeError, AuthenticationError) as error:
            cause = str(error).strip()[:MAX_ERROR_CHARACTERS]
            raise RunError(f"The Ray cluster at {self.address}: {cause}") from None
        finally:
            os.environ.update(hidden)
