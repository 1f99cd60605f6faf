"""Code that a process can load only once: compiled modules and libraries, and installed packages.

After such a file has changed, the process would still run the old code, and file its results under the new.
"""

import os
import sys
from collections.abc import Collection, Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType

import psutil

from neon_hpc.errors import RunError
from neon_hpc.stages.sweep.python.scratch import is_within
from neon_hpc.stages.sweep.python.user_code import is_library
from neon_hpc.text.files import digest

_COMPILED_SUFFIXES = (*EXTENSION_SUFFIXES, ".dylib")
_digests_at_first_use: dict[str, str] = {}


def note_lasting_code(files: Iterable[str]) -> None:
    """Remember the content of those of these files that this process cannot load again."""
    for file in filter(_is_lasting, files):
        if file not in _digests_at_first_use and os.path.isfile(file):
            _digests_at_first_use[file] = digest(file)


def refuse_outdated_code(files: Collection[str], roots: Collection[str]) -> None:
    """Raise a `RunError` if this process may hold an old version of these files, or of one in these folders."""
    for file in filter(_is_lasting, files):
        if file not in _digests_at_first_use and _was_imported_and_may_have_changed(file):
            raise _outdated(file)
    note_lasting_code(files)
    for file, first_digest in _digests_at_first_use.items():
        is_concerned = file in files or any(is_within(file, root) for root in roots)
        if is_concerned and os.path.isfile(file) and digest(file) != first_digest:
            raise _outdated(file)


def _is_lasting(file: str) -> bool:
    return file.endswith(_COMPILED_SUFFIXES) or (file.endswith(".py") and is_library(file))


def _was_imported_and_may_have_changed(file: str) -> bool:
    """Python does not record when it has imported a module, so any change since the process began counts."""
    if os.path.getctime(file) < psutil.Process().create_time():
        return False
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return any(vars(module).get("__file__") == file for module in modules)


def _outdated(file: str) -> RunError:
    return RunError(
        f"{file} has changed since this process began, and Python cannot load it afresh. "
        "Restart Python or the notebook's kernel, or run with Ray."
    )
