"""A running Ray cluster, through its Jobs API."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from neon_hpc.errors import RunError
from neon_hpc.runtime.resources import Capacity


@contextmanager
def _client(address: str) -> Iterator[Any]:
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray").setLevel(logging.ERROR)
    hidden = {name: os.environ.pop(name) for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS") if name in os.environ}
    try:  # those two would take the place of the site's address
        yield JobSubmissionClient(address)
    except (OSError, RuntimeError, AuthenticationError) as error:
        raise RunError(f"The Ray cluster at {address}: {str(error).strip()[:500]}") from None
    finally:
        os.environ.update(hidden)


def entrypoint(setup: Sequence[str], command: Sequence[str]) -> str:
    return shlex.join(["bash", "-ec", "\n".join([*setup, f"exec {shlex.join(command)}"])])


def nodes(address: str) -> list[Capacity]:
    from ray.util.state import list_nodes

    with _client(address):
        totals = [node.resources_total for node in list_nodes(address, filters=[("state", "=", "ALIVE")], limit=10_000)]
    return [Capacity(*(total.get(kind, 0) for kind in ("CPU", "GPU", "memory"))) for total in totals]


def submit(address: str, command_line: str) -> str:
    with _client(address) as client:
        return str(client.submit_job(entrypoint=command_line))


def job_state(address: str, job: str) -> tuple[str, str] | None:
    """Its state and Ray's word on it; None if the cluster does not know it."""
    with _client(address) as client:
        try:
            info = client.get_job_info(job)
        except RuntimeError as error:
            if "404" in str(error):
                return None
            raise
    return info.status.value, info.message or ""


def stop(address: str, job: str) -> None:
    with _client(address) as client:
        client.stop_job(job)


def logs(address: str, job: str) -> str:
    with _client(address) as client:
        return str(client.get_job_logs(job))
