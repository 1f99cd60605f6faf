"""What a field of a campaign file takes, so that a value can be read as the type that is wanted."""

import dataclasses
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from neon_hpc.text.spelling import as_whole_key


class Label:
    """The type of a parameter that only stands in names, as in "${id}.npy". It must keep its spelling."""


def alternatives(hint: Any) -> list[Any]:
    """Give the members of a union, or the one type that is no union."""
    is_union = typing.get_origin(hint) in (typing.Union, type(int | str))
    return [leaf for part in typing.get_args(hint) for leaf in alternatives(part)] if is_union else [hint]


@cache
def field_hints(schema: type) -> dict[str, Any]:
    return typing.get_type_hints(schema)


@dataclass(frozen=True)
class FieldType:
    """`hints` are the types that a field may have. `Any` among them leaves the type to the value.

    `by_name` gives the types of parameters or of a function's arguments. They hold for those entries of a mapping
    whose type the schema leaves open, and for each value that such an entry lists.
    """

    hints: tuple[Any, ...] = (Any,)
    by_name: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    is_named: bool = False

    def child(self, key: str | int, node: Any) -> "FieldType":
        """Give the type of one entry of a list or mapping, `node`, that stands in this field."""
        if self.is_named:
            if isinstance(key, int):
                return self
            return FieldType(self._declared_mapping[1:], is_named=True) if self._declared_mapping else ANY
        kind = node.get("kind") if isinstance(node, dict) else None
        hints = _entry_hints(self.hints, key if isinstance(key, str) else 0, kind if isinstance(kind, str) else None)
        if hints == (Any,) and not self.is_open and key in self.by_name:
            return FieldType((self.by_name[str(key)],), is_named=True)
        return FieldType(hints, self.by_name)

    def key(self, key: str) -> str:
        """Give a key of a mapping in this field as the type that a function declares for it."""
        declared = self._declared_mapping[:1]
        return str(key) if declared == (str,) else as_whole_key(key) if declared == (int,) else key

    @property
    def _declared_mapping(self) -> tuple[Any, ...]:
        """The types of the keys and the values, if this is a function's argument that declares them."""
        return typing.get_args(self.hints[0]) if self.is_named else ()

    @property
    def is_open(self) -> bool:
        return Any in self.hints

    @property
    def takes_text(self) -> bool:
        return any(hint in (str, Label) or typing.get_origin(hint) is Literal for hint in self.hints)

    @property
    def takes_number(self) -> bool:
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
        return self.takes_text and not self.takes_number and not self.is_open


ANY = FieldType()


@cache
def _entry_hints(hints: tuple[Any, ...], key: str | int, kind: str | None) -> tuple[Any, ...]:
    entries = []
    for hint in hints:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if isinstance(key, int):
            entries += [entry for entry in arguments if entry is not ...] if origin in (list, tuple) else []
        elif origin is dict:
            entries.append(arguments[1])
        elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
            fields = field_hints(hint)
            is_meant = kind is None or "kind" not in fields or kind in typing.get_args(fields["kind"])
            entries += [fields[key]] if is_meant and key in fields else []
    return tuple(leaf for entry in entries for leaf in alternatives(entry)) or (Any,)
