"""From stored results to one trained, calibrated and tested surrogate, as a worker makes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, suggestion
from neon_hpc.networks.precision import best_device
from neon_hpc.runtime.task import Task
from neon_hpc.stages.surrogate.stored import checkpoint_file, model_file, read_labels
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.stages.training import Checkpoint, keep_file
from neon_hpc.store.group import Group
from neon_hpc.surrogates.evaluation import evaluate
from neon_hpc.surrogates.labels import Labels, Split, design_numbers
from neon_hpc.surrogates.model import Learning, ModelName, Recipe
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer
from neon_hpc.text.template import Template

NOTHING = "nothing"


@dataclass(frozen=True, kw_only=True)
class Study:
    """`groups` holds the data, and the labels for 'test' and 'calibration' unless those are `shares` of it."""

    groups: Mapping[str, Group]
    may_have_failed: Collection[str]
    outputs: list[str]
    shares: dict[str, float]
    outside: dict[str, tuple[float, float]]
    conditions: Collection[str]
    ranges: dict[str, tuple[float, float]]
    template: Template[Any] | None
    problem_files: dict[str, str]
    learning: Learning

    def read(self) -> tuple[Labels, Split]:
        parts = {
            key: read_labels(group, self.outputs, self.template, allow_failed=key in self.may_have_failed)
            for key, group in self.groups.items()
        }
        first = next(iter(parts.values()))
        for key, part in parts.items():
            if part.parameters.keys() != first.parameters.keys():
                raise InputError(
                    "Its stages must have the same parameters: "
                    f"{sorted(part.parameters)} are not {sorted(first.parameters)}.",
                    (key.split()[0],),
                )
        held_out: dict[str, Any] = {
            key: self.shares[key] if key in self.shares else parts.pop(key) for key in ("test", "calibration")
        }
        return Labels.joined(list(parts.values())), Split(outside=self.outside, conditions=self.conditions, **held_out)

    def recipe(self, model: ModelName, without: str, train: Labels, choices: Labels | None = None) -> Recipe:
        inputs = InputScaling.of(train.parameters)
        for name in self.ranges.keys() - inputs.ranges.keys():
            raise InputError(f"'{name}' is no numeric parameter.{suggestion(name, inputs.ranges)}", ("ranges", name))
        if model == "field":  # which learns from its residual where there are no labels
            inputs = replace(inputs, ranges=inputs.ranges | {name: list(span) for name, span in self.ranges.items()})
        return Recipe(
            name=model,
            without=() if without == NOTHING else tuple(without.split(" and ")),
            learning=self.learning,
            inputs=replace(inputs, choices=InputScaling.of((choices or train).parameters).choices),
            outputs=OutputScaling.of({name: train.outputs[name] for name in self.outputs}),
            template=self.template,
            example=train[np.zeros(1, int)].parameters,
        )


def train_and_keep(
    trainer: SurrogateTrainer,
    held_out: Labels | None,
    conditions: Collection[str],
    destination: Destination,
    case: Mapping[str, Any],
    problem_files: Mapping[str, str],
) -> Surrogate:
    """Train from any checkpoint, calibrate on what is held out, and keep the model among the stage's files."""
    checkpoint = Checkpoint(destination, checkpoint_file(case), trainer.state)
    if state := checkpoint.read():
        trainer.restore(state)
    checkpoint.train(trainer.step, lambda: trainer.is_done)
    surrogate = Surrogate(trainer.finished())
    if trainer.rank == 0:
        if held_out:
            surrogate.calibrate(held_out, int(design_numbers(held_out, conditions).max()) + 1)
        keep_file(destination, model_file(case), surrogate.to_bytes(problem_files))
        checkpoint.remove()
    return surrogate


@dataclass
class StudyTask(Task[Destination]):
    study: Study
    files: dict[str, str]

    def start(self, compute: Compute) -> None:
        self._labels, self._split = self.study.read()
        check_files(self.files)

    def run(self, number: int, case: dict[str, Any], context: Destination) -> dict[str, Any]:
        parts = self._split(self._labels, case["seed"], case.get("designs"))
        recipe = self.study.recipe(case["model"], case.get("without", NOTHING), parts["train"], self._labels)
        trainer = SurrogateTrainer(recipe, parts["train"], case["seed"], best_device())
        surrogate = train_and_keep(
            trainer, parts["calibration"], self.study.conditions, context, case, self.study.problem_files
        )
        check_files(self.files)
        if trainer.rank:
            return {}
        found = evaluate(surrogate, parts)
        test_error, ood_error = found["mae"].mean(1).tolist()
        counts = {
            "training_rows": float(len(parts["train"])),
            "calibration_designs": float(surrogate.calibration_designs),
        }
        return {"test_error": test_error, "ood_error": ood_error, **counts, **found}
