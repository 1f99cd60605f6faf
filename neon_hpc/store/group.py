"""A stage's group: its cases, their status, and their results."""

import hashlib
import math
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import zarr

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import CaseArray, ChunkedArray, DamagedError, create_array, read_coordinate, write_coordinate
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.disk import METADATA, delete_drafts, read_json
from neon_hpc.store.layout import (
    BOOKKEEPING,
    DIGEST_LENGTH,
    DONE,
    FAILED,
    PENDING,
    STATUS_NAMES,
    WRITTEN_BY_THE_CASES,
    Attributes,
    Layout,
    Variable,
    status_with_values,
)
from neon_hpc.store.packed import open_array
from neon_hpc.store.records import RECORD, GroupRecord, kind_in_campaign, record_of
from neon_hpc.store.shards import CHECKSUM_BYTES
from neon_hpc.store.synced import SyncedStore, mark_as_empty_group

FILES = "_files"  # the folder for what a stage keeps that is no array, such as a model

_STATUS_FLAGS = {"flag_values": [PENDING, DONE, FAILED], "flag_meanings": " ".join(STATUS_NAMES)}
_DIGESTED_BYTES_AT_ONCE = 200_000_000


def id_at(path: Path) -> str | None:
    """Give the id of the group that lies at a path at this moment, or None if there is none."""
    metadata = read_json(path / METADATA)
    return metadata and metadata["attributes"][RECORD]["id"]


class Group:
    """The results of one stage, as they are on the disk.

    Attributes:
        path: The group's folder.
        attributes: The layout's attributes, and the record.
        record: What the store noted of the layout.
        family: The digest of the stage's identity.
        earlier_families: The digests that the identity had in earlier releases.
        sizes: The length of each dimension of the cases.
        count: The number of cases.
        is_expected: Whether it only stands in for a group that has not been computed.

    Raises:
        DamagedError: If the folder holds no group.
    """

    is_expected = False

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._describe(read_json(path / METADATA)["attributes"])
        except (TypeError, KeyError):
            raise DamagedError(f"{path} is not a stage.") from None

    def __reduce__(self) -> tuple[type["Group"], tuple[Path]]:
        """Pickle only the path, so that a worker opens the group anew."""
        return Group, (self.path,)

    @classmethod
    def create(cls, path: Path, stage: str, layout: Layout) -> "Group":
        """Make a group in which every case is pending."""
        zarr.create_group(SyncedStore(path), attributes={**layout.attributes, RECORD: record_of(stage, layout)})
        group = cls(path)
        group._write_coordinates(layout)
        for name, variable in {**BOOKKEEPING, **layout.variables}.items():
            group._create_array(name, variable)
        return group

    @cached_property
    def kind(self) -> str:
        """The kind of the stage that made it, such as 'sweep'."""
        if recorded := self.record.get("kind"):
            return recorded
        # In release 0.1.0 only the store's copy of the campaign tells.
        root = read_json(self.path.parent / METADATA) or {}
        return kind_in_campaign(root.get("attributes", {}), self.record["stage"])

    @cached_property
    def arrays(self) -> dict[str, CaseArray]:
        """The arrays of the status, the seconds and the error of each case, and then those of its outputs."""
        return {name: open_array(self.path / name) for name in (*BOOKKEEPING, *self.record["variables"])}

    @property
    def variables(self) -> dict[str, Variable]:
        """The outputs of each case."""
        return {name: self.arrays[name].variable for name in self.record["variables"]}

    @property
    def has_a_file_for_each_case(self) -> bool:
        """Whether it keeps a bulky output as format 1 did."""
        return any(array.variable.is_bulky and isinstance(array, ChunkedArray) for array in self.arrays.values())

    @cached_property
    def cases(self) -> Cases:
        """The parameters of every case."""
        return Cases(self.sizes, {name: read_coordinate(self.path / name) for name in self.record["parameters"]})

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        """The values along the outputs' own axes."""
        return {name: read_coordinate(self.path / name).values for name in self.record["axes"]}

    @property
    def files_read(self) -> dict[str, str]:
        """The digests of the files that its cases were found to read as they ran, beyond those in its identity."""
        return self.record.get("files_read", {})

    def status(self, *, verify: bool = True) -> Array:
        """Give PENDING, DONE or FAILED for each case. With `verify`, one whose results are not whole is pending."""
        stored = self.arrays["status"]
        assert isinstance(stored, ChunkedArray)
        status = stored.blank(self.count)
        for chunk in range(len(stored.chunks)):
            if stored.is_whole(chunk):
                with suppress(DamagedError):  # a run may move the group at any moment
                    status[stored.chunks.cases(chunk)] = stored.read_chunk(chunk)
        if verify:
            self._make_damaged_cases_pending(status)
        return status

    def is_in_place(self) -> bool:
        """Tell whether the group still lies at its path. What is read there once it has been moved is not its own."""
        return id_at(self.path) == self.record["id"]

    def file(self, name: str) -> Path:
        """Give the path of one of the files that the group keeps beside its arrays."""
        return self.path / FILES / name

    def file_names(self) -> list[str]:
        """List the files that the group keeps, without drafts."""
        try:
            return [name for name in os.listdir(self.file("")) if not name.startswith(".")]
        except FileNotFoundError:
            return []

    def content_digest(self, names: Collection[str] | None = None) -> str:
        """Give a digest of the cases and their results: those with these `names`, or else all that are not optional.

        A grid's order is no part of it, nor anything else that two runs may differ in.
        """
        cases, order = self.cases.in_sorted_order()
        status = self.status()[order]
        total = hashlib.sha256(cases.digest().encode())
        total.update(status.tobytes())
        for name in sorted(self._required_outputs() if names is None else names):
            total.update(name.encode())
            for block in _content_in_blocks(self.arrays[name], order[status == DONE]):
                total.update(block)
        return total.hexdigest()[:DIGEST_LENGTH]

    def content_digests(self) -> list[str]:
        """Give the content's digest, and then any that it had in release 0.1.0, where optional results counted."""
        required = self._required_outputs()
        optional = self.variables.keys() - required
        filled = [name for name in optional if np.isfinite(self.arrays[name].read(np.arange(self.count))).any()]
        digests = [self.content_digest(required)]
        if filled:
            digests.append(self.content_digest(required + filled))
        return digests

    def tidy(self, layout: Layout, *, retry_failed: bool) -> None:
        """Undo what a kill or a power cut left behind, so that only done cases hold numbers."""
        if not self._has_whole_coordinates():
            self._write_coordinates(layout)
        status = self.status()
        if retry_failed:
            status[status == FAILED] = PENDING
        for name, array in self.arrays.items():  # the status comes first
            delete_drafts(array.path)
            is_unfinished = status == PENDING if name == "status" else status != status_with_values(name)
            if is_unfinished.any() and not array.is_empty():
                array.erase(np.flatnonzero(is_unfinished))
        delete_drafts(self.path / FILES)
        self._delete_stray_arrays()

    def declare(self, variables: dict[str, Variable]) -> None:
        """Give an open-ended group its variables. The record names them only once their arrays exist."""
        arrays = {name: self._create_array(name, variable) for name, variable in variables.items()}
        self.arrays.update(arrays)
        self.update_record(variables=list(variables))

    def note_files_read(self, digests: Mapping[str, str]) -> None:
        """Add to `files_read`. A file that the cases themselves wrote stays marked so."""
        news = {
            name: digest
            for name, digest in digests.items()
            if self.files_read.get(name) not in (digest, WRITTEN_BY_THE_CASES)
        }
        if news:
            self.update_record(files_read=self.files_read | news)

    def update_record(self, **entries: object) -> None:
        """Change entries of the record, here and on the disk, where one rename replaces it."""
        self._describe({**self.attributes, RECORD: {**self.record, **entries}})
        zarr.open_group(SyncedStore(self.path), mode="r+").update_attributes({RECORD: self.record})

    def make_room_for_files(self) -> None:
        """Make the folder for the files that the group keeps, unless it is there."""
        mark_as_empty_group(self.path / FILES)

    def _describe(self, attributes: Attributes) -> None:
        self.attributes = attributes
        self.record: GroupRecord = attributes[RECORD]
        self.family = self.record["family"]
        self.earlier_families = self.record.get("earlier_families", [])
        self.sizes = dict(self.record["sizes"])
        self.count = math.prod(self.sizes.values())
        self._label_dims = self.record.get("labels", {})

    def _required_outputs(self) -> list[str]:
        return [name for name, variable in self.variables.items() if not variable.optional]

    def _make_damaged_cases_pending(self, status: Array) -> None:
        for name, array in self.arrays.items():
            if name == "status":
                continue
            numbers = np.flatnonzero(status == status_with_values(name))
            status[numbers[~array.are_whole(numbers)]] = PENDING

    def _create_array(self, name: str, variable: Variable) -> CaseArray:
        # xarray finds the coordinates that are not named after a dimension through this attribute.
        coordinates = [parameter for parameter in self.record["parameters"] if parameter not in self.sizes]
        coordinates += [label for label, dims in self._label_dims.items() if set(dims) <= set(variable.dims)]
        attributes: dict[str, object] = {"coordinates": " ".join(coordinates)} if coordinates else {}
        if name == "status":
            attributes |= _STATUS_FLAGS
        create_array(self.path / name, self.sizes, variable, attributes)
        return open_array(self.path / name)

    def _coordinate_names(self) -> list[str]:
        return [*self.record["parameters"], *self.record["axes"], *self._label_dims]

    def _has_whole_coordinates(self) -> bool:
        try:
            for name in self._coordinate_names():
                read_coordinate(self.path / name)
        except DamagedError:
            return False
        return True

    def _write_coordinates(self, layout: Layout) -> None:
        axes = {name: Column((name,), values) for name, values in layout.coordinates.items()}
        for name, column in {**layout.cases.columns, **axes, **layout.labels}.items():
            write_coordinate(self.path / name, column, layout.units.get(name))

    def _delete_stray_arrays(self) -> None:
        """Delete the arrays that the record does not name, as a kill during `declare` leaves them."""
        known = {*self.arrays, *self._coordinate_names(), FILES}
        for path in list(self.path.iterdir()):
            if path.name not in known and path.is_dir():
                shutil.rmtree(path)


def _content_in_blocks(array: CaseArray, numbers: Array) -> Iterator[bytes]:
    """Give bytes that stand for the values of these cases. For a bulky case, its checksum does."""
    if array.variable.is_bulky:
        yield b"".join(array.stored_bytes(numbers, last=CHECKSUM_BYTES))
        return
    block_size = max(_DIGESTED_BYTES_AT_ONCE // array.variable.case_bytes, 1)
    for first in range(0, len(numbers), block_size):
        values = array.read(numbers[first : first + block_size])
        yield repr(values.tolist()).encode() if values.dtype.kind == "T" else values.tobytes()
