"""What a worker asks for, and what a node has."""

import bisect
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property

from neon_hpc.errors import InputError
from neon_hpc.runtime import machine

_BYTE_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_SECONDS = {
    "ms": 1e-3,
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}
_NUMBER = r"(\d+\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)"
_MAX_TIME_LENGTH = 50  # the pattern for a sum of times could take very long over a long text
_ROUNDING = 1e-9  # of sums of shares of a GPU


def parse_bytes(value: object) -> float:
    """Give the bytes in an amount of memory. '4 GB' is decimal; '4 GiB' and Slurm's '4G' are binary."""
    match = re.fullmatch(rf"{_NUMBER}\s*([kmgt])(b|ib)?", str(value).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"Expected an amount of memory with its unit, such as '4 GB'; got {value!r}.")
    number, prefix, suffix = match.groups()
    base = 1000 if suffix == "b" else 1024
    return float(number) * base ** _BYTE_POWERS[prefix]


def parse_seconds(value: object) -> float:
    """Give the seconds in a plain number, in '10 min' or '1 h 30 min', or in [days-]hours:minutes:seconds."""
    text = str(value).strip().lower()
    seconds = 0.0
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        parts = zip(clock.groups(default="0"), ("d", "h", "m", "s"), strict=True)
        seconds = sum(int(count) * _SECONDS[unit] for count, unit in parts)
    elif re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif len(text) < _MAX_TIME_LENGTH and re.fullmatch(rf"({_NUMBER}\s*({'|'.join(_SECONDS)})s?\s*)+", text):
        terms = re.findall(rf"{_NUMBER}\s*([a-z]+)", text)
        seconds = sum(float(number) * _seconds_in(unit) for number, unit in terms)
    if not seconds:
        raise InputError(f"Expected a time such as '30 s', '10 min', '2 h' or '02:00:00'; got {value!r}.")
    return seconds


def _seconds_in(unit: str) -> float:
    """Give the length of a unit, which may be in the plural."""
    return _SECONDS.get(unit) or _SECONDS.get(unit[:-1], 0)


@dataclass(frozen=True)
class Capacity:
    """An amount of resources, which a node has or a worker holds.

    Attributes:
        cpus: Cores.
        gpus: GPUs, or a share of one.
        memory: Bytes.
    """

    cpus: float
    gpus: float = 0
    memory: float = 0

    @classmethod
    def from_ray(cls, amounts: Mapping[str, float]) -> "Capacity":
        """Read Ray's resources by name, in which one that is used up may be missing."""
        return cls(amounts.get("CPU", 0), amounts.get("GPU", 0), amounts.get("memory", 0))

    def for_ray(self) -> dict[str, float]:
        """Give the amounts by Ray's names, without those that are zero."""
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "memory": int(self.memory)}
        return {name: amount for name, amount in amounts.items() if amount}

    def holds(self, other: "Capacity") -> bool:
        """Say whether it has at least as much of everything as `other`."""
        has_cpus = self.cpus >= other.cpus - _ROUNDING
        has_gpus = self.gpus >= other.gpus - _ROUNDING
        return has_cpus and has_gpus and self.memory >= other.memory

    def shares_a_kind_with(self, other: "Capacity") -> bool:
        """Say whether there is a kind of resource of which both have more than none."""
        return any(min(amounts) > _ROUNDING for amounts in zip(astuple(self), astuple(other), strict=True))

    def room_for(self, other: "Capacity") -> int:
        """Give how many of `other` it holds at once."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        scarcest = min(available / needed for available, needed in pairs if needed)
        return max(int(scarcest + _ROUNDING), 0)

    def __add__(self, other: "Capacity") -> "Capacity":
        return Capacity(self.cpus + other.cpus, self.gpus + other.gpus, self.memory + other.memory)

    def __sub__(self, other: "Capacity") -> "Capacity":
        return Capacity(self.cpus - other.cpus, self.gpus - other.gpus, self.memory - other.memory)

    def __str__(self) -> str:
        memory = f", {self.memory / 1e9:,.1f} GB" if 0 < self.memory < math.inf else ""
        return f"{self.cpus:g} CPUs, {self.gpus:g} GPUs{memory}"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What one worker needs. Its ranks lie on one node if any node holds them, and else on as few as do.

    Attributes:
        workers: With more than 1, so many of them take each case together under Ray Train, from any nodes.
        ranks: The MPI processes of the worker's gang.
        cpus: The cores, and threads, of each rank.
        gpus: The GPUs of all ranks together, or a share of one.
        memory: The bytes of all ranks together. A case that takes more fails.
        expected_memory: Stands in for `memory` in deciding how many workers fit, and limits nothing.
        timeout: The seconds after which a case fails.
    """

    workers: int = 1
    ranks: int = 1
    cpus: int = 1
    gpus: float = 0
    memory: float | None = None
    expected_memory: float = 0
    timeout: float | None = None

    @cached_property
    def capacity(self) -> Capacity:
        """What the worker holds, on all its nodes together."""
        return Capacity(self.ranks * self.cpus, self.gpus, self.memory or self.expected_memory)

    @property
    def device(self) -> str:
        """The torch device that the task is told to compute on."""
        return "cuda" if self.gpus else "cpu"

    def fits(self, nodes: Iterable[Capacity]) -> bool:
        """Say whether these nodes, if empty, hold all its workers at once."""
        return bool(self.parts_on(nodes))

    def parts_on(self, nodes: Iterable[Capacity]) -> tuple[Capacity, ...]:
        """Divide it into parts that each lie on one node, the largest first. Give none if the nodes cannot hold it."""
        nodes = list(nodes)
        if sum(node.room_for(self.capacity) for node in nodes) >= self.workers:
            return (self.capacity,) * self.workers
        parts = []
        ranks_left = self.ranks
        for ranks in sorted(map(self._ranks_held_by, nodes), reverse=True):
            if ranks and ranks_left:
                parts.append(self._share_of(min(ranks, ranks_left)))
                ranks_left -= min(ranks, ranks_left)
        return () if ranks_left or self.workers > 1 else tuple(parts)

    def _share_of(self, ranks: int) -> Capacity:
        """Give what some of its ranks hold. Those on each node have whole GPUs, or the share that all have."""
        gpus = min(math.ceil(self.gpus * ranks / self.ranks), self.gpus)
        return Capacity(ranks * self.cpus, gpus, self.capacity.memory * ranks / self.ranks)

    def _ranks_held_by(self, node: Capacity) -> int:
        counts = range(1, self.ranks + 1)
        return bisect.bisect_left(counts, True, key=lambda ranks: not node.holds(self._share_of(ranks)))


def nodes_for(request: Request, live: Collection[Capacity], promised: Collection[Capacity]) -> list[Capacity]:
    """Give the live nodes if they hold a request, and else those to which an autoscaler can grow them, if any."""
    return list(promised if promised and not request.fits(live) else live)


def this_machine() -> Capacity:
    """Give what this process may use, within its container or Slurm allocation."""
    return Capacity(machine.usable_cpus(), machine.visible_gpus(), machine.usable_memory())
