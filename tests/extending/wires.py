"""A package that uses all that the interfaces offer. It models the current along a wire, I = exp(i k x)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from neon_hpc.errors import SolveError
from neon_hpc.solvers import FieldExtent, Output, Solver
from neon_hpc.stages import Stage, StageTask
from neon_hpc.store import Cases, Layout, Variable

CALLS = []  # the number of problems in each, and what it was told to run on


@dataclass(frozen=True, kw_only=True)
class Wire:
    kind: Literal["wire"] = "wire"
    method: Literal["exact", "series"] = "exact"
    length: float
    terms: int = 30
    below: str = "SiO2"
    fault: str = ""


class Exact(Solver[Wire]):
    problem = Wire
    accuracy_keys = frozenset({"method", "terms"})

    def batch_size(self, problem):
        return 8

    def outputs(self, survey):
        return {"phase": Output(complex), "size": Output(unit="µm"), "moments": Output(axes={"power": np.arange(3)})}

    def solve(self, problem, on):
        return self.solve_together([problem], on)[0]

    def solve_together(self, problems, on):
        CALLS.append((len(problems), on))
        if any(problem.length == 13 for problem in problems):
            raise SolveError("That length is unlucky.")
        return [self._answer(problem) for problem in problems]

    def _answer(self, problem):
        answer = {"phase": self.exp(problem), "size": problem.length, "moments": problem.length ** np.arange(3.0)}
        faults = {"complex": {"size": 1j}, "shape": {"moments": np.zeros(4)}, "more": {"weight": 1.0}}
        answer |= faults.get(problem.fault, {})
        return {name: value for name, value in answer.items() if name != problem.fault}

    def exp(self, problem):
        return np.exp(1j * problem.length)

    def field_extent(self, problem):
        return FieldExtent({"x": (0, problem.length)}, 2 * np.pi)

    def sampled(self, solution, axes):
        return {**solution, "field": np.exp(1j * axes["x"])} if "x" in axes else dict(solution)

    def draw(self, problem, figure):
        figure.subplots().plot([0, problem.length], [0, 0], color="#ff00ff", linewidth=9)


class Series(Exact):
    def exp(self, problem):
        return 1 + np.cumprod(1j * problem.length / np.arange(1, problem.terms)).sum()


@dataclass(frozen=True, kw_only=True)
class ShoutSettings:
    kind: Literal["shout"]
    file: str
    into: str


@dataclass
class ShoutTask(StageTask):
    settings: ShoutSettings

    def evaluate(self, case):
        loud = Path(self.settings.into, f"{case['times']}.txt")
        loud.write_text(Path(self.settings.file).read_text().upper() * case["times"])
        return {"loud": loud}


class Shout(Stage):
    """Reads a file, and keeps one for each case."""

    settings_class = ShoutSettings

    @classmethod
    def build(cls, entry):
        settings = entry.read(ShoutSettings)
        stage = cls(entry, 2, files=[settings.file])
        stage.settings = settings
        return [stage]

    def layout(self, store, inputs):
        identity = self.usual_identity(self.settings, inputs, leave_out=["into"])
        return Layout(identity, Cases.of_grid({"times": [1, 2]}), {"loud": Variable("str", is_file=True)})

    def task(self, store, layout, inputs):
        return ShoutTask(self.settings)
