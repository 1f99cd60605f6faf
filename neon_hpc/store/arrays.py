"""One Zarr array of a stage, addressed by case number."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from neon_hpc.arrays import Array
from neon_hpc.store.disk import Share, SyncedStore
from neon_hpc.store.layout import Chunks, Variable

_CHECKSUM_BYTES = 4


class DamagedError(Exception):
    """Stored bytes that are missing, cut short, or fail their checksum."""


def create_array(
    path: Path,
    dims: tuple[str, ...],
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    variable: Variable,
    attributes: Mapping[str, Any],
) -> Any:
    # Fields hardly compress, and left raw their size alone shows whether they are whole.
    compressors: list[Any] = [Crc32cCodec()] if variable.is_bulky else [ZstdCodec(level=1), Crc32cCodec()]
    return zarr.create_array(
        SyncedStore(path),
        shape=shape,
        chunks=tuple(max(size, 1) for size in chunks),
        dtype=str if variable.dtype == "str" else variable.dtype,
        fill_value=variable.blank if variable.dtype in ("str", "float32", "float64", "complex128") else 0,
        compressors=compressors,
        dimension_names=dims,
        attributes={**attributes, **({"units": variable.units} if variable.units else {})},
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def open_array(path: Path) -> Any:
    try:
        return zarr.open_array(SyncedStore(path), mode="r+", zarr_format=3).with_config({"write_empty_chunks": True})
    except (ValueError, FileNotFoundError) as error:
        raise DamagedError(f"{path}: {error}") from None


def read_selection(array: Any, selection: Any) -> Array:
    try:
        return np.asarray(array[selection])
    except (ValueError, RuntimeError, IndexError) as error:
        raise DamagedError(str(error)) from None


class CaseArray:
    def __init__(self, path: Path, array: Any = None) -> None:
        self.path, self.array = path, open_array(path) if array is None else array
        self.variable = Variable.from_json(self.array.attrs["neon_hpc"])
        self._rank = self.array.ndim - len(self.variable.shape)

    @classmethod
    def create(
        cls, path: Path, sizes: Mapping[str, int], variable: Variable, attributes: Mapping[str, Any]
    ) -> "CaseArray":
        shape = tuple(sizes.values())
        chunks = Chunks.shape_for(shape, variable) + variable.shape
        described = {**attributes, "neon_hpc": variable.to_json()}
        return cls(
            path, create_array(path, (*sizes, *variable.dims), shape + variable.shape, chunks, variable, described)
        )

    @cached_property
    def chunks(self) -> Chunks:
        return Chunks(self.array.shape[: self._rank], self.array.chunks[: self._rank])

    def file(self, chunk: int) -> Path:
        return self.path / ".".join(map(str, ("c", *self.chunks.place(chunk), *(0,) * len(self.variable.shape))))

    def blank(self, count: int) -> Array:
        return self.variable.blank_rows(count)

    def read_chunk(self, chunk: int) -> Array:
        """One row for each case. A chunk that was never written is blank."""
        cases = self.chunks.cases(chunk)
        return read_selection(self.array, self.chunks.selection(chunk)).reshape(
            cases.stop - cases.start, *self.variable.shape
        )

    def write_chunk(self, chunk: int, rows: Array) -> None:
        selection = self.chunks.selection(chunk)
        self.array[selection] = rows.reshape(*(part.stop - part.start for part in selection), *self.variable.shape)

    def is_whole(self, chunk: int) -> bool:
        try:
            size = self.file(chunk).stat().st_size
            if self.variable.is_bulky:
                return size == self.variable.case_bytes + _CHECKSUM_BYTES
            self.read_chunk(chunk)
        except (FileNotFoundError, DamagedError):
            return False
        return True

    def checksum(self, chunk: int) -> bytes:
        with self.file(chunk).open("rb") as file:
            file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            return file.read()

    def read(self, numbers: Array) -> Array:
        rows = self.blank(len(numbers))
        for chunk, members, places in self.chunks.split(numbers):
            rows[members] = self.read_chunk(chunk)[places]
        return rows

    def write(self, numbers: Array, values: Array) -> None:
        for chunk, members, places in self.chunks.split(numbers):
            rows = self.blank(1) if self.variable.is_bulky else self.read_chunk(chunk)
            rows[places] = values[members]
            self.write_chunk(chunk, rows)

    def erase(self, numbers: Array) -> None:
        """Blank these cases, and drop chunks that cannot be read."""
        for chunk, _, places in self.chunks.split(numbers):
            if not self.file(chunk).exists():
                continue
            cases = self.chunks.cases(chunk)
            if len(places) == cases.stop - cases.start or not self.is_whole(chunk):
                self.file(chunk).unlink()
                continue
            rows, blank = self.read_chunk(chunk), self.blank(len(places))
            if not np.array_equal(rows[places], blank, equal_nan=rows.dtype.kind in "fc"):
                rows[places] = blank
                self.write_chunk(chunk, rows)

    def share_file(self, chunk: int, source: "CaseArray", source_chunk: int, share: Share) -> None:
        """Take over a bulky case at no cost in space."""
        share(source.file(source_chunk), self.file(chunk))
