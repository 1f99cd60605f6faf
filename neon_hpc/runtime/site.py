"""All that belongs to a place where campaigns run."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from neon_hpc.errors import InputError
from neon_hpc.runtime.resources import Capacity, parse_bytes, parse_seconds


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Nodes of one kind. `cpus`, `gpus` and `memory` are for each node."""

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
        for key, least in (("nodes", 1), ("cpus", 1), ("gpus", 0)):
            if (count := getattr(self, key)) is not None and count < least:
                raise InputError(f"{key} must be {least} or more; got {count}.", (key,))
        if isinstance(self.walltime, int | float):
            raise InputError(
                f"Give the wall time a unit, as in '{self.walltime:g} min' or '{self.walltime:g} h'.", ("walltime",)
            )
        for key, parse in (("memory", parse_bytes), ("walltime", parse_seconds)):
            try:
                if getattr(self, key) is not None:
                    parse(getattr(self, key))
            except InputError as error:
                raise error.under(key) from None
        for index, option in enumerate(self.options):
            if not option.startswith("-") or not option.isprintable():
                raise InputError(
                    f"Expected one option of sbatch, such as --qos=high; got {option!r}.", ("options", index)
                )

    @property
    def memory_bytes(self) -> float | None:
        return None if self.memory is None else parse_bytes(self.memory)

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.cpus or 0, self.gpus or 0, self.memory_bytes or float("inf"))


_KEYS = {
    "local": {"cpus", "gpus", "memory"},
    "ray": {"address", "setup", "python"},
    "slurm": {"pools", *(entry.name for entry in fields(Pool))},
}


@dataclass(frozen=True, kw_only=True)
class Site(Pool):
    """Each of `pools` changes some of the site's own settings."""

    kind: Literal["local", "slurm", "ray"]
    address: str | None = None
    pools: dict[str, Pool] = field(default_factory=dict)

    def check_keys(self, given: dict[str, Any]) -> None:
        if unused := sorted(given.keys() - _KEYS[self.kind] - {"kind"}):
            raise InputError(f"A site of kind '{self.kind}' has no use for '{unused[0]}'.", (unused[0],))
        if self.kind == "ray" and not (self.address or "").startswith(("http://", "https://")):
            raise InputError(
                "Give the address of the cluster's dashboard, such as http://127.0.0.1:8265.", ("address",)
            )

    def merged_pools(self, given: dict[str, Any]) -> dict[str, Pool]:
        """`given` is the file's data, which shows what each pool sets."""
        shared = Pool(**{entry.name: getattr(self, entry.name) for entry in fields(Pool)})
        pools = {
            name: replace(shared, **{key: getattr(pool, key) for key in given["pools"][name]})
            for name, pool in self.pools.items()
        }
        for name, pool in (pools or {"": shared}).items():
            for key in ("cpus", "walltime") if self.kind == "slurm" else ():
                if getattr(pool, key) is None:
                    raise InputError(f"A Slurm site needs '{key}'.", ("pools", name))
        return pools or {"default": shared}
