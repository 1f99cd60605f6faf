"""`kind: surrogate`: each case trains, calibrates and tests one ensemble."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.config.templates import stored_template
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import identity_of
from neon_hpc.solvers.base import problem_kinds
from neon_hpc.stages.base import Input, Stage, done_cases
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.problem_files import files_in, files_of_other_store
from neon_hpc.stages.stored_elements import with_variables_in_indices
from neon_hpc.stages.surrogate.earlier import earlier_identities
from neon_hpc.stages.surrogate.settings import NOTHING, SurrogateSettings, learning_of, listed
from neon_hpc.stages.surrogate.stored import LEARNED, labels_identity, learned, model_files, training_files
from neon_hpc.stages.surrogate.task import Study, StudyTask
from neon_hpc.stages.sweep.problem import physics_of
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.work import StageWork
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.surrogates.coarse import SolverTemplate
from neon_hpc.surrogates.evaluation import DIMENSIONS, coordinates
from neon_hpc.surrogates.labels import Labels, Split
from neon_hpc.surrogates.model import ModelName
from neon_hpc.surrogates.training import MODELS, build_model
from neon_hpc.text.files import digest

AXES = ("model", "without", "designs", "seeds")  # the settings that make its cases
SCORES = ("test_error", "ood_error", "training_rows", "calibration_designs")


class SurrogateStage(Stage):
    """Trains a model on other stages' results for each combination of model, term left out, size and seed."""

    settings_class = SurrogateSettings
    provides = frozenset({"surrogate"})
    version = 1

    def __init__(self, entry: Entry) -> None:
        settings = entry.read(SurrogateSettings, verbatim=("coarse", "outputs"))
        settings = replace(settings, outputs=with_variables_in_indices(settings.outputs, entry.context.variables))
        data: list[str | Input] = listed(settings.data)
        inputs = {f"data {number}": entry.input("data", given, "results") for number, given in enumerate(data, 1)}
        for key, given in (("test", settings.test), ("calibration", settings.calibration)):
            if isinstance(given, str | Input):
                inputs[key] = entry.input(key, given, "results")
        axes: list[object] = [settings.model, settings.without, settings.designs]
        variants = math.prod(len(listed(axis)) for axis in axes)
        super().__init__(entry, variants * settings.seeds, resources=settings.resources, inputs=inputs)
        self._settings = settings

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        outputs = self._settings.outputs
        study = self._study(inputs)
        with self.entry.at():
            data, split = study.read()
            cases = combine({}, self._axes(study, data, split))
        identity = {
            "surrogates' version": self.version,
            **identity_of(self._settings, leave_out=[*AXES, "data", *inputs]),
            "coarse": identity_of(study.learning.coarse),
            "conditions": sorted(study.conditions),
            "problem": study.template.canonical() if study.template else None,
            "the problem's files": [digest(path) for path in study.problem_files.values()],
            **labels_identity(inputs, outputs, study.template),
        }
        return Layout(
            identity,
            cases,
            dict.fromkeys(SCORES, Variable()) | figure_variables(DIMENSIONS, outputs),
            coordinates(outputs),
            attributes={LEARNED: learned(data.parameters, {name: data.outputs[name] for name in outputs})},
            earlier=earlier_identities(study, inputs),
            files_of=training_files,
        )

    @override
    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        return model_files(group, done_cases(group))

    @override
    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> StageWork:
        group.make_room_for_files()
        study = self._study(inputs)
        watched = self.watched_files(inputs) | {path: digest(path) for path in study.problem_files.values()}
        return StageWork(store, group, layout, None, StudyTask(study, watched), self.request, self.limits)

    def _study(self, inputs: Mapping[str, Group]) -> Study:
        settings = self._settings
        first = next(iter(inputs.values()))
        with self.entry.at("data"):
            check_same_problem(*((group.record["stage"], group.attributes.get("problem")) for group in inputs.values()))
            template, problem_files = self._problem(inputs)
        with self.entry.at("conditions"):
            conditions = self._conditions(template, first.cases.columns)
        with self.entry.at():
            learning = learning_of(settings, settings.outputs, first.variables)
        return Study(
            groups=inputs,
            may_have_failed=self.inputs_that_may_fail,
            outputs=settings.outputs,
            shares=settings.shares,
            outside=settings.out_of_distribution,
            conditions=conditions,
            ranges=settings.ranges,
            template=template,
            problem_files=problem_files,
            learning=learning,
        )

    def _problem(self, inputs: Mapping[str, Group]) -> tuple[SolverTemplate | None, dict[str, str]]:
        """Give the template of the labels' problem and the paths of its files, if it is a solver's."""
        first = next(iter(inputs.values()))
        problem = first.attributes.get("problem", {})
        if problem.get("kind") not in problem_kinds():
            return None, {}
        paths: dict[str, str] = {}
        for key, group in inputs.items():
            for name, path in self._files_solved_with(key, group).items():
                if digest(paths.setdefault(name, path)) != digest(path):
                    raise InputError(f"Its stages were solved with different contents of the file '{name}'.")
        solved = done_cases(first)  # whose sizes are known to be valid
        example = first.cases.one(int(solved[0]) if len(solved) else 0)
        return stored_template(problem, replace(self.entry.folder, copies=paths), example), paths

    def _files_solved_with(self, key: str, group: Group) -> dict[str, str]:
        """Give the paths of an input's files. Another store's are not those of this campaign's folder."""
        if self.inputs[key].store is None:
            return files_in(self.entry.folder, group.attributes.get("problem", {}), group.cases)
        return files_of_other_store(group, self.entry.folder)

    def _conditions(self, template: SolverTemplate | None, parameters: Collection[str]) -> Collection[str]:
        given = self._settings.conditions
        if given is None:
            wavelength = template.placeholders.get(("wavelength",)) if template else None
            return set(wavelength.names) if wavelength else {"wavelength", "frequency"}.intersection(parameters)
        if unknown := [name for name in given if name not in parameters]:
            raise InputError(f"There is no parameter '{unknown[0]}'.{suggestion(unknown[0], parameters)}")
        return given

    def _axes(self, study: Study, data: Labels, split: Split) -> dict[str, Array]:
        """Give the cases' dimensions. Each model and size is tried, so that what cannot work is refused in time."""
        settings = self._settings
        sizes = [] if settings.designs is None else listed(settings.designs)
        models = self._models(study, split(data, 0, max(sizes, default=None))["train"])
        if unknown := settings.terms_left_out - {term for name in models for term in MODELS[name].terms}:
            raise InputError(f"None of these models has the term '{min(unknown)}'.", ("without",))
        axes = {"model": np.array(models)}
        if settings.without != NOTHING:
            axes["without"] = np.array(listed(settings.without))
        if sizes:
            axes["designs"] = np.array(sizes)
        return axes | {"seed": np.arange(settings.seeds)}

    def _models(self, study: Study, train: Labels) -> list[ModelName]:
        """Give the models that were asked for, or else 'corrected' if the problem allows it, or else 'A'."""
        settings = self._settings
        models: list[ModelName] = listed(settings.model) if settings.model else ["corrected"]
        for name in models:
            recipe = study.recipe(name, NOTHING, train, train)
            try:
                build_model(recipe)
            except InputError as error:
                if settings.model or settings.coarse.outputs:
                    raise error.under("model") from None
                return ["A"]
        return models


def figure_variables(names: Collection[str], outputs: list[str]) -> dict[str, Variable]:
    """Give the store's variables for some of the figures that `evaluate` gives of a model with these outputs."""
    axes = coordinates(outputs)
    return {
        name: Variable(dims=DIMENSIONS[name], shape=tuple(len(axes[dim]) for dim in DIMENSIONS[name])) for name in names
    }


def check_same_problem(*stages: tuple[str, Mapping[str, object] | None]) -> None:
    """Refuse stages, each given as its name and its recorded problem, that differ in more than accuracy and method.

    A table that names no problem goes with any.
    """
    physics = [(name, physics_of(problem)) for name, problem in stages if problem is not None]
    if odd := [name for name, problem in physics if problem != physics[0][1]]:
        raise InputError(f"'{odd[0]}' and '{physics[0][0]}' are results of different problems.")
