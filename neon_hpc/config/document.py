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

_TAG = "tag:yaml.org,2002:"


class LocatedError(InputError):
    """An error whose message already names its file and line."""


def _is_quoted(node: Node) -> bool:
    return getattr(node, "style", None) in ("'", '"')


class Document:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self._lines: dict[KeyPath, int] = {}
        self.place: KeyPath = ()  # that is being read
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
        return cls(str(path), read_text(path, MAX_BYTES))

    def error(self, message: str, path: KeyPath) -> LocatedError:
        known = max((length for length in range(len(path) + 1) if path[:length] in self._lines), default=0)
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path[:known]).lstrip(".")
        return self._error_on(self._lines.get(path[:known], 1), f"{place}: {message}" if place else message)

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Give errors from within their place in the file."""
        outer, self.place = self.place, path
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
        line = self.text.split("\n")[min(mark.line, self.text.count("\n"))]
        hint = ""
        if "\t" in line:
            hint = " Indent with spaces, not tabs."
        elif (pasted := self.text.find("\xa0")) >= 0:
            hint = f" Line {self.text.count(chr(10), 0, pasted) + 1} holds a no-break space. Type a plain one there."
        elif "flow" in (error.context or "") and any(sign in line for sign in "[{"):
            hint = " Inside [ ] or { }, quote text that holds brackets: ['w[i] / 2', 1]."
        context = (
            f" ({error.context}, from line {error.context_mark.line + 1})"
            if error.context and error.context_mark
            else ""
        )
        return self._error_on(mark.line + 1, f"This is not valid YAML: {error.problem}{context}.{hint}")

    def _plain(self, node: Node, path: KeyPath) -> Any:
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
        if kind in ("str", "timestamp", "value"):
            return self._quoted(node.value) if _is_quoted(node) else str(node.value)
        if kind not in ("int", "float", "bool", "null") or len(node.value) > 100:
            raise self._error_on(line, f"Values of the kind '{kind}', and numbers of over 100 digits, are not read.")
        try:
            return spelt(self._yaml.constructor.construct_object(node), node.value)
        except (ValueError, KeyError, YAMLError):
            raise self._error_on(line, f"'{node.value}' is not of the kind '{kind}'.") from None

    def _entries(self, node: Node, path: KeyPath, depth: int) -> dict[str, Node]:
        """A mapping's values by key, with those that '<<' merges in."""
        self._budget -= 1
        if not isinstance(node, MappingNode) or depth > MAX_DEPTH or self._budget < 0:
            raise self._error_on(
                node.start_mark.line + 1, "Only mappings can be merged, within the limits on size and depth."
            )
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                raise self._error_on(line, "A key must be a plain name.")
            if key.value in lines:
                raise self._error_on(
                    line, f"The key '{key.value}' already stands on line {lines[key.value]}. Remove one."
                )
            lines[key.value] = line
            if key.tag == f"{_TAG}merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._entries(source, path, depth + 1) | merged
            else:
                own[as_whole_key(key.value) if key.tag == f"{_TAG}int" else key.value] = value
        self._lines.update({(*path, key): lines[key] for key in own})
        return merged | own
