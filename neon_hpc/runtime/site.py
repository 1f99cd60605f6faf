"""The settings of a site file: all that belongs to a place where campaigns run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.runtime.resources import Capacity, parse_bytes, parse_seconds

SiteKind = Literal["local", "slurm", "ray"]


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Nodes of one kind, and how a job gets them.

    Attributes:
        partition: Slurm's partition. By default it is the cluster's own default.
        account: The Slurm account that is charged.
        nodes: How many nodes a job takes.
        cpus: The cores on each node.
        gpus: The GPUs on each node.
        gpu_type: Slurm's name for the GPUs, such as 'h100'.
        memory: The memory on each node, with its unit, such as '120 GB'.
        walltime: How long a job may run before it goes back in the queue, such as '4 h' or '1-12:00:00'.
        options: More options for sbatch, such as '--qos=high'.
        setup: Shell lines that run before the job, such as 'module load gcc'.
        python: The Python on the nodes. By default it is the one that submits.
    """

    partition: str | None = None
    account: str | int | None = None
    nodes: int = 1
    cpus: int | None = None
    gpus: int | None = None
    gpu_type: str | None = None
    memory: str | float | None = None
    walltime: str | float | None = None
    options: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    python: str | None = None

    def __post_init__(self) -> None:
        _check_count("nodes", self.nodes, least=1)
        _check_count("cpus", self.cpus, least=1)
        _check_count("gpus", self.gpus, least=0)
        if isinstance(self.walltime, int | float):
            raise InputError(
                f"Give the wall time a unit, as in '{self.walltime:g} min' or '{self.walltime:g} h'.", ("walltime",)
            )
        _check_amount("memory", self.memory, parse_bytes)
        _check_amount("walltime", self.walltime, parse_seconds)
        for index, option in enumerate(self.options):
            if not option.startswith("-") or not option.isprintable():
                raise InputError(
                    f"Expected one option of sbatch, such as --qos=high; got {option!r}.", ("options", index)
                )

    @property
    def memory_bytes(self) -> float | None:
        """The memory on each node, or None if the site does not say."""
        return None if self.memory is None else parse_bytes(self.memory)

    @property
    def capacity(self) -> Capacity:
        """What one node has. Memory that the site does not give is taken to suffice."""
        return Capacity(self.cpus or 0, self.gpus or 0, self.memory_bytes or math.inf)


@dataclass(frozen=True, kw_only=True)
class Site(Pool):
    """A place where campaigns run. It has the settings of a pool, and these.

    Attributes:
        kind: 'slurm', 'ray' for a Ray cluster that is running, or 'local' for the background of this machine.
        address: The URL of a Ray cluster's dashboard.
        pools: Named kinds of node. Each changes some of the site's own settings, and keeps the rest.
    """

    kind: SiteKind
    address: str | None = None
    pools: dict[str, Pool] = field(default_factory=dict)


def _check_count(key: str, count: int | None, *, least: int) -> None:
    if count is not None and count < least:
        raise InputError(f"{key} must be {least} or more; got {count}.", (key,))


def _check_amount(key: str, amount: str | float | None, parse: Callable[[object], float]) -> None:
    if amount is None:
        return
    try:
        parse(amount)
    except InputError as error:
        raise error.under(key) from None
