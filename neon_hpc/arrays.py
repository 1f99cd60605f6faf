"""The array type that annotations share, and what makes two numbers, or two rows of them, the same."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
# One value for each name, of a type that only the name tells: a case's parameters, or the outputs of a solve.
Values = dict[str, Any]

SIGNIFICANT_DIGITS = 12
NOWHERE = -1  # in place of the number of a row that was looked for in vain

_LARGEST_EXACT_EXPONENT = 22  # higher powers of ten are not exact in double precision
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93], np.uint64)  # odd, so that multiplying loses no bit
_MIXING_ROUNDS = 2


def round_significant(values: ArrayLike) -> Array:
    """Round real and complex floats so that 0.1 + 0.2 and 0.3 are one value. Other types pass unchanged."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        return round_significant(array.real) + 1j * round_significant(array.imag)
    if array.dtype.kind != "f":
        return array
    with np.errstate(divide="ignore"):
        decimals = np.where(array == 0, 0, SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(array))))
    # Negative powers of ten are not exact, so large values are divided by a positive one.
    factor = 10.0 ** decimals.clip(0, _LARGEST_EXACT_EXPONENT)
    divisor = 10.0 ** (-decimals).clip(0, _LARGEST_EXACT_EXPONENT)
    rounded = np.array(np.round(array * factor / divisor) * divisor / factor + 0.0)  # adding zero turns -0.0 into 0.0
    is_extreme = abs(decimals) > _LARGEST_EXACT_EXPONENT
    rounded[is_extreme] = [float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in array[is_extreme].tolist()]
    return rounded


def row_keys(columns: Mapping[str, Array]) -> Array:
    """Give a hash of 128 bits for each row. Rows of equal values have equal keys, and 2 and 2.0 are one value.

    A key depends on its row alone, so it can be kept and compared with those of rows that come later. To match two
    whole sets of cases, the store's `Cases` has keys of its own: they are exact for integers beyond 2**53 too, take
    half the memory, and need no grid of ten million cases to be spelt out row by row.
    """
    row_count = len(next(iter(columns.values())))
    state = np.zeros((row_count, 2), np.uint64)
    for name in sorted(columns):
        for word in _words(columns[name]):
            state ^= word
            for _ in range(_MIXING_ROUNDS):
                state = state * _MIXERS + _MIXERS[::-1]
                state ^= state >> np.uint64(32)
    return state.view("S16").ravel()


def _words(column: Array) -> list[Array]:
    """Give a column's values as unsigned 64-bit integers, in arrays that broadcast to the shape (rows, 2)."""
    if column.dtype.kind not in "UT":
        return [(part.astype(float) + 0.0).view(np.uint64)[:, None] for part in (column.real, column.imag)]
    distinct, places = np.unique(column, return_inverse=True)
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=16).digest() for text in distinct.tolist())
    return [np.frombuffer(digests, np.uint64).reshape(-1, 2)[places]]


class KeyIndex:
    """A sorted table that finds many rows at once by their keys. Of rows with one key, it knows the first.

    Args:
        keys: The key of each row, of any type that can be sorted.
        numbers: The number that each row goes by.
    """

    def __init__(self, keys: Array, numbers: Array) -> None:
        self._keys, first_rows = np.unique(keys, return_index=True)
        self._numbers = numbers[first_rows]

    def find(self, keys: Array) -> Array:
        """Give the number of the row with each of these keys, or NOWHERE."""
        if not len(self._keys):
            return np.full(len(keys), NOWHERE)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._numbers[places], NOWHERE)
