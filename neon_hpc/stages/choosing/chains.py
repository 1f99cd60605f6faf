"""Chains of jobs and solves, each at its own pace. A chain is a generator in the driver, so waiting holds no core."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, Task
from neon_hpc.runtime.work import Work
from neon_hpc.stages.choosing.on_demand import OnDemandSweep
from neon_hpc.stages.task import Destination
from neon_hpc.store.group import Group
from neon_hpc.store.layout import PENDING
from neon_hpc.store.writer import Rows, Writer, failed_rows

EARLIER_FAILURE = "An earlier round failed."


@dataclass(frozen=True)
class AskWorker:
    """For the stage's own task, on behalf of a case. Its answer is what the task gives, with its `seconds`."""

    number: int
    data: Any = None


@dataclass(frozen=True)
class AskSolver:
    """Its answer is the outputs of each row."""

    rows: Mapping[str, Array]


@dataclass(frozen=True)
class Done:
    """Values may be shorter along their first axis than the store's. What is left out stays blank."""

    number: int
    values: Mapping[str, Any]


Chain = Generator[AskWorker | AskSolver | Done, Any, None]


class Chains(Work):
    """Each chain comes with the numbers of its cases. If a job fails, so do those that it has not finished."""

    def __init__(
        self,
        group: Group,
        task: Task[Any],
        request: Request,
        limits: Mapping[str, int],
        ledger: OnDemandSweep,
        chains: Iterable[tuple[Array, Chain]],
    ) -> None:
        super().__init__(group.path.name, pickle.dumps(task), request, np.zeros(0, int), limits)
        group.make_room_for_files()
        ledger.dependent_groups.append(group)
        self.queues = ledger.queues = [ledger, self]
        self._group, self._ledger, self._writer = group, ledger, Writer(group)
        self._destination = Destination(str(group.path), group.record["id"], {})
        self._is_pending = group.status(verify=False) == PENDING
        self._cases_of = {chain: numbers for numbers, chain in chains}
        self._jobs: dict[int, tuple[Chain, AskWorker]] = {}
        self._ready = deque[tuple[Chain, Any]]((chain, None) for chain in self._cases_of)
        self._is_advancing = False
        self._advance()

    @property
    def cases_left(self) -> int:
        return int(self._is_pending.sum())

    @property
    def other_groups(self) -> dict[str, int]:
        return {self._ledger.name: self._ledger.computed}

    def batch(self, numbers: Array, seconds: float) -> Assignment:
        (number,) = numbers.tolist()
        context = self._destination, self._jobs[number][1].data
        return Assignment(numbers, self._group.cases.take(numbers), seconds, context)

    def record(self, results: CaseResults) -> None:
        values = {name: own[0] for name, own in results.values.items() if own is not None}
        self._resume(self._jobs.pop(int(results.numbers[0]))[0])(values | {"seconds": results.seconds[0]})

    def record_failures(self, causes: Mapping[int, str]) -> None:
        for number, cause in causes.items():
            self._fail(self._jobs.pop(number)[0], cause)

    def save(self) -> None:
        self._ledger.save()
        self._writer.tick()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._writer.close)
            self._ledger.close()

    def _resume(self, chain: Chain) -> Callable[[Any], None]:
        def resume(answer: Any) -> None:
            self._ready.append((chain, answer))
            self._advance()

        return resume

    def _advance(self) -> None:
        """A loop and not a recursion, as a resumed chain may be answered at once for thousands of rounds."""
        if self._is_advancing:
            return
        self._is_advancing = True
        while self._ready:
            chain, answer = self._ready.popleft()
            try:
                step = chain.send(answer)
            except StopIteration:
                self._fail(chain, EARLIER_FAILURE)  # only if it has left cases pending
                continue
            except SolveError as error:
                self._fail(chain, str(error))
                continue
            if isinstance(step, AskWorker):
                self._jobs[step.number] = chain, step
                self.enqueue(np.array([step.number]))
            elif isinstance(step, AskSolver):
                self._ledger.ask(step.rows, self._resume(chain))
            else:
                self._store(step)
                self._ready.append((chain, None))
        self._is_advancing = False

    def _store(self, done: Done) -> None:
        rows = {name: array.blank(1) for name, array in self._group.arrays.items() if name not in ("status", "error")}
        for name, values in done.values.items():
            rows[name][(0, slice(len(values))) if np.ndim(values) else 0] = values
        self._writer.add(Rows(np.array([done.number]), rows))
        self._is_pending[done.number] = False

    def _fail(self, chain: Chain, cause: str) -> None:
        left = self._cases_of[chain][self._is_pending[self._cases_of[chain]]]
        if len(left):
            later = dict.fromkeys(left[1:].tolist(), EARLIER_FAILURE)
            self._writer.add(failed_rows({int(left[0]): cause} | later))
        self._is_pending[left], self.failed = False, self.failed + len(left)
