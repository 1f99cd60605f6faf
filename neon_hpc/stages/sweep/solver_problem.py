"""A sweep over any `Solver`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import GeometryError, InputError, KeyPath
from neon_hpc.problems.materials import Material, database_version, is_vacuum
from neon_hpc.problems.materials_used import materials_of
from neon_hpc.solvers.base import Cost, FieldExtent, Output, Survey, kind_of_problem, solver_for, solvers_of
from neon_hpc.stages.sweep.problem import OutputLayout, SweptProblem
from neon_hpc.stages.sweep.raster import field_layout
from neon_hpc.stages.sweep.settings import SweepSettings
from neon_hpc.stages.sweep.task import SolverTask
from neon_hpc.stages.twins import Twins
from neon_hpc.store.cases import Cases
from neon_hpc.store.donors import solved
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.text.template import Template

VERSION_KEY = "solver version"
CUDA_PROCESS_BYTES = 2e9  # of the node's memory, for CUDA's libraries


class SweptSolver(SweptProblem):
    """A solver's problem over the cases of one sweep. What it costs and gives is judged from the cases `examples`.

    `derived_names` are those of the user's own outputs.

    Attributes:
        solver: The solver of the problem's kind and method.
        version: That of its numbers.
        declared: What that gives for each case.
    """

    def __init__(
        self,
        template: Template[object],
        settings: SweepSettings,
        cases: Cases,
        examples: list[int],
        derived_names: Collection[str] = (),
    ) -> None:
        super().__init__(template, settings, cases)
        if ("method",) in template.placeholders:
            cause = "The method cannot be swept. To compare the two, put 'verify: N' in the stage."
            raise InputError(cause, ("method",))
        self.solver = solver_for(template.example)
        self.version = self.solver.version_for(template.example)
        if not self.solver.uses_ranks:
            self.ranks = 1
        self._examples, costs = self._surveyed(examples)
        self._example_numbers = examples
        if costs and not settings.resources.gpus:  # a cost is the time on one core
            self.seconds = float(np.mean([cost.seconds for cost in costs]))
        solve_bytes = max((cost.bytes_on(self.ranks) for cost in costs), default=0)
        self.memory = solve_bytes + self.ranks * self.solver.process_bytes
        if settings.resources.gpus:
            self.memory += CUDA_PROCESS_BYTES
        self._derived_names = derived_names
        self._survey = Survey(self._examples, list(template.placeholders), self._over_all_cases)
        self._given = self.solver.outputs(self._survey)
        self.declared = outputs_beside({*cases.columns, *derived_names}, self._given)
        self.additions = additions_among(self.declared)
        self._extents = self._field_extents() if settings.keep else []

    def without_gpus(self) -> "SweptSolver":
        """Give the same sweep on CPUs."""
        if not self.settings.resources.gpus:
            return self
        settings = replace(self.settings, resources=replace(self.settings.resources, gpus=0))
        return SweptSolver(self.template, settings, self.cases, self._example_numbers, self._derived_names)

    @override
    def identity(self) -> dict[str, object]:
        return self._identity_at(self.version)

    @override
    def earlier_identities(self) -> list[EarlierIdentity]:
        """Give each earlier version's identity, also in the form of release 0.1.0, which counted a typed vacuum."""
        return [
            EarlierIdentity(identity_at(version), partial(self._is_still_right, version))
            for version in self.solver.earlier_versions
            for identity_at in (self._identity_at, self._identity_as_spelt)
        ]

    @override
    def outputs(self, earlier: Group | None = None) -> OutputLayout:
        outputs = layout_of(self.declared)
        if not self._extents:
            return outputs
        kept = field_layout(self._extents, self.settings.raster, earlier)
        return OutputLayout(outputs.variables | kept.variables, outputs.coordinates | kept.coordinates, kept.attributes)

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> SolverTask:
        return SolverTask(self.template, dict(layout.coordinates), self._given.keys() - solved(layout.variables).keys())

    @override
    def twins(self, layout: Layout) -> Twins | None:
        """Pair the cases where the two settings of the solver's symmetry are parameters that do nothing else."""
        symmetry = self.solver.symmetry_in(self._survey)
        cases = layout.cases
        placeholders = self.template.placeholders
        if symmetry is None or self.settings.keep or not all(path in placeholders for path in symmetry.settings):
            return None
        additions = additions_among(self._given)
        if set() < additions & solved(layout.variables).keys() < additions:  # a twin may need one that is left out
            return None
        first, second = (placeholders[path].canonical() for path in symmetry.settings)
        others = [placeholder for path, placeholder in placeholders.items() if path not in symmetry.settings]
        free = cases.columns.keys() - {name for placeholder in others for name in placeholder.names}
        if first == second or not {first, second} <= free:
            return None
        swapped = Cases(cases.sizes, {**cases.columns, first: cases.columns[second], second: cases.columns[first]})
        return Twins(swapped.find_in(cases, np.arange(len(cases))), symmetry)

    def _surveyed(self, examples: list[int]) -> tuple[list[object], list[Cost]]:
        """Give the problems of those examples whose sizes describe a structure, and the costs that are known."""
        problems = []
        costs = []
        failures = []
        for number in examples:
            try:
                problem = self.template(self.cases.one(number))
                costs.append(self.solver.cost(problem))
            except GeometryError as error:
                failures.append(error)
                continue
            self.solver.check(problem, self.ranks)
            problems.append(problem)
        if not problems:
            raise failures[0]
        return problems, list(filter(None, costs))

    def _over_all_cases(self, keys: str | KeyPath) -> Array:
        columns = {name: self.cases.broadcastable(name) for name in self.cases.columns}
        return np.asarray(self.template.value(keys, columns))

    def _field_extents(self) -> Sequence[FieldExtent]:
        extents = list(filter(None, map(self.solver.field_extent, self._examples)))
        if extents:
            return extents
        example = self._examples[0]
        solvers = solvers_of(kind_of_problem(example))
        methods = [f"'method: {name}'" for name, solver in solvers.items() if name and solver.gives_field]
        givers = f"only {' or '.join(methods)} gives one" if methods else "this problem's solver gives none"
        raise InputError(f"The stage keeps the field, and {givers}.", ("method",))

    def _identity_at(self, version: int) -> dict[str, object]:
        """Leave out a half-space of vacuum where that is the default, however it is spelt."""
        example = self.template.example
        swept = {path[0] for path in self.template.placeholders}
        identity = self._identity_as_spelt(version)
        for side in {"below", "above"} - swept:
            media = (getattr(example, side, None), getattr(type(example), side, None))
            if all(isinstance(medium, Material | str) and is_vacuum(medium) for medium in media):
                identity.pop(side, None)
        return identity

    def _identity_as_spelt(self, version: int) -> dict[str, object]:
        identity = {VERSION_KEY: version, **self.template.canonical()}
        if database := database_version(materials_of(self._examples)):
            identity["material database"] = database
        return identity

    def _is_still_right(self, version: int, parameters: Values, stored: Values) -> bool:
        try:
            return self.solver.is_still_right(self.template(parameters), stored, version)
        except InputError:  # solving it again says what is wrong with it
            return False


def outputs_beside(users_names: set[str], outputs: Mapping[str, Output]) -> dict[str, Output]:
    """Give a solver's outputs without those additions that need one of the user's names, for themselves or an axis."""
    return {
        name: output
        for name, output in outputs.items()
        if not output.is_addition or users_names.isdisjoint([name, *output.axes])
    }


def additions_among(outputs: Mapping[str, Output]) -> frozenset[str]:
    """Name those of a solver's outputs that results of earlier releases lack."""
    return frozenset(name for name, output in outputs.items() if output.is_addition)


def layout_of(outputs: Mapping[str, Output]) -> OutputLayout:
    """Give the variables and the coordinates that store a solver's outputs."""
    axes = {dim: axis for output in outputs.values() for dim, axis in output.axes.items()}
    coordinates = {dim: np.asarray(axis) for dim, axis in axes.items() if np.ndim(axis)}
    return OutputLayout({name: variable_of(output) for name, output in outputs.items()}, coordinates)


def variable_of(output: Output) -> Variable:
    """Give the variable that stores one of a solver's outputs."""
    shape = tuple(len(np.asarray(axis)) if np.ndim(axis) else int(axis) for axis in output.axes.values())
    dtype = np.dtype(output.dtype).name
    return Variable(dtype, tuple(output.axes), shape, output.unit, pad=output.pad, optional=output.optional)
