"""Solving a Helmholtz case in a worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.template import Template
from neon_hpc.solvers.helmholtz import solve

ORDER = "diffraction_order"
BY_ORDER = ("transmitted_orders", "reflected_orders")


@dataclass
class HelmholtzEvaluator:
    template: Template[Helmholtz]
    coordinates: dict[str, Array]
    comm: Any = None

    def start(self, comm: Any) -> None:
        self.comm = comm

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]:
        solution = solve(self.template(case), self.comm)
        if self.comm and self.comm.rank:
            return {}
        values = dict(solution)
        if ORDER in self.coordinates:
            if (spare := (len(self.coordinates[ORDER]) - len(solution.orders)) // 2) < 0:
                raise SolveError(
                    "More diffraction orders propagate than the stage has room for. Sweep this case by itself."
                )
            for name in BY_ORDER:
                values[name] = np.zeros(len(self.coordinates[ORDER]))
                values[name][spare : spare + len(solution.orders)] = solution[name]
        if "x" in self.coordinates:
            values["field"] = solution.field(self.coordinates["x"], self.coordinates["y"][:, None])
        return values
