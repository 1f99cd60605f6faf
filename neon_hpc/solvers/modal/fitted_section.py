"""A pillar's cross-section in polynomials that are fitted to its outline.

`fitted_map` lays a grid of squares in (u, v) over a quarter cell, so that each holds one material. On it the fields are
expanded as edge elements are (Nédélec, Numer. Math. 35, 315, 1980), in products of the functions of `polynomials`::

                      along u       along v
    Eu = E · ∂r/∂u    broken        continuous
    Ev = E · ∂r/∂v    continuous    broken
    Ez                continuous    continuous
    curl of (Eu, Ev)  broken        broken

The gradient of Ez and the curl then lie exactly in these bases, and do not depend on the map. The map enters only
through its Jacobian J = x_u y_v − x_v y_u, in the integrals of Galerkin's method, which give symmetric matrices:

    ∫ ε |E|² dx dy    = ∫ ε/J ((x_v² + y_v²) Eu² − 2 (x_u x_v + y_u y_v) Eu Ev + (x_u² + y_u²) Ev²) du dv,        (1)
    ∫ ε Ez² dx dy     = ∫ ε J Ez² du dv,                                                                        (2)
    ∫ (curl E)² dx dy = ∫ 1/J (∂Ev/∂u − ∂Eu/∂v)² du dv.                                                         (3)

No function has to jump inside a square, so the error falls steadily, as the third power of the number of functions
along an axis or faster. What is left comes from the pillar's edges.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from neon_hpc.solvers.modal.fitted_map import CellMap, fitted_map
from neon_hpc.solvers.modal.kronecker import symmetric_blocks
from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.polynomials import AxisBasis, axis_basis
from neon_hpc.solvers.modal.section import CrossSection, PillarOutline
from neon_hpc.solvers.modal.separable_section import separable_section

# A metal has a thin skin and far sharper fields at its edges, so the functions are drawn towards its faces.
METAL_CROWDING = 0.93
# So are a dielectric's, once there are more than the wave itself needs.
MOST_CROWDING = 0.8
_ORDERS_FOR_THE_WAVE = 6.5
_CROWDING_EXPONENT = 1.7


class _Products(NamedTuple):
    """The products of all functions along u with all along v. Each factor is [point, function]."""

    along_u: Tensor
    along_v: Tensor


@dataclass(frozen=True)
class _SquareGrid:
    """The bases along x and y, and the gradient and the curl among their products, in units of 2π / period."""

    x: AxisBasis
    y: AxisBasis
    gradient: Tensor
    curl: Tensor


def fitted_section(outline: PillarOutline, orders: int) -> CrossSection:
    """Give an outline's matrices with `orders` functions along each axis."""
    has_metal = bool((torch.stack([outline.inside, outline.outside]).real < 0).any())
    stretches = len(outline.lengths) + 1
    grid = _square_grid(orders, stretches, _crowding(orders, has_metal), outline.lengths.device)
    cell = fitted_map(outline, grid.x, grid.y, has_metal)
    inside = outline.inside[:, None, None]
    outside = outline.outside[:, None, None]
    if outline.footprint.upright_kind == "ellipse" or outline.lengths.requires_grad:
        return _mapped_section(grid, cell, torch.where(cell.is_inside, inside, outside))
    points = len(grid.x.weights) // stretches
    square_is_inside = cell.is_inside[:, ::points, ::points]
    return separable_section(grid.x, grid.y, cell, torch.where(square_is_inside, inside, outside))


def _mapped_section(grid: _SquareGrid, cell: CellMap, epsilon: Tensor) -> CrossSection:
    """Give the matrices for any map, from the permittivity at its points.

    The basis is changed twice. First the Cholesky factors of (1) and (2) for ε = 1 make it orthonormal. Then the
    eigenvectors of the empty cell's Laplacian, curl curl − grad div, turn the tangential part into that cell's modes.
    """
    jacobian = cell.x_u * cell.y_v - cell.x_v * cell.y_u
    weights = grid.x.weights[:, None] * grid.y.weights / jacobian
    normal_weights = weights * jacobian**2
    for_ez = _Products(grid.x.continuous, grid.y.continuous)
    for_curl = _Products(grid.x.broken, grid.y.broken)

    # Multiplied by the transposes of these factors, coefficients become those of orthonormal functions.
    factor = torch.linalg.cholesky(_tangential_mass(weights, grid, cell))
    normal_factor = torch.linalg.cholesky(_overlaps(normal_weights, for_ez, for_ez))
    normal_functions = torch.linalg.solve_triangular(normal_factor.mT, identity_like(normal_factor), upper=True)
    gradient = factor.mT @ (grid.gradient @ normal_functions)
    curl = torch.linalg.solve_triangular(factor, grid.curl.T, upper=False)
    curl_mass = _overlaps(weights, for_curl, for_curl)
    laplacian = curl @ curl_mass @ curl.mT + gradient @ gradient.mT

    # Many modes of the empty cell are degenerate, so no gradient may pass through their eigenvectors.
    squared_wavenumbers, modes = torch.linalg.eigh(laplacian.detach())
    squared_wavenumbers[:, 0] = 0  # the plane wave along z
    laplacian_change = modes.mT @ (laplacian - laplacian.detach()) @ modes if laplacian.requires_grad else None
    mode_functions = torch.linalg.solve_triangular(factor.mT, modes, upper=True).to(epsilon.dtype)
    normal_functions = normal_functions.to(epsilon.dtype)
    curl_of_modes = modes.mT @ curl
    return CrossSection(
        squared_wavenumbers=squared_wavenumbers,
        curl_curl=curl_of_modes @ curl_mass @ curl_of_modes.mT,
        gradient=modes.mT @ gradient,
        tangential_epsilon=mode_functions.mT @ _tangential_mass(weights * epsilon, grid, cell) @ mode_functions,
        normal_epsilon=normal_functions.mT @ _overlaps(normal_weights * epsilon, for_ez, for_ez) @ normal_functions,
        laplacian_change=laplacian_change,
    )


def _crowding(orders: int, has_metal: bool) -> float:
    if has_metal:
        return METAL_CROWDING
    return min(max(1 - (_ORDERS_FOR_THE_WAVE / orders) ** _CROWDING_EXPONENT, 0.0), MOST_CROWDING)


@cache
def _square_grid(orders: int, stretches: int, crowding: float, device: torch.device | None) -> _SquareGrid:
    """Share the orders among the stretches, the inner ones first. Light along x has an Ez that is odd in x alone."""
    counts = tuple(max((orders + stretches - 1 - stretch) // stretches, 1) for stretch in range(stretches))
    x = axis_basis(counts, is_even=False, crowding=crowding, device=device)
    y = axis_basis(counts, is_even=True, crowding=crowding, device=device)

    def same(functions: Tensor) -> Tensor:
        return torch.eye(functions.shape[1], dtype=torch.float64, device=device)

    with torch.inference_mode(False):  # these also serve later calls that need gradients
        gradient = torch.cat([x.derivative.kron(same(y.continuous)), same(x.continuous).kron(y.derivative)])
        curl = torch.cat([-same(x.broken).kron(y.derivative), x.derivative.kron(same(y.broken))], dim=1)
        return _SquareGrid(x, y, gradient / (2 * math.pi), curl / (2 * math.pi))


def _tangential_mass(density: Tensor, grid: _SquareGrid, cell: CellMap) -> Tensor:
    """Give the matrix of (1), from the quadrature weights times ε/J."""
    for_eu = _Products(grid.x.broken, grid.y.continuous)
    for_ev = _Products(grid.x.continuous, grid.y.broken)
    uu = _overlaps(density * (cell.x_v**2 + cell.y_v**2), for_eu, for_eu)
    uv = _overlaps(-density * (cell.x_u * cell.x_v + cell.y_u * cell.y_v), for_eu, for_ev)
    vv = _overlaps(density * (cell.x_u**2 + cell.y_u**2), for_ev, for_ev)
    return symmetric_blocks(uu, uv, vv)


def _overlaps(weights: Tensor, left: _Products, right: _Products) -> Tensor:
    """Sum each left function times each right one over the points, with weights as [row, along u, along v].

    The functions are products, so the sum is taken along one axis and then along the other.
    """
    pairs_u = (left.along_u[:, :, None] * right.along_u[:, None]).to(weights.dtype)
    pairs_v = (left.along_v[:, :, None] * right.along_v[:, None]).to(weights.dtype)
    sums = pairs_u.flatten(1).T @ weights @ pairs_v.flatten(1)
    by_factor = sums.reshape(len(sums), *pairs_u.shape[1:], *pairs_v.shape[1:])  # left u, right u, left v, right v
    return by_factor.transpose(2, 3).flatten(3).flatten(1, 2)
