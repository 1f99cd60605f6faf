"""What a design should show. A set of targets gives any of its members at any size, as (channel, y, x) in [0, 1]."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, Polarisation, jones_vector
from neon_hpc.holography.propagation import Shape
from neon_hpc.holography.scenery import scenery

MAX_PILLARS, MIN_SIDE = 20_000_000, 8
# Generated targets for each use come from streams of their own, so that no test was ever trained on.
USES = ("train", "validation", "test")
GREY = (0.299, 0.587, 0.114)
GREEN_BAND = (0.5, 0.58)  # longer waves show a picture's red, and shorter ones its blue


def check_size(columns: int, rows: int, key: str = "size") -> None:
    if min(columns, rows) < MIN_SIDE or columns * rows > MAX_PILLARS:
        raise InputError(
            f"A design has {MIN_SIDE} pillars a side or more, and {MAX_PILLARS:,} in all at most; "
            f"got {columns} × {rows}. Choose another size.",
            (key,),
        )


def colour_weights(channels: Sequence[Channel]) -> Array:
    """Of red, green and blue in each channel. A single wavelength shows the picture in grey."""
    wavelengths = np.array([channel.wavelength for channel in channels])
    if np.ptp(wavelengths) == 0:
        return np.tile(np.array(GREY, np.float32), (len(channels), 1))
    return np.eye(3, dtype=np.float32)[2 - np.digitize(wavelengths, GREEN_BAND)]


def in_channels(colours: Tensor, channels: Sequence[Channel]) -> Tensor:
    return torch.tensordot(torch.tensor(colour_weights(channels), device=colours.device), colours, 1).clamp_(0, 1)


def resized(picture: Tensor, shape: Shape) -> Tensor:
    """Cut around the middle where the proportions differ."""
    if picture.shape[-2:] == shape:
        return picture
    scale = min(own / side for own, side in zip(picture.shape[1:], shape, strict=True))
    for axis, side in enumerate(shape, 1):
        picture = picture.narrow(axis, (picture.shape[axis] - round(side * scale)) // 2, round(side * scale))
    return torch.nn.functional.interpolate(picture[None], shape, mode="bilinear", antialias=True)[0]


def linear_from_srgb(values: Array) -> Array:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


@dataclass(frozen=True)
class PolarisedRegion:
    """A coloured picture (colour, y, x) that shines in one polarisation at one depth."""

    colours: Tensor
    polarisation: Polarisation
    depth: float


def projected(regions: Sequence[PolarisedRegion], channels: Sequence[Channel]) -> Tensor:
    """What each channel's analyser passes of the regions at its depth."""
    shares = [
        [
            abs(np.vdot(jones_vector(channel.output), jones_vector(region.polarisation))) ** 2
            * (channel.depth == region.depth)
            for region in regions
        ]
        for channel in channels
    ]
    colours = torch.stack([region.colours for region in regions])
    weights = np.array(shares)[:, :, None] * colour_weights(channels)[:, None]
    return torch.tensordot(torch.tensor(weights, dtype=torch.float32, device=colours.device), colours, 2).clamp_(0, 1)


class Targets(ABC):
    count: int
    channels: Sequence[Channel]
    has_no_right_way_up = False  # so training may mirror it

    @abstractmethod
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor: ...


class PolarisedTargets(Targets):
    @abstractmethod
    def regions(self, index: int, shape: Shape, device: torch.device) -> list[PolarisedRegion]: ...

    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        return projected(self.regions(index, shape, device), self.channels)


@dataclass
class Photographs(Targets):
    """`read` gives a member's red, green and blue."""

    channels: Sequence[Channel]
    count: int
    read: Callable[[int], Array]
    srgb: bool = False
    has_no_right_way_up = True

    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        colours = linear_from_srgb(self.read(index)) if self.srgb else self.read(index)
        return in_channels(resized(torch.as_tensor(colours, device=device), shape), self.channels)


@dataclass
class Scenes(Targets):
    channels: Sequence[Channel]
    count: int
    use: str = "train"
    has_no_right_way_up = True

    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        return scenery(np.random.default_rng([USES.index(self.use), index]), shape, len(self.channels), device)


@dataclass
class OnePerChannel(Targets):
    """One target, from a colour picture for each channel, in grey."""

    channels: Sequence[Channel]
    colours: Sequence[Array]
    count: int = 1

    def __post_init__(self) -> None:
        if len(self.colours) != len(self.channels):
            raise InputError(
                f"There are {len(self.colours)} pictures for {len(self.channels)} channels. "
                f"Give one for each, in this order: {'; '.join(map(str, self.channels))}."
            )

    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        greys = [in_channels(torch.as_tensor(colours, device=device), self.channels[:1]) for colours in self.colours]
        return torch.cat([resized(grey, shape) for grey in greys])


@dataclass
class GivenRegions(PolarisedTargets):
    channels: Sequence[Channel]
    given: Sequence[PolarisedRegion]
    count: int = 1

    def regions(self, index: int, shape: Shape, device: torch.device) -> list[PolarisedRegion]:
        return [PolarisedRegion(resized(r.colours.to(device), shape), r.polarisation, r.depth) for r in self.given]
