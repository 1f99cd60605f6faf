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
    """Say whether a path lies among installed libraries, which environment modules may also put on PYTHONPATH."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    return is_installed or os.path.join(path, "").startswith(_library_folders())


def local_roots(folder: Folder) -> list[str]:
    """Give the campaign's folder, and then those on Python's path that hold no installed libraries."""
    search_path = sys.path if sys.flags.safe_path else sys.path[1:]  # without the folder of the driver's own script
    others = [os.path.abspath(entry) for entry in search_path if os.path.isdir(entry)]
    roots = dict.fromkeys([folder.path, *(root for root in others if not is_library(root))])
    return [folder.locate(root) for root in roots]


def module_files(name: str, roots: Sequence[str]) -> list[str] | None:
    """Give the files that importing `name` runs, those of its packages first, or None if it is not under `roots`."""
    files = []
    search = list(roots)
    for part in name.split("."):
        spec = PathFinder.find_spec(part, search)
        if spec is None:
            return None
        if spec.origin:
            files.append(spec.origin)
            search = [os.path.dirname(spec.origin)] if spec.submodule_search_locations else []
        else:  # a folder with no __init__.py
            search = list(spec.submodule_search_locations or [])
    return files


def _parse(path: str) -> ast.Module:
    """Give the syntax tree of a source file, and an empty one for a compiled module."""
    if not path.endswith(".py"):
        return ast.Module([], [])
    try:
        return ast.parse(Path(path).read_bytes(), path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def imported_closure(files: list[str], roots: Sequence[str]) -> list[str]:
    """Give `files`, and every local module that they import, directly or not, inside functions too."""
    closure = list(files)
    for path in closure:  # which grows meanwhile
        for name, search in _imports(path, roots):
            imported = module_files(name, search) or []
            closure += [file for file in imported if file not in closure and not is_library(file)]
    return closure


def _imports(path: str, roots: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Give each name in a file's import statements that may be a module, with the folders that it is sought in."""
    for node in ast.walk(_parse(path)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name, roots
        elif isinstance(node, ast.ImportFrom):
            search = [str(Path(path).parents[node.level - 1])] if node.level else roots
            if node.module:
                yield node.module, search
            for alias in node.names:
                yield f"{node.module}.{alias.name}" if node.module else alias.name, search


@dataclass(frozen=True)
class Signature:
    """The keywords that a function takes, those of them that it needs, and whether it takes any other too."""

    names: list[str]
    required: list[str]
    takes_any: bool


def definitions(path: str) -> dict[str, ast.FunctionDef]:
    """Give the functions that a file defines at its top level."""
    return {node.name: node for node in _parse(path).body if isinstance(node, ast.FunctionDef)}


def arguments_of(definition: ast.FunctionDef) -> list[tuple[ast.arg, ast.expr | None]]:
    """Give each argument that can be passed as a keyword, with its default if it has one."""
    given = definition.args
    from_last = dict(zip(reversed(given.args), reversed(given.defaults), strict=False))
    positional = [(argument, from_last.get(argument)) for argument in given.args]
    return [*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]


def signature(path: str, function: str) -> Signature | None:
    """Give what a function takes, or None where only running the module could tell."""
    defined = definitions(path)
    if function not in defined:
        if path.endswith(".py") and not _words_in(path) & {function, "*", "__getattr__"}:
            raise InputError(f"{path} has no function '{function}'.{suggestion(function, defined)}")
        return None
    definition = defined[function]
    if definition.decorator_list:
        return None
    arguments = arguments_of(definition)
    required = [argument.arg for argument, default in arguments if default is None]
    return Signature([argument.arg for argument, _ in arguments], required, definition.args.kwarg is not None)


def _words_in(path: str) -> set[str | None]:
    """Give the names that a file assigns, defines, imports or uses."""
    return {getattr(node, key, None) for node in ast.walk(_parse(path)) for key in ("id", "name", "asname")}
