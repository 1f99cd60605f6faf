"""A bulky output, whose cases are packed into shards. Each of its chunks is one shard."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import NOWHERE, Array
from neon_hpc.errors import RunError
from neon_hpc.store.arrays import CaseArray, ChunkedArray, DamagedError, is_packed, read_metadata
from neon_hpc.store.disk import Share, has_another_name, sync
from neon_hpc.store.layout import MAX_BYTES_AT_ONCE
from neon_hpc.store.shards import CHECKSUM_BYTES, Loan, ShardFormat, ShardPlace, passes_checksum, read_at

# A shard is lengthened in so many steps. More would cost the driver time, and fewer leave larger gaps after a kill.
GROWTH_STEPS = 8


def open_array(path: Path) -> CaseArray:
    """Open an output's array, whether it is packed or not.

    Raises:
        DamagedError: If its metadata cannot be read.
    """
    metadata = read_metadata(path)
    return PackedArray(path, metadata) if is_packed(metadata) else ChunkedArray(path, metadata)


@dataclass
class _OpenShard:
    """A shard that this run adds to.

    Attributes:
        unplaced: How many of its cases have neither values nor a place that was made for them.
        free: The places that no worker holds.
    """

    unplaced: int
    free: list[ShardPlace] = field(default_factory=list)


class PackedArray(CaseArray):
    """A bulky output. While a stage runs, one such object lends its places and keeps its indices."""

    def __init__(self, path: Path, metadata: bytes) -> None:
        super().__init__(path, metadata)
        slots = int(np.prod(self.chunks.chunk_shape))
        length = self.variable.case_bytes + CHECKSUM_BYTES
        self.format = ShardFormat(self.variable.dtype, self.variable.shape, slots, length)
        self._open_shards: dict[int, _OpenShard] = {}
        self._lengthening = threading.Lock()  # the run lends places while its writer stores other cases

    @override
    def are_whole(self, numbers: Array) -> Array:
        is_whole = np.zeros(len(numbers), bool)
        for chunk, in_list, slots in self.chunks.split(numbers):
            is_whole[in_list] = self._offsets(chunk)[slots] != NOWHERE
        return is_whole

    @override
    def stored_bytes(self, numbers: Array, last: int | None = None) -> list[bytes]:
        contents = dict(self._contents(numbers, last or self.format.length))
        if len(contents) < len(numbers):
            raise DamagedError(f"{self.path} has lost some of its values.")
        return [contents[row] for row in range(len(numbers))]

    @override
    def read(self, numbers: Array) -> Array:
        rows = self.blank(len(numbers))
        for row, content in self._contents(numbers, self.format.length):
            if not passes_checksum(content):
                raise DamagedError(f"Case {numbers[row]} of {self.path} fails its checksum.")
            rows[row] = self.format.decode(content)
        return rows

    @override
    def write(self, numbers: Array, values: Array) -> None:
        self._write_encoded(numbers, list(map(self.format.encode, values)))

    @override
    def erase(self, numbers: Array) -> None:
        for chunk, _, slots in self.chunks.split(numbers):
            with suppress(FileNotFoundError):
                self.format.erase(self.file(chunk), slots)
            self._open_shards.pop(chunk, None)

    def lend(self, numbers: Array) -> Loan:
        """Give each of these cases a place that nobody else may write to."""
        places: dict[int, ShardPlace] = {}
        for chunk, in_list, _ in self.chunks.split(numbers):
            with self._lengthening:
                shard = self._open_shard(chunk)
                lacking = len(in_list) - len(shard.free)
                if lacking > 0:
                    ahead = min(self.format.slots // GROWTH_STEPS, shard.unplaced)
                    shard.free += self._new_places(chunk, max(lacking, ahead))
                places.update(zip(numbers[in_list].tolist(), shard.free, strict=False))
                del shard.free[: len(in_list)]
        return Loan(self.format, places)

    def take_back(self, places: Mapping[int, ShardPlace]) -> None:
        """Free the places that were lent for some cases. Their worker must be known to have done with them."""
        with self._lengthening:
            for chunk, in_list, _ in self.chunks.split(np.array(list(places))):
                self._open_shards[chunk].free += _picked(list(places.values()), in_list)

    def enter(self, numbers: Array, places: Sequence[ShardPlace]) -> None:
        """Make the values that lie in these places those of these cases.

        Raises:
            RunError: If they are not there.
        """
        for chunk, in_list, slots in self.chunks.split(numbers):
            if not self.format.enter(slots, _picked(places, in_list)):
                raise RunError(
                    f"{self.file(chunk)} lacks what a worker has written to it. Either it was replaced during the run, "
                    "or its file system does not let several nodes write to one file, as a mounted bucket does not."
                )

    def take_over(
        self, numbers: Array, source: CaseArray, source_numbers: Array, is_settled: Array, share: Share
    ) -> None:
        """Store cases that another array holds in the same bytes. A shard that can stay as it is gets a second name.

        Args:
            numbers: The cases here.
            source: The array that holds them.
            source_numbers: Their numbers there.
            is_settled: For each case of the source, whether it is done or has failed.
            share: Gives a file its second name.
        """
        block_size = max(MAX_BYTES_AT_ONCE // self.format.length, 1)
        for chunk, in_list, slots in self.chunks.split(numbers):
            same = self._same_shard_in(source, source_numbers[in_list], slots, is_settled)
            if same and not self.file(chunk).exists():
                share(same, self.file(chunk))
                continue
            for first in range(0, len(in_list), block_size):
                block = in_list[first : first + block_size]
                self._write_encoded(numbers[block], source.stored_bytes(source_numbers[block]))
        sync(self.path)

    def _same_shard_in(self, source: CaseArray, numbers: Array, slots: Array, is_settled: Array) -> Path | None:
        """Find a shard that has these of its array's cases in these slots, and no others, and that no run adds to."""
        if not isinstance(source, PackedArray) or source.format != self.format:
            return None
        chunk, in_list, source_slots = next(source.chunks.split(numbers))
        if len(in_list) < len(numbers) or not np.array_equal(source_slots, slots):
            return None
        has_others = np.count_nonzero(source._offsets(chunk) != NOWHERE) != len(slots)
        return None if has_others or not is_settled[source.chunks.cases(chunk)].all() else source.file(chunk)

    def _offsets(self, chunk: int) -> Array:
        try:
            with self.file(chunk).open("rb") as file:
                return self.format.offsets(file.fileno())
        except FileNotFoundError:
            return np.full(self.format.slots, NOWHERE)

    def _contents(self, numbers: Array, last: int) -> Iterator[tuple[int, bytes]]:
        """Give the `last` bytes of each of these cases that has values, after its position in the list."""
        for chunk, in_list, slots in self.chunks.split(numbers):
            with suppress(FileNotFoundError), self.file(chunk).open("rb") as file:
                offsets = self.format.offsets(file.fileno())[slots]
                for row, offset in zip(in_list.tolist(), offsets.tolist(), strict=True):
                    if offset != NOWHERE:
                        yield row, read_at(file.fileno(), offset + self.format.length - last, last)
        if not self.path.is_dir():
            raise DamagedError(f"{self.path} was moved while it was read.")

    def _write_encoded(self, numbers: Array, contents: list[bytes]) -> None:
        for chunk, in_list, _ in self.chunks.split(numbers):
            with self._lengthening:
                places = self._new_places(chunk, len(in_list))
            self.format.fill(places[0], _picked(contents, in_list))
            self.enter(numbers[in_list], places)

    def _new_places(self, chunk: int, count: int) -> list[ShardPlace]:
        self._open_shard(chunk).unplaced -= count
        return self.format.lengthen(self.file(chunk), count)

    def _open_shard(self, chunk: int) -> _OpenShard:
        """Get a shard ready to be added to. One that another group, or a backup, holds too is copied first."""
        if chunk not in self._open_shards:
            file = self.file(chunk)
            if file.exists() and has_another_name(file):
                self.format.renew(file, without=np.zeros(0, int))
            if not file.exists():
                self.format.create(file)
            stored = np.count_nonzero(self._offsets(chunk) != NOWHERE)
            self._open_shards[chunk] = _OpenShard(unplaced=self.chunks.case_count(chunk) - int(stored))
        return self._open_shards[chunk]


Item = TypeVar("Item")


def _picked(items: Sequence[Item], positions: Array) -> list[Item]:
    return [items[position] for position in positions.tolist()]
