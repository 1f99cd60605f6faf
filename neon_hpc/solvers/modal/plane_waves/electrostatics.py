"""The static field in a periodic grid of dielectric cells, for a mean field along x and for one along y.

The potential lives on the cells' corners, and each cell has one field, from the differences along its two diagonals
(Willot, C. R. Mécanique 343, 232, 2015). Unlike finite elements, this errs to neither side at a dielectric corner: two
cells to a pixel do better than five graded elements. Conjugate gradients solve it, with a uniform medium as their
preconditioner, which an FFT inverts.
"""

from typing import Protocol

import torch
from torch import Tensor

from neon_hpc.errors import SolveError

_TOLERANCE = 1e-10  # of the residual, over the largest source
_MOST_ITERATIONS = 2000
_NO_RESTORING_FORCE = 1e-14  # as a share of the stiffest wave's


def static_fields(epsilon: Tensor, sides: Tensor, widths: Tensor, heights: Tensor) -> Tensor:
    """Give the field in each cell, as [member, direction of the mean field, axis, row, column].

    Args:
        epsilon: The permittivities as [member, row, column], whose real parts are positive.
        sides: The two vectors along which the grid repeats, as [member, vector, axis].
        widths: The columns' shares of the first vector, as [member, column].
        heights: The rows' shares of the second, as [member, row].

    Raises:
        SolveError: The iteration does not converge.
    """
    # This turns the differences across a cell's columns and rows into a field: [member, axis, difference, row, column].
    shares = torch.stack(torch.broadcast_tensors(widths[:, None], heights[..., None]), dim=1)
    to_field = torch.linalg.inv(sides)[..., None, None] / shares[:, None]
    flux_per_field = (epsilon * shares.prod(dim=1).abs())[:, None, None] * to_field
    conductances = (flux_per_field[:, :, :, None] * to_field[:, :, None]).sum(dim=1)
    sources = -_collected(*flux_per_field.unbind(2))

    # Where the sources cancel, as in a uniform map, they are measured against the terms that they came from.
    network = _Network(conductances.detach())
    potentials = network.solve(sources.detach(), flux_per_field.detach().abs().amax(dim=(1, 2, 3, 4)))
    if sources.requires_grad:
        potentials = _Balanced.apply(network, potentials, sources - _outflow(conductances, potentials))
    across, up = (difference[:, :, None] for difference in _differences(potentials))
    mean = torch.eye(2, dtype=epsilon.dtype, device=epsilon.device)[..., None, None]
    return mean + across * to_field[:, None, :, 0] + up * to_field[:, None, :, 1]


def _differences(potentials: Tensor) -> tuple[Tensor, Tensor]:
    """Give the change across each cell from column to column, and from row to row."""
    right = potentials.roll(-1, -1)
    rising = right.roll(-1, -2) - potentials
    falling = right - potentials.roll(-1, -2)
    return (rising + falling) / 2, (rising - falling) / 2


def _collected(across: Tensor, up: Tensor) -> Tensor:
    """Collect the cells' two fluxes at their corners. This is the transpose of `_differences`."""
    rising = across + up
    falling = across - up
    return ((rising.roll(1, -2) + falling).roll(1, -1) - rising - falling.roll(1, -2)) / 2


def _outflow(conductances: Tensor, potentials: Tensor) -> Tensor:
    """Give the flux that leaves each corner, from conductances as [member, flux, difference, row, column]."""
    across, up = _differences(potentials)
    return _collected(*(torch.addcmul(row[:, :1] * across, row[:, 1:], up) for row in conductances.unbind(1)))


class _Network:
    """The equations for the potentials, which are complex and symmetric where the cells absorb."""

    def __init__(self, conductances: Tensor) -> None:
        self._conductances = conductances
        # A uniform medium's response to a potential at one corner holds its stiffness for every wave.
        uniform = conductances.real.mean(dim=(-2, -1), keepdim=True)
        impulse = uniform.new_zeros(len(uniform), 1, *conductances.shape[-2:])
        impulse[..., 0, 0] = 1
        stiffness = torch.fft.fft2(_outflow(uniform, impulse)).real
        # A constant potential makes no field, and nor does one that alternates like a chequerboard.
        is_free = stiffness <= _NO_RESTORING_FORCE * stiffness.amax(dim=(-2, -1), keepdim=True)
        self._compliance = stiffness.reciprocal().masked_fill(is_free, 0)

    def solve(self, sources: Tensor, scale: Tensor) -> Tensor:
        """Give the potentials for sources as [member, 2, row, column], whose size is `scale` for each member."""
        allowed = _TOLERANCE * scale[:, None, None, None]
        potentials = torch.zeros_like(sources)
        direction = torch.zeros_like(sources)
        residual = sources
        previous = torch.ones_like(sources[..., :1, :1])
        for _ in range(_MOST_ITERATIONS):
            # Each member stops where it would alone. One with no finite answer stops at once.
            is_done = ~(residual.abs().amax(dim=(-2, -1), keepdim=True) > allowed)
            if is_done.all():
                return potentials
            guess = self._in_uniform_medium(residual)
            product = _dot(residual, guess).masked_fill(is_done, 1)
            direction = torch.addcmul(guess, direction, (product / previous).masked_fill(is_done, 0))
            outflow = _outflow(self._conductances, direction)
            step = (product / _dot(direction, outflow)).masked_fill(is_done, 0)
            potentials.addcmul_(direction, step)
            residual = torch.addcmul(residual, outflow, -step)
            previous = product
        raise SolveError("The static field in a pixel map does not converge. Try 'method: fem'.")

    def _in_uniform_medium(self, sources: Tensor) -> Tensor:
        potentials: Tensor
        if sources.is_complex():
            potentials = torch.fft.ifft2(torch.fft.fft2(sources) * self._compliance)
        else:
            waves = torch.fft.rfft2(sources)
            potentials = torch.fft.irfft2(waves * self._compliance[..., : waves.shape[-1]], sources.shape[-2:])
        return potentials


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=(-2, -1), keepdim=True)


class _KeptNetwork(Protocol):
    """What torch keeps between the two passes."""

    network: _Network


class _Balanced(torch.autograd.Function):
    """Passes solved potentials on. They move as the solution does for a change of their `imbalance`, which is zero."""

    @staticmethod
    def forward(context: _KeptNetwork, network: _Network, potentials: Tensor, imbalance: Tensor) -> Tensor:
        context.network = network
        return potentials.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: _KeptNetwork, slopes: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.network.solve(slopes.conj(), slopes.abs().amax(dim=(1, 2, 3))).conj()
