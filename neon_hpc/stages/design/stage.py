"""`kind: design`: targets in; sizes, reconstructions and scores out. Each case is one design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.coupling.patches import cost_of_patches, pillar_problem
from neon_hpc.holography.masks import check_footprint
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.scored_design import why_library_alone
from neon_hpc.holography.scoring_terms import LIBRARY, LIBRARY_ALONE, MOST_PATCHES, USUAL_PATCHES
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_whole
from neon_hpc.solvers.metasurface.kind import MetasurfaceSolver
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.design.mask_files import CHANNELS_USED, mask_attributes, update_masks
from neon_hpc.stages.design.task import DesignTask
from neon_hpc.stages.design.variables import COORDINATE_UNITS, channel_labels, design_axes, design_variables
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.designing import Designing, DesigningSettings
from neon_hpc.stages.holograms.downloads import Download
from neon_hpc.stages.holograms.needs import downloads_for
from neon_hpc.stages.holograms.sources import Source
from neon_hpc.stages.holograms.target_settings import FromStage
from neon_hpc.stages.pictures.stage import PicturesStage
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import FILES, Group
from neon_hpc.store.layout import DONE, Layout, Variable
from neon_hpc.store.root import Store


@dataclass(frozen=True, kw_only=True)
class DesignSettings(DesigningSettings):
    """Holograms or lenses for given targets.

    Attributes:
        coupling: The model of the coupling to design and score with: a `coupling` stage, or 'bundled'. By default it is
            the designer's, if that has one.
        patches: With no such model, so many patches of each design are solved for its scores, for each wavelength and
            incident axis. With 0, it has the library's scores alone.
        channels_used: Design each target once for each of these numbers of the first channels.
        tolerance: Whether to score each design under other noise, under a bias of its sizes, and out of focus.
        mask: The format of a mask that is written for each design.
    """

    kind: Literal["design"]
    coupling: str | Input | None = None
    patches: int = USUAL_PATCHES
    channels_used: list[int] | None = None
    tolerance: bool = True
    mask: Literal["oas", "gds", "npz"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self, "patches", 0, MOST_PATCHES)
        if self.channels_used is None:
            return
        if self.designer:
            raise InputError(f"{CHANNELS_USED} is for designs without a designer, which has its own.", (CHANNELS_USED,))
        used, channels = self.channels_used, len(self.listed_channels())
        are_different = len(set(used)) == len(used)
        if not (used and are_different and min(used) >= 1 and max(used) <= channels):
            raise InputError(f"List different numbers from 1 to {channels}.", (CHANNELS_USED,))


class DesignStage(Stage):
    """A stage with a case for each target, and for each number of `channels_used`.

    Attributes:
        settings: Its keys.
        designing: What its designs are made from.
    """

    settings_class = DesignSettings

    def __init__(self, entry: Entry) -> None:
        self.settings = settings = entry.read(DesignSettings)
        self.designing = designing = Designing(entry, settings, settings.coupling)
        count = _target_count(entry, designing.source) * len(settings.channels_used or [None])
        with entry.at("designer"):  # its file is the only one that has not been read yet
            super().__init__(entry, count, resources=settings.resources, inputs=designing.inputs, files=designing.files)

    @override
    def downloads(self) -> list[Download]:
        return downloads_for(self.settings)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings = self.settings
        optics = self.designing.checked_optics(inputs, "test")
        if settings.mask:
            with self.entry.at("mask"):
                check_footprint(optics.library.lattice)
        # Each stored picture's own digest is a part of its case.
        identity = self.designing.identity(inputs, optics)
        scored_by, identity["scores"] = self._scoring(optics)
        cases = self._cases(inputs)
        self.count = len(cases)  # pictures that could not be read have dropped out
        axes = design_axes(optics, self.designing.size(inputs), tolerance=settings.tolerance)
        prefixes = ("", LIBRARY) if identity["scores"] else (LIBRARY,)
        return Layout(
            identity,
            cases,
            variables=design_variables(self.designing.source, axes, prefixes, tolerance=settings.tolerance),
            coordinates=axes,
            units=COORDINATE_UNITS,
            attributes=mask_attributes(optics.library.lattice, optics.fabrication) | {"scored_by": scored_by},
            labels=channel_labels(optics.channels),
        )

    @override
    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        group = super().install(store, layout, retry_failed=retry_failed)
        update_masks(group, layout, self.settings.mask)
        return group

    @override
    def count_kept_files(self, layout: Layout, variables: Mapping[str, Variable]) -> int:
        masks = len(layout.cases) if self.settings.mask else 0
        return masks + super().count_kept_files(layout, variables)

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        names = layout.cases.columns["name"].values.tolist() if "targets" in inputs else []
        return DesignTask(
            job=self.designing.job(inputs, "test"),
            places={name: index for index, name in enumerate(names)},
            patches=self.settings.patches if layout.identity["scores"] else 0,
            tolerance=self.settings.tolerance,
            variables=dict(layout.variables),
            mask_suffix=self.settings.mask,
            mask_folder=store.path / self.name / FILES,
        )

    def _scoring(self, optics: Optics) -> tuple[str, object]:
        """Say in words how the scores come about, and give what they depend on: None for the library's alone.

        If they need patches, the stage's request gains their memory.
        """
        patches = self.settings.patches
        if self.settings.coupling or optics.coupling:
            return "a model of the coupling", "model"
        if cause := why_library_alone(optics, patches):
            if patches:
                self.entry.note(f"These designs have only the library's scores, which leave coupling out: {cause}.")
            return f"{LIBRARY_ALONE}: {cause}", None
        pillars = [pillar_problem(optics.library, wavelength) for wavelength in optics.wavelengths]
        memory = cost_of_patches(optics.library, optics.fabrication, optics.wavelengths).bytes
        self.request = replace(self.request, expected_memory=MetasurfaceSolver.process_bytes + memory)
        depends_on = [patches, identity_of(pillars), MetasurfaceSolver.version]
        return "the library, with the error found on patches of each design", depends_on

    def _cases(self, inputs: Mapping[str, Group]) -> Cases:
        if pictures := inputs.get("targets"):
            parameters = pictures.cases.take(np.flatnonzero(pictures.status() == DONE))
        else:
            parameters = {"design": np.arange(self.designing.source.target_count)}
        columns = {name: Column(("design",), values) for name, values in parameters.items()}
        if used := self.settings.channels_used:
            columns[CHANNELS_USED] = Column((CHANNELS_USED,), np.array(used))
        return Cases({column.dims[0]: len(column.values) for column in columns.values()}, columns)


def _target_count(entry: Entry, source: Source) -> int:
    """Count the targets, as far as that can be done before any stage has run."""
    if not isinstance(source, FromStage):
        return source.target_count
    if source.store is None:
        pictures = entry.other(source.stage)
        with pictures.at():
            return PicturesStage(pictures).count
    group = Store(entry.folder.original(source.store)).stage(source.stage)
    return group.count if group else 0
