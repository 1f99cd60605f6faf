"""`kind: active_learning`: each case is one round of one strategy and seed."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.errors import InputError
from neon_hpc.identity import identity_of
from neon_hpc.stages.active_learning.held_out import HELD_OUT_KEYS, held_out_inputs
from neon_hpc.stages.active_learning.rounds import rounds
from neon_hpc.stages.active_learning.settings import ActiveSettings
from neon_hpc.stages.active_learning.task import METRICS, LearnerTask
from neon_hpc.stages.base import Input, Stage, done_cases
from neon_hpc.stages.choosing.chains import Chains
from neon_hpc.stages.choosing.settings import SHARED_KEYS
from neon_hpc.stages.choosing.stage import ChoosingStage
from neon_hpc.stages.choosing.sweeps import VERBATIM, DesignSweeps
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.input_identity import with_inputs
from neon_hpc.stages.problem_files import files_in
from neon_hpc.stages.stored_elements import StoredOutputs, with_variables_in_indices
from neon_hpc.stages.surrogate.settings import learning_of
from neon_hpc.stages.surrogate.stage import SurrogateStage, check_same_problem, figure_variables
from neon_hpc.stages.surrogate.stored import LEARNED, labels_identity, learned, model_files, training_files
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import FAILED, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.surrogates.coarse import is_built_in
from neon_hpc.surrogates.evaluation import SUBSETS
from neon_hpc.surrogates.labels import Labels, row_count
from neon_hpc.surrogates.model import Learning
from neon_hpc.surrogates.training import build_model

SCORES = ("test_error", "ood_error", "validation_error", "best_objective", "solves", "failed_solves")
MAX_ROUNDS = 1_000_000
# Settings that count as the stage's designs, inputs or cases.
COUNTED_OTHERWISE = (*SHARED_KEYS, *HELD_OUT_KEYS.values(), "rounds", "seeds", "strategies")


class ActiveLearning(ChoosingStage):
    """Runs a chain of rounds for each model, strategy and seed. It brings along the sweeps of its held-out designs."""

    settings_class = ActiveSettings
    provides = frozenset({"surrogate"})
    version = 1

    def __init__(
        self, entry: Entry, settings: ActiveSettings, sweeps: DesignSweeps, inputs: Mapping[str, Input]
    ) -> None:
        self._settings = settings
        self._cases = _cases_of(settings)
        super().__init__(entry, len(self._cases), sweeps, settings.surrogate.resources, inputs)
        self._designs_per_chain = _designs_per_chain(settings, self.designs.space.rows_per_design)
        self.check_solves(self._designs_per_chain * self.count // self.cases_per_chain)
        self.check_names([*self._cases.sizes, "pick", "subset", "output", *SCORES, *METRICS], settings.outputs)
        self._check_outputs_exist()

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        settings = entry.read(ActiveSettings, verbatim=VERBATIM, tables=["pool"])
        settings = replace(settings, outputs=with_variables_in_indices(settings.outputs, entry.context.variables))
        sweeps = DesignSweeps(entry, settings)
        inputs, held_out_sweeps = held_out_inputs(entry, settings, sweeps)
        return [*held_out_sweeps, cls(entry, settings, sweeps, inputs)]

    @property
    @override
    def cases_per_chain(self) -> int:
        return self._settings.rounds + 1

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings = self._settings
        designs = self.designs
        solves = self.solver.layout(store, {})
        learner = self._learner(inputs)
        with self.entry.at():
            held_out = learner.held_out()
            self._check_held_out(held_out, inputs, solves)
            self._check_pool(held_out)
            self._check_models(learner, held_out["test"])
        examples = held_out["test"].outputs

        labels = labels_identity(inputs, settings.outputs, learner.template)
        identity_on = partial(self._identity, learner.learning, labels)
        released = self.on_each_solver(store, solves, partial(self._identity_in_release_0_1, learner.learning))
        return Layout(
            identity_on(solves.family),
            self._cases,
            variables={
                **dict.fromkeys(SCORES, Variable()),
                **figure_variables(METRICS, settings.outputs),
                **designs.variables("pick", max(settings.initial, settings.batch), examples),
            },
            coordinates={"subset": np.array(SUBSETS), "output": np.array(settings.outputs), **designs.grid},
            units=designs.units,
            attributes={
                "problem": solves.attributes["problem"],
                "design_parameters": designs.space.names,
                LEARNED: learned(designs.space.values(), {name: examples[name] for name in settings.outputs}),
            },
            earlier=self.on_each_solver(store, solves, identity_on) + with_inputs(released, inputs),
            files_of=training_files,
            is_unchanged=solves.is_unchanged,
        )

    @override
    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        # A round after its chain has stopped is done too, but has neither a count of solves nor a model.
        is_trained = np.isfinite(group.arrays["solves"].read(np.arange(group.count)))
        return model_files(group, np.flatnonzero(is_trained))

    @override
    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Chains:
        learner = replace(self._learner(inputs), files=self.watched_files(inputs))
        stored = self._stored_rounds(group)
        has_failed = group.status(verify=False) == FAILED
        chains = []
        for numbers in np.arange(group.count).reshape(-1, self.cases_per_chain):
            before_failure = numbers[~np.logical_or.accumulate(has_failed[numbers])]
            chains.append((numbers, rounds(self._settings, self.designs, before_failure, stored)))
        wanted = learner.held_out()["test"][:0].outputs
        most_designs = self._designs_per_chain * len(chains)
        return self.work_of_chains(store, group, learner, chains, most_designs=most_designs, wanted=wanted)

    def _stored_rounds(self, group: Group) -> dict[int, Values]:
        """Give what `rounds` recalls of each case that is done."""
        done = done_cases(group)
        columns = {name: group.arrays[name].read(done) for name in (*self.designs.space.names, "validation_error")}
        return {
            number: {name: column[row] for name, column in columns.items()} for row, number in enumerate(done.tolist())
        }

    def _learner(self, inputs: Mapping[str, Group]) -> LearnerTask:
        settings = self._settings
        swept = self.solver.swept
        template = swept.template if is_built_in(swept.template) else None
        with self.entry.at("surrogate"):
            learning = learning_of(settings.surrogate, settings.outputs, self.solver.derived.variables)
        return LearnerTask(
            space=self.designs.space,
            objective=self.designs.objective,
            model=settings.surrogate.models[0],
            learning=learning,
            warm_start=settings.surrogate.warm_start,
            initial=settings.initial,
            outputs=settings.outputs,
            template=template,
            groups=inputs,
            may_have_failed=self.inputs_that_may_fail,
            problem_files=files_in(self.entry.folder, template.described(), swept.cases) if template else {},
        )

    @property
    def _only_model(self) -> str | None:
        """The model's name, which an identity counts unless it is a dimension of the cases."""
        model = self._settings.surrogate.model
        return None if isinstance(model, list) else model

    def _identity(self, learning: Learning, labels: Mapping[str, str], solver_family: str) -> dict[str, object]:
        settings = self._settings
        return {
            "version": [self.version, SurrogateStage.version],
            **identity_of(settings, leave_out=COUNTED_OTHERWISE),
            "surrogate": identity_of(replace(settings.surrogate, coarse=learning.coarse), leave_out=["model"]),
            "model": self._only_model,
            **self.shared_identity(solver_family, settings.outputs),
            **labels,
        }

    def _identity_in_release_0_1(self, learning: Learning, solver_family: str) -> dict[str, object]:
        settings = self._settings
        return {
            "version": [1, 1],
            "learning": [asdict(learning), settings.surrogate.warm_start, self._only_model],
            "outputs": settings.outputs,
            "sizes": [settings.initial, settings.batch],
            "stop": asdict(settings.stop),
            **self.shared_identity_in_release_0_1(solver_family),
        }

    def _check_outputs_exist(self) -> None:
        outputs = self._settings.outputs
        if self.solver.swept.open_ended:  # its outputs may turn out to be any numbers, but only these are learned
            self.designs.check_objective(dict.fromkeys(outputs, np.zeros(0)))
            return
        solved = self.solver.swept.outputs()
        known = StoredOutputs(solved.variables | self.solver.derived.variables, solved.coordinates)
        for index, name in enumerate(outputs):
            with self.entry.at("outputs", index):
                known.check(name, "The problem")

    def _check_held_out(self, held_out: Mapping[str, Labels], inputs: Mapping[str, Group], solves: Layout) -> None:
        """Refuse held-out labels that are not results of this problem, or that do not serve the objective."""
        parameters = list(self.designs.space.values())
        for key, labels in held_out.items():
            with self.entry.at(HELD_OUT_KEYS[key]):
                theirs = (inputs[key].record["stage"], inputs[key].attributes.get("problem"))
                check_same_problem((self.name, solves.attributes["problem"]), theirs)
                if labels.parameters.keys() != set(parameters):
                    raise InputError(f"Its parameters, {sorted(labels.parameters)}, are not {parameters}.")
        examples = {name: held_out["test"].outputs[name] for name in self._settings.outputs}
        solved = StoredOutputs(solves.variables, solves.coordinates)
        for name, rows in examples.items():
            if not solves.open_ended and solved.shape_of(name) != rows.shape[1:]:
                raise InputError(f"The problem gives no '{name}' of the test set's shape.", ("outputs",))
        self.designs.check_objective(examples)

    def _check_pool(self, held_out: Mapping[str, Labels]) -> None:
        space = self.designs.space
        if not space.pool:
            return
        held_keys = np.concatenate([space.keys(labels.parameters) for labels in held_out.values()])
        free = np.count_nonzero(~np.isin(space.keys(space.pool), held_keys))
        if free < self._designs_per_chain:
            raise InputError(
                f"A chain picks {self._designs_per_chain:,} designs, "
                f"and {free:,} of the {row_count(space.pool):,} are not held out.",
                ("pool",),
            )

    def _check_models(self, learner: LearnerTask, test: Labels) -> None:
        """Make each model once, so that one that cannot work is refused before any design is picked."""
        for name in self._settings.surrogate.models:
            recipe = learner.recipe(name, test)
            with self.entry.at("surrogate", "model"):
                build_model(recipe)
            if "guided" in self._settings.all_strategies:
                with self.entry.at("strategies"):
                    if name == "corrected":
                        raise InputError("The model 'corrected' already holds the coarse solver that guides 'guided'.")
                    recipe.coarse_solver()


def _cases_of(settings: ActiveSettings) -> Cases:
    """The round runs fastest, so that the cases of a chain lie together."""
    models = settings.surrogate.model
    named = {"model": np.array(models)} if isinstance(models, list) else {}
    named["strategy"] = np.array(settings.all_strategies)
    count = math.prod(map(len, named.values())) * settings.seeds * (settings.rounds + 1)
    if count > MAX_ROUNDS:
        raise InputError(f"This makes {count:,} rounds, and a stage may have {MAX_ROUNDS:,}.")
    return combine({}, named | {"seed": np.arange(settings.seeds), "round": np.arange(settings.rounds + 1)})


def _designs_per_chain(settings: ActiveSettings, rows_per_design: int) -> int:
    """Give the most designs that one chain picks."""
    planned = settings.initial + settings.rounds * settings.batch
    if not settings.stop.solves:
        return planned
    initial_solves = settings.initial * rows_per_design
    if settings.stop.solves < initial_solves:
        raise InputError(f"The initial designs alone take {initial_solves:,} solves.", ("stop", "solves"))
    return min(planned, settings.stop.solves // rows_per_design)
