"""Sweeps of `kind: python`: any function is a problem."""

import glob
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import comparable
from neon_hpc.problems.checks import check_positive
from neon_hpc.runtime.gang import mpi_launcher
from neon_hpc.solvers.linear.installation import HOW_TO_INSTALL
from neon_hpc.stages.sweep.problem import EarlierIdentity, OutputLayout, SweptProblem
from neon_hpc.stages.sweep.python import file_reads, user_code
from neon_hpc.stages.sweep.python.arguments import (
    as_declared,
    check_whole_numbers,
    declared_types,
    places_of_ints,
    whole_keys,
)
from neon_hpc.stages.sweep.python.task import PythonEvaluator
from neon_hpc.store.group import Group
from neon_hpc.text.expressions import Expression
from neon_hpc.text.files import Folder, digest, stamp

KEY_ORDER = "the order of keys in the arguments"
WHOLE_KEYS = "the keys in the arguments that are whole numbers"
# What version control, editors and file systems leave in a folder.
_LITTER = re.compile(
    r"(^|/)(\.git|\.hg|\.svn|\.ipynb_checkpoints|\.DS_Store|\.nfs\w+|\._[^/]*|\.#[^/]*|\.[^/]*\.sw[a-p])(/|$)"
)


@dataclass(frozen=True, kw_only=True)
class PythonProblem:
    """`arguments` are further keywords for the function.

    `independent_of` names files that it reads and that cannot change its results, such as a licence.
    `max_concurrent` holds over all stages that use the problem.
    """

    kind: Literal["python"] = "python"
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    depends_on: list[str] = field(default_factory=list)
    independent_of: list[str] = field(default_factory=list)
    max_concurrent: int | None = None

    def __post_init__(self) -> None:
        check_positive(self, "max_concurrent")


def locate_function(function: str, folder: Folder) -> tuple[list[str], user_code.Signature | None]:
    """The files that define a function, and what it takes."""
    try:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", function) or ".py:" in function:
            raise InputError(f"Write the function as module:name, with no .py; got '{function}'.")
        module, name = function.split(":")
        importlib.invalidate_caches()
        roots = user_code.local_roots(folder)
        files = user_code.module_files(module, [*roots, *sys.path[1:]])
        if not files:
            beside = [file[:-3] for file in os.listdir(roots[0]) if file.endswith(".py")]
            raise InputError(
                f"No module '{module}' lies beside the campaign file or is installed.{suggestion(module, beside)}"
            )
        if (
            files[0].startswith(roots[0])
            and not user_code.is_library(files[0])
            and module.split(".")[0] in sys.stdlib_module_names
        ):
            raise InputError(f"Python has a module '{module}' of its own. Rename {files[0]}.")
        return user_code.imported_closure(files, roots), user_code.signature(files[-1], name)
    except InputError as error:
        raise error.under("function") from None


def _files_under(folder: str, *, with_hidden: bool) -> list[str]:
    names = glob.glob("**", root_dir=folder, recursive=True, include_hidden=with_hidden)
    return [os.path.join(folder, name) for name in names if not _LITTER.search(name)]


def _key_orders(argument: Any) -> Iterator[list[str]]:
    """A function may go through a mapping in order, as through a stack of layers."""
    if isinstance(argument, dict) and len(argument) > 1:
        yield list(map(str, argument))
    if isinstance(argument, dict | list):
        for item in argument.values() if isinstance(argument, dict) else argument:
            yield from _key_orders(item)


def _rounded_as_in_release_0_1(canonical: Any) -> Any:
    if isinstance(canonical, dict):
        return {key: _rounded_as_in_release_0_1(value) for key, value in canonical.items()}
    if isinstance(canonical, list):
        return [_rounded_as_in_release_0_1(item) for item in canonical]
    return comparable(float(canonical)) if isinstance(canonical, int) else canonical


class PythonModel(SweptProblem):
    schema = PythonProblem
    open_ended = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        problem: PythonProblem = self.template.example
        if swept := [path for path in self.template.placeholders if path[0] != "arguments"]:
            raise InputError("Only a function's arguments can depend on parameters.", swept[0])
        if self.settings.keep:
            raise InputError("All that a function returns is kept. Remove 'keep' from the stage.")
        if self.settings.resources.ranks > 1:
            if not importlib.util.find_spec("mpi4py"):
                raise InputError(f"Several ranks need MPI and mpi4py, which come with PETSc. {HOW_TO_INSTALL}")
            mpi_launcher()
        self._code, signature = locate_function(problem.function, self.folder)
        self._data = self._dependencies(problem)
        local = user_code.imported_closure(
            [file for file in self._data if file.endswith(".py")], user_code.local_roots(self.folder)
        )
        self._code += [file for file in local if file not in self._code and file not in self._data]
        self.files, self.max_concurrent = self._code + self._data, problem.max_concurrent
        self._passed = self._parameters_passed(problem, signature)
        self.parameters = self.parameters | set(self._passed)
        self._types, optional = declared_types(problem.function, self.folder)
        self.whole_parameters = [name for name in self._passed if self._types.get(name) is int]
        self.left_at_default = sorted(set(optional) - {*self._passed, *problem.arguments, *self.settings.inputs})
        self._check_whole_arguments(problem)

    @classmethod
    def table_columns(cls, raw: Mapping[str, Any], names: set[str], folder: Folder) -> set[str] | None:
        signature = locate_function(str(raw.get("function")), folder)[1]
        return None if signature is None or signature.takes_any else names | set(signature.names)

    def identity(self) -> dict[str, Any]:
        """A listed file counts by its content and its place among the others, so that their folder can move."""
        described = self.template.canonical()
        above = os.path.commonpath([os.path.dirname(file) for file in self._data] or [os.sep])
        arguments = described.get("arguments", {})
        orders = [order for name in sorted(arguments) for order in _key_orders(arguments[name])]
        return {
            "function": described["function"],
            "arguments": arguments,
            **({KEY_ORDER: orders} if orders else {}),
            **({WHOLE_KEYS: keys} if (keys := sorted(whole_keys(arguments))) else {}),
            "code": [digest(file) for file in self._code],
            "depends_on": sorted((os.path.relpath(file, above), digest(file)) for file in self._data),
        }

    def earlier_identities(self) -> list[EarlierIdentity]:
        """Release 0.1.0 missed files' folders, hidden files, the order of keys, and whole numbers' last digits."""
        identity = self.identity()
        identity.pop(KEY_ORDER, None)
        identity["arguments"] = _rounded_as_in_release_0_1(identity["arguments"])
        visible = self._dependencies(self.template.example, with_hidden=False)
        identity["depends_on"] = sorted((os.path.basename(file), digest(file)) for file in visible)
        return [EarlierIdentity(identity, is_ambiguous=True)]

    def is_unchanged(self, name: str, digest: str) -> bool:
        is_exempt = file_reads.matches(name, self.template.example.independent_of)
        return is_exempt or file_reads.is_unchanged(self.folder, name, digest)

    def outputs(self, earlier: Group | None) -> OutputLayout:
        return OutputLayout()

    def evaluator(self, outputs: OutputLayout, inputs: Mapping[str, Group]) -> PythonEvaluator:
        paths = {name: str(group.path) for name, group in inputs.items()}
        roots = user_code.local_roots(self.folder)
        return PythonEvaluator(self.template, self._passed, self.folder, roots, set(self.files), paths, self._types)

    def _check_whole_arguments(self, problem: PythonProblem) -> None:
        """Refuse an entry of `arguments` that is declared as int and that is none in some case."""
        for name, given in problem.arguments.items():
            for path, value in places_of_ints(given, self._types.get(name), ("arguments", name)):
                try:
                    as_declared(name, value, int)
                    if isinstance(placeholder := self.template.placeholders.get(path), Expression):
                        check_whole_numbers(name, self._over_all_cases(placeholder))
                except InputError as error:
                    raise error.under(*path) from None

    def _over_all_cases(self, placeholder: Expression) -> Array:
        """Give the values of arithmetic on parameters. A case in which it has none fails when it is run."""
        with suppress(InputError), np.errstate(all="ignore"):
            values = np.ravel(placeholder({name: self.cases.broadcastable(name) for name in placeholder.names}))
            return values[np.isfinite(values)] if values.dtype.kind in "fc" else values
        return np.zeros(0)

    def _dependencies(self, problem: PythonProblem, *, with_hidden: bool = True) -> list[str]:
        """Files, all that lies in folders, and the matches of patterns."""
        files = []
        for index, entry in enumerate(problem.depends_on):
            path = self.folder.locate(entry)
            matches = (
                [path]
                if os.path.exists(path)
                else [
                    os.path.abspath(os.path.join(self.folder.locate("."), match))
                    for match in glob.glob(entry, root_dir=self.folder.locate("."), recursive=True)
                ]
            )
            try:
                stamp(matches[0] if matches else path)
            except InputError as error:
                raise error.under("depends_on", index) from None
            for match in matches:
                files += _files_under(match, with_hidden=with_hidden) if os.path.isdir(match) else [match]
        return sorted({file for file in files if os.path.isfile(file) and "__pycache__" not in file})

    def _parameters_passed(self, problem: PythonProblem, signature: user_code.Signature | None) -> list[str]:
        """All of them, but for those that only feed the arguments and that the function has no name for."""
        fixed = [*problem.arguments, *self.settings.inputs]
        if twice := [
            name
            for name in fixed
            if fixed.count(name) > 1 or (name in self.cases.columns and name not in self.parameters)
        ]:
            raise InputError(f"'{twice[0]}' is given twice, among the parameters, arguments and inputs.")
        names = [name for name in self.cases.columns if name not in fixed]
        if signature is None:
            return [name for name in names if name not in self.parameters]
        passed = [
            name for name in names if name in signature.names or (signature.takes_any and name not in self.parameters)
        ]
        if not signature.takes_any and (unknown := [name for name in fixed if name not in signature.names]):
            raise InputError(
                f"The function takes no '{unknown[0]}'.{suggestion(unknown[0], signature.names)}", ("function",)
            )
        if missing := [name for name in signature.required if name not in passed and name not in fixed]:
            hint = suggestion(missing[0], [name for name in names if name not in passed])
            raise InputError(f"The function needs '{missing[0]}', which the stage does not give.{hint}", ("function",))
        return passed
