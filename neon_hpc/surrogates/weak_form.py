"""The 2D Helmholtz equation over a whole period, as the residual of a field. Nothing here solves it.

Between the lowest and the highest face, a field is a sum of Fourier orders along x times polynomials along y. The
first two polynomials are its values on those faces, where exact ports stand for the half-spaces.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.polynomial import Legendre, legendre
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.stack import normal_wavenumber
from neon_hpc.surrogates.structures import extent, permittivity_at

POLYNOMIALS, POINTS_ALONG_Y, POINTS_ALONG_X = 12, 48, 128


def polynomials(places: Array, derivative: int = 0) -> Array:
    """Over (place, polynomial), for places from 0 to 1."""
    ends = [Legendre([0.5, sign / 2], [0, 1]) for sign in (-1, 1)]
    bubbles = [(2 * n + 1) ** 0.5 * Legendre.basis(n, [0, 1]).integ(lbnd=0) for n in range(1, POLYNOMIALS - 1)]
    return np.stack([one.deriv(derivative)(places) for one in (*ends, *bubbles)], -1)


@cache
def _quadrature() -> tuple[Tensor, Tensor, Tensor]:
    """Its places, and what each adds to the mass and the stiffness matrix."""
    places, weights = legendre.leggauss(POINTS_ALONG_Y)
    places = (places + 1) / 2
    mass, stiffness = (np.einsum("s,sp,sq->spq", weights / 2, *[polynomials(places, order)] * 2) for order in (0, 1))
    return torch.tensor(places), torch.tensor(mass + 0j), torch.tensor(stiffness + 0j)


@dataclass(frozen=True)
class WeakForm:
    """The true field u, over (order, polynomial), has `matrix` u = `drive` at the zeroth order's lower face."""

    matrix: Tensor
    drive: Tensor
    norm: Tensor  # the same without signs, loss or ports, which says how large a field or a residual is
    shares: Tensor  # of the incident power, that each order carries for an amplitude of one: (row, side, order)
    kx: Tensor
    ky: Tensor


def weak_form(problem: Helmholtz, highest: int) -> WeakForm:
    """Of a problem from `batches`, with a wave of amplitude one on the lower face."""
    batch, (low, high) = ProblemBatch(problem), extent(problem)
    places, mass, stiffness = (values.to(low.device) for values in _quadrature())
    k, period, height = (
        values[:, None] for values in (2 * torch.pi / batch.wavelength, batch.real(problem.period), high - low)
    )
    media = torch.stack([batch.permittivity(problem.below), batch.permittivity(problem.above)], 1)[..., None]
    orders, across = batch.arange(-highest, highest + 1), POINTS_ALONG_X if highest else 1
    kx = (
        k * media[:, 0].sqrt().real * batch.real(problem.angle).deg2rad().sin()[:, None]
        + 2 * torch.pi * orders / period
    )
    ky = k[..., None] * normal_wavenumber(media - (kx / k)[:, None] ** 2)
    x = (batch.arange(across) + 0.5) / across
    epsilon = permittivity_at(problem, (period * x)[:, None], (low[:, None] + height * places)[..., None])
    ones, waves = (
        torch.ones_like(epsilon),
        (-2j * torch.pi * x[:, None, None] * (orders[:, None] - orders)).exp() / across,
    )
    alpha, beta, ports = (1 / epsilon, ones, ky / media) if problem.polarization == "Hz" else (ones, epsilon, ky)

    def volume(alpha: Tensor, beta: Tensor) -> Tensor:
        alpha, beta = (torch.tensordot(values, waves, 1) for values in (alpha, beta))
        plain = alpha * (kx[:, :, None] * kx[:, None])[:, None] - beta * k[..., None, None] ** 2
        return torch.einsum(
            "bsmn,spq->bmpnq", torch.cat([alpha, plain * height[..., None, None] ** 2], 1), torch.cat([stiffness, mass])
        )

    matrix = volume(alpha, beta)
    for side in (0, 1):
        matrix[:, :, side, :, side] -= torch.diag_embed(1j * height * ports[:, side])
    norm = volume(ones * alpha.abs().mean(), -ones * beta.abs().mean()).real.mean(0)
    size, incoming = len(orders) * POLYNOMIALS, ports[:, 0, highest]
    shares = ports.real / incoming.real[:, None, None]
    return WeakForm(
        matrix.reshape(-1, size, size), -2j * height[:, 0] * incoming, norm.reshape(size, size), shares, kx, ky
    )
