"""Joining and comparing outputs whose arrays by order have different lengths.

Fewer orders may propagate in a part of a batch than in all of it, and a low rung may lack some that propagate. Order 0
is in the middle of each axis, so such arrays are padded or cropped on both sides.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from neon_hpc.problems import cell_outputs, helmholtz
from neon_hpc.solvers.modal.batch import BatchOutputs

_BY_ORDER = {*helmholtz.BY_ORDER, *cell_outputs.BY_ORDER}


def with_orders_of(pattern: BatchOutputs, outputs: BatchOutputs) -> BatchOutputs:
    """Give the outputs with as many diffraction orders as `pattern` has."""
    return _resized(outputs, _lengths(pattern))


def updated(outputs: BatchOutputs, places: Tensor, finer: BatchOutputs) -> BatchOutputs:
    """Put the finer outputs of some members in their places."""
    outputs, finer = _widened([outputs, finer])
    return {name: values.index_copy(0, places, finer[name]) for name, values in outputs.items()}


def concatenated(parts: list[BatchOutputs]) -> BatchOutputs:
    """Join the outputs of the parts of a batch, one after another."""
    parts = _widened(parts)
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _lengths(outputs: BatchOutputs) -> list[int]:
    return next((list(values.shape[1:]) for name, values in outputs.items() if name in _BY_ORDER), [])


def _widened(parts: list[BatchOutputs]) -> list[BatchOutputs]:
    longest = [max(lengths) for lengths in zip(*map(_lengths, parts), strict=True)]
    return [_resized(part, longest) for part in parts]


def _resized(outputs: BatchOutputs, lengths: list[int]) -> BatchOutputs:
    spare = [(wanted - length) // 2 for wanted, length in zip(lengths, _lengths(outputs), strict=True)]
    if not any(spare):
        return outputs
    on_both_sides = [count for count in reversed(spare) for _ in range(2)]
    return {name: pad(values, on_both_sides) if name in _BY_ORDER else values for name, values in outputs.items()}
