"""`kind: active_learning`: each case is one round of one strategy and seed."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import identity_of
from neon_hpc.stages.active_learning.rounds import rounds
from neon_hpc.stages.active_learning.task import METRICS, LearnerTask
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.choosing.chains import Chains
from neon_hpc.stages.choosing.settings import TEST_DESIGNS, ActiveSettings, ChoosingSettings
from neon_hpc.stages.choosing.stage import ChoosingStage, Designs
from neon_hpc.stages.choosing.sweeps import VERBATIM, DesignSweeps, shifted_ranges
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.input_identity import with_inputs
from neon_hpc.stages.problem_files import files_in
from neon_hpc.stages.surrogate import stage as surrogates
from neon_hpc.stages.surrogate.stored import (
    check_same_problem,
    labels_identity,
    learned,
    model_files,
    training_files,
)
from neon_hpc.stages.sweep import sampling
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.stages.task import watched_inputs
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.surrogates.coarse import CoarseSolver
from neon_hpc.surrogates.evaluation import SUBSETS
from neon_hpc.surrogates.labels import Labels, row_count
from neon_hpc.surrogates.space import NONE_TAKEN
from neon_hpc.surrogates.training import build_model

VERSION = 1  # raised when the same settings give other picks
SCORES = ("test_error", "ood_error", "validation_error", "best_objective", "solves", "failed_solves")
KEYS = {"test": "test", "validation": "validation", "outside": "out_of_distribution"}  # of each input, in the file
MAX_ROUNDS = 1_000_000
HELD_OUT_SEED = 2**40
# Settings that count as the stage's designs, inputs or cases.
COUNTED_OTHERWISE = (
    *(field.name for field in fields(ChoosingSettings)),
    *KEYS.values(),
    "rounds",
    "seeds",
    "strategies",
)


class ActiveLearning(ChoosingStage):
    settings_class = ActiveSettings
    provides = frozenset({"surrogate"})

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        """Give the sweeps of the held-out designs, and then the stage itself."""
        settings = entry.read(ActiveSettings, verbatim=VERBATIM, tables=["pool"])
        sweeps = DesignSweeps(entry, settings)
        space, size = sweeps.designs.space, settings.test if isinstance(settings.test, int) else TEST_DESIGNS
        given: dict[str, Any] = {key: getattr(settings, typed) for key, typed in KEYS.items()}
        if settings.stop.error and settings.validation is None:
            given["validation"] = size
        stages, inputs, taken = list[Stage](), dict[str, Input](), NONE_TAKEN
        for number, (key, source) in enumerate(given.items()):
            if isinstance(source, str | Input):
                inputs[key] = entry.input(KEYS[key], source, "results")
            elif source is not None:
                with entry.at(KEYS[key]):
                    own = replace(space, ranges=shifted_ranges(space, source)) if isinstance(source, dict) else space
                    count = source if isinstance(source, int) else size
                    sampling.check_count([count, space.rows_per_design])
                    drawn = own.random(np.random.default_rng([HELD_OUT_SEED, number]), count, taken)
                taken = np.concatenate([taken, space.keys(drawn)])
                stages.append(sweeps.of(f"{entry.name}_{key}", drawn))
                inputs[key] = Input(stage=stages[-1].name, allow_failed=True)
        known = sweeps.solver.swept.outputs().variables | sweeps.solver.derived.variables
        for output in [own for own in settings.outputs if known and own not in known]:
            cause = f"The problem has no output '{output}'.{suggestion(output, known)}"
            raise InputError(cause, ("outputs", settings.outputs.index(output)))
        return [*stages, cls(entry, settings, sweeps.designs, sweeps.solver, inputs)]

    def __init__(
        self, entry: Entry, settings: ActiveSettings, designs: Designs, solver: Sweep, inputs: Mapping[str, Input]
    ) -> None:
        super().__init__(entry, designs, solver, settings.surrogate.resources, inputs)
        self._settings, model = settings, settings.surrogate.model
        sizes = {"seed": settings.seeds, "round": settings.rounds + 1}
        named = ({"model": model} if isinstance(model, list) else {}) | {"strategy": settings.all_strategies}
        self.count = math.prod([*map(len, named.values()), *sizes.values()])
        if self.count > MAX_ROUNDS:
            raise InputError(f"This makes {self.count:,} rounds, and a stage may have {MAX_ROUNDS:,}.")
        self._cases = combine(
            {}, {key: np.array(own) for key, own in named.items()} | {key: np.arange(own) for key, own in sizes.items()}
        )
        each, rows = settings.initial + settings.rounds * settings.batch, designs.space.rows_per_design
        if settings.stop.solves and settings.stop.solves < settings.initial * rows:
            raise InputError(f"The initial designs alone take {settings.initial * rows:,} solves.", ("stop", "solves"))
        self._each = min(each, settings.stop.solves // rows) if settings.stop.solves else each
        self.check_solves(self._each * self.count // sizes["round"])
        self.check_names([*self._cases.sizes, "pick", "subset", "output"], [*SCORES, *METRICS], settings.outputs)
        if solver.swept.open_ended:  # its outputs may turn out to be any numbers, but no others than these are learned
            designs.check_objective(dict.fromkeys(settings.outputs, np.zeros(0)))

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings, solves, task = self._settings, self.solver.layout(store, {}), self._task(inputs)
        with self.entry.at():
            test = self._checked(task, solves, inputs)
        model = None if "model" in self._cases.sizes else task.model
        held_out = labels_identity(inputs, settings.outputs, task.template)

        def identity_with(solver_family: str) -> dict[str, Any]:
            return {
                "version": [VERSION, surrogates.VERSION],
                **identity_of(settings, leave_out=COUNTED_OTHERWISE),
                "surrogate": identity_of(replace(settings.surrogate, coarse=task.learning.coarse), leave_out=["model"]),
                "model": model,
                **self.identity(solver_family, settings.outputs),
                **held_out,
            }

        def in_release_0_1(solver_family: str) -> dict[str, Any]:
            return {
                "version": [1, 1],
                "learning": [asdict(task.learning), task.warm_start, model],
                "outputs": settings.outputs,
                "sizes": [settings.initial, settings.batch],
                "stop": asdict(settings.stop),
                **self.identity_in_release_0_1(solver_family),
            }

        earlier = self.earlier_identities(store, solves, [identity_with])
        earlier += with_inputs(self.earlier_identities(store, solves, [in_release_0_1]), inputs)
        axes = {"subset": np.array(SUBSETS), "output": np.array(settings.outputs)}
        variables = dict.fromkeys(SCORES, Variable())
        variables |= dict.fromkeys(METRICS, Variable(dims=tuple(axes), shape=tuple(map(len, axes.values()))))
        variables |= self.designs.variables("pick", max(settings.initial, settings.batch), test.outputs)
        attributes = {"problem": solves.attributes["problem"], "design_parameters": self.designs.space.names}
        attributes |= learned(self.designs.space.values(), {name: test.outputs[name] for name in settings.outputs})
        return Layout(
            identity_with(solves.family),
            self._cases,
            variables,
            axes | self.designs.grid,
            self.designs.units,
            attributes,
            earlier=earlier,
            files_of=training_files,
            is_unchanged=solves.is_unchanged,
        )

    def to_do_again(self, group: Group, retry_failed: bool) -> Array:
        """After a solve that is retried, the rest of its chain may come out otherwise."""
        is_stale = np.isin(np.arange(group.count), super().to_do_again(group, retry_failed))
        stale = np.flatnonzero(np.logical_or.accumulate(is_stale.reshape(-1, group.sizes["round"]), 1))
        return np.union1d(stale, Stage.to_do_again(self, group, retry_failed))

    @override
    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        """A round after its chain has stopped is done, and has no model."""
        return model_files(group, np.flatnonzero(np.isfinite(group.arrays["solves"].read(np.arange(group.count)))))

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Chains:
        task, status = replace(self._task(inputs), files=watched_inputs(inputs)), group.status(verify=False)
        done = np.flatnonzero(status == DONE)
        columns = {name: group.arrays[name].read(done) for name in (*self.designs.space.names, "validation_error")}
        stored = {number: {name: own[row] for name, own in columns.items()} for row, number in enumerate(done.tolist())}
        chains = []
        for numbers in np.arange(group.count).reshape(-1, self._settings.rounds + 1):
            until = int(np.r_[status[numbers] == FAILED, True].argmax())
            chains.append((numbers, rounds(self._settings, self.designs, numbers[:until], stored)))
        wanted = task.held_out()["test"][done[:0]].outputs
        return self.chains(store, group, task, self._each * len(chains), wanted, chains)

    def _task(self, inputs: Mapping[str, Group]) -> LearnerTask:
        settings, model = self._settings, self.solver.swept
        with self.entry.at("surrogate"):
            learning = surrogates.learning_of(settings.surrogate, settings.outputs, self.solver.derived.variables)
        return LearnerTask(
            space=self.designs.space,
            objective=self.designs.objective,
            model=surrogates.listed(settings.surrogate.model)[0],
            learning=learning,
            warm_start=settings.surrogate.warm_start,
            initial=settings.initial,
            outputs=settings.outputs,
            template=model.template if self.problem else None,
            groups=inputs,
            may_have_failed=self.inputs_that_may_fail,
            problem_files=files_in(self.entry.folder, model.template.described(), model.cases) if self.problem else {},
        )

    def _checked(self, task: LearnerTask, solves: Layout, inputs: Mapping[str, Group]) -> Labels:
        """Gives the test set. What cannot work is refused here, before any design is picked."""
        space, held_out = self.designs.space, task.held_out()
        for key, labels in held_out.items():
            with self.entry.at(KEYS[key]):
                check_same_problem(
                    [(self.name, solves.attributes), (inputs[key].record["stage"], inputs[key].attributes)]
                )
                if labels.parameters.keys() != space.values().keys():
                    raise InputError(f"Its parameters, {sorted(labels.parameters)}, are not {list(space.values())}.")
        test = held_out["test"]
        for name in self._settings.outputs if solves.variables else ():
            if name not in solves.variables or solves.variables[name].shape != test.outputs[name].shape[1:]:
                raise InputError(f"The problem gives no '{name}' of the test set's shape.", ("outputs",))
        self.designs.check_objective({name: test.outputs[name] for name in self._settings.outputs})
        if space.pool:
            held = np.concatenate([space.keys(own.parameters) for own in held_out.values()])
            if (free := int((~np.isin(space.keys(space.pool), held)).sum())) < self._each:
                raise InputError(
                    f"A chain picks {self._each:,} designs, "
                    f"and {free:,} of the {row_count(space.pool):,} are not held out.",
                    ("pool",),
                )
        for name in surrogates.listed(self._settings.surrogate.model):
            recipe = task.recipe(name, test)
            with self.entry.at("surrogate", "model"):
                build_model(recipe)
            if "guided" in self._settings.all_strategies:
                with self.entry.at("strategies"):
                    if name == "corrected":
                        raise InputError("The model 'corrected' already holds the coarse solver that guides 'guided'.")
                    CoarseSolver(recipe.template, recipe.learning.coarse, recipe.outputs.kinds, recipe.example)
        return test
