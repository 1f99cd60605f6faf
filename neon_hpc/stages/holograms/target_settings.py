"""What a campaign file can name as targets. Each kind is a dataclass that builds its `Targets` in a worker."""

import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, RunError
from neon_hpc.holography.channels import Polarisation, ellipse
from neon_hpc.holography.glyph_sets import CHARACTERS, GlyphSet, drawn_glyphs, idx_glyphs, lie_on_their_side, read_idx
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
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.holograms.downloads import ARCHIVES
from neon_hpc.stages.pictures.folder import MAX_PICTURES
from neon_hpc.stages.pictures.stage import StoredPictures
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.text.files import Folder, stamp
from neon_hpc.text.pictures import picture_digest, read_colour

Size = tuple[int, int]
PATH_KEYS = ("source", "fonts", "files")
_EMNIST = "gzip/emnist-balanced-train-{}-ubyte.gz"


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    def located(self, folder: Folder) -> Self:
        """With paths that lead somewhere from anywhere."""
        return self

    def paths(self) -> list[str]:
        return []

    def fetched(self) -> Self:
        """Once whatever it names has been downloaded."""
        return self

    def check(self, optics: Optics, size: Size, use: str) -> None:
        """Refuse, before anything has run, what `build` would refuse."""
        self.build(optics, size, use, None)

    def identity(self) -> dict[str, Any]:
        """Files count by their content. The first members are the same whatever their number."""
        return identity_of(self, leave_out=("count", *PATH_KEYS)) | {"files": list(map(picture_digest, self.paths()))}

    @abstractmethod
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        """`stored` is the group of a stage that it names."""


@dataclass(frozen=True, kw_only=True)
class FromStage(Source):
    kind: Literal["pictures"] = "pictures"
    stage: str
    store: str | None = None
    allow_failed: bool = False
    srgb: bool = False

    def identity(self) -> dict[str, Any]:
        return identity_of(self, leave_out=("stage", "store", "allow_failed"))

    def check(self, optics: Optics, size: Size, use: str) -> None:
        """Any optics can show a photograph."""

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        assert stored
        if not len(numbers := np.flatnonzero(Group(stored).status() == DONE)):
            raise InputError(f"None of the pictures of '{self.stage}' could be read.")
        return Photographs(optics.channels, len(numbers), StoredPictures(stored, numbers), self.srgb)


@dataclass(frozen=True, kw_only=True)
class Generated(Source):
    count: int

    def __post_init__(self) -> None:
        check_whole(self, "count", 1, MAX_PICTURES)


@dataclass(frozen=True, kw_only=True)
class FromScenes(Generated):
    kind: Literal["scenes"]

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        return Scenes(optics.channels, self.count, use)


@dataclass(frozen=True, kw_only=True)
class WithGlyphs(Generated):
    """`source` is 'fonts', 'emnist', or IDX files: their folder, or the file of the images."""

    source: str = "fonts"
    fonts: list[str] = field(default_factory=list)
    transposed: bool | None = None  # None leaves it to the glyphs' own proportions

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fonts and self.source != "fonts":
            raise InputError(f"These glyphs come from {self.source}, so no font is used. Remove one.", ("fonts",))

    def located(self, folder: Folder) -> Self:
        source = self.source if self.source in ("fonts", "emnist") else folder.locate(self.source)
        located = replace(self, source=source, fonts=list(map(folder.locate, self.fonts)))
        if self.transposed is not None:
            return located
        return replace(located, transposed=source in ("fonts", "emnist") or lie_on_their_side(located._arrays()[0]))

    def fetched(self) -> Self:
        return replace(self, source=str(ARCHIVES["emnist"].fetch())) if self.source == "emnist" else self

    def check(self, optics: Optics, size: Size, use: str) -> None:
        """Drawn glyphs stand in for EMNIST's, which are downloaded only when a run needs them."""
        source = replace(self, source="fonts") if self.source == "emnist" else self
        source.build(optics, size, use, None)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"emnist": self.source == "emnist"}

    def paths(self) -> list[str]:
        if self.source in ("fonts", "emnist") or self.source.endswith(".zip"):
            return [self.source] * self.source.endswith(".zip") + self.fonts
        stamp(images := Path(self.source))
        if images.is_dir():
            found = sorted(name for name in os.listdir(images) if "idx3" in name and not name.startswith("."))
            if len(found) != 1:
                raise InputError(f"{images} holds {len(found)} files of images (…idx3-ubyte). Name one.", ("source",))
            images /= found[0]
        return [str(images), str(images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1")))]

    def glyphs(self, characters: str) -> GlyphSet:
        if self.source == "fonts":
            return drawn_glyphs(characters, self.fonts)
        images, labels = self._arrays()
        return idx_glyphs(
            images, labels, transposed=lie_on_their_side(images) if self.transposed is None else self.transposed
        )

    def _arrays(self) -> list[Array]:
        """Give the images and the labels, as the IDX files hold them."""
        arrays = []
        if self.source.endswith(".zip"):
            try:
                with zipfile.ZipFile(self.source) as archive:
                    for name, dimensions in ((_EMNIST.format("images-idx3"), 3), (_EMNIST.format("labels-idx1"), 1)):
                        arrays.append(read_idx(name, archive.open(name), dimensions))
            except (OSError, KeyError, zipfile.BadZipFile) as error:
                raise RunError(f"{self.source} is not EMNIST's archive, or not on every node ({error}).") from None
        else:
            for path, dimensions in zip(self.paths(), (3, 1), strict=True):
                stamp(path)
                with open(path, "rb") as stream:
                    arrays.append(read_idx(path, stream, dimensions))
        return arrays


@dataclass(frozen=True, kw_only=True)
class FromGlyphs(WithGlyphs):
    kind: Literal["glyphs"]
    characters: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [character for character in self.characters or "" if character not in CHARACTERS]:
            raise InputError(f"Glyphs are digits and capitals; got '{unknown[0]}'.", ("characters",))

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        characters = self.characters or default_characters(optics.channels)
        return Glyphs(optics.channels, self.count, self.glyphs(characters), characters, use)


@dataclass(frozen=True, kw_only=True)
class FromDials(WithGlyphs):
    kind: Literal["dials"]
    dials: list[Dial]

    @property
    def region_count(self) -> int:
        return sum(len(dial.ring) + len(dial.centre) for dial in self.dials)

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        _check_depths(self.dials, "dials", optics)
        return Dials(optics.channels, self.count, self.glyphs(CHARACTERS), self.dials, use)


@dataclass(frozen=True, kw_only=True)
class FromFiles(Source):
    kind: Literal["files"]
    files: list[str]
    srgb: bool = False

    def located(self, folder: Folder) -> Self:
        return replace(self, files=list(map(folder.locate, self.files)))

    def paths(self) -> list[str]:
        return self.files

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        return OnePerChannel(optics.channels, [_colours(file, size, self.srgb) for file in self.files])


@dataclass(frozen=True, kw_only=True)
class PolarisedPicture:
    """Black where it gives no light."""

    file: str
    polarisation: Polarisation
    depth: float

    def __post_init__(self) -> None:
        ellipse(self.polarisation)


@dataclass(frozen=True, kw_only=True)
class FromPolarised(Source):
    kind: Literal["polarised"]
    pictures: list[PolarisedPicture]
    srgb: bool = False

    @property
    def region_count(self) -> int:
        return len(self.pictures)

    def paths(self) -> list[str]:
        return [picture.file for picture in self.pictures]

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"pictures": [identity_of(picture, ["file"]) for picture in self.pictures]}

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        _check_depths(self.pictures, "pictures", optics)
        regions = [
            PolarisedRegion(torch.tensor(_colours(p.file, size, self.srgb)), p.polarisation, p.depth)
            for p in self.pictures
        ]
        return GivenRegions(optics.channels, regions)


@dataclass(frozen=True, kw_only=True)
class FromFoci(Source):
    kind: Literal["foci"]
    foci: list[Spot] = field(default_factory=lambda: [Spot()])

    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        return Foci(optics, self.foci, (size[1], size[0]))


TargetSettings = FromStage | FromScenes | FromGlyphs | FromDials | FromFiles | FromPolarised | FromFoci


def _colours(path: str, size: Size, srgb: bool) -> Any:
    return linear_from_srgb(read_colour(path, size)) if srgb else read_colour(path, size)


def _check_depths(items: Sequence[Dial | PolarisedPicture], key: str, optics: Optics) -> None:
    if not items:
        raise InputError("List at least one.", (key,))
    for number, item in enumerate(items):
        try:
            check_depth(item.depth, optics.channels)
        except InputError as error:
            raise error.under(key, number) from None
