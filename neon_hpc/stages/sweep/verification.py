"""`verify: N`: a few cases of a sweep, solved by both methods, as a stage beside it."""

import dataclasses
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError
from neon_hpc.solvers.base import kind_of_problem, method_of, solver_for, solvers_of
from neon_hpc.stages.sweep.problem import OutputLayout, SweptProblem
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.sweep.settings import Raster
from neon_hpc.stages.sweep.solver_problem import VERSION_KEY, SweptSolver, variable_of
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.text.template import Template

MAX_SURVEYED = 20
OTHER_VERSION_KEY = "other solver's version"


class Verification(SweptProblem):
    """`count` of the cases of a sweep, each with the other method's outputs and their differences from the sweep's."""

    def __init__(self, checked: SweptSolver, count: int) -> None:
        cases = _scattered_choice(checked.cases, count)
        super().__init__(checked.template, replace(checked.settings, keep=[], raster=Raster()), cases)
        placeholders = dict(checked.template.placeholders)
        placeholders.pop(("tolerance",), None)
        template = Template(by_other_method(checked.template.example), placeholders)
        other = SweptSolver(template, self.settings, cases, list(range(min(len(cases), MAX_SURVEYED))))
        self.ranks = max(checked.ranks, other.ranks)
        self.memory = max(checked.memory, other.memory)
        self.seconds = checked.seconds and other.seconds and checked.seconds + other.seconds
        self._checked = checked
        self._other = other
        self._compared = {
            name: output
            for name, output in checked.declared.items()
            if output.compared
            and name in other.declared
            and (not output.axes or name in checked.solver.compared_arrays)
        }
        added = [name for name, output in self._compared.items() if output.is_addition]
        self.additions = frozenset(self.outputs().variables.keys() & {*added, *map(_difference_of, added)})

    @override
    def identity(self) -> dict[str, object]:
        return self._checked.identity() | {OTHER_VERSION_KEY: self._other.version}

    @override
    def earlier_identities(self) -> list[EarlierIdentity]:
        return [
            EarlierIdentity(
                {**first.identity, OTHER_VERSION_KEY: second.identity[VERSION_KEY]},
                partial(_were_both_right, first, second),
            )
            for first in _all_identities(self._checked)
            for second in _all_identities(self._other)
        ]

    @override
    def outputs(self, earlier: Group | None = None) -> OutputLayout:
        singles = {name: variable_of(output).dtype for name, output in self._compared.items() if not output.axes}
        types = {_difference_of(name): singles.get(name, "float64") for name in self._compared} | singles
        variables = {name: Variable(dtype) for name, dtype in ({"difference": "float64"} | types).items()}
        return OutputLayout(variables, attributes={"method": method_of(self._other.template.example)})

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        compared = [name for name in self._compared if _difference_of(name) in layout.variables]
        return VerifyingTask(self.template, compared)


class VerifyingTask(StageTask):
    """Solves each case by both methods. Of an array, it gives only the size of the largest difference."""

    def __init__(self, template: Template[object], compared: list[str]) -> None:
        self._template = template
        self._compared = compared

    @override
    def prepare(self, on: Compute) -> None:
        self._on = on
        for solver in solvers_of(kind_of_problem(self._template.example)).values():
            solver.start(on)

    @override
    def evaluate(self, case: Values) -> Values:
        problem = self._template(case)
        checked = self._outputs(problem)
        other = self._outputs(by_other_method(problem))
        if not self._on.is_first_rank:
            return {}
        singles = {name: other[name] for name in self._compared if not np.ndim(other[name])}
        differences = {}
        for name in self._compared:
            difference = other[name] - checked[name]
            differences[_difference_of(name)] = difference if name in singles else abs(difference).max()
        largest = float(max(map(abs, differences.values())))
        return {"difference": largest, **differences, **singles}

    def _outputs(self, problem: object) -> Values:
        return solver_for(problem).solve_and_sample(problem, self._on, axes={})


def _difference_of(output: str) -> str:
    return f"{output}_difference"


def by_other_method(problem: object) -> object:
    """Give the same problem for the next method of its kind.

    A tolerance that suits one method may be out of the other's reach, so that one works to its default.
    """
    others = [method for method in solvers_of(kind_of_problem(problem)) if method not in ("", method_of(problem))]
    if not others:
        raise InputError("This problem has no other method to be verified by.")
    assert dataclasses.is_dataclass(problem) and not isinstance(problem, type)
    if hasattr(type(problem), "tolerance"):
        return replace(problem, method=others[0], tolerance=getattr(type(problem), "tolerance"))  # noqa: B009
    return replace(problem, method=others[0])


def _all_identities(swept: SweptSolver) -> list[EarlierIdentity]:
    """Give the present identity too, since only one of the two solvers may have changed."""
    return [EarlierIdentity(swept.identity()), *swept.earlier_identities()]


def _were_both_right(first: EarlierIdentity, second: EarlierIdentity, case: Values, stored: Values) -> bool:
    """What this stage stored are not the outputs of the sweep, and so tell neither solver anything."""
    return all(earlier.still_right is None or earlier.still_right(case, {}) for earlier in (first, second))


def _scattered_choice(cases: Cases, count: int) -> Cases:
    """Choose by a hash of their values, so that reordering or extending a sweep mostly picks the same cases.

    Another hash, such as that of `row_keys`, would pick other cases than those that stores hold.
    """
    keys = np.zeros(cases.shape, np.uint64)
    for name, column in sorted(cases.columns.items()):
        values = column.values if column.values.dtype.kind == "U" else column.values.astype(complex)
        hashes = np.array([zlib.crc32(repr(value).encode()) for value in values.ravel().tolist()], np.uint64)
        keys = (keys ^ cases.broadcastable(name, hashes)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    chosen = np.argsort(keys.ravel(), kind="stable")[:count]
    return combine(cases.take(np.sort(chosen)), {})
