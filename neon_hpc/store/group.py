"""A stage's group: its cases, their status, and their results."""

import hashlib
import shutil
import uuid
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import CaseArray, DamagedError, create_array, open_array, read_selection
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.disk import PARTIAL, SyncedStore, read_json
from neon_hpc.store.layout import (
    BOOKKEEPING,
    CHUNK_BYTES,
    DONE,
    FAILED,
    PENDING,
    STATUS_NAMES,
    WRITTEN_BY_THE_CASES,
    Layout,
    Variable,
    digest_of,
)

FILES = "_files"  # what a stage keeps that is no array, such as a model
_STATUS_FLAGS = {"flag_values": [PENDING, DONE, FAILED], "flag_meanings": " ".join(STATUS_NAMES)}


def id_at(path: Path) -> str | None:
    """Of the group that lies there now."""
    metadata = read_json(path / "zarr.json")
    return metadata and metadata["attributes"]["neon_hpc"]["id"]


def record_of(stage: str, layout: Layout) -> dict[str, Any]:
    """Gives what a new group says of itself."""
    return {
        "id": uuid.uuid4().hex,
        "stage": stage,
        "kind": layout.kind,
        "family": layout.family,
        "earlier_families": list(layout.earlier_families),
        "identity": {part: digest_of(content) for part, content in layout.identity.items()},
        "signature": layout.signature(),
        "sizes": list(layout.cases.sizes.items()),
        "parameters": list(layout.cases.columns),
        "axes": list(layout.coordinates),
        "variables": list(layout.variables),
        **({"labels": {name: column.dims for name, column in layout.labels.items()}} if layout.labels else {}),
    }


class Group:
    is_expected = False  # whether it only stands in for a group that has not been computed

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._describe(read_json(path / "zarr.json")["attributes"])
        except (TypeError, KeyError):
            raise DamagedError(f"{path} is not a stage.") from None

    def _describe(self, attributes: dict[str, Any]) -> None:
        self.attributes = attributes
        self.record: dict[str, Any] = attributes["neon_hpc"]
        self.family: str = self.record["family"]
        self.earlier_families: list[str] = self.record.get("earlier_families", [])
        self.sizes: dict[str, int] = dict(self.record["sizes"])
        self._labels: dict[str, list[str]] = self.record.get("labels", {})
        self.count = int(np.prod(list(self.sizes.values())))

    @cached_property
    def kind(self) -> str:
        """The kind of the stage that made it, such as 'sweep'."""
        if recorded := self.record.get("kind"):
            return recorded
        # In release 0.1.0 only the store's copy of the campaign tells. The groups that it does not list are sweeps.
        campaign = (read_json(self.path.parent / "zarr.json") or {}).get("attributes", {}).get("campaign", {})
        return campaign.get("stages", {}).get(self.record["stage"], {}).get("kind", "sweep")

    def __reduce__(self) -> tuple[type["Group"], tuple[Path]]:
        """A worker opens the group anew."""
        return Group, (self.path,)

    @classmethod
    def create(cls, path: Path, stage: str, layout: Layout) -> "Group":
        zarr.create_group(SyncedStore(path), attributes={**layout.attributes, "neon_hpc": record_of(stage, layout)})
        group = cls(path)
        group._write_coordinates(layout)
        for name, variable in {**BOOKKEEPING, **layout.variables}.items():
            group._create_array(name, variable)
        return cls(path)

    @cached_property
    def arrays(self) -> dict[str, CaseArray]:
        return {name: CaseArray(self.path / name) for name in (*BOOKKEEPING, *self.record["variables"])}

    @property
    def variables(self) -> dict[str, Variable]:
        return {name: self.arrays[name].variable for name in self.record["variables"]}

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.sizes, {name: self._coordinate(name) for name in self.record["parameters"]})

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        return {name: self._coordinate(name).values for name in self.record["axes"]}

    def status(self, *, verify: bool = True) -> Array:
        """For each case. With `verify`, one whose stored results are not whole counts as pending."""
        stored = self.arrays["status"]
        status = stored.blank(self.count)
        for chunk in range(len(stored.chunks)):
            if stored.is_whole(chunk):
                status[stored.chunks.cases(chunk)] = stored.read_chunk(chunk)
        for name, array in self.arrays.items() if verify else ():
            if name != "status":
                numbers = np.flatnonzero(status == (FAILED if name == "error" else DONE))
                for chunk, members, _ in array.chunks.split(numbers):
                    if not array.is_whole(chunk):
                        status[numbers[members]] = PENDING
        return status

    def tidy(self, layout: Layout, *, retry_failed: bool) -> None:
        """Undo what a kill or a power cut left behind, so that only done cases hold numbers."""
        try:
            _ = self.cases, self.coordinates, list(map(self._coordinate, self._labels))
        except DamagedError:
            self._write_coordinates(layout)
        status = self.status()
        if retry_failed:
            status[status == FAILED] = PENDING
        for name, array in self.arrays.items():  # status comes first
            for leftover in array.path.glob(f".*{PARTIAL}"):
                leftover.unlink()
            unfinished = status != {"error": FAILED}.get(name, DONE) if name != "status" else status == PENDING
            if any(array.path.glob("c.*")):
                array.erase(np.flatnonzero(unfinished))
        for leftover in self.file("").glob(f".*{PARTIAL}"):
            leftover.unlink()
        known = {*self.arrays, *self.record["parameters"], *self.record["axes"], *self._labels, FILES}
        for stray in [path for path in self.path.iterdir() if path.is_dir() and path.name not in known]:
            shutil.rmtree(stray)

    def declare(self, variables: dict[str, Variable]) -> None:
        """Give an open-ended group its variables."""
        arrays = {name: self._create_array(name, variable) for name, variable in variables.items()}
        self.arrays.update(arrays)
        self.update_record(variables=list(variables))

    @property
    def files_read(self) -> dict[str, str]:
        """The digests of the files that its cases were found to read as they ran, beyond those in its identity."""
        return self.record.get("files_read", {})

    def note_files_read(self, digests: Mapping[str, str]) -> None:
        news = {
            name: digest
            for name, digest in digests.items()
            if self.files_read.get(name) not in (digest, WRITTEN_BY_THE_CASES)
        }
        if news:
            self.update_record(files_read=self.files_read | news)

    def update_record(self, **entries: Any) -> None:
        self.record.update(entries)
        zarr.open_group(SyncedStore(self.path), mode="r+").update_attributes({"neon_hpc": self.record})

    @cached_property
    def parameter_arrays(self) -> dict[str, Any]:
        """For a stage that names its cases as it goes."""
        return {name: open_array(self.path / name) for name in self.record["parameters"]}

    def is_in_place(self) -> bool:
        """Once a group has been moved, its chunks would read as blank."""
        return id_at(self.path) == self.record["id"]

    def file(self, name: str) -> Path:
        return self.path / FILES / name

    def file_names(self) -> list[str]:
        return [file.name for file in self.file("").glob("[!.]*")]

    def make_room_for_files(self) -> None:
        """As an empty Zarr group, which readers pass over in silence."""
        if not read_json(self.file("zarr.json")):
            self.file("zarr.json").unlink(missing_ok=True)
            zarr.create_group(SyncedStore(self.path / FILES))

    def content_digest(self, names: Collection[str] | None = None) -> str:
        """Gives a digest of the cases and their results: those with these `names`, or else all that are not optional.

        A grid's order is no part of it, nor anything else that two runs may differ in.
        """
        if names is None:
            names = [name for name, variable in self.variables.items() if not variable.optional]
        cases, order = self.cases.in_sorted_order()
        total, status = hashlib.sha256(cases.digest().encode()), self.status()[order]
        total.update(status.tobytes())
        done = order[status == DONE]
        for name in sorted(names):
            array = self.arrays[name]
            total.update(name.encode())
            if array.variable.is_bulky:
                total.update(b"".join(map(array.checksum, done.tolist())))
            else:
                step = max(200_000_000 // array.variable.case_bytes, 1)
                for first in range(0, len(done), step):
                    values = array.read(done[first : first + step])
                    total.update(repr(values.tolist()).encode() if values.dtype.kind == "T" else values.tobytes())
        return total.hexdigest()[:24]

    def content_digests(self) -> list[str]:
        """Gives the content's digest, and then any that it had in release 0.1.0, where optional results counted."""
        needed = [name for name, variable in self.variables.items() if not variable.optional]
        everywhere = np.arange(self.count)
        filled = [
            name for name in self.variables.keys() - needed if np.isfinite(self.arrays[name].read(everywhere)).any()
        ]
        return [self.content_digest(names) for names in ([needed, needed + filled] if filled else [needed])]

    def _create_array(self, name: str, variable: Variable) -> CaseArray:
        others = [parameter for parameter in self.record["parameters"] if parameter not in self.sizes]
        others += [label for label, dims in self._labels.items() if set(dims) <= set(variable.dims)]
        attributes: dict[str, Any] = {"coordinates": " ".join(others)} if others else {}
        return CaseArray.create(
            self.path / name, self.sizes, variable, attributes | (_STATUS_FLAGS if name == "status" else {})
        )

    def _write_coordinates(self, layout: Layout) -> None:
        axes = {name: Column((name,), values) for name, values in layout.coordinates.items()}
        for name, column in {**layout.cases.columns, **axes, **layout.labels}.items():
            values = column.values
            variable = Variable("str" if values.dtype.kind == "U" else values.dtype.name, units=layout.units.get(name))
            chunks = (min(len(values), CHUNK_BYTES // 8),) if values.ndim == 1 else values.shape
            create_array(self.path / name, column.dims, values.shape, chunks, variable, {})[...] = values

    def _coordinate(self, name: str) -> Column:
        array = open_array(self.path / name)
        if sum(1 for _ in (self.path / name).glob("c.*")) < array.nchunks:
            raise DamagedError(f"{self.path / name} has lost its values.")
        values = read_selection(array, ...)
        return Column(
            tuple(array.metadata.dimension_names), np.array(values.tolist()) if values.dtype.kind in "TO" else values
        )
