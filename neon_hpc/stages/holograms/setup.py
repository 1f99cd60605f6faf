"""What training and design stages share: their optics, their targets and their objective."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, ChannelProduct, check_channels
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.objectives import Function, ObjectiveSettings, Paper
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.perceptual import HUB_MODELS, Perceptual
from neon_hpc.holography.targets import Targets
from neon_hpc.identity import identity_of
from neon_hpc.stages.base import Input
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.downloads import hub_weights
from neon_hpc.stages.holograms.libraries import read_library
from neon_hpc.stages.holograms.target_settings import FromStage, Size, Source
from neon_hpc.stages.problem_files import files_of_other_store
from neon_hpc.stages.sweep.python import user_code
from neon_hpc.stages.sweep.python.function import locate_function
from neon_hpc.stages.sweep.python.importing import UserModules
from neon_hpc.store.group import Group
from neon_hpc.text.files import Folder, digest, stamp

VERSION = 2  # raised when the same settings give other designs


@dataclass(frozen=True, kw_only=True)
class OpticsSettings:
    library: str | Input | None = None
    channels: ChannelProduct | list[ChannelProduct] | None = None
    fabrication: Fabrication | None = None

    def listed_channels(self) -> list[Channel]:
        products = [self.channels] if isinstance(self.channels, ChannelProduct) else self.channels or []
        return [channel for product in products for channel in product.channels()]

    def check_complete(self) -> None:
        for key in ("library", "channels"):
            if getattr(self, key) is None:
                raise InputError(f"The key '{key}' is missing.")
        try:
            check_channels(self.listed_channels())
        except InputError as error:
            raise error.under("channels") from None

    def optics(self, library: Group | None, entry: Entry, trained_for: Optics | None = None) -> Optics:
        """Give the optics that these settings name. What they leave out is as the designer was trained."""
        folder = entry.folder
        with entry.at("library"):
            if library:
                if isinstance(self.library, Input) and self.library.store and "file" in _medium_above(library):
                    folder = replace(folder, copies=files_of_other_store(library, folder))
                pillars = read_library(library, folder)
            else:
                assert trained_for
                pillars = trained_for.library
        with entry.at():
            if not trained_for:
                return Optics(pillars, self.listed_channels(), self.fabrication)
            channels = self.listed_channels() or trained_for.channels
            return Optics(pillars, channels, self.fabrication or trained_for.fabrication)


def _medium_above(library: Group) -> dict[str, Any]:
    above = library.attributes.get("problem", {}).get("above")
    return above if isinstance(above, dict) else {}


@dataclass(frozen=True)
class BoundTargets:
    """A source with all that building it needs. It is small, and travels to the workers."""

    source: Source
    size: Size
    use: str
    stored: Path | None

    def build(self, optics: Optics) -> Targets:
        return self.source.build(optics, self.size, self.use, self.stored)

    def fetched(self, optics: Optics) -> "BoundTargets":
        """Download what the source names, and build that once here, where an error can name its place."""
        bound = replace(self, source=self.source.fetched())
        if bound != self or self.stored:
            bound.build(optics)
        return bound


@dataclass
class BoundObjective:
    """An objective's settings, with the files that it reads."""

    settings: ObjectiveSettings
    folder: Folder
    files: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.files, self._roots = [], user_code.local_roots(self.folder)
        if isinstance(self.settings, Function):
            self.files = locate_function(self.settings.function, self.folder)[0]
        elif isinstance(self.settings, Paper) and self.settings.perceptual not in (*HUB_MODELS, "none"):
            self.settings = replace(self.settings, perceptual=self.folder.locate(self.settings.perceptual))
            self.files = [self.settings.perceptual]
            stamp(self.settings.perceptual)
            Perceptual(self.settings.perceptual)  # a file of other weights is refused before anything runs
        self._modules = UserModules(self._roots, self.files)
        self.digests = {file: digest(file) for file in self.files}

    def identity(self) -> dict[str, Any]:
        if not self.files:
            return identity_of(self.settings)
        return identity_of(self.settings, leave_out=["perceptual"]) | {"files": [*self.digests.values()]}

    def fetched(self) -> ObjectiveSettings:
        if isinstance(self.settings, Paper) and self.settings.perceptual in HUB_MODELS:
            return replace(self.settings, perceptual=hub_weights(HUB_MODELS[self.settings.perceptual]))
        return self.settings

    @property
    def is_users_function(self) -> bool:
        """Whether a task with this objective `runs_user_code`."""
        return isinstance(self.settings, Function)

    def in_effect(self) -> AbstractContextManager[object]:
        """Give what a task's `in_effect` must."""
        return self._modules.in_effect() if self.is_users_function else nullcontext()

    def enter_worker(self) -> None:
        """Make a user's function importable. It is called inside `in_effect`."""
        if self.is_users_function:
            self._modules.move_to(self._roots[0])


def source_of(entry: Entry, key: str, given: str | Source, inputs: dict[str, Input]) -> Source:
    """Give the targets that a setting names, and add their stage, if they come from one, to `inputs`."""
    try:
        source = FromStage(stage=given) if isinstance(given, str) else given.located(entry.folder)
        source.identity()
    except InputError as error:
        raise error.under(key) from None
    if isinstance(source, FromStage):
        named = Input(stage=source.stage, store=source.store, allow_failed=source.allow_failed)
        inputs[key] = entry.input(key, named, "pictures")
    return source
