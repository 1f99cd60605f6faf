"""What can be learnt about a user's Python without running it: where it lies, what it imports, what it takes."""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import neon_hpc
from neon_hpc.errors import InputError, suggestion
from neon_hpc.text.files import Folder


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
        str(Path(neon_hpc.__file__).parent),
    ]
    return tuple(os.path.join(os.path.abspath(folder), "") for folder in folders)


def is_library(path: str) -> bool:
    """Environment modules put installed libraries on PYTHONPATH, so their folders count by name too."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    return is_installed or os.path.join(path, "").startswith(_library_folders())


def local_roots(folder: Folder) -> list[str]:
    """The campaign's folder, then those on Python's path that hold no installed libraries."""
    others = [os.path.abspath(entry) for entry in sys.path[0 if sys.flags.safe_path else 1 :] if os.path.isdir(entry)]
    return [
        folder.locate(root)
        for root in dict.fromkeys([folder.path, *others])
        if root == folder.path or not is_library(root)
    ]


def module_files(name: str, roots: Sequence[str]) -> list[str] | None:
    """The files that importing `name` runs, those of its packages first. None if it is not under `roots`."""
    files, search = [], list(roots)
    for part in name.split("."):
        spec = PathFinder.find_spec(part, search)
        if spec is None:
            return None
        files += [spec.origin] if spec.origin else []
        search = [os.path.dirname(spec.origin)] if spec.origin and spec.submodule_search_locations else []
        if not spec.origin:  # a folder with no __init__.py
            search = list(spec.submodule_search_locations or [])
    return files


def parse(path: str) -> ast.Module:
    if not path.endswith(".py"):
        return ast.Module([], [])
    try:
        return ast.parse(Path(path).read_bytes(), path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def imported_closure(files: list[str], roots: Sequence[str]) -> list[str]:
    """`files`, and every local module that they import, directly or not, inside functions too."""
    found = list(files)
    for path in found:
        for name, search in _imports(path, roots):
            found += [file for file in module_files(name, search) or [] if file not in found and not is_library(file)]
    return found


def _imports(path: str, roots: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    for node in ast.walk(parse(path)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, roots) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            search = [str(Path(path).parents[node.level - 1])] if node.level else roots
            prefix = f"{node.module}." if node.module else ""
            yield from (
                (name, search) for name in [node.module, *(prefix + alias.name for alias in node.names)] if name
            )


@dataclass(frozen=True)
class Signature:
    names: list[str]
    required: list[str]
    takes_any: bool


def signature(path: str, function: str) -> Signature | None:
    """None where only running the module could tell."""
    tree = parse(path)
    definitions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if function not in definitions:
        words = {getattr(node, key, None) for node in ast.walk(tree) for key in ("id", "name", "asname")}
        if path.endswith(".py") and not words & {function, "*", "__getattr__"}:
            raise InputError(f"{path} has no function '{function}'.{suggestion(function, definitions)}")
        return None
    if definitions[function].decorator_list:
        return None
    given = definitions[function].args
    positional = [argument.arg for argument in given.args]
    keyword_only = {
        argument.arg: default for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
    }
    required = positional[: len(positional) - len(given.defaults)] + [
        name for name, default in keyword_only.items() if default is None
    ]
    return Signature([*positional, *keyword_only], required, given.kwarg is not None)
