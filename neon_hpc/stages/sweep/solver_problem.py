"""What sweeps of the built-in problems share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.materials import database_version, is_vacuum
from neon_hpc.solvers.dispatch import VERSIONS
from neon_hpc.solvers.linear import check_solver
from neon_hpc.stages.sweep.problem import EarlierIdentity, Evaluator, OutputLayout, SweptProblem
from neon_hpc.stages.sweep.raster import Coverage
from neon_hpc.stages.sweep.released_solves import RELEASED_VERSIONS, is_still_right
from neon_hpc.stages.sweep.task import SolverEvaluator
from neon_hpc.store.group import Group

PROCESS_BYTES = {"fem": 0.15e9, "rcwa": 0.3e9}


class SolverModel(SweptProblem):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.method: str = self.template.example.method
        if ("method",) in self.template.placeholders:
            raise InputError(
                "The method cannot be swept. To compare the two, put 'verify: N' in the stage.", ("method",)
            )
        if self.method == "rcwa":
            self.ranks = 1  # its matrices are small and dense; more cases at once use the cores better
            if self.settings.keep:
                raise InputError("The stage keeps the field, and only 'method: fem' gives one.", ("method",))
        self.coverage, self.materials = Coverage(), list[Any]()
        costs, failure = [], None
        for number in self.examples:
            try:
                problem = self.template(self.cases.one(number))
                costs.append(self.survey(problem))
            except GeometryError as error:
                failure = failure or error
            else:
                check_solver(problem.solver if self.method == "fem" else "auto", self.ranks)
        if failure and not costs:
            raise failure
        self.seconds = float(np.mean([seconds for seconds, _ in costs]))
        self.memory = max(size for _, size in costs) + self.ranks * PROCESS_BYTES[self.method]

    @abstractmethod
    def survey(self, problem: Any) -> tuple[float, float]:
        """Note in `coverage` and `materials` what a case needs. Gives its estimated seconds and bytes."""

    @abstractmethod
    def comparable_outputs(self) -> dict[str, type]:
        """The single numbers that both methods give."""

    def identity(self) -> dict[str, Any]:
        """A half-space of vacuum is the default, however it is spelt."""
        spelt = self._identity_as_spelt()
        example, placeholders = self.template.example, self.template.placeholders
        fixed = {"below", "above"} - {path[0] for path in placeholders}
        vacuum = {key for key in fixed if is_vacuum(getattr(example, key))}
        return {key: value for key, value in spelt.items() if key not in vacuum}

    def _identity_as_spelt(self) -> dict[str, Any]:
        database, version = database_version(self.materials), VERSIONS[self.template.example.kind, self.method]
        return {
            "solver version": version,
            **self.template.canonical(),
            **({"material database": database} if database else {}),
        }

    def earlier_identities(self) -> list[EarlierIdentity]:
        released = RELEASED_VERSIONS[self.template.example.kind, self.method]
        return [EarlierIdentity(self._identity_as_spelt() | {"solver version": released}, self.was_solved_well)]

    def was_solved_well(self, parameters: dict[str, Any], stored: dict[str, Any]) -> bool:
        """Whether release 0.1.0's answer to a case can be kept."""
        try:
            return is_still_right(self.template(parameters), stored)
        except InputError:  # solving it again says what is wrong with it
            return False

    def evaluator(self, outputs: OutputLayout, inputs: Mapping[str, Group]) -> Evaluator:
        return SolverEvaluator(self.template, outputs.coordinates)
