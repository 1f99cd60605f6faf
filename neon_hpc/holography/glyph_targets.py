"""Targets that are put together from glyphs: one for each channel, or dials of many colours and polarisations."""

import itertools
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, Polarisation, ellipse
from neon_hpc.holography.glyph_sets import CHARACTERS, GlyphSet
from neon_hpc.holography.propagation import Shape
from neon_hpc.holography.targets import USES, PolarisedRegion, PolarisedTargets, Targets

CELL = (190 / 600, 150 / 600)  # a glyph's height and width, as shares of the picture's
SIGNS, SIGN_SIDE, RING_RADIUS, CENTRE_RADIUS = 12, 0.18, 0.38, 0.2
COLOURS = [colour for colour in itertools.product((0.0, 1.0), repeat=3) if 0 < sum(colour) < 3]


def _stamp(sheet: Tensor, glyph: Array, centre: tuple[float, float], cell: tuple[float, float]) -> None:
    """Draw a glyph, in black and white. `centre` and `cell` are shares of the sheet, rows first."""
    rows, columns = (
        slice(first := round((middle - extent / 2) * side), max(round((middle + extent / 2) * side), first + 1))
        for middle, extent, side in zip(centre, cell, sheet.shape, strict=True)
    )
    bitmap, place = torch.tensor(glyph.copy(), device=sheet.device)[None, None].float(), sheet[rows, columns]
    place += torch.nn.functional.interpolate(bitmap, place.shape, mode="bicubic")[0, 0] > 127


def default_characters(channels: Sequence[Channel]) -> str:
    """Letters at the first depth, digits at the second, and so on in turn."""
    depths = dict.fromkeys(channel.depth for channel in channels)
    alphabets = itertools.cycle((string.ascii_uppercase, string.digits))
    supply = {depth: itertools.cycle(next(alphabets)) for depth in depths}
    return "".join(next(supply[channel.depth]) for channel in channels)


class Glyphs(Targets):
    """A character for each channel. Those at one depth stand in rows of four, and never overlap."""

    def __init__(self, channels: Sequence[Channel], count: int, glyphs: GlyphSet, characters: str, use: str) -> None:
        if len(characters) != len(channels):
            raise InputError(f"There are {len(characters)} characters for {len(channels)} channels.", ("characters",))
        self.channels, self.count, self._use = channels, count, use
        choices = glyphs.for_use(use, characters)
        self._choices = [choices[character] for character in characters]
        self._places = []
        for number, channel in enumerate(channels):
            mates = [other for other in range(len(channels)) if channels[other].depth == channel.depth]
            across = min(len(mates), max(4, math.ceil(len(mates) ** 0.5)))
            down, (row, column) = math.ceil(len(mates) / across), divmod(mates.index(number), across)
            cell = (min(CELL[0], 1 / down), min(CELL[1], 1 / across))
            self._places.append((((row + 0.5) / down, (column + 0.5) / across), cell))

    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        random = np.random.default_rng([USES.index(self._use), index])
        sheets = torch.zeros(len(self.channels), *shape, device=device)
        for sheet, choices, place in zip(sheets, self._choices, self._places, strict=True):
            _stamp(sheet, choices[random.integers(len(choices))], *place)
        return sheets


@dataclass(frozen=True, kw_only=True)
class Dial:
    """Twelve coloured glyphs in a ring around a white figure. Each part is shared out among its polarisations."""

    depth: float
    ring: list[Polarisation]
    centre: list[Polarisation]

    def __post_init__(self) -> None:
        for key in ("ring", "centre"):
            if not 0 < len([ellipse(state) for state in getattr(self, key)]) <= SIGNS:
                raise InputError(f"List 1 to {SIGNS} polarisations.", (key,))


class Dials(PolarisedTargets):
    def __init__(
        self, channels: Sequence[Channel], count: int, glyphs: GlyphSet, dials: Sequence[Dial], use: str
    ) -> None:
        self.channels, self.count, self._dials, self._use = channels, count, dials, use
        held = "".join(character for label, character in enumerate(CHARACTERS) if label in glyphs.labels)
        self._choices = list(glyphs.for_use(use, held).values())

    def regions(self, index: int, shape: Shape, device: torch.device) -> list[PolarisedRegion]:
        random, regions = np.random.default_rng([USES.index(self._use), index]), []
        y, x = (torch.linspace(-0.5, 0.5, side, device=device) for side in shape)
        radius, turns = torch.hypot(x, y[:, None]), torch.atan2(x, -y[:, None]) / (2 * math.pi) % 1
        for dial in self._dials:
            ring = torch.zeros(len(dial.ring), 3, *shape, device=device)
            for sign in range(SIGNS):
                angle, choices = 2 * math.pi * (sign + 0.5) / SIGNS, self._choices[random.integers(len(self._choices))]
                centre = (0.5 - RING_RADIUS * math.cos(angle), 0.5 + RING_RADIUS * math.sin(angle))
                glyph, sheets = choices[random.integers(len(choices))], ring[sign * len(dial.ring) // SIGNS]
                for colour in np.flatnonzero(COLOURS[random.integers(len(COLOURS))]):
                    _stamp(sheets[colour], glyph, centre, (SIGN_SIDE, SIGN_SIDE))
            regions += [
                PolarisedRegion(c.clamp(max=1), state, dial.depth) for c, state in zip(ring, dial.ring, strict=True)
            ]
            # A star's rays, with a gap at the hub, where all polarisations would meet.
            rays, width = len(dial.centre) * int(random.integers(1, 4)), random.uniform(0.3, 0.45)
            reach = CENTRE_RADIUS * random.uniform(0.8, 1.2)
            star = ((turns * rays % 1 - 0.5).abs() < width * (1 - radius / reach)) & (radius > 0.03)
            for part, state in enumerate(dial.centre):
                own = star & ((turns * len(dial.centre)).floor() == part)
                regions.append(PolarisedRegion(own.float().expand(3, -1, -1), state, dial.depth))
        return regions
