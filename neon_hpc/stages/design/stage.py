"""`kind: design`: targets in; sizes, reconstructions and scores out. Each case is one design."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Literal

import numpy as np
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.channels import label
from neon_hpc.holography.designer import BUNDLED, Designer
from neon_hpc.holography.designing import Method
from neon_hpc.holography.fabrication import Fabrication, Lattice
from neon_hpc.holography.lenses import FOCUS_SCORES
from neon_hpc.holography.masks import SUFFIXES, MaskStyle, check_footprint, has_surround, write_mask
from neon_hpc.holography.objectives import Fidelity, Focus, ObjectiveSettings
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import REGION_SCORES
from neon_hpc.holography.scores import SCORES, TOLERANCE_SCORES, TOLERANCES
from neon_hpc.holography.targets import check_size
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.design.task import CHANNELS_USED, DesignTask, mask_name
from neon_hpc.stages.designer.stage import MODEL, designer_settings
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.release_0_1 import earlier_designs
from neon_hpc.stages.holograms.setup import VERSION, BoundObjective, BoundTargets, OpticsSettings, source_of
from neon_hpc.stages.holograms.target_settings import (
    FromDials,
    FromFoci,
    FromPolarised,
    FromStage,
    Size,
    Source,
    TargetSettings,
)
from neon_hpc.stages.pictures.stage import PicturesStage
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import FILES, Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.text.files import digest

UNITS = {"psnr": "dB", "glass_psnr": "dB", "extinction": "dB", "spot_width": "µm"}
TRAINED_ON = "designer's library"


@dataclass(frozen=True, kw_only=True)
class DesignerFile:
    file: str


@dataclass(frozen=True, kw_only=True)
class DesignSettings(Method, OpticsSettings):
    """With `channels_used`, each target is designed once for each of these numbers of the first channels."""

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
        check_size(*self.size or (600, 600))
        self.resources.check_one_process("A design")
        if self.designer is None:
            self.check_complete()
            if self.fine_tune:
                raise InputError("Only a designer can be fine-tuned. Did you mean 'refine'?", ("fine_tune",))
        elif self.channels_used or self.gather:
            key = "gather" if self.gather else CHANNELS_USED
            raise InputError(f"{key} is for designs without a designer, which has its own.", (key,))
        used, count = self.channels_used, len(self.listed_channels())
        if used is not None and not (used and len(set(used)) == len(used) and 1 <= min(used) <= max(used) <= count):
            raise InputError(f"List different numbers from 1 to {count}.", (CHANNELS_USED,))

    def method(self) -> Method:
        return Method(**{field.name: getattr(self, field.name) for field in fields(Method)})


class DesignStage(Stage):
    """`model` is the designer's file, unless that comes from a stage.

    If the stage is one of this campaign, `training` holds its settings, and `TRAINED_ON` among the inputs its library.
    Then the design can be checked before the designer is trained.
    """

    settings_class = DesignSettings

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        return [cls(entry)]

    def __init__(self, entry: Entry) -> None:
        settings = entry.read(DesignSettings)
        inputs = {"library": entry.input("library", settings.library, "results")} if settings.library else {}
        model = training = None
        if isinstance(settings.designer, DesignerFile):
            model = settings.designer.file
        elif settings.designer == "bundled" and "bundled" not in entry.context.stages:
            model = str(BUNDLED)
        elif settings.designer:
            inputs["designer"] = entry.input("designer", settings.designer, "designer")
            if inputs["designer"].store is None:
                training, inputs[TRAINED_ON] = designer_settings(entry.other(inputs["designer"].stage))
        source = source_of(entry, "targets", settings.targets, inputs)
        count = _design_count(entry, settings, source) * len(settings.channels_used or [0])
        with entry.at("objective"):
            objective = BoundObjective(settings.objective, entry.folder) if settings.objective else None
        files = [*(objective.files if objective else []), *source.paths(), *filter(None, [model])]
        with entry.at("designer"):
            super().__init__(entry, count, resources=settings.resources, inputs=inputs, files=files)
        self._settings, self._source, self._model, self._objective = settings, source, model, objective
        self._training = training

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        if self._training and inputs["designer"].is_expected:
            self._check_before_training(self._training, inputs)
        settings, (optics, model, usual), size = self._settings, self._optics(inputs), self._size(inputs)
        self._check(optics, size)
        model_digest = digest(model) if model else None
        identity = identity_of(settings.method().spelt_out(has_designer=bool(model))) | optics.identity()
        identity |= {
            "designs' version": VERSION,
            "designer": model_digest,
            # Each stored picture's own digest is a part of its case.
            "targets": [self._source.identity(), inputs["targets"].family if "targets" in inputs else None],
            "objective": self._objective.identity() if self._objective else identity_of(usual),
            "size": size,
            "seed": settings.seed,
        }
        earlier = earlier_designs(
            settings.method(),
            optics,
            self._objective,
            self._source,
            inputs,
            model_digest=model_digest,
            size=size,
            seed=settings.seed,
            tolerance=settings.tolerance,
        )
        channels, period = optics.channels, optics.library.period
        labels = {
            "wavelength": [float(channel.wavelength) for channel in channels],
            "depth": [float(channel.depth) for channel in channels],
            "input": [label(channel.input) for channel in channels],
            "output": [label(channel.output) for channel in channels],
        }
        axes = {"channel": np.arange(len(channels)), "target_channel": np.arange(len(channels))}
        axes |= {
            "y": ((np.arange(size[1])[::-1] + 0.5) * period).round(9),
            "x": ((np.arange(size[0]) + 0.5) * period).round(9),
        }
        axes |= TOLERANCES if settings.tolerance else {}
        return Layout(
            identity,
            self._cases(inputs),
            self._variables({name: len(values) for name, values in axes.items()}),
            axes,
            dict.fromkeys(("x", "y", "wavelength", "depth", *TOLERANCES), "µm"),
            {"lattice": asdict(optics.library.lattice), "fabrication": asdict(optics.fabrication)},
            labels={name: Column(("channel",), np.array(values)) for name, values in labels.items()},
            earlier=earlier,
        )

    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        """Its masks are those of its done designs, and no others: an old one could reach a fab."""
        group = super().install(store, layout, retry_failed=retry_failed)
        wanted = {}
        if suffix := self._settings.mask:
            group.make_room_for_files()
            done = np.flatnonzero(group.status(verify=False) == DONE).tolist()
            wanted = {group.file(f"{mask_name(layout.cases.one(number))}.{suffix}"): number for number in done}
        for path in group.file("").glob("*"):
            if path.suffix in SUFFIXES and not (path in wanted and has_surround(path)):
                path.unlink()
        missing = {path: number for path, number in wanted.items() if not path.exists()}
        if not missing:
            return group
        lattice, fabrication = Lattice(**layout.attributes["lattice"]), Fabrication(**layout.attributes["fabrication"])
        planes = zip(layout.labels["wavelength"].values, layout.labels["depth"].values, strict=True)
        style = MaskStyle.for_planes(lattice, fabrication, planes)
        for path, number in missing.items():
            length, width = (group.arrays[side].read(np.array([number]))[0] for side in ("length", "width"))
            write_mask(path, length, width, style)
        return group

    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        settings, (optics, model, usual) = self._settings, self._optics(inputs)
        with self.entry.at("targets"):
            stored = inputs["targets"].path if "targets" in inputs else None
            targets = BoundTargets(self._source, self._size(inputs), "test", stored).fetched(optics)
        names = layout.cases.columns["name"].values.tolist() if stored else []
        return DesignTask(
            optics=optics,
            targets=targets,
            places={name: index for index, name in enumerate(names)},
            model=model,
            objective=self._objective.fetched() if self._objective else usual,
            bound_objective=self._objective,
            method=settings.method(),
            seed=settings.seed,
            variables=dict(layout.variables),
            mask=settings.mask and (store.path / self.name / FILES, settings.mask),
        )

    def _optics(self, inputs: Mapping[str, Group]) -> tuple[Optics, str | None, ObjectiveSettings]:
        """With the designer's file, and the objective to use if none is named."""
        model = str(inputs["designer"].file(MODEL)) if "designer" in inputs else self._model
        with self.entry.at("designer"):
            designer = Designer.load(model) if model else None
        usual = (
            Focus(kind="focus")
            if isinstance(self._source, FromFoci)
            else designer.objective
            if designer
            else Fidelity()
        )
        trained_for = designer.optics if designer else None
        optics = self._settings.optics(inputs.get("library"), self.entry, trained_for)
        if trained_for:
            self._check_designer_serves(trained_for, optics, inputs)
        return optics, model, usual

    def _check_before_training(self, training: OpticsSettings, inputs: Mapping[str, Group]) -> None:
        trained_for = training.optics(inputs[TRAINED_ON], self.entry)
        optics = self._settings.optics(inputs.get("library"), self.entry, trained_for)
        self._check_designer_serves(trained_for, optics, inputs)
        self._check(optics, self._size(inputs))

    def _check_designer_serves(self, trained_for: Optics, optics: Optics, inputs: Mapping[str, Group]) -> None:
        if any(inputs[key].is_expected for key in ("library", TRAINED_ON) if key in inputs):
            # Pillars that are not solved yet can be compared in all but their results.
            trained_for, optics = _unsolved(trained_for), _unsolved(optics)
        if difference := trained_for.difference_from(optics):
            with self.entry.at("designer"):
                raise InputError(f"The designer was trained for other optics: {difference}.")

    def _check(self, optics: Optics, size: Size) -> None:
        with self.entry.at("targets"):
            self._source.check(optics, size, "test")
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
            values = pictures.cases.take(np.flatnonzero(pictures.status() == DONE))
        else:
            values = {"design": np.arange(getattr(self._source, "count", 1))}
        columns = {name: Column(("design",), column) for name, column in values.items()}
        if used := self._settings.channels_used:
            columns[CHANNELS_USED] = Column((CHANNELS_USED,), np.array(used))
        cases = Cases({column.dims[0]: len(column.values) for column in columns.values()}, columns)
        self.count = len(cases)
        return cases

    def _variables(self, sizes: dict[str, int]) -> dict[str, Variable]:
        source = self._source
        dims: dict[str, tuple[str, ...]] = {f"mean_{name}": () for name in ("psnr", "pcc", "efficiency")}
        if isinstance(source, FromFoci):
            sizes["focus"] = len(source.foci)
            dims = {f"mean_{name}": () for name in FOCUS_SCORES} | dict.fromkeys(FOCUS_SCORES, ("channel", "focus"))
        elif isinstance(source, FromDials | FromPolarised):
            sizes["region"] = source.region_count
            dims |= dict.fromkeys(REGION_SCORES, ("region",))
        dims |= dict.fromkeys(SCORES, ("channel",)) | {"crosstalk": ("channel", "target_channel")}
        for cause in TOLERANCES if self._settings.tolerance else ():
            dims |= {f"{score}_by_{cause}": (cause, "channel") for score in TOLERANCE_SCORES}
        variables = {
            name: Variable(
                "float64", own, tuple(sizes[dim] for dim in own), UNITS.get(name.removeprefix("mean_").split("_by_")[0])
            )
            for name, own in dims.items()
        }
        shape = (sizes["y"], sizes["x"])
        picture = Variable("float32", ("channel", "y", "x"), (sizes["channel"], *shape))
        side = Variable("float64", ("y", "x"), shape, "µm")
        return variables | {"length": side, "width": side, "target": picture, "reconstruction": picture}


def _design_count(entry: Entry, settings: DesignSettings, source: Source) -> int:
    if not isinstance(source, FromStage):
        if settings.size is None:
            raise InputError("Say how many pillars a design has, width first, as in 'size: [600, 600]'.")
        return getattr(source, "count", 1)
    if source.store is None:
        pictures = entry.other(source.stage)
        with pictures.at():
            return PicturesStage(pictures).count
    group = Store(entry.folder.original(source.store)).stage(source.stage)
    return group.count if group else 0


def _unsolved(optics: Optics) -> Optics:
    jones = {element: np.ones_like(values) for element, values in optics.library.jones.items()}
    return Optics(replace(optics.library, jones=jones), optics.channels, optics.fabrication)
