"""Solving one case of a built-in problem in a worker."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.compute import Compute
from neon_hpc.errors import SolveError
from neon_hpc.solvers.dispatch import solve
from neon_hpc.text.template import Template

ORDER = "diffraction_order"
BY_ORDER = ("transmitted_orders", "reflected_orders")


def by_other_method(problem: Any) -> Any:
    """A tolerance that suits one method may be out of the other's reach, so that has its default aim."""
    return replace(problem, method="rcwa" if problem.method == "fem" else "fem", tolerance=None)


@dataclass
class SolverEvaluator:
    template: Template[Any]
    coordinates: dict[str, Array]
    comm: Any = None

    def start(self, compute: Compute) -> None:
        self.comm = compute.comm
        if self.template.example.method == "rcwa":
            import neon_hpc.solvers.modal  # noqa: F401 - here, so that it counts towards no case's time

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]:
        solution, axes = solve(self.template(case), self.comm), self.coordinates
        if self.comm and self.comm.rank:
            return {}
        values = dict(solution)
        for name in BY_ORDER if ORDER in axes else ():
            if (spare := (len(axes[ORDER]) - len(solution[name])) // 2) < 0:
                raise SolveError(
                    "More diffraction orders propagate than the stage has room for. Sweep this case by itself."
                )
            values[name] = np.zeros(len(axes[ORDER]))
            values[name][spare : spare + len(solution[name])] = solution[name]
        if "z" in axes:
            values["field"] = solution.field(axes["x"], axes["y"], axes["z"])
        elif "x" in axes:
            values["field"] = solution.field(axes["x"], axes["y"][:, None])
        return values


@dataclass
class VerifyingEvaluator:
    template: Template[Any]
    compared: list[str]
    comm: Any = None

    def start(self, compute: Compute) -> None:
        self.comm = compute.comm

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]:
        problem = self.template(case)
        own, other = solve(problem, self.comm), solve(by_other_method(problem), self.comm)
        differences = {f"{name}_difference": other[name] - own[name] for name in self.compared}
        largest = float(max(map(abs, differences.values())))
        return {"difference": largest, **differences, **{name: other[name] for name in self.compared}}
