"""The two halves of a round, picking and training, as a worker does them. Each follows from its request alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.networks.model_files import opened_model
from neon_hpc.runtime.task import Task
from neon_hpc.stages.active_learning.requests import Pick
from neon_hpc.stages.surrogate.stored import model_file, read_labels
from neon_hpc.stages.surrogate.task import train_and_keep
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.store.group import FILES, Group
from neon_hpc.surrogates.acquisition import Picker
from neon_hpc.surrogates.coarse import SolverTemplate
from neon_hpc.surrogates.evaluation import evaluate, mean_errors
from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.model import Learning, ModelName, Recipe
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.space import Space
from neon_hpc.surrogates.surrogate import FILE_KIND, Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer

METRICS = ("mae", "fractional_error", "spread", "spearman", "coverage")  # those of `evaluate` that are stored


@dataclass(kw_only=True)
class LearnerTask(Task[tuple[Destination, Pick | Labels]]):
    """Answers a `Pick` with designs, and `Labels` with the errors of a model that it trains on them and keeps.

    Attributes:
        space: Where designs may lie.
        objective: What makes one good, if anything does.
        model: The model, unless the case names one.
        learning: Its size and training.
        warm_start: Whether it starts from the last round's weights.
        initial: The number of designs in round 0.
        outputs: What is learned.
        template: The problem, if it is a solver's.
        groups: The labels for 'test', and perhaps for 'outside' and 'validation'.
        may_have_failed: The keys of those groups whose failed cases are left out.
        problem_files: The path of each file that the problem names.
        files: The digest of each file that must be as it was when the stage began.
    """

    space: Space
    objective: DesignObjective | None
    model: ModelName
    learning: Learning
    warm_start: bool
    initial: int
    outputs: list[str]
    template: SolverTemplate | None
    groups: Mapping[str, Group]
    may_have_failed: Collection[str]
    problem_files: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)

    @override
    def start(self, compute: Compute) -> None:
        self._device = torch.device(compute.device)
        self._held_out = self.held_out()
        self._held_keys = np.concatenate([self.space.keys(labels.parameters) for labels in self._held_out.values()])
        check_files(self.files)

    @override
    def run(self, number: int, case: Values, context: tuple[Destination, Pick | Labels]) -> Values:
        destination, request = context
        if isinstance(request, Pick):
            return dict(self._pick(case, destination, request))
        return self._train(case, destination, request)

    def held_out(self) -> dict[str, Labels]:
        """Read the labels of each of `groups`."""
        return read_labels(self.groups, self.outputs, self.template, self.may_have_failed)

    def recipe(self, model: ModelName, labels: Labels) -> Recipe:
        """Give a model whose inputs are scaled to the whole space, and whose outputs are scaled to these labels."""
        return Recipe(
            name=model,
            learning=self.learning,
            inputs=InputScaling.of(self.space.values()),
            outputs=OutputScaling.of({name: labels.outputs[name] for name in self.outputs}),
            template=self.template,
            example=labels[:1].parameters,
        )

    def _pick(self, case: Values, destination: Destination, request: Pick) -> Columns:
        strategy = case["strategy"]
        generator = np.random.default_rng([case["seed"], case["round"]])
        count = request.count
        solved = request.solved
        if solved is None:  # all strategies of a seed start from the same designs
            return self.space.random(generator, count, self._held_keys)
        picked_keys = self.space.keys(solved.designs)
        taken = np.concatenate([self._held_keys, picked_keys])
        if strategy == "random":
            return self.space.random(generator, count, taken)
        if strategy == "sobol":
            return self.space.sobol(case["seed"], len(picked_keys) - self.initial, count, taken)
        surrogate = self._last_model(case, destination)
        picker = Picker(surrogate=surrogate, space=self.space, labels=solved.labels, taken=taken, generator=generator)
        if strategy == "objective":
            assert self.objective and solved.merit
            return picker.objective(count, self.objective, solved.designs, solved.merit)
        if strategy == "guided":
            return picker.guided(count, self.template)
        return picker.spread(count) if strategy == "spread" else picker.diverse(count)

    def _train(self, case: Values, destination: Destination, labels: Labels) -> Values:
        recipe = self.recipe(case.get("model", self.model), labels)
        trainer = SurrogateTrainer(recipe, labels, case["seed"], self._device)
        if self.warm_start and case["round"]:
            trainer.model.load_state_dict(self._last_model(case, destination).model.state_dict())
        validation = self._held_out.get("validation")
        surrogate = train_and_keep(trainer, validation, self.space.conditions, destination, case, self.problem_files)
        figures = evaluate(surrogate, self._held_out)
        results: Values = {**mean_errors(figures), **{name: figures[name] for name in METRICS}}
        if validation:
            results["validation_error"] = mean_errors(evaluate(surrogate, {"test": validation}))["test_error"]
        return results

    def _last_model(self, case: Values, destination: Destination) -> Surrogate:
        path = Path(destination.path, FILES, model_file(case | {"round": case["round"] - 1}))
        with opened_model(FILE_KIND, path) as (record, tensors):
            surrogate = Surrogate.from_file(record, tensors, self.template)
        surrogate.model.to(self._device)
        return surrogate
