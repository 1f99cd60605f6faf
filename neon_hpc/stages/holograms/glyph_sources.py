"""Where the glyphs of generated targets come from: fonts, EMNIST, or a user's IDX files."""

import os
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, RunError
from neon_hpc.holography.glyph_sets import GlyphSet, drawn_glyphs, idx_glyphs, lie_on_their_side, read_idx
from neon_hpc.holography.optics import Optics
from neon_hpc.stages.holograms.downloads import ARCHIVES, Download
from neon_hpc.stages.holograms.sources import Generated, Size
from neon_hpc.text.files import Folder, stamp

FONTS = "fonts"
EMNIST = "emnist"
EMNIST_IMAGES = "gzip/emnist-balanced-train-images-idx3-ubyte.gz"
EMNIST_LABELS = "gzip/emnist-balanced-train-labels-idx1-ubyte.gz"


@dataclass(frozen=True, kw_only=True)
class WithGlyphs(Generated):
    """Targets that are put together from letters and digits.

    Attributes:
        source: 'fonts', 'emnist', or IDX files: their folder, or the file of the images.
        fonts: The font files to draw in. By default it is the font that Pillow carries.
        transposed: Whether the IDX files hold their glyphs on their side. None leaves it to the glyphs' proportions.
    """

    source: str = FONTS
    fonts: list[str] = field(default_factory=list)
    transposed: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fonts and self.source != FONTS:
            raise InputError(f"These glyphs come from {self.source}, so no font is used. Remove one.", ("fonts",))

    @override
    def located(self, folder: Folder) -> Self:
        is_named = self.source in (FONTS, EMNIST)
        source = self.source if is_named else folder.locate(self.source)
        located = replace(self, source=source, fonts=list(map(folder.locate, self.fonts)))
        if self.transposed is not None:
            return located
        # It is settled here, as it is a part of the identity.
        return replace(located, transposed=is_named or lie_on_their_side(located._images_and_labels()[0]))

    def downloads(self) -> list[Download]:
        """List what `fetched` would download."""
        return [ARCHIVES[EMNIST]] if self.source == EMNIST else []

    @override
    def fetched(self) -> Self:
        return replace(self, source=str(ARCHIVES[EMNIST].fetch())) if self.source == EMNIST else self

    @override
    def check(self, optics: Optics, size: Size, use: str) -> None:
        # Drawn glyphs stand in for EMNIST's, which are downloaded only when a run needs them.
        source = replace(self, source=FONTS) if self.source == EMNIST else self
        source.build(optics, size, use, None)

    @override
    def identity(self) -> dict[str, object]:
        return super().identity() | {"emnist": self.source == EMNIST}

    @override
    def paths(self) -> list[str]:
        if self.source in (FONTS, EMNIST):
            return list(self.fonts)
        if self.source.endswith(".zip"):
            return [self.source]
        return list(_idx_files(Path(self.source)))

    def glyphs(self, characters: str) -> GlyphSet:
        """Give upright glyphs, among which are those of these characters."""
        if self.source == FONTS:
            return drawn_glyphs(characters, self.fonts)
        images, labels = self._images_and_labels()
        transposed = lie_on_their_side(images) if self.transposed is None else self.transposed
        return idx_glyphs(images, labels, transposed=transposed)

    def _images_and_labels(self) -> tuple[Array, Array]:
        if self.source.endswith(".zip"):
            return _read_emnist(self.source)
        images, labels = _idx_files(Path(self.source))
        return _read_idx_file(images, dimensions=3), _read_idx_file(labels, dimensions=1)


def _idx_files(source: Path) -> tuple[str, str]:
    """Find the files of the images and of their labels, from the first of them or from their folder."""
    stamp(source)  # refuses a missing one in the usual words
    images = source
    if source.is_dir():
        names = [name for name in os.listdir(source) if "idx3" in name and not name.startswith(".")]
        if len(names) != 1:
            raise InputError(f"{source} holds {len(names)} files of images (…idx3-ubyte). Name one.", ("source",))
        images = source / names[0]
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    return str(images), str(labels)


def _read_idx_file(path: str, dimensions: int) -> Array:
    stamp(path)
    with open(path, "rb") as stream:
        return read_idx(path, stream, dimensions)


def _read_emnist(path: str) -> tuple[Array, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            images = read_idx(EMNIST_IMAGES, archive.open(EMNIST_IMAGES), dimensions=3)
            labels = read_idx(EMNIST_LABELS, archive.open(EMNIST_LABELS), dimensions=1)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise RunError(f"{path} is not EMNIST's archive, or not on every node ({error}).") from None
    return images, labels
