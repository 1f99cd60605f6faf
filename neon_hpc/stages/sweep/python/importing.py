"""Importing a user's modules afresh, in a process that may have others of the same names and may live on."""

import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from neon_hpc.stages.sweep.python.user_code import is_library


class UserModules:
    """The working folder, the search path and the modules that a user's code runs with.

    They hold only inside `in_effect`. So a run in a notebook's process imports the code as it is now, and leaves the
    notebook's own folder and modules as they were.

    Args:
        roots: The folders that the code is imported from: the campaign's, and then other local ones.
        files: The files of the code.
    """

    def __init__(self, roots: list[str], files: Collection[str]) -> None:
        self._roots = roots
        self._files = files
        self._names = {_top_level_name(file, roots) for file in files} - sys.stdlib_module_names
        self._libraries = {"__main__"}  # the modules that are known to stay
        self._working_folder: str | None = None
        self._search_path: list[str] | None = None
        self._modules: dict[str, ModuleType] = {}

    def move_to(self, working_folder: str) -> None:
        """Work in this folder, and import from it in place of the campaign's. It is called inside `in_effect`."""
        os.chdir(working_folder)
        sys.path[:0] = [working_folder, *self._roots[1:]]
        importlib.invalidate_caches()
        self._working_folder = working_folder

    @contextmanager
    def in_effect(self) -> Iterator[None]:
        """Put the user's folder, path and modules in the place of the process's own, and swap them back at the end."""
        outer_folder = os.getcwd()
        outer_path = sys.path[:]
        outer_modules = self._swap_modules(self._modules)
        if self._working_folder and self._search_path:
            os.chdir(self._working_folder)
            sys.path[:] = self._search_path
        try:
            with self._compiled_from_source():
                yield
        finally:
            self._modules = self._swap_modules(outer_modules)
            self._search_path = sys.path[:]
            sys.path[:] = outer_path
            os.chdir(outer_folder)

    def _swap_modules(self, others: dict[str, ModuleType]) -> dict[str, ModuleType]:
        """Replace all loaded modules that are a user's with these others, and give them."""
        names = []
        for name in sys.modules.keys() - self._libraries:
            if name.partition(".")[0] in self._names or _is_local(sys.modules[name]):
                names.append(name)
            else:
                self._libraries.add(name)
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(others)
        return taken

    @contextmanager
    def _compiled_from_source(self) -> Iterator[None]:
        """Have Python read a user's source, however it is loaded, and no cached bytecode.

        Python trusts bytecode of a source with the same size and second, which would hide a quick edit. And a source
        that is never opened would not be seen among the files that a case reads.
        """
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = os.path.abspath(loader.path)
            if path in self._files or not is_library(path):
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
            return cached(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            SourceFileLoader.get_code = cached  # type: ignore[method-assign]


def _is_local(module: object) -> bool:
    """Say whether a module has a source outside the installed libraries. Asking a lazy one would load it."""
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and not is_library(os.path.abspath(file))


def _top_level_name(file: str, roots: list[str]) -> str | None:
    """Give the first part of the name that a local source file is imported by."""
    if not file.endswith(".py") or is_library(file):
        return None
    holders = [root for root in roots if file.startswith(os.path.join(root, ""))]
    if not holders:
        return None
    return os.path.relpath(file, max(holders, key=len)).split(os.sep)[0].removesuffix(".py")
