"""Letters and digits as 28 × 28 bitmaps: from IDX files, or drawn in fonts and bent as a hand would."""

import gzip
import math
import string
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError

CHARACTERS = string.digits + string.ascii_uppercase  # in the order of EMNIST's labels
SIDE = 28
MAX_IDX_BYTES = 1_000_000_000
DRAWN_PER_CHARACTER = 60
# A glyph's use follows from its own pixels, so that no copy of it, in any file, has another.
TENTHS = {"train": range(6), "validation": range(6, 8), "test": range(8, 10)}


@dataclass(frozen=True)
class GlyphSet:
    """Upright, white on black, in bytes."""

    images: Array
    labels: Array

    def for_use(self, use: str, characters: str) -> dict[str, Array]:
        found = {}
        for character in dict.fromkeys(characters):
            images = self.images[self.labels == CHARACTERS.index(character)]
            found[character] = images[np.array([zlib.crc32(im.tobytes()) % 10 in TENTHS[use] for im in images], bool)]
            if not len(found[character]):
                raise InputError(f"There are too few glyphs of '{character}': of {len(images)}, none is left to {use}.")
        return found


def read_idx(name: str, stream: IO[bytes], dimensions: int) -> Array:
    try:
        file = gzip.GzipFile(fileobj=stream) if name.lower().endswith(".gz") else stream
        header = file.read(4 + 4 * dimensions)
        if header[:4] != bytes([0, 0, 8, dimensions]) or len(header) < 4 + 4 * dimensions:
            raise InputError(f"{name} is not an IDX file of bytes in {dimensions} dimensions.")
        shape = np.frombuffer(header[4:], ">u4").tolist()
        if (size := math.prod(shape)) > MAX_IDX_BYTES:
            raise InputError(f"{name} holds {size:,} bytes, and the limit is {MAX_IDX_BYTES:,}.")
        content = file.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged: {error}.") from None
    if len(content) != size:
        raise InputError(f"{name} is damaged: its header promises {size:,} bytes, and {len(content):,} follow.")
    return np.frombuffer(content, np.uint8).reshape(shape)


def lie_on_their_side(images: Array) -> bool:
    """Digits and capitals are, on average, taller than wide. EMNIST stores them transposed, and MNIST does not."""
    ink = images.sum(0, dtype=float) + 1e-9
    spreads = [np.cov(np.arange(len(profile)), aweights=profile, ddof=0) for profile in (ink.sum(1), ink.sum(0))]
    return bool(spreads[1] > spreads[0])


def idx_glyphs(images: Array, labels: Array, *, transposed: bool) -> GlyphSet:
    if len(images) != len(labels):
        raise InputError(f"There are {len(images):,} glyphs and {len(labels):,} labels.")
    return GlyphSet(images.swapaxes(1, 2) if transposed else images, labels)


def drawn_glyphs(characters: str, fonts: Sequence[str] = ()) -> GlyphSet:
    """In these font files, or else in the one that Pillow carries."""
    from PIL import Image, ImageDraw, ImageFont
    from scipy import ndimage

    try:
        faces: list[Any] = [ImageFont.truetype(path, 2 * SIDE) for path in fonts] or [ImageFont.load_default(2 * SIDE)]
    except OSError as error:
        raise InputError(f"One of {', '.join(fonts)} cannot be read as a font ({error}).") from None
    side, images, labels = 2 * SIDE, [], []
    places = np.indices((side, side)) - side / 2
    for label in sorted(map(CHARACTERS.index, set(characters))):
        random = np.random.default_rng(label)
        for number in range(DRAWN_PER_CHARACTER):
            sheet = Image.new("L", (side, side))
            style = {"font": faces[number % len(faces)], "anchor": "mm", "stroke_width": random.uniform(0.3, 2.2)}
            ImageDraw.Draw(sheet).text((SIDE, SIDE), CHARACTERS[label], 255, **style)  # type: ignore[arg-type]
            slanted = np.tensordot(1.05 * np.eye(2) + random.normal(0, 0.08, (2, 2)), places, 1)
            tremor = ndimage.gaussian_filter(random.standard_normal(places.shape), (0, 6, 6)) * 35
            bent = ndimage.map_coordinates(np.asarray(sheet), slanted + tremor + side / 2, order=1)
            images.append(bent.reshape(SIDE, 2, SIDE, 2).mean((1, 3)).astype(np.uint8))
            labels.append(label)
    return GlyphSet(np.stack(images), np.array(labels))
