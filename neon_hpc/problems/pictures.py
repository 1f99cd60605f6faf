"""Pictures, read as people see them."""

import warnings

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError

MAX_PIXELS = 64_000_000


def read_grey(path: str) -> Array:
    """Brightness from 0 to 1, top row first. Transparent parts are white."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise InputError(f"{path}: {file.width} × {file.height} pixels; the limit is {MAX_PIXELS:,}.")
            picture = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a picture ({error}).") from None
    if picture.mode.startswith("I") or picture.mode == "F":
        values = np.asarray(picture, float) / (1 if picture.mode == "F" else 65535)
        if not 0 <= values.min() <= values.max() <= 1:
            raise InputError(f"{path}: its values lie beyond black and white. Save it with 8 or 16 bits.")
        return values
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return np.asarray(on_white.convert("L"), float) / 255
