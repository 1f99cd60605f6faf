"""The Zarr arrays of a group: those of results, which are addressed by case number, and those of coordinates."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import zarr
from typing_extensions import override
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, ZstdCodec
from zarr.storage import LocalStore, MemoryStore, StorePath

from neon_hpc.arrays import Array
from neon_hpc.store.cases import Column
from neon_hpc.store.disk import METADATA, write_file
from neon_hpc.store.layout import NUMBERS_IN_A_CHUNK, Attributes, Chunks, Variable
from neon_hpc.store.plain_chunks import ZSTD_LEVEL, decoded, encoded, has_plain_chunks
from neon_hpc.store.records import RECORD
from neon_hpc.store.shards import CHECKSUM_BYTES, passes_checksum
from neon_hpc.store.synced import SyncedStore

if TYPE_CHECKING:
    from zarr.abc.store import Store
    from zarr.types import AnyArray

_CHUNK_FILES = "c.*"


class DamagedError(Exception):
    """Stored bytes are missing, cut short, or fail their checksum."""


class CaseArray(ABC):
    """One output of all the cases of a group. Its values go in and out as rows, one for each case.

    Attributes:
        path: The array's folder.
        metadata: The content of its Zarr metadata.
        variable: What each case holds.

    Raises:
        DamagedError: If the metadata cannot be understood.
    """

    def __init__(self, path: Path, metadata: bytes) -> None:
        self.path = path
        self.metadata = metadata
        self._outline = _parsed_metadata(metadata)
        self.variable = self._outline.variable

    @cached_property
    def chunks(self) -> Chunks:
        """How the cases are divided among the files."""
        return Chunks(self._outline.case_shape, self._outline.chunk_shape)

    def file(self, chunk: int) -> Path:
        """Give the path of a chunk's file, which exists only once the chunk has been written."""
        indices = [*self.chunks.place(chunk), *(0 for _ in self.variable.shape)]
        return self.path / ".".join(["c", *map(str, indices)])

    def is_empty(self) -> bool:
        """Tell whether no chunk has been written."""
        return not any(self.path.glob(_CHUNK_FILES))

    def blank(self, count: int) -> Array:
        """Give rows for so many cases that are not done."""
        return self.variable.blank_rows(count)

    @abstractmethod
    def read(self, numbers: Array) -> Array:
        """Give a row for each of these cases. One that was never written is blank."""

    @abstractmethod
    def write(self, numbers: Array, values: Array) -> None:
        """Store a row for each of these cases."""

    @abstractmethod
    def erase(self, numbers: Array) -> None:
        """Blank these cases, and delete what is damaged in their files."""

    @abstractmethod
    def are_whole(self, numbers: Array) -> Array:
        """Tell for each of these cases whether its values are on the disk in full."""

    @abstractmethod
    def stored_bytes(self, numbers: Array, last: int | None = None) -> list[bytes]:
        """Give each of these bulky cases as it is stored, which ends with its checksum, or only its `last` bytes."""


class ChunkedArray(CaseArray):
    """An array whose files are replaced whole. In format 1 a bulky output is one too, with a file for each case."""

    def read_chunk(self, chunk: int) -> Array:
        """Give a row for each case of a chunk. One that was never written is blank."""
        count = self.chunks.case_count(chunk)
        if not has_plain_chunks(self.variable):
            values = _read_selection(self._for_reading, self.chunks.selection(chunk))
            return values.reshape(count, *self.variable.shape)
        try:
            return decoded(self.file(chunk).read_bytes(), self.variable, math.prod(self.chunks.chunk_shape))[:count]
        except (FileNotFoundError, NotADirectoryError):
            read_metadata(self.path)  # which refuses an array that has been moved away
            return self.blank(count)
        except (ValueError, RuntimeError) as error:
            raise DamagedError(str(error)) from None

    def write_chunk(self, chunk: int, rows: Array) -> None:
        """Replace a chunk's file by one with these rows for all its cases."""
        if has_plain_chunks(self.variable):
            write_file(self.file(chunk), encoded(rows, self.variable, math.prod(self.chunks.chunk_shape)))
            return
        selection = self.chunks.selection(chunk)
        case_shape = [part.stop - part.start for part in selection]
        self._for_writing[selection] = rows.reshape(*case_shape, *self.variable.shape)

    def is_whole(self, chunk: int) -> bool:
        """Tell whether a chunk is on the disk in full: a bulky one by its size, and any other by its checksum."""
        try:
            if self.variable.is_bulky:
                return self.file(chunk).stat().st_size == self.variable.case_bytes + CHECKSUM_BYTES
            return passes_checksum(self.file(chunk).read_bytes())
        except FileNotFoundError:
            return False

    @override
    def are_whole(self, numbers: Array) -> Array:
        is_whole = np.zeros(len(numbers), bool)
        for chunk, in_list, _ in self.chunks.split(numbers):
            is_whole[in_list] = self.is_whole(chunk)
        return is_whole

    @override
    def stored_bytes(self, numbers: Array, last: int | None = None) -> list[bytes]:
        contents = []
        for number in numbers.tolist():
            with self.file(number).open("rb") as file:
                file.seek(-(last or self.variable.case_bytes + CHECKSUM_BYTES), os.SEEK_END)
                contents.append(file.read())
        return contents

    @override
    def read(self, numbers: Array) -> Array:
        rows = self.blank(len(numbers))
        for chunk, in_list, in_chunk in self.chunks.split(numbers):
            rows[in_list] = self.read_chunk(chunk)[in_chunk]
        return rows

    @override
    def write(self, numbers: Array, values: Array) -> None:
        for chunk, in_list, in_chunk in self.chunks.split(numbers):
            rows = self.read_chunk(chunk)
            rows[in_chunk] = values[in_list]
            self.write_chunk(chunk, rows)

    @override
    def erase(self, numbers: Array) -> None:
        for chunk, _, in_chunk in self.chunks.split(numbers):
            if not self.file(chunk).exists():
                continue
            if len(in_chunk) == self.chunks.case_count(chunk) or not self.is_whole(chunk):
                self.file(chunk).unlink()
                continue
            rows = self.read_chunk(chunk)
            blank = self.blank(len(in_chunk))
            if not np.array_equal(rows[in_chunk], blank, equal_nan=rows.dtype.kind in "fc"):
                rows[in_chunk] = blank
                self.write_chunk(chunk, rows)

    # Most arrays are only checked, so Zarr opens one when its values are first needed.
    @cached_property
    def _for_reading(self) -> "AnyArray":
        return _readable(self.path, self.metadata)

    @cached_property
    def _for_writing(self) -> "AnyArray":
        return _writable(self.path, self.metadata)


def create_array(path: Path, sizes: Mapping[str, int], variable: Variable, attributes: Attributes) -> None:
    """Make a blank array of results over the dimensions `sizes` of the cases, in place of any that is there."""
    case_shape = tuple(sizes.values())
    _create(
        path,
        variable,
        dims=(*sizes, *variable.dims),
        shape=case_shape + variable.shape,
        chunk_shape=Chunks.shape_for(case_shape, variable) + variable.shape,
        attributes={**attributes, RECORD: variable.to_json()},
    )


def coordinate_chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Give the shape of the chunks of a coordinate."""
    chunk_shape = (min(shape[0], NUMBERS_IN_A_CHUNK),) if len(shape) == 1 else shape
    return tuple(max(size, 1) for size in chunk_shape)


def write_coordinate(path: Path, column: Column, units: str | None) -> None:
    """Store the values of a parameter or of an axis, in place of any that are there."""
    values = column.values
    variable = Variable("str" if values.dtype.kind == "U" else values.dtype.name, units=units)
    chunk_shape = coordinate_chunk_shape(values.shape)
    array = _create(path, variable, dims=column.dims, shape=values.shape, chunk_shape=chunk_shape, attributes={})
    array[...] = values


def update_coordinate(path: Path, places: Array, values: Array) -> None:
    """Replace some of the values of a coordinate with one dimension."""
    _writable(path, read_metadata(path))[places] = values


def read_coordinate(path: Path) -> Column:
    """Read the values of a parameter or of an axis.

    Raises:
        DamagedError: If any of them is lost.
    """
    metadata = read_metadata(path)
    array = _readable(path, metadata)
    if sum(1 for _ in path.glob(_CHUNK_FILES)) < array.nchunks:
        raise DamagedError(f"{path} has lost its values.")
    values = _read_selection(array, ...)
    if values.dtype.kind in "TO":
        values = np.array(values.tolist())
    return Column(tuple(json.loads(metadata)["dimension_names"]), values)


def is_packed(metadata: bytes) -> bool:
    """Tell from an array's metadata whether its files are shards."""
    return _parsed_metadata(metadata).is_packed


class _ArrayMetadata(NamedTuple):
    variable: Variable
    case_shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    is_packed: bool


@lru_cache(maxsize=4096)
def _parsed_metadata(metadata: bytes) -> _ArrayMetadata:
    """Have Zarr check an array's metadata, and give what it says. A run looks into each group several times."""
    array = _opened(MemoryStore(), metadata)
    variable = Variable.from_json(json.loads(metadata)["attributes"][RECORD])
    case_dims = array.ndim - len(variable.shape)
    file_shape = array.shards or array.chunks
    return _ArrayMetadata(variable, array.shape[:case_dims], file_shape[:case_dims], array.shards is not None)


def _create(
    path: Path,
    variable: Variable,
    *,
    dims: tuple[str, ...],
    shape: tuple[int, ...],
    chunk_shape: tuple[int, ...],
    attributes: Attributes,
) -> "AnyArray":
    if variable.units:
        attributes = {**attributes, "units": variable.units}
    return zarr.create_array(
        SyncedStore(path),
        shape=shape,
        chunks=tuple(max(size, 1) for size in chunk_shape),
        dtype=str if variable.dtype == "str" else variable.dtype,
        fill_value=variable.blank if variable.dtype in ("str", "float32", "float64", "complex128") else 0,
        serializer=_sharding(variable, len(shape)) if variable.is_bulky else "auto",
        compressors=None if variable.is_bulky else (ZstdCodec(level=ZSTD_LEVEL), Crc32cCodec()),
        dimension_names=dims,
        attributes=dict(attributes),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def _sharding(variable: Variable, dimensions: int) -> ShardingCodec:
    """Describe the files of shards.py to Zarr. Bulky results hardly compress, and their raw size is known ahead."""
    return ShardingCodec(
        chunk_shape=(1,) * (dimensions - len(variable.shape)) + variable.shape,
        codecs=(BytesCodec(endian="little"), Crc32cCodec()),
        index_codecs=(BytesCodec(endian="little"),),
        index_location="start",
    )


def read_metadata(path: Path) -> bytes:
    """Give the content of the metadata of the array in a folder."""
    try:
        return (path / METADATA).read_bytes()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DamagedError(f"{path}: {error}") from None


def _opened(store: "Store", metadata: bytes) -> "AnyArray":
    try:
        return zarr.Array.from_dict(StorePath(store), json.loads(metadata))
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"An array's metadata cannot be read: {error}") from None


def _readable(path: Path, metadata: bytes) -> "AnyArray":
    """Open an array for reading only. A writable store would make its folder anew once its group has been moved."""
    return _opened(LocalStore(path, read_only=True), metadata)


def _writable(path: Path, metadata: bytes) -> "AnyArray":
    """Open an array so that even blank chunks are written, since a missing chunk means a lost one."""
    return _opened(SyncedStore(path), metadata).with_config({"write_empty_chunks": True})


def _read_selection(array: "AnyArray", selection: tuple[slice, ...] | EllipsisType) -> Array:
    try:
        return np.asarray(array[selection])
    except (ValueError, RuntimeError, IndexError, FileNotFoundError) as error:
        raise DamagedError(str(error)) from None
