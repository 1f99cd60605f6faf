"""A material's measured response against wavelength, whatever file it came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError

_ROUNDING = 1e-9  # the share by which a wavelength may lie outside the data


@dataclass(frozen=True)
class Curve:
    """One quantity as a function of the vacuum wavelength, between two wavelengths in µm."""

    at: Callable[[float], float]
    shortest: float
    longest: float

    @classmethod
    def through(cls, places: Array, values: Array, reciprocal: float | None = None) -> "Curve":
        """Join points by straight lines.

        The `places` are wavelengths in µm. With `reciprocal`, a place is that over its wavelength, as an energy is.
        """
        order = np.argsort(places, kind="stable")
        places = places[order]
        values = values[order]

        def convert(value: float) -> float:
            """Turn a place into a wavelength, or a wavelength into a place."""
            return value if reciprocal is None else reciprocal / max(value, 1e-300)

        shortest, longest = sorted((convert(float(places[0])), convert(float(places[-1]))))
        return cls(lambda wavelength: float(np.interp(convert(wavelength), places, values)), shortest, longest)


@dataclass(frozen=True)
class Dispersion:
    """The real and the imaginary part of an index, or else of a permittivity. With no imaginary part there is no loss.

    `source` names it in messages.
    """

    source: str
    real: Curve
    imaginary: Curve | None
    is_permittivity: bool = False

    @property
    def span(self) -> tuple[float, float]:
        """The wavelengths between which both parts are known."""
        parts = [self.real, self.imaginary or self.real]
        return max(part.shortest for part in parts), min(part.longest for part in parts)

    def covers(self, wavelength: float) -> bool:
        """Say whether both parts are known at a vacuum wavelength in µm."""
        shortest, longest = self.span
        return shortest * (1 - _ROUNDING) <= wavelength <= longest * (1 + _ROUNDING)

    def permittivity(self, wavelength: float, advice: str = "") -> complex:
        """Give ε at a vacuum wavelength in µm. It is never extrapolated; `advice` ends the message that says so."""
        if not self.covers(wavelength):
            shortest, longest = self.span
            raise InputError(f"{self.source} covers {shortest:g} to {longest:g} µm, not {wavelength:g} µm.{advice}")
        value = complex(self.real.at(wavelength), self.imaginary.at(wavelength) if self.imaginary else 0.0)
        return value if self.is_permittivity else value**2
