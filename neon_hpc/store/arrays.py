"""The Zarr arrays of a group: those of results, which are addressed by case number, and those of coordinates."""

import json
import os
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, NamedTuple

import google_crc32c
import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import LocalStore, MemoryStore, StorePath

from neon_hpc.arrays import Array
from neon_hpc.store.cases import Column
from neon_hpc.store.disk import METADATA, Share
from neon_hpc.store.layout import NUMBERS_IN_A_CHUNK, Attributes, Chunks, Variable
from neon_hpc.store.records import RECORD
from neon_hpc.store.synced import SyncedStore

if TYPE_CHECKING:
    from zarr.abc.store import Store
    from zarr.types import AnyArray

_CHECKSUM_BYTES = 4
_CHUNK_FILES = "c.*"


class DamagedError(Exception):
    """Stored bytes are missing, cut short, or fail their checksum."""


class CaseArray:
    """One output of all the cases of a group. Its values go in and out as rows, one for each case.

    Attributes:
        path: The array's folder.
        variable: What each case holds.

    Raises:
        DamagedError: If the array's metadata cannot be read.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._metadata = _read_metadata(path)
        self._outline = _parsed_metadata(self._metadata)
        self.variable = self._outline.variable

    @classmethod
    def create(cls, path: Path, sizes: Mapping[str, int], variable: Variable, attributes: Attributes) -> "CaseArray":
        """Make a blank array over the dimensions `sizes` of the cases, in place of any that is there."""
        case_shape = tuple(sizes.values())
        _create(
            path,
            variable,
            dims=(*sizes, *variable.dims),
            shape=case_shape + variable.shape,
            chunk_shape=Chunks.shape_for(case_shape, variable) + variable.shape,
            attributes={**attributes, RECORD: variable.to_json()},
        )
        return cls(path)

    @cached_property
    def chunks(self) -> Chunks:
        """How the cases are divided among the files. A bulky case is the chunk with its own number."""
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

    def read_chunk(self, chunk: int) -> Array:
        """Give a row for each case of a chunk. One that was never written is blank."""
        values = _read_selection(self._for_reading, self.chunks.selection(chunk))
        return values.reshape(self.chunks.case_count(chunk), *self.variable.shape)

    def write_chunk(self, chunk: int, rows: Array) -> None:
        """Replace a chunk's file by one with these rows for all its cases."""
        selection = self.chunks.selection(chunk)
        case_shape = [part.stop - part.start for part in selection]
        self._for_writing[selection] = rows.reshape(*case_shape, *self.variable.shape)

    def is_whole(self, chunk: int) -> bool:
        """Tell whether a chunk is on the disk in full: a bulky one by its size, and any other by its checksum."""
        try:
            if self.variable.is_bulky:
                return self.file(chunk).stat().st_size == self.variable.case_bytes + _CHECKSUM_BYTES
            return _passes_checksum(self.file(chunk).read_bytes())
        except FileNotFoundError:
            return False

    def checksum(self, chunk: int) -> bytes:
        """Give the checksum at the end of a chunk's file, without reading the rest."""
        with self.file(chunk).open("rb") as file:
            file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            return file.read()

    def read(self, numbers: Array) -> Array:
        """Give a row for each of these cases."""
        rows = self.blank(len(numbers))
        for chunk, in_list, in_chunk in self.chunks.split(numbers):
            rows[in_list] = self.read_chunk(chunk)[in_chunk]
        return rows

    def write(self, numbers: Array, values: Array) -> None:
        """Store a row for each of these cases, and keep the other rows of their chunks."""
        for chunk, in_list, in_chunk in self.chunks.split(numbers):
            rows = self.blank(1) if self.variable.is_bulky else self.read_chunk(chunk)
            rows[in_chunk] = values[in_list]
            self.write_chunk(chunk, rows)

    def erase(self, numbers: Array) -> None:
        """Blank these cases, and delete those of their chunks that are damaged."""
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

    def share_file(self, chunk: int, source: "CaseArray", source_chunk: int, share: Share) -> None:
        """Take over a bulky case at no cost in space."""
        share(source.file(source_chunk), self.file(chunk))

    # Most arrays are only checked, so Zarr opens one when its values are first needed.
    @cached_property
    def _for_reading(self) -> "AnyArray":
        return _readable(self.path, self._metadata)

    @cached_property
    def _for_writing(self) -> "AnyArray":
        return _writable(self.path, self._metadata)


def write_coordinate(path: Path, column: Column, units: str | None) -> None:
    """Store the values of a parameter or of an axis, in place of any that are there."""
    values = column.values
    variable = Variable("str" if values.dtype.kind == "U" else values.dtype.name, units=units)
    chunk_shape = (min(len(values), NUMBERS_IN_A_CHUNK),) if values.ndim == 1 else values.shape
    array = _create(path, variable, dims=column.dims, shape=values.shape, chunk_shape=chunk_shape, attributes={})
    array[...] = values


def update_coordinate(path: Path, places: Array, values: Array) -> None:
    """Replace some of the values of a coordinate with one dimension."""
    _writable(path, _read_metadata(path))[places] = values


def read_coordinate(path: Path) -> Column:
    """Read the values of a parameter or of an axis.

    Raises:
        DamagedError: If any of them is lost.
    """
    metadata = _read_metadata(path)
    array = _readable(path, metadata)
    if sum(1 for _ in path.glob(_CHUNK_FILES)) < array.nchunks:
        raise DamagedError(f"{path} has lost its values.")
    values = _read_selection(array, ...)
    if values.dtype.kind in "TO":
        values = np.array(values.tolist())
    return Column(tuple(json.loads(metadata)["dimension_names"]), values)


class _ArrayMetadata(NamedTuple):
    variable: Variable
    case_shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]


@lru_cache(maxsize=4096)
def _parsed_metadata(metadata: bytes) -> _ArrayMetadata:
    """Have Zarr check an array's metadata, and give what it says. A run looks into each group several times."""
    array = _opened(MemoryStore(), metadata)
    variable = Variable.from_json(json.loads(metadata)["attributes"][RECORD])
    case_dims = array.ndim - len(variable.shape)
    return _ArrayMetadata(variable, array.shape[:case_dims], array.chunks[:case_dims])


def _create(
    path: Path,
    variable: Variable,
    *,
    dims: tuple[str, ...],
    shape: tuple[int, ...],
    chunk_shape: tuple[int, ...],
    attributes: Attributes,
) -> "AnyArray":
    # Bulky results hardly compress, and left raw their size alone shows whether they are whole.
    compressors = (Crc32cCodec(),) if variable.is_bulky else (ZstdCodec(level=1), Crc32cCodec())
    if variable.units:
        attributes = {**attributes, "units": variable.units}
    return zarr.create_array(
        SyncedStore(path),
        shape=shape,
        chunks=tuple(max(size, 1) for size in chunk_shape),
        dtype=str if variable.dtype == "str" else variable.dtype,
        fill_value=variable.blank if variable.dtype in ("str", "float32", "float64", "complex128") else 0,
        compressors=compressors,
        dimension_names=dims,
        attributes=dict(attributes),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def _read_metadata(path: Path) -> bytes:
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


def _passes_checksum(content: bytes) -> bool:
    """Check the CRC-32C with which Zarr ends a chunk. That takes far less time than to decode the chunk."""
    payload = content[:-_CHECKSUM_BYTES]
    stored = int.from_bytes(content[-_CHECKSUM_BYTES:], "little")
    return bool(payload) and google_crc32c.value(payload) == stored
