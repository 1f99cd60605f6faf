"""Pictures, read as people see them: turned upright, and with transparent parts white."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.text.files import digest

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 64_000_000
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".jpe", ".jp2", ".png", ".tif", ".tiff", ".webp", ".avif", ".gif", ".bmp", ".tga"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
)
# What phones and cameras save, and Pillow cannot decode.
CAMERA_SUFFIXES = (".heic", ".heif", ".hif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2")
HOW_TO_CONVERT = "HEIC, JPEG XL and raw photographs are not read: save them as JPEG or PNG."

_BITS_TAG = 258
_PHOTOMETRIC_TAG = 262
_WHITE_IS_ZERO = 0
_LARGEST_OF_12_BITS = 4095
_LARGEST_OF_16_BITS = 65535


def picture_size(path: str) -> tuple[int, int]:
    """Give the width and height that a file stores, without decoding it."""
    with _opened(path, path) as file:
        return file.size


def picture_digest(path: str) -> str:
    """Give a digest of a picture's file, and of what its header says of black and white, where that is unusual."""
    if path.lower().endswith((".tif", ".tiff")):
        with suppress(InputError), _opened(path, path) as file:  # the fault is told when the picture is decoded
            black, white = _black_and_white(file)
            if black != 0 or white not in (1, _LARGEST_OF_16_BITS):
                return f"{digest(path)}-{black}-{white}"
    return digest(path)


def read_grey(path: str) -> Array:
    """Read a picture as brightness from 0 to 1 over (y, x), top row first."""
    picture = _upright(path, path)
    return picture if isinstance(picture, np.ndarray) else np.asarray(picture.convert("L"), float) / 255


def read_colour(path: str, size: tuple[int, int] | None = None, stream: IO[bytes] | None = None) -> Array:
    """Read a picture as red, green and blue from 0 to 1 over (colour, y, x), top row first.

    Args:
        path: The file. With a `stream`, this only names the picture in messages.
        size: The width and height in pixels. The picture is scaled and cut to fill them.
        stream: The file's content, if it is not to be read from `path`.
    """
    from PIL import Image, ImageOps

    picture = _upright(path, stream or path)
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture.astype(np.float32))
    if size and size != picture.size:
        picture = ImageOps.fit(picture, size, Image.Resampling.LANCZOS)
    values = np.asarray(picture, np.float32)
    if values.ndim == 2:
        return np.stack([values.clip(0, 1)] * 3)
    return values.transpose(2, 0, 1).copy() / 255


@contextmanager
def _opened(path: str, source: str | IO[bytes]) -> Iterator["Image"]:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source) as file:
            if file.width * file.height > MAX_PIXELS:
                raise InputError(f"{path}: {file.width} × {file.height} pixels; the limit is {MAX_PIXELS:,}.")
            yield file
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        hint = f" {HOW_TO_CONVERT}" if path.lower().endswith(CAMERA_SUFFIXES) else ""
        raise InputError(f"{path}: cannot be read as a picture ({cause}).{hint}") from None


def _has_many_bits(picture: "Image") -> bool:
    return picture.mode.startswith("I") or picture.mode == "F"


def _black_and_white(file: "Image") -> tuple[int, int]:
    """Give the values that stand for black and white in a grey file of over 8 bits. Pillow sees to the other files."""
    tags = getattr(file, "tag_v2", {}) if _has_many_bits(file) else {}
    if file.mode == "F":
        largest = 1
    elif tags.get(_BITS_TAG) == (12,):
        largest = _LARGEST_OF_12_BITS
    else:
        largest = _LARGEST_OF_16_BITS
    return (largest, 0) if tags.get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO else (0, largest)


def _check_one_frame(path: str, file: "Image") -> None:
    """Refuse a stack or an animation. A thumbnail, or the further views in a phone's JPEG, do not count."""
    frames = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)
    if frames > 1:
        size = file.size
        file.seek(1)
        if file.size == size:
            raise InputError(f"{path} holds {frames} frames. Save the one that you mean in a file of its own.")
        file.seek(0)


def _upright(path: str, source: str | IO[bytes]) -> "Image | Array":
    """Give the picture in 8-bit colour or, if it is grey with more bits than that, as brightness."""
    from PIL import Image, ImageOps

    with _opened(path, source) as file:
        _check_one_frame(path, file)
        black, white = _black_and_white(file)
        picture = ImageOps.exif_transpose(file)
    if _has_many_bits(picture):
        stored = np.asarray(picture, float)
        values = (stored - black) / (white - black)
        if not 0 <= values.min() <= values.max() <= 1:
            raise InputError(f"{path}: its values lie beyond black and white. Save it with 8 or 16 bits.")
        return np.where(stored == picture.info.get("transparency", -1), 1, values)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
