"""A campaign's variables: their values, where they are used, and those that are given from outside the file."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from neon_hpc.config.document import Document
from neon_hpc.errors import InputError
from neon_hpc.text.files import Folder
from neon_hpc.text.spelling import Quoted, Spelt, WholeKey, spelling
from neon_hpc.text.template import MATERIAL_KEYS, PATH_KEYS, Resolver
from neon_hpc.text.units import has_unit

_IN_QUOTES = "in quotes"
_WHOLE_KEY = "!!int "


def worked_out(typed: Mapping[str, Any], document: Document, folder: Folder) -> dict[str, Any]:
    """Give the value of each variable, which may use those above it."""
    variables: dict[str, Any] = {}
    for name, value in typed.items():
        with document.at("variables", name):
            resolver = Resolver(variables, (), folder)
            resolver.keeps_quoted_text = not has_unit(str(value))
            resolver.keeps_spelling = True
            variables[name] = _with_patterns(resolver.resolve(value))
    return variables


def _with_patterns(node: Any) -> Any:
    """A variable's file stays as it was typed, to be looked for where the variable is used."""
    if isinstance(node, dict):
        return {key: _with_patterns(value) for key, value in node.items()}
    return [_with_patterns(item) for item in node] if isinstance(node, list) else getattr(node, "pattern", node)


def variables_in(node: Any, typed: Mapping[str, Any]) -> dict[str, set[str]]:
    """Give the variables that a part of the file uses, also through other variables, and the keys they stand under."""
    keys: dict[str, set[str]] = {}
    pending = [("", node)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str) and key not in ("kind", "problem"):
            # A path or a name holds a variable only as a whole, or as ${name}.
            is_arithmetic = key not in (*PATH_KEYS, "function", "name")
            words = re.findall(r"[^\W\d]\w*" if is_arithmetic else r"(?<=\$\{)\w+|^\w+$", value)
            for name in typed.keys() & words:
                if key not in keys.setdefault(name, set()):
                    keys[name].add(key)
                    pending.append((key, typed[name]))
    return keys


def given_from_outside(value: Any, keys: Collection[str], folder: Folder) -> Any:
    """Give the value of --set for a variable that is used under these keys.

    A path typed at the shell is meant from there, unless it also leads somewhere from the campaign file. A word such
    as SiO2 is a path only where a path is taken, and not because some folder has that name.
    """
    if isinstance(value, Path):
        value, keys = os.fspath(value), PATH_KEYS
    if isinstance(value, dict) and value.keys() == {_IN_QUOTES}:
        value = Quoted(value[_IN_QUOTES])
    if not isinstance(value, str | int | float):
        return _with_keys(value, _key_from_outside)
    text = spelling(value)
    looks_like_path = isinstance(value, str) and (os.sep in text or text in (".", "..") or os.path.isfile(text))
    is_path = any(key in PATH_KEYS for key in keys) or (
        looks_like_path and not any(key in MATERIAL_KEYS for key in keys)
    )
    if is_path and os.path.exists(text) and not os.path.exists(folder.locate(text)):
        return os.path.abspath(text)
    return value


def portable(value: Any) -> Any:
    """Give a value of --set as JSON can hold it for a job, so that `given_from_outside` reads it back as it was."""
    if isinstance(value, Quoted):
        return {_IN_QUOTES: str(value)}
    return value.text if isinstance(value, Spelt) else _with_keys(value, _portable_key)


def _portable_key(key: str) -> str:
    return _WHOLE_KEY + key if isinstance(key, WholeKey) else key


def _key_from_outside(key: str | int) -> str:
    if isinstance(key, int) or str(key).startswith(_WHOLE_KEY):
        return WholeKey(str(key).removeprefix(_WHOLE_KEY))
    return key


def _with_keys(node: Any, changed: Callable[[Any], str]) -> Any:
    if isinstance(node, dict):
        return {changed(key): _with_keys(value, changed) for key, value in node.items()}
    return [_with_keys(item, changed) for item in node] if isinstance(node, list) else node


def parse_overrides(assignments: Collection[str], option: str = "--set") -> dict[str, Any]:
    """Read each `name=value`. The value is YAML, or the name of a file as it stands."""
    overrides = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise InputError(f"{option} takes name=value; got '{assignment}'.")
        is_odd_path = os.path.exists(text) and not re.fullmatch(r"[\w.+-]+", text)
        overrides[name.strip()] = text if is_odd_path else Document(f"{option} {name}", text).data
    return overrides
