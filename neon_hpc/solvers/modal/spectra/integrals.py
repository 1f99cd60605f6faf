"""The Fourier coefficients of what lies within and on visible boundaries.

Both ways take two tables over [member, channel, material]: the excess of some real functions over the background, and
the real and imaginary parts of ln ε.
"""

import numpy as np
import torch
from scipy.special import j0, j1
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import Numbers, Outline, plain
from neon_hpc.solvers.modal.spectra.curves import components, cross
from neon_hpc.solvers.modal.spectra.quadrature import VisibleBoundaries
from neon_hpc.solvers.modal.spectra.waves import Orders

_LEAST_PHASE = 1e-100


def along_boundaries(
    boundaries: VisibleBoundaries[Numbers], excess: Tensor, logarithms: Tensor, is_edge: Array, orders: Orders
) -> tuple[Tensor, Tensor]:
    """Give the coefficients of the excess, and of the edge tensor on the pieces that are edges: [member, channel, K].

    With e = exp(−2πi(mU + nV)), the integral of e over an area is ∮ e dV / (−2πim), or ∮ e dU / (2πin), or ∮ U dV.
    """
    pieces = boundaries.pieces
    points = boundaries.points(orders.highest_wavenumbers(plain(boundaries.first), plain(boundaries.second)))
    first = boundaries.first[:, None]
    second = boundaries.second[:, None]
    area = cross(first, second)
    u, v = map(orders.tensor, components(points.place, first, second))
    steps = components(points.velocity * (points.weight * area / abs(area)), first, second)
    du, dv = (orders.tensor(step)[:, None] for step in steps)

    speed = abs(points.velocity)
    doubled = points.velocity**2 / speed  # at twice the tangent's angle
    normals = boundaries.arithmetic.library.stack([speed - doubled.real, -doubled.imag, speed + doubled.real], 1)
    shares = boundaries.arithmetic.real(is_edge[points.piece]) * points.weight / (2 * abs(area))

    table = torch.cat([excess, logarithms], dim=1)
    left, right = (
        table.gather(2, orders.tensor(side[points.piece])[:, None].expand(*table.shape[:2], -1))
        for side in (pieces.left, pieces.right)
    )
    areas = excess.shape[1]
    jumps, contrast = (left - right).split([areas, 2], dim=1)
    edges = contrast.square().sum(dim=1, keepdim=True) * orders.tensor(normals * shares[:, None])
    tables = orders.point_tables(torch.cat([jumps * dv, edges, jumps * du], dim=1), u, v, areas=areas)
    # What lies on the right may be a shifted copy, whose area is closed only once the piece is shifted back.
    shifts = orders.tensor(pieces.right_steps[points.piece, 0])[:, None]
    tables[:, :areas, 0, 0] = ((jumps * u[:, None] + right[:, :areas] * shifts) * dv).sum(dim=2)
    sums = orders.picked(tables)
    divisors = np.where(orders.m != 0, -orders.m, orders.n) * (2j * np.pi)
    return sums[:, :areas] * orders.tensor(1 / np.where(divisors, divisors, 1)), sums[:, areas:]


def nested_discs(boundaries: VisibleBoundaries[Array], excess: Tensor, logarithms: Tensor, orders: Orders) -> Tensor:
    """Give the same, joined, for a round post or a ring whose geometry needs no gradient. This is quicker."""
    parts = []
    for inner, coat in enumerate(boundaries.coats, start=1):
        disc = orders.tensor(_disc_coefficients(coat.outline, boundaries.first, boundaries.second, orders))
        jumps, contrast = (table[..., inner, None] - table[..., inner - 1, None] for table in (excess, logarithms))
        parts.append(torch.cat([jumps * disc[:, :1], contrast.square().sum(dim=1, keepdim=True) * disc[:, 1:]], dim=1))
    return parts[0] if len(parts) == 1 else parts[0] + parts[1]


def _disc_coefficients(circle: Outline[Array], first: Array, second: Array, orders: Orders) -> Array:
    """Give those of a circle's inside, and then of the xx, xy and yy of n nᵀ on it, as [member, 4, K].

    They are 2πR² J₁/(GR) and πR (J₀ − J₂ cos 2φ, −J₂ sin 2φ, J₀ + J₂ cos 2φ) over the cell's area, where φ is the
    direction of G, and the Bessel functions are taken at GR. They are real if the circle lies about the origin.
    """
    area = cross(first, second)[:, None]
    x, y = (
        (2 * np.pi / area) * (np.outer(of_m, orders.m) + np.outer(of_n, orders.n))
        for of_m, of_n in ((second.imag, -first.imag), (-second.real, first.real))
    )
    squares = np.maximum(x * x + y * y, _LEAST_PHASE)
    radius = abs(circle.u)
    phases = np.maximum(radius * np.sqrt(squares), _LEAST_PHASE)
    inside = 2 * j1(phases) / phases
    even = j0(phases)
    second_harmonic = (inside - even) / squares
    along_axes = second_harmonic * (x * x - y * y)
    parts = np.stack([radius * inside, even - along_axes, -2 * x * y * second_harmonic, even + along_axes], axis=1)
    parts *= (np.pi * radius / abs(area))[:, None]
    if circle.center.any():
        return np.asarray(parts * np.exp(-1j * (x * circle.center.real + y * circle.center.imag))[:, None])
    return parts
