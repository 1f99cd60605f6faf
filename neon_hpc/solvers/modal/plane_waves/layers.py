"""The matrices P and Q of a step, in the functions of one sector.

Let e be the tangential E, and h the tangential H turned by a right angle. With q the size of each wave's wavevector
across the cell, eliminating Ez and Hz from Maxwell's equations leaves

    P = 1 − q ⟦ε⟧⁻¹ q  among the p waves,        Q = εₜ − q²  with the last term for the s waves alone,

where ⟦f⟧ is the matrix that multiplies by the pattern f. The product εE is ⟦ε⟧ E only where E lies along a wall. Where
it crosses one, ε and E jump together while their product does not, and ⟦1/ε⟧⁻¹ E converges far faster (Li, J. Opt. Soc.
Am. A 13, 1870, 1996). With T the projection onto the direction of the nearest wall,

    εₜ = ⟦1/ε⟧⁻¹ + ⟦T⟧ (⟦ε⟧ − ⟦1/ε⟧⁻¹) ⟦T⟧.

This is Hermitian for a lossless cell, so it conserves power. Its error falls more steadily than that of the forms with
one factor of ⟦T⟧, which lets a few solves estimate it. A pixel map has the εₜ of `local_fields` instead.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.plane_waves.functions import Multiplier
from neon_hpc.solvers.modal.plane_waves.steps import COSINE, ENERGY, EPSILON, INVERSE, LOCAL_FIELD, SINE

# An order that grazes within a layer with no contrast would make P singular.
_OFF_SINGULAR = 1e-9


class SectorWaves(NamedTuple):
    """What the functions of a sector have of their plane waves.

    Attributes:
        sizes: The size q of each function's wavevector, as [member, function].
        is_p: Whether a function is one of p waves, as [function]. Those come first.
        for_ez: Those p functions that Ez has too.
    """

    sizes: Tensor
    is_p: Tensor
    for_ez: slice

    def uniform(self, epsilon: Tensor) -> tuple[Tensor, Tensor]:
        """Give the diagonals of P and Q in a medium whose permittivity is given as [..., member]."""
        squares = self.sizes**2
        return 1 - squares * self.is_p / epsilon[..., None], epsilon[..., None] - squares * ~self.is_p


class PatternedStep(NamedTuple):
    """The matrices εₜ and ⟦ε⟧⁻¹ of a step, the second among the functions of Ez."""

    tangential: Tensor
    inverse_for_ez: Tensor

    @classmethod
    def of(cls, patterns: Tensor, multiplier: Multiplier, waves: SectorWaves, has_grid: bool) -> "PatternedStep":
        """Make the matrices from the step's patterns, as [member, pattern, difference]."""
        tangential = (_by_local_fields if has_grid else _by_normals)(patterns, multiplier)
        for_ez = multiplier.for_ez(patterns[:, EPSILON], waves.for_ez.start)
        return cls(tangential, torch.linalg.inv(for_ez))

    def matrices(self, waves: SectorWaves) -> tuple[Tensor, Tensor]:
        """Give P and Q."""
        sizes = waves.sizes[:, waves.for_ez]
        margins = (waves.for_ez.start, len(waves.is_p) - waves.for_ez.stop)
        through_ez = pad(sizes[:, :, None] * self.inverse_for_ez * sizes[:, None], margins * 2)
        p = (1 + _OFF_SINGULAR) * identity_like(through_ez) - through_ez
        return p, self.tangential - torch.diag_embed(waves.sizes**2 * ~waves.is_p)


def _by_normals(patterns: Tensor, multiplier: Multiplier) -> Tensor:
    direct, of_inverse = multiplier.by_scalars(patterns[:, EPSILON : INVERSE + 1]).unbind(1)
    across: Tensor = torch.linalg.inv(of_inverse)
    shear = multiplier.by_shear(patterns[:, COSINE], patterns[:, SINE])
    along = (identity_like(shear) - shear) / 2
    return across + along @ (direct - across) @ along


def _by_local_fields(patterns: Tensor, multiplier: Multiplier) -> Tensor:
    def symmetric(parts: Tensor) -> Tensor:
        return multiplier.by_scalars(parts[:, :1])[:, 0] + multiplier.by_shear(parts[:, 1], parts[:, 2])

    field = patterns[:, LOCAL_FIELD]
    stretch = symmetric(field)
    turn = multiplier.by_turn(field[:, 3])
    inverse: Tensor = torch.linalg.inv(stretch + turn)
    transposed: Tensor = torch.linalg.inv(stretch - turn) if inverse.is_complex() else inverse.mT
    return transposed @ symmetric(patterns[:, ENERGY]) @ inverse
