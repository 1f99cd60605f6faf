"""The cases of a stage: parameter values over named dimensions. A case's number is its place in C order."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neon_hpc.arrays import NOWHERE, Array, KeyIndex, Values, round_significant

CASE = "case"  # the dimension of cases that are listed one by one

# A parameter that names a file has a second column, under its name and this suffix, with a digest of the file's
# contents. So a case whose file has changed is another case.
DIGEST_SUFFIX = "_digest"

_FEW_VALUES = 200  # up to which a set compares them sooner than NumPy does
_KEY_LIMIT = 2**62  # keys stay below this, so that they fit into 64-bit integers


def is_digest(name: str) -> bool:
    """Tell whether a column holds the digests of files, which identify a case but mean nothing to a reader."""
    return name.endswith(DIGEST_SUFFIX)


@dataclass(frozen=True)
class Column:
    """The values of one parameter, with an axis for each of the dimensions `dims` that it varies along."""

    dims: tuple[str, ...]
    values: Array


@dataclass(frozen=True)
class Cases:
    """A grid of cases, a list of them, or the product of both.

    Attributes:
        sizes: The length of each dimension, in the order of the axes.
        columns: Each parameter's values. They are compared exactly, so they must have been rounded.
    """

    sizes: Mapping[str, int]
    columns: Mapping[str, Column]

    @classmethod
    def of_grid(cls, axes: Mapping[str, ArrayLike]) -> "Cases":
        """Give every combination of the values of these parameters. With no parameter, there is one case."""
        columns = {name: Column((name,), round_significant(values)) for name, values in axes.items()}
        return cls({name: len(column.values) for name, column in columns.items()} or {CASE: 1}, columns)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array that holds one number for each case."""
        return tuple(self.sizes.values())

    def __len__(self) -> int:
        return math.prod(self.shape)

    def broadcastable(self, name: str, values: Array | None = None) -> Array:
        """Give a column, or other `values` in its place, with an axis of length 1 for each dimension that it lacks."""
        column = self.columns[name]
        shape = [size if dim in column.dims else 1 for dim, size in self.sizes.items()]
        return (column.values if values is None else values).reshape(shape)

    def take(self, numbers: Array) -> dict[str, Array]:
        """Give each parameter's values in the cases with these numbers."""
        place = dict(zip(self.sizes, np.unravel_index(numbers, self.shape), strict=True))
        return {name: column.values[tuple(place[dim] for dim in column.dims)] for name, column in self.columns.items()}

    def one(self, number: int) -> Values:
        """Give the parameters of one case as plain Python values."""
        return {name: values.tolist()[0] for name, values in self.take(np.array([number])).items()}

    def digest(self) -> str:
        """Give a digest of the dimensions and all the values, in their order."""
        total = hashlib.sha256(repr(list(self.sizes.items())).encode())
        for name, column in sorted(self.columns.items()):
            is_text = column.values.dtype.kind in "UTO"
            total.update(repr((name, column.dims, is_text or column.values.dtype.kind)).encode())
            total.update(repr(column.values.tolist()).encode() if is_text else column.values.tobytes())
        return total.hexdigest()

    def in_sorted_order(self) -> tuple["Cases", Array]:
        """Put a grid's axes into the order of their names, and make each one rise.

        Returns:
            The sorted cases, and the number that each of them has here.
        """
        orders = {
            dim: np.argsort(self.columns[dim].values) if dim in self.columns else np.arange(size)
            for dim, size in self.sizes.items()
        }

        def reordered(values: Array, dims: tuple[str, ...]) -> Array:
            rising = values[np.ix_(*(orders[dim] for dim in dims))]
            return rising.transpose([dims.index(dim) for dim in sorted(dims)])

        columns = {
            name: Column(tuple(sorted(column.dims)), reordered(column.values, column.dims))
            for name, column in self.columns.items()
        }
        numbers = reordered(np.arange(len(self)).reshape(self.shape), tuple(self.sizes))
        return Cases(dict(sorted(self.sizes.items())), columns), numbers.ravel()

    def find_in(self, other: "Cases", among: Array) -> Array:
        """Give for each case the first of the case numbers `among` that has the same values in `other`, or -1."""
        if self.columns.keys() != other.columns.keys() or not len(among):
            return np.full(len(self), NOWHERE)
        keys, other_keys = self._keys_with(other)
        return KeyIndex(other_keys[among], among).find(keys)

    def is_plainly_apart_from(self, other: "Cases") -> bool:
        """Tell quickly whether a parameter with few values has none in common with `other`, so that no case is there.

        Each of many stages that sweep one problem looks into all the others, and this spares it most of the work.
        """
        for name in self.columns.keys() & other.columns.keys():
            values = self.columns[name].values
            other_values = other.columns[name].values
            if max(values.size, other_values.size) <= _FEW_VALUES:
                distinct = set(values.ravel().tolist())
                has_blanks = any(value != value for value in distinct)  # NaN, which a set never finds
                if not has_blanks and distinct.isdisjoint(other_values.ravel().tolist()):
                    return True
        return False

    def counterparts_in(self, other: "Cases") -> Array:
        """Give for each case the number of the same case in `other`, or -1.

        Repeated rows are separate cases: the third row with some values is the third with those values there.
        """
        if self.columns.keys() != other.columns.keys() or not len(other):
            return np.full(len(self), NOWHERE)
        keys, other_keys = self._keys_with(other)
        repeats = _earlier_repeats(keys)
        if repeats.any():
            keys, other_keys, distinct = _shared_codes(keys, other_keys)
            keys = keys + distinct * repeats
            other_keys = other_keys + distinct * _earlier_repeats(other_keys)
        return KeyIndex(other_keys, np.arange(len(other))).find(keys)

    def _keys_with(self, other: "Cases") -> tuple[Array, Array]:
        """Give an integer for each case here and in `other`. Two are equal exactly where all the values are.

        The codes of a case's values are the digits of its key. Keys mean nothing beyond this pair of sets; for keys
        that do, at a higher cost, see `neon_hpc.arrays.row_keys`.
        """
        keys = np.zeros(self.shape, np.int64)
        other_keys = np.zeros(other.shape, np.int64)
        bound = 1
        for name, column in self.columns.items():
            codes = _shared_codes(column.values, other.columns[name].values)
            if bound * codes.distinct >= _KEY_LIMIT:
                keys, other_keys, bound = _shared_codes(keys, other_keys)
            keys = keys * codes.distinct + self.broadcastable(name, codes.first)
            other_keys = other_keys * codes.distinct + other.broadcastable(name, codes.second)
            bound *= codes.distinct
        return keys.ravel(), other_keys.ravel()


def _earlier_repeats(keys: Array) -> Array:
    """Count for each key how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty(len(keys), np.int64)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return repeats


class _Codes(NamedTuple):
    first: Array
    second: Array
    distinct: int


def _shared_codes(first: Array, second: Array) -> _Codes:
    """Number the distinct values of two arrays from 0, and give both arrays in those numbers."""
    if (first.dtype.kind == "U") != (second.dtype.kind == "U"):  # a text never equals a number
        return _Codes(np.zeros(first.shape, np.int64), np.ones(second.shape, np.int64), 2)
    values, codes = np.unique(np.concatenate([first.ravel(), second.ravel()]), return_inverse=True)
    return _Codes(codes[: first.size].reshape(first.shape), codes[first.size :].reshape(second.shape), len(values))
