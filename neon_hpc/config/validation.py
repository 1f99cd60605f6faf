"""Plain data to dataclasses, through pydantic, with one plain sentence for what is wrong."""

import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from neon_hpc.config.unions import A_LIST, KEYS_AND_VALUES, TEXT, form_of, kinds_of, meant_member
from neon_hpc.errors import InputError, KeyPath, suggestion
from neon_hpc.text.field_types import alternatives, choices_of, field_hints
from neon_hpc.text.resolver import MATERIAL_KEYS

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

T = TypeVar("T")

# The types of pydantic's errors, and one more for a value that has the form of no member of its union.
_UNKNOWN_KEY = "unexpected_keyword_argument"
_MISSING = "missing"
_NOT_A_CHOICE = "literal_error"
_TOO_LONG = "too_long"
_NO_MEMBER = "no_member"
_NOT_A_NUMBER = ("float_parsing", "int_parsing", "complex_type", "complex_str_parsing")
_EXPECTED = {
    "dataclass_type": KEYS_AND_VALUES,
    "dict_type": KEYS_AND_VALUES,
    "tuple_type": A_LIST,
    "list_type": A_LIST,
    "string_type": TEXT,
}


def validated(schema: type[T], data: object, why_not_a_number: Mapping[str, str] | None = None) -> T:
    """Make a dataclass from plain data. Unknown keys, and numbers that are not finite, are refused.

    Args:
        schema: A dataclass, which need know nothing of pydantic.
        data: Nested dicts and lists, with arithmetic already worked out.
        why_not_a_number: For a text, the message to give if it stands where a number must.

    Raises:
        InputError: The data do not fit. It tells of one fault, and its path leads there.
    """
    try:
        return typing.cast(T, _validate(schema, data))
    except ValidationError as error:
        faults = list(_faults(error, _Place((), schema, data)))
    raise min(faults, key=_Fault.rank).explained(why_not_a_number or {})


def _validate(hint: object, data: object) -> object:
    return _adapter(hint).validate_python([data])[0]


@cache
def _adapter(hint: object) -> TypeAdapter[tuple[object, ...]]:
    # Inside a tuple, plain dataclasses take on this configuration.
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return TypeAdapter(tuple[hint], config=config)  # type: ignore[valid-type]


@dataclass(frozen=True)
class _Place:
    """A `value` in the data, with its `path`, the `hint` that it must fit, and the hint of what holds it."""

    path: KeyPath
    hint: object
    value: object
    holder: object = None

    @property
    def members(self) -> list[object]:
        """The types that the value may have, other than None."""
        return [member for member in alternatives(self.hint) if member is not type(None)]

    def child(self, key: str | int) -> "_Place":
        """Give the place of one entry, which may be absent or unknown."""
        holder = next(iter(self.members), None)
        value = None
        if isinstance(self.value, dict):
            value = self.value.get(key)
        elif isinstance(self.value, list | tuple) and isinstance(key, int) and key < len(self.value):
            value = self.value[key]
        return _Place((*self.path, key), _entry_hint(holder, key), value, holder)

    def along(self, keys: Sequence[str | int]) -> "_Place":
        """Follow the keys of pydantic's error as far as the first union, where they go on to name its members."""
        place = self
        for key in keys:
            if len(place.members) > 1:
                break
            place = place.child(key)
        return place


def _entry_hint(holder: object, key: str | int) -> object:
    """Give the type of one entry of a dataclass, mapping or list, or `object` if that is not known."""
    arguments = typing.get_args(holder)
    if form_of(holder) == A_LIST and arguments:
        is_by_position = isinstance(key, int) and key < len(arguments) and ... not in arguments
        return arguments[int(key) if is_by_position else 0]
    if form_of(holder) == KEYS_AND_VALUES and arguments:
        return arguments[-1]
    return field_hints(holder).get(str(key), object)


@dataclass(frozen=True)
class _Fault:
    """What is wrong at one place.

    Attributes:
        place: Where it is.
        type: The type of pydantic's error.
        message: How pydantic words it.
        raised: The exception of a dataclass's own check, if that is the fault.
        choices: The words that may stand there.
    """

    place: _Place
    type: str
    message: str = ""
    raised: object = None
    choices: Sequence[str] = ()

    @classmethod
    def of(cls, details: "ErrorDetails", place: _Place) -> "_Fault":
        """Take over one of pydantic's errors."""
        raised = details.get("ctx", {}).get("error")
        place = replace(place, value=details["input"])
        return cls(place, details["type"], details["msg"], raised, choices_of(place.hint))

    @property
    def key(self) -> str | int:
        """The key or index under which the value stands."""
        return self.place.path[-1] if self.place.path else ""

    def rank(self) -> tuple[bool, bool, bool]:
        """Put causes before effects: a wrong kind makes keys unknown, and a misspelt key leaves another missing."""
        is_wrong_kind = self.type == _NOT_A_CHOICE and self.key == "kind"
        return not is_wrong_kind, self.type != _UNKNOWN_KEY, self.type == _MISSING

    def explained(self, why_not_a_number: Mapping[str, str]) -> InputError:
        """Give the error for the user."""
        if isinstance(self.raised, InputError):
            return self.raised.under(*self.place.path)
        if self.type == _UNKNOWN_KEY:
            message = f"Unknown key '{self.key}'.{self._advice_on_key()}"
        elif self.type == _MISSING:
            message = "This list is too short." if isinstance(self.key, int) else f"The key '{self.key}' is missing."
        else:
            message = self._about_value(why_not_a_number)
        return InputError(message, self.place.path)

    def _advice_on_key(self) -> str:
        siblings = field_hints(self.place.holder)
        for name, hint in siblings.items():
            if any(self.key in field_hints(member) for member in alternatives(hint)):
                return f" It belongs under '{name}'."
        return suggestion(self.key, siblings)

    def _about_value(self, why_not_a_number: Mapping[str, str]) -> str:
        given = self.place.value
        if self.type == _NOT_A_CHOICE and self.choices:
            return f"'{given}' is not a choice here, nor a parameter.{suggestion(given, self.choices)}"
        if self.type in _NOT_A_NUMBER and isinstance(given, str):
            return why_not_a_number.get(given, f"Expected a number; got '{given}'.")
        if self.key in MATERIAL_KEYS and isinstance(given, int | float | complex):
            return f"Say what {given:g} is: {{index: {given:g}}} or {{epsilon: {given:g}}}."
        shown = "nothing" if given is None else repr(given)[:60]
        if self.type == _NO_MEMBER:
            forms = dict.fromkeys(map(form_of, self.place.members))
            return f"Expected {', or '.join(forms)}; got {shown}."
        if self.type == _TOO_LONG:
            return f"This list is too long; got {shown}."
        if self.type in _EXPECTED:
            return f"Expected {_EXPECTED[self.type]}; got {shown}."
        return f"{self.message}; got {shown}."


def _faults(error: ValidationError, top: _Place) -> Iterator[_Fault]:
    """Give the faults in the value at `top`. In a union, only those of the member that was meant count."""
    unions_seen = set()
    for details in error.errors():
        keys = details["loc"][1:]
        place = top.along(keys)
        if place.path == (*top.path, *keys):
            yield _Fault.of(details, place)
        elif place.path not in unions_seen:
            unions_seen.add(place.path)
            # The member passes if it was refused for a constraint in `Annotated`, which hints leave out.
            yield from _faults_in_union(place) or [_Fault.of(details, place)]


def _faults_in_union(place: _Place) -> list[_Fault]:
    member = meant_member(place.members, place.value)
    if member is not None:
        try:
            _validate(member, place.value)
        except ValidationError as error:
            return list(_faults(error, replace(place, hint=member)))
        return []
    kinds = kinds_of(place.members)
    if kinds and isinstance(place.value, dict):
        return [_Fault(place.child("kind"), _NOT_A_CHOICE, choices=kinds)]
    return [_Fault(place, _NO_MEMBER)]
