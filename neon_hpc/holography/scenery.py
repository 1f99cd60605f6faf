"""Generated pictures with the statistics of photographs: layers with ragged edges, shading and texture."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.holography.propagation import Shape


def scenery(random: np.random.Generator, shape: Shape, channels: int, device: torch.device | str = "cpu") -> Tensor:
    """(channel, y, x) in [0, 1]. All chance comes from `random`, so every device draws the same picture."""

    def tensor(values: np.typing.ArrayLike) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device)

    def noise(count: int, cells: float) -> Tensor:
        """Smooth, with about `cells` ups and downs across the picture."""
        coarse = tensor(random.standard_normal((1, count, *(2 + int(cells * side / max(shape)) for side in shape))))
        return torch.nn.functional.interpolate(coarse, shape, mode="bicubic", align_corners=True)[0]

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    side, saturation, contrast = max(shape), log_uniform(0.15, 1.2), random.uniform(0.5, 1.5)
    tint = random.normal(-0.6, 0.6) + 0.7 * saturation * random.standard_normal(channels)
    grain = noise(2, side / 2) * random.uniform(0, 1) + noise(2, side / 5) + noise(2, side / 14)
    busy, height = random.uniform(0, 1), torch.linspace(-1, 1, shape[0], device=device)[:, None]
    picture = torch.zeros(channels, *shape, device=device)
    for layer in range(random.integers(2, 8)):
        colour = tint + contrast * random.normal() + saturation * random.standard_normal(channels)
        shading = 0.6 * contrast * noise(1, log_uniform(1, 12)) + 0.3 * saturation * noise(channels, log_uniform(1, 8))
        texture = busy * random.uniform(0, 1) ** 2 * grain[0]
        paint = torch.sigmoid(tensor(colour)[:, None, None] + shading + texture)
        outline = noise(1, log_uniform(1, 24)) + random.normal(0, 1) * height - random.uniform(0, 1.3)
        cover = torch.sigmoid((outline + busy * random.uniform(0, 0.2) * grain[1]) * log_uniform(4, 200))
        picture = torch.lerp(picture, paint, cover) if layer else paint
    return (picture * random.uniform(1, 1.15) - random.uniform(0, 0.04)).clamp(0, 1)
