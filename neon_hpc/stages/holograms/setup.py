"""What training and design stages share: their optics, their targets and their objective."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, ChannelProduct, check_channels
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.objectives import Function, ObjectiveSettings, Paper
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.perceptual import HUB_MODELS
from neon_hpc.holography.targets import Targets
from neon_hpc.problems.files import Folder, digest
from neon_hpc.stages import user_code
from neon_hpc.stages.downloads import hub_weights
from neon_hpc.stages.holograms.libraries import read_library
from neon_hpc.stages.holograms.target_settings import Size, Source
from neon_hpc.stages.python_evaluator import make_importable
from neon_hpc.stages.python_model import locate_function
from neon_hpc.stages.settings import Input
from neon_hpc.stages.stage import Place
from neon_hpc.store.group import Group

VERSION = 1  # raised when the same settings give other designs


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

    def optics(self, inputs: Mapping[str, Group], at: Place, trained_for: Optics | None = None) -> Optics:
        """What is left out is as the designer was trained."""
        with at("library"):
            library = (
                trained_for.library if trained_for and "library" not in inputs else read_library(inputs["library"])
            )
        with at():
            if not trained_for:
                return Optics(library, self.listed_channels(), self.fabrication)
            optics = Optics(
                library, self.listed_channels() or trained_for.channels, self.fabrication or trained_for.fabrication
            )
            if difference := trained_for.difference_from(optics):
                raise InputError(f"The designer was trained for other optics: {difference}.", ("designer",))
            return optics


@dataclass(frozen=True)
class BoundTargets:
    """A source with all that building it needs. It is small, and travels to the workers."""

    source: Source
    size: Size
    use: str
    stored: Path | None

    def build(self, optics: Optics) -> Targets:
        return self.source.build(optics, self.size, self.use, self.stored)

    def checked(self, optics: Optics) -> "BoundTargets":
        """Downloaded, and built once where an error can name its place."""
        bound = replace(self, source=self.source.fetched())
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
        self.digests = {file: digest(file) for file in self.files}

    def identity(self) -> dict[str, Any]:
        return asdict(self.settings) | ({"perceptual": None, "files": [*self.digests.values()]} if self.files else {})

    def fetched(self) -> ObjectiveSettings:
        if isinstance(self.settings, Paper) and self.settings.perceptual in HUB_MODELS:
            return replace(self.settings, perceptual=hub_weights(HUB_MODELS[self.settings.perceptual]))
        return self.settings

    def enter_worker(self) -> None:
        if isinstance(self.settings, Function):
            make_importable(self._roots, set(self.files))
