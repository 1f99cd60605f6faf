"""Rectangles and pixel maps as grids of tiles, and the permittivity that they paint at points.

The solver of gratings and the surrogates both paint with this. The elements paint in NumPy, and curved shapes too, in
`neon_hpc.solvers.helmholtz.scene`. The rules are the same: a later shape covers an earlier one, a shape holds its
left and bottom edges but not the other two, and where one overlaps its own periodic copy, its left end is on top.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import is_block
from neon_hpc.problems.shapes import WHOLE_AXIS, Pixels, Shape, Span
from neon_hpc.solvers.modal.batch import ProblemBatch


@dataclass(frozen=True)
class Tiles:
    """Equal rectangles in rows and columns, each of one material.

    Attributes:
        x: The edges of the columns in µm, as [member, edge], or None for a layer that has no end.
        y: The edges of the rows, likewise.
        epsilon: The permittivities as [member, row, column], with one member if all have the same.
    """

    x: Tensor | None
    y: Tensor
    epsilon: Tensor

    @classmethod
    def of(cls, shape: Shape, batch: ProblemBatch) -> "Tiles":
        """Make the tiles of a rectangle, which is a single one, or of a pixel map."""
        if not is_block(shape):
            raise InputError(f"This {shape.kind} must be cut into rectangles along the axes before it is tiled.")
        if isinstance(shape, Pixels):
            epsilon = batch.pixel_map(shape)
        else:
            epsilon = batch.permittivity(shape.material)[:, None, None]
        x, y = shape.bounds()

        def edges(span: Span, count: int) -> Tensor:
            start, end = (batch.real(place)[:, None] for place in span)
            return torch.lerp(start, end, batch.arange(count + 1) / count)

        _, rows, columns = epsilon.shape
        return cls(None if x is WHOLE_AXIS else edges(x, columns), edges(y, rows), epsilon)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.epsilon.shape[1]

    def row_at(self, y: Tensor) -> Tensor:
        """Give the row at heights of the shape [member, …, …], or −1 where there is none."""
        bottom = self.y[:, :1, None]
        top = self.y[:, -1:, None]
        return _tile_at((y - bottom) / (top - bottom), self.rows)

    def painted(self, canvas: Tensor, x: Tensor, row: Tensor, period: Tensor) -> Tensor:
        """Paint the tiles and their periodic copies over the permittivities at some points.

        Args:
            canvas: What lies under the tiles, as [member, …, …]. All arguments broadcast to that shape.
            x: Where the points lie along the period, in µm.
            row: The row that each point is level with, or −1 if there is none.
            period: In µm.
        """
        members, rows, columns = self.epsilon.shape
        is_covered = row >= 0
        column = torch.zeros_like(row)
        if self.x is not None:
            left = self.x.detach()[:, :1, None]
            right = self.x.detach()[:, -1:, None]
            column = _tile_at((x - left) % period / (right - left), columns)
            is_covered = is_covered & (column >= 0)
        if rows == columns == 1:
            return torch.where(is_covered, self.epsilon, canvas)
        member = torch.arange(members, device=row.device)[:, None, None]
        return torch.where(is_covered, self.epsilon[member, row, column], canvas)


def _tile_at(share: Tensor, count: int) -> Tensor:
    """Give the number of the tile at a share of the way across `count` of them, or −1 outside them."""
    return torch.where((share >= 0) & (share < 1), (share * count).long().clamp(max=count - 1), -1)
