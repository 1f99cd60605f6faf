"""What passes between the driver, an actor, and the processes that do the actor's work."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute

Context = TypeVar("Context")


class Task(ABC, Generic[Context]):
    """What a worker does with each case. The driver pickles it, and every rank of a worker runs a copy.

    An error that `run` raises fails that case alone. Raising `RunError`, or finding a full disk, stops the run.

    Attributes:
        cases_at_once: With more than 1, `run_together` is given up to so many cases.
        runs_user_code: Whether it imports a user's code. No other task gets a process that has done so.
    """

    cases_at_once: int = 1
    runs_user_code: bool = False

    def start(self, compute: Compute) -> None:
        """Prepare for the first case, on these ranks and this device."""

    @abstractmethod
    def run(self, number: int, case: Values, context: Context) -> Values:
        """Compute one case.

        Args:
            number: The case's place in its group.
            case: Its parameters by name.
            context: What the stage's `Work` sent with the case.

        Returns:
            Numbers or arrays by name, with None for one that is stored already. Only rank 0's answer counts.
        """

    def run_together(self, numbers: list[int], cases: list[Values], context: Context) -> list[Values]:
        """Give what `run` gives for each of these cases. After any error, they are run again one by one."""
        return [self.run(number, case, context) for number, case in zip(numbers, cases, strict=True)]

    def in_effect(self) -> AbstractContextManager[object]:
        """Give a context that holds what the task changes in its process, such as the working folder.

        It is entered around `start` and around every stretch of cases, and leaves the process as it was.
        """
        return nullcontext()

    def stop(self) -> None:
        """Let go of what `start` took, after the last case. The process may live on."""


@dataclass(frozen=True)
class TaskOrder:
    """Tells a gang to start a task.

    Attributes:
        task: The pickled `Task`.
        device: The torch device that it is to compute on.
        may_fork: Whether a task that runs a user's code may do so in a copy of the gang's process.
    """

    task: bytes
    device: str
    may_fork: bool


@dataclass(frozen=True)
class Assignment:
    """A batch of cases, on its way to a worker.

    Attributes:
        numbers: The cases' places in their group.
        parameters: A column for each parameter, with a row for each case.
        seconds: After so long the worker starts no further case, and hands the rest back.
        context: What the task is given with each case.
        most_at_once: A cap on the task's `cases_at_once`, or None.
    """

    numbers: Array
    parameters: dict[str, Array]
    seconds: float
    context: object = None
    most_at_once: int | None = None


@dataclass(frozen=True)
class CaseResults:
    """The results of cases whose outputs have the same names, types and shapes.

    Attributes:
        numbers: The cases' places in their group.
        values: A column for each output, with a row for each case, or None for one that the worker has stored.
        seconds: The time that each case took.
    """

    numbers: Array
    values: dict[str, Array | None]
    seconds: Array


@dataclass
class WorkerReport:
    """What became of the first open cases of a batch.

    Attributes:
        answered: How many of the open cases have a result or a failure here.
        results: Those that succeeded.
        failures: Why each of the others failed, by its number.
        busy: Whether the worker goes on with the rest. If not, it hands them back.
        crash: Why the process died in the next case, if it did.
        cut_short: How many of the next cases were in one call of `run_together` that crashed or passed a limit.
        fatal: Why the whole run must stop, if it must.
        seconds: The time that the worker spent on this report's cases.
        output: What the task printed meanwhile.
        cases_at_once: The attribute of that name of the worker's task.
    """

    answered: int = 0
    results: list[CaseResults] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)
    busy: bool = False
    crash: str | None = None
    cut_short: int = 0
    fatal: str | None = None
    seconds: float = 0.0
    output: str = ""
    cases_at_once: int = 1
