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
    magnitude = np.floor(np.log10(np.clip(np.abs(array), 1e-290, None)))
    shift = SIGNIFICANT_DIGITS - 1 - magnitude
    up, down = 10.0 ** np.maximum(shift, 0), 10.0 ** np.maximum(-shift, 0)
    return np.asarray(np.round(array * up / down) * down / up + 0.0)  # adding zero turns -0.0 into 0.0
