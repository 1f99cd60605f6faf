"""The diffraction orders of a grating, which are the basis that its field is expanded in."""

import math

import torch
from torch import Tensor

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.stack import normal_wavenumber

# The places of the half-spaces along a `side` axis.
BELOW = 0
ABOVE = 1


class DiffractionOrders:
    """The plane waves exp(ik (kx x ± ky y)) of the orders −`highest` to `highest`, in both half-spaces.

    Attributes:
        highest: The highest order, which is also the place of order 0 along an `order` axis.
        numbers: The orders m, as [order].
        k: The vacuum wavenumber in 1/µm, as [member, 1].
        period: In µm, as [member, 1].
        media: The half-spaces' permittivities, as [side, member, 1].
        kx: Re(n) sin(angle) + m × wavelength / period, with n the index below, as [member, order].
        ky: √(ε − kx²), as [side, member, order].
        admittance: The ratio h / e of an outgoing wave, which is ky for Ez and ky / ε for Hz, likewise.
    """

    def __init__(self, problem: Helmholtz, batch: ProblemBatch, highest: int) -> None:
        problem.check_suits_rcwa()
        self.highest = highest
        self.numbers = batch.arange(-highest, highest + 1)
        self.k = 2 * math.pi / batch.wavelength[:, None]
        self.period = batch.real(problem.period)[:, None]
        self.media = torch.stack([batch.permittivity(problem.below), batch.permittivity(problem.above)])[..., None]
        incident_kx = self.media[BELOW].sqrt().real * batch.real(problem.angle).deg2rad().sin()[:, None]
        self.kx = incident_kx + 2 * math.pi / (self.k * self.period) * self.numbers
        self.ky = normal_wavenumber(self.media - self.kx**2)
        self.admittance = self.ky / self.media if problem.polarization == "Hz" else self.ky

    def highest_propagating(self) -> Tensor:
        """Give the largest |m| that propagates in either half-space, as [member]."""
        propagates = (self.kx.abs() <= self.media.sqrt().real).any(dim=0)
        return torch.where(propagates, self.numbers.abs(), 0).amax(dim=1)

    def power(self, field: Tensor, side: int) -> Tensor:
        """Give the power that each order of an outgoing field carries into a half-space, as [member, order]."""
        return (field.real**2 + field.imag**2) * self.admittance[side].real


def mean_wave(wavenumbers: Tensor, middle: Tensor, length: Tensor) -> Tensor:
    """Average exp(iκx) over a stretch of x, for wavenumbers κ. That is exp(iκ middle) sinc(κ length / 2)."""
    return (1j * wavenumbers * middle).exp() * torch.sinc(wavenumbers * length / (2 * math.pi))
