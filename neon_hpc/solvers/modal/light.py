"""The plane waves around a periodic cell. Wavevectors are in units of the vacuum wavenumber k."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.unit_cell import PeriodicCell
from neon_hpc.solvers.cell_orders import propagating_orders
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.stack import normal_wavenumber

# An order that leaves along the normal has no azimuth of its own. It is tilted by this much, towards the light's.
_LEAST_TILT = 1e-8


class CellLight:
    """The lattice, the half-spaces and the incident light of a batch of cells, and the orders that leave them.

    Attributes:
        k: The vacuum wavenumber in 1/µm, as [member].
        lattice: The lattice vectors as given, in µm, as [member, vector, axis].
        reciprocal: The reciprocal vectors b₁ and b₂, likewise but in units of k.
        media: The permittivities below and above, as [side, member].
        heading: (cos φ, sin φ) of the light's azimuth φ, as [member, axis].
        tilt: The incident wavevector's part along that heading, Re(n) sin(angle), as [member].
        incident: That part as a vector, [member, axis].
        is_normal: Whether the light comes along the normal for all members, with no gradient in its angle.
        lit: The places of the two incident waves among p and s, which are the same if only one is wanted.
        highest: The highest |m| and |n| that propagate, as [member, 2].
        numbers: The orders (m, n) that propagate for any member, as [order, 2]. The first is (0, 0).
        propagates: Whether each does so in either half-space, as [member, order].
    """

    def __init__(self, problem: PeriodicCell, batch: ProblemBatch) -> None:
        self.k = 2 * math.pi / batch.wavelength
        entries = [batch.real(entry) for vector in problem.lattice_vectors() for entry in vector]
        self.lattice = torch.stack(entries, dim=1).reshape(-1, 2, 2)
        in_wavelengths = self.lattice / batch.wavelength[:, None, None]
        self.reciprocal = torch.linalg.inv(in_wavelengths).mT
        self.media = torch.stack([batch.permittivity(problem.below), batch.permittivity(problem.above)])
        check_lets_light_in(self.media[0])

        angle = batch.real(problem.angle)
        azimuth = batch.real(problem.azimuth).deg2rad()
        self.is_normal = not (angle.requires_grad or angle.any())
        self.lit = batch.lit_waves
        self.heading = torch.stack([azimuth.cos(), azimuth.sin()], dim=1)
        self.tilt = angle if self.is_normal else self.media[0].sqrt().real * angle.deg2rad().sin()
        self.incident = self.tilt[:, None] * self.heading

        plain_lattice, incident, media = (
            part.numpy(force=True) for part in (in_wavelengths, self.incident, self.media)
        )
        self.numbers, self.propagates = propagating_orders(plain_lattice, incident, np.sqrt(media).real.max(axis=0))
        self.highest = (abs(self.numbers) * self.propagates[..., None]).max(axis=1)

    def wavevectors(self, numbers: Array) -> Tensor:
        """Give the wavevectors across the cell of orders (m, n), as [member, order, axis]."""
        return self.incident[:, None] + self.k.new_tensor(numbers) @ self.reciprocal

    def headings(self, numbers: Array) -> tuple[Tensor, Tensor]:
        """Split the wavevectors of orders into a size as [member, order], and the direction of p as [.., .., axis].

        Order (0, 0) keeps the light's heading, so that its size is negative for a negative angle.
        """
        heading = self.heading[:, None]
        is_specular = torch.as_tensor(~numbers.any(axis=1), device=heading.device)
        wavevectors = torch.where(is_specular[:, None], heading, self.wavevectors(numbers))
        is_along_normal = wavevectors.detach().abs().amax(dim=-1, keepdim=True) < _LEAST_TILT / 2
        wavevectors = wavevectors + _LEAST_TILT * is_along_normal * (heading - wavevectors.detach() / _LEAST_TILT)
        sizes = torch.linalg.vector_norm(wavevectors, dim=-1)
        return torch.where(is_specular, self.tilt[:, None], sizes), wavevectors / sizes[..., None]

    @cached_property
    def outgoing(self) -> tuple[Tensor, Tensor]:
        """The kz of the `numbers` as [side, member, order], and their admittances with a last axis for p and s."""
        media = self.media[..., None]
        kz = normal_wavenumber(media - self.wavevectors(self.numbers).square().sum(dim=-1))
        return kz, torch.stack([media / kz, kz], dim=-1)
