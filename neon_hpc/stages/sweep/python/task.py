"""Calling a user's function in a worker."""

import copy
import importlib
import json
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import NeonError, SolveError
from neon_hpc.stages.sweep.python.arguments import as_declared
from neon_hpc.stages.sweep.python.file_reads import FileReads
from neon_hpc.stages.sweep.python.function import PythonProblem
from neon_hpc.stages.sweep.python.importing import UserModules
from neon_hpc.stages.sweep.python.lasting_code import note_lasting_code
from neon_hpc.stages.sweep.python.listening import FileListener
from neon_hpc.stages.sweep.python.scratch import Scratch
from neon_hpc.stages.sweep.python.user_code import local_roots
from neon_hpc.stages.task import FILES_DROPPED, FILES_READ, Destination, StageTask
from neon_hpc.store.dataset import open_input
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Template

MAX_DROPPED_NAMED = 5
MAX_SHOWN_VALUE = 80  # characters


@dataclass(kw_only=True)
class FunctionTask(StageTask):
    """Calls the function for each case. The ranks on one node work in one scratch folder, which the first looks after.

    Attributes:
        template: Makes the problem of a case, with its `arguments`.
        passed: The parameters that the function gets as keywords.
        argument_types: What it declares for them.
        inputs: The path of the group for each keyword that gets a stage's results.
        folder: The campaign's folder.
        files: The files that count in the identity already.
        store: The path of the store.
    """

    runs_user_code = True

    template: Template[PythonProblem]
    passed: list[str]
    argument_types: Mapping[str, object]
    inputs: dict[str, str]
    folder: Folder
    files: set[str]
    store: str
    _driver: int = field(default_factory=os.getpid)
    _scratch: Scratch | None = None
    _has_told_of_dropped_files: bool = False

    def __post_init__(self) -> None:
        self._modules = UserModules(local_roots(self.folder), self.files)
        self._named_files = self.template.files
        self._has_whole_arguments = int in self.argument_types.values()
        self._unreported_reads: dict[str, str] = {}

    @override
    def in_effect(self) -> AbstractContextManager[object]:
        return self._modules.in_effect()

    @override
    def prepare(self, on: Compute) -> None:
        self._comm = on.comm
        self._is_first_rank = on.is_first_rank
        self._node_comm = on.comm.Split(color=on.first_rank_on_this_node()) if on.comm else None
        places = ("", "")
        if self._node_comm is None or self._node_comm.rank == 0:
            self._scratch = Scratch(self.folder, self.files)
            places = (self._scratch.path, self._scratch.root)
            exempt = [*self.inputs.values(), *self.template.example.independent_of]
            self._reads = FileReads(self.folder, self._scratch, self.files, exempt)
        if self._node_comm:
            places = self._node_comm.bcast(places)
        self._working_folder, root = places
        # In a run without Ray, other threads of this very process write the store meanwhile.
        busy_store = self.store if os.getpid() == self._driver else None
        self._listener = FileListener(self._working_folder, root, self._scratch, busy_store)
        self._datasets = {key: open_input(path) for key, path in self.inputs.items()}
        self._modules.move_to(self._working_folder)
        module, name = self.template.example.function.split(":")
        with self._listener:
            self._function = getattr(importlib.import_module(module), name)
        self._finish_case(keep_changes=True)

    @override
    def evaluate(self, case: Values) -> Values:
        keywords = self._keywords(case)
        try:
            with self._listener:
                returned = self._function(**keywords)
            values = self._outputs(returned)
        except (Exception, SystemExit) as error:
            # Any other error ends all the ranks, which may be waiting for this one.
            if self._comm is None or isinstance(error, NeonError):
                self._finish_case()
            raise
        dropped = self._finish_case()
        if dropped and not self._has_told_of_dropped_files:
            values[FILES_DROPPED] = ", ".join(map(os.path.relpath, sorted(dropped)[:MAX_DROPPED_NAMED]))
            self._has_told_of_dropped_files = True
        if self._unreported_reads:
            values[FILES_READ] = json.dumps(self._unreported_reads)
            self._unreported_reads = {}
        return values

    @override
    def keep_file(self, file: Path, destination: Destination) -> str:
        try:
            return super().keep_file(file, destination)
        finally:
            shutil.rmtree(file.parent)  # the folder that `Scratch.set_apart` has made for it

    @override
    def stop(self) -> None:
        if self._scratch:
            self._scratch.close()

    def _keywords(self, case: Values) -> Values:
        keywords = {name: case[name] for name in self.passed}
        arguments = self._arguments(case)
        if arguments or self._has_whole_arguments:
            typed = (keywords | arguments).items()
            keywords = {name: as_declared(name, value, self.argument_types.get(name)) for name, value in typed}
        for value in keywords.values():
            if type(value) is str and os.sep in value:
                self._listener.note_named_files([value])
        for key, dataset in self._datasets.items():
            keywords[key] = dataset.copy(deep=True)
        return keywords

    def _arguments(self, case: Values) -> Values:
        """Give copies, also of a `file` among them, so that what one case changes does not reach the next."""
        if not self.template.example.arguments:
            return {}
        problem = self.template(case) if self.template.placeholders else self.template.example
        arguments = copy.deepcopy(problem.arguments)
        for (_, *keys, last), text in self._named_files.items():
            path = text(case)
            self.files.add(path)  # it counts in the identity already, perhaps for this case alone
            name = os.path.relpath(path.removeprefix(self.folder.mirror or ""), self.folder.path)
            if not name.startswith(os.pardir):
                holder = reduce(getitem, keys, arguments)  # type: ignore[arg-type]
                holder[str(last)] = os.path.join(self._working_folder, name)
        return arguments

    def _outputs(self, returned: object) -> Values:
        if self._scratch is None or not self._is_first_rank:  # only the first rank's answer counts
            return {}
        if not isinstance(returned, Mapping) or not returned:
            shown = repr(returned)[:MAX_SHOWN_VALUE]
            raise SolveError(f"The function must return a dict of numbers, arrays or paths; it returned {shown}.")
        values: Values = {}
        for name, value in returned.items():
            if type(value) is float:
                values[name] = value
            elif isinstance(value, os.PathLike):
                values[name] = self._scratch.set_apart(_existing_file(name, os.fspath(value)))
                self._has_told_of_dropped_files = True  # this function knows how files are kept
            else:
                values[name] = _numbers(name, value)
        return values

    def _finish_case(self, *, keep_changes: bool = False) -> list[str]:
        """Note what was read, make the scratch folder ready for the next case, and give what that throws away."""
        touched = self._listener.take_touched()
        by_rank = self._node_comm.gather(touched) if self._node_comm else [touched]
        news: dict[str, str] | NeonError = {}
        dropped: list[str] = []
        if self._scratch:
            try:
                read, dropped = self._scratch.finish_case(keep_changes=keep_changes)
                touched_by_ranks = list(filter(None, by_rank or ()))
                if read or touched_by_ranks:
                    news = self._reads.news(read, touched_by_ranks)
            except NeonError as error:  # only the first rank's is heard
                news = error
        by_node = self._comm.gather(news) if self._comm else [news]
        for told in filter(None, by_node or ()):
            if isinstance(told, NeonError):
                raise told
            note_lasting_code(map(self.folder.locate, told))
            self._unreported_reads |= told
        os.chdir(self._working_folder)
        return dropped


def _existing_file(name: object, path: str) -> str:
    if not os.path.isfile(path):
        hint = " Pack a folder into one file with shutil.make_archive." if os.path.isdir(path) else ""
        raise SolveError(f"The output '{name}' names {path}, which is no file.{hint}")
    return os.path.abspath(path)


def _numbers(name: object, value: object) -> object:
    """Give an output as a float, a complex number, or an array of either. What is masked becomes NaN."""
    try:
        array = np.asarray(value)
    except ValueError:  # lists of uneven lengths
        array = np.array(None)
    if array.dtype.kind not in "biufc" or not array.size:
        shown = repr(value)[:MAX_SHOWN_VALUE]
        raise SolveError(f"The output '{name}' must be a number, an array of numbers or a pathlib.Path; it is {shown}.")
    array = array.astype(complex if array.dtype.kind == "c" else float)
    if isinstance(value, np.ma.MaskedArray):
        array[np.ma.getmaskarray(value)] = np.nan
    return array if array.ndim else array.item()
