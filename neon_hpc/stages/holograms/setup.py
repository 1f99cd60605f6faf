"""What training and design stages share: their optics, their targets and their objective."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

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
from neon_hpc.stages.holograms.sources import Size, Source
from neon_hpc.stages.holograms.target_settings import FromStage
from neon_hpc.stages.sweep.python import user_code
from neon_hpc.stages.sweep.python.function import locate_function
from neon_hpc.stages.sweep.python.importing import UserModules
from neon_hpc.text.files import Folder, digest, stamp

VERSION = 2  # raised when the same settings give other designs


@dataclass(frozen=True, kw_only=True)
class DesignerFile:
    """A trained designer that is named by its safetensors `file`."""

    file: str


@dataclass(frozen=True, kw_only=True)
class OpticsSettings:
    """The settings that name a stage's optics. A design that has a designer may leave them out.

    Attributes:
        library: The stage that holds the pillars.
        channels: The wavelengths, depths and polarisations of the pictures.
        fabrication: What the fab can make.
    """

    library: str | Input | None = None
    channels: ChannelProduct | list[ChannelProduct] | None = None
    fabrication: Fabrication | None = None

    def listed_channels(self) -> list[Channel]:
        """Give every channel that the settings name, in their order."""
        products = [self.channels] if isinstance(self.channels, ChannelProduct) else self.channels or []
        return [channel for product in products for channel in product.channels()]

    def check_complete(self) -> None:
        """Refuse settings that do not name whole optics by themselves."""
        for key in ("library", "channels"):
            if getattr(self, key) is None:
                raise InputError(f"The key '{key}' is missing.")
        try:
            check_channels(self.listed_channels())
        except InputError as error:
            raise error.under("channels") from None


def source_of(entry: Entry, key: str, given: str | Source, inputs: dict[str, Input]) -> Source:
    """Give the targets that a setting names, and add their stage, if they come from one, to `inputs`."""
    try:
        source = FromStage(stage=given) if isinstance(given, str) else given.located(entry.folder)
        source.identity()  # reads its files, so that a missing one is refused under this key
    except InputError as error:
        raise error.under(key) from None
    if isinstance(source, FromStage):
        named = Input(stage=source.stage, store=source.store, allow_failed=source.allow_failed)
        inputs[key] = entry.input(key, named, "pictures")
    return source


@dataclass(frozen=True)
class BoundTargets:
    """A source with the arguments of its `build`. It is small, and travels to the workers."""

    source: Source
    size: Size
    use: str
    stored: Path | None

    def build(self, optics: Optics) -> Targets:
        """Make the targets for these optics."""
        return self.source.build(optics, self.size, self.use, self.stored)

    def fetched(self, optics: Optics) -> "BoundTargets":
        """Download what the source names, and build that once here, where an error can name its place."""
        bound = replace(self, source=self.source.fetched())
        if bound != self or self.stored:
            bound.build(optics)
        return bound


class BoundObjective:
    """An objective's settings, with the files that it reads.

    Args:
        settings: The objective as the campaign file names it.
        folder: Where its relative paths and modules start.

    Attributes:
        files: The modules of a user's function, or the weights of a perceptual loss.
        digests: The digest of each of them.
    """

    def __init__(self, settings: ObjectiveSettings, folder: Folder) -> None:
        self.files: list[str] = []
        if isinstance(settings, Function):
            self.files = locate_function(settings.function, folder).files
        elif isinstance(settings, Paper) and settings.perceptual not in (*HUB_MODELS, "none"):
            settings = replace(settings, perceptual=folder.locate(settings.perceptual))
            self.files = [settings.perceptual]
            stamp(settings.perceptual)
            Perceptual(settings.perceptual)  # a file of other weights is refused before anything runs
        self.settings = settings
        self.digests = {file: digest(file) for file in self.files}
        self._roots = user_code.local_roots(folder)
        self._modules = UserModules(self._roots, self.files)

    def identity(self) -> dict[str, object]:
        """Give the settings as plain data, in which a file counts by its content."""
        if not self.files:
            return identity_of(self.settings)
        return identity_of(self.settings, leave_out=["perceptual"]) | {"files": [*self.digests.values()]}

    def fetched(self) -> ObjectiveSettings:
        """Download the weights that it names, and give the settings with their path."""
        if isinstance(self.settings, Paper) and self.settings.perceptual in HUB_MODELS:
            return replace(self.settings, perceptual=hub_weights(HUB_MODELS[self.settings.perceptual]))
        return self.settings

    @property
    def is_users_function(self) -> bool:
        """Whether a task with this objective `runs_user_code`."""
        return isinstance(self.settings, Function)

    def in_effect(self) -> AbstractContextManager[object]:
        """Give the context in which a user's function can be imported and run, for a task's `in_effect`."""
        return self._modules.in_effect() if self.is_users_function else nullcontext()

    def enter_worker(self) -> None:
        """Move to the campaign's folder, if a user's function is to run there. It is called inside `in_effect`."""
        if self.is_users_function:
            self._modules.move_to(self._roots[0])
