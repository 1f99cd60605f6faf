"""Checking the arguments of a problem's classes against their annotations, as a campaign file's keys are checked."""

import cmath
import numbers
import os
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

from neon_hpc.errors import InputError, suggestion

# Gives the value as it is to be kept, or raises TypeError.
Reader = Callable[[Any], Any]


def check_arguments(owner: Any) -> None:
    """Refuse any field of a frozen dataclass that is not what its annotation says.

    A tensor may stand for a number. Lists and arrays become tuples, and paths become text.
    """
    fields = vars(owner)
    kind: type = type(owner)
    for key, hint, default, read in _readers(kind):
        if fields[key] is not default:
            try:
                fields[key] = read(fields[key])
            except TypeError:
                raise InputError(_complaint(key, hint, fields[key]), (key,)) from None


@cache
def _readers(kind: type) -> list[tuple[str, Any, Any, Reader]]:
    hints = typing.get_type_hints(kind)
    return [(key, hint, getattr(kind, key, ...), _reader(hint)) for key, hint in hints.items() if hint is not Any]


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _reader(hint: Any) -> Reader:
    readers = [_plain_reader(alternative) for alternative in _alternatives(hint)]

    def first_that_fits(value: Any) -> Any:
        for read in readers:
            try:
                return read(value)
            except TypeError:
                continue
        raise TypeError

    return readers[0] if len(readers) == 1 else first_that_fits


def _plain_reader(hint: Any) -> Reader:
    if hint in (int, float, complex):
        return lambda value: _number(value, hint)
    parts = typing.get_args(hint)
    if typing.get_origin(hint) is tuple:
        readers = [_reader(part) for part in parts if part is not ...]
        return lambda value: _tuple(value, readers, is_any_length=... in parts)

    def read(value: Any) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        is_choice = typing.get_origin(hint) is Literal
        if not (isinstance(value, str) and value in parts if is_choice else isinstance(value, hint)):
            raise TypeError
        return value

    return read


def _number(value: Any, kind: type) -> Any:
    if hasattr(value, "requires_grad"):
        if kind is int or (kind is float and value.is_complex()):
            raise TypeError
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    fits = isinstance(value, numbers.Complex if kind is complex else numbers.Real) and not isinstance(value, bool)
    if not fits or not cmath.isfinite(value) or (kind is int and value % 1):
        raise TypeError
    return value


def _tuple(value: Any, readers: list[Reader], *, is_any_length: bool) -> tuple[Any, ...]:
    if not (isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0):
        raise TypeError
    if is_any_length:
        return tuple(map(readers[0], value))
    if len(value) != len(readers):
        raise TypeError
    return tuple(read(part) for read, part in zip(readers, value, strict=True))


def _complaint(key: str, hint: Any, value: Any) -> str:
    choices = [choice for part in _alternatives(hint) if typing.get_origin(part) is Literal for choice in part.__args__]
    hint_text = suggestion(value, choices) if isinstance(value, str) else ""
    if key in ("material", "below", "above") and isinstance(value, int | float | complex):
        hint_text = f" Say what it is: Material(index={value:g}) or Material(epsilon={value:g})."
    return f"{key} must be {_described(hint)}; got {repr(value)[:60]}.{hint_text if 'Choose' not in hint_text else ''}"


def _described(hint: Any) -> str:
    alternatives = [part for part in _alternatives(hint) if part is not type(None)]
    if len(alternatives) > 1:
        return " or ".join(map(_described, alternatives))
    hint = alternatives[0]
    parts = typing.get_args(hint)
    if typing.get_origin(hint) is Literal:
        return " or ".join(map(repr, parts))
    if typing.get_origin(hint) is tuple:
        return f"{'a list' if ... in parts else 'a pair'}, each {_described(parts[0])}"
    names = {int: "a whole number", float: "a finite real number", complex: "a finite number", str: "text"}
    return names.get(hint, f"a {hint.__name__}")
