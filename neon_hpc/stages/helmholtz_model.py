"""Sweeps of `kind: helmholtz`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import database_version
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.sources import LineProbe
from neon_hpc.solvers.helmholtz import VERSION
from neon_hpc.solvers.helmholtz.accuracy import wave_index
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.helmholtz.solution import scalar_outputs
from neon_hpc.solvers.linear import check_solver
from neon_hpc.stages.helmholtz_evaluator import BY_ORDER, ORDER, HelmholtzEvaluator
from neon_hpc.stages.model import Model, Outputs
from neon_hpc.stages.raster import POINTS_PER_WAVELENGTH, lattice, round_step
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable

_LENGTHS = (
    "lower_plane upper_plane scattering_width absorption_width power_above power_below radiated_power absorbed_power"
)


class HelmholtzModel(Model):
    schema = Helmholtz

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._spans, self._shortest, self._index = np.array([[np.inf, -np.inf]] * 2), np.inf, 0.0
        self._pixels: list[Array] | None = None  # the edges of the first, where order 1 has its nodes on pixels
        self._materials: list[Any] = []
        seconds, failure = [], None
        for number in self.examples:
            try:
                seconds.append(self._survey(Scene(self.template(self.cases.one(number)))))
            except GeometryError as error:
                failure = failure or error
        if failure and not seconds:
            raise failure
        self.seconds = float(np.mean(seconds))
        if any(path[0] == "probes" and path[-1] == "samples" for path in self.template.slots):
            raise InputError("The number of samples cannot be swept.", ("probes",))

    def _survey(self, scene: Scene) -> float:
        """Note what one case needs. Gives its estimated seconds."""
        problem, ranks = scene.problem, self.settings.resources.ranks
        check_solver(problem.solver, ranks)
        mesher = Mesher(scene)
        accuracy = mesher.first_accuracy()
        cost = mesher.cost(accuracy.refined(keep_order=problem.order is not None) if problem.tolerance else accuracy)
        self.memory = max(self.memory, cost.bytes + (ranks - 1) * 0.15e9)
        self._materials += [
            problem.below,
            problem.above,
            *(getattr(shape, "material", None) for shape in problem.shapes),
        ]
        self._index = max(self._index, *np.sqrt([scene.below, scene.above]).real)
        self._shortest = min(self._shortest, problem.wavelength / float(wave_index(scene.permittivities).max()))
        spans = np.array([scene.x, scene.y])
        if maps := [region for region in scene.regions if isinstance(region.shape, Pixels)]:
            spans[0] += np.mean(maps[0].shape.bounds()[0]) if scene.period else 0
            if problem.order == 1:
                self._pixels = [maps[0].straight_faces(axis)[:2] for axis in (0, 1)]
        self._spans = np.stack(
            [np.minimum(self._spans[:, 0], spans[:, 0]), np.maximum(self._spans[:, 1], spans[:, 1])], axis=1
        )
        return cost.seconds

    def identity(self) -> dict[str, Any]:
        database = database_version(self._materials)
        return {
            "solver version": VERSION,
            **self.template.canonical(),
            **({"material database": database} if database else {}),
        }

    def outputs(self, earlier: Group | None) -> Outputs:
        problem: Helmholtz = self.template.example
        outputs = Outputs()
        for name, kind in scalar_outputs(problem).items():
            outputs.variables[name] = Variable(np.dtype(kind).name, units="µm" if name in _LENGTHS.split() else None)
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
            self._add_field(outputs, earlier)
        return outputs

    def evaluator(self, outputs: Outputs, inputs: Mapping[str, Group]) -> HelmholtzEvaluator:
        return HelmholtzEvaluator(self.template, outputs.coordinates)

    def _highest_order(self) -> int:
        columns = {name: self.cases.broadcastable(name) for name in self.cases.columns}
        period, wavelength, angle = (
            np.asarray(
                slot(columns) if (slot := self.template.slots.get((key,))) else getattr(self.template.example, key)
            )
            for key in ("period", "wavelength", "angle")
        )
        return math.floor(self._index * np.max(period / wavelength * (1 + abs(np.sin(np.radians(angle))))) + 1e-9)

    def _add_field(self, outputs: Outputs, earlier: Group | None) -> None:
        """The lattice of an earlier run is kept, and at most extended, so that its fields stay usable."""
        chosen = self.settings.raster
        spans = [chosen.x or tuple(self._spans[0]), chosen.y or tuple(self._spans[1])]
        if self._pixels and not chosen.step:
            steps, origins = [float(b - a) for a, b in self._pixels], [float(a + b) / 2 for a, b in self._pixels]
        else:
            fine_enough = min(self._shortest / POINTS_PER_WAVELENGTH, float(np.ptp(self._spans, axis=1).min()) / 16)
            steps, origins = (
                [chosen.step or round_step(fine_enough)] * 2,
                [span[0] if span else 0.0 for span in (chosen.x, chosen.y)],
            )
        sampling = repr((chosen.x, chosen.y, chosen.step))
        if earlier and "field" in earlier.variables and earlier.variables["field"].sampling == sampling:
            steps, origins = earlier.attributes["raster_step"], earlier.attributes["raster_origin"]
            held = (earlier.coordinates["x"], earlier.coordinates["y"])
            spans = [
                (min(span[0], points[0]), max(span[1], points[-1])) for span, points in zip(spans, held, strict=True)
            ]
        x, y = lattice(spans, steps, origins)
        outputs.coordinates.update(x=x, y=y)
        outputs.attributes.update(raster_step=steps, raster_origin=origins)
        outputs.variables["field"] = Variable("complex128", ("y", "x"), (len(y), len(x)), sampling=sampling)
