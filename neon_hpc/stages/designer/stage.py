"""`kind: designer`: train a network that designs holograms. Each case is a stretch of steps and its validation."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.optics import Optics
from neon_hpc.identity import identity_of
from neon_hpc.stages.base import Stage
from neon_hpc.stages.designer.settings import DesignerSettings
from neon_hpc.stages.designer.task import CURVES, MODEL, DesignerTask
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.downloads import Download
from neon_hpc.stages.holograms.needs import downloads_for
from neon_hpc.stages.holograms.optics_inputs import OpticsInputs
from neon_hpc.stages.holograms.release_0_1 import earlier_designers
from neon_hpc.stages.holograms.setup import VERSION, BoundObjective, BoundTargets, source_of
from neon_hpc.stages.holograms.sources import Generated, Source
from neon_hpc.stages.holograms.target_settings import FromStage
from neon_hpc.stages.training import TrainingWork
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.text.files import digest

GENERATED_VALIDATION_TARGETS = 8
USE_OF_KEY = {"targets": "train", "validation": "validation"}


def _default_validation(targets: Source) -> Source:
    if isinstance(targets, FromStage):
        raise InputError("Name other pictures to validate on, under 'validation'.")
    return replace(targets, count=GENERATED_VALIDATION_TARGETS) if isinstance(targets, Generated) else targets


class DesignerStage(Stage):
    """A stage whose cases are the points of the training's curves, and which keeps the designer as a file."""

    settings_class = DesignerSettings
    provides = frozenset({"designer"})

    def __init__(self, entry: Entry) -> None:
        settings = entry.read(DesignerSettings)
        self._origins = OpticsInputs(entry, settings, settings.start, settings.coupling, "start")
        inputs = dict(self._origins.inputs)
        targets = source_of(entry, "targets", settings.targets, inputs)
        validation = source_of(entry, "validation", settings.validation or _default_validation(targets), inputs)
        with entry.at("objective"):
            objective = BoundObjective(settings.objective, entry.folder)
        files = [*objective.files, *targets.paths(), *validation.paths(), *self._origins.files]
        with entry.at("start"):  # its file is the only one that has not been read yet
            super().__init__(entry, len(settings.stops()), resources=settings.resources, inputs=inputs, files=files)
        self._settings = settings
        self._sources = {"targets": targets, "validation": validation}
        self._objective = objective

    @override
    def downloads(self) -> list[Download]:
        return downloads_for(self._settings)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        optics = self._origins.optics(inputs)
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
        beginnings = self._beginnings(inputs)
        perhaps_dark = partial(self._given_validation_targets, optics, inputs)
        earlier = earlier_designers(training, stops[0], optics, self._objective, sources, perhaps_dark)
        return Layout(
            identity | beginnings,
            Cases({"step": self.count}, {"step": Column(("step",), np.array(stops))}),
            {name: Variable(units="dB" if name == "psnr" else None) for name in CURVES},
            earlier=[] if beginnings else earlier,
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
        optics = self._origins.optics(inputs)
        with self.entry.at("targets"):
            targets = self._bound("targets", inputs).fetched(optics)
        with self.entry.at("validation"):
            validation = self._bound("validation", inputs).fetched(optics)
        task = DesignerTask(
            optics=optics,
            training=replace(self._settings.training(), objective=self._objective.fetched()),
            first_weights=self._origins.designer_file(inputs),
            stops=self._settings.stops(),
            targets=targets,
            validation=validation,
            objective=self._objective,
            files=self.watched_files(inputs),
        )
        return TrainingWork(store, group, layout, task, self.request)

    def _beginnings(self, inputs: Mapping[str, Group]) -> dict[str, object]:
        """Identify the coupling and the designer to start from, as far as they are named."""
        network = self._origins.network(inputs)
        if network and network != self._settings.network:
            raise InputError(f"That designer has another network: {asdict(network)}.", ("start",))
        file = self._origins.designer_file(inputs)
        digests = {"start": file and digest(file), "coupling": self._origins.coupling_digest(inputs)}
        return {key: content for key, content in digests.items() if content}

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
