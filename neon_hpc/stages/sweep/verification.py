"""`verify: N`: a few cases of a sweep, solved by both methods, as a stage beside it."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neon_hpc.stages.sweep.problem import EarlierIdentity, Evaluator, OutputLayout, SweptProblem
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.sweep.settings import Raster
from neon_hpc.stages.sweep.solver_problem import SolverModel
from neon_hpc.stages.sweep.task import VerifyingEvaluator, by_other_method
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable
from neon_hpc.text.template import Template

MAX_SURVEYED = 20


def _scattered_choice(cases: Cases, count: int) -> Cases:
    """By a hash of their values, so that reordering or extending a sweep mostly picks the same ones."""
    keys = np.zeros(cases.shape, np.uint64)
    for name, column in sorted(cases.columns.items()):
        values = column.values if column.values.dtype.kind == "U" else column.values.astype(complex)
        hashes = np.array([zlib.crc32(repr(value).encode()) for value in values.ravel().tolist()], np.uint64)
        keys = (keys ^ cases.broadcastable(name, hashes)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return combine(cases.take(np.sort(np.argsort(keys.ravel(), kind="stable")[:count])), {})


class Verification(SweptProblem):
    def __init__(self, own: SolverModel, count: int) -> None:
        cases, settings = _scattered_choice(own.cases, count), replace(own.settings, keep=[], raster=Raster())
        examples = list(range(min(len(cases), MAX_SURVEYED)))
        super().__init__(own.template, settings, cases, examples, own.folder)
        placeholders = {
            path: placeholder for path, placeholder in own.template.placeholders.items() if path != ("tolerance",)
        }
        template = Template(by_other_method(own.template.example), placeholders)
        self._own, self._other = own, type(own)(template, settings, cases, examples, own.folder)
        self.ranks, self.memory = max(own.ranks, self._other.ranks), max(own.memory, self._other.memory)
        self.seconds = (own.seconds or 0) + (self._other.seconds or 0)

    def identity(self) -> dict[str, Any]:
        return self._own.identity() | {"other solver's version": self._other.identity()["solver version"]}

    def earlier_identities(self) -> list[EarlierIdentity]:
        models = (self._own, self._other)
        (released,), (other,) = (model.earlier_identities() for model in models)
        identity = {**released.identity, "other solver's version": other.identity["solver version"]}
        return [EarlierIdentity(identity, lambda case, _: all(model.was_solved_well(case, {}) for model in models))]

    def outputs(self, earlier: Group | None) -> OutputLayout:
        compared = {name: Variable(np.dtype(kind).name) for name, kind in self._own.comparable_outputs().items()}
        differences = {f"{name}_difference": variable for name, variable in compared.items()}
        return OutputLayout(
            {"difference": Variable(), **differences, **compared}, attributes={"method": self._other.method}
        )

    def evaluator(self, outputs: OutputLayout, inputs: Mapping[str, Group]) -> Evaluator:
        return VerifyingEvaluator(self.template, list(self._own.comparable_outputs()))
