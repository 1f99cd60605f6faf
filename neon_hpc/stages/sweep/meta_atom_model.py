"""Sweeps of `kind: meta_atom`."""

import numpy as np

from neon_hpc.problems.meta_atom import OUTPUTS, TURNED, MetaAtom
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.truncation import ladder_for
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.stages.sweep.problem import OutputLayout, Twins
from neon_hpc.stages.sweep.solver_problem import SolverModel
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable

_SIZES = (("shape", "length"), ("shape", "width"))


class MetaAtomModel(SolverModel):
    schema = MetaAtom

    def survey(self, problem: MetaAtom) -> tuple[float, float]:
        cell = Cell.of(problem)
        self.materials += [problem.below, problem.material, problem.above]
        if problem.method == "rcwa":
            media = np.array([cell.below, cell.pillar, cell.above])
            sizes = 2.0 * np.array(ladder_for(problem, problem.period / problem.wavelength, media).usual) ** 2
            return float((2e-3 + 8e-9 * sizes**3).sum()), 1500 * sizes[-1] ** 2
        half, unknowns = problem.period / 2, cell.unknowns()
        spans = {"x": (-half, half), "y": (-half, half), "z": tuple(cell.heights()[[0, -1]])}
        self.coverage.include(spans, 2 * cell.element_size(cell.below, cell.pillar, cell.above))
        return (0.05 + 3e-7 * unknowns**1.5) * (1.5 if aim_of(problem) else 1), 200 * unknowns**1.5

    def comparable_outputs(self) -> dict[str, type]:
        return OUTPUTS

    def outputs(self, earlier: Group | None) -> OutputLayout:
        outputs = OutputLayout({name: Variable(np.dtype(kind).name) for name, kind in OUTPUTS.items()})
        if aim_of(self.template.example):
            outputs.variables[ESTIMATE] = Variable(optional=True)
        if self.settings.keep:
            labels = {"incident": ["x", "y"], "component": ["Ex", "Ey", "Ez"]}
            self.coverage.add_field(outputs, self.settings.raster, earlier, labels)
        return outputs

    def twins(self, cases: Cases) -> Twins | None:
        """Where length and width are parameters that do nothing else, swapping them only turns the pillar."""
        placeholders = self.template.placeholders
        names = [placeholders[path].canonical() if path in placeholders else "" for path in _SIZES]
        elsewhere = {
            name for path, placeholder in placeholders.items() if path not in _SIZES for name in placeholder.names
        }
        if self.settings.keep or len(set(names) & cases.columns.keys() - elsewhere) < 2:
            return None
        swapped = Cases(
            cases.sizes, {**cases.columns, names[0]: cases.columns[names[1]], names[1]: cases.columns[names[0]]}
        )
        return Twins(swapped.find_in(cases, np.arange(len(cases))), TURNED)
