"""The functions that the light reaches, for each symmetry that a cell may share with it.

Along the normal, the light's E is kept by a half turn. With such a cell, Ez is then a sum of two kinds of function:
those odd in u and even in v, which light along u excites, and those even in u and odd in v. The second kind is the
first seen in another *view*, in which u and v have swapped their names. So only the first is ever built.

==========  ===========================================================================================================
HALF_TURN   The two kinds are coupled, and make one sector.
DIAGONAL    Both views show the same. The sums and the differences of the two kinds are two sectors.
MIRRORS     Each kind is a sector.
SQUARE      And the two have the same matrices.
==========  ===========================================================================================================

Other cells have one view, as have those whose axes have different numbers of lines. One mirror that the light shares,
or two, then leave two sectors of unequal size.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.modal.fitted.polynomials import AxisBasis, AxisLayout, Parity, axis_basis, phased_basis
from neon_hpc.solvers.modal.fitted.section import FunctionFamily
from neon_hpc.solvers.patches.grid import Grid, GridSymmetry


class Joining(NamedTuple):
    """How the functions of the views are joined into sectors.

    Attributes:
        shares: That of each view in each part, as [copy, row, part, view]. A sector's functions are its parts in turn.
        maps: The number of views that show different maps.
        is_coupled: Whether the functions of one view overlap those of the other.
    """

    shares: Array
    maps: int
    is_coupled: bool

    @property
    def views(self) -> int:
        """The number of views."""
        return int(self.shares.shape[-1])

    def matrix(self, within: Tensor, between: Callable[[], Tensor]) -> Tensor:
        """Give the sectors' matrices as [row, member, n, n], from those `within` each map's view and `between` them."""
        if not self.is_coupled:
            return within
        coupling = between()
        if self.maps == 1:
            return torch.cat([within + coupling, within - coupling])
        upper = torch.cat([within[:1], coupling], dim=-1)
        return torch.cat([upper, torch.cat([coupling.mT, within[1:]], dim=-1)], dim=-2)

    def repeated(self, matrix: Tensor) -> Tensor:
        """Give the matrix that does to each part what this one does."""
        return torch.block_diag(matrix, matrix) if self.shares.shape[2] == 2 else matrix

    def of_sectors(self, by_view: Tensor) -> Tensor:
        """Turn what each view's functions give, as [view, member, wave, n], into [copy, row, member, wave, n]."""
        if not self.is_coupled:
            return by_view.unflatten(0, self.shares.shape[:2])
        return torch.einsum("crpv,vmwn->crmwpn", by_view.new_tensor(self.shares), by_view).flatten(-2)


_ONE_VIEW = Joining(np.ones((1, 1, 1, 1)), maps=1, is_coupled=False)
_TWO_VIEWS = {
    GridSymmetry.HALF_TURN: Joining(np.eye(2).reshape(1, 1, 2, 2), maps=2, is_coupled=True),
    GridSymmetry.DIAGONAL: Joining(np.reshape([1, 1, 1, -1], (1, 2, 1, 2)) / math.sqrt(2), maps=1, is_coupled=True),
    GridSymmetry.MIRRORS: Joining(np.eye(2).reshape(1, 2, 1, 2), maps=2, is_coupled=False),
    GridSymmetry.SQUARE: Joining(np.eye(2).reshape(2, 1, 1, 2), maps=1, is_coupled=False),
}


def joining_of(symmetry: GridSymmetry) -> Joining:
    """Say how the sectors of a symmetry are made."""
    return _TWO_VIEWS.get(symmetry, _ONE_VIEW)


def families_of(grid: Grid, layouts: list[AxisLayout], phases: Callable[[int], Tensor]) -> list[FunctionFamily]:
    """Give the families of functions, from the layout along each axis and the light's phase across a cell along it."""
    if grid.symmetry in _TWO_VIEWS:
        is_halved = not _TWO_VIEWS[grid.symmetry].is_coupled
        return [
            FunctionFamily(
                *(axis_basis(layouts[0], parity, is_halved=is_halved) for parity in (Parity.ODD, Parity.EVEN))
            )
        ]

    def bases(axis: int, mirror: GridSymmetry) -> list[AxisBasis]:
        if grid.symmetry in (mirror, GridSymmetry.UNLIKE_MIRRORS):
            return [axis_basis(layouts[axis], parity, is_halved=True) for parity in (Parity.ODD, Parity.EVEN)]
        if grid.is_normal:
            return [axis_basis(layouts[axis], Parity.BOTH, is_halved=False)]
        return [phased_basis(layouts[axis], phases(axis))]

    along_u = bases(0, GridSymmetry.MIRROR_U)
    along_v = bases(1, GridSymmetry.MIRROR_V)
    if grid.symmetry is GridSymmetry.UNLIKE_MIRRORS:
        return [FunctionFamily(along_u[0], along_v[1]), FunctionFamily(along_u[1], along_v[0])]
    return [FunctionFamily(u, v) for u in along_u for v in along_v]
