"""The equations of all pillars together."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neon_hpc.solvers.metasurface.grid import CouplingGrid
from neon_hpc.solvers.metasurface.krylov import solve_iteratively
from neon_hpc.solvers.metasurface.self_fields import SelfField, SelfFields


class Combinations:
    """Real, orthonormal combinations of a pillar's polynomials, within each sector.

    Amounts of combinations are complex, over [pillar, combination], one sector after another. Amounts of polynomials
    are as a `CouplingGrid` takes them.

    Attributes:
        by_sector: Each sector's, as [combination, unknown].
    """

    def __init__(self, self_fields: SelfFields, by_sector: Sequence[Tensor]) -> None:
        self.by_sector = by_sector
        self._shape = self_fields.shape
        present = np.concatenate(self_fields.places)
        absent = np.setdiff1d(np.arange(np.prod(self._shape)), present)
        self._absent_count = len(absent)
        self._into_sectors = torch.tensor(present, device=by_sector[0].device)
        self._out_of_sectors = torch.tensor(np.argsort(np.append(present, absent)), device=by_sector[0].device)

    def reduced(self, overlaps: Tensor) -> Tensor:
        """Turn a field's overlaps with the polynomials into those with the combinations."""
        sectors = _picked(overlaps.flatten(2), self._into_sectors).split([rows.shape[1] for rows in self.by_sector], 2)
        parts = torch.cat([part @ rows.T for part, rows in zip(sectors, self.by_sector, strict=True)], dim=2)
        return torch.complex(*parts.unbind(1))

    def expanded(self, amounts: Tensor) -> Tensor:
        """Turn amounts of the combinations into those of the polynomials."""
        sectors = torch.stack([amounts.real, amounts.imag], dim=1).split([len(rows) for rows in self.by_sector], 2)
        parts = [part @ rows for part, rows in zip(sectors, self.by_sector, strict=True)]
        parts.append(parts[0].new_zeros(len(amounts), 2, self._absent_count))
        return _picked(torch.cat(parts, dim=2), self._out_of_sectors).unflatten(2, self._shape)


class CoupledPillars:
    """The equations (1 / χ − Γ) P = E, for the amounts of some combinations of each pillar's polynomials.

    The iteration's unknown is the field that drives each pillar. A pillar answers it as it would if it stood alone, so
    only the light between pillars is left to iterate on.

    Args:
        grid: What carries the smooth field between the pillars.
        combinations: In what each pillar's polarisation is written.
        self_fields: For each sector, every pillar's matrices between its combinations.
        contrast: The pillars' permittivity less that around them.
    """

    def __init__(
        self, grid: CouplingGrid, combinations: Combinations, self_fields: Sequence[SelfField], contrast: complex
    ) -> None:
        self._grid = grid
        self._combinations = combinations
        self._smooth_fields = [field.smooth for field in self_fields]
        self._answers = [
            torch.linalg.inv(torch.eye(fine.shape[1], device=fine.device) / contrast - fine - smooth).contiguous()
            for fine, smooth in self_fields
        ]

    def solve(self, load: Tensor, residual: float) -> tuple[Tensor, int]:
        """Give the amounts of the polynomials under a load on the grid, and the products that it took to find them."""
        bare_field = self.bare_field(load)

        def product(drive: Tensor) -> Tensor:
            return drive - self.from_neighbours(drive.view_as(bare_field)).flatten()

        drive, products = solve_iteratively(product, bare_field.flatten(), residual)
        return self._combinations.expanded(self.answer(drive.view_as(bare_field))), products

    def bare_field(self, load: Tensor) -> Tensor:
        """Give the field that a load on the grid makes at each pillar's place, with no pillar there."""
        return self._combinations.reduced(self._grid.overlaps_from(load))

    def answer(self, drive: Tensor) -> Tensor:
        """Give each pillar's polarisation under a driving field."""
        return _by_sector(self._answers, drive)

    def from_neighbours(self, drive: Tensor) -> Tensor:
        """Give the field that each pillar gets from the others, when all are driven by this field."""
        polarisation = self.answer(drive)
        from_all = self._combinations.reduced(self._grid.smooth_field(self._combinations.expanded(polarisation)))
        return from_all - _by_sector(self._smooth_fields, polarisation)


def _by_sector(matrices: Sequence[Tensor], vectors: Tensor) -> Tensor:
    parts = vectors[:, None].split([matrix.shape[1] for matrix in matrices], dim=2)
    return torch.cat([part @ matrix.mT for part, matrix in zip(parts, matrices, strict=True)], dim=2)[:, 0]


def _picked(values: Tensor, places: Tensor) -> Tensor:
    """Pick along the last axis. A gather is three times as quick as indexing there."""
    return values.gather(2, places.expand(*values.shape[:2], -1))
