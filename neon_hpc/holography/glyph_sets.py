"""Letters and digits as 28 × 28 bitmaps: from IDX files, or drawn in fonts and bent as a hand would."""

import gzip
import math
import string
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont, ImageFont

CHARACTERS = string.digits + string.ascii_uppercase  # in the order of EMNIST's labels
SIDE = 28
DRAWN_SIDE = 2 * SIDE  # a glyph is drawn and bent at twice its size, which smooths its edges
DRAWN_PER_CHARACTER = 60
IDX_OF_BYTES = bytes([0, 0, 8])  # such a file starts so, and goes on with its number of dimensions and their sizes
MAX_IDX_BYTES = 1_000_000_000
# A glyph's use follows from its pixels' checksum, so that no copy of it, in any file, has another use.
TENTHS = {"train": range(6), "validation": range(6, 8), "test": range(8, 10)}


@dataclass(frozen=True)
class GlyphSet:
    """Many hands' versions of some characters.

    Attributes:
        images: Bytes over (glyph, y, x), upright and white on black.
        labels: Each glyph's place in `CHARACTERS`.
    """

    images: Array
    labels: Array

    def for_use(self, use: str, characters: str) -> dict[str, Array]:
        """Give, for each of the characters, those of its images that are kept for 'train', 'validation' or 'test'."""
        chosen = {}
        for character in dict.fromkeys(characters):
            images = self.images[self.labels == CHARACTERS.index(character)]
            is_for_use = np.array([zlib.crc32(image.tobytes()) % 10 in TENTHS[use] for image in images], bool)
            if not is_for_use.any():
                raise InputError(f"There are too few glyphs of '{character}': of {len(images)}, none is left to {use}.")
            chosen[character] = images[is_for_use]
        return chosen


def read_idx(name: str, stream: IO[bytes], dimensions: int) -> Array:
    """Read an array of bytes in the IDX format of MNIST and EMNIST. It is gzipped if its `name` ends in .gz."""
    header_bytes = 4 + 4 * dimensions
    try:
        file = gzip.GzipFile(fileobj=stream) if name.lower().endswith(".gz") else stream
        header = file.read(header_bytes)
        if header[:4] != IDX_OF_BYTES + bytes([dimensions]) or len(header) < header_bytes:
            raise InputError(f"{name} is not an IDX file of bytes in {dimensions} dimensions.")
        shape = np.frombuffer(header[4:], ">u4").tolist()
        size = math.prod(shape)
        if size > MAX_IDX_BYTES:
            raise InputError(f"{name} holds {size:,} bytes, and the limit is {MAX_IDX_BYTES:,}.")
        content = file.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged: {error}.") from None
    if len(content) != size:
        raise InputError(f"{name} is damaged: its header promises {size:,} bytes, and {len(content):,} follow.")
    return np.frombuffer(content, np.uint8).reshape(shape)


def lie_on_their_side(images: Array) -> bool:
    """Say whether glyphs are transposed, as EMNIST's are and MNIST's are not.

    Upright digits and capitals are, on average, taller than wide.
    """
    ink = images.sum(0, dtype=float) + 1e-9
    down, across = (np.cov(np.arange(len(profile)), aweights=profile, ddof=0) for profile in (ink.sum(1), ink.sum(0)))
    return bool(across > down)


def idx_glyphs(images: Array, labels: Array, *, transposed: bool) -> GlyphSet:
    """Put the arrays of two IDX files together, and stand `transposed` images upright."""
    if len(images) != len(labels):
        raise InputError(f"There are {len(images):,} glyphs and {len(labels):,} labels.")
    return GlyphSet(images.swapaxes(1, 2) if transposed else images, labels)


def drawn_glyphs(characters: str, fonts: Sequence[str] = ()) -> GlyphSet:
    """Draw versions of each character in these font files, or else in the font that Pillow carries."""
    from PIL import Image, ImageDraw

    faces = _font_faces(fonts)
    images = []
    labels = []
    for label in sorted(map(CHARACTERS.index, set(characters))):
        random = np.random.default_rng(label)
        for number in range(DRAWN_PER_CHARACTER):
            sheet = Image.new("L", (DRAWN_SIDE, DRAWN_SIDE))
            ImageDraw.Draw(sheet).text(
                (DRAWN_SIDE // 2, DRAWN_SIDE // 2),
                CHARACTERS[label],
                fill=255,
                font=faces[number % len(faces)],
                anchor="mm",
                stroke_width=random.uniform(0.3, 2.2),
            )
            bent = _bent(np.asarray(sheet), random)
            images.append(bent.reshape(SIDE, 2, SIDE, 2).mean((1, 3)).astype(np.uint8))
            labels.append(label)
    return GlyphSet(np.stack(images), np.array(labels))


def _font_faces(fonts: Sequence[str]) -> "Sequence[FreeTypeFont | ImageFont]":
    from PIL import ImageFont

    if not fonts:
        return [ImageFont.load_default(DRAWN_SIDE)]
    try:
        return [ImageFont.truetype(path, DRAWN_SIDE) for path in fonts]
    except OSError as error:
        raise InputError(f"One of {', '.join(fonts)} cannot be read as a font ({error}).") from None


def _bent(sheet: Array, random: np.random.Generator) -> Array:
    """Slant a drawn glyph at random, and add a smooth tremor."""
    from scipy import ndimage

    places = np.indices(sheet.shape) - DRAWN_SIDE / 2
    slanted = np.tensordot(1.05 * np.eye(2) + random.normal(0, 0.08, (2, 2)), places, 1)
    tremor = ndimage.gaussian_filter(random.standard_normal(places.shape), (0, 6, 6)) * 35
    return ndimage.map_coordinates(sheet, slanted + tremor + DRAWN_SIDE / 2, order=1)
