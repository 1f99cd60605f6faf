"""A model of the coupling as a bench uses it: its factors in a table, and a design of any size in tiles."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from neon_hpc.holography.coupling.model import CouplingModel
from neon_hpc.holography.coupling.network import STEPS, passed_through
from neon_hpc.holography.library import blur

TABLE_POINTS = 113  # along each side
TILE_SIDE = {"cpu": 150, "cuda": 1024}  # pillars at most, so that a CPU's tile stays in its cache
RECOMPUTE_PILLARS = 200_000  # from here on, a gradient keeps no tile's inner values


class CoupledLookup:
    """The function from the sizes of all pillars to one Jones element of each.

    Beyond the design's edge, the outermost pillars are taken to repeat. The light is nearly linear in each pillar's
    factors, so with their means under noise it is nearly its own mean.

    Args:
        model: The coupling at the element's wavelength.
        turn: A phase factor, which refers the model's light to the planes that the design's library does.
        element: 'jxx' or 'jyy'.
        noise: The standard deviation of the sizes, over which the factors are averaged, in µm.
        device: Where the table is kept.
    """

    def __init__(self, model: CouplingModel, turn: complex, element: str, noise: float, device: torch.device) -> None:
        library = model.library
        corners = np.array(library.corners)
        axes = np.linspace(corners[0], corners[1], TABLE_POINTS).T
        sizes = torch.cartesian_prod(*torch.tensor(axes, dtype=torch.float32))
        factors = model.network.factors(sizes / library.period, library.looked_up(model.wavelength, "jxx", sizes))
        sides = (TABLE_POINTS, TABLE_POINTS)
        of_length, of_width = (torch.tensor(blur(axis, noise), dtype=torch.float32) for axis in axes)
        tables = [
            torch.einsum("al,bw,lwf->abf", of_length, of_width, torch.view_as_real(factor).reshape(*sides, -1))
            for factor in factors
        ]
        kernels = model.network.kernels()
        if element == "jyy":
            tables, kernels, corners = [table.transpose(0, 1) for table in tables], kernels.mT, corners[:, ::-1]
        self._turn = turn
        self._tables = [table.flatten(0, 1).contiguous().to(device) for table in tables]
        self._kernels = [kernel.to(device).contiguous(memory_format=torch.channels_last) for kernel in kernels]
        self._low, self._high = torch.tensor(corners.copy(), dtype=torch.float32, device=device)
        self._to_corners = torch.tensor([0, 1, TABLE_POINTS, TABLE_POINTS + 1], dtype=torch.int32, device=device)

    def __call__(self, sizes: Tensor) -> Tensor:
        """Give the complex element over (batch, y, x), for sizes over (batch, y, x, 2)."""
        places = ((sizes - self._low) / (self._high - self._low)).clamp(0, 1) * (TABLE_POINTS - 1)
        places = nn.functional.pad(places.movedim(3, 1), [STEPS] * 4, mode="replicate").movedim(1, 3)
        recompute = places.requires_grad and sizes[..., 0].numel() >= RECOMPUTE_PILLARS
        rows = []
        for band in _with_rims(places, 1):
            tiles = [
                checkpoint(self._tile, tile, use_reentrant=False) if recompute else self._tile(tile)
                for tile in _with_rims(band, 2)
            ]
            rows.append(torch.cat(tiles, 2))
        return torch.cat(rows, 1)

    def _tile(self, places: Tensor) -> Tensor:
        """Interpolate whole rows of the table, which is several times as quick as `grid_sample` for so many values."""
        below = places.detach().floor().clamp_(max=TABLE_POINTS - 2)
        longer, wider = (places - below).unbind(-1)
        weights = torch.stack(
            [(1 - longer) * (1 - wider), (1 - longer) * wider, longer * (1 - wider), longer * wider], -1
        )
        rows = (below[..., 0] * TABLE_POINTS + below[..., 1]).int().reshape(-1, 1) + self._to_corners

        def looked_up(table: Tensor) -> Tensor:
            parts = nn.functional.embedding_bag(rows, table, per_sample_weights=weights.view(-1, 4), mode="sum")
            return torch.view_as_complex(parts.view(*places.shape[:3], -1, 2))

        # Each factor is looked up only as its step needs it, and is then still in the cache.
        return self._turn * passed_through(map(looked_up, self._tables), self._kernels, is_periodic=False)


def _with_rims(padded: Tensor, axis: int) -> list[Tensor]:
    """Cut an axis into even parts, each with the neighbours that its light depends on."""
    length = padded.shape[axis] - 2 * STEPS
    side = math.ceil(length / math.ceil(length / TILE_SIDE[padded.device.type]))
    return [padded.narrow(axis, first, min(side, length - first) + 2 * STEPS) for first in range(0, length, side)]
