"""`kind: designer`: train a network that designs holograms. Each case is a stretch of steps and its validation."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.training import Training
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_positive
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.designer.task import CURVES, MODEL, DesignerTask
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.downloads import Download
from neon_hpc.stages.holograms.needs import downloads_for
from neon_hpc.stages.holograms.release_0_1 import earlier_designers
from neon_hpc.stages.holograms.setup import VERSION, BoundObjective, BoundTargets, OpticsSettings, source_of
from neon_hpc.stages.holograms.sources import Generated, Source
from neon_hpc.stages.holograms.target_settings import FromStage, TargetSettings
from neon_hpc.stages.resources import TrainingResources
from neon_hpc.stages.training import TrainingWork
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store

USUAL_VALIDATIONS = 20
MAX_VALIDATIONS = 10_000
GENERATED_VALIDATION_TARGETS = 8
USE_OF_KEY = {"targets": "train", "validation": "validation"}


@dataclass(frozen=True, kw_only=True)
class DesignerSettings(Training, OpticsSettings):
    """The training of a network that designs holograms for one set of optics.

    Attributes:
        targets: The pictures to train on: the name of a `pictures` stage, or a kind of target.
        validation: Those to validate on. A stage of pictures needs it. Generated targets give eight more by default.
        validate_every: The steps between two validations. By default there are twenty in all.
        resources: What the training gets. Its `workers` share each batch.
    """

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
        """Give those of the settings that the trainer takes."""
        return Training(**{field.name: getattr(self, field.name) for field in fields(Training)})

    def stops(self) -> list[int]:
        """List the steps after which the designer is validated. The last is the end of the training."""
        every = self.validate_every or math.ceil(self.steps / USUAL_VALIDATIONS)
        return [*range(every, self.steps, every), self.steps]


def designer_settings(entry: Entry) -> tuple[DesignerSettings, Input]:
    """Give a designer's settings, and its library as an input."""
    with entry.at():
        settings = entry.read(DesignerSettings)
        assert settings.library
        return settings, entry.input("library", settings.library, "results")


def _default_validation(targets: Source) -> Source:
    if isinstance(targets, FromStage):
        raise InputError("Name other pictures to validate on, under 'validation'.")
    return replace(targets, count=GENERATED_VALIDATION_TARGETS) if isinstance(targets, Generated) else targets


class DesignerStage(Stage):
    """A stage whose cases are the points of the training's curves, and which keeps the designer as a file."""

    settings_class = DesignerSettings
    provides = frozenset({"designer"})

    def __init__(self, entry: Entry) -> None:
        settings, library = designer_settings(entry)
        inputs = {"library": library}
        targets = source_of(entry, "targets", settings.targets, inputs)
        validation = source_of(entry, "validation", settings.validation or _default_validation(targets), inputs)
        with entry.at("objective"):
            objective = BoundObjective(settings.objective, entry.folder)
        files = [*objective.files, *targets.paths(), *validation.paths()]
        super().__init__(entry, len(settings.stops()), resources=settings.resources, inputs=inputs, files=files)
        self._settings = settings
        self._sources = {"targets": targets, "validation": validation}
        self._objective = objective

    @override
    def downloads(self) -> list[Download]:
        return downloads_for(self._settings)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        optics = self._settings.optics(inputs["library"], self.entry)
        training = self._settings.training()
        stops = self._settings.stops()
        identity = identity_of(training.without_usual_values(), leave_out=["objective"]) | optics.identity()
        identity |= {"designers' version": VERSION, "objective": self._objective.identity(), "validate_every": stops[0]}
        sources = {}
        for key, source in self._sources.items():
            with self.entry.at(key):
                source.check(optics, training.size, USE_OF_KEY[key])
            content = inputs[key].content_digest() if key in inputs else source.target_count
            identity[key] = [source.identity(), content]
            sources[key] = (source, content)
        perhaps_dark = partial(self._given_validation_targets, optics, inputs)
        return Layout(
            identity,
            Cases({"step": self.count}, {"step": Column(("step",), np.array(stops))}),
            {name: Variable(units="dB" if name == "psnr" else None) for name in CURVES},
            earlier=earlier_designers(training, stops[0], optics, self._objective, sources, perhaps_dark),
        )

    @override
    def files_needed(self, group: Group) -> Mapping[int, list[str]]:
        # If the model's file is lost, the last stretch makes it again, from the checkpoint if that is whole.
        return {self.count - 1: [MODEL]} if group.status(verify=False)[-1] == DONE else {}

    @override
    def count_kept_files(self, layout: Layout, variables: Mapping[str, Variable]) -> int:
        return super().count_kept_files(layout, variables) + 1  # the checkpoint stays beside the model

    @override
    def is_whole(self, file: Path) -> bool:
        try:
            Designer.load(file)
        except InputError:
            return False
        return True

    @override
    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> TrainingWork:
        optics = self._settings.optics(inputs["library"], self.entry)
        with self.entry.at("targets"):
            targets = self._bound("targets", inputs).fetched(optics)
        with self.entry.at("validation"):
            validation = self._bound("validation", inputs).fetched(optics)
        task = DesignerTask(
            optics=optics,
            training=replace(self._settings.training(), objective=self._objective.fetched()),
            stops=self._settings.stops(),
            targets=targets,
            validation=validation,
            objective=self._objective,
            files=self.watched_files(inputs),
        )
        return TrainingWork(store, group, layout, task, self.request)

    def _bound(self, key: str, inputs: Mapping[str, Group]) -> BoundTargets:
        stored = inputs[key].path if key in inputs else None
        return BoundTargets(self._sources[key], self._settings.size, USE_OF_KEY[key], stored)

    def _given_validation_targets(self, optics: Optics, inputs: Mapping[str, Group]) -> Iterator[torch.Tensor]:
        """Give the validation's targets, unless they are generated: those light every channel."""
        if isinstance(self._sources["validation"], Generated):
            return
        targets = self._bound("validation", inputs).build(optics)
        for index in range(targets.count):
            yield targets.picture(index, self._settings.shape, torch.device("cpu"))
