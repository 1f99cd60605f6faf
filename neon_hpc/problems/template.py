"""A problem whose numbers may be arithmetic on parameters.

`Resolver` turns the plain data of a file into data with slots. `Template` pairs the slots with one finished problem,
and makes the others by replacing what the slots stand for. Their values may be floats or tensors.
"""

import cmath
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import reduce
from typing import Any, Generic, TypeVar

from neon_hpc.arrays import round_significant
from neon_hpc.errors import GeometryError, InputError, KeyPath, suggestion
from neon_hpc.problems.expressions import Expression
from neon_hpc.problems.files import Folder

T = TypeVar("T")

MAX_REPEATS = 10_000
MAX_VALUES = 1_000_000
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_ALWAYS_TEXT = ("kind", "name", "function")


class Quoted(str):
    """Text that stood in quotes. For a user's function it stays text, unless it names a parameter or a variable."""


@dataclasses.dataclass(frozen=True)
class Text:
    """Text in which ${name} stands for a parameter. With a `folder`, a path that starts there."""

    pattern: str
    folder: Folder | None = None

    @property
    def names(self) -> set[str]:
        return set(_PLACEHOLDER.findall(self.pattern))

    def __call__(self, values: Mapping[str, Any]) -> str:
        text = _PLACEHOLDER.sub(lambda match: str(values[match[1]]), self.pattern)
        return text if self.folder is None else self.folder.locate(text)

    def canonical(self) -> str:
        return self.pattern if self.folder is None else "a file"  # which counts by its content alone


Slot = Expression | Text


class Resolver:
    """Works out what it can from `variables`, and leaves a slot wherever `parameters` are needed.

    Text that is not arithmetic on known names stays text, for the schema to accept or refuse.
    """

    def __init__(self, variables: Mapping[str, Any], parameters: Collection[str], folder: Folder) -> None:
        self.undefined: set[str] = set()
        self.keeps_quoted_text = False
        self.variables, self.parameters, self.folder = variables, parameters, folder
        self.origins: dict[KeyPath, KeyPath] = {}  # from a repeated item to where it was written
        self.why_not_arithmetic: dict[str, str] = {}
        self._budget = MAX_VALUES

    def resolve(self, node: Any, path: KeyPath = (), counters: Mapping[str, int] | None = None) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise InputError(f"With its repeats and variables, this holds more than {MAX_VALUES:,} values.")
        if isinstance(node, dict):
            return {key: self.resolve(value, (*path, key), counters) for key, value in node.items()}
        if isinstance(node, list):
            items: list[Any] = []
            for index, item in enumerate(node):
                for once, count in self._repeats(item, (*path, index), counters or {}):
                    if len(items) != index:
                        self.origins[(*path, len(items))] = (*path, index)
                    items.append(self.resolve(once, (*path, len(items)), count))
            return items
        if isinstance(node, str):
            try:
                return self._text(node, path, {**self.variables, **counters} if counters else self.variables)
            except InputError as error:
                raise InputError(str(error), path) from None
        return node

    def written_at(self, path: KeyPath) -> KeyPath:
        for length in range(len(path), 0, -1):
            if (origin := self.origins.get(path[:length])) is not None:
                return (*origin, *path[length:])
        return path

    def _repeats(
        self, item: Any, path: KeyPath, counters: Mapping[str, int]
    ) -> Iterator[tuple[Any, Mapping[str, int]]]:
        if not (isinstance(item, dict) and "repeat" in item):
            yield item, counters
            return
        counts = self.resolve(item["repeat"], (*path, "repeat"), counters)
        if not isinstance(counts, dict) or not all(
            isinstance(n, int | float) and n >= 0 and n % 1 == 0 for n in counts.values()
        ):
            raise InputError(
                "repeat takes counters and whole numbers that are not swept, as in {i: 10}.", (*path, "repeat")
            )
        if math.prod(max(count, 1) for count in counts.values()) > MAX_REPEATS:
            raise InputError(f"An item may be repeated {MAX_REPEATS:,} times.", (*path, "repeat"))
        if clash := counts.keys() & set(self.parameters):
            raise InputError(f"The counter '{clash.pop()}' is also a parameter.", (*path, "repeat"))
        once = {key: value for key, value in item.items() if key != "repeat"}
        for values in itertools.product(*(range(1, int(count) + 1) for count in counts.values())):
            yield once, {**counters, **dict(zip(counts, values, strict=True))}

    def _text(self, text: str, path: KeyPath, known: Mapping[str, Any]) -> Any:
        key, stays_text = path[-1] if path else None, self.keeps_quoted_text and isinstance(text, Quoted)
        if key == "file" and (text in known or text in self.parameters):
            text = f"${{{text}}}"
        for name in _PLACEHOLDER.findall(text):
            if name not in known and name not in self.parameters:
                raise InputError(f"'{name}' is not defined.{suggestion(name, [*self.parameters, *known])}")
        text = _PLACEHOLDER.sub(lambda match: str(known.get(match[1], match[0])), str(text))
        if key == "file" or _PLACEHOLDER.search(text):
            return Text(text, self.folder if key == "file" else None)
        if key in _ALWAYS_TEXT:
            return text
        if text in known and not isinstance(known[text], float | complex):
            value = known[text]
            return self.resolve(value, path) if isinstance(value, dict | list) else value
        try:
            expression = Expression(text, known)
        except InputError as error:
            self.why_not_arithmetic[text] = str(error)
            return text
        if undefined := sorted(expression.names - {*self.parameters}):
            self.undefined.update(undefined)
            hint = suggestion(undefined[0], [*self.parameters, *known])
            self.why_not_arithmetic[text] = (
                f"'{undefined[0]}' is neither a parameter of the sweep nor a variable.{hint}"
            )
            return text
        if stays_text and not expression.names and not expression.folded:
            return text
        if expression.names:
            return expression
        return int(text) if re.fullmatch(r"[+-]?\d{1,18}", text) else _value_of(expression, {}, path)


def _value_of(slot: Slot, values: Mapping[str, Any], path: KeyPath) -> Any:
    try:
        value = slot(values)
    except InputError as error:
        raise GeometryError(str(error), path) from None
    if isinstance(slot, Expression) and isinstance(value, float | complex):
        if not cmath.isfinite(value):
            raise GeometryError(f"'{slot.text}' comes to {value}.", path)
        return complex(value) if isinstance(value, complex) else float(value)
    return value


def slots_in(node: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Slot]]:
    if isinstance(node, Slot):
        yield path, node
    elif isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from slots_in(value, (*path, key))


def filled(node: Any, values: Mapping[str, Any], path: KeyPath = ()) -> Any:
    """Plain data, with each slot's value in its place."""
    if isinstance(node, dict):
        return {key: filled(value, values, (*path, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [filled(value, values, (*path, index)) for index, value in enumerate(node)]
    return _value_of(node, values, path) if isinstance(node, Slot) else node


class Template(Generic[T]):
    def __init__(self, example: T, slots: Mapping[KeyPath, Slot]) -> None:
        self.example, self.slots = example, dict(slots)
        self._tree: dict[str | int, Any] = {}
        for path, slot in slots.items():
            branch = self._tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = slot

    @property
    def parameters(self) -> set[str]:
        return {name for slot in self.slots.values() for name in slot.names}

    @property
    def files(self) -> dict[KeyPath, Text]:
        return {path: slot for path, slot in self.slots.items() if isinstance(slot, Text) and slot.folder is not None}

    def __call__(self, values: Mapping[str, Any]) -> T:
        return self._replaced(self.example, self._tree, values, ())

    def value(self, path: KeyPath, values: Mapping[str, Any]) -> Any:
        """One setting, for parameters that may be arrays."""
        return self.slots[path](values) if path in self.slots else reduce(getattr, map(str, path), self.example)

    def described(self) -> Any:
        """As plain data, which a campaign file would read back as this template."""
        return _plain(self.example, self._tree, _typed)

    def canonical(self) -> Any:
        """What decides the numbers, apart from files. Defaults are left out, so that a new setting changes nothing."""
        return _plain(self.example, self._tree, _comparable)

    def _replaced(self, node: Any, slots: Any, values: Mapping[str, Any], path: KeyPath) -> Any:
        if isinstance(slots, Slot):
            return _value_of(slots, values, path)
        if isinstance(node, tuple | list):
            return type(node)(
                self._replaced(item, slots[i], values, (*path, i)) if i in slots else item
                for i, item in enumerate(node)
            )
        if isinstance(node, dict):
            return node | {key: self._replaced(node[key], slots[key], values, (*path, key)) for key in slots}
        changes = {key: self._replaced(getattr(node, key), slots[key], values, (*path, key)) for key in slots}
        try:
            return dataclasses.replace(node, **changes)
        except InputError as error:
            raise error.under(*path) from None


def _comparable(leaf: Any) -> Any:
    if isinstance(leaf, Slot):
        return {"slot": leaf.canonical()}
    return repr(complex(round_significant(leaf * 1.0))) if isinstance(leaf, int | float | complex) else leaf


def _typed(leaf: Any) -> Any:
    if isinstance(leaf, complex):
        return repr(leaf) if leaf.imag else leaf.real
    return leaf.canonical() if isinstance(leaf, Expression) else leaf.pattern if isinstance(leaf, Text) else leaf


def _plain(node: Any, slots: Any, leaf: Callable[[Any], Any]) -> Any:
    """Without the settings that have their default values."""
    if isinstance(slots, Slot):
        return leaf(slots)
    if dataclasses.is_dataclass(node):
        values = {field.name: (getattr(node, field.name), field.default) for field in dataclasses.fields(node)}
        node = {
            key: value for key, (value, default) in values.items() if key in slots or key == "kind" or value != default
        }
    if isinstance(node, dict):
        return {key: _plain(value, slots.get(key, {}), leaf) for key, value in node.items()}
    if isinstance(node, tuple | list):
        return [_plain(item, slots.get(index, {}), leaf) for index, item in enumerate(node)]
    return leaf(node)


def names_in(node: Any, variables: Mapping[str, Any], folder: Folder) -> set[str]:
    """Every word of a problem that would be a parameter if a table had such a column."""
    placeholders = set(_PLACEHOLDER.findall(repr(node))) | set(re.findall(r"'file': '(\w+)'", repr(node)))
    resolver = Resolver(variables, placeholders - variables.keys(), folder)
    resolver.resolve(node)
    return resolver.undefined | set(resolver.parameters)
