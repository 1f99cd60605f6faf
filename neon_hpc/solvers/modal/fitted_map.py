r"""A quarter cell as the image of a grid of unit squares in (u, v), each of which holds one material.

::

    y = 1/2  +---------+-----+
             |         |     |      For an ellipse the inner lines bulge, so that the square at the
             +--..__   |     |      centre becomes a quarter of the ellipse.
             |      `-.+-----+
             | pillar   \    |
    y = 0    +----------+----+
           x = 0           x = 1/2

Sizes are shares of the period.
"""

from typing import NamedTuple, assert_never

import torch
from torch import Tensor

from neon_hpc.solvers.modal.polynomials import AxisBasis
from neon_hpc.solvers.modal.section import PillarOutline

# A thinner pillar or gap is taken as none. Its functions would be so steep that rounding spoils the others.
THINNEST = 2e-5


class CellMap(NamedTuple):
    """The derivatives ∂x/∂u, ∂x/∂v, ∂y/∂u and ∂y/∂v, and which points lie in the pillar.

    All broadcast to [row, point along u, point along v].
    """

    x_u: Tensor
    x_v: Tensor
    y_u: Tensor
    y_v: Tensor
    is_inside: Tensor


def fitted_map(outline: PillarOutline, along_x: AxisBasis, along_y: AxisBasis, has_metal: bool) -> CellMap:
    """Map the grid onto the quarter cell. The variables u and v are those of the polynomials, with their crowding."""
    lengths = outline.lengths
    widths = outline.widths
    if lengths.requires_grad and not has_metal:
        lengths = _apart(lengths)
        widths = _apart(widths.flip(0)).flip(0)
    match outline.footprint.upright_kind:
        case "rectangle" | "cross":
            uncrowded = _rectilinear_map(along_x, along_y, lengths, widths)
        case "ellipse":
            uncrowded = _elliptical_map(along_x, along_y, lengths[0], widths[0])
        case unknown:
            assert_never(unknown)
    return CellMap(
        x_u=uncrowded.x_u * along_x.slope[:, None],
        x_v=uncrowded.x_v * along_y.slope,
        y_u=uncrowded.y_u * along_x.slope[:, None],
        y_v=uncrowded.y_v * along_y.slope,
        is_inside=uncrowded.is_inside,
    )


def _apart(sizes: Tensor) -> Tensor:
    """Move the sizes of a rectangle, or of a cross and its arm, just off the mirror planes and off each other.

    A face that is taken as none has no gradient, and an optimiser would stay on that bound for ever.
    """
    step = 2.5 * THINNEST
    moved = sizes.detach().clamp(len(sizes) * step, 1 - step)
    if len(sizes) == 2:
        moved[1] = torch.where((moved[0] - moved[1]).abs() < step, moved[0] - step, moved[1])
    return sizes + (moved - sizes.detach())


def _rectilinear_map(along_x: AxisBasis, along_y: AxisBasis, lengths: Tensor, widths: Tensor) -> CellMap:
    """Map the grid onto centred rectangles, by stretching it evenly between their faces."""
    x_u, is_within_length = _stretched(along_x, lengths)
    y_v, is_within_width = _stretched(along_y, widths)
    zero = torch.zeros_like(x_u[:, :1, None])
    is_inside = (is_within_length[..., None] & is_within_width[..., None, :]).any(dim=0)
    return CellMap(x_u=x_u[:, :, None], x_v=zero, y_u=zero, y_v=y_v[:, None], is_inside=is_inside)


def _stretched(basis: AxisBasis, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Give the length of each point's stretch as [row, point], and whether it lies within each rectangle's size."""
    ends = _stretch_ends(sizes)
    twice_middles = ends[:, :-1] + ends[:, 1:]
    return ends.diff()[:, basis.stretch], twice_middles[:, basis.stretch] < sizes[:, :, None]


def _stretch_ends(sizes: Tensor) -> Tensor:
    """Give the ends of the stretches along one axis as [row, end], from the sizes of rectangles as [rectangle, row].

    A face that lies on a mirror plane or on another face cuts the longest stretch in half instead.
    """
    ends = torch.stack([torch.zeros_like(sizes[0]), torch.full_like(sizes[0], 0.5)], dim=1)
    for face in sizes[:, :, None] / 2:
        longest = ends.diff().argmax(dim=1, keepdim=True)
        halfway = (ends.gather(1, longest) + ends.gather(1, longest + 1)).detach() / 2
        is_apart = ((ends - face).abs() > THINNEST).all(dim=1, keepdim=True)
        ends = torch.cat([ends, torch.where(is_apart, face, halfway)], dim=1).sort(dim=1).values
    return ends


def _elliptical_map(along_x: AxisBasis, along_y: AxisBasis, length: Tensor, width: Tensor) -> CellMap:
    """Map the grid onto an ellipse with the semi-axes a and b.

    In the pillar, x = a u √(1 − v²/2) and y = b v √(1 − u²/2). Then x²/a² + y²/b² = 1 − (1 − u²)(1 − v²), so that the
    sides u = 1 and v = 1 are its outline. Outside it, x and y run evenly from those faces to the walls.
    """
    exists = torch.minimum(length, width) > 2 * THINNEST

    def derivatives(size: Tensor, along: AxisBasis, across: AxisBasis) -> tuple[Tensor, Tensor]:
        """Differentiate one coordinate along its own axis and across it, as [row, point along, point across]."""
        semi_axis = torch.where(exists, size / 2, 0.25)[:, None, None]
        is_beside_pillar = across.stretch == 0
        v = torch.where(is_beside_pillar, across.fraction, 1.0)
        bulge = (1 - v**2 / 2).sqrt()
        bulge_slope = -v / (2 * bulge) * is_beside_pillar
        face = semi_axis * bulge
        is_inner = along.stretch[:, None] == 0
        u = along.fraction[:, None]
        share_of_bulge = torch.where(is_inner, u, 1 - u)
        return torch.where(is_inner, face, 0.5 - face), share_of_bulge * semi_axis * bulge_slope

    x_u, x_v = derivatives(length, along_x, along_y)
    y_v, y_u = (derivative.mT for derivative in derivatives(width, along_y, along_x))
    is_inside = exists[:, None, None] & (along_x.stretch[:, None] == 0) & (along_y.stretch == 0)
    return CellMap(x_u, x_v, y_u, y_v, is_inside)
