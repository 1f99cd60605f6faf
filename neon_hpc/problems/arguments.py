"""Checking the arguments of a problem's classes against their annotations, as a campaign file's keys are checked."""

import cmath
import numbers
import os
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from neon_hpc.errors import InputError, guess
from neon_hpc.text.field_types import OPEN_HINT, alternatives, choices_of
from neon_hpc.text.resolver import MATERIAL_KEYS

# Gives the value as it is to be kept, or raises TypeError.
_Reader = Callable[[object], object]

_DESCRIPTIONS: dict[object, str] = {
    int: "a whole number",
    float: "a finite real number",
    complex: "a finite number",
    str: "text",
}


class _CheckedField(NamedTuple):
    key: str
    hint: object
    default: object
    read: _Reader


def check_arguments(owner: object) -> None:
    """Refuse any field of a frozen dataclass that is not what its annotation says.

    A tensor may stand for a number. Lists and arrays become tuples, and paths become text.
    """
    values = vars(owner)
    schema: type = type(owner)
    for key, hint, default, read in _checked_fields(schema):
        if values[key] is not default:
            try:
                values[key] = read(values[key])
            except TypeError:
                raise InputError(_complaint(key, hint, values[key]), (key,)) from None


@cache
def _checked_fields(schema: type) -> list[_CheckedField]:
    """Give a class's fields with their readers, which are made once since every case of a sweep needs them."""
    return [
        _CheckedField(key, hint, getattr(schema, key, ...), _reader(hint))
        for key, hint in typing.get_type_hints(schema).items()
        if hint is not OPEN_HINT
    ]


def _reader(hint: object) -> _Reader:
    readers = [_member_reader(member) for member in alternatives(hint)]

    def first_that_fits(value: object) -> object:
        for read in readers:
            try:
                return read(value)
            except TypeError:
                continue
        raise TypeError

    return readers[0] if len(readers) == 1 else first_that_fits


def _member_reader(hint: object) -> _Reader:
    """Give the reader for a hint that is no union."""
    if hint in (int, float, complex):
        return lambda value: _number(value, hint)
    parts = typing.get_args(hint)
    if typing.get_origin(hint) is Literal:
        return lambda value: _choice(value, parts)
    if typing.get_origin(hint) is tuple:
        readers = [_reader(part) for part in parts if part is not ...]
        return lambda value: _tuple(value, readers, is_any_length=... in parts)
    assert isinstance(hint, type), f"Arguments of the type {hint} cannot be checked."
    return lambda value: _instance(value, hint)


def _choice(value: object, choices: tuple[object, ...]) -> object:
    if not isinstance(value, str) or value not in choices:
        raise TypeError
    return value


def _instance(value: object, wanted: type) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, wanted):
        raise TypeError
    return value


def _number(value: Any, wanted: object) -> object:
    if hasattr(value, "requires_grad"):
        if wanted is int or (wanted is float and value.is_complex()):
            raise TypeError
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    fits = isinstance(value, numbers.Complex if wanted is complex else numbers.Real) and not isinstance(value, bool)
    if not fits or not cmath.isfinite(value) or (wanted is int and value % 1):
        raise TypeError
    return value


def _tuple(value: Any, readers: list[_Reader], *, is_any_length: bool) -> tuple[object, ...]:
    if not (isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0):
        raise TypeError
    if is_any_length:
        return tuple(map(readers[0], value))
    if len(value) != len(readers):
        raise TypeError
    return tuple(read(part) for read, part in zip(readers, value, strict=True))


def _complaint(key: str, hint: object, value: object) -> str:
    advice = ""
    if isinstance(value, str):
        advice = guess(value, choices_of(hint))
    elif key in MATERIAL_KEYS and isinstance(value, int | float | complex):
        advice = f" Say what it is: Material(index={value:g}) or Material(epsilon={value:g})."
    return f"{key} must be {_described(hint)}; got {repr(value)[:60]}.{advice}"


def _described(hint: object) -> str:
    """Say in words what a hint takes, leaving out None."""
    members = [member for member in alternatives(hint) if member is not type(None)]
    if len(members) > 1:
        return " or ".join(map(_described, members))
    member = members[0]
    if isinstance(member, type):
        return _DESCRIPTIONS.get(member, f"a {member.__name__}")
    parts = typing.get_args(member)
    if typing.get_origin(member) is Literal:
        return " or ".join(map(repr, parts))
    container = "a list" if ... in parts else "a pair"
    return f"{container}, each {_described(parts[0])}"
