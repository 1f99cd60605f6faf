"""A pillar's cross-section as matrices, whatever the basis."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class CrossSection:
    """The operators of a cell, for light polarised along x. Wavenumbers are in units of 2π / period.

    The tangential field (Ex, Ey) is expanded in the orthonormal modes of the empty cell, of which the first is the
    plane wave along z. Each matrix has a leading axis for the batch, unless it is the same for all members.
    """

    squared_wavenumbers: Tensor  # of those modes, across the cell
    curl_curl: Tensor
    gradient: Tensor  # from Ez to the tangential field
    tangential_epsilon: Tensor
    normal_epsilon: Tensor  # for Ez
    # Zero, but it carries the derivative of the empty cell's Laplacian, where the basis moves with the pillar's sizes.
    laplacian_change: Tensor | None = None
