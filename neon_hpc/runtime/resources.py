"""What a worker asks for, and what a node has."""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from neon_hpc.errors import InputError
from neon_hpc.runtime import machine

_BYTE_UNITS = {"k": 1, "m": 2, "g": 3, "t": 4}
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


def parse_bytes(value: object) -> float:
    """'4 GB' is decimal; '4 GiB' and Slurm's '4G' are binary."""
    match = re.fullmatch(rf"{_NUMBER}\s*([kmgt])(b|ib)?", str(value).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"Expected an amount of memory with its unit, such as '4 GB'; got {value!r}.")
    return float(float(match[1]) * (1000 if match[3] == "b" else 1024) ** _BYTE_UNITS[match[2]])


def parse_seconds(value: object) -> float:
    """Seconds, '10 min', '1 h 30 min', or [days-]hours:minutes:seconds."""
    text = str(value).strip().lower()
    seconds = 0.0
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        seconds = sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    elif re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif len(text) < 50 and re.fullmatch(rf"({_NUMBER}\s*({'|'.join(_SECONDS)})s?\s*)+", text):
        parts = re.findall(rf"{_NUMBER}\s*([a-z]+)", text)
        seconds = sum(float(number) * _SECONDS.get(unit, _SECONDS.get(unit[:-1], 0)) for number, unit in parts)
    if not seconds:
        raise InputError(f"Expected a time such as '30 s', '10 min', '2 h' or '02:00:00'; got {value!r}.")
    return seconds


@dataclass(frozen=True)
class Capacity:
    cpus: float
    gpus: float = 0
    memory: float = 0

    def holds(self, other: "Capacity") -> bool:
        return self.cpus >= other.cpus - 1e-9 and self.gpus >= other.gpus - 1e-9 and self.memory >= other.memory

    def room_for(self, other: "Capacity") -> int:
        """How many of `other` it holds at once."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return max(int(min(own / needed for own, needed in pairs if needed) + 1e-9), 0)

    def __add__(self, other: "Capacity") -> "Capacity":
        return Capacity(self.cpus + other.cpus, self.gpus + other.gpus, self.memory + other.memory)

    def __sub__(self, other: "Capacity") -> "Capacity":
        return Capacity(self.cpus - other.cpus, self.gpus - other.gpus, self.memory - other.memory)

    def __str__(self) -> str:
        memory = f", {self.memory / 1e9:,.1f} GB" if 0 < self.memory < float("inf") else ""
        return f"{self.cpus:g} CPUs, {self.gpus:g} GPUs{memory}"


@dataclass(frozen=True, kw_only=True)
class Request:
    """For one worker, which solves one case at a time on one node.

    `cpus` is for each rank, the rest for all together. Several `workers` take each case together, from any nodes.
    """

    workers: int = 1
    ranks: int = 1
    cpus: int = 1
    gpus: float = 0
    memory: float | None = None  # a case that takes more fails
    expected_memory: float = 0  # only for deciding how many workers fit
    timeout: float | None = None

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.ranks * self.cpus, self.gpus, self.memory or self.expected_memory)

    @property
    def device(self) -> str:
        """The torch device that the task is told to compute on."""
        return "cuda" if self.gpus else "cpu"

    def fits(self, nodes: Iterable[Capacity]) -> bool:
        return sum(node.room_for(self.capacity) for node in nodes) >= self.workers


def this_machine() -> Capacity:
    """Give what this process may use, within its container or Slurm allocation."""
    return Capacity(machine.usable_cpus(), machine.visible_gpus(), machine.usable_memory())
