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
    """Lay pictures over (channel, y, x) side by side, as bytes over (y, x, colour).

    Each depth and pair of polarisations has a tile, which shows its wavelengths in their colours.
    """
    tile_shape = (*pictures.shape[1:], 3)
    tiles: dict[object, Array] = {}
    for picture, channel, weights in zip(pictures, channels, colour_weights(channels), strict=True):
        tile = tiles.setdefault((channel.depth, channel.input, channel.output), np.zeros(tile_shape, np.uint8))
        for colour in np.flatnonzero(weights):
            tile[..., colour] = np.maximum(tile[..., colour], (picture * 255).round())
    across = math.ceil(len(tiles) / math.isqrt(len(tiles)))
    blanks = [np.zeros(tile_shape, np.uint8) for _ in range(-len(tiles) % across)]
    filled = [*tiles.values(), *blanks]
    return np.vstack([np.hstack(filled[first : first + across]) for first in range(0, len(filled), across)])


def write_preview(path: Path, pictures: Array, channels: Sequence[Channel]) -> None:
    """Save the `montage` of the pictures. It is barely compressed, which is several times faster."""
    Image.fromarray(montage(pictures, channels)).save(path, compress_level=1)
