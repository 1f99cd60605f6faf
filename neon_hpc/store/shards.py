"""The file that holds a bulky output of many cases: a shard, in the format of Zarr's codec `sharding_indexed`.

    index    for each case, the offset and length of its values, or two words of all ones while it has none
    stamp    random bytes, which tell this file from any other that had its name
    places   each starts on a page, and holds one case's values and their checksum

Many processes on many nodes write to a shard with no lock, as each byte has just one writer. The driver lengthens the
file, lends each new place to one worker, and enters the place in the index once it is filled. A place is never lent
again while its worker may live, even by a later run, which starts at the file's end. So a worker that was given up for
lost can only fill a place that nobody reads.

Zarr reads the index and the values in two steps, so values never move. The index has no checksum: a reader or a power
cut that met it half written would then lose all its cases. Without one, each entry stands for itself, and lies within
one cache line and one sector.

Nothing here imports Zarr, which a worker therefore does not need.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np

from neon_hpc.arrays import NOWHERE, Array
from neon_hpc.store.disk import replacing, write_file

CHECKSUM_BYTES = 4

_PAGE_BYTES = 4096
_STAMP_BYTES = 16
_ENTRY_BYTES = 16
_ENTRY_TYPE = "<i8"  # as a signed number, Zarr's word of all ones is -1, which is NOWHERE


class ShardPlace(NamedTuple):
    """Room for one case's values: the path of a shard, that file's stamp, and the offset in it."""

    file: str
    stamp: bytes
    offset: int


@dataclass(frozen=True)
class ShardFormat:
    """What all the shards of an array have in common, and what can be done with one.

    Attributes:
        dtype: The name of the values' NumPy type.
        shape: The shape of one case's values.
        slots: The number of entries in the index. A case's slot is its rank among the shard's cases.
        length: The bytes of one case, with its checksum.
    """

    dtype: str
    shape: tuple[int, ...]
    slots: int
    length: int

    def encode(self, values: Array) -> bytes:
        """Give one case's values as Zarr stores them."""
        return with_checksum(np.asarray(values, np.dtype(self.dtype).newbyteorder("<")).tobytes())

    def decode(self, content: bytes) -> Array:
        """Undo `encode`, without a look at the checksum."""
        values = memoryview(content)[:-CHECKSUM_BYTES]
        return np.frombuffer(values, np.dtype(self.dtype).newbyteorder("<")).reshape(self.shape)

    def offsets(self, descriptor: int) -> Array:
        """Give for each slot of an open shard where its values start, or NOWHERE if it has none that are whole."""
        offsets, lengths = self._entries(descriptor).T
        last_possible = os.fstat(descriptor).st_size - self.length
        is_whole = (lengths == self.length) & (offsets >= self._index_bytes) & (offsets <= last_possible)
        _, alike, counts = np.unique(offsets, return_inverse=True, return_counts=True)
        return np.where(is_whole & (counts[alike] == 1), offsets, NOWHERE)

    def create(self, file: Path) -> None:
        """Make a shard with no case."""
        write_file(file, self._head(np.full(self.slots, NOWHERE)))

    def lengthen(self, file: Path, count: int) -> list[ShardPlace]:
        """Add so many places at the end of a shard, and give them. They take no disk space until they are filled."""
        with _opened_to_write(file) as descriptor:
            first = _whole_pages(os.fstat(descriptor).st_size)
            offsets = range(first, first + count * self._stride, self._stride)
            os.ftruncate(descriptor, offsets[-1] + self.length)
            stamp = self._stamp(descriptor)
        name = str(file)
        return [ShardPlace(name, stamp, offset) for offset in offsets]

    def fill(self, first: ShardPlace, contents: Sequence[bytes]) -> bool:
        """Write encoded cases to places that follow each other, and tell whether their shard was still there."""
        try:
            with _opened_to_write(first.file) as descriptor:
                if self._stamp(descriptor) != first.stamp:
                    return False
                _write_at(descriptor, first.offset, bytes(self._stride - self.length).join(contents))
        except FileNotFoundError:
            return False
        return True

    def enter(self, slots: Array, places: Sequence[ShardPlace]) -> bool:
        """Enter filled places of one shard in its index. Tell False, and do nothing, if their values are not there."""
        with _opened_to_write(places[0].file) as descriptor:
            if {place.stamp for place in places} != {self._stamp(descriptor)}:
                return False
            if not self._is_filled(descriptor, places[-1].offset):
                return False
            entries = self._entries(descriptor).copy()
            entries[slots] = [(place.offset, self.length) for place in places]
            first = int(slots.min())
            _write_at(descriptor, first * _ENTRY_BYTES, entries[first : slots.max() + 1].tobytes())
        return True

    def erase(self, file: Path, slots: Array) -> None:
        """Take these slots out of a shard, if it has an entry for any. No worker may hold a place in it."""
        with file.open("rb") as opened:
            if (self._entries(opened.fileno())[slots] == NOWHERE).all():
                return
        self.renew(file, without=slots)

    def renew(self, file: Path, without: Array) -> None:
        """Replace a shard by a copy with a stamp of its own, which other groups do not share. An empty one goes."""
        with file.open("rb") as opened:
            offsets = self.offsets(opened.fileno())
        offsets[without] = NOWHERE
        if (offsets == NOWHERE).all():
            file.unlink()
            return
        with replacing(file) as draft:
            shutil.copyfile(file, draft)
            with draft.open("r+b") as opened_draft:
                has_room_for_stamp = offsets[offsets != NOWHERE].min() >= self._index_bytes + _STAMP_BYTES
                head = self._head(offsets)  # a shard that Zarr itself has written has no such room
                opened_draft.write(head if has_room_for_stamp else head[: self._index_bytes])

    @property
    def _index_bytes(self) -> int:
        return self.slots * _ENTRY_BYTES

    @property
    def _stride(self) -> int:
        return _whole_pages(self.length)

    def _head(self, offsets: Array) -> bytes:
        lengths = np.where(offsets == NOWHERE, NOWHERE, self.length)
        return np.stack([offsets, lengths], 1).astype(_ENTRY_TYPE).tobytes() + os.urandom(_STAMP_BYTES)

    def _entries(self, descriptor: int) -> Array:
        """Read the index. What is cut off from it reads as zeros, which are neither an empty entry nor a valid one."""
        content = read_at(descriptor, 0, self._index_bytes).ljust(self._index_bytes, b"\0")
        return np.frombuffer(content, _ENTRY_TYPE).reshape(self.slots, 2)

    def _stamp(self, descriptor: int) -> bytes:
        return read_at(descriptor, self._index_bytes, _STAMP_BYTES)

    def _is_filled(self, descriptor: int, offset: int) -> bool:
        """Tell whether a worker's write has arrived, which it does not where each node keeps its own copy of a file."""
        if any(read_at(descriptor, offset + self.length - CHECKSUM_BYTES, CHECKSUM_BYTES)):
            return True
        if hasattr(os, "posix_fadvise"):  # NFS may have answered from an earlier reading
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return passes_checksum(read_at(descriptor, offset, self.length))


@dataclass(frozen=True)
class Loan:
    """The places in which a worker is to store one output of a batch, by the numbers of its cases."""

    format: ShardFormat
    places: dict[int, ShardPlace]

    def store(self, number: int, values: object) -> bool:
        """Store a case's values, and tell whether that was possible. If not, they must go to the driver."""
        if not isinstance(values, np.ndarray) or values.shape != self.format.shape:
            return False
        if not np.can_cast(values.dtype, self.format.dtype):
            return False
        return self.format.fill(self.places[number], [self.format.encode(values)])


def with_checksum(content: bytes) -> bytes:
    """Give bytes with the CRC-32C with which Zarr ends a chunk."""
    return content + google_crc32c.value(content).to_bytes(CHECKSUM_BYTES, "little")


def passes_checksum(content: bytes) -> bool:
    """Check the CRC-32C with which Zarr ends a chunk. That takes far less time than to decode the chunk."""
    payload = content[:-CHECKSUM_BYTES]
    stored = int.from_bytes(content[-CHECKSUM_BYTES:], "little")
    return bool(payload) and google_crc32c.value(payload) == stored


def read_at(descriptor: int, offset: int, length: int) -> bytes:
    """Read so many bytes from an offset, or as many as there are. One call to the system gives at most 2 GB."""
    content = os.pread(descriptor, length, offset)
    while len(content) < length and (more := os.pread(descriptor, length - len(content), offset + len(content))):
        content += more
    return content


def _write_at(descriptor: int, offset: int, content: bytes) -> None:
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, memoryview(content)[written:], offset + written)


@contextmanager
def _opened_to_write(file: str | Path) -> Iterator[int]:
    """Open a shard so that a write is on the disk when it returns.

    That also keeps Linux's NFS client from widening a write to the cached bytes around it, which another node owns.
    """
    descriptor = os.open(file, os.O_RDWR | os.O_DSYNC)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _whole_pages(count: int) -> int:
    return -(-count // _PAGE_BYTES) * _PAGE_BYTES
