"""Metalenses: targets that are points, and the quality of a focus."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import Channel
from neon_hpc.holography.fields import power
from neon_hpc.holography.focal_plane import field_near
from neon_hpc.holography.leaving import JonesMaps, seen
from neon_hpc.holography.library import Library
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.point_response import Shape, rayleigh_sommerfeld
from neon_hpc.holography.targets import Targets

POINTS_A_WIDTH = 32  # across an ideal spot
WINDOW_WIDTHS = 8  # of an ideal spot, to each side of a focus
BUCKET_WIDTHS = 3  # the radius, in the spot's own widths, within which light counts as focused
LIBRARY_CHOICES_A_SIDE = 41
SINC_WIDTH = 0.886  # a square aperture's spot is this many times λ / 2NA wide


class _SpotScores(NamedTuple):
    strehl: float
    focusing_efficiency: float
    spot_width: float


FOCUS_SCORES = _SpotScores._fields


@dataclass(frozen=True, kw_only=True)
class Spot:
    """A focus. All of its values are in µm.

    Attributes:
        x: Its distance to the right of the lens's axis.
        y: Its distance above the axis.
        wavelength: That of the channels that it is for, or None for those of any.
        depth: That of the channels that it is for, or None for those of any.
    """

    x: float = 0
    y: float = 0
    wavelength: float | None = None
    depth: float | None = None

    def is_for(self, channel: Channel) -> bool:
        """Say whether the channel's light is to be focused here."""
        return self.wavelength in (None, channel.wavelength) and self.depth in (None, channel.depth)


class Foci(Targets):
    """The one target of a lens, which is black but for its foci.

    Args:
        optics: The pillars and the channels.
        spots: The foci. Every channel needs one or more.
        shape: The rows and columns of the whole lens, whose aperture is as square as its array of pillars.

    Raises:
        InputError: If a focus is for no channel, lies beside the lens, or needs steeper rays than the lattice steers.
    """

    count = 1

    def __init__(self, optics: Optics, spots: Sequence[Spot], shape: Shape) -> None:
        self.channels = optics.channels
        self.spots = spots
        self._period = optics.library.period
        self._shape = shape
        for number, spot in enumerate(spots):
            try:
                _check_spot(spot, optics, shape)
            except InputError as error:
                raise error.under("foci", number) from None
        if dark := [channel for channel in self.channels if not _spots_for(channel, spots)]:
            raise InputError(f"The channel {dark[0]} has no focus.", ("foci",))

    @override
    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        picture = torch.zeros(len(self.channels), *shape, device=device)
        y, x = (torch.arange(side, device=device) - (side - 1) / 2 for side in shape)
        pixels_a_micrometre = shape[0] / self._shape[0] / self._period
        for sheet, channel in zip(picture, self.channels, strict=True):
            for spot in _spots_for(channel, self.spots):
                # A focus between pixels is shared among its neighbours.
                row_shares = (1 - (y + spot.y * pixels_a_micrometre).abs()).relu()
                column_shares = (1 - (x - spot.x * pixels_a_micrometre).abs()).relu()
                sheet.addr_(row_shares, column_shares)
        return picture.clamp_(max=1)


def _spots_for(channel: Channel, spots: Sequence[Spot]) -> list[Spot]:
    return [spot for spot in spots if spot.is_for(channel)]


def _sine(offset: float, depth: float) -> float:
    return offset / math.hypot(offset, depth)


def _check_spot(spot: Spot, optics: Optics, shape: Shape) -> None:
    period = optics.library.period
    channels = [channel for channel in optics.channels if spot.is_for(channel)]
    if not channels:
        raise InputError("No channel has this focus's wavelength and depth.")
    for offset, side in zip((spot.y, spot.x), shape, strict=True):
        outermost_pillar = (side - 1) * period / 2
        if abs(offset) > outermost_pillar:
            raise InputError(f"A focus must lie over the lens, within {outermost_pillar:g} µm of its axis.")
        for channel in channels:
            index = channel.wavelength / optics.library.wavelength_above(channel.wavelength)
            aperture = index * _sine(side * period / 2 + abs(offset), channel.depth)
            sampled = channel.wavelength / (2 * period)
            if aperture > sampled:
                raise InputError(
                    f"This focus needs an NA of {aperture:.3f} for {channel}, and a pitch of {period:g} µm "
                    f"samples {sampled:.3f} at most. Make the depth greater, or the lens smaller."
                )


def ideal_fields(bench: Bench, spots: Sequence[Spot]) -> Tensor:
    """Add up the waves of amplitude one that converge on each channel's foci, over (1, channel, y, x)."""
    library = bench.optics.library
    y, x = (
        (torch.arange(side, dtype=torch.float64, device=bench.device) - (side - 1) / 2) * library.period
        for side in bench.shape
    )
    fields = torch.zeros(1, len(bench.optics.channels), *bench.shape, dtype=torch.complex64, device=bench.device)
    for field, channel in zip(fields[0], bench.optics.channels, strict=True):
        for spot in _spots_for(channel, spots):
            distance = ((x - spot.x).square() + (y[:, None] + spot.y).square() + channel.depth**2).sqrt()
            field.add_(torch.exp(-1j * library.wavenumber(channel.wavelength).real * (distance - channel.depth)))
    return fields


def nearest_phases(bench: Bench, spots: Sequence[Spot]) -> Tensor:
    """Give the sizes of the textbook lens, against which designed ones are measured.

    It has at each site the pillar whose phases lie nearest to the ideal ones, whatever it transmits.
    """
    choices = bench.size_choices(LIBRARY_CHOICES_A_SIDE)
    phases = torch.view_as_real(bench.leaving(bench.jones(choices)).sgn()).flatten(1)
    wanted = torch.view_as_real(ideal_fields(bench, spots).sgn()[0].permute(1, 2, 0)).flatten(2)
    best = torch.stack([(row @ phases.T).argmax(1) for row in wanted])
    return choices[best][None]


def focus_scores(bench: Bench, maps: JonesMaps, spots: Sequence[Spot]) -> dict[str, Array]:
    """Score each focus of one lens, on a fine grid of the intensity I around it.

    The amplitude uₙ leaves each of the N pillars, whose cells have the area a, and reaches the focus through the
    Rayleigh–Sommerfeld kernel hₙ. The incident intensity is one. The scores are

        spot_width             the full width w at half maximum through the peak, averaged over x and y, in µm
        focusing_efficiency    ∫ I dA / (N a), within 3 w of the peak
        strehl                 max I / [(a Σ |hₙ|)² × mean |uₙ|²]

    The Strehl ratio's denominator is the peak of a perfect lens that transmits as much light: it is uniform, and
    brings the light of all pillars to the focus in phase.

    Args:
        bench: The optics.
        maps: The light that leaves the pillars, with a batch of one.
        spots: The foci.

    Returns:
        Each score over (channel, focus), with NaN where a focus is not for a channel.
    """
    fields = seen(maps, bench.optics.channels)[0]
    scores = np.full((len(FOCUS_SCORES), len(fields), len(spots)), np.nan)
    for number, channel in enumerate(bench.optics.channels):
        for place, spot in enumerate(spots):
            if spot.is_for(channel):
                scores[:, number, place] = _spot_scores(fields[number], bench.optics.library, channel, spot)
    return dict(zip(FOCUS_SCORES, scores, strict=True))


def _spot_scores(leaving: Tensor, library: Library, channel: Channel, spot: Spot) -> _SpotScores:
    """Score one focus, from the field behind the pillars."""
    period = library.period
    wavenumber = library.wavenumber(channel.wavelength)
    wavelength = library.wavelength_above(channel.wavelength)
    # Rows count downwards, and the spot's y upwards.
    pillars = [
        (np.arange(side) - (side - 1) / 2) * period - centre
        for side, centre in zip(leaving.shape, (-spot.y, spot.x), strict=True)
    ]
    ideal_widths = [SINC_WIDTH * wavelength / (2 * _sine(side * period / 2, channel.depth)) for side in leaving.shape]
    # A long, thin lens has a spot that is narrow along it and wide across it. The window is square all the same.
    steps_y, steps_x = (round(WINDOW_WIDTHS * POINTS_A_WIDTH * max(ideal_widths) / width) for width in ideal_widths)
    step_y, step_x = (width / POINTS_A_WIDTH for width in ideal_widths)
    y = step_y * np.arange(-steps_y, steps_y + 1)
    x = step_x * np.arange(-steps_x, steps_x + 1)
    intensity = abs(field_near(leaving * period**2, pillars, [y, x], channel.depth, wavenumber)) ** 2

    row, column = np.unravel_index(intensity.argmax(), intensity.shape)
    width = (step_x * _half_maximum_width(intensity[row]) + step_y * _half_maximum_width(intensity[:, column])) / 2
    in_bucket = np.hypot(x - x[column], y[:, None] - y[row]) <= BUCKET_WIDTHS * width
    efficiency = intensity[in_bucket].sum() * step_y * step_x / (leaving.numel() * period**2)

    pillar_y, pillar_x = (torch.tensor(places, device=leaving.device) for places in pillars)
    kernel = rayleigh_sommerfeld(pillar_y[:, None], pillar_x, channel.depth, wavenumber)
    perfect_peak = float(kernel.abs().sum() * period**2) ** 2 * float(power(leaving).mean())
    return _SpotScores(intensity.max() / perfect_peak, efficiency, width)


def _half_maximum_width(line: Array) -> float:
    """Give the full width of a line's peak at half its height, in steps."""
    peak = int(line.argmax())
    return _steps_to_half(line[peak:]) + _steps_to_half(line[peak::-1])


def _steps_to_half(flank: Array) -> float:
    """Interpolate where a flank falls to half its first value. One that never does is as wide as the window."""
    half = flank[0] / 2
    below = np.flatnonzero(flank < half)
    if not len(below):
        return len(flank) - 1
    end = below[0]
    return end - (half - flank[end]) / (flank[end - 1] - flank[end])
