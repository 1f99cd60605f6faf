"""Calling a user's function in a worker."""

import copy
import importlib
import json
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from importlib.machinery import SourceFileLoader
from operator import getitem
from typing import Any

import numpy as np

from neon_hpc.compute import Compute
from neon_hpc.errors import NeonError, SolveError
from neon_hpc.stages.sweep.python.arguments import as_declared
from neon_hpc.stages.sweep.python.file_reads import FileReads
from neon_hpc.stages.sweep.python.scratch import Scratch
from neon_hpc.stages.sweep.python.user_code import is_library
from neon_hpc.stages.task import FILES_DROPPED, FILES_READ
from neon_hpc.store.dataset import open_input
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Template


def make_importable(roots: list[str], files: set[str]) -> None:
    """From source: Python trusts cached bytecode of the same size and second, which would hide a quick edit."""
    os.chdir(roots[0])
    sys.path[:0] = roots
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if loader.path in files or not is_library(os.path.abspath(loader.path)):
            return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return cached(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


@dataclass
class PythonEvaluator:
    """All ranks of a gang work in one scratch folder, which rank 0 looks after."""

    template: Template[Any]
    passed: list[str]
    folder: Folder
    roots: list[str]
    files: set[str]
    inputs: dict[str, str]
    argument_types: dict[str, Any]

    def start(self, compute: Compute) -> None:
        self._comm = comm = compute.comm
        self._scratch = Scratch(self.folder, self.files) if comm is None or comm.rank == 0 else None
        places = (self._scratch.path, self._scratch.root) if self._scratch else ("", "")
        self._working_folder: str
        self._working_folder, root = comm.bcast(places) if comm else places
        exempt = [*self.inputs.values(), *self.template.example.independent_of]
        self._reads = FileReads(self.folder, self._working_folder, root, self._scratch, self.files, exempt)
        self._unreported: dict[str, str] = {}
        self._has_warned = False
        self._named_files = self.template.files
        self._datasets = {key: open_input(path) for key, path in self.inputs.items()}
        make_importable([self._working_folder, *self.roots[1:]], self.files)
        module, name = self.template.example.function.split(":")
        self._reads.is_listening = True
        self._function: Callable[..., Any] = getattr(importlib.import_module(module), name)
        self._finish(keep_changes=True)

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]:
        problem = self.template(case) if self.template.placeholders else self.template.example
        keywords = {name: case[name] for name in self.passed}
        if problem.arguments:
            keywords |= self._arguments(problem.arguments, case)
        if problem.arguments or int in self.argument_types.values():
            keywords = {name: as_declared(name, own, self.argument_types.get(name)) for name, own in keywords.items()}
        for value in keywords.values():
            if type(value) is str and os.sep in value:
                self._reads.note_named_files([value])
        for key, dataset in self._datasets.items():
            keywords[key] = dataset.copy(deep=True)
        self._reads.is_listening = True
        try:
            values = self._outputs(self._function(**keywords))
        except (Exception, SystemExit) as error:
            # Any other error ends all the ranks, which may be waiting for this one.
            if self._comm is None or isinstance(error, NeonError):
                self._finish()
            raise
        if (strays := self._finish()) and not self._has_warned:
            values[FILES_DROPPED] = ", ".join(os.path.relpath(path) for path in sorted(strays)[:5])
            self._has_warned = True
        if self._unreported:
            values[FILES_READ] = json.dumps(self._unreported)
            self._unreported = {}
        return values

    def _arguments(self, given: dict[str, Any], case: dict[str, Any]) -> dict[str, Any]:
        """Gives copies, also of a `file` among them, so that what one case changes does not reach the next."""
        arguments = copy.deepcopy(given)
        for (_, *keys, last), text in self._named_files.items():
            path = text(case)
            self.files.add(path)  # it counts in the identity already, perhaps for this case alone
            name = os.path.relpath(path.removeprefix(self.folder.mirror or ""), self.folder.path)
            if not name.startswith(os.pardir):
                reduce(getitem, keys, arguments)[last] = os.path.join(self._working_folder, name)  # type: ignore[index,arg-type]
        return arguments

    def _outputs(self, result: Any) -> dict[str, Any]:
        self._reads.is_listening = False
        if self._scratch is None:
            return {}
        if not isinstance(result, Mapping) or not result:
            raise SolveError(
                f"The function must return a dict of numbers, arrays or paths; it returned {repr(result)[:80]}."
            )
        return {name: value if type(value) is float else self._output(name, value) for name, value in result.items()}

    def _output(self, name: object, value: Any) -> Any:
        if not isinstance(value, os.PathLike):
            return _numbers(name, value)
        if not os.path.isfile(value):
            hint = " Pack a folder into one file with shutil.make_archive." if os.path.isdir(value) else ""
            raise SolveError(f"The output '{name}' names {os.fspath(value)}, which is no file.{hint}")
        assert self._scratch
        kept = self._scratch.set_apart(os.path.abspath(value))
        self._has_warned = True  # this function knows how files are kept
        return kept

    def _finish(self, *, keep_changes: bool = False) -> list[str]:
        """Notes what was read, and makes the scratch folder ready for the next case. Gives what that throws away."""
        self._reads.is_listening = False
        touched = self._reads.take_touched()
        by_rank = (self._comm.gather(touched) or []) if self._comm else [touched]
        read, strays = self._scratch.finish_case(keep_changes=keep_changes) if self._scratch else (set(), [])
        os.chdir(self._working_folder)
        if self._scratch and (read or any(by_rank)):
            self._unreported |= self._reads.news(read, by_rank)
        return strays


def _numbers(name: object, value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biufc" or not array.size:
        raise SolveError(
            f"The output '{name}' must be a number, an array of numbers or a pathlib.Path; it is {repr(value)[:80]}."
        )
    array = array.astype(complex if array.dtype.kind == "c" else float)
    if np.ma.is_masked(value):
        array[np.ma.getmaskarray(value)] = np.nan
    return array if array.ndim else array.item()
