"""Importing a user's modules afresh, in a process that may have others of the same names and may live on."""

import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import NamespaceLoader, SourceFileLoader
from types import CodeType, ModuleType

from neon_hpc.stages.sweep.python.lasting_code import refuse_outdated_code
from neon_hpc.stages.sweep.python.process_state import ProcessState
from neon_hpc.stages.sweep.python.user_code import is_library

# The debuggers of VS Code and PyCharm lie outside the installed libraries, and must keep their modules.
_DEBUGGER_PREFIXES = ("debugpy", "pydev", "_pydev")


class UserModules:
    """The modules and the `ProcessState` that a user's code runs with.

    They hold only inside `in_effect`. So a run in a notebook's process imports the code as it is now, and leaves the
    notebook and the later stages as they were.

    Args:
        roots: The folders that the code is imported from: the campaign's, and then other local ones.
        files: The files of the code.
    """

    def __init__(self, roots: list[str], files: Collection[str]) -> None:
        self._roots = roots
        self._files = files
        self._names = {_top_level_name(file, roots) for file in files} - sys.stdlib_module_names
        self._libraries = {"__main__"}  # the modules that are known to stay
        self._state: ProcessState | None = None
        self._modules: dict[str, ModuleType] = {}

    def move_to(self, working_folder: str) -> None:
        """Work in this folder, and import from it in place of the campaign's. It is called inside `in_effect`."""
        refuse_outdated_code(self._files, self._roots)
        os.chdir(working_folder)
        sys.path[:0] = [working_folder, *self._roots[1:]]
        importlib.invalidate_caches()

    @contextmanager
    def in_effect(self) -> Iterator[None]:
        """Put the user's modules and state in the place of the process's own, and swap them back at the end."""
        outer_state = ProcessState.present()
        outer_modules = self._swap_modules(self._modules)
        if self._state:
            self._state.restore()
        try:
            with self._compiled_from_source():
                yield
        finally:
            self._modules = self._swap_modules(outer_modules)
            with suppress(FileNotFoundError):  # the code may have left itself in a folder that is gone
                self._state = ProcessState.present()
            outer_state.restore()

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
    """Say whether a module has a source, or a folder with no __init__.py, outside the installed libraries."""
    if type(module) is not ModuleType:  # asking a lazy one would load it
        return False
    attributes = vars(module)
    if attributes.get("__name__", "").startswith(_DEBUGGER_PREFIXES):
        return False
    if isinstance(attributes.get("__loader__"), NamespaceLoader):
        return not any(is_library(os.path.abspath(folder)) for folder in attributes["__path__"])
    file = attributes.get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not is_library(os.path.abspath(file))


def _top_level_name(file: str, roots: list[str]) -> str | None:
    """Give the first part of the name that a local source file is imported by."""
    if not file.endswith(".py") or is_library(file):
        return None
    holders = [root for root in roots if file.startswith(os.path.join(root, ""))]
    if not holders:
        return None
    return os.path.relpath(file, max(holders, key=len)).split(os.sep)[0].removesuffix(".py")
