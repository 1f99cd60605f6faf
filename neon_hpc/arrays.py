"""The array type that annotations share, and the rounding that makes two typed numbers the same."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

SIGNIFICANT_DIGITS = 12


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
