"""`kind: surrogate`: each case trains, calibrates and tests one ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
from typing_extensions import override

from neon_hpc.config.templates import stored_template
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_span, check_whole
from neon_hpc.solvers.base import problem_kinds
from neon_hpc.stages.base import Input, Stage, done_cases
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.problem_files import files_in, files_of_other_store
from neon_hpc.stages.resources import TrainingResources
from neon_hpc.stages.surrogate.earlier import earlier_identities
from neon_hpc.stages.surrogate.stored import (
    check_same_problem,
    labels_identity,
    learned,
    model_files,
    training_files,
)
from neon_hpc.stages.surrogate.task import NOTHING, Study, StudyTask
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.task import watched_inputs
from neon_hpc.stages.work import StageWork
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.surrogates.baselines import BASELINES
from neon_hpc.surrogates.evaluation import DIMENSIONS, LEVELS, SUBSETS
from neon_hpc.surrogates.labels import Labels, Split
from neon_hpc.surrogates.model import Learning, ModelName
from neon_hpc.surrogates.training import MODELS, build_model
from neon_hpc.text.expressions import Expression
from neon_hpc.text.files import digest
from neon_hpc.text.template import Template

VERSION = 1  # raised when the same settings give other models
TERMS = {term for model in MODELS.values() for term in model.terms}
MAX_CASES = 100_000
AXES = ("model", "without", "designs", "seeds")  # the settings that make its cases


@dataclass(frozen=True, kw_only=True)
class SurrogateSettings(Learning):
    """`model`, `without` and `designs` may be lists, and then are dimensions beside `seed`."""

    kind: Literal["surrogate"]
    data: str | Input | list[str | Input]
    outputs: list[str]
    model: ModelName | list[ModelName] | None = None
    without: str | list[str] = NOTHING
    designs: int | list[int] | None = None
    seeds: int = 1
    test: float | str | Input = 0.15
    calibration: float | str | Input = 0.15
    out_of_distribution: dict[str, tuple[float, float]] = field(default_factory=dict)
    conditions: list[str] | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    resources: TrainingResources = TrainingResources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self, "seeds", 1, MAX_CASES)
        self.resources.check_one_process("Each worker of a surrogate's training")
        check_listed(self, "data", "outputs", "model", "without", "designs")
        shares = [share for share in (self.test, self.calibration) if isinstance(share, int | float)]
        if min(shares, default=0) < 0 or sum(shares) >= 1:
            raise InputError(
                "test and calibration are shares of the designs, or stages, and must leave some to train on."
            )
        if self.designs is not None and min(listed(self.designs)) < 1:
            raise InputError("Training needs one design or more.", ("designs",))
        for term in {term for entry in listed(self.without) for term in entry.split(" and ")} - {NOTHING, *TERMS}:
            raise InputError(f"There is no loss term '{term}'.{suggestion(term, sorted(TERMS))}", ("without",))
        for key in ("out_of_distribution", "ranges"):
            for name, span in getattr(self, key).items():
                try:
                    check_span(span, name)
                except InputError as error:
                    raise error.under(key) from None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def check_listed(settings: object, *keys: str) -> None:
    for key in keys:
        values = listed(getattr(settings, key))
        if not values or len(set(values)) < len(values):
            raise InputError("List one or more, and none twice.", (key,))


def learning_of(settings: Learning, outputs: list[str], variables: Mapping[str, Variable]) -> Learning:
    """The settings that training needs. The coarse solver is told how the problem's own outputs follow."""
    for name in settings.coarse.outputs.keys() - outputs:
        raise InputError(f"'{name}' is not one of the outputs.{suggestion(name, outputs)}", ("coarse", "outputs"))
    derived = {name: own.formula for name, own in variables.items() if own.formula}
    # One that builds on another is left to the network.
    formulas = {
        name: derived[name]
        for name in outputs
        if name in derived and not Expression(derived[name]).names & derived.keys()
    }
    learning = Learning(**{own.name: getattr(settings, own.name) for own in fields(Learning)})
    return replace(learning, coarse=replace(learning.coarse, outputs=formulas | learning.coarse.outputs))


class SurrogateStage(Stage):
    settings_class = SurrogateSettings
    provides = frozenset({"surrogate"})

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        return [cls(entry)]

    def __init__(self, entry: Entry) -> None:
        settings = entry.read(SurrogateSettings, verbatim=("coarse", "outputs"))
        inputs = {}
        for number, given in enumerate(listed(settings.data), 1):
            inputs[f"data {number}"] = entry.input("data", given, "results")
        for key in ("test", "calibration"):
            if isinstance(given := getattr(settings, key), str | Input):
                inputs[key] = entry.input(key, given, "results")
        count = settings.seeds * int(
            np.prod([len(listed(getattr(settings, key))) for key in ("model", "without", "designs")])
        )
        super().__init__(entry, count, resources=settings.resources, inputs=inputs)
        self._settings = settings

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings, study = self._settings, self._study(inputs)
        with self.entry.at():
            labels, split = study.read()
            cases = combine({}, self._axes(study, labels, split))
        identity = {
            "surrogates' version": VERSION,
            **identity_of(settings, leave_out=[*AXES, "data", *inputs]),
            "coarse": identity_of(study.learning.coarse),
            "conditions": sorted(study.conditions),
            "problem": study.template and study.template.canonical(),
            "the problem's files": [digest(path) for path in study.problem_files.values()],
            **labels_identity(inputs, settings.outputs, study.template),
        }
        axes: dict[str, Any] = {"subset": SUBSETS, "output": settings.outputs, "level": LEVELS, "baseline": BASELINES}
        variables = dict.fromkeys(("test_error", "ood_error", "training_rows", "calibration_designs"), Variable())
        variables |= {
            name: Variable(dims=dims, shape=tuple(len(axes[dim]) for dim in dims)) for name, dims in DIMENSIONS.items()
        }
        return Layout(
            identity,
            cases,
            variables,
            {name: np.array(values) for name, values in axes.items()},
            attributes=learned(labels.parameters, {name: labels.outputs[name] for name in settings.outputs}),
            earlier=earlier_identities(study, inputs),
            files_of=training_files,
        )

    @override
    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        return model_files(group, done_cases(group))

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> StageWork:
        group.make_room_for_files()
        study = self._study(inputs)
        task = StudyTask(study, watched_inputs(inputs) | {path: digest(path) for path in study.problem_files.values()})
        return StageWork(store, group, layout, None, task, self.request, self.limits)

    def _problem_files(self, inputs: Mapping[str, Group]) -> dict[str, str]:
        """Gives the files that the labels were solved with. Another store's are not those of this campaign's folder."""
        paths: dict[str, str] = {}
        for key, group in inputs.items():
            if self.inputs[key].store is None:
                solved_with = files_in(self.entry.folder, group.attributes.get("problem", {}), group.cases)
            else:
                solved_with = files_of_other_store(group, self.entry.folder)
            for name, path in solved_with.items():
                if digest(paths.setdefault(name, path)) != digest(path):
                    raise InputError(f"Its stages were solved with different contents of the file '{name}'.")
        return paths

    def _study(self, inputs: Mapping[str, Group]) -> Study:
        settings, first = self._settings, next(iter(inputs.values()))
        template: Template[Any] | None = None
        problem_files: dict[str, str] = {}
        problem, parameters = first.attributes.get("problem", {}), first.cases.columns
        with self.entry.at("data"):
            check_same_problem((own.record["stage"], own.attributes) for own in inputs.values())
            if problem.get("kind") in problem_kinds():
                problem_files = self._problem_files(inputs)
                solved = np.flatnonzero(first.status(verify=False) == DONE)
                example = first.cases.one(int(solved[0]) if len(solved) else 0)
                template = stored_template(problem, replace(self.entry.folder, copies=problem_files), example)
        colour = template and template.placeholders.get(("wavelength",))
        usual = colour.names if colour else {"wavelength", "frequency"} & parameters.keys()
        with self.entry.at("conditions"):
            for name in set(settings.conditions or ()) - parameters.keys():
                raise InputError(f"There is no parameter '{name}'.{suggestion(name, parameters)}")
        with self.entry.at():
            learning = learning_of(settings, settings.outputs, first.variables)
        return Study(
            groups=inputs,
            may_have_failed=self.inputs_that_may_fail,
            outputs=settings.outputs,
            shares={
                key: own for key in ("test", "calibration") if isinstance(own := getattr(settings, key), int | float)
            },
            outside=settings.out_of_distribution,
            conditions=set(usual) if settings.conditions is None else settings.conditions,
            ranges=settings.ranges,
            template=template,
            problem_files=problem_files,
            learning=learning,
        )

    def _axes(self, study: Study, labels: Labels, split: Split) -> dict[str, Any]:
        """Each model and size is tried here, so that one that cannot work is refused before any is trained."""
        settings = self._settings
        sizes = listed(settings.designs)
        parts = split(labels, 0, None if settings.designs is None else max(sizes))
        models = listed(settings.model or "corrected")
        for name in models:
            recipe = study.recipe(name, NOTHING, parts["train"])
            try:
                build_model(recipe)
            except InputError as error:
                if settings.model or settings.coarse.outputs:
                    raise error.under("model") from None
                models = ["A"]
        held = {NOTHING, *(term for name in models for term in MODELS[name].terms)}
        for term in {term for entry in listed(settings.without) for term in entry.split(" and ")} - held:
            raise InputError(f"None of these models has the term '{term}'.", ("without",))
        axes = {"model": models, "without": listed(settings.without), "designs": sizes, "seed": range(settings.seeds)}
        is_plain = {"without": settings.without == NOTHING, "designs": settings.designs is None}
        return {name: np.array(values) for name, values in axes.items() if not is_plain.get(name)}
