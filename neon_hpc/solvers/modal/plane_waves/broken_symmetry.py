"""Gradients with respect to what would break a symmetry, such as one pixel or the rotation of a square pillar.

A solve in sectors sees only the symmetric part of a change. To first order, the rest of it changes only what symmetry
forbids, such as `jxy` or the difference between two mirrored orders. So the sectors' gradient is exact for any
function that has the symmetry itself, as most objectives do. Which function is wanted shows only in the backward pass.
If it lacks the symmetry, the cell is solved again there, with as much symmetry as the function has.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.plane_waves.expansion import WaveBasis, WaveNumbers
from neon_hpc.solvers.modal.plane_waves.symmetry import ROUNDING, CellSymmetry
from neon_hpc.solvers.modal.sectors import Response, lit, response_of

_DIFFERENTIABLE = 4  # the first so many parts of a `Response`


def with_whole_gradient(
    response: Response, basis: WaveBasis, numbers: WaveNumbers, symmetry: CellSymmetry, batch: ProblemBatch
) -> Response:
    """Give the same response, with a gradient that is right for every function of it and every change."""
    again = _SecondSolve(basis, symmetry, batch)
    parts = _WholeGradient.apply(again, *response[:_DIFFERENTIABLE], *numbers)
    return Response._make([*parts, response.intensity])


class _SecondSolve:
    """Solves a cell with less symmetry, if a function of its response needs that."""

    def __init__(self, basis: WaveBasis, symmetry: CellSymmetry, batch: ProblemBatch) -> None:
        self._basis = basis
        self._symmetry = symmetry
        self._batch = batch

    def gradients(self, numbers: WaveNumbers, slopes: Sequence[Tensor]) -> Sequence[Tensor | None] | None:
        """Give those of the numbers, from a function's `slopes` in the response. Give None if the sectors can."""
        groups = [self._symmetry, *self._symmetry.subgroups()]
        symmetry = next((group for group in groups[:-1] if self._has(group, numbers, slopes)), groups[-1])
        if symmetry == self._symmetry:
            return None
        with torch.enable_grad():
            copies = WaveNumbers(*(number.detach().requires_grad_() for number in numbers))
            sectors = [lit(sector, self._batch) for sector in self._basis.sectors(copies, symmetry)]
            response = response_of(sectors, self._batch.size)
            return torch.autograd.grad(response[:_DIFFERENTIABLE], copies, slopes, allow_unused=True)

    def _has(self, symmetry: CellSymmetry, numbers: WaveNumbers, slopes: Sequence[Tensor]) -> bool:
        """Say whether a function depends only on what each sector makes of its own part of the incident light."""
        azimuth = numbers.light_heading * numbers.headings[:, 0].conj()
        maps = [self._basis.plane_waves(functions, azimuth)[0] for functions in self._basis.functions(symmetry)]
        projections = [(waves @ waves.mH)[:, None] for waves in maps]
        by_waves, *by_powers = slopes
        by_power = torch.cat([slope.reshape(len(slope), -1, 2) for slope in by_powers], dim=1)
        allowed = ROUNDING * max(slope.abs().max() for slope in slopes)
        for slope in (by_waves, torch.diag_embed(by_power + 0j)):
            size = slope.shape[-2]
            kept = sum(projection[..., :size, :size] @ slope @ projection[..., :2, :2] for projection in projections)
            if (slope - kept).abs().max() > allowed:
                return False
        return True


class _BetweenPasses(Protocol):
    """What torch keeps between the two passes."""

    again: _SecondSolve
    saved_tensors: tuple[Tensor, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _WholeGradient(torch.autograd.Function):
    """Passes a response on, and sends its slopes back either through the sectors or through a second solve."""

    @staticmethod
    def forward(context: _BetweenPasses, again: _SecondSolve, *tensors: Tensor) -> tuple[Tensor, ...]:
        context.again = again
        context.save_for_backward(*tensors[_DIFFERENTIABLE:])
        return tuple(part.clone() for part in tensors[:_DIFFERENTIABLE])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: _BetweenPasses, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        numbers = WaveNumbers(*context.saved_tensors)
        gradients = context.again.gradients(numbers, slopes)
        if gradients is None:
            return None, *slopes, *(None for _ in numbers)
        return None, *(None for _ in slopes), *gradients
