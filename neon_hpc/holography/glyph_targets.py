"""Targets that are put together from glyphs: one for each channel, or dials of many colours and polarisations."""

import itertools
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, Polarisation, ellipse
from neon_hpc.holography.glyph_sets import CHARACTERS, GlyphSet
from neon_hpc.holography.point_response import Shape
from neon_hpc.holography.targets import PolarisedRegion, PolarisedTargets, Targets, random_stream

# All of these sizes are shares of the picture's. Those of a glyph are the ones that PDSS-Net was trained with.
GLYPH_HEIGHT = 190 / 600
GLYPH_WIDTH = 150 / 600
SIGN_SIDE = 0.18
RING_RADIUS = 0.38
STAR_RADIUS = 0.2
HUB_RADIUS = 0.03  # a star is dark within it, as all its polarisations would meet there

GLYPHS_A_ROW = 4  # or more, where the rows would otherwise outnumber them
SIGNS = 12  # the glyphs in a dial's ring
# Red, green and blue of the primary and secondary colours.
SIGN_COLOURS = [colour for colour in itertools.product((0.0, 1.0), repeat=3) if 0 < sum(colour) < 3]


class _GlyphBox(NamedTuple):
    """Where a glyph stands. Both are shares of the picture, down and then across."""

    centre: tuple[float, float]
    extent: tuple[float, float]


def _stamp(sheet: Tensor, glyph: Array, box: _GlyphBox) -> None:
    """Add a glyph to a sheet, in black and white."""
    rows, columns = map(_pixels_of, box.centre, box.extent, sheet.shape)
    place = sheet[rows, columns]
    bitmap = torch.tensor(glyph.copy(), device=sheet.device)[None, None].float()
    place += torch.nn.functional.interpolate(bitmap, place.shape, mode="bicubic")[0, 0] > 127


def _pixels_of(middle: float, extent: float, side: int) -> slice:
    first = round((middle - extent / 2) * side)
    end = round((middle + extent / 2) * side)
    return slice(first, max(end, first + 1))


def default_characters(channels: Sequence[Channel]) -> str:
    """Choose a character for each channel: letters at the first depth, digits at the second, and so on in turn."""
    depths = dict.fromkeys(channel.depth for channel in channels)
    alphabets = itertools.cycle((string.ascii_uppercase, string.digits))
    supply = {depth: itertools.cycle(next(alphabets)) for depth in depths}
    return "".join(next(supply[channel.depth]) for channel in channels)


class Glyphs(Targets):
    """A character for each channel, each time in another hand. Those at one depth stand in rows, and never overlap."""

    def __init__(self, channels: Sequence[Channel], count: int, glyphs: GlyphSet, characters: str, use: str) -> None:
        if len(characters) != len(channels):
            raise InputError(f"There are {len(characters)} characters for {len(channels)} channels.", ("characters",))
        self.channels = channels
        self.count = count
        self._use = use
        versions = glyphs.for_use(use, characters)
        self._versions = [versions[character] for character in characters]
        depths = [channel.depth for channel in channels]
        self._boxes = [
            _box_in_rows(depths[:number].count(depth), depths.count(depth)) for number, depth in enumerate(depths)
        ]

    @override
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        random = random_stream(self._use, index)
        sheets = torch.zeros(len(self.channels), *shape, device=device)
        for sheet, versions, box in zip(sheets, self._versions, self._boxes, strict=True):
            _stamp(sheet, versions[random.integers(len(versions))], box)
        return sheets


def _box_in_rows(number: int, count: int) -> _GlyphBox:
    """Place one of `count` glyphs that fill the picture row by row."""
    columns = min(count, max(GLYPHS_A_ROW, math.ceil(count**0.5)))
    rows = math.ceil(count / columns)
    row, column = divmod(number, columns)
    return _GlyphBox(
        centre=((row + 0.5) / rows, (column + 0.5) / columns),
        extent=(min(GLYPH_HEIGHT, 1 / rows), min(GLYPH_WIDTH, 1 / columns)),
    )


@dataclass(frozen=True, kw_only=True)
class Dial:
    """Twelve coloured glyphs in a ring around a white star.

    Attributes:
        depth: Where the dial is seen, in µm.
        ring: The polarisations among which the glyphs are shared out, clockwise from the top.
        centre: Those among which the star's sectors are.
    """

    depth: float
    ring: list[Polarisation]
    centre: list[Polarisation]

    def __post_init__(self) -> None:
        for key in ("ring", "centre"):
            states = [ellipse(state) for state in getattr(self, key)]
            if not 0 < len(states) <= SIGNS:
                raise InputError(f"List 1 to {SIGNS} polarisations.", (key,))


class Dials(PolarisedTargets):
    """Dials whose glyphs, colours and stars are drawn at random. Each has its ring's regions, and then its star's."""

    def __init__(
        self, channels: Sequence[Channel], count: int, glyphs: GlyphSet, dials: Sequence[Dial], use: str
    ) -> None:
        self.channels = channels
        self.count = count
        self._dials = dials
        self._use = use
        held = "".join(character for label, character in enumerate(CHARACTERS) if label in glyphs.labels)
        self._versions = list(glyphs.for_use(use, held).values())

    @override
    def regions(self, index: int, shape: Shape, device: torch.device) -> list[PolarisedRegion]:
        random = random_stream(self._use, index)
        regions = []
        for dial in self._dials:
            ring = self._ring(len(dial.ring), random, shape, device)
            star = _star(len(dial.centre), random, shape, device)
            for colours, state in zip([*ring, *star], [*dial.ring, *dial.centre], strict=True):
                regions.append(PolarisedRegion(colours, state, dial.depth))
        return regions

    def _ring(self, parts: int, random: np.random.Generator, shape: Shape, device: torch.device) -> Tensor:
        """Draw a ring of glyphs in so many parts, over (part, colour, y, x)."""
        ring = torch.zeros(parts, 3, *shape, device=device)
        for sign in range(SIGNS):
            angle = 2 * math.pi * (sign + 0.5) / SIGNS
            centre = (0.5 - RING_RADIUS * math.cos(angle), 0.5 + RING_RADIUS * math.sin(angle))
            versions = self._versions[random.integers(len(self._versions))]
            glyph = versions[random.integers(len(versions))]
            colour = SIGN_COLOURS[random.integers(len(SIGN_COLOURS))]
            sheets = ring[sign * parts // SIGNS]
            for primary in np.flatnonzero(colour):
                _stamp(sheets[primary], glyph, _GlyphBox(centre, (SIGN_SIDE, SIGN_SIDE)))
        return ring.clamp_(max=1)


def _star(parts: int, random: np.random.Generator, shape: Shape, device: torch.device) -> list[Tensor]:
    """Draw a white star in so many sectors, each over (colour, y, x) and with one to three rays."""
    y, x = (torch.linspace(-0.5, 0.5, side, device=device) for side in shape)
    radius = torch.hypot(x, y[:, None])
    turns = torch.atan2(x, -y[:, None]) / (2 * math.pi) % 1  # clockwise from the top
    rays = parts * int(random.integers(1, 4))
    half_width = random.uniform(0.3, 0.45)  # at the hub, as a share of the angle between two rays
    reach = STAR_RADIUS * random.uniform(0.8, 1.2)
    off_ray = (turns * rays % 1 - 0.5).abs()
    star = (off_ray < half_width * (1 - radius / reach)) & (radius > HUB_RADIUS)
    sector = (turns * parts).floor()
    return [(star & (sector == part)).float().expand(3, -1, -1) for part in range(parts)]
