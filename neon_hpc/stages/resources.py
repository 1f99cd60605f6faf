"""What a campaign file can ask for under a stage's `resources`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive
from neon_hpc.runtime.resources import Request, parse_bytes, parse_seconds


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What each worker of a stage gets. None of it counts in the identity of the results.

    Attributes:
        ranks: The MPI ranks that take each case together.
        cpus: The cores for each rank.
        gpus: The GPUs for the worker, which may be a share of one.
        memory: The most that a case may take, with its unit, as in '4 GB'.
        timeout: The longest that a case may take, in seconds or as in '10 min'.
        max_concurrent: The most workers that run at once.
        pool: The site's pool of nodes that the stage runs in.
    """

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
        """Refuse more than one process with one GPU can use. `what` names that process in the message."""
        self.refuse(f"{what} runs in one process, on as many cores as 'cpus' says", "ranks")
        if self.gpus > 1:
            raise InputError(f"{what} uses one GPU at most; got {self.gpus:g}.", ("resources", "gpus"))

    def request(self, expected_memory: float = 0) -> Request:
        """Give what the runtime is asked for. `expected_memory`, in bytes, counts where `memory` is not set."""
        return Request(
            ranks=self.ranks,
            cpus=self.cpus,
            gpus=self.gpus,
            memory=self._parsed("memory", parse_bytes),
            timeout=self._parsed("timeout", parse_seconds),
            expected_memory=expected_memory,
        )

    def limits(self, stage: str) -> dict[str, int]:
        """Give the cap on the workers of the stage with this name, in the form of `Work.limits`."""
        return {f"stage {stage}": self.max_concurrent} if self.max_concurrent else {}

    def _parsed(self, key: str, parse: Callable[[object], float]) -> float | None:
        typed = getattr(self, key)
        try:
            return None if typed is None else parse(typed)
        except InputError as error:
            raise error.under(key) from None


@dataclass(frozen=True, kw_only=True)
class TrainingResources(Resources):
    """The resources of a training.

    Attributes:
        workers: The Ray Train workers that share each batch. The other settings are for each of them.
    """

    workers: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, "workers")

    @override
    def request(self, expected_memory: float = 0) -> Request:
        return replace(super().request(expected_memory), workers=self.workers)

    @override
    def limits(self, stage: str) -> dict[str, int]:
        """Allow one Ray Train run at a time."""
        return {f"stage {stage}": 1} if self.workers > 1 else super().limits(stage)
