"""How the light that Maxwell's equations give differs from a prediction, and what that means where none was solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography.fields import power

DIRECTIONS = 16  # along each axis, over all that the lattice can steer
NEAR_AXIS = 0.5  # the sine of the angle within which most pictures lie
_BLUR = 0.05  # in cycles to a cell, over which spectra are averaged; a few patches cannot tell finer detail
_FAINT = 1e-3  # of the predicted light's mean spectral power
_TINY = 1e-30


class LightPair(NamedTuple):
    """The light behind some pillars, over (y, x). Where `solved_share` is below 1, both are zero on the others."""

    solved: Tensor
    predicted: Tensor
    solved_share: float = 1.0


@dataclass(frozen=True)
class ErrorLaw:
    """For each direction, solved light is the predicted light times a `gain`, plus Gaussian noise.

    Attributes:
        gain: Complex, over the `DIRECTIONS` along y and x, in the order of an FFT.
        noise: The power that the noise would have at each pillar, if it were as strong in all directions as in this.
    """

    gain: Tensor
    noise: Tensor

    @classmethod
    def fitted(cls, lights: Sequence[LightPair], cycles: float) -> Self:
        """Give Wiener's estimates from the waves that propagate, for a cell that holds so many `cycles` of light."""
        masks = [(sines(solved.shape, cycles) <= 1).float() for solved, _, _ in lights]
        solved, predicted = (
            [torch.fft.fft2(pair[part], norm="ortho") * mask for pair, mask in zip(lights, masks, strict=True)]
            for part in (0, 1)
        )
        pairs = list(zip(solved, predicted, strict=True))
        overlap = _binned([of_solved * of_predicted.conj() for of_solved, of_predicted in pairs])
        strength = _binned(list(map(power, predicted)))
        # In a direction that is hardly lit, the gain falls back to that of all directions together.
        faint = _FAINT * strength.mean() + _TINY
        gain = (overlap + faint * overlap.sum() / (strength.sum() + _TINY)) / (strength + faint)
        left = [power(of_solved - _spread(gain, of_solved.shape) * of_predicted) for of_solved, of_predicted in pairs]
        # The gain takes up some of the noise of the waves that it was fitted to, so they count for less.
        counts = [
            mask
            * pair.solved_share
            * (1 - power(spectrum) * _spread(1 / (strength + faint), mask.shape, own_part=True))
            for mask, pair, spectrum in zip(masks, lights, predicted, strict=True)
        ]
        return cls(gain, _binned(left) / (_binned(counts) + _TINY))

    def transposed(self) -> Self:
        """Give the law of the transposed array."""
        return type(self)(self.gain.T, self.noise.T)

    def noise_near_axis(self, cycles: float) -> float:
        """Give the mean of `noise` over the directions that reach a picture."""
        return float(self.noise[sines(self.noise.shape, cycles) <= NEAR_AXIS].mean())

    def applied(self, predicted: Tensor, cycles: float, random: np.random.Generator) -> Tensor:
        """Give a draw of the propagating light that errs by this law, over (…, y, x). Every device draws the same."""
        shape, device = predicted.shape[-2:], predicted.device
        white = torch.view_as_complex(torch.from_numpy(random.standard_normal((*predicted.shape, 2), np.float32)))
        spectrum = torch.fft.fft2(predicted, norm="ortho") * _spread(self.gain.to(device), shape)
        spectrum += white.to(device) * (_spread(self.noise.to(device), shape) / 2).sqrt()
        return torch.fft.ifft2(spectrum.mul_(sines(shape, cycles, device) <= 1), norm="ortho")


def sines(shape: Sequence[int], cycles: float, device: torch.device | str = "cpu") -> Tensor:
    """Give the sine of each wave's angle from the axis, for an FFT over so many rows and columns of pillars."""
    along_y, along_x = (torch.fft.fftfreq(count, device=device) for count in shape)
    return torch.hypot(along_y[:, None], along_x) / cycles


def error_share(solved: Array, library: Array) -> float:
    """Give the power of the difference over that of the library's light. A phase that all pillars share is no error."""
    overlap = float(abs(np.vdot(library, solved)))
    solved_power, library_power = (float(np.vdot(light, light).real) for light in (solved, library))
    return max(solved_power + library_power - 2 * overlap, 0) / library_power


def extended(solved: Array, library: Array, is_solved: Array, cycles: float, random: np.random.Generator) -> Array:
    """Give the light of all pillars: that which is solved, and elsewhere a draw of light that errs in the same way."""
    if is_solved.all():
        return solved
    known, predicted, whole = (
        torch.tensor(light, dtype=torch.complex64)
        for light in (solved * is_solved, library * is_solved, library.copy())
    )
    law = ErrorLaw.fitted([LightPair(known, predicted, float(is_solved.mean()))], cycles)
    return np.where(is_solved, solved, law.applied(whole, cycles, random).numpy())


def _nearness(count: int, like: Tensor) -> Tensor:
    """Give a Gaussian of the distance between each of the `DIRECTIONS` and each frequency of an FFT of this length."""
    apart = torch.fft.fftfreq(DIRECTIONS, device=like.device)[:, None] - torch.fft.fftfreq(count, device=like.device)
    return (-((apart - apart.round()) / _BLUR).square() / 2).exp().to(like.dtype)


def _binned(spectra: Sequence[Tensor]) -> Tensor:
    """Add spectra of any shapes up, around each of the `DIRECTIONS`."""
    parts = [
        _nearness(len(spectrum), spectrum) @ spectrum @ _nearness(len(spectrum.T), spectrum).T for spectrum in spectra
    ]
    return torch.stack(parts).sum(0)


def _spread(binned: Tensor, shape: Sequence[int], *, own_part: bool = False) -> Tensor:
    """Interpolate from the `DIRECTIONS` to the frequencies of an FFT of this shape.

    With `own_part`, each direction counts only as far as that frequency has gone into it.
    """
    along_y, along_x = (
        nearness ** (2 if own_part else 1) / nearness.sum(0)
        for nearness in (_nearness(count, binned) for count in shape)
    )
    return along_y.T @ binned @ along_x
