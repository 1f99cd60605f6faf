"""What passes between the driver, an actor, and the processes that do the actor's work."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from neon_hpc.arrays import Array


class Task(Protocol):
    """Pickled by the driver and run by every rank of a gang.

    Raising `RunError` or finding a full disk stops the run.
    """

    def start(self, comm: Any) -> None:
        """`comm` is an mpi4py communicator, or None for a single process."""

    def run(self, number: int, case: dict[str, Any], context: Any) -> dict[str, Any]:
        """Numbers or arrays by name, and None for one that it has stored itself. Only rank 0's answer counts."""


@dataclass(frozen=True)
class Batch:
    """A gang starts no further case of a batch after `seconds`."""

    numbers: Array
    parameters: dict[str, Array]
    seconds: float
    context: Any = None


@dataclass(frozen=True)
class Results:
    """Cases whose results have the same names, types and shapes."""

    numbers: Array
    values: dict[str, Array | None]
    seconds: Array


@dataclass
class Report:
    """What became of the first `answered` of a batch's open cases.

    `crash` says why the next case's process died. Unless the gang is `busy`, the others were not started.
    """

    answered: int = 0
    results: list[Results] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)
    busy: bool = False
    crash: str | None = None
    fatal: str | None = None
    seconds: float = 0.0
    output: str = ""
