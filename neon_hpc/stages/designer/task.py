"""A designer's training, as each of its workers runs it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.training import VALIDATION_SCORES, DesignerTrainer, Training
from neon_hpc.networks.training import prefixed, section
from neon_hpc.runtime.task import Task
from neon_hpc.stages.holograms.setup import BoundObjective, BoundTargets
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.stages.training import Checkpoint, keep_file

MODEL = "designer.safetensors"
CHECKPOINT = "checkpoint.safetensors"
CURVES = ("loss", *VALIDATION_SCORES)


@dataclass(kw_only=True)
class DesignerTask(Task[Destination]):
    """Trains up to each case's step, and validates there. The last case also keeps the designer's file.

    The checkpoint holds the curves too, so a stretch that was trained but not yet stored is not trained again.

    Attributes:
        optics: What the designer is trained for.
        training: How it is trained.
        first_weights: The file of a designer to start from, if there is one.
        stops: The steps of all the stage's cases.
        targets: The pictures to train on.
        validation: Those to validate on.
        objective: The objective's files, and the modules of a user's function.
        files: The digest of each file that must not change during the run.
    """

    optics: Optics
    training: Training
    first_weights: str | None
    stops: list[int]
    targets: BoundTargets
    validation: BoundTargets
    objective: BoundObjective
    files: dict[str, str]

    def __post_init__(self) -> None:
        self.runs_user_code = self.objective.is_users_function

    @override
    def in_effect(self) -> AbstractContextManager[object]:
        return self.objective.in_effect()

    @override
    def start(self, compute: Compute) -> None:
        check_files(self.files)
        self.objective.enter_worker()
        targets = self.targets.build(self.optics)
        start = Designer.load(self.first_weights) if self.first_weights else None
        self._trainer = DesignerTrainer(self.optics, self.training, targets, torch.device(compute.device), start)
        self._validation = self.validation.build(self.optics)
        self._curves: dict[str, torch.Tensor] = {}  # the `CURVES` at each stop so far, by its step
        self._has_read_checkpoint = False

    @override
    def run(self, number: int, case: Values, context: Destination) -> Values:
        checkpoint = Checkpoint(context, CHECKPOINT, self._state)
        if not self._has_read_checkpoint:
            self._restore(checkpoint.read())
        for stop in self.stops:
            if self._trainer.steps_done < stop <= case["step"]:
                self._train_and_validate(stop, checkpoint)
        if self._trainer.rank == 0 and case["step"] == self.training.steps:
            keep_file(context, MODEL, self._trainer.designer.to_bytes())
        return dict(zip(CURVES, self._curves[str(case["step"])].tolist(), strict=True))

    def _train_and_validate(self, stop: int, checkpoint: Checkpoint) -> None:
        trainer = self._trainer
        checkpoint.train(trainer.step, lambda: trainer.steps_done >= stop)
        point = [trainer.take_loss(), *trainer.validate(self._validation).values()]
        self._curves[str(stop)] = torch.tensor(point, dtype=torch.float64)
        checkpoint.save()

    def _state(self) -> dict[str, torch.Tensor]:
        check_files(self.files)
        return self._trainer.state() | prefixed(self._curves, "curves.")

    def _restore(self, state: dict[str, torch.Tensor]) -> None:
        if state:
            self._trainer.restore(state)
            self._curves = section(state, "curves.")
        self._has_read_checkpoint = True
