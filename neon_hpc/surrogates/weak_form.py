"""The 2D Helmholtz equation over a whole period, as the residual of a field. Nothing here solves it.

The equation is ∇·(α ∇u) + k² β u = 0, with (α, β) = (1, ε) for Ez and (1/ε, 1) for Hz. Between the lowest and the
highest face, which lie h apart, a field is a sum of Fourier orders m along x times polynomials p along y:

    u(x, y) = Σ u_mp exp(i kx_m x) φ_p(s),    s = (y − lowest) / h.

Only φ_0 is not zero on the lower face and only φ_1 on the upper, so u_m0 and u_m1 are the orders' amplitudes there.
Multiplying the equation by a conjugated basis function, integrating by parts and scaling by h gives A u = d:

    A_mp,nq = ∫ α_m−n φ_p′ φ_q′ ds + h² ∫ (kx_m kx_n α_m−n − k² β_m−n) φ_p φ_q ds − i h Y_mp δ_mn δ_pq,

where α_m−n(s) and β_m−n(s) are Fourier coefficients along x. The last term, for p = 0 and 1 only, is the exact port
that stands for each half-space: an order that leaves has α ∂u/∂n = i Y u, with the admittance Y = α ky. The incident
wave, of amplitude one on the lower face, leaves the one entry d_00 = −2i h Y_00.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import Legendre, legendre
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.stack import normal_wavenumber
from neon_hpc.surrogates.structures import extent, permittivity_at

POLYNOMIALS = 12
POINTS_ALONG_Y = 48
POINTS_ALONG_X = 128


def polynomials(places: Array, derivative: int = 0) -> Array:
    """Give φ_p(s), or a derivative, over (place, polynomial) for places s from 0 to 1.

    They are 1 − s, s, and then integrals of Legendre polynomials, whose slopes are orthonormal.
    """
    ends = [Legendre([0.5, sign / 2], [0, 1]) for sign in (-1, 1)]
    bubbles = [
        (2 * degree + 1) ** 0.5 * Legendre.basis(degree, [0, 1]).integ(lbnd=0) for degree in range(1, POLYNOMIALS - 1)
    ]
    return np.stack([polynomial.deriv(derivative)(places) for polynomial in (*ends, *bubbles)], -1)


class _GaussRule(NamedTuple):
    """The `places` s, and the weighted φ_p φ_q (`mass`) and φ_p′ φ_q′ (`stiffness`) over (place, p, q)."""

    places: Tensor
    mass: Tensor
    stiffness: Tensor


@cache
def _gauss_rule() -> _GaussRule:
    roots, weights = legendre.leggauss(POINTS_ALONG_Y)
    places = (roots + 1) / 2

    def products(derivative: int) -> Tensor:
        values = polynomials(places, derivative)
        return torch.tensor(np.einsum("s,sp,sq->spq", weights / 2, values, values) + 0j)

    return _GaussRule(torch.tensor(places), products(0), products(1))


@dataclass(frozen=True)
class WeakForm:
    """The equations A u = d for a batch of problems. An unknown is an (order, polynomial), the last running fastest.

    Attributes:
        matrix: A, over (row, unknown, unknown).
        drive: The one entry of d for each row, which belongs to the zeroth order's lower face.
        norm: The rows' mean A for a uniform medium, without signs, loss or ports. It is positive definite, and says
            how large a field or a residual is.
        shares: The share of the incident power that an order of amplitude one carries, over (row, side, order).
        kx: The orders' wavenumbers along x in 1/µm, over (row, order).
        ky: Those along y in the half-spaces below and above, over (row, side, order).
    """

    matrix: Tensor
    drive: Tensor
    norm: Tensor
    shares: Tensor
    kx: Tensor
    ky: Tensor


def weak_form(problem: Helmholtz, highest: int) -> WeakForm:
    """Assemble the module's equations for a problem from `batches`, with Fourier orders from −highest to highest."""
    assert problem.period is not None
    batch = ProblemBatch(problem)
    bottom, top = extent(problem)
    height = (top - bottom)[:, None]
    period = batch.real(problem.period)[:, None]
    k = (2 * torch.pi / batch.wavelength)[:, None]
    places, mass, stiffness = (values.to(bottom.device) for values in _gauss_rule())

    media = torch.stack([batch.permittivity(problem.below), batch.permittivity(problem.above)], 1)[..., None]
    orders = batch.arange(-highest, highest + 1)
    incident_kx = k * media[:, 0].sqrt().real * batch.real(problem.angle).deg2rad().sin()[:, None]
    kx = incident_kx + 2 * torch.pi * orders / period
    ky = k[..., None] * normal_wavenumber(media - (kx / k)[:, None] ** 2)

    points = POINTS_ALONG_X if highest else 1
    across = (batch.arange(points) + 0.5) / points
    epsilon = permittivity_at(problem, (period * across)[:, None], (bottom[:, None] + height * places)[..., None])
    to_fourier = (-2j * torch.pi * across[:, None, None] * (orders[:, None] - orders)).exp() / points

    def integrals(alpha: Tensor, beta: Tensor) -> Tensor:
        """Give A without its ports, over (row, m, p, n, q), from α and β over (row, y, x)."""
        alpha_mn = torch.tensordot(alpha, to_fourier, 1)
        beta_mn = torch.tensordot(beta, to_fourier, 1)
        on_values = alpha_mn * (kx[:, :, None] * kx[:, None])[:, None] - beta_mn * k[..., None, None] ** 2
        factors = torch.cat([alpha_mn, on_values * height[..., None, None] ** 2], 1)
        return torch.einsum("bsmn,spq->bmpnq", factors, torch.cat([stiffness, mass]))

    ones = torch.ones_like(epsilon)
    is_hz = problem.polarization == "Hz"
    alpha = 1 / epsilon if is_hz else ones
    beta = ones if is_hz else epsilon
    admittances = ky / media if is_hz else ky
    matrix = integrals(alpha, beta)
    for side in (0, 1):
        matrix[:, :, side, :, side] -= torch.diag_embed(1j * height * admittances[:, side])
    norm = integrals(ones * alpha.abs().mean(), -ones * beta.abs().mean()).real.mean(0)

    unknowns = len(orders) * POLYNOMIALS
    incoming = admittances[:, 0, highest]
    return WeakForm(
        matrix=matrix.reshape(-1, unknowns, unknowns),
        drive=-2j * height[:, 0] * incoming,
        norm=norm.reshape(unknowns, unknowns),
        shares=admittances.real / incoming.real[:, None, None],
        kx=kx,
        ky=ky,
    )
