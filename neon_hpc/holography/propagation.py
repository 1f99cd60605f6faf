"""Band-limited angular-spectrum propagation with no wrap-around, for exp(−iωt)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Shape = tuple[int, int]  # rows, columns


def fast_length(least: int) -> int:
    """The first even length from `least` on with no prime factor above 5."""
    return next(n for n in range(least + least % 2, 2 * least + 3, 2) if 30**30 % n == 0)


def transfer_function(
    wavelength: float, depth: float, pitch: float, shape: Shape, padded: Shape, device: torch.device | str = "cpu"
) -> Tensor:
    """Waves that are evanescent, or that move sideways by more than the picture's size, are dropped."""
    # One quadrant is enough. Its phase reaches thousands of turns, so it needs double precision.
    fy, fx = (torch.arange(n // 2 + 1, dtype=torch.float64, device=device) / (n * pitch) for n in padded)
    fy = fy[:, None]
    fz = (wavelength**-2 - fx**2 - fy**2).clamp_(min=0).sqrt_()
    lands = (abs(depth) * fx < fz * shape[1] * pitch) & (abs(depth) * fy < fz * shape[0] * pitch)
    half = torch.polar(lands.float(), (depth * fz).frac_().float() * (2 * math.pi))
    for axis in (1, 0):
        half = torch.cat([half, half.narrow(axis, 1, (padded[axis] - 1) // 2).flip(axis)], axis)
    return half


class Propagation:
    """Takes fields (batch, source, y, x) to beams (batch, beam, y, x). Each source is transformed once.

    A route is a source's number, its wavelength, and the depth that it travels to.
    """

    def __init__(
        self,
        routes: Sequence[tuple[int, float, float]],
        pitch: float,
        shape: Shape,
        device: torch.device | str = "cpu",
        padded: Shape | None = None,
    ) -> None:
        self.shape, self.padded = shape, padded or (fast_length(2 * shape[0]), fast_length(2 * shape[1]))
        self._count = 1 + max(source for source, _, _ in routes)
        made = {way: transfer_function(*way, pitch, shape, self.padded, device) for way in {r[1:] for r in routes}}
        self.transfers = torch.stack([made[route[1:]] for route in routes]).div_(math.prod(self.padded))
        beams = [[beam for beam, route in enumerate(routes) if route[0] == source] for source in range(self._count)]
        # A GPU is fastest with all sources at once, and a CPU with one at a time.
        self._parts = [(slice(s, s + 1), [slice(b, b + 1) for b in own]) for s, own in enumerate(beams)]
        if self.transfers.is_cuda and [route[0] for route in routes] == [*range(self._count)] * len(beams[0]):
            self._parts = [(slice(0, self._count), [slice(first, first + self._count) for first in beams[0]])]
        self._rooms: dict[torch.Size, Tensor] = {}

    def __call__(self, fields: Tensor) -> Tensor:
        return _Linear.apply(fields, self._forth, self._back)

    def adjoint(self, beams: Tensor) -> Tensor:
        return _Linear.apply(beams, self._back, self._forth)

    def _forth(self, fields: Tensor) -> Tensor:
        beams = fields.new_empty(len(fields), len(self.transfers), *self.shape)
        for sources, (*others, last) in self._parts:
            spectrum = self._spectrum(fields[:, sources])
            for own in others:
                beams[:, own] = self._picture(spectrum * self.transfers[own])
            beams[:, last] = self._picture(spectrum.mul_(self.transfers[last]))
        return beams

    def _back(self, beams: Tensor) -> Tensor:
        """A transfer function is even, so going back is going forth between two conjugations."""
        fields = beams.new_empty(len(beams), self._count, *self.shape)
        for sources, (first, *others) in self._parts:
            total = self._spectrum(beams[:, first].conj()).mul_(self.transfers[first])
            for own in others:
                total.addcmul_(self._spectrum(beams[:, own].conj()), self.transfers[own])
            fields[:, sources] = self._picture(total).conj()
        return fields

    def _spectrum(self, fields: Tensor) -> Tensor:
        if (key := fields.shape[:2]) not in self._rooms:
            self._rooms[key] = fields.new_zeros(*key, *self.padded)  # kept, as its padding stays zero
        self._rooms[key][..., : self.shape[0], : self.shape[1]] = fields
        return torch.fft.fft2(self._rooms[key])

    def _picture(self, spectrum: Tensor) -> Tensor:
        return torch.fft.ifft2(spectrum, norm="forward")[..., : self.shape[0], : self.shape[1]]


class _Linear(torch.autograd.Function):
    """A linear map's gradient is its adjoint, so no padded array is kept for the backward pass."""

    @staticmethod
    def forward(context: Any, values: Tensor, forth: Any, back: Any) -> Tensor:
        context.maps = back, forth
        return forth(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, *context.maps), None, None
