"""The least and the most of several values, entry by entry. Each may be a number, an array or a tensor."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np


def least(*values: Any) -> Any:
    return reduce(partial(_extreme, np.minimum, "max"), values)


def most(*values: Any) -> Any:
    return reduce(partial(_extreme, np.maximum, "min"), values)


def _extreme(function: Callable[..., Any], bound: str, first: Any, second: Any) -> Any:
    """NumPy would drop a tensor's gradient, so a tensor is clamped by the other value."""
    first, second = (second, first) if hasattr(second, "requires_grad") else (first, second)
    return first.clamp(**{bound: second}) if hasattr(first, "requires_grad") else function(first, second)
