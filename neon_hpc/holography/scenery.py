"""Generated pictures with the statistics of photographs: layers with ragged edges, shading and texture."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from neon_hpc.holography.point_response import Shape


def scenery(random: np.random.Generator, shape: Shape, channels: int, device: torch.device | str = "cpu") -> Tensor:
    """Paint a picture over (channel, y, x), between 0 and 1.

    All chance comes from `random`, so every device paints the same picture. Colours are drawn as logits, and the
    ranges below are a matter of taste. Changing one, or the order of the draws, changes every generated target.
    """

    def tensor(values: ArrayLike) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device)

    def noise(count: int, cells: float) -> Tensor:
        """Give `count` smooth random maps, with about `cells` ups and downs across the picture."""
        coarse_shape = [2 + int(cells * side / max(shape)) for side in shape]
        coarse = tensor(random.standard_normal((1, count, *coarse_shape)))
        return torch.nn.functional.interpolate(coarse, shape, mode="bicubic", align_corners=True)[0]

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    # What all layers of the picture share.
    saturation = log_uniform(0.15, 1.2)
    contrast = random.uniform(0.5, 1.5)
    tint = random.normal(-0.6, 0.6) + 0.7 * saturation * random.standard_normal(channels)
    pixels = max(shape)
    grain, raggedness = noise(2, pixels / 2) * random.uniform(0, 1) + noise(2, pixels / 5) + noise(2, pixels / 14)
    busyness = random.uniform(0, 1)
    height = torch.linspace(-1, 1, shape[0], device=device)[:, None]

    picture = torch.zeros(channels, *shape, device=device)
    for layer in range(random.integers(2, 8)):
        colour = tint + contrast * random.normal() + saturation * random.standard_normal(channels)
        shading = 0.6 * contrast * noise(1, log_uniform(1, 12)) + 0.3 * saturation * noise(channels, log_uniform(1, 8))
        texture = busyness * random.uniform(0, 1) ** 2 * grain
        paint = torch.sigmoid(tensor(colour)[:, None, None] + shading + texture)
        # A layer covers the picture where its outline is above zero. The first is the background, and covers all.
        outline = noise(1, log_uniform(1, 24)) + random.normal(0, 1) * height - random.uniform(0, 1.3)
        outline = outline + busyness * random.uniform(0, 0.2) * raggedness
        sharpness = log_uniform(4, 200)
        picture = torch.lerp(picture, paint, torch.sigmoid(outline * sharpness)) if layer else paint
    # Like a photograph, it is a little overexposed and has some true black.
    return (picture * random.uniform(1, 1.15) - random.uniform(0, 0.04)).clamp(0, 1)
