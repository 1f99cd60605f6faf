"""Reading the values of a campaign file as the types of their fields, with variables, arithmetic and repeats."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from neon_hpc.errors import InputError, KeyPath, suggestion
from neon_hpc.text.expressions import Expression
from neon_hpc.text.field_types import ANY, OPEN_HINT, FieldType, Label
from neon_hpc.text.files import Folder
from neon_hpc.text.placeholders import NAME_IN_TEXT, Text, value_of
from neon_hpc.text.spelling import Quoted, as_label, is_code, is_date, is_verbatim, plain, spelling, spelt, truth_of
from neon_hpc.text.units import has_unit

MAX_REPEATS = 10_000
MAX_VALUES = 1_000_000
PATH_KEYS = ("file", "files", "source", "fonts", "store", "depends_on", "perceptual")
MATERIAL_KEYS = ("material", "fill", "below", "above")
_ALWAYS_TEXT = ("kind", "name", "function")
_COUNTS = FieldType((dict[str, int],))
_WHOLE_NUMBER = re.compile(r"[+-]?[\d_]{1,100}")
_STRICTEST_FIRST = (float, bool, str, OPEN_HINT, Label)


class Resolver:
    """Works out what it can from variables, and leaves a placeholder wherever parameters are needed.

    A value is read as the type of its field. Text that is not arithmetic on known names stays text, for the schema to
    accept or refuse.

    Attributes:
        variables: The finished values of the campaign's variables.
        parameters: The names whose values differ from case to case.
        folder: Where the paths of files start.
        keeps_quoted_text: Set this to keep text in quotes as text in fields that take any type.
        keeps_spelling: Set this for the values of variables, whose fields are not known yet. Numbers then remember
            how they were typed.
        uses: Each name met that is or could be a parameter, and the types that its fields need.
        notes: Remarks for the user, by the place that they are about.
        why_not_arithmetic: For each text that stayed text, the message to give if the schema wants a number there.
    """

    def __init__(self, variables: Mapping[str, object], parameters: Collection[str], folder: Folder) -> None:
        self.variables = variables
        self.parameters = parameters
        self.folder = folder
        self.keeps_quoted_text = False
        self.keeps_spelling = False
        self.uses: dict[str, set[object]] = {}
        self.notes: dict[KeyPath, str] = {}
        self.why_not_arithmetic: dict[str, str] = {}
        self._origins: dict[KeyPath, int] = {}  # the index at which each item of a list was written
        self._budget = MAX_VALUES

    def resolve(
        self, node: object, field: FieldType = ANY, path: KeyPath = (), counters: Mapping[str, int] | None = None
    ) -> Any:
        """Give plain data with its repeats written out, and each value finished or made a placeholder.

        Args:
            node: A dict, a list or a single value, as it stands in the file.
            field: The types that its place takes.
            path: The keys that lead to it, for errors and notes.
            counters: The counters of the repeats around it.

        Returns:
            A dict for a dict, and a list for a list. Text may also become a dict or list, if it names such a variable.
        """
        self._budget -= 1
        if self._budget < 0:
            raise InputError(f"With its repeats and variables, this holds more than {MAX_VALUES:,} values.")
        if isinstance(node, dict):
            return {
                field.key(key): self.resolve(item, field.child(key, node), (*path, key), counters)
                for key, item in node.items()
            }
        if isinstance(node, list):
            return self._list(node, field, path, counters or {})
        try:
            if isinstance(node, str):
                known = {**self.variables, **counters} if counters else self.variables
                return self._text(node, field, path, known)
            return self._single(node, field)
        except InputError as error:
            raise InputError(str(error), error.path or path) from None

    def written_at(self, path: KeyPath) -> KeyPath:
        """Give the place in the file for a place in the resolved data, in which repeats are written out."""
        return tuple(self._origins.get(path[:length], key) for length, key in enumerate(path, 1))

    def _list(self, node: list[object], field: FieldType, path: KeyPath, counters: Mapping[str, int]) -> list[object]:
        items: list[object] = []
        for index, written in enumerate(node):
            self._origins[*path, len(items)] = index
            for item, item_counters in self._repeats(written, (*path, len(items)), counters):
                item_path = (*path, len(items))
                self._origins[item_path] = index
                items.append(self.resolve(item, field.child(index, node), item_path, item_counters))
        if Label in field.hints and any(isinstance(item, str) for item in items):
            return [str(item) for item in items]
        return items

    def _repeats(
        self, item: object, path: KeyPath, counters: Mapping[str, int]
    ) -> Iterator[tuple[object, Mapping[str, int]]]:
        """Give an item of a list as often as its `repeat` says, each time with the counters, which start at 1."""
        if not (isinstance(item, dict) and "repeat" in item):
            yield item, counters
            return
        counts = self._counts(item["repeat"], (*path, "repeat"), counters)
        once = {key: value for key, value in item.items() if key != "repeat"}
        for values in itertools.product(*(range(1, count + 1) for count in counts.values())):
            yield once, {**counters, **dict(zip(counts, values, strict=True))}

    def _counts(self, repeat: object, path: KeyPath, counters: Mapping[str, int]) -> dict[str, int]:
        """Give the number of steps of each counter of a `repeat`."""
        counts = self.resolve(repeat, _COUNTS, path, counters)
        if not isinstance(counts, dict) or not all(map(_is_count, counts.values())):
            raise InputError("repeat takes counters and whole numbers that are not swept, as in {i: 10}.", path)
        if math.prod(max(count, 1) for count in counts.values()) > MAX_REPEATS:
            raise InputError(f"An item may be repeated {MAX_REPEATS:,} times.", path)
        if clash := counts.keys() & set(self.parameters):
            raise InputError(f"The counter '{clash.pop()}' is also a parameter.", path)
        return {counter: int(count) for counter, count in counts.items()}

    def _single(self, value: object, field: FieldType) -> object:
        """Give a finished value as the type that its field takes."""
        if self.keeps_spelling:
            return value
        if isinstance(value, bool):
            if field.takes_number and not field.is_named and bool not in field.hints:
                raise InputError(f"Expected a number; got {str(value).lower()}.")
            return value
        if isinstance(value, int | float) and _is_meant_as_text(value, field):
            return spelling(value)
        if isinstance(value, str) and field.hints == (bool,) and truth_of(value) is not None:
            return truth_of(value)
        return plain(value)

    def _variable(self, value: object, field: FieldType, path: KeyPath) -> object:
        """Give the value of a variable as the type of the field in which it is used."""
        if isinstance(value, dict | list):
            return self.resolve(value, field, path)
        return self._single(value, field)

    def _text(self, typed: str, field: FieldType, path: KeyPath, known: Mapping[str, object]) -> object:
        """Read text as a file, a variable, a pattern with ${name}, a word or a number, by its key and its field."""
        key = path[-1] if path else None
        pattern = self._file_pattern(typed, known) if key == "file" else typed
        if key == "layer" and field.takes_text:  # a layout's layer and datatype, as in 4/2, are no division
            pattern = spelling(known.get(typed, typed))
            field = FieldType((str,))

        lone_name = NAME_IN_TEXT.fullmatch(pattern)
        if lone_name and isinstance(known.get(lone_name[1]), dict | list):
            return self._variable(known[lone_name[1]], field, path)

        text = self._with_variables(pattern, known)
        if key == "file":
            return Text(text, self.folder)
        if NAME_IN_TEXT.search(text):
            return Text(text)
        if key in _ALWAYS_TEXT:
            return text
        if field.takes_only_text and NAME_IN_TEXT.search(pattern):
            return text
        if _is_word(text, field, verbatim=is_verbatim(typed)):
            return self._word(text, field, path, known, verbatim=is_verbatim(typed))
        return self._number(text, field, path, known, quoted=isinstance(typed, Quoted))

    def _file_pattern(self, typed: str, known: Mapping[str, object]) -> str:
        """Give a file as a pattern, in which a variable's or parameter's name alone is short for ${name}."""
        if typed in known or typed in self.parameters:
            return "${" + typed + "}"
        return typed

    def _with_variables(self, text: str, known: Mapping[str, object]) -> str:
        """Put each variable in the place of its ${name}. Those of parameters stay."""
        for name in NAME_IN_TEXT.findall(text):
            if name in self.parameters:
                self._record_use(name, Label)
            elif name not in known:
                raise InputError(f"'{name}' is not defined.{suggestion(name, [*self.parameters, *known])}")
        return NAME_IN_TEXT.sub(lambda match: as_label(known.get(match[1], match[0])), str(text))

    def _word(
        self, text: str, field: FieldType, path: KeyPath, known: Mapping[str, object], *, verbatim: bool
    ) -> object:
        """Read text in a field that takes no number. It is itself, unless it names a parameter or a variable."""
        if text not in known:
            return self._parameter_named_by(text, known) or text
        value = known[text]
        fits = isinstance(value, str) or (isinstance(value, dict | list) and field.takes_structure)
        if not verbatim and (fits or _may_be_number(field, path)):
            return self._variable(value, field, path)
        if fits and value != text:
            self.notes[path] = f"In quotes, '{text}' is text. To use the variable, write \"${{{text}}}\"."
        return text

    def _parameter_named_by(self, text: str, known: Mapping[str, object]) -> Expression | None:
        """Give a placeholder if the text is one parameter's name, perhaps written as m[i]."""
        try:
            expression = Expression(text, known)
        except InputError:
            return None
        name = expression.canonical()
        if expression.names != {name}:
            return None
        self._record_use(name, str)
        return expression if name in self.parameters else None

    def _number(
        self, text: str, field: FieldType, path: KeyPath, known: Mapping[str, object], *, quoted: bool
    ) -> object:
        """Read text in a field that may take a number: a variable, a date, a code such as 007, or arithmetic."""
        if text in known:
            return self._variable(known[text], field, path)
        if is_date(text):
            self.why_not_arithmetic[text] = f"'{text}' is a date. If arithmetic is meant, put spaces around its signs."
            return text
        if is_code(text):
            return text if quoted and field.is_open else self._single(spelt(int(text), text), field)
        keeps_quotes = self.keeps_quoted_text if field.is_open else field.takes_text
        return self._arithmetic(Quoted(text) if quoted and keeps_quotes else text, field, path, known)

    def _arithmetic(self, text: str, field: FieldType, path: KeyPath, known: Mapping[str, object]) -> object:
        """Give a number or a placeholder, or else the text. `Quoted` text is kept unless it names something."""
        try:
            expression = Expression(text, known)
            self._check_names(expression, field, known)
        except InputError as error:
            self.why_not_arithmetic[text] = str(error)
            return self._single(text, field)
        if expression.names:
            return expression
        if expression.folded:
            return value_of(expression, {}, path)
        if isinstance(text, Quoted):
            return self._single(text, field)
        number = int(text) if _WHOLE_NUMBER.fullmatch(text) else value_of(expression, {}, path)
        return self._single(spelt(number, text), field)

    def _check_names(self, expression: Expression, field: FieldType, known: Mapping[str, object]) -> None:
        """Record the type that arithmetic needs of each of its names, and refuse those that are no parameters."""
        is_passed_on = field.is_open or field.hints == (bool,)
        for name in expression.names:
            is_alone = expression.canonical() == name
            self._record_use(name, field.hints[0] if is_alone and is_passed_on else float)
        if undefined := sorted(expression.names - set(self.parameters)):
            hint = suggestion(undefined[0], [*self.parameters, *known])
            raise InputError(f"'{undefined[0]}' is neither a parameter of the sweep nor a variable.{hint}")

    def _record_use(self, name: str, hint: object) -> None:
        self.uses.setdefault(name, set()).add(hint)


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and value >= 0 and value % 1 == 0


def _is_word(text: str, field: FieldType, *, verbatim: bool) -> bool:
    """Say whether text cannot be meant as a number. A label such as 532 nm is a number, unless it is in quotes."""
    is_length = Label in field.hints and has_unit(text) and not verbatim
    return field.takes_only_text and not is_length


def _may_be_number(field: FieldType, path: KeyPath) -> bool:
    """Say whether a variable that holds a number is meant, though the field takes text.

    A folder may be called 2024. For a material, the schema asks whether a number is an index.
    """
    keys = [key for key in path if isinstance(key, str)]
    return field.is_named or keys[-1] in (*PATH_KEYS, *MATERIAL_KEYS)


def _is_meant_as_text(number: float, field: FieldType) -> bool:
    """Say whether a field is to get a number's spelling, and not its value."""
    if Label in field.hints:
        return as_label(number) != str(plain(number))
    if field.is_open:
        return is_code(spelling(number))
    if field.takes_number:  # beside a number, text is such as a time, where 10m is no length
        return field.takes_text and has_unit(spelling(number))
    return field.takes_text and (field.is_named or not field.takes_structure)


def parameter_types(
    problem: object, field: FieldType, variables: Mapping[str, object], folder: Folder
) -> dict[str, object]:
    """Give every word of a problem that would be a parameter if a table had such a column, and the type that it needs.

    The type is float for any number, bool, str, `Label`, or `OPEN_HINT` where the problem leaves it open.
    """
    written = repr(problem)
    in_text = set(NAME_IN_TEXT.findall(written))
    as_files = set(re.findall(r"'file': '(\w+)'", written))
    resolver = Resolver(variables, (in_text | as_files) - variables.keys(), folder)
    resolver.resolve(problem, field)
    labels: dict[str, object] = dict.fromkeys(resolver.parameters, Label)
    return labels | {name: strictest(hints) for name, hints in resolver.uses.items()}


def strictest(hints: Collection[object]) -> object:
    """Give the type for a value that several fields take."""
    if int in hints:
        return float
    return next((hint for hint in _STRICTEST_FIRST if hint in hints), OPEN_HINT)
