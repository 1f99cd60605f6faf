"""What a design should show. A set of targets gives any one of them at any size, as (channel, y, x) in [0, 1]."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, Polarisation, jones_vector
from neon_hpc.holography.point_response import Shape
from neon_hpc.holography.scenery import scenery

MAX_PILLARS = 20_000_000
MIN_SIDE = 8
USES = ("train", "validation", "test")
GREY = (0.299, 0.587, 0.114)  # the weights of red, green and blue
GREEN_BAND = (0.5, 0.58)  # µm; longer waves show a picture's red, and shorter ones its blue


def check_size(columns: int, rows: int, key: str = "size") -> None:
    """Refuse a design that is too small to propagate or too large to hold. `key` names the setting at fault."""
    if min(columns, rows) < MIN_SIDE or columns * rows > MAX_PILLARS:
        raise InputError(
            f"A design has {MIN_SIDE} pillars a side or more, and {MAX_PILLARS:,} in all at most; "
            f"got {columns} × {rows}. Choose another size.",
            (key,),
        )


def random_stream(use: str, index: int) -> np.random.Generator:
    """Give the chance of one generated target. Each use has streams of its own, so no test is ever trained on."""
    return np.random.default_rng([USES.index(use), index])


def colour_weights(channels: Sequence[Channel]) -> Array:
    """Give the weights of red, green and blue in each channel. A single wavelength shows the picture in grey."""
    wavelengths = np.array([channel.wavelength for channel in channels])
    if np.ptp(wavelengths) == 0:
        return np.tile(np.array(GREY, np.float32), (len(channels), 1))
    return np.eye(3, dtype=np.float32)[2 - np.digitize(wavelengths, GREEN_BAND)]


def in_channels(colours: Tensor, channels: Sequence[Channel]) -> Tensor:
    """Give what each channel shows of a picture over (colour, y, x)."""
    weights = torch.tensor(colour_weights(channels), device=colours.device)
    return torch.tensordot(weights, colours, 1).clamp_(0, 1)


def resized(picture: Tensor, shape: Shape) -> Tensor:
    """Scale (channel, y, x) to this shape. Where the proportions differ, it is cut around its middle."""
    if picture.shape[-2:] == shape:
        return picture
    scale = min(given / side for given, side in zip(picture.shape[1:], shape, strict=True))
    for axis, side in enumerate(shape, 1):
        kept = round(side * scale)
        picture = picture.narrow(axis, (picture.shape[axis] - kept) // 2, kept)
    return torch.nn.functional.interpolate(picture[None], shape, mode="bilinear", antialias=True)[0]


def linear_from_srgb(values: Array) -> Array:
    """Turn sRGB values between 0 and 1 into the intensities that a screen shows for them."""
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


@dataclass(frozen=True)
class PolarisedRegion:
    """A coloured picture over (colour, y, x) that shines in one polarisation at one depth."""

    colours: Tensor
    polarisation: Polarisation
    depth: float

    def share_seen_in(self, channel: Channel) -> float:
        """Give the share of its light that the channel's analyser passes, which is none at another depth."""
        if channel.depth != self.depth:
            return 0.0
        return abs(np.vdot(jones_vector(channel.output), jones_vector(self.polarisation))) ** 2


def projected(regions: Sequence[PolarisedRegion], channels: Sequence[Channel]) -> Tensor:
    """Add up what each channel shows of the regions, over (channel, y, x)."""
    shares = np.array([[region.share_seen_in(channel) for region in regions] for channel in channels])
    weights = shares[:, :, None] * colour_weights(channels)[:, None]
    colours = torch.stack([region.colours for region in regions])
    return torch.tensordot(torch.tensor(weights, dtype=torch.float32, device=colours.device), colours, 2).clamp_(0, 1)


class Targets(ABC):
    """A numbered set of targets.

    Attributes:
        count: How many there are.
        channels: The channels in which each has a picture.
        has_no_right_way_up: Whether training may mirror them.
    """

    count: int
    channels: Sequence[Channel]
    has_no_right_way_up = False

    @abstractmethod
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        """Give the target with this number, in so many rows and columns, over (channel, y, x) in [0, 1]."""


class PolarisedTargets(Targets):
    """Targets that consist of regions, each in a polarisation of its own."""

    @abstractmethod
    def regions(self, index: int, shape: Shape, device: torch.device) -> list[PolarisedRegion]:
        """Give the regions of the target with this number, in so many rows and columns."""

    @override
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        return projected(self.regions(index, shape, device), self.channels)


@dataclass
class Photographs(Targets):
    """Colour pictures, of which each channel shows the colour of its wavelength.

    Attributes:
        read: Gives the picture with a number, over (colour, y, x) in [0, 1].
        srgb: Whether its values are sRGB, and are to be turned into intensities.
    """

    channels: Sequence[Channel]
    count: int
    read: Callable[[int], Array]
    srgb: bool = False
    has_no_right_way_up = True

    @override
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        colours = self.read(index)
        if self.srgb:
            colours = linear_from_srgb(colours)
        return in_channels(resized(torch.as_tensor(colours, device=device), shape), self.channels)


@dataclass
class Scenes(Targets):
    """Generated pictures with the statistics of photographs. Each of the `USES` has other ones."""

    channels: Sequence[Channel]
    count: int
    use: str = "train"
    has_no_right_way_up = True

    @override
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        return scenery(random_stream(self.use, index), shape, len(self.channels), device)


@dataclass
class OnePerChannel(Targets):
    """One target, in which each channel shows a colour picture of its own in grey."""

    channels: Sequence[Channel]
    colours: Sequence[Array]
    count: int = 1

    def __post_init__(self) -> None:
        if len(self.colours) != len(self.channels):
            raise InputError(
                f"There are {len(self.colours)} pictures for {len(self.channels)} channels. "
                f"Give one for each, in this order: {'; '.join(map(str, self.channels))}."
            )

    @override
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        greys = [in_channels(torch.as_tensor(colours, device=device), self.channels[:1]) for colours in self.colours]
        return torch.cat([resized(grey, shape) for grey in greys])


@dataclass
class GivenRegions(PolarisedTargets):
    """One target, from regions that a user has drawn."""

    channels: Sequence[Channel]
    given: Sequence[PolarisedRegion]
    count: int = 1

    @override
    def regions(self, index: int, shape: Shape, device: torch.device) -> list[PolarisedRegion]:
        return [replace(region, colours=resized(region.colours.to(device), shape)) for region in self.given]
