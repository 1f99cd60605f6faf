"""A solver's table of pillars, and what fabrication noise makes of it."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.fabrication import Lattice

AXES = ("wavelength", "length", "width")
ELEMENTS = ("jxx", "jyy")
INDICES = ("index_inside", "index_below", "index_above")
FINE_STEPS = 280  # at least, across a table once it is resampled


class PillarStack(NamedTuple):
    """The pillars' height in µm, and the complex indices inside, below and above them at one wavelength."""

    height: float
    inside: complex
    below: complex
    above: complex


@dataclass(frozen=True, kw_only=True, eq=False)
class Library:
    """The light that each pillar transmits when it stands in a lattice of its like.

    Axes rise, and need not be evenly spaced. Lengths are in µm.

    Attributes:
        period: The distance between neighbouring pillars.
        wavelength: The wavelengths in vacuum.
        length: The pillars' sides along x.
        width: Their sides along y.
        jones: The complex elements jxx, jyy or both, each over (wavelength, length, width).
        shape: The kind of the pillars' footprint, as a `Footprint` names it.
        arm: The thickness of a cross's arms.
        index_above: The complex index of the medium above the pillars at each wavelength, or None for vacuum.
        height: The pillars' height, or None if it is not known what they are made of.
        index_inside: The complex index of their material at each wavelength, if they have a `height`.
        index_below: That of the substrate.
    """

    period: float
    wavelength: Array
    length: Array
    width: Array
    jones: dict[str, Array]
    shape: str
    arm: float | None = None
    index_above: Array | None = None
    height: float | None = None
    index_inside: Array | None = None
    index_below: Array | None = None
    _lookups: dict[tuple[float, str], "JonesLookup"] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.period < math.inf:
            raise InputError(f"The library's period must be above zero; got {self.period:g}.")
        for name, axis in self.sides.items():
            if len(axis) < 2 or np.any(np.diff(axis) <= 0):
                raise InputError(f"The library needs two or more values of {name}, rising; got {axis.tolist()[:5]}.")
        if self.index_above is not None and np.any(self.index_above.real <= self.index_above.imag):
            raise InputError("No light travels through the medium above the library's pillars: it is a metal.")
        shape = (len(self.wavelength), len(self.length), len(self.width))
        for name, values in self.jones.items():
            if values.shape != shape:
                raise InputError(f"The library's {name} has the shape {values.shape}, and its axes {shape}.")
            if missing := int((~np.isfinite(values)).sum()):
                raise InputError(f"The library's {name} lacks {missing:,} values. A design needs every pillar.")

    @property
    def lattice(self) -> Lattice:
        """The period and the footprint, which are all that a mask needs of a library."""
        return Lattice(self.period, self.shape, self.arm)

    @property
    def sides(self) -> dict[str, Array]:
        """The axes of length and of width, by their names."""
        return {"length": self.length, "width": self.width}

    @property
    def corners(self) -> list[list[float]]:
        """The length and width of the smallest pillar, and those of the largest."""
        return [[self.length[end], self.width[end]] for end in (0, -1)]

    def element(self, wavelength: float, name: str) -> Array:
        """Give 'jxx' or 'jyy' over (length, width), at one of the library's wavelengths."""
        place = self._place_of(wavelength)
        if name not in self.jones:
            raise InputError(f"These polarisations need {name}, which the library lacks.")
        return self.jones[name][place]

    def wavenumber(self, wavelength: float) -> complex:
        """Give the wavenumber, in the medium above the pillars, of light that has this wavelength in vacuum."""
        index = 1 if self.index_above is None else self.index_above[self._place_of(wavelength)]
        return complex(math.tau * index / wavelength)

    def wavelength_above(self, wavelength: float) -> float:
        """Give the wavelength, in the medium above the pillars, of light that has this one in vacuum."""
        return math.tau / self.wavenumber(wavelength).real

    def cycles(self, wavelength: float) -> float:
        """Give the cycles that light of this wavelength goes through in one period, in the medium above the pillars."""
        return self.period / self.wavelength_above(wavelength)

    def stack_at(self, wavelength: float) -> PillarStack | None:
        """Give the pillars' height and media at one of the wavelengths, if they are known."""
        place = self._place_of(wavelength)
        if self.height is None:
            return None
        indices = (getattr(self, name) for name in INDICES)
        return PillarStack(self.height, *(1 + 0j if index is None else complex(index[place]) for index in indices))

    def along_x(self, wavelength: float) -> "Library":
        """Give the library of one wavelength with jxx alone. A pillar's jxx is the jyy of the transposed one."""
        place = [self._place_of(wavelength)]
        indices = {name: values[place] for name in INDICES if (values := getattr(self, name)) is not None}
        one = replace(self, wavelength=self.wavelength[place], jones={}, **indices)
        if "jxx" in self.jones:
            return replace(one, jones={"jxx": self.jones["jxx"][place]})
        return replace(
            one, length=self.width, width=self.length, jones={"jxx": self.jones["jyy"][place].swapaxes(1, 2)}
        )

    def looked_up(self, wavelength: float, name: str, sizes: Tensor) -> Tensor:
        """Give the complex 'jxx' or 'jyy' of pillars whose sizes are over (…, 2), on the CPU."""
        if (wavelength, name) not in self._lookups:
            self._lookups[wavelength, name] = self.table(self.resampled(self.element(wavelength, name))[None], "cpu")
        return torch.complex(*self._lookups[wavelength, name](sizes).unbind(-1))

    def resampled(self, values: Array) -> Array:
        """Interpolate values over (…, length, width) onto even, fine axes. Even axes keep their points."""
        return _interpolation(self.length) @ values @ _interpolation(self.width).T

    def averaged(self, fine: Array, noise: float) -> Array:
        """Give the mean of resampled values when Gaussian noise of this standard deviation is added to both sizes."""
        return blur(_fine_axis(self.length), noise) @ fine @ blur(_fine_axis(self.width), noise).T

    def table(self, fine: Array, device: torch.device | str) -> "JonesLookup":
        """Turn resampled values over (value, length, width) into a differentiable function of the sizes."""
        low, high = torch.tensor(self.corners, dtype=torch.float32, device=device)
        if np.iscomplexobj(fine):
            fine = np.stack([fine.real, fine.imag], 1).reshape(-1, *fine.shape[1:])
        # grid_sample's first coordinate runs along the last axis.
        values = torch.tensor(fine.swapaxes(1, 2)[None].copy(), dtype=torch.float32, device=device)
        return JonesLookup(values, low, high)

    def _place_of(self, wavelength: float) -> int:
        matches = np.flatnonzero(np.isclose(self.wavelength, wavelength, rtol=1e-6, atol=0))
        if not len(matches):
            held = ", ".join(f"{value:g}" for value in self.wavelength[:20])
            raise InputError(f"The library lacks the wavelength {wavelength:g} µm. It has {held}.")
        return int(matches[0])


@dataclass(frozen=True)
class JonesLookup:
    """Bilinear interpolation in a table of pillars. A size beyond the table takes the value at its edge.

    Attributes:
        values: The table over (1, value, width, length). A complex value is its real and imaginary parts, side by side.
        low: The length and width of the table's smallest pillar.
        high: Those of its largest.
    """

    values: Tensor
    low: Tensor
    high: Tensor

    def __call__(self, sizes: Tensor) -> Tensor:
        """Give (…, value) for sizes over (…, 2)."""
        places = ((sizes - self.low) * (2 / (self.high - self.low)) - 1).reshape(1, 1, -1, 2)
        sampled = torch.nn.functional.grid_sample(self.values, places, padding_mode="border", align_corners=True)
        return sampled[0, :, 0].T.reshape(*sizes.shape[:-1], -1)


def _fine_axis(axis: Array) -> Array:
    steps = len(axis) - 1
    return np.linspace(axis[0], axis[-1], steps * math.ceil(FINE_STEPS / steps) + 1)


def _interpolation(axis: Array) -> Array:
    """Give the matrix that takes values on an axis to its fine axis, by linear interpolation."""
    return np.stack([np.interp(_fine_axis(axis), axis, hat) for hat in np.eye(len(axis))], 1)


def blur(fine: Array, noise: float) -> Array:
    """Give the probability that a size on a fine axis (rows) is made within each point's cell (columns).

    The end cells reach to infinity, as they do in a lookup.
    """
    edges = np.concatenate([[-np.inf], (fine[1:] + fine[:-1]) / 2, [np.inf]])
    deviations = (edges - fine[:, None]) / max(noise, 1e-12)
    return torch.special.ndtr(torch.tensor(deviations)).diff().numpy()
