"""The field in a stack of layers between two half-spaces, for any basis across the cell.

Let e and h be the coefficients of the two fields that are tangential to the layers, and so continuous from one to the
next. Distances are in units of 1/k, and a prime is the derivative upwards::

                     above         an outgoing wave has h = Y₊ e
    face N    ─────────────────
                  layer N − 1
                       ⋮           in each layer, e′ = i P h and h′ = i Q e
    face 1    ─────────────────    across a face e is continuous, and h rises by the current on it
                    layer 0
    face 0    ─────────────────
                     below         an outgoing wave has h = −Y₋ e

P and Q hold all that there is to know of a layer's materials and of the basis, and the admittances Y₊ and Y₋ all of
the half-spaces. In a layer e″ = −β² e, with the matrix β² = PQ. So from their values e₀ and h₀ in its middle, the
fields at its faces, a distance d above and below, are

    e(±d) = C e₀ ± i S P h₀,        C = cos(βd),  S = sin(βd)/β,                                                 (1)
    h(±d) = C̃ h₀ ± i Q S e₀,        C̃ = P⁻¹ C P.                                                                 (2)

The usual modal method diagonalises β² and joins the layers by scattering matrices (Whittaker and Culshaw, Phys. Rev. B
60, 2610, 1999). Here C and S are found from a thin slice by doubling instead. No eigenvectors are needed, so degenerate
modes do gradients no harm, and a lossless symmetric layer stays in real arithmetic.

C and S overflow for a mode that fades quickly. But (1) and (2) hold just as well if both are multiplied by one function
G of β², and e₀ and h₀ are rescaled to match. `cos_and_sin` chooses a G that keeps them bounded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from neon_hpc.solvers.modal.block_system import solve_blocks
from neon_hpc.solvers.modal.matrix_functions import cos_and_sin

_GRAZING = 1e-15
_FLAT = 1e-10


@dataclass(frozen=True)
class ModalLayer:
    """A layer that does not change along its normal.

    Attributes:
        p: The matrix P of e′ = iPh, as [row, n, n], or its diagonal as [row, n] if the layer mixes no functions. A row
            is one member of the batch in one sector.
        q: The matrix Q of h′ = iQe, likewise.
        thickness: In units of 1/k, as [row].
        is_symmetric: Whether both matrices equal their transposes.
        is_hermitian: Whether both equal their adjoints. If they are neither that nor symmetric, P must be invertible.
        highest_index: As for `cos_and_sin`.
    """

    p: Tensor
    q: Tensor
    thickness: Tensor
    is_symmetric: bool
    is_hermitian: bool = False
    highest_index: Tensor | None = None

    @property
    def is_diagonal(self) -> bool:
        """Whether the matrices are given as their diagonals."""
        return self.p.ndim == 2


class FaceFields(NamedTuple):
    """The fields e and h just over each face, from the lowest up, each as [row, n, source]."""

    e: list[Tensor]
    h: list[Tensor]


class _HalfLayer(NamedTuple):
    """The matrices C, C̃, SP and QS of (1) and (2), or their diagonals if the layer mixes no functions."""

    cos: Tensor
    cos_for_h: Tensor
    sin_p: Tensor
    q_sin: Tensor


def solve_stack(
    layers: Sequence[ModalLayer],
    below: Tensor,
    above: Tensor,
    jumps: Mapping[int, Tensor],
    independent_members: int = 1,
) -> FaceFields:
    """Find the fields at every face.

    All that lies above a face allows only those fields there for which

        h = Y e + b,                                                                                             (3)

    with an admittance Y, and an offset b that comes from currents. At the top, Y is Y₊. A first pass carries (3) down
    through the layers, and at face 0 it meets h = −Y₋ e, which fixes the field. A second pass carries the field up.

    On the way down, a field is known only as a function of the e₀ in a layer's middle. Such a function A e₀ + b is
    held as one matrix [A, b].

    Args:
        layers: From the lowest up.
        below: The admittance Y₋, as [row, n, n] or as its diagonal [row, n].
        above: The admittance Y₊, in the same form.
        jumps: By how much h rises across a face, as [row, n, source], for each face that has a current. There must be
            one. A wave of amplitude e that comes in from below is a jump of 2 Y₋ e at face 0.
        independent_members: As for `cos_and_sin`.
    """
    no_jump = torch.zeros_like(next(iter(jumps.values())))
    size = no_jump.shape[1]
    admittance = above
    offset = -jumps.get(len(layers), no_jump)
    if not layers:
        total = above + below
        e = -offset / total[..., None] if total.ndim == 2 else torch.linalg.solve(total, -offset)
        return FaceFields([e], [times(above, e)])

    crossed: list[tuple[_HalfLayer, Tensor, Tensor]] = []  # with h₀, and e at the bottom, from the second lowest up
    for face in range(len(layers) - 1, 0, -1):
        half = _half_layer(layers[face], independent_members)
        # Putting (1) and (2) at +d into (3) leaves (C̃ − i Y S P) h₀ = (Y C − i Q S) e₀ + b.
        from_e, from_h = _mismatch(half, admittance)
        middle_h = torch.linalg.solve(from_h, torch.cat([from_e, offset], dim=-1))
        # Eliminating e₀ gives (3) for the next layer.
        bottom_e = _joined(half.cos, -1j * times(half.sin_p, middle_h))
        bottom_h = _joined(-1j * half.q_sin, times(half.cos_for_h, middle_h))
        admittance = torch.linalg.solve(bottom_e[..., :size], bottom_h[..., :size], left=False)
        offset = bottom_h[..., size:] - jumps.get(face, no_jump) - admittance @ bottom_e[..., size:]
        crossed.insert(0, (half, middle_h, bottom_e))

    # At the bottom of the lowest layer, h + Y₋ e must be the jump there.
    half = _half_layer(layers[0], independent_members)
    from_e, from_h = _mismatch(half, admittance)
    e, h = solve_blocks((-from_e, from_h, offset), (*_mismatch(half, below), jumps.get(0, no_jump)))
    lowest_e, lowest_h, top_e = _at_faces(half, e, h)
    fields = FaceFields([lowest_e, top_e], [lowest_h])
    for half, middle_h, bottom_e in crossed:
        e = torch.linalg.solve(bottom_e[..., :size], fields.e[-1] - bottom_e[..., size:])
        _, bottom_h, top_e = _at_faces(half, e, middle_h[..., :size] @ e + middle_h[..., size:])
        fields.h.append(bottom_h)
        fields.e.append(top_e)
    fields.h.append(times(above, fields.e[-1]))
    return fields


def _half_layer(layer: ModalLayer, independent_members: int) -> _HalfLayer:
    if layer.is_diagonal:
        cos, sin, _ = bounded_cos_and_sin(layer.p * layer.q, layer.thickness[:, None] / 2)
        return _HalfLayer(cos, cos, sin * layer.p, layer.q * sin)
    cos, sin = cos_and_sin(layer.p @ layer.q, layer.thickness / 2, layer.highest_index, independent_members)
    if layer.is_symmetric:
        cos_for_h = cos.mT
    elif layer.is_hermitian:
        cos_for_h = cos.mH
    else:
        cos_for_h = torch.linalg.solve(layer.p, cos @ layer.p)
    return _HalfLayer(cos, cos_for_h, sin @ layer.p, layer.q @ sin)


def _mismatch(half: _HalfLayer, admittance: Tensor) -> tuple[Tensor, Tensor]:
    """Give Y C − i Q S and C̃ − i Y S P, which turn e₀ and h₀ into the h + Y e at a layer's bottom."""
    from_e = torch.add(times(admittance, half.cos), _dense(half.q_sin), alpha=-1j)
    return from_e, torch.add(_dense(half.cos_for_h), times(admittance, half.sin_p), alpha=-1j)


def _at_faces(half: _HalfLayer, e: Tensor, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give e and h at a layer's bottom and e at its top, from e₀ and h₀."""
    even_e = times(half.cos, e)
    odd_e = 1j * times(half.sin_p, h)
    return even_e - odd_e, times(half.cos_for_h, h) - 1j * times(half.q_sin, e), even_e + odd_e


def _joined(from_e: Tensor, function: Tensor) -> Tensor:
    """Add a multiple of e₀ to a function of it."""
    return function + pad(_dense(from_e), (0, function.shape[-1] - from_e.shape[-1]))


def _dense(matrices: Tensor) -> Tensor:
    return torch.diag_embed(matrices) if matrices.ndim == 2 else matrices


def times(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two batches of matrices. Either may be a diagonal, and one may be real, which halves the cost."""
    if right.ndim == 2:
        return _dense(left) * right[:, None]
    if left.ndim == 2:
        return left[..., None] * right
    if left.is_complex() == right.is_complex():
        return left @ right
    if left.is_complex():
        return times(right.mT, left.mT).mT
    side_by_side = torch.view_as_real(right.resolve_conj()).flatten(-2)
    return torch.view_as_complex((left @ side_by_side).unflatten(-1, (-1, 2)))


def bounded_cos_and_sin(beta_squared: Tensor, distance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give G cos(βd), G sin(βd)/β and G = exp(iβd), for plain numbers β² and not for a matrix."""
    # The ratios of these three are smooth where β is zero, but G is not. A shift keeps their gradient.
    beta_squared = torch.where(beta_squared.abs() < _FLAT, beta_squared - beta_squared.detach() - _FLAT, beta_squared)
    beta = normal_wavenumber(beta_squared)
    beta = torch.where(beta.imag < 0, -beta, beta)  # rounding may leave β² a little gain
    change = torch.expm1(2j * beta * distance)
    return 1 + change / 2, change / (2j * beta), (1j * beta * distance).exp()


def normal_wavenumber(squared: Tensor) -> Tensor:
    """Take the root that travels or fades outwards. An order that grazes exactly counts as only just evanescent."""
    return torch.where(squared.abs() < _GRAZING, -_GRAZING + 0j, squared + 0j).sqrt()


def flux(e: Tensor, h: Tensor) -> Tensor:
    """Give the power Re(e* h) that fields as [..., n, source] carry upwards, in units of a plane wave's in vacuum."""
    return (e.conj() * h).sum(dim=-2).real
