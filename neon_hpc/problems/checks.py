"""Checks of a problem's numbers, which may be floats or batches of them in tensors."""

from typing import Any

from neon_hpc.errors import GeometryError, InputError


def holds(condition: Any) -> bool:
    return bool(condition.all() if hasattr(condition, "all") else condition)


def shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, int | float | complex) else str(value)


def check_positive(owner: object, *keys: str) -> None:
    for key in keys:
        if (value := getattr(owner, key)) is not None and not holds((value > 0) & (value < float("inf"))):
            raise InputError(f"{key} must be above zero; got {shown(value)}.", (key,))


def check_whole(owner: object, key: str, low: int, high: int) -> None:
    if (value := getattr(owner, key)) is not None and not (low <= value <= high and value % 1 == 0):
        raise InputError(f"{key} must be a whole number from {low} to {high}; got {value:g}.", (key,))


def check_span(span: tuple[Any, Any] | None, key: str, *, may_be_empty: bool = True) -> None:
    if span is not None and not holds(span[0] <= span[1] if may_be_empty else span[0] < span[1]):
        raise GeometryError(f"{key} must run from low to high; got {shown(span[0])} to {shown(span[1])}.", (key,))


def check_lets_light_in(below: Any) -> None:
    """From the permittivity of the lower half-space."""
    if not holds(below.real > 0):
        raise InputError("Light comes from below, so that material cannot be a metal.", ("below",))
