"""Plain data to dataclasses, through pydantic, with one plain sentence for what is wrong."""

import dataclasses
import re
import typing
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from neon_hpc.errors import InputError, KeyPath, suggestion
from neon_hpc.text.field_types import alternatives

T = TypeVar("T")

_NOT_A_NUMBER = ("float_parsing", "int_parsing", "complex_type", "complex_str_parsing")
_EXPECTED = {
    "dataclass_type": "keys and values",
    "dict_type": "keys and values",
    "tuple_type": "a list",
    "list_type": "a list",
    "string_type": "text",
}


@cache
def _adapter(schema: type) -> TypeAdapter[Any]:
    # Inside a tuple, plain dataclasses take on this configuration.
    return TypeAdapter(tuple[schema], config=ConfigDict(extra="forbid", allow_inf_nan=False))  # type: ignore[valid-type]


def validated(schema: type[T], data: Any, why_not_a_number: Mapping[str, str] | None = None) -> T:
    try:
        return typing.cast(T, _adapter(schema).validate_python([data])[0])  # type: ignore[arg-type]
    except ValidationError as error:
        faults = [_Fault(dict(details), schema, data) for details in error.errors()]
    raise _most_telling(faults).explained(why_not_a_number or {})


def _fields(hints: list[Any]) -> dict[str, Any]:
    return {
        key: value
        for hint in hints
        if dataclasses.is_dataclass(hint)
        for key, value in typing.get_type_hints(hint).items()
    }


class _Fault:
    """One of pydantic's errors. Its location mixes keys with the names of the alternatives that were tried."""

    def __init__(self, details: dict[str, Any], schema: type, data: Any) -> None:
        self.details, self.type = details, details["type"]
        self.path: KeyPath = ()
        self.branch: tuple[Any, ...] = ()
        self.siblings: dict[str, Any] = {}
        hints, location = [schema], details["loc"][1:]
        for depth, step in enumerate(location, 1):
            is_absent = self.type == "missing" and depth == len(location)
            if (
                is_absent
                or (isinstance(data, dict) and step in data)
                or (isinstance(data, list) and isinstance(step, int))
            ):
                self.path, self.siblings, data = (*self.path, step), _fields(hints), None if is_absent else data[step]
                inner = (
                    [self.siblings[step]]
                    if step in self.siblings
                    else [part for hint in hints for part in typing.get_args(hint)]
                )
                hints = [leaf for hint in inner for leaf in alternatives(hint)]
            else:
                self.branch = location[:depth]
                hints = [hint for hint in hints if getattr(hint, "__name__", None) == step] or hints
        self.choices = re.findall(r"'([^']*)'", str(details.get("ctx", {}).get("expected", "")))

    @property
    def is_wrong_kind(self) -> bool:
        return self.type == "literal_error" and self.path[-1:] == ("kind",)

    def explained(self, why_not_a_number: Mapping[str, str]) -> InputError:
        given, key = self.details["input"], self.path[-1] if self.path else ""
        if isinstance(raised := self.details.get("ctx", {}).get("error"), InputError):
            return raised.under(*self.path)
        if self.type == "unexpected_keyword_argument":
            message = f"Unknown key '{key}'.{self._where_it_belongs(str(key)) or suggestion(key, self.siblings)}"
        elif self.type == "missing":
            message = "This list is too short." if isinstance(key, int) else f"The key '{key}' is missing."
        elif self.type == "literal_error":
            message = f"'{given}' is not a choice here, nor a parameter.{suggestion(given, self.choices)}"
        elif self.type in _NOT_A_NUMBER and isinstance(given, str):
            message = why_not_a_number.get(given, f"Expected a number; got '{given}'.")
        elif key in ("material", "below", "above") and isinstance(given, int | float | complex):
            message = f"Say what {given:g} is: {{index: {given:g}}} or {{epsilon: {given:g}}}."
        elif self.type in _EXPECTED:
            message = f"Expected {_EXPECTED[self.type]}; got {'nothing' if given is None else repr(given)[:60]}."
        else:
            message = f"{self.details['msg']}; got {repr(given)[:60]}."
        return InputError(message, self.path)

    def _where_it_belongs(self, key: str) -> str:
        homes = [name for name, hint in self.siblings.items() if key in _fields(alternatives(hint))]
        return f" It belongs under '{homes[0]}'." if homes else ""


def _most_telling(faults: list[_Fault]) -> _Fault:
    """Of the alternatives that pydantic tried, the fault of the one that was meant."""
    wrong_kinds = [fault for fault in faults if fault.is_wrong_kind]
    meant = [
        fault
        for fault in faults
        if not any(
            fault.details["loc"][: len(other.details["loc"]) - 1] == other.details["loc"][:-1]
            for other in wrong_kinds[:200]
        )
    ]
    if not meant:
        first = wrong_kinds[0]
        first.choices = [choice for fault in wrong_kinds if fault.path == first.path for choice in fault.choices]
        return first
    per_branch = Counter(fault.branch for fault in meant)
    return min(
        meant,
        key=lambda fault: (
            fault.type in _EXPECTED,
            fault.type != "unexpected_keyword_argument",
            per_branch[fault.branch],
            fault.type == "missing",
        ),
    )
