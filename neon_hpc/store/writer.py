"""The single writer of a group's small results."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, PENDING

FLUSH_SECONDS = 1.8
MAX_WAITING_BYTES = 64_000_000

# From cases' numbers and their solved outputs, to the outputs that are arithmetic on those.
Derive = Callable[[Array, Mapping[str, Array]], Mapping[str, Array]]


@dataclass(frozen=True)
class Rows:
    """Finished cases, with a row for each in `values`. Bulky values that are already stored are left out.

    Pending rows give parameters to cases that had none.
    """

    numbers: Array
    values: Mapping[str, Array] = field(default_factory=dict)
    status: int = DONE


def failed_rows(causes: Mapping[int, str]) -> Rows:
    texts = np.array([cause.encode(errors="replace").decode() for cause in causes.values()], np.dtypes.StringDType())
    return Rows(np.array(list(causes)), {"error": texts}, FAILED)


def write_rows(group: Group, blocks: list[Rows], derive: Derive | None = None) -> None:
    """Values first and status last, so that a case shown as done is whole."""
    if named := [block for block in blocks if block.status == PENDING]:
        for name, parameter in group.parameter_arrays.items():
            parameter[np.concatenate([b.numbers for b in named])] = np.concatenate([b.values[name] for b in named])
    if not (blocks := [block for block in blocks if block.status != PENDING]):
        return
    blocks = [_with_optional_values(group, block) if block.status == DONE else block for block in blocks]
    if derive:
        blocks = [
            Rows(b.numbers, {**b.values, **derive(b.numbers, b.values)}) if b.status == DONE else b for b in blocks
        ]
    failed = np.concatenate([np.zeros(0, int), *(block.numbers for block in blocks if block.status == FAILED)])
    for name, array in group.arrays.items():
        if having := [block for block in blocks if name in block.values]:
            array.write(np.concatenate([b.numbers for b in having]), np.concatenate([b.values[name] for b in having]))
        if array.variable.is_bulky:
            array.erase(failed)
    statuses = np.concatenate([np.full(len(block.numbers), block.status) for block in blocks])
    group.arrays["status"].write(np.concatenate([block.numbers for block in blocks]), statuses)


def _with_optional_values(group: Group, block: Rows) -> Rows:
    """A done case needs a chunk in every array, so what it lacks is written as NaN."""
    blanks = {
        name: variable.blank_rows(len(block.numbers))
        for name, variable in group.variables.items()
        if variable.optional and not variable.is_bulky and name not in block.values
    }
    return Rows(block.numbers, {**block.values, **blanks})


class Writer:
    """Writes in the background, so that a slow disk keeps no worker waiting."""

    def __init__(self, group: Group, derive: Derive | None = None) -> None:
        self.group, self._derive = group, derive
        self._waiting: list[Rows] = []
        self._waiting_bytes = 0
        self._thread = ThreadPoolExecutor(1, "store")
        self._writing: Future[None] | None = None
        self._last = 0.0

    def add(self, rows: Rows) -> None:
        self._waiting.append(rows)
        self._waiting_bytes += sum(values.nbytes for values in rows.values.values())
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._begin()

    def tick(self) -> None:
        if self._writing is None or self._writing.done():
            self._wait()
            if time.monotonic() - self._last >= FLUSH_SECONDS:
                self._begin()

    def flush(self) -> None:
        self._begin()
        self._wait()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._thread.shutdown()

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _begin(self) -> None:
        self._wait()
        if self._waiting:
            self._writing = self._thread.submit(write_rows, self.group, self._waiting, self._derive)
            self._waiting, self._waiting_bytes, self._last = [], 0, time.monotonic()
