"""A pillar's cross-section in Fourier orders, for the coarse solver of surrogates.

It converges slowly, but with two or three orders it is far cheaper than the fitted one, and smooth in every size.
With two mirror planes, Ex is a sum of cos·cos terms, Ey of sin·sin and Ez of sin·cos. Sizes are shares of the period.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from neon_hpc.solvers.modal.section import CrossSection, PillarOutline
from neon_hpc.solvers.quadrature import gauss


def _kron(first: Tensor, second: Tensor) -> Tensor:
    product = first[..., :, None, :, None] * second[..., None, :, None, :]
    return product.flatten(-2).flatten(-3, -2)


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _block(upper_left: Tensor, upper_right: Tensor | None, lower_right: Tensor) -> Tensor:
    if upper_right is None:
        upper_right = upper_left.new_zeros(*upper_left.shape[:-1], lower_right.shape[-1])
    return torch.cat([torch.cat([upper_left, upper_right], -1), torch.cat([upper_right.mT, lower_right], -1)], -2)


def _box(fill: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """Multiplication by a centred box, in the cosines and in the sines."""
    fill = fill[..., None, None]
    difference, total = (fill * torch.sinc(fill * (orders[:, None] + sign * orders)) for sign in (-1, 1))
    norm = torch.where(orders == 0, math.sqrt(0.5), torch.ones_like(orders))
    return (difference + total) * norm * norm[:, None], (difference - total)[..., 1:, 1:]


def _strips(
    along: list[Tensor], across: list[Tensor], orders: Tensor, parity: tuple[int, int]
) -> list[tuple[Tensor, Tensor]]:
    """One or two centred rectangles as strips that run along one axis: the box along each, and its band across."""
    if len(along) == 2:
        outer = torch.where(across[0] > across[1], along[0], along[1])
        along, across = [torch.maximum(*along), outer], [torch.minimum(*across), torch.maximum(*across)]
    bands = [_box(size, orders)[parity[1]] for size in across]
    bands[1:] = [band - bands[0] for band in bands[1:]]
    return [(_box(size, orders)[parity[0]], band) for size, band in zip(along, bands, strict=True)]


def _rectangles(
    lengths: list[Tensor], widths: list[Tensor], inside: Tensor, outside: Tensor, orders: Tensor
) -> tuple[Tensor, Tensor]:
    """The matrices for (Ex, Ey) and for Ez, by Li's rules: 1/ε is expanded along a field that crosses a face."""
    inside, outside = inside[:, None, None], outside[:, None, None]

    def excess(box: Tensor) -> Tensor:
        return torch.linalg.inv(_identity(box) / outside + (1 / inside - 1 / outside) * box) - outside * _identity(box)

    def with_outside(parts: list[Tensor]) -> Tensor:
        return sum(parts, outside * _identity(parts[0]))

    xx = with_outside([_kron(excess(box), band) for box, band in _strips(lengths, widths, orders, (0, 0))])
    yy = with_outside([_kron(band, excess(box)) for box, band in _strips(widths, lengths, orders, (1, 1))])
    zz = with_outside([_kron((inside - outside) * box, band) for box, band in _strips(lengths, widths, orders, (1, 0))])
    return _block(xx, None, yy), zz


def _waves(places: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    angles = 2 * math.pi * places[..., None] * orders
    return torch.where(orders == 0, 1.0, math.sqrt(2) * angles.cos()), math.sqrt(2) * angles[..., 1:].sin()


def _outer(first: Tensor, second: Tensor) -> Tensor:
    return first[..., :, None] * second[..., None, :]


def _summed_kron(first: Tensor, second: Tensor) -> Tensor:
    """Over the axis that follows the batch."""
    return torch.einsum("bgij,bgkl->bikjl", first, second).flatten(-2).flatten(1, 2)


def _ellipse(length: Tensor, width: Tensor, inside: Tensor, outside: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    """As `_rectangles`, with 1/ε expanded along the outline's normal, continued over the whole cell."""
    inside, outside = inside[:, None, None], outside[:, None, None]
    points, weights = (torch.tensor(part, device=orders.device) for part in gauss(3 * len(orders) + 12))
    angles = points * (math.pi / 2)
    boxes, waves = _box(length[:, None] * angles.cos(), orders), _waves(width[:, None] / 2 * angles.sin(), orders)
    strip_widths = (width[:, None] * angles.cos() * weights * (math.pi / 2))[..., None, None]
    xx, yy, zz = (
        _summed_kron(boxes[x], strip_widths * _outer(waves[y], waves[y])) for x, y in ((0, 0), (1, 1), (1, 0))
    )

    def direct(cover: Tensor) -> Tensor:
        return outside * _identity(cover) + (inside - outside) * cover

    def gap(cover: Tensor) -> Tensor:
        return direct(cover) - torch.linalg.inv(_identity(cover) / outside + (1 / inside - 1 / outside) * cover)

    normal_x, normal_y = (
        points[:, None] * (width**2 + 1e-12)[:, None, None],
        points * (length**2 + 1e-12)[:, None, None],
    )
    density = _outer(weights, weights) / (normal_x**2 + normal_y**2)
    cos, sin = _waves(points / 2, orders)

    def projection(field: Tensor, left: Tensor, right: Tensor) -> Tensor:
        pairs = _outer(left, right)
        return _summed_kron(pairs.expand(len(field), *pairs.shape), torch.tensordot(field * density, pairs, 1))

    normal = _block(
        projection(normal_x**2, cos, cos), projection(normal_x * normal_y, cos, sin), projection(normal_y**2, sin, sin)
    )
    correction = _block(gap(xx), None, gap(yy)) @ normal.to(inside.dtype)
    return _block(direct(xx), None, direct(yy)) - (correction + correction.mT) / 2, direct(zz)


@dataclass(frozen=True)
class _Basis:
    """The terms within a circle of orders, which converge faster than those of the whole square.

    `tangential` and `normal` pick them for (Ex, Ey) and for Ez. The operators are for a period of one wavelength.
    """

    tangential: Tensor
    normal: Tensor
    divergence: Tensor
    curl_curl: Tensor
    squared_wavenumbers: Tensor


@cache
def _basis(highest: int, device: torch.device | None) -> _Basis:
    with torch.inference_mode(False):  # these also serve later calls that need gradients
        orders = torch.arange(highest + 1, dtype=torch.float64, device=device)
        cosines, sines = torch.diag(torch.ones_like(orders)), torch.diag(torch.ones_like(orders[1:]))
        to_sine = -torch.diag(orders)[1:]
        divergence = torch.cat([_kron(to_sine, cosines), _kron(sines, -to_sine.T)], dim=1)
        curl = torch.cat([-_kron(cosines, to_sine), _kron(-to_sine.T, sines)], dim=1)
        squares = orders[:, None] ** 2 + orders**2
        both = torch.cat([squares.flatten(), squares[1:, 1:].flatten()])
        tangential, normal = ((terms <= highest**2).nonzero()[:, 0] for terms in (both, squares[1:].flatten()))
        curl = curl[:, tangential]
        return _Basis(tangential, normal, divergence[normal][:, tangential], curl.T @ curl, both[tangential])


def fourier_section(outline: PillarOutline, orders: int) -> CrossSection:
    """The cross-section in a circle of Fourier orders. Sizes are [rectangle, member], and ε is [member]."""
    is_ellipse = outline.footprint.kind == "ellipse"
    lengths, widths, inside, outside = outline.lengths, outline.widths, outline.inside, outline.outside
    numbers = torch.arange(orders + 1, dtype=torch.float64, device=lengths.device)
    if is_ellipse:
        tangential, normal = _ellipse(lengths[0], widths[0], inside, outside, numbers)
    else:
        tangential, normal = _rectangles(list(lengths), list(widths), inside, outside, numbers)
    basis = _basis(orders, lengths.device)
    return CrossSection(
        basis.squared_wavenumbers,
        basis.curl_curl,
        basis.divergence.T,
        tangential.index_select(1, basis.tangential).index_select(2, basis.tangential),
        normal.index_select(1, basis.normal).index_select(2, basis.normal),
    )
