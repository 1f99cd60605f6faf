"""The cross-section for any map.

The map enters only through the integrals of Galerkin's method, with its Jacobian J = r_u × r_v:

    ∫ ε |E|² dx dy    = ∫ ε/J (|r_v|² |Eu|² − 2 (r_u · r_v) Re Eu* Ev + |r_u|² |Ev|²) du dv,                      (1)
    ∫ ε |Ez|² dx dy   = ∫ ε J |Ez|² du dv,                                                                      (2)
    ∫ |curl E|² dx dy = ∫ 1/J |∂Ev/∂u − ∂Eu/∂v|² du dv.                                                         (3)

The basis is changed twice. First the Cholesky factors of (1) and (2) for ε = 1 make it orthonormal. Then the
eigenvectors of the empty cell's Laplacian, curl curl − grad div, turn the tangential part into that cell's modes.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from neon_hpc.solvers.modal.fitted.cell_map import CellMap
from neon_hpc.solvers.modal.fitted.section import CellOperators, FittedSection, FunctionFamily, derivatives
from neon_hpc.solvers.modal.fitted.symmetries import Joining
from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.stack import times


class _Products(NamedTuple):
    """The products of all functions along u with all along v. Each factor is [..., point, function]."""

    along_u: Tensor
    along_v: Tensor


class MappedSection(FittedSection):
    """A cross-section whose matrices are factorised and diagonalised over the whole cell.

    Args:
        family: Its functions.
        cell_map: Its map.
        joining: How the views make sectors.
        is_real: Whether the overlaps are known to be real.
    """

    def __init__(self, family: FunctionFamily, cell_map: CellMap, joining: Joining, *, is_real: bool) -> None:
        self._family = family
        self._joining = joining
        self._is_real = is_real
        u, v = family
        self._for_eu = _Products(u.broken, v.continuous)
        self._for_ev = _Products(u.continuous, v.broken)
        self._for_ez = _Products(u.continuous, v.continuous)
        self._map = _, r_u, r_v = cell_map.on_grid(u.points, v.points)
        self._weights = u.weights[:, None] * v.weights
        crossing = r_u.conj() * r_v
        density = self._weights / crossing.imag
        self._metric = (density * _squared(r_v), -density * crossing.real, density * _squared(r_u))
        self._areas = self._weights * crossing.imag

        # Multiplied by the adjoints of these factors, coefficients become those of orthonormal functions.
        factor = torch.linalg.cholesky(self._tangential_mass(*self._metric))
        normal_factor = torch.linalg.cholesky(self._scalar_mass(self._areas, self._for_ez, 1))
        normal_functions = torch.linalg.solve_triangular(normal_factor.mH, identity_like(normal_factor), upper=True)
        gradient, curl = (joining.repeated(part).to(factor.dtype) for part in derivatives(u.derivative, v.derivative))
        gradient = factor.mH @ (gradient @ normal_functions)
        curl = torch.linalg.solve_triangular(factor, curl.mT, upper=False)
        curl_mass = self._scalar_mass(density, _Products(u.broken, v.broken), -1)  # a mirror turns the curl round
        laplacian = curl @ curl_mass @ curl.mH + gradient @ gradient.mH

        # Many modes of the empty cell are degenerate, so no gradient may pass through their eigenvectors.
        squared_wavenumbers, modes = torch.linalg.eigh(laplacian.detach())
        change = modes.mH @ (laplacian - laplacian.detach()) @ modes if laplacian.requires_grad else None
        curl = modes.mH @ curl
        self.operators = CellOperators(squared_wavenumbers, curl @ curl_mass @ curl.mH, modes.mH @ gradient, change)
        self._functions = (torch.linalg.solve_triangular(factor.mH, modes, upper=True), normal_functions)

    def functions(self) -> tuple[Tensor, Tensor]:
        """Give the functions as `FittedSection` says."""
        return self._functions

    def covered(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Give the matrices of (1) and (2) with these values for ε."""
        values = patches[..., self._family.u.points.stretch[:, None], self._family.v.points.stretch]
        tangential, normal = self._functions
        return (
            tangential.mH @ self._tangential_mass(*(values * part for part in self._metric)) @ tangential,
            normal.mH @ self._scalar_mass(values * self._areas, self._for_ez, 1) @ normal,
        )

    def plane_waves(self, wavevectors: Tensor, directions: Tensor) -> Tensor:
        """Give the overlaps that `FittedSection` describes, from J Ex = y_v Eu − y_u Ev and J Ey = x_u Ev − x_v Eu."""
        u, v = self._family
        r, r_u, r_v = (part[:, :, None] for part in self._map)
        along_x = wavevectors.real[..., None, None] * r.real
        along_y = wavevectors.imag[..., None, None] * r.imag
        if u.is_halved or v.is_halved:
            for_x = u.wave(along_x, is_broken=True) * v.wave(along_y, is_broken=False) * self._weights
            for_y = u.wave(along_x, is_broken=False) * v.wave(along_y, is_broken=True) * self._weights
        else:
            for_x = for_y = u.wave(along_x + along_y, is_broken=False) * self._weights
        with_eu = _integrals(torch.stack([for_x * r_v.imag, -for_y * r_v.real], dim=-3), self._for_eu)
        with_ev = _integrals(torch.stack([-for_x * r_u.imag, for_y * r_u.real], dim=-3), self._for_ev)
        with_x, with_y = torch.cat([with_eu, with_ev], dim=-1)[..., None, :].unbind(-3)
        by_view = directions.real[..., None] * with_x + directions.imag[..., None] * with_y
        return times(self._joining.of_sectors(by_view.flatten(2, 3)), self._functions[0])

    def _scalar_mass(self, density: Tensor, products: _Products, mirror_sign: int) -> Tensor:
        return self._joining.matrix(
            self._overlaps(density, products, products),
            lambda: mirror_sign * self._with_other_view(density, products, products),
        )

    def _tangential_mass(self, uu: Tensor, uv: Tensor, vv: Tensor) -> Tensor:
        """Give the matrix of (1), from the factors of its three terms."""
        eu = self._for_eu
        ev = self._for_ev
        mixed = self._overlaps(uv, eu, ev)
        within = _blocks([self._overlaps(uu, eu, eu), mixed], [mixed.mH, self._overlaps(vv, ev, ev)])

        def between() -> Tensor:  # the other view's Eu is this one's Ev
            other = self._with_other_view
            return _blocks([other(uv, eu, eu), other(uu, eu, ev)], [other(vv, ev, eu), other(uv, ev, ev)])

        return self._joining.matrix(within, between)

    def _overlaps(self, density: Tensor, left: _Products, right: _Products) -> Tensor:
        sums = _sums(density, left, right).transpose(-3, -2).flatten(-2).flatten(-3, -2)
        return sums.real if self._is_real else sums

    def _with_other_view(self, density: Tensor, left: _Products, right: _Products) -> Tensor:
        sums = _sums(density[:1], left, _Products(right.along_v, right.along_u))
        return sums.movedim(-3, -1).flatten(-2).flatten(-3, -2)


def _sums(density: Tensor, left: _Products, right: _Products) -> Tensor:
    """Sum each left function's conjugate times each right one over the points, along one axis and then the other.

    The result is [view, member, left u, right u, left v, right v].
    """
    pairs_u = left.along_u[..., None].conj() * right.along_u[..., None, :]
    pairs_v = left.along_v[..., None].conj() * right.along_v[..., None, :]
    dtype = torch.promote_types(pairs_u.dtype, pairs_v.dtype)
    sums = pairs_u.flatten(-2).mT.to(dtype) @ density.to(dtype) @ pairs_v.flatten(-2).to(dtype)
    return sums.reshape(*sums.shape[:-2], *pairs_u.shape[-2:], *pairs_v.shape[-2:])


def _integrals(values: Tensor, products: _Products) -> Tensor:
    """Sum values as [view, member, order, axis, point along u, point along v] times each product."""
    along_u, along_v = (factor[..., None, None, :, :].to(torch.complex128) for factor in products)
    return (along_u.mT @ values @ along_v).flatten(-2)


def _blocks(upper: list[Tensor], lower: list[Tensor]) -> Tensor:
    return torch.cat([torch.cat(upper, dim=-1), torch.cat(lower, dim=-1)], dim=-2)


def _squared(vectors: Tensor) -> Tensor:
    return vectors.real**2 + vectors.imag**2
