"""A pillar's cross-section in polynomials that are fitted to its outline. Sizes are shares of the period.

A quarter cell is the image of a grid of unit squares in (u, v), each of which holds one material:

    y = 1/2  +---------+-----+
             |         |     |      For an ellipse the inner lines bulge, so that the square at the
             +--..__   |     |      centre becomes a quarter of the ellipse.
             |      `-.+-----+
             | pillar   \\    |
    y = 0    +----------+----+
           x = 0           x = 1/2

On this grid the fields are expanded as Nédélec's edge elements are, and Galerkin's method gives symmetric matrices.
No function has to jump inside a square, so the error falls steadily, as the third power of the number of
functions along an axis or faster. What is left comes from the pillar's edges.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from neon_hpc.solvers.modal.polynomials import AxisBasis, axis_basis
from neon_hpc.solvers.modal.section import CrossSection, PillarOutline

# A thinner pillar or gap is taken as none. Its functions would be so steep that rounding spoils the others.
THINNEST = 2e-5
# A metal has a thin skin and far sharper fields at its edges, so the functions are drawn towards its faces.
METAL_CROWDING = 0.93
# So are a dielectric's, once there are more than the wave itself needs.
MOST_CROWDING = 0.8


@dataclass(frozen=True)
class _Grid:
    """The bases along x and y, and the derivatives among their products, which do not depend on the sizes.

    Ex is broken along x and continuous along y, Ey the reverse, Ez continuous along both, and the curl broken.
    """

    x: AxisBasis
    y: AxisBasis
    gradient: Tensor
    curl: Tensor


@cache
def _grid(orders: int, stretches: int, crowding: float, device: torch.device | None) -> _Grid:
    counts = tuple(max((orders + stretches - 1 - stretch) // stretches, 1) for stretch in range(stretches))
    x = axis_basis(counts, False, crowding, device)
    y = axis_basis(counts, True, crowding, device)

    def same(functions: Tensor) -> Tensor:
        return torch.eye(functions.shape[1], dtype=torch.float64, device=device)

    with torch.inference_mode(False):
        gradient = torch.cat([x.derivative.kron(same(y.continuous)), same(x.continuous).kron(y.derivative)])
        curl = torch.cat([-same(x.broken).kron(y.derivative), x.derivative.kron(same(y.broken))], dim=1)
        return _Grid(x, y, gradient / (2 * math.pi), curl / (2 * math.pi))


def _apart(sizes: Tensor) -> Tensor:
    """The sizes of a rectangle, or of a cross and its arm, moved just off the mirror planes and off each other.

    A face that is taken as none has no gradient, and an optimiser would stay on that bound for ever.
    """
    step = 2.5 * THINNEST
    moved = sizes.detach().clamp(len(sizes) * step, 1 - step)
    if len(sizes) == 2:
        moved[1] = torch.where((moved[0] - moved[1]).abs() < step, moved[0] - step, moved[1])
    return sizes + (moved - sizes.detach())


def _cuts(sizes: Tensor) -> Tensor:
    """The ends of the stretches along one axis, as [member, end], from the sizes of rectangles as [rectangle, member].

    A face that lies on a mirror plane or on another face cuts the longest stretch in half instead.
    """
    cuts = torch.stack([torch.zeros_like(sizes[0]), torch.full_like(sizes[0], 0.5)], dim=1)
    for face in sizes[:, :, None] / 2:
        longest = cuts.diff().argmax(dim=1, keepdim=True)
        halfway = (cuts.gather(1, longest) + cuts.gather(1, longest + 1)).detach() / 2
        is_apart = ((cuts - face).abs() > THINNEST).all(dim=1, keepdim=True)
        cuts = torch.cat([cuts, torch.where(is_apart, face, halfway)], dim=1).sort(dim=1).values
    return cuts


def _rectilinear_map(grid: _Grid, lengths: Tensor, widths: Tensor) -> tuple[list[Tensor], Tensor]:
    """∂x/∂u, ∂x/∂v, ∂y/∂u and ∂y/∂v as [member, point along u, point along v], and which points lie in the pillar."""
    steps, covered = [], []
    for basis, sizes in ((grid.x, lengths), (grid.y, widths)):
        cuts = _cuts(sizes)
        steps.append(cuts.diff()[:, basis.stretch])
        covered.append((cuts[:, :-1] + cuts[:, 1:])[:, basis.stretch] < sizes[:, :, None])
    zero = torch.zeros_like(steps[0][:, :1, None])
    is_inside = (covered[0][..., None] & covered[1][..., None, :]).any(dim=0)
    return [steps[0][:, :, None], zero, zero, steps[1][:, None]], is_inside


def _elliptical_map(grid: _Grid, length: Tensor, width: Tensor) -> tuple[list[Tensor], Tensor]:
    """As `_rectilinear_map`. In the pillar, x = a u √(1 − v²/2) and y = b v √(1 − u²/2), for semi-axes a and b."""
    exists = torch.minimum(length, width) > 2 * THINNEST

    def derivatives(size: Tensor, along: AxisBasis, across: AxisBasis) -> tuple[Tensor, Tensor]:
        semi_axis = torch.where(exists, size / 2, 0.25)[:, None, None]
        beside = torch.where(across.stretch == 0, across.fraction, 1.0)
        bulge = (1 - beside**2 / 2).sqrt()
        slope = -beside / (2 * bulge) * (across.stretch == 0)
        is_inner, fraction = along.stretch[:, None] == 0, along.fraction[:, None]
        face = semi_axis * bulge
        return torch.where(is_inner, face, 0.5 - face), torch.where(
            is_inner, fraction, 1 - fraction
        ) * semi_axis * slope

    x_u, x_v = derivatives(length, grid.x, grid.y)
    y_v, y_u = (part.mT for part in derivatives(width, grid.y, grid.x))
    is_inside = exists[:, None, None] & (grid.x.stretch[:, None] == 0) & (grid.y.stretch == 0)
    return [x_u, x_v, y_u, y_v], is_inside


def _overlaps(weights: Tensor, rows: tuple[Tensor, Tensor], columns: tuple[Tensor, Tensor]) -> Tensor:
    """The weighted sums over the points of two sets of functions, each given by its factors along u and along v."""
    along_u, along_v = (
        (row[:, :, None] * column[:, None]).flatten(1) for row, column in zip(rows, columns, strict=True)
    )
    sums = along_u.T.to(weights.dtype) @ weights @ along_v.to(weights.dtype)
    sizes = rows[0].shape[1], columns[0].shape[1], rows[1].shape[1], columns[1].shape[1]
    return sums.unflatten(-1, sizes[2:]).unflatten(-3, sizes[:2]).transpose(-2, -3).flatten(-2).flatten(-3, -2)


def fitted_section(outline: PillarOutline, orders: int) -> CrossSection:
    """The cross-section with `orders` functions along each axis. Sizes are [rectangle, member], and ε is [member]."""
    is_ellipse = outline.footprint.kind == "ellipse"
    lengths, widths, inside, outside = outline.lengths, outline.widths, outline.inside, outline.outside
    has_metal = bool((torch.stack([inside, outside]).real < 0).any())
    crowding = METAL_CROWDING if has_metal else min(max(1 - (6.5 / orders) ** 1.7, 0.0), MOST_CROWDING)
    grid = _grid(orders, len(lengths) + 1, crowding, lengths.device)
    if lengths.requires_grad and not has_metal:
        lengths, widths = _apart(lengths), _apart(widths.flip(0)).flip(0)
    (x_u, x_v, y_u, y_v), is_inside = (
        _elliptical_map(grid, lengths[0], widths[0]) if is_ellipse else _rectilinear_map(grid, lengths, widths)
    )
    x_u, y_u = x_u * grid.x.slope[:, None], y_u * grid.x.slope[:, None]
    x_v, y_v = x_v * grid.y.slope, y_v * grid.y.slope
    jacobian = x_u * y_v - x_v * y_u
    weights = grid.x.weights[:, None] * grid.y.weights / jacobian
    epsilon = torch.where(is_inside, inside[:, None, None], outside[:, None, None])
    for_ex = grid.x.broken, grid.y.continuous
    for_ey = grid.x.continuous, grid.y.broken
    for_ez = grid.x.continuous, grid.y.continuous
    for_curl = grid.x.broken, grid.y.broken

    def tangential_mass(density: Tensor) -> Tensor:
        uu = _overlaps(density * (x_v**2 + y_v**2), for_ex, for_ex)
        uv = _overlaps(-density * (x_u * x_v + y_u * y_v), for_ex, for_ey)
        vv = _overlaps(density * (x_u**2 + y_u**2), for_ey, for_ey)
        return torch.cat([torch.cat([uu, uv], dim=2), torch.cat([uv.mT, vv], dim=2)], dim=1)

    # Multiplied by the transposes of these factors, coefficients become those of orthonormal functions.
    factor = torch.linalg.cholesky(tangential_mass(weights))
    normal_factor = torch.linalg.cholesky(_overlaps(weights * jacobian**2, for_ez, for_ez))
    normal_modes = torch.linalg.solve_triangular(
        normal_factor.mT, torch.eye(normal_factor.shape[-1], device=factor.device).to(factor), upper=True
    )
    gradient = factor.mT @ (grid.gradient @ normal_modes)
    curl = torch.linalg.solve_triangular(factor, grid.curl.T, upper=False)
    curl_mass = _overlaps(weights, for_curl, for_curl)
    laplacian = curl @ curl_mass @ curl.mT + gradient @ gradient.mT

    # Many modes of the empty cell are degenerate, so no gradient may pass through their eigenvectors.
    squared_wavenumbers, modes = torch.linalg.eigh(laplacian.detach())
    squared_wavenumbers[:, 0] = 0
    change = modes.mT @ (laplacian - laplacian.detach()) @ modes if laplacian.requires_grad else None
    coefficients = torch.linalg.solve_triangular(factor.mT, modes, upper=True).to(epsilon.dtype)
    curl = modes.mT @ curl
    normal_modes = normal_modes.to(epsilon.dtype)
    return CrossSection(
        squared_wavenumbers,
        curl @ curl_mass @ curl.mT,
        modes.mT @ gradient,
        coefficients.mT @ tangential_mass(weights * epsilon) @ coefficients,
        normal_modes.mT @ _overlaps(weights * jacobian**2 * epsilon, for_ez, for_ez) @ normal_modes,
        change,
    )
