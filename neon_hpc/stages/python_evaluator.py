"""Calling a user's function in a worker."""

import copy
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from typing import Any

import numpy as np

from neon_hpc.errors import RunError, SolveError
from neon_hpc.problems.template import Template
from neon_hpc.stages.user_code import is_library
from neon_hpc.store.dataset import open_input


def make_importable(roots: list[str], files: set[str]) -> None:
    """From source: Python trusts cached bytecode of the same size and second, which would hide a quick edit."""
    os.chdir(roots[0])
    sys.path[:0] = roots
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        return (
            loader.source_to_code(loader.get_data(loader.path), loader.path)
            if loader.path in files
            else cached(loader, name)
        )

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


@dataclass
class PythonEvaluator:
    template: Template[Any]
    passed: list[str]
    roots: list[str]
    files: set[str]
    inputs: dict[str, str]

    def start(self, comm: Any) -> None:
        self._speaks = comm is None or comm.rank == 0
        make_importable(self.roots, self.files)
        self._seen = set(sys.modules)
        module, name = self.template.example.function.split(":")
        self._function: Callable[..., Any] = getattr(importlib.import_module(module), name)
        self._check_imports()
        self._datasets = {key: open_input(path) for key, path in self.inputs.items()}

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]:
        problem = self.template(case) if self.template.slots else self.template.example
        # Copies, so that what one case changes does not reach the next.
        datasets = {key: dataset.copy(deep=True) for key, dataset in self._datasets.items()}
        result = self._function(
            **{name: case[name] for name in self.passed}, **copy.deepcopy(problem.arguments), **datasets
        )
        if len(sys.modules) != len(self._seen):
            self._check_imports()
        if not self._speaks:
            return {}
        if not isinstance(result, Mapping) or not result:
            raise SolveError(f"The function must return a dict of numbers or arrays; it returned {repr(result)[:80]}.")
        return {name: value if type(value) is float else _numbers(name, value) for name, value in result.items()}

    def _check_imports(self) -> None:
        """A module that reading the source did not reveal could be edited without making results stale."""
        for name in sys.modules.keys() - self._seen:
            file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            path = os.path.abspath(file)
            if (
                file.endswith(".py")
                and not path.startswith(tempfile.gettempdir() + os.sep + "tmp")  # modules that libraries generate
                and path not in self.files
                and not is_library(path)
                and os.path.exists(path)
            ):
                raise RunError(
                    f"The function imports {path} in a way that cannot be traced. List that file, "
                    "or its package's folder, under depends_on."
                )
        self._seen = set(sys.modules)


def _numbers(name: object, value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biufc" or not array.size:
        raise SolveError(f"The output '{name}' must be a number or an array of numbers; it is {repr(value)[:80]}.")
    array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    return array if array.ndim else array.item()
