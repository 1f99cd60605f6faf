"""Checks of a problem's numbers, which may be floats or batches of them in tensors."""

import math
from typing import TYPE_CHECKING

from neon_hpc.errors import GeometryError, InputError

if TYPE_CHECKING:
    from torch import Tensor


def holds(condition: object) -> bool:
    """Say whether a comparison is true, and for a batch whether it is true of every member."""
    return bool(condition.all() if hasattr(condition, "all") else condition)


def is_zero(value: object) -> bool:
    """Say whether a number is zero, for every member of a batch, and no gradient is wanted for it."""
    return not getattr(value, "requires_grad", False) and holds(value == 0)


def shown(value: object) -> str:
    """Give a number or a tensor as a message shows it."""
    return f"{value:g}" if isinstance(value, int | float | complex) else str(value)


def check_positive(owner: object, *keys: str) -> None:
    """Refuse any of these fields of `owner` that is set, and is not finite and above zero."""
    for key in keys:
        value = getattr(owner, key)
        if value is not None and not holds((value > 0) & (value < math.inf)):
            raise InputError(f"{key} must be above zero; got {shown(value)}.", (key,))


def check_not_negative(owner: object, *keys: str) -> None:
    """Refuse any of these sizes of `owner` that is set, and is below zero. In a sweep, only such cases fail."""
    for key in keys:
        size = getattr(owner, key)
        if size is not None and not holds(size >= 0):
            raise GeometryError(f"{key} must not be negative; got {shown(size)}.", (key,))


def check_sidewall_angle(angle: float) -> None:
    """Refuse a wall that leans by a right angle or more."""
    if not holds(abs(angle) < 90):
        rule = "sidewall_angle counts from the vertical, and must lie between -90 and 90 degrees"
        raise GeometryError(f"{rule}; got {shown(angle)}.", ("sidewall_angle",))


def check_whole(owner: object, key: str, low: int, high: int) -> None:
    """Refuse a field of `owner` that is set, and is not a whole number from `low` to `high`."""
    value = getattr(owner, key)
    if value is not None and not (low <= value <= high and value % 1 == 0):
        raise InputError(f"{key} must be a whole number from {low} to {high}; got {value:g}.", (key,))


def check_span(span: tuple[float, float] | None, key: str, *, may_be_empty: bool = True) -> None:
    """Refuse a span that runs backwards. In a sweep, only the cases in which it does so fail."""
    if span is None:
        return
    low, high = span
    if not holds(low <= high if may_be_empty else low < high):
        raise GeometryError(f"{key} must run from low to high; got {shown(low)} to {shown(high)}.", (key,))


def check_lets_light_in(below: "complex | Tensor") -> None:
    """Refuse a lower half-space whose permittivity, `below`, is a metal's."""
    if not holds(below.real > 0):
        raise InputError("Light comes from below, so that material cannot be a metal.", ("below",))


def check_incidence(angle: float) -> None:
    """Refuse an `angle` of incidence, in degrees from the normal, at which no light arrives."""
    if not holds(abs(angle) < 90):
        raise InputError(f"angle must lie between -90 and 90 degrees; got {shown(angle)}.", ("angle",))
