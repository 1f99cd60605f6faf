"""A problem whose numbers may be arithmetic on parameters.

`Resolver` turns the plain data of a file into data with placeholders. `Template` pairs them with one finished problem,
and makes the others by replacing what they stand for. Their values may be floats or tensors.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from neon_hpc.errors import InputError, KeyPath
from neon_hpc.identity import changed_settings, comparable
from neon_hpc.text.expressions import Expression
from neon_hpc.text.placeholders import Placeholder, Text, value_of

T = TypeVar("T")

# Placeholders nested by the keys of their paths. Only the parts of a problem that hold one have a branch.
_Branches = dict[str | int, "_Branches | Placeholder"]


class Template(Generic[T]):
    """A problem as a function of its parameters.

    Attributes:
        example: The problem for any one case, as a frozen dataclass.
        placeholders: What differs between cases, by the field names, keys and indices that lead to it in `example`.
    """

    def __init__(self, example: T, placeholders: Mapping[KeyPath, Placeholder]) -> None:
        self.example = example
        self.placeholders = dict(placeholders)
        self._branches = _nested(self.placeholders)

    @property
    def parameters(self) -> set[str]:
        """The names that a case must give values for."""
        return {name for placeholder in self.placeholders.values() for name in placeholder.names}

    @property
    def files(self) -> dict[KeyPath, Text]:
        """The placeholders that name files. Every file has one, even if it is the same in all cases."""
        return {
            path: placeholder
            for path, placeholder in self.placeholders.items()
            if isinstance(placeholder, Text) and placeholder.folder is not None
        }

    def __call__(self, values: Mapping[str, object]) -> T:
        """Make the problem for the `values` of its parameters, which its classes check as they are made."""
        return _replaced(self.example, self._branches, values, ())

    def value(self, keys: str | KeyPath, values: Mapping[str, object]) -> Any:
        """Give the one setting at a key or a path without making a problem, so that the parameters may be arrays."""
        path = (keys,) if isinstance(keys, str) else keys
        if path in self.placeholders:
            return self.placeholders[path](values)
        part: object = self.example
        for key in path:
            part = part[int(key)] if isinstance(part, tuple) else getattr(part, str(key))
        return part

    def described(self) -> dict[str, Any]:
        """Give the problem as plain data, which a campaign file would read back as this template."""
        return _plain(self.example, self._branches, _as_typed)

    def canonical(self) -> dict[str, Any]:
        """Give what decides the numbers, apart from files.

        Defaults are left out, so that a new setting changes no identity.
        """
        return _plain(self.example, self._branches, _as_compared)


def _nested(placeholders: Mapping[KeyPath, Placeholder]) -> _Branches:
    root: _Branches = {}
    for path, placeholder in placeholders.items():
        branches = root
        for key in path[:-1]:
            inner = branches.setdefault(key, {})
            assert isinstance(inner, dict), "Nothing stands inside a placeholder."
            branches = inner
        branches[path[-1]] = placeholder
    return root


def _replaced(node: Any, branches: _Branches | Placeholder, values: Mapping[str, object], path: KeyPath) -> Any:
    """Give a part of a problem with its placeholders worked out. Parts that hold none are shared, not copied."""
    if not isinstance(branches, dict):
        return value_of(branches, values, path)
    if isinstance(node, tuple | list):
        items = list(node)
        for index, item in enumerate(node):
            if index in branches:
                items[index] = _replaced(item, branches[index], values, (*path, index))
        return type(node)(items)
    if isinstance(node, dict):
        return node | {key: _replaced(node[key], inner, values, (*path, key)) for key, inner in branches.items()}
    changes = {
        str(key): _replaced(getattr(node, str(key)), inner, values, (*path, key)) for key, inner in branches.items()
    }
    try:
        return dataclasses.replace(node, **changes)
    except InputError as error:
        raise error.under(*path) from None


def _plain(node: object, branches: _Branches | Placeholder, convert: Callable[[object], object]) -> Any:
    """Give a part of a problem as dicts and lists of converted values, without the settings at their defaults."""
    if not isinstance(branches, dict):
        return convert(branches)
    if dataclasses.is_dataclass(node):
        node = changed_settings(node, keep=branches)
    if isinstance(node, dict):
        return {key: _plain(value, branches.get(key, {}), convert) for key, value in node.items()}
    if isinstance(node, tuple | list):
        return [_plain(item, branches.get(index, {}), convert) for index, item in enumerate(node)]
    return convert(node)


def _as_compared(leaf: object) -> object:
    if isinstance(leaf, Placeholder):
        return {"slot": leaf.canonical()}  # this key is part of stored identities
    return comparable(leaf)


def _as_typed(leaf: object) -> object:
    if isinstance(leaf, complex):
        return repr(leaf) if leaf.imag else leaf.real
    if isinstance(leaf, Expression):
        return leaf.canonical()
    if isinstance(leaf, Text):
        return leaf.pattern
    return leaf
