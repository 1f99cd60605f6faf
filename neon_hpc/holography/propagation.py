"""Propagation from the pillars to parallel planes, as a convolution with no wrap-around.

The field u that leaves the pillars n reaches the pixel p of a plane as

    U(p) = Σₙ h(p − n) u(n) = IFFT(T × FFT(u)),    T = FFT(h),

where h is the response that `point_response` derives. Offsets p − n run from 1 − N to N − 1 along a side of N pillars,
so a period of 2N or more makes the circular convolution equal to the sum. The transfer function T is the transform of
the sampled h, and not the sampled angular spectrum exp(i kz z), which aliases unless the aperture spans many Fresnel
zones. Because h is even, so is T, and the adjoint is the same convolution between two complex conjugations.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from neon_hpc.holography.convolution import BandedConvolution, WholeConvolution
from neon_hpc.holography.point_response import Shape, even_transform, fast_length, mirrored, point_response

LinearMap = Callable[[Tensor], Tensor]


class Route(NamedTuple):
    """The light of the source with this number travels to `depth`, in a medium in which it has `wavenumber`."""

    source: int
    wavenumber: complex
    depth: float


class _SharedTransform(NamedTuple):
    """Sources that are transformed together. Each of `beams` holds one route for each of them."""

    sources: slice
    beams: list[slice]


def transfer_function(response: Tensor, padded: Shape) -> Tensor:
    """Give the spectrum of a point response, which is mirrored to negative offsets and padded with zeros."""
    quadrant = response.new_zeros(padded[0] // 2 + 1, padded[1] // 2 + 1)
    quadrant[: response.shape[0], : response.shape[1]] = response
    return mirrored(mirrored(even_transform(even_transform(quadrant, 0), 1), 1), 0)


class Propagation:
    """The linear map from complex fields (batch, source, y, x) to beams (batch, route, y, x).

    Each source is transformed once, however many routes it takes. No light comes from outside the aperture, as the
    mask has an opaque surround.

    Args:
        routes: Where each source's light goes. Depths are in µm, and wavenumbers in radians per µm.
        pitch: The distance between pillars, and between pixels, in µm.
        shape: The rows and columns of both.
        device: Where the transfer functions are kept.

    Attributes:
        padded: The rows and columns of the transforms.
        transfers: Each route's transfer function, which includes the inverse transform's factor.
    """

    def __init__(self, routes: Sequence[Route], pitch: float, shape: Shape, device: torch.device | str = "cpu") -> None:
        self.shape = shape
        self.padded = (fast_length(2 * shape[0]), fast_length(2 * shape[1]))
        transfers = {
            (wavenumber, depth): transfer_function(point_response(wavenumber, depth, pitch, shape, device), self.padded)
            for wavenumber, depth in {(route.wavenumber, route.depth) for route in routes}
        }
        is_gpu = torch.device(device).type == "cuda"
        planes = [transfers[route.wavenumber, route.depth] for route in routes]
        self.transfers = torch.stack(planes) if is_gpu else torch.stack([plane.T for plane in planes]).mT
        self.transfers.div_(math.prod(self.padded))
        self._source_count = 1 + max(route.source for route in routes)
        self._transforms = _shared_transforms([route.source for route in routes], is_gpu=is_gpu)
        self._convolution = (WholeConvolution if is_gpu else BandedConvolution)(shape, self.padded)

    def __call__(self, fields: Tensor) -> Tensor:
        """Give the beams of these fields. Gradients pass through."""
        return _MapWithAdjoint.apply(fields, self._forth, self._back)

    def adjoint(self, beams: Tensor) -> Tensor:
        """Send beams back to the pillars, and add up those of each source. Gradients pass through."""
        return _MapWithAdjoint.apply(beams, self._back, self._forth)

    def along(self, fields: Tensor, routes: Sequence[int]) -> Tensor:
        """Send each of some fields along the route with its number, whatever source that is for. No gradient passes."""
        beams = torch.empty_like(fields)
        for place, route in enumerate(routes):
            self._convolution.spread(fields[:, place, None], [self.transfers[route, None]], [beams[:, place, None]])
        return beams

    def _forth(self, fields: Tensor) -> Tensor:
        beams = fields.new_empty(len(fields), len(self.transfers), *self.shape)
        for sources, routes in self._transforms:
            transfers = [self.transfers[some] for some in routes]
            self._convolution.spread(fields[:, sources], transfers, [beams[:, some] for some in routes])
        return beams

    def _back(self, beams: Tensor) -> Tensor:
        fields = beams.new_empty(len(beams), self._source_count, *self.shape)
        for sources, routes in self._transforms:
            transfers = [self.transfers[some] for some in routes]
            self._convolution.gather([beams[:, some].conj() for some in routes], transfers, fields[:, sources].conj())
        return fields


def _shared_transforms(source_of_route: list[int], *, is_gpu: bool) -> list[_SharedTransform]:
    """Share the routes out among transforms. A CPU is fastest with one source at a time, and a GPU with all at once.

    All can go at once only if the routes run through the sources in order, again and again.
    """
    count = 1 + max(source_of_route)
    if is_gpu and source_of_route == list(range(count)) * source_of_route.count(0):
        beams = [slice(first, first + count) for first in range(0, len(source_of_route), count)]
        return [_SharedTransform(slice(0, count), beams)]
    transforms = [_SharedTransform(slice(source, source + 1), []) for source in range(count)]
    for route, source in enumerate(source_of_route):
        transforms[source].beams.append(slice(route, route + 1))
    return transforms


class _MapKeeper(Protocol):
    """Autograd's context, in which a map and its adjoint wait for the backward pass."""

    forth: LinearMap
    back: LinearMap


class _MapWithAdjoint(torch.autograd.Function):
    """A linear map's gradient is its adjoint, so no padded array is kept for the backward pass."""

    @staticmethod
    def forward(context: _MapKeeper, values: Tensor, forth: LinearMap, back: LinearMap) -> Tensor:
        context.forth = forth
        context.back = back
        return forth(values)

    @staticmethod
    def backward(context: _MapKeeper, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _MapWithAdjoint.apply(gradient, context.back, context.forth), None, None
