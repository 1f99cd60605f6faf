"""What a campaign file says about a function of the user's, and where that function lies."""

import importlib
import os
import re
import sys
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.checks import check_positive
from neon_hpc.stages.sweep.python import user_code
from neon_hpc.text.files import Folder

FUNCTION = "python"  # the kind
HOW_IT_IS_RUN = frozenset({"max_concurrent", "independent_of"})  # the keys that cannot change a result


@dataclass(frozen=True, kw_only=True)
class PythonProblem:
    """A function of the user's, which takes parameters as keywords and returns a dict of numbers, arrays and paths.

    Attributes:
        function: Its name, as module:name. The module lies beside the campaign file, or is installed.
        arguments: Further keywords for it.
        depends_on: Files, folders and patterns whose content counts in the identity of its results.
        independent_of: Files that it reads and that cannot change its results, such as a licence.
        max_concurrent: The most cases that run at once, over all stages that use the problem.
    """

    kind: Literal["python"] = "python"
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    depends_on: list[str] = field(default_factory=list)
    independent_of: list[str] = field(default_factory=list)
    max_concurrent: int | None = None

    def __post_init__(self) -> None:
        check_positive(self, "max_concurrent")


class LocatedFunction(NamedTuple):
    """The files that define a function, with the local modules that they import; and what it takes, if that shows."""

    files: list[str]
    signature: user_code.Signature | None


def locate_function(function: str, folder: Folder) -> LocatedFunction:
    """Find a function that is named as module:name, without importing it."""
    try:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", function) or ".py:" in function:
            raise InputError(f"Write the function as module:name, with no .py; got '{function}'.")
        module, name = function.split(":")
        roots = user_code.local_roots(folder)
        files = _files_of_module(module, roots)
        return LocatedFunction(user_code.imported_closure(files, roots), user_code.signature(files[-1], name))
    except InputError as error:
        raise error.under("function") from None


def _files_of_module(module: str, roots: list[str]) -> list[str]:
    importlib.invalidate_caches()
    files = user_code.module_files(module, [*roots, *sys.path[1:]])
    if not files:
        beside = [file.removesuffix(".py") for file in os.listdir(roots[0]) if file.endswith(".py")]
        hint = suggestion(module, beside)
        raise InputError(f"No module '{module}' lies beside the campaign file or is installed.{hint}")
    is_beside_campaign = files[0].startswith(roots[0]) and not user_code.is_library(files[0])
    if is_beside_campaign and module.split(".")[0] in sys.stdlib_module_names:
        raise InputError(f"Python has a module '{module}' of its own. Rename {files[0]}.")
    return files
