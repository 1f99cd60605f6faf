"""A YAML file as plain data that remembers its lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from neon_hpc.errors import InputError, KeyPath
from neon_hpc.text.files import read_text
from neon_hpc.text.spelling import Quoted, QuotedLikeAllText, as_whole_key, spelt

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_VALUES = 500_000  # once aliases are written out
MAX_NUMBER_LENGTH = 100

_NO_BREAK_SPACE = "\xa0"
_TAG = "tag:yaml.org,2002:"


class LocatedError(InputError):
    """An error whose message already names its file and line."""


def _is_quoted(node: Node) -> bool:
    return getattr(node, "style", None) in ("'", '"')


class Document:
    """The content of a YAML file, and the line on which each of its values stands.

    Attributes:
        name: What messages call the file.
        text: The YAML.
        data: Nested dicts and lists, or a single value. Keys are text. Text remembers whether it stood in quotes, and
            a number how it was spelt.
        place: The keys that lead to the part that is being read, as `at` sets them.

    Raises:
        LocatedError: The text is not YAML, repeats a key, or passes a limit on size or depth.
    """

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.place: KeyPath = ()
        self._lines: dict[KeyPath, int] = {}
        self._budget = MAX_VALUES
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.max_depth = MAX_DEPTH
        try:
            root = self._yaml.compose(text)
        except MaxDepthExceededError as error:
            raise self._error_on(error.problem_mark.line + 1, f"This is nested more than {MAX_DEPTH} deep.") from None
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except YAMLError as error:
            raise LocatedError(f"{name}: {' '.join(str(error).split())}") from None
        quotes_its_keys = isinstance(root, MappingNode) and all(_is_quoted(key) for key, _ in root.value)
        self._quoted = QuotedLikeAllText if quotes_its_keys else Quoted
        self.data: Any = None if root is None else self._plain(root, ())

    @classmethod
    def read(cls, path: str | Path) -> "Document":
        """Read a file, which messages then call by its path."""
        return cls(str(path), read_text(path, MAX_BYTES))

    def error(self, message: str, path: KeyPath) -> LocatedError:
        """Give an error that names the line and keys of `path`, or of as much of it as the file has."""
        while path and path not in self._lines:
            path = path[:-1]
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
        return self._error_on(self._lines.get(path, 1), f"{keys}: {message}" if keys else message)

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Read the part of the file at `path`. An `InputError` from within is raised again with its line."""
        outer = self.place
        self.place = path
        try:
            yield
        except LocatedError:
            raise
        except InputError as error:
            raise self.error(str(error), (*path, *error.path)) from None
        finally:
            self.place = outer

    def _error_on(self, line: int, message: str) -> LocatedError:
        return LocatedError(f"{self.name}, line {line}: {message}")

    def _syntax_error(self, error: MarkedYAMLError) -> LocatedError:
        mark = error.problem_mark or error.context_mark
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context}, from line {error.context_mark.line + 1})"
        advice = self._advice_on_syntax(mark.line, error.context or "")
        return self._error_on(mark.line + 1, f"This is not valid YAML: {error.problem}{context}.{advice}")

    def _advice_on_syntax(self, index: int, context: str) -> str:
        """Name a likely cause of an error on the line of this `index`, from 0. `context` is what was being parsed."""
        lines = self.text.split("\n")
        line = lines[min(index, len(lines) - 1)]
        if "\t" in line:
            return " Indent with spaces, not tabs."
        for number, other_line in enumerate(lines, 1):
            if _NO_BREAK_SPACE in other_line:
                return f" Line {number} holds a no-break space. Type a plain one there."
        if "flow" in context and ("[" in line or "{" in line):
            return " Inside [ ] or { }, quote text that holds brackets: ['w[i] / 2', 1]."
        return ""

    def _plain(self, node: Node, path: KeyPath) -> object:
        """Give a node as plain data, and record the line of each place in it."""
        line = self._lines.setdefault(path, node.start_mark.line + 1)
        self._budget -= 1
        if self._budget < 0 or len(path) > MAX_DEPTH:
            raise self._error_on(
                line, f"With its aliases written out, the file passes {MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )
        kind = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and kind == "map":
            return {key: self._plain(value, (*path, key)) for key, value in self._entries(node, path, 0).items()}
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self._plain(item, (*path, index)) for index, item in enumerate(node.value)]
        return self._single(node, kind, line)

    def _single(self, node: Node, kind: str, line: int) -> object:
        """Give a single value of YAML's `kind`. A date stays text, and no tag can make an object."""
        if kind in ("str", "timestamp", "value"):
            return self._quoted(node.value) if _is_quoted(node) else str(node.value)
        if kind not in ("int", "float", "bool", "null") or len(node.value) > MAX_NUMBER_LENGTH:
            raise self._error_on(
                line, f"Values of the kind '{kind}', and numbers of over {MAX_NUMBER_LENGTH} digits, are not read."
            )
        try:
            return spelt(self._yaml.constructor.construct_object(node), node.value)
        except (ValueError, KeyError, YAMLError):
            raise self._error_on(line, f"'{node.value}' is not of the kind '{kind}'.") from None

    def _entries(self, node: Node, path: KeyPath, depth: int) -> dict[str, Node]:
        """Give a mapping's values by key, with those that '<<' merges in."""
        self._budget -= 1
        if not isinstance(node, MappingNode) or depth > MAX_DEPTH or self._budget < 0:
            raise self._error_on(
                node.start_mark.line + 1, "Only mappings can be merged, within the limits on size and depth."
            )
        key_lines = self._key_lines(node)
        merged: dict[str, Node] = {}
        written: dict[str, Node] = {}
        for key, value in node.value:
            if key.tag == f"{_TAG}merge":
                sources = value.value if isinstance(value, SequenceNode) else [value]
                for source in sources:
                    merged = self._entries(source, path, depth + 1) | merged
            else:
                name = as_whole_key(key.value) if key.tag == f"{_TAG}int" else key.value
                written[name] = value
        self._lines.update({(*path, name): key_lines[name] for name in written})
        return merged | written

    def _key_lines(self, node: MappingNode) -> dict[str, int]:
        """Give the line of each key of a mapping, and refuse a key that is repeated or is no single value."""
        lines: dict[str, int] = {}
        for key, _ in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                raise self._error_on(line, "A key must be a plain name.")
            if key.value in lines:
                raise self._error_on(
                    line, f"The key '{key.value}' already stands on line {lines[key.value]}. Remove one."
                )
            lines[key.value] = line
        return lines
