"""The parts of a cell's field that its symmetries keep apart, and their response to the incident light.

A basis splits the field into sectors. No layer turns the field of one sector into that of another, so each is solved
by itself in smaller matrices, and one that the light does not reach is left out. All sectors' functions together are
orthonormal over the cell. So amplitudes and powers are both sums over the sectors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.films import solve_lit_stack
from neon_hpc.solvers.modal.stack import FaceFields, ModalLayer, flux, times

# Gives E at points from (region, e, h, x, y). The region is the place of a layer, −1 below them, or their number above
# them. e and h are [row, n, column], the points' x and y are [point] in µm, and E is [copy, row, axis, point, column].
FieldAtPoints = Callable[[int, Tensor, Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Sector:
    """One sector of each member, or several of one size, whose rows repeat the members.

    A sector has several copies if others have the same matrices, as for x and y in a cell that a quarter turn keeps.

    Attributes:
        layers: The stack, from the lowest up.
        normal_wavenumbers: The kz of each function in the half-spaces, as [side, row, n].
        admittances: The half-spaces' admittances as [side, row, n, n], or their diagonals as [side, row, n].
        plane_waves: From e to the tangential E of the light's orders, as [copy, row, wave, n]. The waves are p and then
            s of each order in turn. Its adjoint gives the e of a plane wave.
        field_at: Gives the field at points, and is called only if a user asks for that.
    """

    layers: Sequence[ModalLayer]
    normal_wavenumbers: Tensor
    admittances: Tensor
    plane_waves: Tensor
    field_at: FieldAtPoints


class Expansion(NamedTuple):
    """A cell in some basis.

    Attributes:
        sectors: Those that the light reaches.
        layer_places: For each layer of their stacks, the place of the cell's layer that it is, or is a step of.
        completed: Given the sectors' response, adds the gradients of what would break their symmetry. A basis that
            uses a symmetry only where no gradient could break it has no need of this.
    """

    sectors: Sequence[Sector]
    layer_places: Sequence[int]
    completed: "Callable[[Response], Response] | None" = None


class LitSector(NamedTuple):
    """A sector's incident e, and its fields. The sources are p and then s light on each copy in turn."""

    sector: Sector
    incident: Tensor
    fields: FaceFields


class Response(NamedTuple):
    """What a cell makes of p and of s light whose tangential E is 1. The last axis of each is that of those two.

    Attributes:
        waves: The tangential E that leaves, as [member, side, wave, incident].
        upward: The power that crosses each face upwards, as [member, face, incident].
        incoming: The incident power, as [member, incident].
        reflected: The reflected power, likewise.
        intensity: The mean of the tangential |E|² on each face, as [member, face, incident], with no gradient.
    """

    waves: Tensor
    upward: Tensor
    incoming: Tensor
    reflected: Tensor
    intensity: Tensor


def lit(sector: Sector, batch: ProblemBatch) -> LitSector:
    """Solve a sector for its part of the incident light."""
    incident = sector.plane_waves[:, :, batch.lit_waves].permute(1, 3, 0, 2).flatten(2).conj().to(torch.complex128)
    below, above = sector.admittances
    return LitSector(
        sector, incident, solve_lit_stack(sector.layers, below, above, incident, batch.independent_members)
    )


def response_of(sectors: Sequence[LitSector], members: int) -> Response:
    """Add up what the sectors give."""
    parts = [_response(sector, members) for sector in sectors]
    return Response(*(sum(values[1:], values[0]) for values in zip(*parts, strict=True)))


class _UnlessUnused(torch.autograd.Function):
    """Passes fields on, and spares their sector the backward pass if the function that is differentiated ignores it."""

    @staticmethod
    def forward(_: object, e: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        return e.clone(), h.clone()

    @staticmethod
    def backward(_: object, by_e: Tensor, by_h: Tensor) -> tuple[Tensor | None, Tensor | None]:
        return (by_e, by_h) if by_e.any() or by_h.any() else (None, None)


def _response(lit_sector: LitSector, members: int) -> Response:
    sector, incident, fields = lit_sector
    e = torch.stack(fields.e, dim=1)
    h = torch.stack(fields.h, dim=1)
    if e.requires_grad:
        e, h = _UnlessUnused.apply(e, h)
    incident_h = times(sector.admittances[0], incident)
    reflected = e[:, 0] - incident
    leaving = torch.stack([reflected, e[:, -1]], dim=1).unflatten(-1, (-1, 2))
    waves = torch.einsum("crwn,rsnci->rswi", sector.plane_waves.to(leaving.dtype), leaving)

    def of_members(by_row: Tensor) -> Tensor:
        return by_row.unflatten(0, (-1, members)).sum(dim=0)

    def total(by_source: Tensor) -> Tensor:
        return of_members(by_source.unflatten(-1, (-1, 2)).sum(dim=-2))

    return Response(
        waves=of_members(waves),
        upward=total(flux(e, h)),
        incoming=total(flux(incident, incident_h)),
        reflected=total(flux(reflected, incident_h - h[:, 0])),
        intensity=total(flux(e.detach(), e.detach())),
    )
