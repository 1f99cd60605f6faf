"""A problem whose numbers may be arithmetic on parameters.

`Resolver` turns the plain data of a file into data with placeholders. `Template` pairs them with one finished problem,
and makes the others by replacing what they stand for. Their values may be floats or tensors.
"""

import cmath
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any, Generic, TypeVar

from neon_hpc.errors import GeometryError, InputError, KeyPath, suggestion
from neon_hpc.identity import changed_settings, comparable
from neon_hpc.text.expressions import Expression
from neon_hpc.text.field_types import ANY, FieldType, Label
from neon_hpc.text.files import Folder
from neon_hpc.text.spelling import (
    Quoted,
    QuotedLikeAllText,
    as_label,
    is_code,
    is_date,
    plain,
    spelling,
    spelt,
    truth_of,
)
from neon_hpc.text.units import has_unit

T = TypeVar("T")

MAX_REPEATS = 10_000
MAX_VALUES = 1_000_000
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_ALWAYS_TEXT = ("kind", "name", "function")
PATH_KEYS = ("file", "files", "source", "fonts", "store", "depends_on", "perceptual")
MATERIAL_KEYS = ("material", "below", "above")
_COUNTS = FieldType((dict[str, int],))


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


Placeholder = Expression | Text


class Resolver:
    """Works out what it can from `variables`, and leaves a placeholder wherever `parameters` are needed.

    A value is read as the type of its field. Text that is not arithmetic on known names stays text, for the schema to
    accept or refuse.
    """

    def __init__(self, variables: Mapping[str, Any], parameters: Collection[str], folder: Folder) -> None:
        self.variables, self.parameters, self.folder = variables, parameters, folder
        self.keeps_quoted_text = False  # in fields of any type
        self.keeps_spelling = False  # for the values of variables, whose fields are not known yet
        self.uses: dict[str, set[Any]] = {}  # each name that is or could be a parameter, and the types that it needs
        self.notes: dict[KeyPath, str] = {}
        self.origins: dict[KeyPath, KeyPath] = {}  # from a repeated item to where it was written
        self.why_not_arithmetic: dict[str, str] = {}
        self._budget = MAX_VALUES

    def resolve(
        self, node: Any, field: FieldType = ANY, path: KeyPath = (), counters: Mapping[str, int] | None = None
    ) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise InputError(f"With its repeats and variables, this holds more than {MAX_VALUES:,} values.")
        if isinstance(node, dict):
            return {
                field.key(key): self.resolve(item, field.child(key, node), (*path, key), counters)
                for key, item in node.items()
            }
        if isinstance(node, list):
            items: list[Any] = []
            for index, item in enumerate(node):
                for once, count in self._repeats(item, (*path, index), counters or {}):
                    if len(items) != index:
                        self.origins[(*path, len(items))] = (*path, index)
                    items.append(self.resolve(once, field.child(index, node), (*path, len(items)), count))
            has_text = Label in field.hints and any(isinstance(item, str) for item in items)
            return list(map(str, items)) if has_text else items
        try:
            if isinstance(node, str):
                return self._text(node, field, path, {**self.variables, **counters} if counters else self.variables)
            return self._single(node, field)
        except InputError as error:
            raise InputError(str(error), error.path or path) from None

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
        counts = self.resolve(item["repeat"], _COUNTS, (*path, "repeat"), counters)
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

    def _single(self, value: Any, field: FieldType) -> Any:
        """Give a finished value as the type that its field takes."""
        if self.keeps_spelling:
            return value
        if isinstance(value, bool):
            if field.takes_number and not field.is_named and bool not in field.hints:
                raise InputError(f"Expected a number; got {str(value).lower()}.")
        elif isinstance(value, str):
            if field.hints == (bool,) and (truth := truth_of(value)) is not None:
                return truth
        elif isinstance(value, int | float):
            if Label in field.hints:
                is_text = as_label(value) != str(plain(value))
            elif field.is_open:
                is_text = is_code(spelling(value))
            elif field.takes_number:  # beside a number, text is such as a time, where 10m is no length
                is_text = field.takes_text and has_unit(spelling(value))
            else:
                is_text = field.takes_text and (field.is_named or not field.takes_structure)
            if is_text:
                return spelling(value)
        return plain(value)

    def _variable(self, value: Any, field: FieldType, path: KeyPath) -> Any:
        return self.resolve(value, field, path) if isinstance(value, dict | list) else self._single(value, field)

    def _text(self, text: str, field: FieldType, path: KeyPath, known: Mapping[str, Any]) -> Any:
        key, is_quoted = path[-1] if path else None, isinstance(text, Quoted)
        is_verbatim = is_quoted and not isinstance(text, QuotedLikeAllText)
        if key == "file" and (text in known or text in self.parameters):
            text = f"${{{text}}}"
        if (whole := _PLACEHOLDER.fullmatch(text)) and isinstance(known.get(whole[1]), dict | list):
            return self._variable(known[whole[1]], field, path)
        has_placeholders = bool(_PLACEHOLDER.search(text))
        text = self._with_variables(text, known)
        if key == "file" or _PLACEHOLDER.search(text):
            return Text(text, self.folder if key == "file" else None)
        if key in _ALWAYS_TEXT or (has_placeholders and field.takes_only_text):
            return text
        if field.takes_only_text and not (Label in field.hints and has_unit(text) and not is_verbatim):
            return self._word(text, is_verbatim, field, path, known)
        if text in known:
            return self._variable(known[text], field, path)
        if is_date(text):
            self.why_not_arithmetic[text] = f"'{text}' is a date. If arithmetic is meant, put spaces around its signs."
            return text
        if is_code(text):
            return text if is_quoted and field.is_open else self._single(spelt(int(text), text), field)
        stays_text = is_quoted and (self.keeps_quoted_text if field.is_open else field.takes_text)
        return self._arithmetic(Quoted(text) if stays_text else text, field, path, known)

    def _with_variables(self, text: str, known: Mapping[str, Any]) -> str:
        """Put each variable in the place of its ${name}. Those of parameters stay."""
        for name in _PLACEHOLDER.findall(text):
            if name in self.parameters:
                self.uses.setdefault(name, set()).add(Label)
            elif name not in known:
                raise InputError(f"'{name}' is not defined.{suggestion(name, [*self.parameters, *known])}")
        return _PLACEHOLDER.sub(lambda match: as_label(known.get(match[1], match[0])), str(text))

    def _word(self, text: str, is_quoted: bool, field: FieldType, path: KeyPath, known: Mapping[str, Any]) -> Any:
        """In a field that takes text and no number, text is itself, unless it names a parameter or a variable."""
        if text in known:
            value, keys = known[text], [key for key in path if isinstance(key, str)]
            fits = isinstance(value, str) or (isinstance(value, dict | list) and field.takes_structure)
            # A folder may be called 2024. For a material, the schema asks whether a number is an index.
            may_be_number = field.is_named or keys[-1] in (*PATH_KEYS, *MATERIAL_KEYS)
            if not is_quoted and (fits or may_be_number):
                return self._variable(value, field, path)
            if fits and value != text:
                self.notes[path] = f"In quotes, '{text}' is text. To use the variable, write \"${{{text}}}\"."
            return text
        with suppress(InputError):
            expression = Expression(text, known)
            if expression.names == {name := expression.canonical()}:  # one name, perhaps written as m[i]
                self.uses.setdefault(name, set()).add(str)
                if name in self.parameters:
                    return expression
        return text

    def _arithmetic(self, text: str, field: FieldType, path: KeyPath, known: Mapping[str, Any]) -> Any:
        """Give a number or a placeholder, or else the text. `Quoted` text is kept unless it names something."""
        try:
            expression = Expression(text, known)
        except InputError as error:
            self.why_not_arithmetic[text] = str(error)
            return self._single(text, field)
        is_passed_on = field.is_open or field.hints == (bool,)
        for name in expression.names:
            is_alone = expression.canonical() == name
            self.uses.setdefault(name, set()).add(field.hints[0] if is_alone and is_passed_on else float)
        if undefined := sorted(expression.names - {*self.parameters}):
            hint = suggestion(undefined[0], [*self.parameters, *known])
            self.why_not_arithmetic[text] = (
                f"'{undefined[0]}' is neither a parameter of the sweep nor a variable.{hint}"
            )
            return self._single(text, field)
        if expression.names:
            return expression
        if expression.folded:
            return _value_of(expression, {}, path)
        if isinstance(text, Quoted):
            return self._single(text, field)
        number = int(text) if re.fullmatch(r"[+-]?[\d_]{1,100}", text) else _value_of(expression, {}, path)
        return self._single(spelt(number, text), field)


def _value_of(placeholder: Placeholder, values: Mapping[str, Any], path: KeyPath) -> Any:
    try:
        value = placeholder(values)
    except InputError as error:
        raise GeometryError(str(error), path) from None
    if isinstance(placeholder, Expression) and isinstance(value, float | complex):
        if not cmath.isfinite(value):
            raise GeometryError(f"'{placeholder.text}' comes to {value}.", path)
        return complex(value) if isinstance(value, complex) else float(value)
    return value


def placeholders_in(node: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Placeholder]]:
    if isinstance(node, Placeholder):
        yield path, node
    elif isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from placeholders_in(value, (*path, key))


def filled(node: Any, values: Mapping[str, Any], path: KeyPath = ()) -> Any:
    """Plain data, with each placeholder's value in its place."""
    if isinstance(node, dict):
        return {key: filled(value, values, (*path, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [filled(value, values, (*path, index)) for index, value in enumerate(node)]
    return _value_of(node, values, path) if isinstance(node, Placeholder) else node


class Template(Generic[T]):
    def __init__(self, example: T, placeholders: Mapping[KeyPath, Placeholder]) -> None:
        self.example, self.placeholders = example, dict(placeholders)
        self._tree: dict[str | int, Any] = {}
        for path, placeholder in placeholders.items():
            branch = self._tree
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = placeholder

    @property
    def parameters(self) -> set[str]:
        return {name for placeholder in self.placeholders.values() for name in placeholder.names}

    @property
    def files(self) -> dict[KeyPath, Text]:
        return {
            path: placeholder
            for path, placeholder in self.placeholders.items()
            if isinstance(placeholder, Text) and placeholder.folder is not None
        }

    def __call__(self, values: Mapping[str, Any]) -> T:
        return self._replaced(self.example, self._tree, values, ())

    def value(self, path: KeyPath, values: Mapping[str, Any]) -> Any:
        """One setting, for parameters that may be arrays."""
        return (
            self.placeholders[path](values)
            if path in self.placeholders
            else reduce(getattr, map(str, path), self.example)
        )

    def described(self) -> Any:
        """As plain data, which a campaign file would read back as this template."""
        return _plain(self.example, self._tree, _typed)

    def canonical(self) -> Any:
        """What decides the numbers, apart from files. Defaults are left out, so that a new setting changes nothing."""
        return _plain(self.example, self._tree, _comparable)

    def _replaced(self, node: Any, placeholders: Any, values: Mapping[str, Any], path: KeyPath) -> Any:
        if isinstance(placeholders, Placeholder):
            return _value_of(placeholders, values, path)
        if isinstance(node, tuple | list):
            return type(node)(
                self._replaced(item, placeholders[i], values, (*path, i)) if i in placeholders else item
                for i, item in enumerate(node)
            )
        if isinstance(node, dict):
            return node | {
                key: self._replaced(node[key], placeholders[key], values, (*path, key)) for key in placeholders
            }
        changes = {
            key: self._replaced(getattr(node, key), placeholders[key], values, (*path, key)) for key in placeholders
        }
        try:
            return dataclasses.replace(node, **changes)
        except InputError as error:
            raise error.under(*path) from None


def _comparable(leaf: Any) -> Any:
    return {"slot": leaf.canonical()} if isinstance(leaf, Placeholder) else comparable(leaf)


def _typed(leaf: Any) -> Any:
    if isinstance(leaf, complex):
        return repr(leaf) if leaf.imag else leaf.real
    return leaf.canonical() if isinstance(leaf, Expression) else leaf.pattern if isinstance(leaf, Text) else leaf


def _plain(node: Any, placeholders: Any, leaf: Callable[[Any], Any]) -> Any:
    """Without the settings that have their default values."""
    if isinstance(placeholders, Placeholder):
        return leaf(placeholders)
    if dataclasses.is_dataclass(node):
        node = changed_settings(node, keep=placeholders)
    if isinstance(node, dict):
        return {key: _plain(value, placeholders.get(key, {}), leaf) for key, value in node.items()}
    if isinstance(node, tuple | list):
        return [_plain(item, placeholders.get(index, {}), leaf) for index, item in enumerate(node)]
    return leaf(node)


def parameter_types(problem: Any, field: FieldType, variables: Mapping[str, Any], folder: Folder) -> dict[str, Any]:
    """Give every word of a problem that would be a parameter if a table had such a column, and the type that it needs.

    The type is float for any number, bool, str, `Label`, or `Any` where the problem leaves it open.
    """
    placeholders = set(_PLACEHOLDER.findall(repr(problem))) | set(re.findall(r"'file': '(\w+)'", repr(problem)))
    resolver = Resolver(variables, placeholders - variables.keys(), folder)
    resolver.resolve(problem, field)
    uses = {name: {Label} for name in resolver.parameters} | resolver.uses
    return {name: strictest(types) for name, types in uses.items()}


def strictest(types: Collection[Any]) -> Any:
    """Give the type for a value that several fields take."""
    return float if int in types else next((kind for kind in (float, bool, str, Any, Label) if kind in types), Any)
