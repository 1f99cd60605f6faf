"""A pillar's cross-section, first as an outline with materials, and then as matrices in Fourier orders."""

from dataclasses import dataclass

from torch import Tensor

from neon_hpc.problems.meta_atom import Footprint


@dataclass(frozen=True)
class PillarOutline:
    """What light that is polarised along x meets in a cell. A row is one member in one polarisation.

    Attributes:
        footprint: Tells the kind of outline. Its sizes are not used.
        lengths: Along x, of the rectangles that make up or enclose it, in periods, as [rectangle, row].
        widths: Along y, likewise.
        inside: The pillar's permittivity, as [row]. It is real where there is no loss.
        outside: The permittivity around the pillar, likewise.
    """

    footprint: Footprint
    lengths: Tensor
    widths: Tensor
    inside: Tensor
    outside: Tensor


@dataclass(frozen=True)
class CrossSection:
    """The operators of a cell, for light polarised along x. Wavenumbers are in units of 2π / period.

    The tangential field (Ex, Ey) is expanded in the orthonormal modes of the empty cell, of which the first is the
    plane wave along z. Each matrix has a leading axis of rows, unless it is the same for all.

    Attributes:
        squared_wavenumbers: Those of the empty cell's modes, across the cell.
        curl_curl: The curl of the curl of the tangential field, within the plane.
        gradient: From Ez to the tangential field.
        tangential_epsilon: Multiplies the tangential field by the permittivity.
        normal_epsilon: Multiplies Ez by the permittivity.
    """

    squared_wavenumbers: Tensor
    curl_curl: Tensor
    gradient: Tensor
    tangential_epsilon: Tensor
    normal_epsilon: Tensor
