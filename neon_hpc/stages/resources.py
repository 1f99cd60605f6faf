"""What a campaign file can ask for under a stage's `resources`."""

from dataclasses import dataclass, replace
from typing import Any

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive
from neon_hpc.runtime.resources import Request, parse_bytes, parse_seconds


@dataclass(frozen=True, kw_only=True)
class Resources:
    ranks: int = 1
    cpus: int = 1
    gpus: float = 0
    memory: str | float | None = None
    timeout: str | float | None = None
    max_concurrent: int | None = None
    pool: str | None = None

    def __post_init__(self) -> None:
        check_positive(self, "ranks", "cpus", "max_concurrent")
        if self.gpus < 0 or (self.gpus > 1 and self.gpus % 1):
            raise InputError(f"gpus must be a share of one, or a whole number; got {self.gpus:g}.", ("gpus",))
        self.request()

    def refuse(self, why: str, *unused: str) -> None:
        """Refuse those of the resources `unused` that are asked for, since they would be held and do nothing."""
        for key in unused:
            if getattr(self, key) != getattr(Resources, key):
                raise InputError(f"{why}, so '{key}' would not be used. Remove it.", ("resources", key))

    def check_one_process(self, what: str) -> None:
        """Refuse more than one process, with one GPU, can use."""
        self.refuse(f"{what} runs in one process, on as many cores as 'cpus' says", "ranks")
        if self.gpus > 1:
            raise InputError(f"{what} uses one GPU at most; got {self.gpus:g}.", ("resources", "gpus"))

    def request(self, expected_memory: float = 0) -> Request:
        limits: dict[str, Any] = {}
        for key, parse in (("memory", parse_bytes), ("timeout", parse_seconds)):
            try:
                limits[key] = None if getattr(self, key) is None else parse(getattr(self, key))
            except InputError as error:
                raise error.under(key) from None
        return Request(ranks=self.ranks, cpus=self.cpus, gpus=self.gpus, expected_memory=expected_memory, **limits)

    def limits(self, stage: str) -> dict[str, int]:
        return {f"stage {stage}": self.max_concurrent} if self.max_concurrent else {}


@dataclass(frozen=True, kw_only=True)
class TrainingResources(Resources):
    """For training. Several `workers` share each batch, and the rest is for each of them."""

    workers: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, "workers")

    def request(self, expected_memory: float = 0) -> Request:
        return replace(super().request(expected_memory), workers=self.workers)

    def limits(self, stage: str) -> dict[str, int]:
        """One team at a time."""
        return {f"stage {stage}": 1} if self.workers > 1 else super().limits(stage)
