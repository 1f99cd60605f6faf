"""The optical set-up of a hologram, whatever its size: its pillars, its channels, and how the light is routed.

Pillars that are not rotated have the Jones matrix diag(Jxx, Jyy). So a channel's field is a weighted sum of at most
two fields, and channels share them. Each is propagated once:

    source     one Jones element at one wavelength, over all pillars
    beam       a source, propagated to one depth
    channel    a weighted sum of the beams of its wavelength and depth
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import NO_LIGHT, Channel, PicturePlane, check_channels, jones_vector, label
from neon_hpc.holography.coupling.model import CouplingModel, check_serves, model_for
from neon_hpc.holography.fabrication import LENGTH_ROUNDING, STEP_ROUNDING, Fabrication
from neon_hpc.holography.library import ELEMENTS, Library
from neon_hpc.holography.masks import MaskStyle
from neon_hpc.identity import identity_of

ROOM_FOR_NOISE = 3  # standard deviations that the library must reach beyond the design range
SAME_LIBRARY = 1e-6  # the most by which two machines' solves of one library differ


class JonesSource(NamedTuple):
    """The light that leaves the pillars by one Jones element, 'jxx' or 'jyy', at one wavelength."""

    wavelength: float
    element: str


class SourceBeam(NamedTuple):
    """A source's light at one depth."""

    source: JonesSource
    depth: float


class Optics:
    """A library of pillars, the channels that they are to show, and what the fab can make of them.

    Args:
        library: The pillars. It must hold each channel's wavelength, and reach beyond the fabrication's sizes.
        channels: The pictures.
        fabrication: What can be made. None stands for the usual values.
        coupling: Models of what neighbours do to a pillar's light, by wavelength. With none, the library stands alone.

    Attributes:
        wavelengths: Those of the channels, each once.
        coupling: The model for each of them, or none.
        sources: The sources that the channels need.
        beams: The beams that they need.
        mixing: The complex weight of each beam in each channel, over (channel, beam).
        jones: The library's values over (source, length, width).
        wavenumbers: Each source's wavenumber in the medium above the pillars, in radians per µm.
        planes: For each wavelength and depth, the numbers of its channels.
        plane_of_channel: For each channel, its place among `planes`.

    Raises:
        InputError: If the library or the coupling cannot serve the channels or the fabrication.
    """

    def __init__(
        self,
        library: Library,
        channels: Sequence[Channel],
        fabrication: Fabrication | None = None,
        coupling: Mapping[float, CouplingModel] | None = None,
    ) -> None:
        check_channels(channels)
        self.library = library
        self.channels = tuple(channels)
        self.fabrication = fabrication or Fabrication()
        _check_fabrication(library, self.fabrication)

        beam_weights = [_beam_weights(channel) for channel in channels]
        self.beams = list(dict.fromkeys(beam for weights in beam_weights for beam in weights))
        self.sources = list(dict.fromkeys(beam.source for beam in self.beams))
        self.mixing = np.array([[weights.get(beam, 0) for beam in self.beams] for weights in beam_weights], complex)
        self.jones = np.stack([library.element(*source) for source in self.sources])
        self.wavenumbers = np.array([library.wavenumber(source.wavelength) for source in self.sources])

        planes: dict[PicturePlane, list[int]] = {}
        for number, channel in enumerate(channels):
            planes.setdefault(channel.plane, []).append(number)
        self.planes = list(planes.values())
        self.plane_of_channel = [list(planes).index(channel.plane) for channel in channels]

        self.wavelengths = list(dict.fromkeys(channel.wavelength for channel in channels))
        self.coupling = {wavelength: model_for(wavelength, coupling) for wavelength in self.wavelengths if coupling}
        for model in self.coupling.values():
            check_serves(model, library, self.fabrication)

    def with_channels(self, channels: Sequence[Channel]) -> "Optics":
        """Give the same optics for other channels."""
        return Optics(self.library, channels, self.fabrication, self.coupling)

    def with_coupling(self, coupling: Mapping[float, CouplingModel] | None) -> "Optics":
        """Give the same optics with other models of the coupling, or with none."""
        return Optics(self.library, self.channels, self.fabrication, coupling)

    def incident_axes(self, wavelength: float) -> list[str]:
        """List 'x', 'y' or both: the axes along which the channels' light of this wavelength comes in."""
        inputs = [jones_vector(channel.input) for channel in self.channels if channel.wavelength == wavelength]
        return [axis for axis, amplitudes in zip("xy", np.transpose(inputs), strict=True) if amplitudes.any()]

    @cached_property
    def fine_jones(self) -> Array:
        """The sources' Jones elements, resampled onto even and fine axes of length and width."""
        return self.library.resampled(self.jones)

    @cached_property
    def channel_weights(self) -> Array:
        """The complex weight of each source in each channel, over (channel, source)."""
        is_beam_of = np.array([[beam.source == source for source in self.sources] for beam in self.beams])
        return self.mixing @ is_beam_of

    @cached_property
    def mean_jones(self) -> Array:
        """The mean ⟨J⟩ of each source's Jones element under fabrication noise, on the fine axes."""
        return self.library.averaged(self.fine_jones, self.fabrication.noise)

    @cached_property
    def variance(self) -> Array:
        """The variance ⟨|u|²⟩ − |⟨u⟩|² of each channel's amplitude u under fabrication noise, on the fine axes."""
        noise = self.fabrication.noise
        amplitude = np.tensordot(self.channel_weights, self.fine_jones, 1)
        mean_square = self.library.averaged(abs(amplitude) ** 2, noise)
        return (mean_square - abs(self.library.averaged(amplitude, noise)) ** 2).clip(min=0)

    @cached_property
    def unexplained_variance(self) -> Array:
        """The variance of each channel's amplitude that the coupling's model leaves, turned light included."""
        variances = np.zeros(len(self.channels))
        for number, channel in enumerate(self.channels if self.coupling else ()):
            errors, cycles = self.coupling[channel.wavelength].errors, self.library.cycles(channel.wavelength)
            straight = sum(abs(weight) ** 2 for weight in channel.weights)
            variances[number] = straight * errors.straight.noise_near_axis(cycles)
            variances[number] += (1 - straight) * errors.crossed.noise_near_axis(cycles)
        return variances

    @property
    def mask_style(self) -> MaskStyle:
        """How masks for these optics are drawn."""
        planes = [channel.plane for channel in self.channels]
        return MaskStyle.for_planes(self.library.lattice, self.fabrication, planes)

    def identity(self) -> dict[str, object]:
        """Give all that a design depends on but the coupling, as plain data."""
        table = hashlib.sha256()
        for values in (self.library.length, self.library.width, self.jones):
            table.update(values.tobytes())
        channels = [(*channel.plane, label(channel.input), label(channel.output)) for channel in self.channels]
        return {
            "channels": identity_of(channels),
            "fabrication": identity_of(self.fabrication),
            "library": [identity_of(self.library.lattice), table.hexdigest(), identity_of(self.wavenumbers.tolist())],
        }

    def difference_from(self, other: "Optics") -> str:
        """Say in words how these optics differ from the other. Give '' if a designer for one serves the other.

        The coupling does not count: a designer can work with another model than it was trained with.
        """
        if other is self:
            return ""
        names = list(map(str, self.channels))
        if names != list(map(str, other.channels)):
            return f"its channels are {'; '.join(names)}"
        if self.fabrication != other.fabrication:
            return f"its fabrication is {asdict(self.fabrication)}"
        is_alike = (
            self.library.lattice == other.library.lattice
            and _are_alike(self.library.length, other.library.length)
            and _are_alike(self.library.width, other.library.width)
            and _are_alike(self.jones, other.jones)
            and _are_alike(self.wavenumbers, other.wavenumbers)
        )
        return "" if is_alike else "its library differs"


def _beam_weights(channel: Channel) -> dict[SourceBeam, complex]:
    """Give the one or two beams that make up a channel, with their weights."""
    return {
        SourceBeam(JonesSource(channel.wavelength, element), channel.depth): weight
        for element, weight in zip(ELEMENTS, channel.weights, strict=True)
        if abs(weight) > NO_LIGHT
    }


def _are_alike(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=SAME_LIBRARY)


def _check_fabrication(library: Library, fabrication: Fabrication) -> None:
    """Refuse pillars that would stand too close or off the grid, or whose noise would leave the library."""
    period = library.period
    smallest, largest = fabrication.sizes
    widest = max(largest, library.arm or 0)  # a cross is at least as wide as its arms are thick
    if period - widest < fabrication.min_gap - LENGTH_ROUNDING:
        raise InputError(
            f"Pillars of {widest:g} µm at a period of {period:g} leave a gap below min_gap, {fabrication.min_gap:g}.",
            ("fabrication", "sizes"),
        )
    steps_to_centre = period / (2 * fabrication.grid)
    if abs(steps_to_centre - round(steps_to_centre)) > STEP_ROUNDING:
        raise InputError(
            f"Pillars' centres miss the grid: {fabrication.grid:g} µm must divide half the period, {period / 2:g}. "
            "Give a finer one, as in 'fabrication: {grid: 0.5 nm}'.",
            ("fabrication", "grid"),
        )
    low = smallest - ROOM_FOR_NOISE * fabrication.noise
    high = largest + ROOM_FOR_NOISE * fabrication.noise
    for name, axis in library.sides.items():
        if axis[0] > low + LENGTH_ROUNDING or axis[-1] < high - LENGTH_ROUNDING:
            raise InputError(
                f"The library's {name} runs from {axis[0]:g} to {axis[-1]:g} µm. With {ROOM_FOR_NOISE} times the "
                f"noise around the design range, it must cover {low:g} to {high:g}.",
                ("fabrication",),
            )
