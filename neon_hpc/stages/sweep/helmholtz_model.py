"""Sweeps of `kind: helmholtz`."""

import math
from typing import Any

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.sources import LineProbe
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.helmholtz.accuracy import wave_index
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.solution import scalar_outputs
from neon_hpc.solvers.truncation import ladder_for
from neon_hpc.stages.sweep.problem import OutputLayout
from neon_hpc.stages.sweep.solver_problem import SolverModel
from neon_hpc.stages.sweep.task import BY_ORDER, ORDER
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable

_PLANES = ("lower_plane", "upper_plane")
_LENGTHS = (
    *_PLANES,
    "scattering_width",
    "absorption_width",
    "power_above",
    "power_below",
    "radiated_power",
    "absorbed_power",
)


class HelmholtzModel(SolverModel):
    schema = Helmholtz

    def __init__(self, *arguments: Any) -> None:
        self._highest_index = 0.0
        super().__init__(*arguments)
        if any(path[0] == "probes" and path[-1] == "samples" for path in self.template.placeholders):
            raise InputError("The number of samples cannot be swept.", ("probes",))

    def survey(self, problem: Helmholtz) -> tuple[float, float]:
        scene = Scene(problem)
        self.materials += [
            problem.below,
            problem.above,
            *(getattr(shape, "material", None) for shape in problem.shapes),
        ]
        self._highest_index = max(self._highest_index, *np.sqrt([scene.below, scene.above]).real)
        if problem.method == "rcwa":
            ladder = ladder_for(problem, (scene.period or 0) / problem.wavelength, scene.permittivities)
            sizes = 1.0 + 2 * np.array(ladder.usual)
            layers = sum(len(region.straight_faces(1)) - 1 for region in scene.regions)
            return float((1e-3 + layers * 1e-8 * sizes**3).sum()), 16 * sizes[-1] ** 2 * (40 + 4 * layers)
        left, right = scene.x
        if maps := [region for region in scene.regions if isinstance(region.shape, Pixels)]:
            middle = float(np.mean(maps[0].shape.bounds()[0])) if scene.period else 0
            left, right = left + middle, right + middle
            if problem.order == 1:
                self.coverage.pixels = {"x": maps[0].straight_faces(0)[:2], "y": maps[0].straight_faces(1)[:2]}
        self.coverage.include(
            {"x": (left, right), "y": scene.y}, problem.wavelength / float(wave_index(scene.permittivities).max())
        )
        mesher = Mesher(scene)
        accuracy = mesher.first_accuracy()
        is_refined = problem.tolerance or (aim_of(problem) and accuracy.order <= 2)
        cost = mesher.cost(accuracy.refined(keep_order=problem.order is not None) if is_refined else accuracy)
        return cost.seconds * (1.6 if aim_of(problem) else 1), cost.bytes

    def comparable_outputs(self) -> dict[str, type]:
        others = (*_PLANES, "peak_intensity", ESTIMATE)
        return {name: kind for name, kind in scalar_outputs(self.template.example).items() if name not in others}

    def outputs(self, earlier: Group | None) -> OutputLayout:
        problem: Helmholtz = self.template.example
        outputs = OutputLayout()
        for name, kind in scalar_outputs(problem).items():
            outputs.variables[name] = Variable(
                np.dtype(kind).name, units="µm" if name in _LENGTHS else None, optional=name == ESTIMATE
            )
        if problem.period and problem.has_plane_wave:
            last = self._highest_order()
            outputs.coordinates[ORDER] = np.arange(-last, last + 1)
            outputs.variables.update(dict.fromkeys(BY_ORDER, Variable(dims=(ORDER,), shape=(2 * last + 1,), pad=0.0)))
        for probe in problem.probes:
            if isinstance(probe, LineProbe) and probe.samples:
                outputs.variables[f"{probe.name}_field"] = Variable(
                    "complex128", (f"{probe.name}_sample",), (probe.samples,)
                )
        if self.settings.keep:
            self.coverage.add_field(outputs, self.settings.raster, earlier, {})
        return outputs

    def _highest_order(self) -> int:
        columns = {name: self.cases.broadcastable(name) for name in self.cases.columns}
        period, wavelength, angle = (self.template.value((key,), columns) for key in ("period", "wavelength", "angle"))
        return math.floor(
            self._highest_index * np.max(period / wavelength * (1 + abs(np.sin(np.radians(angle))))) + 1e-9
        )
