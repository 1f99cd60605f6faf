"""The cross-section worked out axis by axis, where all lines are straight and lie along a rectangular lattice.

Then x depends only on u and y only on v. Each mode of the empty cell is the product of a mode along x and one along y,
as cosines and sines would be, and the derivative takes each continuous mode to one broken mode, times its wavenumber.
So no matrix over the whole cell is factorised or diagonalised. That matters most on a GPU, where torch may diagonalise
matrices of more than 32 rows one after another.

Gradients reach the materials but not the sizes, since torch has none for the constant among the singular vectors.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from neon_hpc.solvers.modal.fitted.cell_map import AxisMap, CellMap
from neon_hpc.solvers.modal.fitted.polynomials import AxisBasis
from neon_hpc.solvers.modal.fitted.section import CellOperators, FittedSection, FunctionFamily, derivatives
from neon_hpc.solvers.modal.fitted.symmetries import Joining
from neon_hpc.solvers.modal.kronecker import block_diagonal, kron, summed_kron


class _AxisModes:
    """The orthonormal modes of an empty axis, by falling wavenumber, with the leading axes [view, member].

    They are the singular vectors of the derivative, once Cholesky factors have made both sets of functions orthonormal.
    The larger of the two sets ends with a constant. A pair is for the continuous modes and then the broken.

    Attributes:
        derivative: From the continuous modes to the broken ones, in 1/µm.
        functions: The modes in the functions of the basis.
        overlaps: The integrals of their products over each stretch, as [..., stretch, mode, mode].
    """

    def __init__(self, basis: AxisBasis, axis: AxisMap, is_real: bool) -> None:
        self._basis = basis
        self._ends = torch.cat([axis.places, axis.places[..., :1] + axis.period.abs()[..., None]], dim=-1)
        lengths = self._ends.diff()[..., None, None]
        continuous, broken = (part.real if is_real else part + 0j for part in basis.by_stretch)
        overlaps = (continuous * lengths, broken / lengths)
        continuous_factor, broken_factor = (torch.linalg.cholesky(part.sum(dim=-3)).mH for part in overlaps)
        derivative = broken_factor @ basis.derivative.to(broken_factor.dtype)
        derivative = torch.linalg.solve_triangular(continuous_factor, derivative, upper=True, left=False)
        left, wavenumbers, right = torch.linalg.svd(derivative)

        spare_broken, spare_continuous = (count - wavenumbers.shape[-1] for count in derivative.shape[-2:])
        self.derivative = pad(torch.diag_embed(wavenumbers), (0, spare_continuous, 0, spare_broken))
        self.functions = (
            torch.linalg.solve_triangular(continuous_factor, right.mH, upper=True),
            torch.linalg.solve_triangular(broken_factor, left, upper=True),
        )
        by_stretch = (modes[..., None, :, :] for modes in self.functions)
        self.overlaps = [modes.mH @ part @ modes for modes, part in zip(by_stretch, overlaps, strict=True)]

    def plane_waves(self, wavenumbers: Tensor) -> tuple[Tensor, Tensor]:
        """Give the modes' overlaps with waves along the axis, as [view, member, order, mode]."""
        basis = self._basis
        phases = wavenumbers[..., None] * (self._ends @ basis.points.hats.T)[..., None, :]
        lengths = (self._ends @ basis.points.hat_slopes.T)[..., None, :]
        continuous = basis.wave(phases, is_broken=False) * (basis.weights * lengths)
        broken = basis.wave(phases, is_broken=True) * basis.weights
        return _product(continuous, basis.continuous, self.functions[0]), _product(
            broken, basis.broken, self.functions[1]
        )


class SeparableSection(FittedSection):
    """A cross-section whose matrices are Kronecker products. It has the arguments of a `MappedSection`."""

    def __init__(self, family: FunctionFamily, cell_map: CellMap, joining: Joining, *, is_real: bool) -> None:
        self._joining = joining
        self._x = _AxisModes(family.u, cell_map.u, is_real)
        self._y = _AxisModes(family.v, cell_map.v, is_real)
        gradient, curl = derivatives(self._x.derivative, self._y.derivative)
        squared_wavenumbers = gradient.square().sum(dim=-1) + curl.square().sum(dim=-2)  # the Laplacian is diagonal
        self.operators = CellOperators(squared_wavenumbers, curl.mT @ curl, gradient)

    def functions(self) -> tuple[Tensor, Tensor]:
        """Give the functions as `FittedSection` says."""
        continuous_x, broken_x = self._x.functions
        continuous_y, broken_y = self._y.functions
        tangential = block_diagonal(kron(broken_x, continuous_y), kron(continuous_x, broken_y))
        return tangential, kron(continuous_x, continuous_y)

    def covered(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Give the matrices that `FittedSection` describes, as sums over the strips of the grid."""
        continuous_x, broken_x = self._x.overlaps
        continuous_y, broken_y = self._y.overlaps
        patches = patches.to(continuous_y.dtype)
        continuous_strips, broken_strips = (
            (patches @ part.flatten(-2)).unflatten(-1, part.shape[-2:]) for part in (continuous_y, broken_y)
        )
        tangential = block_diagonal(summed_kron(broken_x, continuous_strips), summed_kron(continuous_x, broken_strips))
        return tangential, summed_kron(continuous_x, continuous_strips)

    def plane_waves(self, wavevectors: Tensor, directions: Tensor) -> Tensor:
        """Give the overlaps that `FittedSection` describes."""
        continuous_x, broken_x = self._x.plane_waves(wavevectors.real)
        continuous_y, broken_y = self._y.plane_waves(wavevectors.imag)
        with_x = directions.real[..., None] * kron(broken_x[..., None, :], continuous_y[..., None, :])
        with_y = directions.imag[..., None] * kron(continuous_x[..., None, :], broken_y[..., None, :])
        return self._joining.of_sectors(torch.cat([with_x, with_y], dim=-1).flatten(2, 3))


def _product(waves: Tensor, values: Tensor, modes: Tensor) -> Tensor:
    return waves.to(torch.complex128) @ values.to(torch.complex128) @ modes.to(torch.complex128)
