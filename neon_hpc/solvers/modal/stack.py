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
60, 2610, 1999). Here C and S are found by a series and by doubling instead. No eigenvectors are needed, so degenerate
modes do gradients no harm, and a lossless symmetric layer stays in real arithmetic.

C and S overflow for a mode that fades quickly. But (1) and (2) hold just as well if both are multiplied by one function
G of β², and e₀ and h₀ are rescaled to match. `cos_and_sin` chooses a G that keeps them bounded.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from neon_hpc.arrays import Array

# The largest |βd| for which the series is summed. The first term that it leaves out is then below 1e-14.
SERIES_REACH = 2.5
# The series has 12 terms, in 3 blocks of 4.
_BLOCKS = 3
_BLOCK_TERMS = 4
_GRAZING = 1e-15


@dataclass(frozen=True)
class Layer:
    """A layer that does not change along its normal.

    Attributes:
        p: The matrix P of e′ = iPh, as [row, n, n]. A row is one member of the batch in one polarisation.
        q: The matrix Q of h′ = iQe, likewise.
        thickness: In units of 1/k, as [row].
        is_symmetric: Whether both matrices equal their transposes. If they do not, `p` must be invertible.
    """

    p: Tensor
    q: Tensor
    thickness: Tensor
    is_symmetric: bool


class _LayerFields(NamedTuple):
    """The fields at a layer's faces, as functions of the e₀ in its middle, which is still unknown.

    Each is a matrix M of n + 1 columns that stands for the field M[:, :-1] e₀ + M[:, -1]. Its last column is what the
    currents above drive.
    """

    top_e: Tensor
    bottom_e: Tensor
    bottom_h: Tensor


def solve_stack(
    layers: Sequence[Layer], below: Tensor, above: Tensor, jumps: Mapping[int, Tensor], independent_members: int = 1
) -> list[Tensor]:
    """Find the field e at every face.

    All that lies above a face allows only those fields there for which

        h = Y e + b,                                                                                             (3)

    with an admittance Y, and an offset b that comes from currents. At the top, Y is Y₊. A first pass carries (3) down
    through the layers, and at face 0 it meets h = −Y₋ e, which fixes the field. A second pass carries the field up.

    Args:
        layers: From the lowest up.
        below: The admittance Y₋, as [row, n, n].
        above: The admittance Y₊, likewise.
        jumps: By how much h rises across a face, as [row, n], for each face that has a current. A wave of amplitude e
            that comes in from below is a jump of 2 Y₋ e at face 0.
        independent_members: As for `cos_and_sin`.

    Returns:
        The field e at each face, from the lowest up, as [row, n].
    """
    no_jump = torch.zeros_like(above[..., :1])

    def jump(face: int) -> Tensor:
        return jumps[face][..., None] if face in jumps else no_jump

    admittance = above
    offset = -jump(len(layers))
    if not layers:
        return [torch.linalg.solve(above + below, -offset)[..., 0]]

    crossed: list[tuple[Tensor, Tensor]] = []  # e at the bottom and at the top of each layer, from the lowest up
    for face, layer in reversed(list(enumerate(layers))):
        top_e, bottom_e, bottom_h = _cross_downwards(layer, admittance, offset, independent_members)
        h_under_face = bottom_h - pad(jump(face), (above.shape[-1], 0))
        crossed.insert(0, (bottom_e, top_e))
        if face > 0:  # eliminating e₀ gives (3) for the next layer
            admittance = torch.linalg.solve(bottom_e[..., :-1], h_under_face[..., :-1], left=False)
            offset = h_under_face[..., -1:] - admittance @ bottom_e[..., -1:]

    mismatch = h_under_face + below @ bottom_e  # which must be zero
    middle = torch.linalg.solve(mismatch[..., :-1], -mismatch[..., -1:])
    fields = [_evaluated(bottom_e, middle)]
    for face, (bottom_e, top_e) in enumerate(crossed):
        if face > 0:
            middle = torch.linalg.solve(bottom_e[..., :-1], fields[face] - bottom_e[..., -1:])
        fields.append(_evaluated(top_e, middle))
    return [field[..., 0] for field in fields]


def _cross_downwards(layer: Layer, admittance: Tensor, offset: Tensor, independent_members: int) -> _LayerFields:
    """Give the fields in a layer whose top face obeys (3).

    Putting (1) and (2) at +d into (3) leaves h₀ as a function of e₀:

        (C̃ − i Y S P) h₀ = (Y C − i Q S) e₀ + b.
    """
    cos, sin = cos_and_sin(layer.p @ layer.q, layer.thickness / 2, independent_members)
    cos_for_h = cos.mT if layer.is_symmetric else torch.linalg.solve(layer.p, cos @ layer.p)
    sin_p = sin @ layer.p
    q_sin = layer.q @ sin

    right_side = torch.cat([_times(admittance, cos) - 1j * q_sin, offset], dim=-1)
    middle_h = torch.linalg.solve(cos_for_h - 1j * _times(admittance, sin_p), right_side)

    # The parts of (1) and (2) that are even and odd in d. The transposes put the real factor on the right.
    even_e = pad(cos, (0, 1))
    odd_e = 1j * _times(middle_h.mT, sin_p.mT).mT
    even_h = _times(middle_h.mT, cos_for_h.mT).mT
    odd_h = 1j * pad(q_sin, (0, 1))
    return _LayerFields(top_e=even_e + odd_e, bottom_e=even_e - odd_e, bottom_h=even_h - odd_h)


def _evaluated(field: Tensor, middle: Tensor) -> Tensor:
    """Give one of the `_LayerFields` for a known e₀."""
    return field[..., :-1] @ middle + field[..., -1:]


def _times(left: Tensor, right: Tensor) -> Tensor:
    """Multiply a complex matrix by one that may be real, at half the cost if it is."""
    return left @ right if right.is_complex() else torch.complex(left.real @ right, left.imag @ right)


def cos_and_sin(beta_squared: Tensor, distance: Tensor, independent_members: int = 1) -> tuple[Tensor, Tensor]:
    """Give cos(βd) and sin(βd)/β, both times one function G of β² that keeps them from overflowing.

    Both are power series in x = (βd)². These are summed for a slice that is thin enough, which is then doubled until
    it is d thick. For this way to the cosine of a matrix, see Sastre and others, Appl. Math. Comput. 312, 66, 2017.

    Args:
        beta_squared: The matrix β², as [row, n, n].
        distance: The distance d, as [row].
        independent_members: Each doubling costs some digits. By default all rows are doubled as often as the thickest
            needs, which is quickest. Given the number of members, whose rows repeat with that period, each is doubled
            only as often as it would be alone.
    """
    x = beta_squared * distance[:, None, None] ** 2
    x_squared = x @ x
    low_powers = torch.stack([identity_like(x).expand_as(x), x, x_squared, x_squared @ x])
    x_fourth = x_squared @ x_squared

    row_sums = x_fourth.detach().abs().sum(dim=-1)
    norms = row_sums.reshape(-1, independent_members, x.shape[-1]).amax(dim=(0, 2))
    needed = _doublings_needed(norms.numpy(force=True))
    counts = np.unique(needed).tolist()
    if len(counts) == 1:
        return _doubled(*_thin_slice(low_powers, x_fourth, distance, counts[0]), counts[0])

    cos = torch.empty_like(x)
    sin = torch.empty_like(x)
    needed_by_row = np.tile(needed, len(x) // independent_members)
    for doublings in counts:
        rows = torch.as_tensor(np.flatnonzero(needed_by_row == doublings), device=x.device)
        thin_slice = _thin_slice(low_powers[:, rows], x_fourth[rows], distance[rows], doublings)
        cos[rows], sin[rows] = _doubled(*thin_slice, doublings)
    return cos, sin


def _doublings_needed(norms: Array) -> Array:
    """Count how often d must be halved for the series to reach it, from the `norms` of (βd)⁸, which bound |βd|."""
    reach = np.where(np.isfinite(norms), norms, 0) ** (1 / 8)
    return np.ceil(np.log2(np.maximum(reach / SERIES_REACH, 1))).astype(int)


def _thin_slice(low_powers: Tensor, x_fourth: Tensor, distance: Tensor, halvings: int) -> tuple[Tensor, Tensor]:
    """Sum the series for cos(βt) and sin(βt)/β, where t is the distance after so many halvings.

    With y = −x / 4^halvings, they are Σ yᵏ/(2k)! and t Σ yᵏ/(2k + 1)!. Each block of four terms is a sum of the
    `low_powers` 1, x, x² and x³, and Horner's rule in x⁴ joins the blocks. That is Paterson and Stockmeyer's scheme,
    which needs few products of matrices.
    """
    shrink = -(0.25**halvings)
    terms = [[shrink**k / math.factorial(2 * k + odd) for k in range(_BLOCKS * _BLOCK_TERMS)] for odd in (0, 1)]
    coefficients = torch.tensor(terms, dtype=x_fourth.dtype, device=x_fourth.device).reshape(2, _BLOCKS, _BLOCK_TERMS)
    blocks = torch.tensordot(coefficients, low_powers, 1)
    series = blocks[:, -1]
    for block in reversed(range(_BLOCKS - 1)):
        series = blocks[:, block] + series @ x_fourth
    return series[0], series[1] * (distance[:, None, None] / 2**halvings)


def _doubled(cos: Tensor, sin: Tensor, doublings: int) -> tuple[Tensor, Tensor]:
    """Double the distance of a cosine and a sine so many times.

    With C = G cos and S = G sin/β, and G = 1 at first, one doubling is

        C → 2C² − G²,    S → 2CS,    G → G².

    β² itself takes no part in this. A formula that held it, such as cos² − β² (sin/β)², would multiply the rounding
    errors that do not commute with β² at every step, and a deep layer would lose all its digits.

    After every second doubling, C, S and G are divided by C + 3G to keep them bounded. That is safe, because the
    cosine is never below −1 for a mode that travels or fades.
    """
    identity = identity_like(cos)
    scale = identity  # G
    for step in range(doublings):
        if step > 0 and step % 2 == 0:
            cos, sin = torch.linalg.solve(cos + 3 * scale, torch.cat([cos, sin], dim=-1)).chunk(2, dim=-1)
            cos_squared = cos @ cos
            scale_squared = (identity - 2 * cos + cos_squared) / 9  # the division has left G = (1 − C) / 3
        else:
            cos_squared = cos @ cos
            scale_squared = identity if scale is identity else scale @ scale
        sin = 2 * (cos @ sin)
        cos = 2 * cos_squared - scale_squared
        scale = scale_squared
    return cos, sin


def identity_like(matrices: Tensor) -> Tensor:
    """Give one identity matrix with the size, type and device of these."""
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def normal_wavenumber(squared: Tensor) -> Tensor:
    """Take the root that travels or fades outwards. An order that grazes exactly counts as only just evanescent."""
    return torch.where(squared.abs() < _GRAZING, -_GRAZING + 0j, squared + 0j).sqrt()


def flux(admittance: Tensor, field: Tensor) -> Tensor:
    """Give the power Re(e* Y e) that an outgoing field carries, in units of a unit plane wave in vacuum."""
    return (field.conj() * (admittance @ field[..., None])[..., 0]).sum(dim=-1).real
