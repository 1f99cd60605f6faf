"""A stand-in for a stage that has not been computed, on which later stages can be checked ahead of time."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.group import Group, record_of
from neon_hpc.store.layout import BOOKKEEPING, DONE, Layout, Variable


class NotYetKnownError(Exception):
    """What was asked for exists only once the stage has been computed."""


@dataclass(frozen=True)
class _MadeUpArray:
    variable: Variable

    def read(self, numbers: Array) -> Array:
        if self.variable.dtype == "str":
            return self.variable.blank_rows(len(numbers))
        values = np.random.default_rng(0).uniform(0.1, 0.9, (len(numbers), *self.variable.shape))
        return values.astype(self.variable.dtype)


class ExpectedGroup(Group):
    """It has the cases, variables and attributes of a layout. Every case is done, and holds made-up numbers."""

    is_expected = True

    def __init__(self, stage: str, layout: Layout) -> None:
        self._describe({**layout.attributes, "neon_hpc": record_of(stage, layout)})
        self._is_open_ended = layout.open_ended
        self.cases = layout.cases
        self.coordinates = dict(layout.coordinates)
        variables = {**BOOKKEEPING, **layout.variables}
        arrays: dict[str, Any] = {name: _MadeUpArray(variable) for name, variable in variables.items()}
        self.arrays = arrays

    @property
    def path(self) -> Path:  # type: ignore[override]
        raise NotYetKnownError

    @property
    def variables(self) -> dict[str, Variable]:
        if self._is_open_ended:
            raise NotYetKnownError
        return super().variables

    def status(self, *, verify: bool = True) -> Array:
        return np.full(self.count, DONE, np.uint8)

    def content_digest(self, names: Collection[str] | None = None) -> str:
        return "not yet known"

    def content_digests(self) -> list[str]:
        return [self.content_digest()]
