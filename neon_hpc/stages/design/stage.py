"""`kind: design`: targets in; sizes, reconstructions and scores out. Each case is one design."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.designer import BUNDLED, Designer
from neon_hpc.holography.designing import Method
from neon_hpc.holography.masks import check_footprint
from neon_hpc.holography.objectives import Fidelity, Focus, ObjectiveSettings
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.targets import check_size
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.design.mask_files import CHANNELS_USED, mask_attributes, update_masks
from neon_hpc.stages.design.task import DesignTask
from neon_hpc.stages.design.variables import COORDINATE_UNITS, channel_labels, design_axes, design_variables
from neon_hpc.stages.designer.stage import DesignerSettings, designer_settings
from neon_hpc.stages.designer.task import MODEL
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.downloads import Download
from neon_hpc.stages.holograms.needs import downloads_for
from neon_hpc.stages.holograms.release_0_1 import earlier_designs
from neon_hpc.stages.holograms.setup import VERSION, BoundObjective, BoundTargets, OpticsSettings, source_of
from neon_hpc.stages.holograms.sources import Size, Source
from neon_hpc.stages.holograms.target_settings import FromFoci, FromStage, TargetSettings
from neon_hpc.stages.pictures.stage import PicturesStage
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import FILES, Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.text.files import digest

TRAINED_ON = "designer's library"


@dataclass(frozen=True, kw_only=True)
class DesignerFile:
    """A trained designer that is named by its safetensors `file`."""

    file: str


@dataclass(frozen=True, kw_only=True)
class DesignSettings(Method, OpticsSettings):
    """Holograms or lenses for given targets.

    Attributes:
        designer: The network that gives the first sizes: a `designer` stage, a file, or 'bundled'. Without one, they
            are chosen from the library.
        targets: What is to be shown: the name of a `pictures` stage, or a kind of target.
        size: The width and height of a design, in pillars. By default it is that of the stage's pictures.
        objective: What is minimised. By default it is `focus` for foci, else the designer's, else `fidelity`.
        channels_used: Design each target once for each of these numbers of the first channels.
        tolerance: Whether to score each design under other noise, under a bias of its sizes, and out of focus.
        mask: The format of a mask that is written for each design.
        seed: The seed of the noise under which designs are scored, and of whatever else is drawn at random.
        resources: What each worker gets.
    """

    kind: Literal["design"]
    designer: str | Input | DesignerFile | None = None
    targets: str | TargetSettings
    size: Size | None = None
    objective: ObjectiveSettings | None = None
    channels_used: list[int] | None = None
    tolerance: bool = True
    mask: Literal["oas", "gds", "npz"] | None = None
    seed: int = 0
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self, "seed", 0, 2**31)
        if self.size:
            check_size(*self.size)
        self.resources.check_one_process("A design")
        if self.designer is None:
            self.check_complete()
            if self.fine_tune:
                raise InputError("Only a designer can be fine-tuned. Did you mean 'refine'?", ("fine_tune",))
        elif self.channels_used or self.gather:
            key = "gather" if self.gather else CHANNELS_USED
            raise InputError(f"{key} is for designs without a designer, which has its own.", (key,))
        if self.channels_used is not None:
            _check_channels_used(self.channels_used, len(self.listed_channels()))

    def method(self) -> Method:
        """Give those of the settings that say how much work goes into one design."""
        return Method(**{field.name: getattr(self, field.name) for field in fields(Method)})


def _check_channels_used(used: list[int], channels: int) -> None:
    are_different = len(set(used)) == len(used)
    if not (used and are_different and min(used) >= 1 and max(used) <= channels):
        raise InputError(f"List different numbers from 1 to {channels}.", (CHANNELS_USED,))


class _DesignBasis(NamedTuple):
    """What the settings come to, once the inputs are there."""

    optics: Optics
    model: str | None  # the designer's file
    usual_objective: ObjectiveSettings  # the one to use if none is named


class DesignStage(Stage):
    """A stage with a case for each target, and for each number of `channels_used`.

    If the designer is a stage of this campaign, its library is among the inputs too, as `TRAINED_ON`. Then the design
    can be checked before the designer is trained.

    Attributes:
        source: Where its targets come from.
    """

    settings_class = DesignSettings

    def __init__(self, entry: Entry) -> None:
        settings = entry.read(DesignSettings)
        self._settings = settings
        inputs = {"library": entry.input("library", settings.library, "results")} if settings.library else {}
        self._model: str | None = None  # the designer's file, unless that comes from a stage
        self._training: DesignerSettings | None = None  # those of its stage, if that is one of this campaign
        self._find_designer(entry, inputs)
        self.source = source_of(entry, "targets", settings.targets, inputs)
        count = _target_count(entry, settings, self.source)
        if settings.channels_used:
            count *= len(settings.channels_used)
        with entry.at("objective"):
            self._objective = BoundObjective(settings.objective, entry.folder) if settings.objective else None
        files = list(self._objective.files) if self._objective else []
        files += self.source.paths()
        if self._model:
            files.append(self._model)
        with entry.at("designer"):  # its file is the only one that has not been read yet
            super().__init__(entry, count, resources=settings.resources, inputs=inputs, files=files)

    @override
    def downloads(self) -> list[Download]:
        return downloads_for(self._settings)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        if self._training and inputs["designer"].is_expected:
            self._check_before_training(self._training, inputs)
        settings = self._settings
        optics, model, usual_objective = self._basis(inputs)
        size = self._size(inputs)
        self._check_targets_and_mask(optics, size)
        model_digest = digest(model) if model else None
        identity = identity_of(settings.method().spelt_out(has_designer=bool(model))) | optics.identity()
        identity |= {
            "designs' version": VERSION,
            "designer": model_digest,
            # Each stored picture's own digest is a part of its case.
            "targets": [self.source.identity(), inputs["targets"].family if "targets" in inputs else None],
            "objective": self._objective.identity() if self._objective else identity_of(usual_objective),
            "size": size,
            "seed": settings.seed,
        }
        earlier = earlier_designs(
            settings.method(),
            optics,
            self._objective,
            self.source,
            inputs,
            model_digest=model_digest,
            size=size,
            seed=settings.seed,
            tolerance=settings.tolerance,
        )
        cases = self._cases(inputs)
        self.count = len(cases)  # pictures that could not be read have dropped out
        axes = design_axes(optics, size, tolerance=settings.tolerance)
        return Layout(
            identity,
            cases,
            variables=design_variables(self.source, axes, tolerance=settings.tolerance),
            coordinates=axes,
            units=COORDINATE_UNITS,
            attributes=mask_attributes(optics.library.lattice, optics.fabrication),
            labels=channel_labels(optics.channels),
            earlier=earlier,
        )

    @override
    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        group = super().install(store, layout, retry_failed=retry_failed)
        update_masks(group, layout, self._settings.mask)
        return group

    @override
    def count_kept_files(self, layout: Layout, variables: Mapping[str, Variable]) -> int:
        masks = len(layout.cases) if self._settings.mask else 0
        return masks + super().count_kept_files(layout, variables)

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        settings = self._settings
        optics, model, usual_objective = self._basis(inputs)
        names = layout.cases.columns["name"].values.tolist() if "targets" in inputs else []
        return DesignTask(
            optics=optics,
            targets=self.targets(inputs, optics),
            places={name: index for index, name in enumerate(names)},
            model=model,
            objective=self._objective.fetched() if self._objective else usual_objective,
            bound_objective=self._objective,
            method=settings.method(),
            seed=settings.seed,
            tolerance=settings.tolerance,
            variables=dict(layout.variables),
            mask_suffix=settings.mask,
            mask_folder=store.path / self.name / FILES,
        )

    def optics(self, inputs: Mapping[str, Group]) -> Optics:
        """Give the optics of the designs."""
        return self._basis(inputs).optics

    def targets(self, inputs: Mapping[str, Group], optics: Optics) -> BoundTargets:
        """Give what the designs are to show, for a worker to build."""
        stored = inputs["targets"].path if "targets" in inputs else None
        with self.entry.at("targets"):
            return BoundTargets(self.source, self._size(inputs), "test", stored).fetched(optics)

    @property
    def seed(self) -> int:
        """The stage's seed, from which each design's noise follows."""
        return self._settings.seed

    @property
    def is_by_bundled_designer(self) -> bool:
        """Whether its designer is the one that comes with the package."""
        return self._model == str(BUNDLED)

    def _find_designer(self, entry: Entry, inputs: dict[str, Input]) -> None:
        """Note the designer's file, or else add its stage to `inputs`."""
        designer = self._settings.designer
        if isinstance(designer, DesignerFile):
            self._model = designer.file
        elif designer == "bundled" and "bundled" not in entry.context.stages:
            self._model = str(BUNDLED)
        elif designer:
            inputs["designer"] = entry.input("designer", designer, "designer")
            if inputs["designer"].store is None:
                self._training, inputs[TRAINED_ON] = designer_settings(entry.other(inputs["designer"].stage))

    def _basis(self, inputs: Mapping[str, Group]) -> _DesignBasis:
        model = str(inputs["designer"].file(MODEL)) if "designer" in inputs else self._model
        with self.entry.at("designer"):
            designer = Designer.load(model) if model else None
        optics = self._optics(designer.optics if designer else None, inputs)
        if isinstance(self.source, FromFoci):
            return _DesignBasis(optics, model, Focus(kind="focus"))
        return _DesignBasis(optics, model, designer.objective if designer else Fidelity())

    def _optics(self, trained_for: Optics | None, inputs: Mapping[str, Group]) -> Optics:
        """Give the optics of the designs, and refuse them if the designer is `trained_for` others."""
        optics = self._settings.optics(inputs.get("library"), self.entry, trained_for)
        if trained_for is None:
            return optics
        if any(inputs[key].is_expected for key in ("library", TRAINED_ON) if key in inputs):
            difference = _unsolved(trained_for).difference_from(_unsolved(optics))
        else:
            difference = trained_for.difference_from(optics)
        if difference:
            with self.entry.at("designer"):
                raise InputError(f"The designer was trained for other optics: {difference}.")
        return optics

    def _check_before_training(self, training: DesignerSettings, inputs: Mapping[str, Group]) -> None:
        optics = self._optics(training.optics(inputs[TRAINED_ON], self.entry), inputs)
        self._check_targets_and_mask(optics, self._size(inputs))

    def _check_targets_and_mask(self, optics: Optics, size: Size) -> None:
        with self.entry.at("targets"):
            self.source.check(optics, size, "test")
        if self._settings.mask:
            with self.entry.at("mask"):
                check_footprint(optics.library.lattice)

    def _size(self, inputs: Mapping[str, Group]) -> Size:
        if self._settings.size:
            return self._settings.size
        _, rows, columns = inputs["targets"].variables["picture"].shape
        return columns, rows

    def _cases(self, inputs: Mapping[str, Group]) -> Cases:
        if pictures := inputs.get("targets"):
            parameters = pictures.cases.take(np.flatnonzero(pictures.status() == DONE))
        else:
            parameters = {"design": np.arange(self.source.target_count)}
        columns = {name: Column(("design",), values) for name, values in parameters.items()}
        if used := self._settings.channels_used:
            columns[CHANNELS_USED] = Column((CHANNELS_USED,), np.array(used))
        return Cases({column.dims[0]: len(column.values) for column in columns.values()}, columns)


def _target_count(entry: Entry, settings: DesignSettings, source: Source) -> int:
    """Count the targets, as far as that can be done before any stage has run."""
    if not isinstance(source, FromStage):
        if settings.size is None:
            raise InputError("Say how many pillars a design has, width first, as in 'size: [600, 600]'.")
        return source.target_count
    if source.store is None:
        pictures = entry.other(source.stage)
        with pictures.at():
            return PicturesStage(pictures).count
    group = Store(entry.folder.original(source.store)).stage(source.stage)
    return group.count if group else 0


def _unsolved(optics: Optics) -> Optics:
    """Blank the Jones elements out, so that pillars which are not solved yet can be compared in all else."""
    jones = {element: np.ones_like(values) for element, values in optics.library.jones.items()}
    return Optics(replace(optics.library, jones=jones), optics.channels, optics.fabrication)
