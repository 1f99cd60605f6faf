"""From stored results to one trained, calibrated and tested surrogate, as a worker makes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import torch
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, suggestion
from neon_hpc.runtime.task import Task
from neon_hpc.stages.surrogate.settings import NOTHING, terms_in
from neon_hpc.stages.surrogate.stored import checkpoint_file, model_file, read_labels
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.stages.training import Checkpoint, keep_file
from neon_hpc.store.group import Group
from neon_hpc.surrogates.coarse import SolverTemplate
from neon_hpc.surrogates.evaluation import evaluate, mean_errors
from neon_hpc.surrogates.labels import Labels, Split, design_numbers
from neon_hpc.surrogates.model import Learning, ModelName, Recipe
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.surrogates.training import SurrogateTrainer


@dataclass(frozen=True, kw_only=True)
class Study:
    """What all the cases of a surrogate stage share.

    Attributes:
        groups: The data, and the labels for 'test' and 'calibration' unless those are `shares`.
        may_have_failed: The keys of those groups whose failed cases are left out.
        outputs: What is learned.
        shares: The shares of the data's designs for 'test' and 'calibration'.
        outside: The ranges that are out of distribution.
        conditions: The parameters in which the rows of one design differ.
        ranges: Where the model 'field' holds its residual.
        template: The labels' problem, if it is a solver's.
        problem_files: The path of each file that the problem names.
        learning: The models' size and training.
    """

    groups: Mapping[str, Group]
    may_have_failed: Collection[str]
    outputs: list[str]
    shares: dict[str, float]
    outside: dict[str, tuple[float, float]]
    conditions: Collection[str]
    ranges: dict[str, tuple[float, float]]
    template: SolverTemplate | None
    problem_files: dict[str, str]
    learning: Learning

    def read(self) -> tuple[Labels, Split]:
        """Read the data, and give it with the rule that splits it."""
        parts = read_labels(self.groups, self.outputs, self.template, self.may_have_failed)
        first = next(iter(parts.values()))
        for key, part in parts.items():
            if part.parameters.keys() != first.parameters.keys():
                setting = key.split()[0]  # as in 'data 2'
                raise InputError(
                    "Its stages must have the same parameters: "
                    f"{sorted(part.parameters)} are not {sorted(first.parameters)}.",
                    (setting,),
                )
        test = parts.pop("test") if "test" in parts else self.shares["test"]
        calibration = parts.pop("calibration") if "calibration" in parts else self.shares["calibration"]
        split = Split(test=test, calibration=calibration, outside=self.outside, conditions=self.conditions)
        return Labels.joined(list(parts.values())), split

    def recipe(self, model: ModelName, without: str, train: Labels, data: Labels) -> Recipe:
        """Give a model that is scaled to its labels, `train`, and takes any text that stands in all the `data`."""
        ranges = InputScaling.of(train.parameters).ranges
        if unknown := self.ranges.keys() - ranges.keys():
            name = min(unknown)
            raise InputError(f"'{name}' is no numeric parameter.{suggestion(name, ranges)}", ("ranges", name))
        if model == "field":  # which learns from its residual where there are no labels
            ranges |= {name: list(span) for name, span in self.ranges.items()}
        return Recipe(
            name=model,
            without=terms_in(without),
            learning=self.learning,
            inputs=replace(InputScaling.of(data.parameters), ranges=ranges),
            outputs=OutputScaling.of({name: train.outputs[name] for name in self.outputs}),
            template=self.template,
            example=train[:1].parameters,
        )


def train_and_keep(
    trainer: SurrogateTrainer,
    held_out: Labels | None,
    conditions: Collection[str],
    destination: Destination,
    case: Values,
    problem_files: Mapping[str, str],
) -> Surrogate:
    """Train from any checkpoint, calibrate on what is held out, and keep the model among the stage's files.

    Of several workers that share the training, only the first calibrates and keeps.

    Args:
        trainer: The training, at its start.
        held_out: The labels to calibrate on, if there are any.
        conditions: The parameters in which the rows of one of their designs differ.
        destination: The stage's group.
        case: The case, which names the files.
        problem_files: The path of each file that the model's problem names.
    """
    checkpoint = Checkpoint(destination, checkpoint_file(case), trainer.state)
    if state := checkpoint.read():
        trainer.restore(state)
    checkpoint.train(trainer.step, lambda: trainer.is_done)
    surrogate = Surrogate(trainer.finished())
    if trainer.rank == 0:
        if held_out:
            surrogate.calibrate(held_out, designs=int(design_numbers(held_out, conditions).max()) + 1)
        keep_file(destination, model_file(case), surrogate.to_bytes(problem_files))
        checkpoint.remove()
    return surrogate


@dataclass
class StudyTask(Task[Destination]):
    """Trains and tests the model of each case. `files` gives the digest of each file that must not change meanwhile."""

    study: Study
    files: dict[str, str]

    @override
    def start(self, compute: Compute) -> None:
        self._device = torch.device(compute.device)
        self._data, self._split = self.study.read()
        check_files(self.files)

    @override
    def run(self, number: int, case: Values, context: Destination) -> Values:
        study = self.study
        parts = self._split(self._data, case["seed"], case.get("designs"))
        recipe = study.recipe(case["model"], case.get("without", NOTHING), parts["train"], self._data)
        trainer = SurrogateTrainer(recipe, parts["train"], case["seed"], self._device)
        surrogate = train_and_keep(trainer, parts["calibration"], study.conditions, context, case, study.problem_files)
        check_files(self.files)
        if trainer.rank:
            return {}
        figures = evaluate(surrogate, parts)
        return {
            **mean_errors(figures),
            "training_rows": float(len(parts["train"])),
            "calibration_designs": float(surrogate.calibration_designs),
            **figures,
        }
