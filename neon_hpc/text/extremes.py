"""The least and the most of several values, entry by entry. Each may be a number, an array or a tensor."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np


def least(*values: object) -> Any:
    """Give the smallest of the values at each entry, as a tensor if any of them is one."""
    return reduce(partial(_extreme, np.minimum, "max"), values)


def most(*values: object) -> Any:
    """Give the largest of the values at each entry, as a tensor if any of them is one."""
    return reduce(partial(_extreme, np.maximum, "min"), values)


def _extreme(of_arrays: Callable[..., object], bound: str, first: object, second: object) -> object:
    """Give the extreme of two values. NumPy would drop a tensor's gradient, so a tensor is clamped by the other."""
    if hasattr(second, "clamp"):
        return second.clamp(**{bound: first})
    if hasattr(first, "clamp"):
        return first.clamp(**{bound: second})
    return of_arrays(first, second)
