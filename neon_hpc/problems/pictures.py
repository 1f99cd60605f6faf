"""Pictures, read as people see them: turned upright, and with transparent parts white."""

import warnings
from typing import IO, TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 64_000_000
SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".pgm", ".ppm", ".tif", ".tiff", ".webp", ".avif")


def read_grey(path: str) -> Array:
    """Brightness from 0 to 1, top row first."""
    picture = _upright(path, path)
    return picture if isinstance(picture, np.ndarray) else np.asarray(picture.convert("L"), float) / 255


def read_colour(path: str, size: tuple[int, int] | None = None, stream: IO[bytes] | None = None) -> Array:
    """Red, green and blue from 0 to 1, as (colour, y, x). The picture is scaled and cut to fill `size`, width first."""
    from PIL import Image, ImageOps

    picture = _upright(path, stream or path)
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture.astype(np.float32))
    if size and size != picture.size:
        picture = ImageOps.fit(picture, size, Image.Resampling.LANCZOS)
    values = np.asarray(picture, np.float32)
    return np.stack([values.clip(0, 1)] * 3) if values.ndim == 2 else values.transpose(2, 0, 1).copy() / 255


def _upright(path: str, source: str | IO[bytes]) -> "Image | Array":
    """In 8-bit colour or, if it is grey with more bits than that, as brightness."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source) as file:
            if file.width * file.height > MAX_PIXELS:
                raise InputError(f"{path}: {file.width} × {file.height} pixels; the limit is {MAX_PIXELS:,}.")
            picture = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a picture ({getattr(error, 'strerror', 0) or error}).") from None
    if picture.mode.startswith("I") or picture.mode == "F":
        stored = np.asarray(picture, float)
        values = stored / (1 if picture.mode == "F" else 65535)
        if not 0 <= values.min() <= values.max() <= 1:
            raise InputError(f"{path}: its values lie beyond black and white. Save it with 8 or 16 bits.")
        return np.where(stored == picture.info.get("transparency", -1), 1, values)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
