"""A sweep over a function of the user's."""

import glob
import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import comparable
from neon_hpc.runtime.mpi import mpi_launcher
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.sweep.cases import place_of
from neon_hpc.stages.sweep.problem import OutputLayout, SweptProblem
from neon_hpc.stages.sweep.python import file_reads, user_code
from neon_hpc.stages.sweep.python.arguments import (
    as_declared,
    check_whole_numbers,
    declared_types,
    places_of_ints,
    whole_keys,
)
from neon_hpc.stages.sweep.python.function import PythonProblem, locate_function
from neon_hpc.stages.sweep.python.task import FunctionTask
from neon_hpc.stages.sweep.settings import SweepSettings
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.text.expressions import Expression
from neon_hpc.text.files import Folder, digest, stamp
from neon_hpc.text.template import Template
from neon_hpc.text.trees import children, with_leaves

KEY_ORDER = "the order of keys in the arguments"
WHOLE_KEYS = "the keys in the arguments that are whole numbers"
# What version control, editors and file systems leave in a folder.
_LITTER = re.compile(
    r"(^|/)(\.git|\.hg|\.svn|\.ipynb_checkpoints|\.DS_Store|\.nfs\w+|\._[^/]*|\.#[^/]*|\.[^/]*\.sw[a-p])(/|$)"
)


class SweptFunction(SweptProblem):
    """A function over the cases of one sweep. All is learnt from its source, which the driver never runs."""

    open_ended = True

    def __init__(self, template: Template[object], settings: SweepSettings, cases: Cases, folder: Folder) -> None:
        super().__init__(template, settings, cases)
        assert isinstance(template.example, PythonProblem)
        self._problem = template.example
        self._folder = folder
        self._check_settings()
        code, signature = locate_function(self._problem.function, folder)
        self._data = self._dependencies()
        listed_code = [file for file in self._data if file.endswith(".py")]
        imported = user_code.imported_closure(listed_code, user_code.local_roots(folder))
        self._code = code + [file for file in imported if file not in code and file not in self._data]
        self._passed = self._parameters_passed(signature)
        self._declared = declared_types(self._problem.function, folder)
        self._check_whole_arguments()
        self.files = self._code + self._data
        self.max_concurrent = self._problem.max_concurrent
        self.parameters = self.parameters | set(self._passed)

    def check_call(self, entry: Entry) -> None:
        """Refuse parameters that the function cannot take, and name the variables that look as if they reached it."""
        for name in self._passed:
            if self._declared.types.get(name) is int:
                with entry.at(*place_of(self.settings, name)):
                    check_whole_numbers(name, self.cases.columns[name].values)
        given = {*self._passed, *self._problem.arguments, *self.settings.inputs}
        for name in sorted(entry.context.variables.keys() & (set(self._declared.optional) - given)):
            entry.context.note(
                f"The function of the problem '{self.settings.problem}' keeps its own default for '{name}'. "
                f"To pass this variable, write '{name}: {name}' under the problem's 'arguments'.",
                ("variables", name),
            )

    @override
    def identity(self) -> dict[str, object]:
        """Count a listed file by its content and its place among the others, so that their folder can move."""
        canonical = self.template.canonical()
        arguments = canonical.get("arguments", {})
        above = os.path.commonpath([os.path.dirname(file) for file in self._data] or [os.sep])
        identity: dict[str, object] = {
            "function": canonical["function"],
            "arguments": arguments,
            "code": [digest(file) for file in self._code],
            "depends_on": sorted((os.path.relpath(file, above), digest(file)) for file in self._data),
        }
        if orders := [order for name in sorted(arguments) for order in _key_orders(arguments[name])]:
            identity[KEY_ORDER] = orders
        if keys := sorted(whole_keys(arguments)):
            identity[WHOLE_KEYS] = keys
        return identity

    @override
    def earlier_identities(self) -> list[EarlierIdentity]:
        """Give that of release 0.1.0, which missed folders, hidden files, the order of keys, and some digits."""
        identity = self.identity()
        identity.pop(KEY_ORDER, None)
        identity["arguments"] = with_leaves(identity["arguments"], _rounded_as_in_release_0_1)
        visible = self._dependencies(with_hidden=False)
        identity["depends_on"] = sorted((os.path.basename(file), digest(file)) for file in visible)
        return [EarlierIdentity(identity, is_ambiguous=True)]

    @override
    def is_unchanged(self, name: str, digest: str) -> bool:
        is_exempt = file_reads.matches(name, self._problem.independent_of)
        return is_exempt or file_reads.is_unchanged(self._folder, name, digest)

    @override
    def outputs(self, earlier: Group | None = None) -> OutputLayout:
        return OutputLayout()

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> FunctionTask:
        return FunctionTask(
            template=Template(self._problem, self.template.placeholders),
            passed=self._passed,
            argument_types=self._declared.types,
            inputs={name: str(group.path) for name, group in inputs.items()},
            folder=self._folder,
            files=set(self.files),
            store=str(store.path),
        )

    def _check_settings(self) -> None:
        if swept := [path for path in self.template.placeholders if path[0] != "arguments"]:
            raise InputError("Only a function's arguments can depend on parameters.", swept[0])
        if self.settings.keep:
            raise InputError("All that a function returns is kept. Remove 'keep' from the stage.")
        if self.ranks == 1:
            return
        if not importlib.util.find_spec("mpi4py"):
            from neon_hpc.solvers.linear.installation import HOW_TO_INSTALL  # which imports SciPy

            raise InputError(f"Several ranks need MPI and mpi4py, which come with PETSc. {HOW_TO_INSTALL}")
        mpi_launcher()

    def _check_whole_arguments(self) -> None:
        """Refuse an entry of `arguments` that is declared as int and that is none in some case."""
        for name, given in self._problem.arguments.items():
            for path, value in places_of_ints(given, self._declared.types.get(name), ("arguments", name)):
                placeholder = self.template.placeholders.get(path)
                try:
                    as_declared(name, value, int)
                    if isinstance(placeholder, Expression):
                        check_whole_numbers(name, self._over_all_cases(placeholder))
                except InputError as error:
                    raise error.under(*path) from None

    def _over_all_cases(self, expression: Expression) -> Array:
        """Give the values of arithmetic on parameters. A case in which it has none fails when it is run."""
        with suppress(InputError), np.errstate(all="ignore"):
            values = np.ravel(expression({name: self.cases.broadcastable(name) for name in expression.names}))
            return values[np.isfinite(values)] if values.dtype.kind in "fc" else values
        return np.zeros(0)

    def _dependencies(self, *, with_hidden: bool = True) -> list[str]:
        """Give the files under `depends_on`: those named, all that lies in folders, and the matches of patterns."""
        files = []
        for index, listed in enumerate(self._problem.depends_on):
            try:
                matches = _matches(listed, self._folder)
            except InputError as error:
                raise error.under("depends_on", index) from None
            for match in matches:
                files += _files_under(match, with_hidden=with_hidden) if os.path.isdir(match) else [match]
        return sorted({file for file in files if os.path.isfile(file) and "__pycache__" not in file})

    def _parameters_passed(self, signature: user_code.Signature | None) -> list[str]:
        """Give all parameters but those that only feed the arguments and that the function has no name for."""
        fixed = [*self._problem.arguments, *self.settings.inputs]
        unused = self.cases.columns.keys() - self.parameters
        if twice := [name for name in fixed if fixed.count(name) > 1 or name in unused]:
            raise InputError(f"'{twice[0]}' is given twice, among the parameters, arguments and inputs.")
        parameters = [name for name in self.cases.columns if name not in fixed]
        if signature is None:
            return [name for name in parameters if name in unused]
        taken = {*signature.names, *unused} if signature.takes_any else set(signature.names)
        passed = [name for name in parameters if name in taken]
        _check_signature(signature, fixed, passed, [name for name in parameters if name not in taken])
        return passed


def _check_signature(signature: user_code.Signature, fixed: list[str], passed: list[str], spare: list[str]) -> None:
    """Refuse a call that could not work. The `spare` parameters are those that the function has no name for."""
    unknown = [name for name in fixed if name not in signature.names]
    if unknown and not signature.takes_any:
        hint = suggestion(unknown[0], signature.names)
        raise InputError(f"The function takes no '{unknown[0]}'.{hint}", ("function",))
    if missing := [name for name in signature.required if name not in (*passed, *fixed)]:
        hint = suggestion(missing[0], spare)
        raise InputError(f"The function needs '{missing[0]}', which the stage does not give.{hint}", ("function",))


def _matches(listed: str, folder: Folder) -> list[str]:
    """Give the path that an entry of `depends_on` names, or else the paths that match it as a pattern."""
    path = folder.locate(listed)
    if os.path.exists(path):
        return [path]
    root = folder.locate(".")
    matches = [os.path.abspath(os.path.join(root, name)) for name in glob.glob(listed, root_dir=root, recursive=True)]
    stamp(matches[0] if matches else path)  # which says what is wrong with a file that is not there
    return matches


def _files_under(folder: str, *, with_hidden: bool) -> list[str]:
    names = glob.glob("**", root_dir=folder, recursive=True, include_hidden=with_hidden)
    return [os.path.join(folder, name) for name in names if not _LITTER.search(name)]


def _key_orders(argument: object) -> Iterator[list[str]]:
    """Give the keys of each mapping in an argument. A function may go through them in order, as through layers."""
    if isinstance(argument, dict) and len(argument) > 1:
        yield list(map(str, argument))
    for _, item in children(argument):
        yield from _key_orders(item)


def _rounded_as_in_release_0_1(value: object) -> object:
    return comparable(float(value)) if isinstance(value, int) else value
