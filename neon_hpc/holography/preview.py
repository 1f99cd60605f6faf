"""A design's reconstruction as one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from neon_hpc.arrays import Array
from neon_hpc.holography.channels import Channel
from neon_hpc.holography.targets import colour_weights


def montage(pictures: Array, channels: Sequence[Channel]) -> Array:
    """Bytes over (y, x, colour), with a tile for each depth and pair of polarisations, in its wavelengths' colours."""
    tiles: dict[object, Array] = {}
    for picture, channel, weights in zip(pictures, channels, colour_weights(channels), strict=True):
        tile = tiles.setdefault((channel.depth, channel.input, channel.output), np.zeros((*picture.shape, 3), np.uint8))
        for colour in np.flatnonzero(weights):
            tile[..., colour] = np.maximum(tile[..., colour], (picture * 255).round())
    across = math.ceil(len(tiles) / math.isqrt(len(tiles)))
    padded = [*tiles.values(), *[0 * tile] * (-len(tiles) % across)]
    return np.vstack([np.hstack(padded[first : first + across]) for first in range(0, len(padded), across)])


def write_preview(path: Path, pictures: Array, channels: Sequence[Channel]) -> None:
    Image.fromarray(montage(pictures, channels)).save(path, compress_level=1)
