"""Propagation from the pillars to parallel planes, as a convolution with no wrap-around."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from neon_hpc.holography.point_response import Shape, even_transform, fast_length, mirrored, point_response

__all__ = ["Propagation", "Route", "Shape"]


class Route(NamedTuple):
    """The light of one source travels to `depth`, in a medium in which it has `wavenumber`."""

    source: int
    wavenumber: complex
    depth: float


def transfer_function(response: Tensor, padded: Shape) -> Tensor:
    """Give the spectrum of a point response, which is mirrored to negative offsets and padded with zeros."""
    quadrant = response.new_zeros(padded[0] // 2 + 1, padded[1] // 2 + 1)
    quadrant[: response.shape[0], : response.shape[1]] = response
    return mirrored(mirrored(even_transform(even_transform(quadrant, 0), 1), 1), 0)


class Propagation:
    """Takes fields (batch, source, y, x) to beams (batch, route, y, x). Each source is transformed once.

    No light comes from outside the aperture, as the mask has an opaque surround.
    """

    def __init__(self, routes: Sequence[Route], pitch: float, shape: Shape, device: torch.device | str = "cpu") -> None:
        self.shape = shape
        self.padded = (fast_length(2 * shape[0]), fast_length(2 * shape[1]))
        self._count = 1 + max(route.source for route in routes)
        transfers = {
            way: transfer_function(point_response(*way, pitch, shape, device), self.padded)
            for way in {(route.wavenumber, route.depth) for route in routes}
        }
        self.transfers = torch.stack([transfers[route.wavenumber, route.depth] for route in routes])
        self.transfers.div_(math.prod(self.padded))
        beams = [[beam for beam, route in enumerate(routes) if route.source == source] for source in range(self._count)]
        # A GPU is fastest with all sources at once, and a CPU with one at a time.
        self._parts = [(slice(s, s + 1), [slice(b, b + 1) for b in own]) for s, own in enumerate(beams)]
        if self.transfers.is_cuda and [route.source for route in routes] == [*range(self._count)] * len(beams[0]):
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
