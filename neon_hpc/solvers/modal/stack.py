"""Layers between two half-spaces, for any basis. Distances are in units of 1/k.

In a layer the tangential fields obey e' = iPh and h' = iQe. Its response follows from cos and sin of √(PQ), which are
found by a series and by doubling. No eigenvectors are needed, so degenerate modes do gradients no harm, and a
lossless symmetric layer stays in real arithmetic.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

SERIES_REACH = 2.5
_BLOCKS, _BLOCK_TERMS = 3, 4


@dataclass(frozen=True)
class Layer:
    """`p` and `q` are [batch, n, n]. Unless both are symmetric, `p` must be invertible."""

    p: Tensor
    q: Tensor
    thickness: Tensor
    is_symmetric: bool


def normal_wavenumber(squared: Tensor) -> Tensor:
    """The root that travels or fades outwards. An order that grazes exactly is taken as only just evanescent."""
    return torch.where(squared.abs() < 1e-15, -1e-15 + 0j, squared + 0j).sqrt()


def cos_and_sin(omega: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:
    """cos(βd) and sin(βd)/β for β² = omega, both times one function G of omega that keeps them from overflowing.

    A series gives them for a thin slice, which is then doubled. With C = G cos and S = G sin/β, one doubling is

        C → 2C² − G²,    S → 2CS,    G → G².

    Omega itself takes no part in this. A formula that held it, such as cos² − omega (sin/β)², would multiply the
    rounding errors that do not commute with omega at every step, and a deep layer would lose all its digits.
    """
    identity = torch.eye(omega.shape[-1], dtype=omega.dtype, device=omega.device)
    first = omega * distance[:, None, None] ** 2
    second = first @ first
    third, fourth = second @ first, second @ second
    reach = float(fourth.detach().abs().sum(dim=-1).max()) ** (1 / 8)
    doublings = math.ceil(math.log2(reach / SERIES_REACH)) if SERIES_REACH < reach < math.inf else 0
    shrink = -(0.25**doublings)
    terms = [[shrink**k / math.factorial(2 * k + odd) for k in range(_BLOCKS * _BLOCK_TERMS)] for odd in (0, 1)]
    coefficients = torch.tensor(terms, dtype=omega.dtype, device=omega.device).reshape(2, _BLOCKS, _BLOCK_TERMS)
    blocks = torch.tensordot(coefficients, torch.stack([identity.expand_as(first), first, second, third]), 1)
    series = blocks[:, -1]
    for block in reversed(range(_BLOCKS - 1)):
        series = blocks[:, block] + series @ fourth
    cos, sin = series[0], series[1] * (distance[:, None, None] / 2**doublings)
    common = None  # while G is the identity
    for step in range(doublings):
        if step and step % 2 == 0:
            # cos is never below −1 for a mode that travels or fades, so cos + 3 is safe to divide by.
            divisor = cos + 3 * (identity if common is None else common)
            cos, sin = torch.linalg.solve(divisor, torch.cat([cos, sin], dim=-1)).chunk(2, dim=-1)
            cos_squared = cos @ cos
            common = (identity - 2 * cos + cos_squared) / 9  # G is now (1 − C) / 3
        else:
            cos_squared = cos @ cos
            common = None if common is None else common @ common
        sin = 2 * (cos @ sin)
        cos = 2 * cos_squared - (identity if common is None else common)
    return cos, sin


def _times(left: Tensor, right: Tensor) -> Tensor:
    """A complex matrix times one that may be real, at half the cost if it is."""
    return left @ right if right.is_complex() else torch.complex(left.real @ right, left.imag @ right)


def solve_stack(layers: Sequence[Layer], below: Tensor, above: Tensor, jumps: Mapping[int, Tensor]) -> list[Tensor]:
    """e at each face, from the lowest up, as [batch, n].

    An outgoing wave has h = `above` e at the top, and h = −`below` e at the bottom. Across face i, h rises by
    `jumps[i]`; a wave of amplitude e that comes in from below is a jump of 2 `below` e at face 0.
    """
    zero = torch.zeros_like(above[..., :1])

    def jump(face: int) -> Tensor:
        return jumps[face][..., None] if face in jumps else zero

    # Going down, the fields that the layers above allow are kept as e = E [a; 1] and h = H [a; 1], for any a.
    admittance, offset = above, -jump(len(layers))
    descents = []
    for face, layer in reversed(list(enumerate(layers))):
        cos, sin = cos_and_sin(layer.p @ layer.q, layer.thickness / 2)
        cos_h = cos.mT if layer.is_symmetric else torch.linalg.solve(layer.p, cos @ layer.p)
        sin_p, q_sin = sin @ layer.p, layer.q @ sin
        # a and g are e and h in the middle of the layer.
        driven = torch.cat([_times(admittance, cos) - 1j * q_sin, offset], dim=-1)
        g = torch.linalg.solve(cos_h - 1j * _times(admittance, sin_p), driven)
        even, odd = torch.nn.functional.pad(cos, (0, 1)), 1j * _times(g.mT, sin_p.mT).mT
        e, h = even - odd, _times(g.mT, cos_h.mT).mT - 1j * torch.cat([q_sin, zero.real], dim=-1)
        h = h - torch.nn.functional.pad(jump(face), (cos.shape[-1], 0))
        descents.append((e, even + odd))
        if face:
            admittance = torch.linalg.solve(e[..., :-1], h[..., :-1], left=False)
            offset = h[..., -1:] - admittance @ e[..., -1:]
    if not layers:
        return [torch.linalg.solve(above + below, -offset)[..., 0]]

    balance = h + below @ e
    middle = torch.linalg.solve(balance[..., :-1], -balance[..., -1:])
    fields = [e[..., :-1] @ middle + e[..., -1:]]
    for index, (bottom, top) in enumerate(reversed(descents)):
        if index:
            middle = torch.linalg.solve(bottom[..., :-1], fields[-1] - bottom[..., -1:])
        fields.append(top[..., :-1] @ middle + top[..., -1:])
    return [field[..., 0] for field in fields]


def flux(admittance: Tensor, field: Tensor) -> Tensor:
    """The power that an outgoing field carries, in units of a unit plane wave in vacuum."""
    return (field.conj() * (admittance @ field[..., None])[..., 0]).sum(dim=-1).real
