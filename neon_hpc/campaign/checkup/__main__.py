"""What the doctor's job runs on its first node. Its arguments are its folder, and the site and the pool as JSON."""

import importlib.metadata
import json
import platform
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.campaign.backends.base import JobRay
from neon_hpc.campaign.checkup.findings import LAST_LINE, broken, ok, tell
from neon_hpc.errors import RunError
from neon_hpc.runtime import ray_node, slurm
from neon_hpc.runtime.cluster import Cluster
from neon_hpc.runtime.environment import variables_set
from neon_hpc.runtime.resources import parse_seconds
from neon_hpc.runtime.site import Pool


def _connect(stack: ExitStack, job_ray: JobRay, pool: Pool) -> None:
    """Make this process the driver of the job's Ray, or of one of its own, for as long as the stack lasts."""
    stack.enter_context(variables_set(job_ray.environment or {}))
    if job_ray.address:
        head_host = job_ray.address.rpartition(":")[0]  # 'auto' names none
        stack.enter_context(ray_node.connected(job_ray.address, head_host or None))
    else:
        [machine], _ = Cluster(cpus=pool.cpus, gpus=pool.gpus, memory=pool.memory_bytes).nodes()
        stack.enter_context(ray_node.local_ray(machine))


def _try_the_parts(folder: Path, node_count: int) -> None:
    # These import Ray, which reads the token from the environment once.
    from neon_hpc.campaign.checkup import node_trials, solve_trials

    finding, nodes = node_trials.try_ray(node_count)
    tell(finding)
    if not nodes:
        return
    tell(node_trials.try_open_files(nodes))
    tell(node_trials.try_store(nodes, folder))
    if any(node.capacity.gpus for node in nodes):
        tell(node_trials.try_gpus(nodes))
    for finding in solve_trials.try_solves([node.capacity for node in nodes]):
        tell(finding)


def _try_wall_time(pool: Pool) -> None:
    """Tell of a wall time with which a job would wait for ever. The doctor's own job has a shorter one."""
    with suppress(RunError):
        limit = slurm.own_time_limit()
        if limit and parse_seconds(pool.walltime) > parse_seconds(limit):
            fault = f"the walltime of {pool.walltime} is above the partition's {limit}"
            tell(
                broken("Time", fault, "Lower it, unless your QOS lifts that limit. A longer campaign requeues itself.")
            )


def _main(folder: Path, order_text: str) -> None:
    order = json.loads(order_text)
    pool = Pool(**order["pool"])
    backend = BACKENDS[order["kind"]](order["address"])
    release = importlib.metadata.version("neon-hpc")
    tell(ok("Python", f"{sys.executable} is {platform.python_version()}, with neon-hpc {release}"))
    if order["kind"] == "slurm":
        _try_wall_time(pool)
    with ExitStack() as stack:
        try:
            _connect(stack, stack.enter_context(backend.ray(pool, should_stop=lambda: False)), pool)
        except (RunError, ConnectionError) as error:
            tell(broken("Ray", str(error), ray_node.WHAT_A_NODE_NEEDS))
        else:
            # The nodes of a Ray site are those that its autoscaler could add.
            _try_the_parts(folder, pool.nodes if order["kind"] == "slurm" else 1)
        print(LAST_LINE, flush=True)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2])
