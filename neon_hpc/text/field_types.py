"""What a field of a campaign file takes, so that a value can be read as the type that is wanted.

A hint is an annotation held as a value, such as `float`, `list[str]` or `Material | str`.
"""

import dataclasses
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from neon_hpc.text.spelling import as_whole_key

# The hint of a field that leaves its type to the value.
OPEN_HINT: object = typing.Any


class Label:
    """The type of a parameter that only stands in names, as in "${id}.npy". It must keep its spelling."""


def alternatives(hint: object) -> list[object]:
    """Give the members of a union, or the one type that is no union."""
    if typing.get_origin(hint) not in (typing.Union, types.UnionType):
        return [hint]
    return [member for part in typing.get_args(hint) for member in alternatives(part)]


def choices_of(hint: object) -> list[str]:
    """Give the words that the `Literal` members of a hint allow."""
    literals = [member for member in alternatives(hint) if typing.get_origin(member) is Literal]
    return [str(choice) for literal in literals for choice in typing.get_args(literal)]


@cache
def field_hints(schema: object) -> dict[str, object]:
    """Give the hint of each field of a dataclass, and nothing for any other hint."""
    if isinstance(schema, type) and dataclasses.is_dataclass(schema):
        return typing.get_type_hints(schema)
    return {}


@dataclass(frozen=True)
class FieldType:
    """The types that one place in a campaign file takes.

    Attributes:
        hints: The types that the field may have. `OPEN_HINT` among them leaves the type to the value.
        by_name: The types of parameters or of a function's arguments. They hold for those entries of a mapping whose
            type the schema leaves open, and for each value that such an entry lists.
        is_named: Whether the hint comes from `by_name`, and not from the schema.
    """

    hints: tuple[object, ...] = (OPEN_HINT,)
    by_name: Mapping[str, object] = dataclasses.field(default_factory=dict)
    is_named: bool = False

    def child(self, key: str | int, node: object) -> "FieldType":
        """Give the type of one entry of a list or mapping, `node`, that stands in this field."""
        if self.is_named:
            if isinstance(key, int):
                return self
            return FieldType(self._declared_mapping[1:], is_named=True) if self._declared_mapping else ANY
        if isinstance(key, int):
            return FieldType(_item_hints(self.hints), self.by_name)
        kind = node.get("kind") if isinstance(node, dict) else None
        hints = _value_hints(self.hints, key, kind if isinstance(kind, str) else None)
        if hints == (OPEN_HINT,) and not self.is_open and key in self.by_name:
            return FieldType((self.by_name[key],), is_named=True)
        return FieldType(hints, self.by_name)

    def key(self, key: str) -> str:
        """Give a key of a mapping in this field as the type that a function declares for it."""
        declared = self._declared_mapping[:1]
        if declared == (str,):
            return str(key)
        if declared == (int,):
            return as_whole_key(key)
        return key

    @property
    def _declared_mapping(self) -> tuple[object, ...]:
        """The types of the keys and the values, if this is a function's argument that declares them."""
        return typing.get_args(self.hints[0]) if self.is_named else ()

    @property
    def is_open(self) -> bool:
        """Whether a value of any type may stand here."""
        return OPEN_HINT in self.hints

    @property
    def takes_text(self) -> bool:
        """Whether the hints name free text, a label or a choice of words."""
        return any(hint in (str, Label) or typing.get_origin(hint) is Literal for hint in self.hints)

    @property
    def takes_number(self) -> bool:
        """Whether the hints name a whole, real or complex number."""
        return any(hint in (int, float, complex) for hint in self.hints)

    @property
    def takes_structure(self) -> bool:
        """Whether a list or a mapping may stand here."""
        containers = (list, tuple, dict)
        return self.is_named or any(
            dataclasses.is_dataclass(hint) or typing.get_origin(hint) in containers for hint in self.hints
        )

    @property
    def takes_only_text(self) -> bool:
        """Whether a single value here must be text, so that it cannot be meant as arithmetic."""
        return self.takes_text and not self.takes_number and not self.is_open


ANY = FieldType()


@cache
def _item_hints(hints: tuple[object, ...]) -> tuple[object, ...]:
    """Give the types that an item may have, in a list that has one of `hints`."""
    lists = [hint for hint in hints if typing.get_origin(hint) in (list, tuple)]
    return _members([item for hint in lists for item in typing.get_args(hint) if item is not ...])


@cache
def _value_hints(hints: tuple[object, ...], key: str, kind: str | None) -> tuple[object, ...]:
    """Give the types that the value under `key` may have, in a mapping of this `kind` that has one of `hints`."""
    value_hints = []
    for hint in hints:
        fields = field_hints(hint)
        is_meant = kind is None or "kind" not in fields or kind in typing.get_args(fields["kind"])
        if typing.get_origin(hint) is dict:
            value_hints.append(typing.get_args(hint)[1])
        elif is_meant and key in fields:
            value_hints.append(fields[key])
    return _members(value_hints)


def _members(hints: list[object]) -> tuple[object, ...]:
    return tuple(member for hint in hints for member in alternatives(hint)) or (OPEN_HINT,)
