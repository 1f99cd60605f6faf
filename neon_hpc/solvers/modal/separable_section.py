"""The cross-section of `fitted_section`, worked out axis by axis where all faces are straight.

For a rectangle or a cross, x depends only on u and y only on v. Each mode of the empty cell is then the product of a
mode along x and one along y, as cosines and sines would be, and the derivative takes each continuous mode to one broken
mode, times its wavenumber. So no matrix over the whole cell is factorised or diagonalised. That matters most on a GPU,
where torch may diagonalise matrices of more than 32 rows one after another.

Gradients reach the materials but not the sizes, since torch has none for the constant among the singular vectors.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from neon_hpc.solvers.modal.fitted_map import CellMap
from neon_hpc.solvers.modal.kronecker import block_diagonal, kron, summed_kron
from neon_hpc.solvers.modal.polynomials import AxisBasis
from neon_hpc.solvers.modal.section import CrossSection


class _AxisModes(NamedTuple):
    """The orthonormal modes of an empty axis, by rising wavenumber. The larger of the two sets begins with a constant.

    Attributes:
        derivative: From the continuous modes to the broken ones, in units of 2π / period, as [row, broken, continuous].
        continuous: The integrals of their products over each stretch, as [row, stretch, mode, mode].
        broken: The same for the broken modes.
    """

    derivative: Tensor
    continuous: Tensor
    broken: Tensor


def separable_section(along_x: AxisBasis, along_y: AxisBasis, cell: CellMap, epsilon: Tensor) -> CrossSection:
    """Give the matrices of a cell with straight faces, whose permittivity is given as [row, stretch, stretch]."""
    x = _axis_modes(along_x, cell.x_u[:, :, 0])
    y = _axis_modes(along_y, cell.y_v[:, 0])

    def times_epsilon(in_x: Tensor, in_y: Tensor) -> Tensor:
        strips = torch.einsum("bst,btij->bsij", epsilon, in_y.to(epsilon.dtype))
        return summed_kron(in_x.to(epsilon.dtype), strips)

    def same(modes: Tensor) -> Tensor:
        return torch.eye(modes.shape[-1], dtype=modes.dtype, device=modes.device)

    gradient = torch.cat([kron(x.derivative, same(y.continuous)), kron(same(x.continuous), y.derivative)], dim=1)
    curl = torch.cat([-kron(same(x.broken), y.derivative), kron(x.derivative, same(y.broken))], dim=2)
    return CrossSection(
        squared_wavenumbers=gradient.square().sum(dim=2) + curl.square().sum(dim=1),  # the Laplacian is diagonal
        curl_curl=curl.mT @ curl,
        gradient=gradient,
        tangential_epsilon=block_diagonal(times_epsilon(x.broken, y.continuous), times_epsilon(x.continuous, y.broken)),
        normal_epsilon=times_epsilon(x.continuous, y.continuous),
    )


def _axis_modes(basis: AxisBasis, slope: Tensor) -> _AxisModes:
    """Find the modes along an axis from the `slope` ∂x/∂u at its points, as [row, point].

    They are the singular vectors of the derivative, once Cholesky factors have made both sets of functions orthonormal.
    """
    continuous = _overlaps_by_stretch(basis, basis.continuous, slope)
    broken = _overlaps_by_stretch(basis, basis.broken, 1 / slope)
    continuous_factor = torch.linalg.cholesky(continuous.sum(dim=1))
    broken_factor = torch.linalg.cholesky(broken.sum(dim=1))
    derivative = broken_factor.mT @ basis.derivative / (2 * math.pi)
    derivative = torch.linalg.solve_triangular(continuous_factor.mT, derivative, upper=True, left=False)
    left, wavenumbers, right = torch.linalg.svd(derivative)

    def of_modes(overlaps: Tensor, factor: Tensor, falling_vectors: Tensor) -> Tensor:
        modes = torch.linalg.solve_triangular(factor.mT, falling_vectors.flip(-1), upper=True)[:, None]
        return modes.mT @ overlaps @ modes

    # The constant has no derivative, or is none, so it has a row or a column of zeros.
    broken_constants, continuous_constants = (count - wavenumbers.shape[1] for count in basis.derivative.shape)
    return _AxisModes(
        derivative=pad(torch.diag_embed(wavenumbers.flip(-1)), (continuous_constants, 0, broken_constants, 0)),
        continuous=of_modes(continuous, continuous_factor, right.mT),
        broken=of_modes(broken, broken_factor, left),
    )


def _overlaps_by_stretch(basis: AxisBasis, functions: Tensor, density: Tensor) -> Tensor:
    """Integrate the products of functions, times a density as [row, point], to [row, stretch, function, function]."""
    by_stretch = (basis.stretches, -1)
    products = (functions[:, :, None] * functions[:, None]).unflatten(0, by_stretch)
    return torch.einsum("bsp,spij->bsij", (density * basis.weights).unflatten(1, by_stretch), products)
