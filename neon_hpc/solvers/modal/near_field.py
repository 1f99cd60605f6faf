"""The electric field in and around a cell, from the fields on the faces of its layers.

Between two faces e is a sum of the layer's modes, each of which travels or fades upwards from the lower face or
downwards from the upper one. The modes are the eigenvectors of PQ, so the field has no gradient.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from neon_hpc.arrays import Array, Values
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.modal.bases import in_best_basis
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.cell import SolvedCell, layer_losses, solve_faces
from neon_hpc.solvers.modal.sectors import LitSector, Sector
from neon_hpc.solvers.modal.stack import ModalLayer, normal_wavenumber, times

_POINTS_AT_ONCE = 2048
# A height that misses a face by less than this, in units of 1/k, lies in the region under it.
_ROUNDING = 1e-9


class ModalCellSolution(dict[str, object]):
    """A cell's outputs by name, as in `solution["jxx"]`, and its near field."""

    def __init__(self, outputs: Values, problem: UnitCell, orders: int, device: str) -> None:
        super().__init__(outputs)
        self._problem = problem
        self._orders = orders
        self._device = device

    def field(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
        """Give the electric field on a grid, for incident light that has the amplitude 1 at the origin.

        Each call solves the cell once more, in the basis that gave the outputs. So ask for all points at once.

        Args:
            x: A place or a list of places in µm. They may lie in any cell.
            y: The same along y.
            z: A height or a list of heights in µm, from the bottom of the lowest layer. They may lie in a half-space.

        Returns:
            E as [incident polarisation, component, z, y, x].
        """
        cell = self._problem
        batch = ProblemBatch(cell, torch.device(self._device))
        along_x, along_y, heights = (np.array(along, float).ravel() for along in (x, y, z))
        points_x, points_y = (batch.wavelength.new_tensor(grid.ravel()) for grid in np.meshgrid(along_x, along_y))
        with torch.no_grad():
            is_lossless = not layer_losses(cell, batch).any()
            solved = solve_faces(cell, batch, in_best_basis, self._orders, is_lossless=is_lossless)
            field = _field(solved, points_x, points_y, float(solved.light.k) * heights)
        return field.reshape(2, 3, len(heights), len(along_y), len(along_x))


def _field(solved: SolvedCell, x: Tensor, y: Tensor, heights: Array) -> Array:
    """Give E as [incident, component, height, point], for heights in units of 1/k."""
    field = np.zeros((2, 3, len(heights), len(x)), complex)
    of_waves = solved.light.outgoing[0].repeat_interleave(2, dim=-1)
    for sector in solved.sectors:
        for region, places, e, h in _by_region(sector, of_waves, heights):
            for start in range(0, len(x), _POINTS_AT_ONCE):
                part = slice(start, start + _POINTS_AT_ONCE)
                at_points = sector.sector.field_at(region, e.flatten(2), h.flatten(2), x[part], y[part])
                by_copy = at_points.unflatten(-1, (len(places), -1, 2))
                field[:, :, places, part] += torch.einsum("crapzci->iazp", by_copy).numpy(force=True)
    # The sectors are lit by waves whose tangential E is 1, and that of a p wave is less than its whole E.
    field[0] *= complex((1 - solved.light.tilt**2 / solved.light.media[0]).sqrt())
    return field


def _by_region(lit: LitSector, of_waves: Tensor, heights: Array) -> Iterator[tuple[int, Array, Tensor, Tensor]]:
    """Give each region that holds some of the heights, their places, and e and h there as [row, n, height, source]."""
    sector, incident, (e, h) = lit
    faces = np.cumsum([0, *(float(layer.thickness[0]) for layer in sector.layers)])
    regions = np.searchsorted(faces, heights - _ROUNDING) - 1
    for region in np.unique(regions).tolist():
        places = np.flatnonzero(regions == region)
        distances = e[0].new_tensor(heights[places] - faces[max(region, 0)])
        if region < 0:
            upward = _carried(incident, of_waves[0, :, :1], distances)
            downward = _leaving(sector, e[0] - incident, sector.normal_wavenumbers[0], of_waves[0], -distances)
            yield region, places, upward + downward, _times(sector.admittances[0], upward - downward)
        elif region == len(sector.layers):
            upward = _leaving(sector, e[-1], sector.normal_wavenumbers[1], of_waves[1], distances)
            yield region, places, upward, _times(sector.admittances[1], upward)
        else:
            ends = slice(region, region + 2)
            yield region, places, *_in_layer(sector.layers[region], e[ends], h[ends], distances)


def _leaving(sector: Sector, e: Tensor, of_functions: Tensor, of_waves: Tensor, distances: Tensor) -> Tensor:
    """Carry e into a half-space. Its plane waves go by their own kz, which a fitted function has only roughly."""
    waves = sector.plane_waves[0].to(e.dtype)
    amplitudes = waves @ e
    from_waves = torch.linalg.pinv(waves, rtol=1e-6)  # fitted ones are not quite orthonormal
    rest = _carried(e - from_waves @ amplitudes, of_functions, distances)
    # The rest regains a little of the waves on its way, which a grazing wave's admittance would magnify.
    return rest + _times(from_waves, _carried(amplitudes, of_waves, distances) - _times(waves, rest))


def _in_layer(layer: ModalLayer, e: list[Tensor], h: list[Tensor], distances: Tensor) -> tuple[Tensor, Tensor]:
    """Give e and h at distances from a layer's bottom, from their values on its two faces."""
    p, q = ((torch.diag_embed(matrix) if layer.is_diagonal else matrix) + 0j for matrix in (layer.p, layer.q))
    squares, modes = torch.linalg.eig(p @ q)
    beta = normal_wavenumber(squares)
    beta = torch.where(beta.imag < 0, -beta, beta)

    def amplitudes(face: int, direction: int) -> Tensor:
        """A mode that goes upwards has e′ = iβe, and any field has e′ = iPh."""
        of_e, of_slope = torch.linalg.solve(modes, torch.cat([e[face], p @ h[face]], dim=-1)).chunk(2, dim=-1)
        return (of_e + direction * of_slope / beta[..., None]) / 2

    upward = _carried(amplitudes(0, 1), beta, distances)
    downward = _carried(amplitudes(1, -1), beta, layer.thickness[0] - distances)
    return _times(modes, upward + downward), _times(q @ modes / beta[:, None], upward - downward)


def _carried(amplitudes: Tensor, wavenumbers: Tensor, distances: Tensor) -> Tensor:
    """Carry waves of [row, n, source] over some distances, to [row, n, distance, source]."""
    return amplitudes[:, :, None] * (1j * wavenumbers[..., None] * distances).exp()[..., None]


def _times(matrix: Tensor, fields: Tensor) -> Tensor:
    return times(matrix, fields.flatten(2)).unflatten(2, fields.shape[2:])
