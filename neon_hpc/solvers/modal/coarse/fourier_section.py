"""A pillar's cross-section in Fourier orders, for the coarse solver of surrogates.

It converges slowly, but with two or three orders it is far cheaper than the fitted one, and smooth in every size.
With two mirror planes, Ex is a sum of cos·cos terms, Ey of sin·sin and Ez of sin·cos. Sizes are shares of the period.

Let ⟦f⟧ be the matrix that multiplies a truncated series by the function f. The product εE is not always ⟦ε⟧ E. Where E
lies along a face it is continuous, and that direct rule holds. Where it crosses a face, ε and E jump together while
their product does not, and the inverse rule ⟦1/ε⟧⁻¹ E converges far faster. For rectangles the two rules are applied
axis by axis (Li, J. Opt. Soc. Am. A 14, 2758, 1997), and for an ellipse along and across a field of normals (Schuster
and others, J. Opt. Soc. Am. A 24, 2880, 2007).
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import assert_never

import torch
from torch import Tensor

from neon_hpc.solvers.modal.coarse.section import CrossSection, PillarOutline
from neon_hpc.solvers.modal.kronecker import block_diagonal, kron, summed_kron, symmetric_blocks
from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.quadrature import gauss

# The places of the two kinds of term in a pair of matrices or of tables.
_COS = 0
_SIN = 1
# This gives an ellipse of no size a normal.
_LEAST_SQUARED_SIZE = 1e-12


def fourier_section(outline: PillarOutline, orders: int) -> CrossSection:
    """Give an outline's matrices in the Fourier orders (m, n) with m² + n² ≤ `orders`²."""
    device = outline.lengths.device
    numbers = torch.arange(orders + 1, dtype=torch.float64, device=device)
    rules = _Rules(outline.inside[:, None, None], outline.outside[:, None, None])
    match outline.footprint.upright_kind:
        case "rectangle" | "cross":
            tangential, normal = _rectangles(outline.lengths, outline.widths, rules, numbers)
        case "ellipse":
            tangential, normal = _ellipse(outline.lengths[0], outline.widths[0], rules, numbers)
        case unknown:
            assert_never(unknown)
    circle = _circle_of_orders(orders, device)
    return CrossSection(
        squared_wavenumbers=circle.squared_wavenumbers,
        curl_curl=circle.curl_curl,
        gradient=circle.divergence.T,
        tangential_epsilon=tangential.index_select(1, circle.tangential).index_select(2, circle.tangential),
        normal_epsilon=normal.index_select(1, circle.normal).index_select(2, circle.normal),
    )


@dataclass(frozen=True)
class _Rules:
    """The two ways to multiply by ε, given the `cover`: the matrix of the function that is 1 in the pillar."""

    inside: Tensor
    outside: Tensor

    def direct(self, cover: Tensor) -> Tensor:
        return self.outside * identity_like(cover) + (self.inside - self.outside) * cover

    def inverse(self, cover: Tensor) -> Tensor:
        return torch.linalg.inv(identity_like(cover) / self.outside + (1 / self.inside - 1 / self.outside) * cover)


def _rectangles(lengths: Tensor, widths: Tensor, rules: _Rules, orders: Tensor) -> tuple[Tensor, Tensor]:
    """Give the matrices of ε for (Ex, Ey) and for Ez, for a rectangle or a cross.

    For Ex, the pillar is cut into strips along x. Each adds the inverse rule along it times the direct rule across it.
    For Ey the strips run along y, and Ez takes the direct rule along both axes.
    """

    def excess(box: Tensor) -> Tensor:
        return rules.inverse(box) - rules.outside * identity_like(box)

    def with_outside(strips: list[Tensor]) -> Tensor:
        return sum(strips, rules.outside * identity_like(strips[0]))

    contrast = rules.inside - rules.outside
    xx = [kron(excess(box), band) for box, band in _strips(lengths, widths, orders, _COS, _COS)]
    yy = [kron(band, excess(box)) for box, band in _strips(widths, lengths, orders, _SIN, _SIN)]
    zz = [kron(contrast * box, band) for box, band in _strips(lengths, widths, orders, _SIN, _COS)]
    return block_diagonal(with_outside(xx), with_outside(yy)), with_outside(zz)


def _strips(
    along: Tensor, across: Tensor, orders: Tensor, term_along: int, term_across: int
) -> list[tuple[Tensor, Tensor]]:
    """Cut one or two centred rectangles into strips along one axis, and give each one's box along and band across.

    Two rectangles make a middle strip, which is as long as the longer and as wide as the narrower, and a pair of outer
    strips, which are the rest of the wider.
    """
    if len(along) == 1:
        return [(_box(along[0], orders)[term_along], _box(across[0], orders)[term_across])]
    middle_band = _box(torch.minimum(*across), orders)[term_across]
    outer_band = _box(torch.maximum(*across), orders)[term_across] - middle_band
    middle_box = _box(torch.maximum(*along), orders)[term_along]
    outer_box = _box(torch.where(across[0] > across[1], along[0], along[1]), orders)[term_along]
    return [(middle_box, middle_band), (outer_box, outer_band)]


def _ellipse(length: Tensor, width: Tensor, rules: _Rules, orders: Tensor) -> tuple[Tensor, Tensor]:
    """Give the matrices of ε for (Ex, Ey) and for Ez, for an ellipse.

    With N the projection onto the outline's normal and Δ = ⟦ε⟧ − ⟦1/ε⟧⁻¹, the tangential one is ⟦ε⟧ − (ΔN + NΔ) / 2.
    Taking the mean of both products keeps it symmetric, and so conserves power.
    """
    points, weights = (torch.tensor(part, device=orders.device) for part in gauss(3 * len(orders) + 12))
    # The ellipse is a sum of thin strips along x, at y = b sin θ, each of which is a box that is 2a cos θ long.
    angles = points * (math.pi / 2)
    boxes = _box(length[:, None] * angles.cos(), orders)
    waves = _waves(width[:, None] / 2 * angles.sin(), orders)
    strip_widths = (width[:, None] * angles.cos() * weights * (math.pi / 2))[..., None, None]

    def cover(term_x: int, term_y: int) -> Tensor:
        return summed_kron(boxes[term_x], strip_widths * _outer(waves[term_y], waves[term_y]))

    covers = (cover(_COS, _COS), cover(_SIN, _SIN))
    direct_xx, direct_yy = map(rules.direct, covers)
    inverse_xx, inverse_yy = map(rules.inverse, covers)
    difference = block_diagonal(direct_xx - inverse_xx, direct_yy - inverse_yy)
    correction = difference @ _normal_projection(length, width, orders, points, weights).to(difference.dtype)
    return block_diagonal(direct_xx, direct_yy) - (correction + correction.mT) / 2, rules.direct(cover(_SIN, _COS))


def _normal_projection(length: Tensor, width: Tensor, orders: Tensor, points: Tensor, weights: Tensor) -> Tensor:
    """Give the matrix of n nᵀ, where the unit vector n along (b² x, a² y) continues the normal over the whole cell."""
    normal_x = points[:, None] * (width**2 + _LEAST_SQUARED_SIZE)[:, None, None]
    normal_y = points * (length**2 + _LEAST_SQUARED_SIZE)[:, None, None]
    density = _outer(weights, weights) / (normal_x**2 + normal_y**2)
    cos, sin = _waves(points / 2, orders)

    def projection(field: Tensor, left: Tensor, right: Tensor) -> Tensor:
        pairs = _outer(left, right)
        return summed_kron(pairs.expand(len(field), *pairs.shape), torch.tensordot(field * density, pairs, 1))

    return symmetric_blocks(
        projection(normal_x**2, cos, cos), projection(normal_x * normal_y, cos, sin), projection(normal_y**2, sin, sin)
    )


def _box(fill: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """Give the matrices that multiply by a centred box, in the cosines and in the sines.

    A box that fills the share f has the Fourier coefficients cₘ = f sinc(fm), and the entries are cₘ₋ₙ ± cₘ₊ₙ.
    """
    fill = fill[..., None, None]
    difference, total = (fill * torch.sinc(fill * (orders[:, None] + sign * orders)) for sign in (-1, 1))
    norm = torch.where(orders == 0, math.sqrt(0.5), torch.ones_like(orders))
    return (difference + total) * norm * norm[:, None], (difference - total)[..., 1:, 1:]


def _waves(places: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """Give the orthonormal cosines and sines at some places, as [..., order]. There is no sine of order 0."""
    angles = 2 * math.pi * places[..., None] * orders
    return torch.where(orders == 0, 1.0, math.sqrt(2) * angles.cos()), math.sqrt(2) * angles[..., 1:].sin()


@dataclass(frozen=True)
class _CircleOfOrders:
    """The terms within a circle of orders, which converge faster than those of the whole square.

    `tangential` and `normal` pick them from the square for (Ex, Ey) and for Ez. The rest is as in `CrossSection`.
    """

    tangential: Tensor
    normal: Tensor
    divergence: Tensor
    curl_curl: Tensor
    squared_wavenumbers: Tensor


@cache
def _circle_of_orders(highest: int, device: torch.device | None) -> _CircleOfOrders:
    with torch.inference_mode(False):  # these also serve later calls that need gradients
        orders = torch.arange(highest + 1, dtype=torch.float64, device=device)
        same_cosines = torch.diag(torch.ones_like(orders))
        same_sines = torch.diag(torch.ones_like(orders[1:]))
        cosine_derivative = -torch.diag(orders)[1:]
        sine_derivative = -cosine_derivative.T
        divergence = torch.cat([kron(cosine_derivative, same_cosines), kron(same_sines, sine_derivative)], dim=1)
        curl = torch.cat([-kron(same_cosines, cosine_derivative), kron(sine_derivative, same_sines)], dim=1)

        squares = orders[:, None] ** 2 + orders**2
        tangential_squares = torch.cat([squares.flatten(), squares[1:, 1:].flatten()])
        tangential = (tangential_squares <= highest**2).nonzero()[:, 0]
        normal = (squares[1:].flatten() <= highest**2).nonzero()[:, 0]
        curl = curl[:, tangential]
        return _CircleOfOrders(
            tangential, normal, divergence[normal][:, tangential], curl.T @ curl, tangential_squares[tangential]
        )


def _outer(first: Tensor, second: Tensor) -> Tensor:
    return first[..., :, None] * second[..., None, :]
