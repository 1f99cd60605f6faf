"""A stand-in for a stage that has not been computed, on which later stages can be checked ahead of time."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.store.arrays import ChunkedArray
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, DONE, Layout, Variable
from neon_hpc.store.records import RECORD, record_of


class NotYetKnownError(Exception):
    """What was asked for exists only once the stage has been computed."""


class _MadeUpArray(ChunkedArray):
    """An array with no files, of which only the variable and the rows can be read."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    @override
    def read(self, numbers: Array) -> Array:
        if self.variable.dtype == "str":
            return self.blank(len(numbers))
        values = np.random.default_rng(0).uniform(0.1, 0.9, (len(numbers), *self.variable.shape))
        return values.astype(self.variable.dtype)


class ExpectedGroup(Group):
    """A group with the cases, variables and attributes of a layout. Every case is done, and holds made-up numbers.

    Its files, and the variables of an open-ended layout, raise `NotYetKnownError`.
    """

    is_expected = True

    def __init__(self, stage: str, layout: Layout) -> None:
        self._describe({**layout.attributes, RECORD: record_of(stage, layout)})
        self._is_open_ended = layout.open_ended
        self.cases = layout.cases
        self.coordinates = dict(layout.coordinates)
        self.arrays = {name: _MadeUpArray(variable) for name, variable in {**BOOKKEEPING, **layout.variables}.items()}

    @property
    @override
    def path(self) -> Path:  # type: ignore[override]
        raise NotYetKnownError

    @property
    @override
    def variables(self) -> dict[str, Variable]:
        if self._is_open_ended:
            raise NotYetKnownError
        return super().variables

    @override
    def status(self, *, verify: bool = True) -> Array:
        return np.full(self.count, DONE, np.uint8)

    @override
    def content_digest(self, names: Collection[str] | None = None) -> str:
        return "not yet known"

    @override
    def content_digests(self) -> list[str]:
        return [self.content_digest()]
