"""What a campaign file can name as targets. Each kind is a dataclass that builds its `Targets` in a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Polarisation, ellipse
from neon_hpc.holography.glyph_sets import CHARACTERS
from neon_hpc.holography.glyph_targets import Dial, Dials, Glyphs, default_characters
from neon_hpc.holography.lenses import Foci, Spot
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import check_depth
from neon_hpc.holography.targets import (
    GivenRegions,
    OnePerChannel,
    Photographs,
    PolarisedRegion,
    Scenes,
    Targets,
    linear_from_srgb,
)
from neon_hpc.identity import identity_of
from neon_hpc.stages.holograms.glyph_sources import WithGlyphs
from neon_hpc.stages.holograms.sources import Generated, Size, Source
from neon_hpc.stages.pictures.stage import StoredPictures
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.text.files import Folder
from neon_hpc.text.pictures import read_colour


@dataclass(frozen=True, kw_only=True)
class FromStage(Source):
    """The colour pictures of a `pictures` stage.

    Attributes:
        stage: Its name.
        store: The path of another campaign's store that holds it.
        allow_failed: Whether it may be used although some of its pictures could not be read.
        srgb: Whether the pictures' values are sRGB, and are to be turned into intensities.
    """

    kind: Literal["pictures"] = "pictures"
    stage: str
    store: str | None = None
    allow_failed: bool = False
    srgb: bool = False

    @override
    def identity(self) -> dict[str, object]:
        return identity_of(self, leave_out=("stage", "store", "allow_failed"))

    @override
    def check(self, optics: Optics, size: Size, use: str) -> None:
        """Refuse nothing, as any optics can show a photograph."""

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        assert stored
        numbers = np.flatnonzero(Group(stored).status() == DONE)
        if not len(numbers):
            raise InputError(f"None of the pictures of '{self.stage}' could be read.")
        return Photographs(optics.channels, len(numbers), StoredPictures(stored, numbers), self.srgb)


@dataclass(frozen=True, kw_only=True)
class FromScenes(Generated):
    """Generated pictures with the statistics of photographs."""

    kind: Literal["scenes"]

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        return Scenes(optics.channels, self.count, use)


@dataclass(frozen=True, kw_only=True)
class FromGlyphs(WithGlyphs):
    """A letter or digit for each channel, each time in another hand.

    Attributes:
        characters: One digit or capital for each channel. By default the depths have letters and digits in turn.
    """

    kind: Literal["glyphs"]
    characters: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [character for character in self.characters or "" if character not in CHARACTERS]:
            raise InputError(f"Glyphs are digits and capitals; got '{unknown[0]}'.", ("characters",))

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        characters = self.characters or default_characters(optics.channels)
        return Glyphs(optics.channels, self.count, self.glyphs(characters), characters, use)


@dataclass(frozen=True, kw_only=True)
class FromDials(WithGlyphs):
    """Rings of coloured glyphs around white stars, whose parts shine in different polarisations."""

    kind: Literal["dials"]
    dials: list[Dial]

    @property
    def region_count(self) -> int:
        """The number of regions that are scored: one for each polarisation of each ring and star."""
        return sum(len(dial.ring) + len(dial.centre) for dial in self.dials)

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        _check_depths(self.dials, "dials", optics)
        return Dials(optics.channels, self.count, self.glyphs(CHARACTERS), self.dials, use)


@dataclass(frozen=True, kw_only=True)
class FromFiles(Source):
    """One target, from a picture for each channel.

    Attributes:
        files: The pictures, in the order of the channels. They are shown in grey.
        srgb: Whether their values are sRGB, and are to be turned into intensities.
    """

    kind: Literal["files"]
    files: list[str]
    srgb: bool = False

    @override
    def located(self, folder: Folder) -> Self:
        return replace(self, files=list(map(folder.locate, self.files)))

    @override
    def paths(self) -> list[str]:
        return self.files

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        return OnePerChannel(optics.channels, [_colours(file, size, self.srgb) for file in self.files])


@dataclass(frozen=True, kw_only=True)
class PolarisedPicture:
    """A colour picture that shines in one polarisation.

    Attributes:
        file: The picture, which is black where it gives no light.
        polarisation: H, V, D, A, L, R, or the angles of an ellipse.
        depth: Where it is seen, in µm.
    """

    file: str
    polarisation: Polarisation
    depth: float

    def __post_init__(self) -> None:
        ellipse(self.polarisation)  # refuses an unknown name


@dataclass(frozen=True, kw_only=True)
class FromPolarised(Source):
    """One target, from pictures that each have a polarisation and a depth.

    Attributes:
        pictures: The pictures. Those at one depth are seen together.
        srgb: Whether their values are sRGB, and are to be turned into intensities.
    """

    kind: Literal["polarised"]
    pictures: list[PolarisedPicture]
    srgb: bool = False

    @property
    def region_count(self) -> int:
        """The number of regions that are scored: one for each picture."""
        return len(self.pictures)

    @override
    def paths(self) -> list[str]:
        return [picture.file for picture in self.pictures]

    @override
    def identity(self) -> dict[str, object]:
        return super().identity() | {"pictures": [identity_of(picture, ["file"]) for picture in self.pictures]}

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        _check_depths(self.pictures, "pictures", optics)
        regions = []
        for picture in self.pictures:
            colours = torch.tensor(_colours(picture.file, size, self.srgb))
            regions.append(PolarisedRegion(colours, picture.polarisation, picture.depth))
        return GivenRegions(optics.channels, regions)


@dataclass(frozen=True, kw_only=True)
class FromFoci(Source):
    """The target of a lens. By default it has one focus on its axis, for every channel."""

    kind: Literal["foci"]
    foci: list[Spot] = field(default_factory=lambda: [Spot()])

    @override
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        columns, rows = size
        return Foci(optics, self.foci, (rows, columns))


TargetSettings = FromStage | FromScenes | FromGlyphs | FromDials | FromFiles | FromPolarised | FromFoci


def _colours(path: str, size: Size, srgb: bool) -> Array:
    colours = read_colour(path, size)
    return linear_from_srgb(colours) if srgb else colours


def _check_depths(items: Sequence[Dial | PolarisedPicture], key: str, optics: Optics) -> None:
    if not items:
        raise InputError("List at least one.", (key,))
    for number, item in enumerate(items):
        try:
            check_depth(item.depth, optics.channels)
        except InputError as error:
            raise error.under(key, number) from None
