"""Chains of tasks and solves, each at its own pace. A chain is a generator in the driver, so waiting holds no core."""

import pickle
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import SolveError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment, CaseResults, Task
from neon_hpc.runtime.work import Work
from neon_hpc.stages.choosing.on_demand import OnDemandSweep
from neon_hpc.stages.task import Destination
from neon_hpc.store.group import Group
from neon_hpc.store.layout import PENDING
from neon_hpc.store.writer import Rows, Writer, failed_rows

Asked = TypeVar("Asked")  # what a stage's chains ask of its workers

EARLIER_FAILURE = "An earlier round failed."


@dataclass(frozen=True)
class AskWorker:
    """Have the stage's task serve a `request` for the case `number`. The answer is its results, with its `seconds`."""

    number: int
    request: object


@dataclass(frozen=True)
class AskSolver:
    """Have these rows solved. The answer is a column for each output, with NaN where a solve failed."""

    rows: Mapping[str, Array]


@dataclass(frozen=True)
class Done:
    """Store the case `number`. Its `values` may be shorter along their first axis than the store's, or be left out."""

    number: int
    values: Values


# A chain yields what it needs, and is sent the answer. It may raise `SolveError`, which fails its pending cases.
Chain = Generator[AskWorker | AskSolver | Done, Values, None]


class Chains(Work):
    """The work of a stage that chooses its solves: the requests of its chains, beside the queue of those solves.

    If a request fails, so do all the cases that its chain has not finished.

    Args:
        group: The stage's group.
        task: What a worker does with a request.
        request: What such a worker needs.
        limits: The caps on the number of those workers.
        solves: The sweep that answers `AskSolver`.
        chains: The numbers of each chain's cases, with the chain.
    """

    def __init__(
        self,
        group: Group,
        task: Task[tuple[Destination, Asked]],
        request: Request,
        limits: Mapping[str, int],
        solves: OnDemandSweep,
        chains: Iterable[tuple[Array, Chain]],
    ) -> None:
        super().__init__(group.path.name, pickle.dumps(task), request, np.zeros(0, int), limits)
        group.make_room_for_files()
        solves.dependent_groups.append(group)
        self.queues = solves.queues = [solves, self]
        self._group = group
        self._solves = solves
        self._writer = Writer(group)
        self._destination = Destination(str(group.path), group.record["id"], {})
        self._is_pending = group.status(verify=False) == PENDING
        self._cases_of = {chain: numbers for numbers, chain in chains}
        self._waiting_for_worker: dict[int, tuple[Chain, object]] = {}  # with the request, by the case's number
        self._ready = deque[tuple[Chain, Values | None]]((chain, None) for chain in self._cases_of)
        self._is_advancing = False
        self._advance()

    @property
    @override
    def cases_left(self) -> int:
        return int(self._is_pending.sum())

    @property
    @override
    def other_groups(self) -> dict[str, int]:
        return {self._solves.name: self._solves.computed}

    @override
    def batch(self, numbers: Array, seconds: float) -> Assignment:
        _, request = self._waiting_for_worker[numbers.item()]
        return Assignment(numbers, self._group.cases.take(numbers), seconds, (self._destination, request))

    @override
    def record(self, results: CaseResults) -> None:
        chain, _ = self._waiting_for_worker.pop(results.numbers.item())
        answer = {name: column[0] for name, column in results.values.items() if column is not None}
        self._resume(chain, answer | {"seconds": results.seconds[0]})

    @override
    def record_failures(self, causes: Mapping[int, str]) -> None:
        for number, cause in causes.items():
            chain, _ = self._waiting_for_worker.pop(number)
            self._fail(chain, cause)

    @override
    def save(self) -> None:
        self._solves.save()
        self._writer.tick()

    @override
    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._writer.close)
            self._solves.close()

    def _resume(self, chain: Chain, answer: Values) -> None:
        self._ready.append((chain, answer))
        self._advance()

    def _advance(self) -> None:
        """Run all ready chains in a loop. A recursion would not do: one may be answered at once thousands of times."""
        if self._is_advancing:
            return
        self._is_advancing = True
        while self._ready:
            chain, answer = self._ready.popleft()
            try:
                need = next(chain) if answer is None else chain.send(answer)
            except StopIteration:
                self._fail(chain, EARLIER_FAILURE)  # only if it has left cases pending
            except SolveError as error:
                self._fail(chain, str(error))
            else:
                self._serve(chain, need)
        self._is_advancing = False

    def _serve(self, chain: Chain, need: AskWorker | AskSolver | Done) -> None:
        if isinstance(need, AskWorker):
            self._waiting_for_worker[need.number] = (chain, need.request)
            self.enqueue(np.array([need.number]))
        elif isinstance(need, AskSolver):
            self._solves.ask(need.rows, partial(self._resume, chain))
        else:
            self._store(need)
            self._ready.append((chain, None))

    def _store(self, done: Done) -> None:
        row = {name: array.blank(1) for name, array in self._group.arrays.items() if name not in ("status", "error")}
        for name, values in done.values.items():
            if np.ndim(values):
                row[name][0, : len(values)] = values
            else:
                row[name][0] = values
        self._writer.add(Rows(np.array([done.number]), row))
        self._is_pending[done.number] = False

    def _fail(self, chain: Chain, cause: str) -> None:
        numbers = self._cases_of[chain]
        pending = numbers[self._is_pending[numbers]].tolist()
        if pending:
            self._writer.add(failed_rows({pending[0]: cause} | dict.fromkeys(pending[1:], EARLIER_FAILURE)))
            self._is_pending[pending] = False
            self.failed += len(pending)
