"""The field at points, from the coefficients of fitted functions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from neon_hpc.solvers.modal.fitted.cell_map import CellMap, MapValues, Viewpoint
from neon_hpc.solvers.modal.fitted.polynomials import points_at
from neon_hpc.solvers.modal.fitted.section import FittedSection, FunctionFamily
from neon_hpc.solvers.modal.fitted.symmetries import Joining
from neon_hpc.solvers.modal.stack import times

_MOST_STEPS = 100
_LONGEST_STEP = 0.3  # in u or v
_PAST_A_LINE = 1e-10  # how far a step goes into the next stretch
_NEAR_ENOUGH = 1e-9  # as a share of the period
# The map is singular where two lines of a curved outline meet. Points are kept this far from there, in u and in v.
_CLEAR_OF_ARCS = 0.05
_POINTS_AT_ONCE = 8192


@dataclass(frozen=True)
class NearField:
    """Gives the field of one `Sector` at points, as its `field_at`.

    Attributes:
        section: Its cross-section.
        family: The functions along each axis.
        joining: How the views make its rows.
        cell_map: The map.
        viewpoint: The coordinates of that map.
        incident: The light's wavevector across the cell in 1/µm, as x + iy in [member].
        gradient: From Ez to the tangential field in units of k, as [row, n, function of Ez].
        normal_epsilons: Multiplies Ez by the permittivity, below, in each layer and above. It is a matrix, or else one
            number as [row, 1, 1].
    """

    section: FittedSection
    family: FunctionFamily
    joining: Joining
    cell_map: CellMap
    viewpoint: Viewpoint
    incident: Tensor
    gradient: Tensor
    normal_epsilons: Sequence[Tensor]

    @torch.no_grad()
    def __call__(self, region: int, e: Tensor, h: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Give E as `FieldAtPoints` says, with Ez = i div h / ε."""
        epsilon = self.normal_epsilons[region + 1].to(h.dtype)
        displacement = -1j * times(self.gradient.mH, h)
        ez = displacement / epsilon if epsilon.shape[-1] == 1 else torch.linalg.solve(epsilon, displacement)
        tangential, normal = map(self._by_view, self.section.functions(), (e, ez))
        parts = [self._at(tangential, normal, points) for points in torch.complex(x, y).split(_POINTS_AT_ONCE)]
        return torch.cat(parts, dim=-2).flatten(1, 2)

    def _by_view(self, functions: Tensor, coefficients: Tensor) -> Tensor:
        """Give the coefficients of products as [view, member, product, copy × row × column]."""
        _, rows, parts, _ = self.joining.shares.shape
        of_products = functions.to(coefficients.dtype) @ coefficients.unflatten(0, (rows, -1))
        shares = coefficients.new_tensor(self.joining.shares)
        return torch.einsum("crpv,rmpnk->vmncrk", shares, of_products.unflatten(2, (parts, -1))).flatten(3)

    def _at(self, tangential: Tensor, normal: Tensor, points: Tensor) -> Tensor:
        """Give E as [copy, row, member, axis, point, column]."""
        members = tangential.shape[1]
        seen = self.viewpoint.seen((points - self.viewpoint.origin[:, None]).expand(members, -1))
        u, v, images = _located(self.cell_map, seen)
        _, r_u, r_v = _values(self.cell_map, u, v)
        continuous_u, broken_u = self.family.u.values_at(u.long(), u.frac())
        continuous_v, broken_v = self.family.v.values_at(v.long(), v.frac())

        for_eu, for_ev = tangential.tensor_split([broken_u.shape[-1] * continuous_v.shape[-1]], dim=2)
        eu = _summed(for_eu, broken_u, continuous_v)
        ev = _summed(for_ev, continuous_u, broken_v)
        jacobian = (r_u.conj() * r_v).imag
        to_u, to_v = (self.viewpoint.in_plane(dual / jacobian)[..., None] for dual in (-1j * r_v, 1j * r_u))
        ez = _summed(normal, continuous_u, continuous_v)
        field = torch.stack([eu * to_u.real + ev * to_v.real, eu * to_u.imag + ev * to_v.imag, ez], dim=2)

        phases = (self.incident[:, None].conj() * self.viewpoint.in_plane(images)).real
        factors = (1j * phases).exp() * self.cell_map.area().sqrt()[..., None]
        total = (field * factors[:, :, None, :, None]).sum(dim=0)
        return total.unflatten(-1, (*self.joining.shares.shape[:2], -1)).permute(3, 4, 0, 1, 2, 5)


def _summed(coefficients: Tensor, along_u: Tensor, along_v: Tensor) -> Tensor:
    """Sum products at points, from coefficients as [..., product, column] and values as [..., point, function]."""
    by_u = coefficients.unflatten(2, (along_u.shape[-1], -1)).flatten(3)
    by_v = (along_u.to(by_u.dtype) @ by_u).unflatten(-1, (along_v.shape[-1], -1))
    return (by_v * along_v[..., None]).sum(dim=-2)


def _values(cell_map: CellMap, u: Tensor, v: Tensor) -> MapValues:
    """Evaluate the map at points within the first period, as [view, member, point]."""
    along_u, along_v = (
        points_at(places.long()[..., None], places.frac()[..., None], axis.places.shape[-1])
        for places, axis in ((u, cell_map.u), (v, cell_map.v))
    )
    return MapValues(*(part[..., 0] for part in cell_map.at(along_u, along_v)))


def _located(cell_map: CellMap, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give the u and v of points as [view, member, point], and the lattice vector from their images to them.

    This is Newton's method, in which no step goes past a line, where the map has a kink.
    """
    periods = [axis.period[..., None] for axis in (cell_map.u, cell_map.v)]
    stretches = points.new_tensor([axis.places.shape[-1] for axis in (cell_map.u, cell_map.v)]).real.reshape(2, 1, 1, 1)
    places = _solved(points, *periods).round() * stretches + stretches / 2 - 0.5  # the middle of the nearest cell
    for _ in range(_MOST_STEPS):
        cells = (places / stretches).floor()
        images = cells[0] * periods[0] + cells[1] * periods[1]
        within = torch.minimum((places - cells * stretches).clamp(min=0), stretches - 1e-12)  # whatever the rounding
        r, r_u, r_v = _values(cell_map, *within)
        miss = points - images - r
        if (miss.abs() <= _NEAR_ENOUGH * periods[0].abs()).all():
            break
        steps = _solved(miss, r_u, r_v).nan_to_num(0, 0, 0)
        room = torch.where(steps > 0, 1 - within.frac(), within.frac()).clamp(max=_LONGEST_STEP) + _PAST_A_LINE
        places = places + steps * (room / steps.abs()).amin(dim=0).clamp(max=1)
    if cell_map.u.radii is not None:
        within = _clear_of_arcs(cell_map, within)
    return within[0], within[1], images


def _solved(vectors: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Give how many of the first and of the second make up vectors, along a new first axis."""
    return torch.stack([(vectors.conj() * second).imag, (first.conj() * vectors).imag]) / (first.conj() * second).imag


def _clear_of_arcs(cell_map: CellMap, places: Tensor) -> Tensor:
    """Move the points at which the lines of the grid are nearly parallel towards the middles of their patches."""
    _, r_u, r_v = _values(cell_map, *places)
    sines = (r_u.conj() * r_v).sgn().imag
    inner = places.floor() + places.frac().clamp(_CLEAR_OF_ARCS, 1 - _CLEAR_OF_ARCS)
    is_at_corner = (inner != places).all(dim=0) & (sines < 2 * _CLEAR_OF_ARCS)
    return torch.where(is_at_corner, inner, places)
