"""A campaign's variables: their values, where they are used, and those that are given from outside the file."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from neon_hpc.config.document import Document
from neon_hpc.errors import InputError
from neon_hpc.text.files import Folder
from neon_hpc.text.placeholders import Text
from neon_hpc.text.resolver import MATERIAL_KEYS, PATH_KEYS, Resolver
from neon_hpc.text.spelling import Quoted, Spelt, WholeKey, spelling
from neon_hpc.text.trees import leaves, with_leaves
from neon_hpc.text.units import has_unit

# How JSON holds text that stood in quotes, as {_IN_QUOTES: text}, and a key that is a whole number, by this prefix.
_IN_QUOTES = "in quotes"
_WHOLE_KEY = "!!int "

_NAME_IN_ARITHMETIC = re.compile(r"[^\W\d]\w*")
_NAME_ALONE_OR_IN_BRACES = re.compile(r"(?<=\$\{)\w+|^\w+$")


def worked_out(typed: Mapping[str, object], document: Document, folder: Folder) -> dict[str, object]:
    """Give the value of each variable, which may use those above it."""
    variables: dict[str, object] = {}
    for name, value in typed.items():
        with document.at("variables", name):
            resolver = Resolver(variables, (), folder)
            resolver.keeps_quoted_text = not has_unit(str(value))
            resolver.keeps_spelling = True
            variables[name] = with_leaves(resolver.resolve(value), _file_as_typed)
    return variables


def _file_as_typed(leaf: object) -> object:
    """Keep a variable's file as it was typed, to be looked for where the variable is used."""
    return leaf.pattern if isinstance(leaf, Text) else leaf


def variables_in(node: object, typed: Mapping[str, object]) -> dict[str, set[str]]:
    """Give the variables that a part of the file uses, also through other variables, and the keys they stand under."""
    uses: dict[str, set[str]] = {}
    pending = [("", node)]
    while pending:
        outer_key, part = pending.pop()
        for path, value in leaves(part, (outer_key,)):
            key = next(key for key in reversed(path) if isinstance(key, str))
            for name in typed.keys() & _names_in(value, key):
                if key not in uses.setdefault(name, set()):
                    uses[name].add(key)
                    pending.append((key, typed[name]))
    return uses


def _names_in(value: object, key: str) -> list[str]:
    """Give the words that could be variables in a value. A path or a name holds one only as a whole, or as ${name}."""
    if not isinstance(value, str) or key in ("kind", "problem"):
        return []
    if key in (*PATH_KEYS, "function", "name"):
        return _NAME_ALONE_OR_IN_BRACES.findall(value)
    return _NAME_IN_ARITHMETIC.findall(value)


def given_from_outside(value: object, keys: Collection[str], folder: Folder) -> object:
    """Give the value of --set for a variable that is used under these keys.

    A path typed at the shell is meant from there, unless it also leads somewhere from the campaign file.
    """
    if isinstance(value, Path):
        value = os.fspath(value)
        keys = PATH_KEYS
    if isinstance(value, dict) and value.keys() == {_IN_QUOTES}:
        value = Quoted(value[_IN_QUOTES])
    if not isinstance(value, str | int | float):
        return _with_keys(value, _key_from_outside)
    text = spelling(value)
    if _is_path(value, keys) and os.path.exists(text) and not os.path.exists(folder.locate(text)):
        return os.path.abspath(text)
    return value


def _is_path(value: str | float, keys: Collection[str]) -> bool:
    """Say whether a value is meant as a path. A word such as SiO2 is not, just because some folder has that name."""
    if any(key in PATH_KEYS for key in keys):
        return True
    if not isinstance(value, str) or any(key in MATERIAL_KEYS for key in keys):
        return False
    return os.sep in value or value in (".", "..") or os.path.isfile(value)


def portable(value: object) -> object:
    """Give a value of --set as JSON can hold it for a job, so that `given_from_outside` reads it back as it was."""
    if isinstance(value, Quoted):
        return {_IN_QUOTES: str(value)}
    if isinstance(value, Spelt):
        return value.text
    return _with_keys(value, _portable_key)


def _portable_key(key: str | int) -> str | int:
    return _WHOLE_KEY + key if isinstance(key, WholeKey) else key


def _key_from_outside(key: str | int) -> str:
    if isinstance(key, int) or str(key).startswith(_WHOLE_KEY):
        return WholeKey(str(key).removeprefix(_WHOLE_KEY))
    return key


def _with_keys(node: object, convert: Callable[[str | int], str | int]) -> object:
    """Give a copy of nested dicts and lists with each key converted."""
    if isinstance(node, dict):
        return {convert(key): _with_keys(value, convert) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_keys(item, convert) for item in node]
    return node


def parse_overrides(assignments: Collection[str], option: str = "--set") -> dict[str, object]:
    """Read each `name=value` of a command's `option`. The value is YAML, or the name of a file as it stands."""
    overrides: dict[str, object] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise InputError(f"{option} takes name=value; got '{assignment}'.")
        is_odd_path = os.path.exists(text) and not re.fullmatch(r"[\w.+-]+", text)
        overrides[name.strip()] = text if is_odd_path else Document(f"{option} {name}", text).data
    return overrides
