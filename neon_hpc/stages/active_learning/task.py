"""The two jobs of a round, as a worker does them. Each follows from its case and its labels alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from neon_hpc.compute import Compute
from neon_hpc.networks.precision import best_device
from neon_hpc.runtime.task import Task
from neon_hpc.stages.choosing.requests import Pick
from neon_hpc.stages.surrogate.stored import model_file, read_labels
from neon_hpc.stages.surrogate.task import train_and_keep
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.store.group import FILES, Group
from neon_hpc.surrogates.acquisition import Picker
from neon_hpc.surrogates.evaluation import evaluate
from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.model import Learning, ModelName, Recipe
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.space import Space
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer
from neon_hpc.text.template import Template

METRICS = ("mae", "fractional_error", "spread", "spearman", "coverage")


@dataclass(kw_only=True)
class LearnerTask(Task[tuple[Destination, Pick | Labels]]):
    """`groups` hold the labels for 'test', and perhaps for 'outside' and 'validation'."""

    space: Space
    objective: DesignObjective | None
    model: ModelName
    learning: Learning
    warm_start: bool
    initial: int
    outputs: list[str]
    template: Template[Any] | None
    groups: Mapping[str, Group]
    may_have_failed: Collection[str]
    problem_files: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)

    def start(self, compute: Compute) -> None:
        self._held_out = self.held_out()
        self._held_keys = np.concatenate([self.space.keys(own.parameters) for own in self._held_out.values()])
        check_files(self.files)

    def held_out(self) -> dict[str, Labels]:
        return {
            key: read_labels(group, self.outputs, self.template, allow_failed=key in self.may_have_failed)
            for key, group in self.groups.items()
        }

    def run(self, number: int, case: dict[str, Any], context: tuple[Destination, Pick | Labels]) -> dict[str, Any]:
        destination, job = context
        return (
            dict(self._pick(case, destination, job)) if isinstance(job, Pick) else self._train(case, destination, job)
        )

    def recipe(self, model: ModelName, labels: Labels) -> Recipe:
        return Recipe(
            name=model,
            learning=self.learning,
            inputs=InputScaling.of(self.space.values()),
            outputs=OutputScaling.of({name: labels.outputs[name] for name in self.outputs}),
            template=self.template,
            example=labels[np.zeros(1, int)].parameters,
        )

    def _last_model(self, case: dict[str, Any], destination: Destination) -> Surrogate:
        template, file = self.template, model_file(case | {"round": case["round"] - 1})
        surrogate = Surrogate.load(Path(destination.path, FILES, file), lambda *_: template)  # type: ignore[arg-type,return-value]
        surrogate.model.to(best_device())
        return surrogate

    def _pick(self, case: dict[str, Any], destination: Destination, job: Pick) -> Columns:
        generator, strategy = np.random.default_rng([case["seed"], case["round"]]), case["strategy"]
        if job.designs is None or job.labels is None:
            return self.space.random(generator, job.count, self._held_keys)
        taken = np.concatenate([self._held_keys, keys := self.space.keys(job.designs)])
        if strategy == "random":
            return self.space.random(generator, job.count, taken)
        if strategy == "sobol":
            return self.space.sobol(case["seed"], len(keys) - self.initial, job.count, taken)
        picker = Picker(
            surrogate=self._last_model(case, destination),
            space=self.space,
            labels=job.labels,
            taken=taken,
            generator=generator,
        )
        if strategy == "objective":
            assert self.objective and job.scores
            return picker.objective(job.count, self.objective, job.designs, job.scores)
        if strategy == "guided":
            return picker.guided(job.count, self.template)
        return picker.spread(job.count) if strategy == "spread" else picker.diverse(job.count)

    def _train(self, case: dict[str, Any], destination: Destination, labels: Labels) -> dict[str, Any]:
        trainer = SurrogateTrainer(
            self.recipe(case.get("model", self.model), labels), labels, case["seed"], best_device()
        )
        if self.warm_start and case["round"]:
            trainer.model.load_state_dict(self._last_model(case, destination).model.state_dict())
        validation, found = self._held_out.get("validation"), dict[str, Any]()
        surrogate = train_and_keep(trainer, validation, self.space.conditions, destination, case, self.problem_files)
        if validation:
            found["validation_error"] = evaluate(surrogate, {"test": validation})["mae"][0].mean()
        metrics = evaluate(surrogate, self._held_out)
        found["test_error"], found["ood_error"] = metrics["mae"].mean(1)
        return found | {name: metrics[name] for name in METRICS}
