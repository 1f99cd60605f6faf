"""Working through large arrays in parts that stay in a CPU's cache, which is about three times as quick."""

import torch

_CACHED_VALUES = 150_000


def in_parts(count: int, values_of_each: int, device: torch.device) -> list[slice]:
    """Divide so many items, each of so many complex values, into parts. A GPU is quickest with all at once."""
    size = max(_CACHED_VALUES // values_of_each if device.type == "cpu" else count, 1)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
