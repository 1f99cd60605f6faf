"""The window that splits the Green operator into a smooth part and a fine one."""

from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array

FLAT_SHARE = 0.34  # of the window's end, up to which it is 1


def falling(place: Array) -> Array:
    """Fall smoothly from 1, at 0 and below, to 0, at 1 and above."""
    return np.asarray((1 + np.cos(np.pi * place.clip(0, 1))) / 2)


@dataclass(frozen=True)
class Window:
    """The share of each wavenumber along the surface that counts as smooth, which is 0 from `end` on."""

    end: float

    @property
    def start(self) -> float:
        """The wavenumber up to which all counts as smooth. Every wave that propagates must lie below it."""
        return FLAT_SHARE * self.end

    def __call__(self, wavenumbers: Array) -> Array:
        """Give the shares."""
        return falling((wavenumbers - self.start) / (self.end - self.start))
