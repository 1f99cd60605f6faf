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
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93], np.uint64)


def round_significant(values: ArrayLike) -> Array:
    """Floats rounded so that 0.1 + 0.2 and 0.3 are one value. Other types pass unchanged."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        return round_significant(array.real) + 1j * round_significant(array.imag)
    if array.dtype.kind != "f":
        return array
    with np.errstate(divide="ignore"):
        shift = np.where(array == 0, 0, SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(array))))
    up, down = 10.0 ** shift.clip(0, 22), 10.0 ** (-shift).clip(0, 22)
    rounded = np.array(np.round(array * up / down) * down / up + 0.0)  # adding zero turns -0.0 into 0.0
    far = abs(shift) > 22  # where powers of ten are no longer exact
    rounded[far] = [float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in array[far].tolist()]
    return rounded


def row_keys(columns: Mapping[str, Array]) -> Array:
    """128 bits for each row, which are equal where the values are. 2 and 2.0 are one value."""
    state = np.zeros((len(next(iter(columns.values()))), 2), np.uint64)
    for _, values in sorted(columns.items()):
        if values.dtype.kind in "UT":
            distinct, places = np.unique(values, return_inverse=True)
            digests = b"".join(hashlib.blake2b(text.encode(), digest_size=16).digest() for text in distinct.tolist())
            words = [np.frombuffer(digests, np.uint64).reshape(-1, 2)[places]]
        else:
            words = [(part.astype(float) + 0.0).view(np.uint64)[:, None] for part in (values.real, values.imag)]
        for word in words:
            state ^= word
            for _ in range(2):
                state = state * _MIXERS + _MIXERS[::-1]
                state ^= state >> np.uint64(32)
    return state.view("S16").ravel()
