"""The doctor's trials that run on every node: Ray itself, the limit on open files, the store's folder and the GPUs.

Each probe runs on a node, and gives what is wrong there, or an empty text.
"""

import os
import resource
import socket
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from neon_hpc.campaign.checkup.findings import Finding, broken, ok
from neon_hpc.runtime.cluster import PROBE_SECONDS
from neon_hpc.runtime.gpus import why_gpu_is_unusable
from neon_hpc.runtime.ray_node import WHAT_A_NODE_NEEDS
from neon_hpc.runtime.resources import Capacity
from neon_hpc.store.disk import read_json, write_json
from neon_hpc.store.shards import CHECKSUM_BYTES, ShardFormat, ShardPlace, passes_checksum
from neon_hpc.store.turns import SILENCE_SECONDS, Turn

LEAST_OPEN_FILES = 4096  # below which Ray itself warns
OPEN_FILES_PER_CORE = 3  # the head and the driver each have connections to every worker
MAX_CLOCK_SECONDS = SILENCE_SECONDS / 3  # a clock that is off by the whole silence takes a live run for a dead one
SHARD_VALUES = 20_000
MAX_NAMED_NODES = 5
MAX_QUOTED_LENGTH = 300

_SHARE_IT = "Put stores on a file system that all nodes share and may write to, such as scratch."
_MOUNT_IT_BETTER = (
    "Choose another file system, or ask for it to be mounted with close-to-open consistency (no 'nocto')."
)


class RayNode(NamedTuple):
    """A live node of the connected Ray, with Ray's id for it, its name for people, and what it offers."""

    identifier: str
    name: str
    capacity: Capacity


def try_ray(expected_count: int) -> tuple[Finding, list[RayNode]]:
    """Run a task on each node. Give the finding, and the nodes on which that has worked."""
    nodes = [
        RayNode(node["NodeID"], node["NodeName"], Capacity.from_ray(node["Resources"]))
        for node in ray.nodes()
        if node["Alive"]
    ]
    faults = _faults_on(nodes, _answer)
    working = [node for node in nodes if node not in faults]
    if faults:
        return broken("Ray", _summary(faults), "Install the same neon-hpc for Ray's Python on every node."), working
    if len(nodes) < expected_count:
        return broken("Ray", f"only {_names(nodes)} of {expected_count} nodes joined", WHAT_A_NODE_NEEDS), working
    total = sum((node.capacity for node in nodes), Capacity(0))
    return ok("Ray", f"{ray.__version__} ran a task on {_names(nodes)}, with {total} in all"), working


def try_open_files(nodes: Sequence[RayNode]) -> Finding:
    """See that the driver, and the workers and so the daemons of each node, may open enough files."""
    cores = sum(node.capacity.cpus for node in nodes)
    needed = max(LEAST_OPEN_FILES, int(OPEN_FILES_PER_CORE * cores))
    of_the_driver = _too_few_open_files(needed)
    faults = _summary(_faults_on(nodes, partial(_too_few_open_files, needed)))
    if faults or of_the_driver:
        remedy = (
            f"A job of this size needs {needed:,}. Take any 'ulimit -n' out of the site's setup and your profile, or "
            "ask for a higher hard limit on the nodes (LimitNOFILE of slurmd)."
        )
        return broken("Files", faults or f"the driver: {of_the_driver}", remedy)
    return ok("Files", f"every process may open {needed:,} or more")


def try_store(nodes: Sequence[RayNode], folder: Path) -> Finding:
    """Do in a folder what a run does in a store, with the driver on one side and every node on the other."""
    try:
        finding = _try_files(nodes, folder) or _try_shard(nodes, folder) or _try_turns(nodes, folder)
    except OSError as error:
        return broken("Store", f"{socket.gethostname()}, which runs the driver: {error}", _SHARE_IT)
    if finding:
        return finding
    if faults := _faults_on(nodes, partial(_clock_is_off, folder)):
        return broken("Store", _summary(faults), "Ask for the clocks to be set, as runs judge each other by them.")
    return ok("Store", f"all nodes share {folder.parents[1]}, and see each other's writes, renames and locks at once")


def try_gpus(nodes: Sequence[RayNode]) -> Finding:
    """Have torch compute on every GPU of every node."""
    with_gpus = [node for node in nodes if node.capacity.gpus]
    if faults := _faults_on(with_gpus, _unusable_gpus, takes_gpus=True):
        return broken("GPUs", _summary(faults), "Until that is mended, a stage that asks for a GPU stops its run.")
    return ok("GPUs", f"torch computed on each of {sum(node.capacity.gpus for node in with_gpus):g}")


def _try_files(nodes: Sequence[RayNode], folder: Path) -> Finding | None:
    """Have the nodes read a file, read it again once a rename has replaced it, and each write one of their own."""
    if not folder.is_dir():
        return broken("Store", f"{socket.gethostname()} cannot see {folder.parents[1]}", _SHARE_IT)
    letter = folder / "letter.json"
    for text, remedy in (("first", _SHARE_IT), ("second", _MOUNT_IT_BETTER)):
        write_json(letter, text)
        if faults := _faults_on(nodes, partial(_does_not_read, letter, text)):
            return broken("Store", _summary(faults), remedy)
    replies = folder / "replies"
    replies.mkdir(exist_ok=True)
    faults = _faults_on(nodes, partial(_reply, replies))
    unseen = {node: "others do not see what it writes" for node in nodes if not read_json(replies / node.identifier)}
    if unseen or faults:
        return broken("Store", _summary(unseen | faults), _SHARE_IT)
    return None


def _try_shard(nodes: Sequence[RayNode], folder: Path) -> Finding | None:
    """Have all nodes write at once to their own places in one file, as workers do with bulky outputs."""
    shard = folder / "shard"
    form = ShardFormat("uint8", (SHARD_VALUES,), slots=len(nodes), length=SHARD_VALUES + CHECKSUM_BYTES)
    form.create(shard)
    places = dict(zip([node.identifier for node in nodes], form.lengthen(shard, len(nodes)), strict=True))
    faults = _faults_on(nodes, partial(_fill_own_place, form, places))
    content = shard.read_bytes()
    for node in nodes:
        if not passes_checksum(content[places[node.identifier].offset :][: form.length]):
            faults.setdefault(node, "what it writes to a file that other nodes write to is lost")
    return broken("Store", _summary(faults), f"{_SHARE_IT} A mounted bucket will not do.") if faults else None


def _try_turns(nodes: Sequence[RayNode], folder: Path) -> Finding | None:
    """See that the nodes find the store's kind of lock taken just while the driver holds it."""
    before = _faults_on(nodes, partial(_misjudges_turn, folder, is_taken=False))  # which fills any cache
    with _turn(folder):
        meanwhile = _faults_on(nodes, partial(_misjudges_turn, folder, is_taken=True))
    afterwards = _faults_on(nodes, partial(_misjudges_turn, folder, is_taken=False))
    if faults := before | afterwards | meanwhile:
        return broken("Store", _summary(faults), _MOUNT_IT_BETTER)
    return None


def _turn(folder: Path) -> Turn[dict[str, int]]:
    return Turn(folder, "doctor", {"pid": os.getpid()}, is_dead=lambda _holder, _silence: False)


def _faults_on(nodes: Sequence[RayNode], probe: Callable[[], str], *, takes_gpus: bool = False) -> dict[RayNode, str]:
    """Run a probe on each of some nodes, and give what is wrong with those on which anything is."""

    def run() -> str:  # Ray takes only a function
        return probe()

    task = ray.remote(num_cpus=0, max_retries=0, max_calls=int(takes_gpus))(run)
    calls = {}
    for node in nodes:
        place = NodeAffinitySchedulingStrategy(node.identifier, soft=False)
        gpus = node.capacity.gpus if takes_gpus else 0
        calls[node] = task.options(scheduling_strategy=place, num_gpus=gpus).remote()
    ray.wait(list(calls.values()), num_returns=len(calls), timeout=PROBE_SECONDS)
    return {node: fault for node, call in calls.items() if (fault := _outcome(call))}


def _outcome(call: "ray.ObjectRef[str]") -> str:
    has_answered, _ = ray.wait([call], timeout=0)
    if not has_answered:
        ray.cancel(call, force=True)
        return f"no answer in {PROBE_SECONDS} s; it hangs, or others hold what the trial needs"
    try:
        return ray.get(call)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        return f"{type(cause).__name__}: {cause}".strip().splitlines()[-1][:MAX_QUOTED_LENGTH]


def _summary(faults: dict[RayNode, str]) -> str:
    """Name each kind of fault once, after the nodes that have it."""
    nodes_by_fault: dict[str, list[RayNode]] = {}
    for node, fault in faults.items():
        nodes_by_fault.setdefault(fault, []).append(node)
    return "; ".join([f"{_names(nodes)}: {fault}" for fault, nodes in nodes_by_fault.items()][:MAX_NAMED_NODES])


def _names(nodes: Sequence[RayNode]) -> str:
    names = sorted(node.name for node in nodes)
    more = f" and {len(names) - MAX_NAMED_NODES} more" if len(names) > MAX_NAMED_NODES else ""
    return ", ".join(names[:MAX_NAMED_NODES]) + more


# The probes


def _answer() -> str:
    """Find nothing wrong. A node that gets this far has started a worker, and imported neon-hpc in it."""
    return ""


def _too_few_open_files(needed: int) -> str:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return f"a process may open only {limit:,}" if 0 <= limit < needed else ""


def _does_not_read(letter: Path, text: str) -> str:
    content = read_json(letter)
    if content is None:
        return f"cannot see {letter.parents[2]}"
    return "" if content == text else "still reads a file that has been replaced"


def _reply(replies: Path) -> str:
    write_json(replies / ray.get_runtime_context().get_node_id(), "read")
    return ""


def _fill_own_place(form: ShardFormat, places: dict[str, ShardPlace]) -> str:
    form.fill(places[ray.get_runtime_context().get_node_id()], [form.encode(np.ones(form.shape))])
    return ""


def _misjudges_turn(folder: Path, *, is_taken: bool) -> str:
    if _turn(folder).is_taken() == is_taken:
        return ""
    return "does not see a lock that another node holds" if is_taken else "sees a lock that nobody holds"


def _clock_is_off(folder: Path) -> str:
    stamp = folder / uuid.uuid4().hex
    before = time.time()
    stamp.touch()
    after = time.time()
    stamped = stamp.stat().st_mtime
    stamp.unlink()
    offset = max(before - stamped, stamped - after)
    return f"its clock is {offset:.0f} s from the file system's" if offset > MAX_CLOCK_SECONDS else ""


def _unusable_gpus() -> str:
    import torch

    if cause := why_gpu_is_unusable():
        return cause
    given = len(ray.get_gpu_ids())
    if torch.cuda.device_count() < given:
        return f"torch sees {torch.cuda.device_count()} of its {given} GPUs. See that the site's 'gpus' is right."
    for number in range(given):
        with torch.cuda.device(number):
            if cause := why_gpu_is_unusable():
                return f"on GPU {number}, {cause}"
    return ""
