"""Which member of a union a value was meant as, judged by its form, its `kind` and its keys.

This only decides which fault to tell of, once every member has refused the value. What is accepted is left to
pydantic, which tries them all: a mapping may leave out its `kind`, and members may differ in nothing but their types.
"""

import typing
from collections.abc import Collection, Mapping, Sequence

from neon_hpc.errors import guess
from neon_hpc.text.field_types import choices_of, field_hints

KEYS_AND_VALUES = "keys and values"
A_LIST = "a list"
TEXT = "text"
_SINGLE_FORMS: dict[object, str] = {int: "a whole number", float: "a number", complex: "a number", str: TEXT}


def form_of(hint: object) -> str:
    """Say in words how a value of this type is written."""
    container = typing.get_origin(hint) or hint
    if field_hints(container):
        return KEYS_AND_VALUES
    if isinstance(container, type) and issubclass(container, Collection) and not issubclass(container, str):
        return KEYS_AND_VALUES if issubclass(container, Mapping) else A_LIST
    if choices := choices_of(hint):
        return f"one of {', '.join(choices)}"
    return _SINGLE_FORMS.get(hint, "a single value")


def kinds_of(hints: Sequence[object]) -> list[str]:
    """Give the words that these dataclasses take as their `kind`."""
    return [kind for hint in hints for kind in choices_of(field_hints(hint).get("kind"))]


def meant_member(members: Sequence[object], value: object) -> object | None:
    """Give the member of a union that `value` was meant as, or None if none has its form or its kind."""
    if isinstance(value, dict):
        return _meant_mapping([member for member in members if form_of(member) == KEYS_AND_VALUES], value)
    if isinstance(value, list | tuple):
        return next((member for member in members if form_of(member) == A_LIST), None)
    other_forms = [KEYS_AND_VALUES, A_LIST] if isinstance(value, str) else [KEYS_AND_VALUES, A_LIST, TEXT]
    return next((member for member in members if form_of(member) not in other_forms), None)


def _meant_mapping(members: Sequence[object], value: Mapping[str, object]) -> object | None:
    if "kind" in value and kinds_of(members):
        members = [member for member in members if value["kind"] in kinds_of([member])]
    return max(members, key=lambda member: _likeness(member, value), default=None)


def _likeness(member: object, keys: Collection[str]) -> tuple[int, int, bool]:
    """Rank a member by the keys that it knows, then by those that it nearly knows. A plain dict wins over none."""
    fields = field_hints(member)
    unknown = [key for key in keys if key not in fields]
    misspelt = [key for key in unknown if guess(key, fields)]
    return len(keys) - len(unknown), len(misspelt), not fields
