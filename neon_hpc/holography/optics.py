"""From pillar sizes to the pictures that they show: Jones matrices, then propagation."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, check_channels, label
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.library import ELEMENTS, JonesLookup, Library
from neon_hpc.holography.masks import MaskStyle
from neon_hpc.holography.propagation import Propagation, Route, Shape
from neon_hpc.identity import identity_of

ROOM_FOR_NOISE = 3  # standard deviations that the library must reach beyond the design range
REACH_PIXELS = 128  # scattered light varies slowly, so it is worked out on about so many pixels a side
# A plane is meant to be dark if its targets' RMS is below the first share of the brightest plane's, and lit from the
# second on. The dimmest colour of a photograph has 0.08 or more, and JPEG leaves about 0.02 in an empty one.
DARK, LIT = 0.03, 0.07


def power(field: Tensor) -> Tensor:
    return _Power.apply(field)


class _Power(torch.autograd.Function):
    """Autograd's own way through the real and imaginary parts takes five passes over a field; this takes one."""

    @staticmethod
    def forward(context: Any, field: Tensor) -> Tensor:
        context.save_for_backward(field)
        return field.real.square().addcmul_(field.imag, field.imag)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return weighted(context.saved_tensors[0], 2 * gradient)


def weighted(field: Tensor, weights: Tensor) -> Tensor:
    """Complex times real, without making the weights complex first."""
    return torch.view_as_complex(torch.view_as_real(field.resolve_conj()) * weights[..., None])


def mean(pictures: Tensor) -> Tensor:
    return pictures.mean((-2, -1), keepdim=True)


class Optics:
    """A source is one Jones element at one wavelength, and a beam is a source at one depth. Channels mix beams."""

    def __init__(self, library: Library, channels: Sequence[Channel], fabrication: Fabrication | None = None) -> None:
        check_channels(channels)
        self.library, self.channels, self.fabrication = library, tuple(channels), fabrication or Fabrication()
        self._check_fabrication()
        parts = [
            {
                ((channel.wavelength, name), channel.depth): weight
                for name, weight in zip(ELEMENTS, channel.weights, strict=True)
                if abs(weight) > 1e-9
            }
            for channel in channels
        ]
        self.beams = list(dict.fromkeys(beam for part in parts for beam in part))
        self.sources = list(dict.fromkeys(source for source, _ in self.beams))
        self.mixing = np.array([[part.get(beam, 0) for beam in self.beams] for part in parts], complex)
        self.jones = np.stack([library.element(*source) for source in self.sources])
        self.wavenumbers = np.array([library.wavenumber(wavelength) for wavelength, _ in self.sources])
        planes = [(channel.wavelength, channel.depth) for channel in channels]
        self.plane_of_channel = [list(dict.fromkeys(planes)).index(plane) for plane in planes]
        self.planes = [[c for c, own in enumerate(planes) if own == plane] for plane in dict.fromkeys(planes)]

    @cached_property
    def fine_jones(self) -> Array:
        return self.library.resampled(self.jones)

    @cached_property
    def channel_weights(self) -> Array:
        """Of each source in each channel."""
        return self.mixing @ np.array([[own == source for source in self.sources] for own, _ in self.beams])

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Under noise: the mean of each source's Jones element, and the variance of each channel's."""
        noise, seen = self.fabrication.noise, np.tensordot(self.channel_weights, self.fine_jones, 1)
        variance = self.library.averaged(abs(seen) ** 2, noise) - abs(self.library.averaged(seen, noise)) ** 2
        return self.library.averaged(self.fine_jones, noise), variance.clip(min=0)

    @property
    def mask_style(self) -> MaskStyle:
        planes = [(channel.wavelength, channel.depth) for channel in self.channels]
        return MaskStyle.for_planes(self.library.lattice, self.fabrication, planes)

    def identity(self) -> dict[str, Any]:
        """Give all that a design depends on."""
        table = hashlib.sha256()
        for values in (self.library.length, self.library.width, self.jones):
            table.update(values.tobytes())
        channels = [(c.wavelength, c.depth, label(c.input), label(c.output)) for c in self.channels]
        return {
            "channels": identity_of(channels),
            "fabrication": identity_of(self.fabrication),
            "library": [identity_of(self.library.lattice), table.hexdigest(), identity_of(self.wavenumbers.tolist())],
        }

    def difference_from(self, other: "Optics") -> str:
        """In words; empty if a designer for one serves the other. Two machines' solves of a library are alike."""
        if other is self:
            return ""
        own, others = (list(map(str, optics.channels)) for optics in (self, other))
        if own != others:
            return f"its channels are {'; '.join(own)}"
        if self.fabrication != other.fabrication:
            return f"its fabrication is {asdict(self.fabrication)}"
        pairs = [
            (self.library.length, other.library.length),
            (self.library.width, other.library.width),
            (self.jones, other.jones),
            (self.wavenumbers, other.wavenumbers),
        ]
        is_alike = all(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-6) for a, b in pairs)
        return "" if is_alike and self.library.lattice == other.library.lattice else "its library differs"

    def _check_fabrication(self) -> None:
        fab, period = self.fabrication, self.library.period
        if period - fab.sizes[1] < fab.min_gap - 1e-9:
            raise InputError(
                f"Pillars of {fab.sizes[1]:g} µm at a period of {period:g} leave a gap below min_gap, {fab.min_gap:g}.",
                ("fabrication", "sizes"),
            )
        if abs((half := period / (2 * fab.grid)) - round(half)) > 1e-6:
            raise InputError(
                f"Pillars' centres miss the grid: {fab.grid:g} µm must divide half the period, {period / 2:g}. "
                "Give a finer one, as in 'fabrication: {grid: 0.5 nm}'.",
                ("fabrication", "grid"),
            )
        low, high = fab.sizes[0] - ROOM_FOR_NOISE * fab.noise, fab.sizes[1] + ROOM_FOR_NOISE * fab.noise
        for name, axis in (("length", self.library.length), ("width", self.library.width)):
            if axis[0] > low + 1e-9 or axis[-1] < high - 1e-9:
                raise InputError(
                    f"The library's {name} runs from {axis[0]:g} to {axis[-1]:g} µm. With {ROOM_FOR_NOISE} times the "
                    f"noise around the design range, it must cover {low:g} to {high:g}.",
                    ("fabrication",),
                )


@dataclass(frozen=True)
class Light:
    """The picture of the mean pillars, and the haze that their noise scatters. Haze interferes, and makes speckle."""

    coherent: Tensor
    haze: Tensor

    @property
    def mean(self) -> Tensor:
        return self.coherent + self.haze

    @property
    def variance(self) -> Tensor:
        return self.haze * (2 * self.coherent + self.haze)


class Bench:
    """Optics laid out for one picture size on one device.

    Sizes are (batch, y, x, 2), with length first; pictures are (batch, channel, y, x). A smaller picture behaves as a
    larger one does if `scale` shrinks the depths alike. `defocus` is added to them.
    """

    def __init__(
        self,
        optics: Optics,
        shape: Shape,
        device: torch.device | str = "cpu",
        *,
        scale: float = 1.0,
        defocus: float = 0.0,
    ) -> None:
        self.optics, self.shape, self.device, self.scale = optics, shape, torch.device(device), scale
        self._routes = [
            Route(optics.sources.index(source), optics.library.wavenumber(source[0]), depth * scale + defocus)
            for source, depth in optics.beams
        ]
        self.propagation = Propagation(self._routes, optics.library.period, shape, device)
        self.beam_of_channel = np.abs(optics.mixing).argmax(1).tolist()
        count = len(optics.channels)
        is_plain = optics.mixing.shape == (count, count) and np.allclose(optics.mixing, np.eye(count))
        self._mixing = None if is_plain else torch.tensor(optics.mixing, dtype=torch.complex64, device=device)
        pooling = np.zeros((count, count), np.float32)
        for members in optics.planes:
            pooling[np.ix_(members, members)] = 1 / len(members)
        self._pooling = torch.tensor(pooling, device=device)

    def defocused(self, shift: float) -> "Bench":
        """Give the same bench with every plane moved away from the pillars by `shift`."""
        return Bench(self.optics, self.shape, self.device, scale=self.scale, defocus=shift) if shift else self

    @cached_property
    def jones(self) -> JonesLookup:
        return self.optics.library.table(self.optics.fine_jones, self.device)

    @cached_property
    def mean_jones(self) -> JonesLookup:
        return self.optics.library.table(self.optics.moments[0], self.device)

    @cached_property
    def variance(self) -> JonesLookup:
        return self.optics.library.table(self.optics.moments[1], self.device)

    @cached_property
    def reach(self) -> Tensor:
        """The brightness that each pixel gets from pillars that scatter independently, with a variance of one."""
        shrink = min(1, REACH_PIXELS / min(self.shape))
        rows, columns = (round(side * shrink) for side in self.shape)
        routes = [route._replace(depth=route.depth * shrink) for route in self._routes]
        small = Propagation(routes, self.optics.library.period, (rows, columns), self.device)
        spread = power(torch.fft.ifft2(small.transfers, norm="forward"))
        spread = spread[self.beam_of_channel]
        aperture = torch.fft.rfft2(spread.new_ones(rows, columns), small.padded)
        reach = torch.fft.irfft2(torch.fft.rfft2(spread) * aperture, small.padded)[None, :, :rows, :columns]
        return torch.nn.functional.interpolate(reach.clamp(min=0), self.shape, mode="bilinear")

    @cached_property
    def carrier(self) -> Tensor:
        """The phase factor with which a plane wave reaches each channel."""
        return self.propagation.transfers[self.beam_of_channel, :1, :1].sgn()

    @cached_property
    def curvature(self) -> Tensor:
        """The phase, per pixel squared, that moves each channel's light sideways by one pixel for each pixel."""
        routes = [self._routes[beam] for beam in self.beam_of_channel]
        values = [route.wavenumber.real * self.optics.library.period**2 / route.depth for route in routes]
        return torch.tensor(values, device=self.device)[:, None]

    def leaving(self, jones: Tensor) -> Tensor:
        """Each channel's field right behind the pillars, as (…, channel)."""
        weights = torch.tensor(self.optics.channel_weights, dtype=torch.complex64, device=self.device)
        return torch.complex(jones[..., 0::2], jones[..., 1::2]) @ weights.T

    def beams(self, jones: Tensor) -> Tensor:
        """From the sources' Jones elements, as a table gives them."""
        return self.propagation(torch.complex(*jones.movedim(-1, 1).unflatten(1, (-1, 2)).unbind(2)))

    def forth(self, jones: Tensor) -> Tensor:
        """The channels' fields."""
        beams = self.beams(jones)
        return beams if self._mixing is None else (self._mixing @ beams.flatten(2)).unflatten(2, self.shape)

    def back(self, fields: Tensor) -> Tensor:
        """The adjoint of `forth`, as complex (batch, source, y, x)."""
        if self._mixing is not None:
            fields = (self._mixing.mH @ fields.flatten(2)).unflatten(2, self.shape)
        return self.propagation.adjoint(fields)

    def pictures(self, sizes: Tensor) -> Tensor:
        """In units of the incident intensity."""
        return power(self.forth(self.jones(sizes)))

    def expected(self, jones: Tensor, variance: Tensor) -> Light:
        """Under fabrication noise, in closed form, from the pillars' `moments`."""
        return Light(power(self.forth(jones)), self.reach * variance)

    def moments(self, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Each pillar's mean Jones elements, and the variance of each channel's, averaged over the pillars."""
        return self.mean_jones(sizes), self.variance(sizes).mean((1, 2))[..., None, None]

    def pooled(self, pictures: Tensor) -> Tensor:
        """The mean over all pixels of the channels that share a wavelength and plane, for each channel."""
        return (pictures.mean((-2, -1)) @ self._pooling)[..., None, None]

    def pooled_profiles(self, profiles: Tensor) -> Tensor:
        """The same mean over channels alone, of (batch, channel, pixel)."""
        return self._pooling @ profiles

    def brightest(self, pictures: Tensor) -> Tensor:
        """For each channel, the brightest of those that share its wavelength and plane, pixel by pixel."""
        channels = pictures.unbind(1)
        planes = [reduce(torch.maximum, [channels[member] for member in members]) for members in self.optics.planes]
        return torch.stack([planes[plane] for plane in self.optics.plane_of_channel], 1)

    def gains(self, overlap: Tensor, square: Tensor, target_square: Tensor) -> Tensor:
        """Give each channel's brightness gain, from the pooled means of picture × target, picture² and target².

        A lit plane has the gain that fits its targets best. For a dark plane that would be zero, which hides its light,
        so it takes the gain of the brightest plane. If all are black, the incident intensity counts as white.
        """
        best = overlap / square.clamp(min=1e-30)
        peak, brightest = target_square.max(1, keepdim=True)
        shared = best.gather(1, brightest).where(peak > 0, 1)
        return best + darkness(target_square) * (shared - best).relu()

    def exposed(self, pictures: Tensor, targets: Tensor) -> Tensor:
        """Give the pictures with one brightness gain for each wavelength and plane."""
        moments = (self.pooled(values) for values in (pictures * targets, pictures.square(), targets.square()))
        return pictures * self.gains(*moments)


def darkness(target_square: Tensor) -> Tensor:
    """Give 1 for a channel whose plane is meant to be dark and 0 for a lit one, from the pooled mean of target²."""
    share = (target_square / target_square.amax(1, keepdim=True).clamp(min=1e-30)).sqrt()
    return ((LIT - share) / (LIT - DARK)).clamp(0, 1)
