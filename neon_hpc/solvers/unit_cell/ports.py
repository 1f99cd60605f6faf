"""The two ends of a quarter cell, through which the plane waves of the half-spaces leave with no reflection."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from neon_hpc.solvers.unit_cell.resolution import BUFFER_PERIODS, Cell
from neon_hpc.solvers.unit_cell.section import SectionMatrices

# Orders that fade by more than e⁴ from the pillar to a port come back too weak to matter.
FADED = 4.0
_GRAZING = 1e-12


class _StandingWave(NamedTuple):
    """The tangential field (ax cos kx·x cos ky·y, ay sin kx·x sin ky·y), whose mean square is 1."""

    kx: float
    ky: float
    amplitude_x: float
    amplitude_y: float
    is_tm: bool


class CellPorts:
    """The plane waves of the half-spaces, as TM and TE fields of unit norm. The first is the one along z.

    Attributes:
        overlaps: From the coefficients of a plane's edge functions to the waves' amplitudes, as [wave, function].
        kz: The wavenumbers along z in units of k, as [side, wave], where side 0 is below.
        admittances: The ratio of H to E, which is kz for a TE wave and ε / kz for a TM wave, likewise.
    """

    def __init__(self, cell: Cell, section: SectionMatrices) -> None:
        waves = _standing_waves(cell)
        overlaps = [section.overlap(wave.kx, wave.ky, wave.amplitude_x, wave.amplitude_y) for wave in waves]
        self.overlaps = np.array(overlaps) / (cell.problem.side / 2)
        media = np.array([[cell.below], [cell.above]])
        squared_kz = media - np.array([wave.kx * wave.kx + wave.ky * wave.ky for wave in waves]) / cell.k**2
        # A grazing TM wave has no finite admittance, so it is taken as only just evanescent.
        self.kz = np.sqrt(np.where(abs(squared_kz) < _GRAZING, -_GRAZING + 0j, squared_kz))
        self.admittances = np.where([wave.is_tm for wave in waves], media / self.kz, self.kz)


def _standing_waves(cell: Cell) -> list[_StandingWave]:
    """List the waves that have the symmetry of light along x, and that reach a port from the pillar."""
    period = cell.problem.side
    index = max(np.sqrt(cell.below).real, np.sqrt(cell.above).real)
    reach = math.hypot(cell.k * index, FADED / (BUFFER_PERIODS * period))
    wavenumbers = np.arange(0, reach, 2 * np.pi / period).tolist()
    waves = [_StandingWave(0.0, 0.0, 1.0, 0.0, is_tm=False)]
    for kx, ky in itertools.product(wavenumbers, repeat=2):
        if not 0 < math.hypot(kx, ky) < reach:
            continue
        # Each axis along which the wave varies halves its mean square.
        norm = math.hypot(kx, ky) / math.sqrt(2 if 0 in (kx, ky) else 4)
        if kx > 0:
            waves.append(_StandingWave(kx, ky, kx / norm, -ky / norm, is_tm=True))
        if ky > 0:
            waves.append(_StandingWave(kx, ky, ky / norm, kx / norm, is_tm=False))
    return waves
