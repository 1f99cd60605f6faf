"""The fields within a pixel map on scales that the plane waves do not resolve.

A staircase of pixels is not the smooth wall that it follows: its corners take field out of the dense material. With a
field of normals, the answer would seem to settle on that of the smooth wall, which can be 0.1 away in amplitude.

On such small scales the field is static. Let the columns of F be the static fields for a mean field along x and along
y. Any tangential field is then E = F c, where c is smooth even at walls and corners (these are the harmonic coordinates
of Owhadi and Zhang, Commun. Pure Appl. Math. 60, 675, 2007). So c is expanded, and equating the energies gives

    εₜ = ⟦Fᵀ⟧⁻¹ ⟦Fᵀ ε F⟧ ⟦F⟧⁻¹.

For stripes this is Li's rule. It is Hermitian for a lossless map, and reciprocal for any.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import Layer
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.plane_waves.electrostatics import static_fields
from neon_hpc.solvers.modal.spectra.waves import Orders

# A static field has resonances where the real part of ε is negative, and is slow to find where the contrast is vast.
_LEAST_REAL_SHARE = 0.3
_MOST_CONTRAST = 1e3
# The grid has so many cells to the shortest wave, and one more to a pixel for so many orders, up to a limit.
_CELLS_PER_WAVE = 8
_ORDERS_PER_DIVISION = 9
_MOST_CELLS = 2**20
# A gap between a map and its copy, as a share of a pixel, that is none, and one that is too thin for a cell of its own.
_NO_GAP = 1e-6
_LEAST_GAP = 0.02

NO_GRID = -1


class _Axis(NamedTuple):
    """Where a map begins along a lattice vector, and how far it reaches, in units of that vector and as [member]."""

    start: Tensor
    span: Tensor
    pixels: int

    def gap_in_pixels(self) -> Array:
        """Give the room between the map and its next copy."""
        return (1 / abs(self.span.numpy(force=True)) - 1) * self.pixels

    def shares(self, fillers: int, divisions: int) -> Tensor:
        """Give the cells' widths as [member, cell]: those of the pixels, and then those of the `fillers` in the gap."""
        parts = [(self.span, self.pixels * divisions), (self.span.sign() - self.span, fillers * divisions)]
        return torch.cat([(span / count)[:, None].expand(-1, count) for span, count in parts if count], dim=1)


class MapGrid:
    """A layer's pixel map and the fill around it, as one grid that covers the cell.

    Attributes:
        fillers: The pixels of fill that each member needs along the two lattice vectors, as [member, 2]. They are
            NO_GRID where the layer holds more than one dielectric map along the lattice.
    """

    def __init__(self, layer: Layer, lattice: LatticeVectors, batch: ProblemBatch) -> None:
        self.fillers = np.full((batch.size, 2), NO_GRID)
        shape = layer.shapes[-1] if layer.shapes else None
        if not isinstance(shape, Pixels):
            return
        is_alone_along_lattice = len(layer.shapes) == 1 and is_zero(lattice[0][1]) and is_zero(lattice[1][0])
        if shape.x is not None and not is_alone_along_lattice:
            return
        self._epsilon = batch.pixel_map(shape).expand(batch.size, -1, -1)
        self._fill = batch.permittivity(layer.fill)
        self._sides = torch.stack([batch.real(part) for vector in lattice for part in vector], dim=1).view(-1, 2, 2)
        self._axes = []
        for place, ends in enumerate((shape.x, shape.y)):
            low, high = (batch.real(end) for end in ends or (-0.5, 0.5))
            length = self._sides[:, place, place] if ends else 1
            self._axes.append(_Axis(low / length, (high - low) / length, self._epsilon.shape[2 - place]))
        self.fillers = self._fillers()

    @property
    def exists(self) -> bool:
        """Whether one grid serves all members."""
        has_gap = self.fillers > 0
        return bool((self.fillers != NO_GRID).all() and (has_gap == has_gap[0]).all())

    def patterns(self, orders: int, wanted: Array, *, is_lossless: bool) -> Tensor:
        """Give the coefficients of Fᵀ ε F and of F for the `wanted` orders, as [member, pattern, order].

        Each has a scalar part, and the c and s of a shear [[c, s], [s, −c]]. F also has the t of [[0, −t], [t, 0]].
        """
        fillers = self.fillers.max(axis=0).tolist()
        divisions = self._divisions(orders, fillers)
        widths, heights = map(_Axis.shares, self._axes, fillers, divisions)
        fill = self._fill[:, None, None]
        epsilon = fill + torch.nn.functional.pad(self._epsilon - fill, (0, fillers[0], 0, fillers[1]))
        epsilon = epsilon.real if is_lossless else epsilon
        epsilon = epsilon.repeat_interleave(divisions[0], dim=2).repeat_interleave(divisions[1], dim=1)

        xx, yx, xy, yy = static_fields(epsilon, self._sides, widths, heights).flatten(1, 2).unbind(1)
        for_x = epsilon * (xx * xx + yx * yx)
        for_y = epsilon * (xy * xy + yy * yy)
        energy = [for_x + for_y, for_x - for_y, 2 * epsilon * (xx * xy + yx * yy)]
        values = torch.stack([*energy, xx + yy, xx - yy, xy + yx, yx - xy], dim=1) / 2

        sums = Orders(torch.as_tensor(wanted), values.device)
        cells = [
            (axis.start[:, None] + shares.cumsum(dim=1) - shares / 2, shares)
            for axis, shares in zip(self._axes, (widths, heights), strict=True)
        ]
        if is_lossless:
            return sums.over_cells(values, *cells)
        return sums.over_cells(values.real, *cells) + 1j * sums.over_cells(values.imag, *cells)

    def _fillers(self) -> Array:
        gaps = np.stack([axis.gap_in_pixels() for axis in self._axes], axis=1)
        # A gradient may open a gap that is closed, and the grid would have no cell for it.
        is_closed = (abs(gaps) < _NO_GAP) & [not axis.span.requires_grad for axis in self._axes]
        fillers = np.where(is_closed, 0, gaps.round().clip(1, _MOST_CELLS)).astype(int)
        pixels = (fillers + [axis.pixels for axis in self._axes]).prod(axis=1)

        in_map = self._epsilon.detach().flatten(1)
        around = torch.where(in_map.new_tensor(fillers.any(axis=1)) != 0, self._fill.detach(), in_map[:, 0])
        epsilon = torch.cat([in_map, around[:, None]], dim=1).numpy(force=True)
        sizes = abs(epsilon)
        is_dielectric = (epsilon.real > _LEAST_REAL_SHARE * sizes).all(axis=1)
        is_easy = (sizes.max(axis=1) <= _MOST_CONTRAST * sizes.min(axis=1)) & (pixels <= _MOST_CELLS)
        has_room = (is_closed | (gaps >= _LEAST_GAP)).all(axis=1)
        return np.where((is_dielectric & is_easy & has_room)[:, None], fillers, NO_GRID)

    def _divisions(self, orders: int, fillers: list[int]) -> list[int]:
        """Give the cells to a pixel along each lattice vector. They rise with the orders, so a ladder tests them."""
        sides = self._sides.numpy(force=True)
        lengths = np.linalg.norm(sides, axis=2) / np.sqrt(abs(np.linalg.det(sides)))[:, None]
        pixels = np.add([axis.pixels for axis in self._axes], fillers)
        for_waves = np.ceil((_CELLS_PER_WAVE * orders * lengths.max(axis=0) / pixels).round(6))
        for_corners = min(math.ceil(orders / _ORDERS_PER_DIVISION), math.isqrt(_MOST_CELLS // pixels.prod()))
        return [max(int(count), for_corners, 1) for count in for_waves]
