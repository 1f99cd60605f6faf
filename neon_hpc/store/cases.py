"""The cases of a stage: parameter values over named dimensions. A case's number is its place in C order."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neon_hpc.arrays import Array

# A parameter that names a file has a second column, under its name and this suffix, with a digest of the file's
# contents. So a case whose file has changed is another case.
DIGEST_SUFFIX = "_digest"


def is_digest(name: str) -> bool:
    """Tell whether a column holds the digests of files, which identify a case but mean nothing to a reader."""
    return name.endswith(DIGEST_SUFFIX)


@dataclass(frozen=True)
class Column:
    dims: tuple[str, ...]
    values: Array


@dataclass(frozen=True)
class Cases:
    """Values are compared exactly, so they must have been rounded."""

    sizes: Mapping[str, int]
    columns: Mapping[str, Column]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    def __len__(self) -> int:
        return math.prod(self.shape)

    def broadcastable(self, name: str, values: Array | None = None) -> Array:
        """A column, or other `values` in its place, with a dimension of length 1 for each that it lacks."""
        column = self.columns[name]
        shape = [size if dim in column.dims else 1 for dim, size in self.sizes.items()]
        return (column.values if values is None else values).reshape(shape)

    def take(self, numbers: Array) -> dict[str, Array]:
        place = dict(zip(self.sizes, np.unravel_index(numbers, self.shape), strict=True))
        return {name: column.values[tuple(place[dim] for dim in column.dims)] for name, column in self.columns.items()}

    def one(self, number: int) -> dict[str, Any]:
        return {name: values.tolist()[0] for name, values in self.take(np.array([number])).items()}

    def digest(self) -> str:
        total = hashlib.sha256(repr(list(self.sizes.items())).encode())
        for name, column in sorted(self.columns.items()):
            is_text = column.values.dtype.kind in "UTO"
            total.update(repr((name, column.dims, is_text or column.values.dtype.kind)).encode())
            total.update(repr(column.values.tolist()).encode() if is_text else column.values.tobytes())
        return total.hexdigest()

    def in_sorted_order(self) -> tuple["Cases", Array]:
        """With a grid's axes in the order of their names and each one rising; and those cases' numbers here."""
        axes = {
            dim: np.argsort(self.columns[dim].values) if dim in self.columns else np.arange(size)
            for dim, size in self.sizes.items()
        }
        dims = sorted(self.sizes)

        def reordered(values: Array, own: tuple[str, ...]) -> Array:
            return values[np.ix_(*(axes[dim] for dim in own))].transpose([own.index(dim) for dim in sorted(own)])

        columns = {
            name: Column(tuple(sorted(column.dims)), reordered(column.values, column.dims))
            for name, column in self.columns.items()
        }
        numbers = reordered(np.arange(len(self)).reshape(self.shape), tuple(self.sizes))
        return Cases({dim: self.sizes[dim] for dim in dims}, columns), numbers.ravel()

    def find_in(self, other: "Cases", among: Array) -> Array:
        """For each case, the first of the case numbers `among` in `other` that has the same values; -1 if none does."""
        if self.columns.keys() != other.columns.keys() or not len(among):
            return np.full(len(self), -1)
        return _first_equal(*self._keys_with(other), among)

    def counterparts_in(self, other: "Cases") -> Array:
        """For each case, the number of the same case in `other`; -1 if there is none.

        Repeated rows are separate cases: the third row with some values is the third with those values there.
        """
        if self.columns.keys() != other.columns.keys() or not len(other):
            return np.full(len(self), -1)
        mine, theirs = self._keys_with(other)
        my_repeats = _earlier_repeats(mine)
        if my_repeats.any():
            mine, theirs, count = _codes(mine, theirs)
            mine = mine + count * my_repeats
            theirs = theirs + count * _earlier_repeats(theirs)
        return _first_equal(mine, theirs, np.arange(len(other)))

    def _keys_with(self, other: "Cases") -> tuple[Array, Array]:
        """An integer for each case here and there, which are equal where all the values are."""
        mine, theirs, bound = np.zeros(self.shape, np.int64), np.zeros(other.shape, np.int64), 1
        for name, column in self.columns.items():
            codes, other_codes, count = _codes(column.values, other.columns[name].values)
            if bound * count >= 2**62:
                mine, theirs, bound = _codes(mine, theirs)
            mine = mine * count + self.broadcastable(name, codes)
            theirs = theirs * count + other.broadcastable(name, other_codes)
            bound *= count
        return mine.ravel(), theirs.ravel()


def _first_equal(mine: Array, theirs: Array, among: Array) -> Array:
    keys, first = np.unique(theirs[among], return_index=True)
    place = np.searchsorted(keys, mine).clip(max=len(keys) - 1)
    return np.where(keys[place] == mine, among[first[place]], -1)


def _earlier_repeats(keys: Array) -> Array:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty(len(keys), np.int64)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return repeats


def _codes(first: Array, second: Array) -> tuple[Array, Array, int]:
    """Small integers that are equal where the values are, and how many of them there are."""
    if (first.dtype.kind == "U") != (second.dtype.kind == "U"):
        return np.zeros(first.shape, np.int64), np.ones(second.shape, np.int64), 2
    distinct, codes = np.unique(np.concatenate([first.ravel(), second.ravel()]), return_inverse=True)
    return codes[: first.size].reshape(first.shape), codes[first.size :].reshape(second.shape), len(distinct)
