"""The group that a run would build, made outside the store for a plan."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import NOWHERE, Array
from neon_hpc.store.arrays import CaseArray
from neon_hpc.store.disk import Share
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.packed import PackedArray
from neon_hpc.store.reuse import Reuse, fill, for_a_new_group
from neon_hpc.store.writer import Derive


class RehearsedGroup(Group):
    """A stage's group as its donors would fill it. Its files are symbolic links.

    It reads its bulky results from the donors, since to pack them anew could fill the temporary folder. That is done
    only for a stage that asks for its `path`, in order to open it by itself.
    """

    def __init__(self, folder: Path, stage: str, layout: Layout, reuse: Reuse, derive: Derive | None) -> None:
        self._built = Group.create(folder, stage, layout)
        if reuse.variables and not self._built.variables:
            self._built.declare(reuse.variables)
        self.arrays = self._built.arrays
        for name, array in self.arrays.items():
            if isinstance(array, PackedArray):
                self.arrays[name] = _BorrowingArray(array.path, array.metadata)
        fill(self._built, layout, for_a_new_group(reuse), derive, share=_link_symbolically)
        self._describe(self._built.attributes)
        self.cases = self._built.cases
        self.coordinates = self._built.coordinates

    @cached_property
    @override
    def path(self) -> Path:  # type: ignore[override]
        for array in self.arrays.values():
            if isinstance(array, _BorrowingArray):
                array.store_what_is_borrowed()
        return self._built.path

    @override
    def file(self, name: str) -> Path:
        return self._built.file(name)


def _link_symbolically(source: Path, target: Path) -> None:
    target.symlink_to(source)


class _BorrowingArray(PackedArray):
    """An array that leaves the cases which it takes over where they are, and reads them from there."""

    def __init__(self, path: Path, metadata: bytes) -> None:
        super().__init__(path, metadata)
        count = int(self.chunks.starts[-1])
        self._sources: list[tuple[CaseArray, Array]] = []
        self._source_of_case = np.full(count, NOWHERE)
        self._number_in_source = np.full(count, NOWHERE)

    @override
    def take_over(
        self, numbers: Array, source: CaseArray, source_numbers: Array, is_settled: Array, share: Share
    ) -> None:
        self._source_of_case[numbers] = len(self._sources)
        self._number_in_source[numbers] = source_numbers
        self._sources.append((source, is_settled))

    @override
    def are_whole(self, numbers: Array) -> Array:
        return super().are_whole(numbers) | (self._source_of_case[numbers] != NOWHERE)

    def store_what_is_borrowed(self) -> None:
        for position, (source, is_settled) in enumerate(self._sources):
            numbers = np.flatnonzero(self._source_of_case == position)
            super().take_over(numbers, source, self._number_in_source[numbers], is_settled, _link_symbolically)
        self._sources = []

    @override
    def _contents(self, numbers: Array, last: int) -> Iterator[tuple[int, bytes]]:
        yield from super()._contents(numbers, last)
        for position, (source, _) in enumerate(self._sources):
            rows = np.flatnonzero(self._source_of_case[numbers] == position)
            contents = source.stored_bytes(self._number_in_source[numbers[rows]], last)
            yield from zip(rows.tolist(), contents, strict=True)
