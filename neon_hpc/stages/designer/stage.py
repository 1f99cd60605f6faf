"""`kind: designer`: train a network that designs holograms. Each case is a stretch of steps and its validation."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.compute import Compute
from neon_hpc.errors import InputError
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.training import VALIDATION_SCORES, DesignerTrainer, Training
from neon_hpc.identity import identity_of
from neon_hpc.networks.precision import best_device
from neon_hpc.networks.training import section
from neon_hpc.problems.checks import check_positive
from neon_hpc.runtime.task import Task
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.release_0_1 import earlier_designers
from neon_hpc.stages.holograms.setup import VERSION, BoundObjective, BoundTargets, OpticsSettings, source_of
from neon_hpc.stages.holograms.target_settings import FromStage, Generated, Source, TargetSettings
from neon_hpc.stages.resources import TrainingResources
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.stages.training import Checkpoint, TrainingWork, keep_file
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store

MODEL, CHECKPOINT = "designer.safetensors", "checkpoint.safetensors"
VALIDATIONS, MAX_VALIDATIONS = 20, 10_000
USES = {"targets": "train", "validation": "validation"}
CURVES = ("loss", *VALIDATION_SCORES)


@dataclass(frozen=True, kw_only=True)
class DesignerSettings(Training, OpticsSettings):
    kind: Literal["designer"]
    targets: str | TargetSettings
    validation: str | TargetSettings | None = None
    validate_every: int | None = None
    resources: TrainingResources = TrainingResources()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_complete()
        check_positive(self, "validate_every")
        self.resources.check_one_process("Each of a training's 'workers'")
        self.resources.refuse("A training's steps run one after another", "max_concurrent")
        if self.steps > MAX_VALIDATIONS * (self.validate_every or self.steps):
            raise InputError(f"A run may validate {MAX_VALIDATIONS:,} times.", ("validate_every",))
        if self.batch < self.resources.workers:
            raise InputError(
                f"The batch counts over all workers, and {self.resources.workers} cannot share {self.batch}.",
                ("batch",),
            )

    def training(self) -> Training:
        return Training(**{field.name: getattr(self, field.name) for field in fields(Training)})

    def stops(self) -> list[int]:
        every = self.validate_every or -(-self.steps // VALIDATIONS)
        return [*range(every, self.steps, every), self.steps]


def default_validation(targets: Source) -> Source:
    if isinstance(targets, FromStage):
        raise InputError("Name other pictures to validate on, under 'validation'.")
    return replace(targets, count=8) if isinstance(targets, Generated) else targets


def designer_settings(entry: Entry) -> tuple[DesignerSettings, Input]:
    """Give a designer's settings, and its library as an input."""
    with entry.at():
        settings = entry.read(DesignerSettings)
        assert settings.library
        return settings, entry.input("library", settings.library, "results")


class DesignerStage(Stage):
    settings_class = DesignerSettings
    provides = frozenset({"designer"})

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        return [cls(entry)]

    def __init__(self, entry: Entry) -> None:
        settings, library = designer_settings(entry)
        inputs = {"library": library}
        sources = {"targets": source_of(entry, "targets", settings.targets, inputs)}
        validation = settings.validation or default_validation(sources["targets"])
        sources["validation"] = source_of(entry, "validation", validation, inputs)
        with entry.at("objective"):
            objective = BoundObjective(settings.objective, entry.folder)
        files = [*objective.files, *(path for source in sources.values() for path in source.paths())]
        super().__init__(entry, len(settings.stops()), resources=settings.resources, inputs=inputs, files=files)
        self._settings, self._sources, self._objective = settings, sources, objective

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings, optics = self._settings, self._optics(inputs)
        training, validate_every = settings.training(), settings.stops()[0]
        identity = identity_of(training.without_usual_values(), leave_out=["objective"]) | optics.identity()
        identity |= {
            "designers' version": VERSION,
            "objective": self._objective.identity(),
            "validate_every": validate_every,
        }
        sources = {}
        for key, source in self._sources.items():
            with self.entry.at(key):
                source.check(optics, settings.size, USES[key])
            content = inputs[key].content_digest() if key in inputs else getattr(source, "count", 1)
            identity[key] = [source.identity(), content]
            sources[key] = (source, content)

        def validation_pictures() -> Iterator[torch.Tensor]:
            """Generated targets light every channel."""
            if not isinstance(self._sources["validation"], Generated):
                targets = self._bound("validation", inputs).build(optics)
                for index in range(targets.count):
                    yield targets.picture(index, training.shape, torch.device("cpu"))

        return Layout(
            identity,
            Cases({"step": self.count}, {"step": Column(("step",), np.array(settings.stops()))}),
            {name: Variable(units="dB" if name == "psnr" else None) for name in CURVES},
            earlier=earlier_designers(training, validate_every, optics, self._objective, sources, validation_pictures),
        )

    @override
    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        """If the model's file is lost, the last stretch makes it again, from the checkpoint if that is whole."""
        return {self.count - 1: [MODEL]} if group.status(verify=False)[-1] == DONE else {}

    @override
    def is_whole(self, file: Path) -> bool:
        try:
            Designer.load(file)
        except InputError:
            return False
        return True

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> TrainingWork:
        settings, bound = self._settings, []
        optics = self._optics(inputs)
        for key in self._sources:
            with self.entry.at(key):
                bound.append(self._bound(key, inputs).fetched(optics))
        training = replace(settings.training(), objective=self._objective.fetched())
        watched = self.watched_files(inputs)
        task = _TrainingTask(optics, training, settings.stops(), *bound, self._objective, watched)  # type: ignore[call-arg,arg-type]
        return TrainingWork(store, group, layout, task, self.request)

    def _optics(self, inputs: Mapping[str, Group]) -> Optics:
        return self._settings.optics(inputs["library"], self.entry)

    def _bound(self, key: str, inputs: Mapping[str, Group]) -> BoundTargets:
        stored = inputs[key].path if key in inputs else None
        return BoundTargets(self._sources[key], self._settings.size, USES[key], stored)


@dataclass
class _TrainingTask(Task[Destination]):
    """The checkpoint holds the curves too, so a stretch that was trained but not yet stored is not trained again."""

    optics: Optics
    training: Training
    stops: list[int]
    targets: BoundTargets
    validation: BoundTargets
    objective: BoundObjective
    files: dict[str, str]

    def __post_init__(self) -> None:
        self.runs_user_code = self.objective.is_users_function

    def in_effect(self) -> AbstractContextManager[object]:
        return self.objective.in_effect()

    def start(self, compute: Compute) -> None:
        check_files(self.files)
        self.objective.enter_worker()
        self._trainer = DesignerTrainer(self.optics, self.training, self.targets.build(self.optics), best_device())
        self._validation = self.validation.build(self.optics)
        self._curves: dict[str, torch.Tensor] | None = None

    def run(self, number: int, case: dict[str, Any], context: Destination) -> dict[str, Any]:
        trainer, stop = self._trainer, case["step"]
        checkpoint = Checkpoint(context, CHECKPOINT, self._state)
        if self._curves is None:
            if state := checkpoint.read():
                trainer.restore(state)
            self._curves = section(state, "curves.")
        for step in [step for step in self.stops if trainer.steps_done < step <= stop]:
            checkpoint.train(trainer.step, lambda step=step: trainer.steps_done >= step)  # type: ignore[misc]
            point = [trainer.take_loss(), *trainer.validate(self._validation).values()]
            self._curves[str(step)] = torch.tensor(point, dtype=torch.float64)
            checkpoint.save()
        if trainer.rank == 0 and case["step"] == self.training.steps:
            keep_file(context, MODEL, trainer.designer.to_bytes())
        return dict(zip(CURVES, self._curves[str(case["step"])].tolist(), strict=True))

    def _state(self) -> dict[str, torch.Tensor]:
        check_files(self.files)
        return self._trainer.state() | {f"curves.{step}": point for step, point in (self._curves or {}).items()}
