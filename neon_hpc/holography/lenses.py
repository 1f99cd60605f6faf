"""Metalenses: targets that are points, and the quality of a focus."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel
from neon_hpc.holography.focal_plane import field_near
from neon_hpc.holography.optics import Bench, Optics, power
from neon_hpc.holography.point_response import rayleigh_sommerfeld
from neon_hpc.holography.propagation import Shape
from neon_hpc.holography.targets import Targets

FOCUS_SCORES = ("strehl", "focusing_efficiency", "spot_width")
POINTS_A_WIDTH = 32  # across an ideal spot
WINDOW_WIDTHS = 8  # of an ideal spot, to each side of a focus
BUCKET_WIDTHS = 3  # the radius, in the spot's own widths, within which light counts as focused
LIBRARY_CHOICES_A_SIDE = 41
SINC_WIDTH = 0.886  # a square aperture's spot is this many times λ / 2NA wide


@dataclass(frozen=True, kw_only=True)
class Spot:
    """From the lens's axis, with y upwards. Without `wavelength` or `depth`, it is for channels of any."""

    x: float = 0
    y: float = 0
    wavelength: float | None = None
    depth: float | None = None

    def is_for(self, channel: Channel) -> bool:
        return self.wavelength in (None, channel.wavelength) and self.depth in (None, channel.depth)


def _sine(offset: float, depth: float) -> float:
    return offset / math.hypot(offset, depth)


class Foci(Targets):
    """`shape` is that of the whole lens, which is as square as its array of pillars."""

    count = 1

    def __init__(self, optics: Optics, spots: Sequence[Spot], shape: Shape) -> None:
        channels, period = optics.channels, optics.library.period
        self.channels, self.spots, self._period, self._shape = channels, spots, period, shape
        for number, spot in enumerate(spots):
            if not any(map(spot.is_for, channels)):
                raise InputError("No channel has this focus's wavelength and depth.", ("foci", number))
            for offset, side in zip((spot.y, spot.x), shape, strict=True):
                if abs(offset) > (side - 1) * period / 2:
                    raise InputError(
                        f"A focus must lie over the lens, within {(side - 1) * period / 2:g} µm of its axis.",
                        ("foci", number),
                    )
                for channel in filter(spot.is_for, channels):
                    index = channel.wavelength / optics.library.wavelength_above(channel.wavelength)
                    aperture = index * _sine(side * period / 2 + abs(offset), channel.depth)
                    most = channel.wavelength / (2 * period)
                    if aperture > most:
                        raise InputError(
                            f"This focus needs an NA of {aperture:.3f} for {channel}, and a pitch of {period:g} µm "
                            f"samples {most:.3f} at most. Make the depth greater, or the lens smaller.",
                            ("foci", number),
                        )
        if dark := [channel for channel in channels if not any(spot.is_for(channel) for spot in spots)]:
            raise InputError(f"The channel {dark[0]} has no focus.", ("foci",))

    def picture(self, index: int, shape: Shape, device: torch.device) -> Tensor:
        """A focus between pixels is shared among its neighbours."""
        picture = torch.zeros(len(self.channels), *shape, device=device)
        y, x = (torch.arange(side, device=device) - (side - 1) / 2 for side in shape)
        pixels = shape[0] / self._shape[0] / self._period
        for sheet, channel in zip(picture, self.channels, strict=True):
            for spot in [spot for spot in self.spots if spot.is_for(channel)]:
                sheet.addr_((1 - (y + spot.y * pixels).abs()).relu(), (1 - (x - spot.x * pixels).abs()).relu())
        return picture.clamp_(max=1)


def ideal_fields(bench: Bench, spots: Sequence[Spot]) -> Tensor:
    """For each channel, the waves of amplitude one that converge on its foci, added up."""
    period = bench.optics.library.period
    y, x = (
        (torch.arange(side, dtype=torch.float64, device=bench.device) - (side - 1) / 2) * period for side in bench.shape
    )
    fields = torch.zeros(1, len(bench.optics.channels), *bench.shape, dtype=torch.complex64, device=bench.device)
    for field, channel in zip(fields[0], bench.optics.channels, strict=True):
        for spot in [spot for spot in spots if spot.is_for(channel)]:
            path = ((x - spot.x).square() + (y[:, None] + spot.y).square() + channel.depth**2).sqrt() - channel.depth
            field.add_(torch.exp(-1j * bench.optics.library.wavenumber(channel.wavelength).real * path))
    return fields


def nearest_phases(bench: Bench, spots: Sequence[Spot]) -> Tensor:
    """The textbook lens: at each site, the pillar whose phases lie nearest to the ideal ones, whatever it transmits."""
    sides = torch.linspace(*bench.optics.fabrication.sizes, LIBRARY_CHOICES_A_SIDE, device=bench.device)
    candidates = torch.cartesian_prod(sides, sides)
    phases = torch.view_as_real(bench.leaving(bench.jones(candidates)).sgn()).flatten(1)
    wanted = torch.view_as_real(ideal_fields(bench, spots).sgn()[0].permute(1, 2, 0)).flatten(2)
    return candidates[torch.stack([(row @ phases.T).argmax(1) for row in wanted])][None]


def focus_scores(bench: Bench, made: Tensor, spots: Sequence[Spot]) -> dict[str, Array]:
    """Over (channel, focus), on an oversampled focal plane. NaN where a focus is not for a channel.

    The Strehl ratio compares the peak with that of a perfect lens that transmits as much light.
    """
    fields = bench.leaving(bench.jones(made)[0])
    scores = np.full((len(FOCUS_SCORES), fields.shape[-1], len(spots)), np.nan)
    for number, channel in enumerate(bench.optics.channels):
        for place, spot in enumerate(spots):
            if spot.is_for(channel):
                scores[:, number, place] = _spot_scores(fields[..., number], bench.optics, channel, spot)
    return dict(zip(FOCUS_SCORES, scores, strict=True))


def _spot_scores(leaving: Tensor, optics: Optics, channel: Channel, spot: Spot) -> tuple[float, float, float]:
    """Give the Strehl ratio, the focusing efficiency and the width of one spot, from the field behind the pillars."""
    period, wavenumber = optics.library.period, optics.library.wavenumber(channel.wavelength)
    wavelength = optics.library.wavelength_above(channel.wavelength)
    # Rows count downwards, and the spot's y upwards.
    pillars = [
        (np.arange(side) - (side - 1) / 2) * period - centre
        for side, centre in zip(leaving.shape, (-spot.y, spot.x), strict=True)
    ]
    ideal_widths = [SINC_WIDTH * wavelength / (2 * _sine(side * period / 2, channel.depth)) for side in leaving.shape]
    # A long, thin lens has a spot that is narrow along it and wide across it. The window is square all the same.
    counts = [round(WINDOW_WIDTHS * POINTS_A_WIDTH * max(ideal_widths) / width) for width in ideal_widths]
    step_y, step_x = (width / POINTS_A_WIDTH for width in ideal_widths)
    y = step_y * np.arange(-counts[0], counts[0] + 1)
    x = step_x * np.arange(-counts[1], counts[1] + 1)
    seen = abs(field_near(leaving * period**2, pillars, [y, x], channel.depth, wavenumber)) ** 2

    row, column = np.unravel_index(seen.argmax(), seen.shape)
    width = (step_x * _half_maximum_width(seen[row]) + step_y * _half_maximum_width(seen[:, column])) / 2
    in_bucket = np.hypot(x - x[column], y[:, None] - y[row]) <= BUCKET_WIDTHS * width
    efficiency = seen[in_bucket].sum() * step_y * step_x / (leaving.numel() * period**2)
    # A perfect lens brings the light of all pillars to the focus in phase.
    pillar_y, pillar_x = (torch.tensor(places, device=leaving.device) for places in pillars)
    arriving = rayleigh_sommerfeld(pillar_y[:, None], pillar_x, channel.depth, wavenumber)
    perfect_peak = float(arriving.abs().sum() * period**2) ** 2 * float(power(leaving).mean())
    return seen.max() / perfect_peak, efficiency, width


def _half_maximum_width(line: Array) -> float:
    """In steps. A spot that fills the window is as wide as that."""
    peak, width = int(line.argmax()), 0.0
    for flank in (line[peak:], line[peak::-1]):
        below = np.flatnonzero(flank < line[peak] / 2)
        end = below[0] if len(below) else 0
        width += end - (line[peak] / 2 - flank[end]) / (flank[end - 1] - flank[end]) if end else len(flank) - 1
    return width
