"""Sums of plane waves exp(−2πi(mU + nV)) over points or pixels, where U and V count lattice vectors.

A wave is a product of one factor for m and one for n. So the sums for all orders are one product of real matrices, over
the cosines and sines of m ≥ 0 and of n ≥ 0. Such **tables** run over [member, channel, row, column], where the rows
hold the cosines for each m and then the sines, and the columns likewise for n.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError

MAX_PRODUCTS = 1e12  # multiplications for one member, which take a core about a minute
_BLOCK = 2**20  # numbers in the largest array that is made at once
_KEPT = 2**25  # numbers above which the blocks are computed again for the gradient, and not kept


class Orders:
    """The orders (m, n) that are asked for, as [K, 2], and how to pick them from tables."""

    def __init__(self, orders: Tensor, device: torch.device | None) -> None:
        self.m, self.n = orders.numpy(force=True).T.astype(int)
        self.device = device
        self.m_count = int(abs(self.m).max()) + 1
        self.n_count = int(abs(self.n).max()) + 1
        # The places in a grid over (sign of m, sign of n, |m|, |n|).
        quadrant = 2 * (self.m < 0) + (self.n < 0)
        self._places = self.tensor((quadrant * self.m_count + abs(self.m)) * self.n_count + abs(self.n))

    def tensor(self, values: Array | Tensor) -> Tensor:
        """Give values on the device."""
        return torch.as_tensor(values, device=self.device)

    def counting(self, count: int) -> Tensor:
        """Give the numbers from 0 up to `count`."""
        return torch.arange(count, dtype=torch.float64, device=self.device)

    def highest_wavenumbers(self, first: Array, second: Array) -> Array:
        """Give the largest |G| in radians per µm on each member's lattice."""
        product = first.conj() * second
        metric = np.stack([abs(second) ** 2, -2 * product.real, abs(first) ** 2], axis=1)
        squares = metric @ np.array([self.m**2, self.m * self.n, self.n**2], float)
        return np.asarray(2 * np.pi * np.sqrt(squares.max(axis=1)) / abs(product.imag))

    def waves(self, places: Tensor, count: int) -> Tensor:
        """Give cos(2πkU) and then sin(2πkU) for k up to `count`, as [member, 2 count, point]."""
        phases = places[:, None] * (2 * math.pi * self.counting(count))[:, None]
        return torch.cat([phases.cos(), phases.sin()], dim=1)

    def picked(self, tables: Tensor) -> Tensor:
        """Give the complex sums as [member, channel, K]."""
        parts = tables.unflatten(3, (2, -1)).unflatten(2, (2, -1))
        (cos_cos, cos_sin), (sin_cos, sin_sin) = (part.unbind(3) for part in parts.unbind(2))
        alike = torch.complex(cos_cos - sin_sin, -sin_cos - cos_sin)
        unlike = torch.complex(cos_cos + sin_sin, cos_sin - sin_cos)
        grid = torch.stack([alike, unlike, unlike.conj(), alike.conj()], dim=2).flatten(2)
        return grid.gather(2, self._places.expand(*grid.shape[:2], -1))

    def over_cells(self, values: Tensor, columns: Sequence[Tensor], rows: Sequence[Tensor]) -> Tensor:
        """Give the coefficients of real values [member, channel, row, column] on a grid along the lattice.

        The `columns` and the `rows` are given by their middles and their widths in U and V, each as [member, cell].
        """

        def integrals(middles: Tensor, widths: Tensor, count: int) -> Tensor:
            envelope = widths.abs()[:, None] * torch.sinc(widths[:, None] * self.counting(count)[:, None])
            return self.waves(middles, count) * envelope.repeat(1, 2, 1)

        along_rows = torch.einsum("bcrk,bmk->bcrm", values, integrals(columns[0], columns[1], self.m_count))
        return self.picked(torch.einsum("bcrm,bnr->bcmn", along_rows, integrals(rows[0], rows[1], self.n_count)))

    def point_tables(self, weights: Tensor, along_first: Tensor, along_second: Tensor, *, areas: int) -> Tensor:
        """Sum real weights [member, channel, point] at the places U and V [member, point] into tables.

        The last `areas` channels give no tables of their own. They replace the first ones at m = 0.
        """
        members, channels, points = weights.shape
        rows = 2 * self.m_count * (channels - areas) + 2 * self.n_count
        check_work(points * rows * 2 * self.n_count)

        def block(weights: Tensor, along_first: Tensor, along_second: Tensor) -> Tensor:
            columns = self.waves(along_second, self.n_count).mT
            weighted = weights[:, :-areas, None] * self.waves(along_first, self.m_count)[:, None]
            tables = (weighted.flatten(1, 2) @ columns).unflatten(1, (channels - areas, -1))
            tables[:, :areas, 0] = weights[:, -areas:] @ columns
            return tables

        if members * points * rows <= _BLOCK:
            return block(weights, along_first, along_second)
        compute = sparing(block, members * points * rows)
        arrays = (weights, along_first.expand(members, -1), along_second.expand(members, -1))
        totals = []
        for some in zip(*(array.split(max(1, _BLOCK // (points * rows))) for array in arrays), strict=True):
            blocks = zip(*(array.split(max(1, _BLOCK // rows), dim=-1) for array in some), strict=True)
            total = compute(*next(blocks))
            totals.append(sum((compute(*parts) for parts in blocks), total))
        return torch.cat(totals)


def check_work(products: float) -> None:
    """Refuse a sum that would take too long."""
    if products > MAX_PRODUCTS:
        raise GeometryError("A layer has too much detail for so many orders. Simplify its shapes, or lower the orders.")


def sparing(function: Callable[..., Tensor], numbers: int) -> Callable[..., Tensor]:
    """Give a function for the blocks of a sum, which keeps nothing for the gradient if all would be many numbers."""
    if numbers <= _KEPT:
        return function

    def computed_again(*tensors: Tensor) -> Tensor:
        if not any(tensor.requires_grad for tensor in tensors):
            return function(*tensors)
        from torch.utils.checkpoint import checkpoint

        result: Tensor = checkpoint(function, *tensors, use_reentrant=False, preserve_rng_state=False)
        return result

    return computed_again
