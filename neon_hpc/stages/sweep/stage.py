"""`kind: sweep`: one problem, solved for many cases."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.solvers.by_modes import ModalSolver
from neon_hpc.stages.base import Input, Stage, StageProblem
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.input_identity import inputs_identity, with_inputs
from neon_hpc.stages.problem_entry import FORMULAS
from neon_hpc.stages.problem_files import FileSetting
from neon_hpc.stages.sweep.additions import named_by_stages, sparing_solves
from neon_hpc.stages.sweep.cases import listed_cases, on_grid, place_of
from neon_hpc.stages.sweep.derived import Derived
from neon_hpc.stages.sweep.lengths import parameter_units
from neon_hpc.stages.sweep.problem import OutputLayout, SweptProblem
from neon_hpc.stages.sweep.python.problem import SweptFunction
from neon_hpc.stages.sweep.raster import FIELD
from neon_hpc.stages.sweep.settings import CaseTable, SweepSettings
from neon_hpc.stages.sweep.solver_problem import SweptSolver
from neon_hpc.stages.sweep.template import CheckedTemplate, checked_template
from neon_hpc.stages.sweep.verification import Verification
from neon_hpc.stages.task import StageTask
from neon_hpc.stages.work import StageWork
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.cases import CASE, Cases, Column
from neon_hpc.store.donors import covers
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, Layout
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.text.files import digest
from neon_hpc.text.pictures import picture_digest
from neon_hpc.text.placeholders import Text

MAX_SWEPT_FILES = 100_000


class Sweep(Stage):
    """Solves a problem for each case of a grid, a sample or a table.

    Attributes:
        swept: The problem over the cases.
        derived: The outputs that are arithmetic on the problem's.
        units: Those of the parameters, as far as they are known.
        knows_cases: False where its cases are only a survey of those that another stage will ask for.
    """

    settings_class = SweepSettings
    provides = frozenset({"results"})

    derived: Derived
    knows_cases = True

    def __init__(
        self,
        entry: Entry,
        name: str,
        swept: SweptProblem,
        derived: Derived,
        inputs: Mapping[str, Input],
        units: Mapping[str, str],
    ) -> None:
        settings = swept.settings
        resources = settings.resources
        super().__init__(entry, len(swept.cases), resources=resources, inputs=inputs, files=swept.files, name=name)
        self.swept = swept
        self.derived = derived
        self.units = units
        self.request = replace(self.request, ranks=swept.ranks, expected_memory=swept.memory)
        self.seconds = swept.seconds
        if not swept.open_ended:
            self.problem = StageProblem(swept.template, swept.cases)
        if swept.max_concurrent:
            self.limits[f"problem {settings.problem}"] = swept.max_concurrent
        if isinstance(settings.cases, CaseTable):
            self.files.append(settings.cases.file)  # which has been read, so that an edit does no harm to the run
        self._fixed_files: dict[str, str] = {}  # their digests, as parts of the identity
        self._swept_files: dict[str, Text] = {}  # their paths, by the parameter that holds their digests
        self._cases = self._with_files_counted(swept.cases)
        self._identity = swept.identity() | self._fixed_files

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        settings = entry.read(SweepSettings, tables=["cases"])
        listed = listed_cases(entry, settings)
        sweep = cls.over(entry, entry.name, settings, on_grid(entry, settings, listed.columns), listed.with_units)
        if not settings.verify:
            return [sweep]
        with entry.at("verify"):
            if not isinstance(sweep.swept, SweptSolver):
                raise InputError("A function has no other method to be verified by.")
            # Finite elements take nearly all of its time, for which a GPU would be held idle.
            is_modal = isinstance(sweep.swept.solver, ModalSolver)
            check = Verification(sweep.swept.without_gpus() if is_modal else sweep.swept, settings.verify)
            no_formulas = Derived({}, {}, check.cases, {}, {})
            return [sweep, cls(entry, f"{entry.name}_verify", check, no_formulas, {}, sweep.units)]

    @classmethod
    def over(cls, entry: Entry, name: str, settings: SweepSettings, cases: Cases, with_units: set[str]) -> "Sweep":
        """Give a checked sweep of these cases, which an entry of any kind may make.

        Args:
            entry: The entry that errors are shown at.
            name: That of the sweep's group.
            settings: The problem, the resources, and where the cases were typed.
            cases: The cases.
            with_units: The columns of a table of cases that have a unit of length.
        """
        with entry.at():
            problem = entry.problem(settings.problem)
        with entry.at("inputs"):
            inputs = {key: entry.input(key, given) for key, given in settings.inputs.items()}
            if inputs and not problem.is_function:
                raise InputError("Only a problem of 'kind: python' takes inputs.")
        checked = checked_template(entry, problem, cases, with_units)
        swept = (
            _swept_function(entry, checked, settings)
            if problem.is_function
            else _swept_solver(entry, checked, settings)
        )
        with entry.at("keep"):
            outputs = swept.outputs()
        with problem.at(FORMULAS):
            variables = entry.context.variables
            derived = Derived(
                problem.formulas, outputs.variables, cases, variables, outputs.coordinates, swept.additions
            )
        with entry.at():
            _check_names(swept, outputs, derived)
        units = parameter_units(entry, checked.template.placeholders, with_units)
        with checked.at():
            return cls(entry, name, swept, derived, inputs, units)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        identity = self._identity | inputs_identity(inputs)
        released = [
            replace(earlier, identity={**earlier.identity, **self._fixed_files})
            for earlier in self.swept.earlier_identities()
        ]
        earlier = with_inputs([*released, EarlierIdentity(self._identity)], inputs)
        outputs = self._outputs(store, Layout(identity, self._cases, earlier=earlier).families)
        layout = Layout(
            identity,
            self._cases,
            variables=outputs.variables | self.derived.variables,
            coordinates=outputs.coordinates,
            units={**self.units, **{axis: "µm" for axis in outputs.coordinates if axis in ("x", "y", "z")}},
            attributes=outputs.attributes | {"problem": self.swept.template.described()},
            open_ended=self.swept.open_ended,
            earlier=earlier,
            is_unchanged=self.swept.is_unchanged,
        )
        asked_for = self.derived.names_used | named_by_stages(self.entry, self.name)
        return sparing_solves(store, self.name, layout, self.swept.additions, asked_for, knows_cases=self.knows_cases)

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        return self.swept.task(store, layout, inputs).watching(self.watched_files(inputs), self._swept_files)

    @override
    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> StageWork:
        task = self.task(store, layout, inputs)
        twins = self.swept.twins(layout)
        return StageWork(store, group, layout, self.derived, task, self.request, self.limits, twins)

    def _outputs(self, store: Store, families: list[str]) -> OutputLayout:
        """Keep a field on the raster of an earlier run, whose fields would otherwise be of no use."""
        outputs = self.swept.outputs()
        if not self.swept.settings.keep:
            return outputs
        stored = store.stage(self.name)
        in_place = [stored] if stored and stored.family == families[0] else []
        for relative in chain(in_place, store.groups_of(families[:1]), store.groups_of(families[1:])):
            with suppress(DamagedError):
                if covers(relative, {FIELD: outputs.variables[FIELD]}):
                    return self.swept.outputs(relative)
        return outputs

    def _with_files_counted(self, cases: Cases) -> Cases:
        """Count each of the problem's files in the identity or, where its name is swept, as a column of the cases.

        So the edit of one swept file costs only its own cases.
        """
        columns = dict(cases.columns)
        for keys, path in sorted(self.swept.template.files.items(), key=lambda item: repr(item[0])):
            setting = FileSetting(keys)
            try:
                if path.names:
                    columns[setting.digest_parameter] = self._digest_column(path, cases)
                    self._swept_files[setting.digest_parameter] = path
                else:
                    file = path({})
                    self.digests[file] = digest(file)
                    self._fixed_files[setting.identity_key] = picture_digest(file)
                    self.files.append(file)
            except InputError as error:
                raise error.under(*keys) from None
        return Cases(cases.sizes, columns)

    def _digest_column(self, path: Text, cases: Cases) -> Column:
        """Give the digests of a swept file, over those dimensions along which its name changes."""
        columns = {name: cases.columns[name] for name in path.names}
        dims = tuple(dim for dim in cases.sizes if any(dim in column.dims for column in columns.values()))
        naming = Cases({dim: cases.sizes[dim] for dim in dims}, columns)
        if len(naming) > MAX_SWEPT_FILES:
            raise InputError(f"A sweep may name {MAX_SWEPT_FILES:,} files; this one names {len(naming):,}.")
        values = naming.take(np.arange(len(naming)))
        rows = zip(*(column.tolist() for column in values.values()), strict=True)
        files = [path(dict(zip(values, row, strict=True))) for row in rows]
        self.files += dict.fromkeys(files)
        return Column(dims, np.array([picture_digest(file) for file in files]).reshape(naming.shape))


def _swept_solver(entry: Entry, checked: CheckedTemplate, settings: SweepSettings) -> SweptProblem:
    with checked.at():
        swept = SweptSolver(checked.template, settings, checked.cases, checked.examples, checked.written.derived_names)
    with entry.at():
        if not swept.solver.uses_gpu:
            settings.resources.refuse("This solver runs on CPUs", "gpus")
        if isinstance(swept.solver, ModalSolver) and settings.resources.gpus > 1:
            cause = "A worker of the modal method uses one GPU at most. With 'gpus: 1', each GPU gets a worker."
            raise InputError(cause, ("resources", "gpus"))
    if swept.ranks != settings.resources.ranks:
        entry.note("This method solves each case on one rank.", "resources", "ranks")
    return swept


def _swept_function(entry: Entry, checked: CheckedTemplate, settings: SweepSettings) -> SweptProblem:
    with checked.at():
        swept = SweptFunction(checked.template, settings, checked.cases, entry.folder)
    swept.check_call(entry)
    return swept


def _check_names(swept: SweptProblem, outputs: OutputLayout, derived: Derived) -> None:
    """Refuse a parameter that is not used, and a name that would stand twice in the group."""
    settings = swept.settings
    taken = {*BOOKKEEPING, *outputs.variables, *outputs.coordinates, CASE}
    for parameter in swept.cases.columns:
        if parameter in taken:
            cause = f"The store uses the name '{parameter}' for something else. Rename this parameter."
            raise InputError(cause, place_of(settings, parameter))
        if parameter not in swept.parameters | derived.names_used and _is_named_in(settings, parameter):
            cause = f"The problem '{settings.problem}' does not use the parameter '{parameter}'."
            raise InputError(f"{cause} Use it there, or remove it.", place_of(settings, parameter))
    if clashes := [*(derived.variables.keys() & taken), *(outputs.variables.keys() & BOOKKEEPING.keys())]:
        cause = f"The store uses the name '{min(clashes)}' for something else. Rename this output."
        raise InputError(cause, ("problem",))


def _is_named_in(settings: SweepSettings, parameter: str) -> bool:
    """Say whether the entry itself names a parameter, which is otherwise just a column of its table."""
    named: Collection[str] = settings.cases.columns if isinstance(settings.cases, CaseTable) else [parameter]
    return parameter in settings.grid or parameter in named
