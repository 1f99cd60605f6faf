"""The single writer of a group's small results, and of the indices of its bulky ones."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import update_coordinate
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, MAX_BYTES_AT_ONCE, PENDING
from neon_hpc.store.packed import PackedArray
from neon_hpc.store.shards import ShardPlace

FLUSH_SECONDS = 1.8

# From cases' numbers and their solved outputs, to the outputs that are arithmetic on those.
Derive = Callable[[Array, Mapping[str, Array]], Mapping[str, Array]]


@dataclass(frozen=True)
class Rows:
    """Cases that ended in the same way, and what is to be stored for them.

    Attributes:
        numbers: The numbers of the cases.
        values: A row for each case, by the name of the array.
        status: DONE or FAILED. With PENDING, `values` gives parameters to cases that had none.
        places: Where workers have stored each case's values, by the name of each array that is not in `values`.
    """

    numbers: Array
    values: Mapping[str, Array] = field(default_factory=dict)
    status: int = DONE
    places: Mapping[str, Sequence[ShardPlace]] = field(default_factory=dict)


def failed_rows(causes: Mapping[int, str]) -> Rows:
    """Make the rows of failed cases from their errors by case number. What UTF-8 cannot hold is replaced."""
    texts = np.array([cause.encode(errors="replace").decode() for cause in causes.values()], np.dtypes.StringDType())
    return Rows(np.array(list(causes)), {"error": texts}, FAILED)


def write_rows(group: Group, blocks: list[Rows], derive: Derive | None = None) -> None:
    """Store parameters first, then values, and the status last, so that a case shown as done is whole."""
    named = [block for block in blocks if block.status == PENDING]
    if named:
        for name in group.record["parameters"]:
            update_coordinate(group.path / name, _numbers(named), _values(named, name))
    finished = [_completed(group, block, derive) for block in blocks if block.status != PENDING]
    if finished:
        numbers = _numbers(finished)
        status = np.concatenate([np.full(len(block.numbers), block.status) for block in finished])
        _write_values(group, finished)
        group.arrays["status"].write(numbers, status)


def _completed(group: Group, block: Rows, derive: Derive | None) -> Rows:
    """Add the derived outputs to done rows, and NaN for optional ones: a done case needs a chunk in every array."""
    if block.status != DONE:
        return block
    values = dict(block.values)
    for name, variable in group.variables.items():
        if variable.optional and name not in values and name not in block.places:
            values[name] = variable.blank_rows(len(block.numbers))
    if derive:
        values = {**values, **derive(block.numbers, values)}
    return replace(block, values=values)


def _write_values(group: Group, blocks: list[Rows]) -> None:
    for name, array in group.arrays.items():
        with_values = [block for block in blocks if name in block.values]
        if with_values:
            array.write(_numbers(with_values), _values(with_values, name))
        if with_places := [block for block in blocks if name in block.places]:
            assert isinstance(array, PackedArray)
            array.enter(_numbers(with_places), [place for block in with_places for place in block.places[name]])


def _numbers(blocks: list[Rows]) -> Array:
    return np.concatenate([block.numbers for block in blocks])


def _values(blocks: list[Rows], name: str) -> Array:
    return np.concatenate([block.values[name] for block in blocks])


class Writer:
    """A queue of rows that a thread writes in the background, so that a slow disk keeps no worker waiting.

    Rows reach the disk in the order in which they were added. The error of a failed write is raised by a later call.

    Args:
        group: The group to write to, which must have no other writer.
        derive: Works out the outputs that are arithmetic on the others.
    """

    def __init__(self, group: Group, derive: Derive | None = None) -> None:
        self.group = group
        self._derive = derive
        self._waiting: list[Rows] = []
        self._waiting_bytes = 0
        self._thread = ThreadPoolExecutor(1, "store")
        self._writing: Future[None] | None = None
        self._last_start = 0.0

    def add(self, rows: Rows) -> None:
        """Queue rows. If too many wait, this blocks until the write in progress ends, and starts the next."""
        self._waiting.append(rows)
        self._waiting_bytes += sum(values.nbytes for values in rows.values.values())
        if self._waiting_bytes > MAX_BYTES_AT_ONCE:
            self._start_writing()

    def tick(self) -> None:
        """Start a write if none is in progress and the last began FLUSH_SECONDS ago. This never blocks."""
        if self._writing is None or self._writing.done():
            self._finish_writing()
            if time.monotonic() - self._last_start >= FLUSH_SECONDS:
                self._start_writing()

    def flush(self) -> None:
        """Wait until all rows that were added are on the disk."""
        self._start_writing()
        self._finish_writing()

    def close(self) -> None:
        """Flush, and end the thread."""
        try:
            self.flush()
        finally:
            self._thread.shutdown()

    def _finish_writing(self) -> None:
        writing = self._writing
        self._writing = None  # so that its error is raised only once
        if writing:
            writing.result()

    def _start_writing(self) -> None:
        self._finish_writing()
        if self._waiting:
            self._writing = self._thread.submit(write_rows, self.group, self._waiting, self._derive)
            self._waiting = []
            self._waiting_bytes = 0
            self._last_start = time.monotonic()
