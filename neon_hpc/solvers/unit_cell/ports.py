"""The plane waves of the half-spaces, which leave through the two ends of the column with no reflection."""

import cmath
import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.cell_orders import highest_orders_of
from neon_hpc.solvers.unit_cell.resolution import BUFFER_PERIODS, Cell
from neon_hpc.solvers.unit_cell.torus import Torus

# Orders that fade by more than e⁴ from the structure to a port come back too weak to matter.
FADED = 4.0
_GRAZING = 1e-12
_ALONG_NORMAL = 1e-12  # in units of k: an order with a shorter wavevector has no azimuth of its own


class Waves:
    """Some diffraction orders, each as a TM wave (x) and a TE wave (y).

    Args:
        cell: The cell.
        steps: What each order adds to the incident wavevector, as kx + i ky in 1/µm.

    Attributes:
        steps: As given.
        wavevectors: The orders' wavevectors across the cell, likewise.
        straight: The place of order (0, 0) among them.
        directions: The unit vectors of the waves' tangential E, as [order, polarisation, component].
        kz: The wavenumbers along z in units of k, as [side, order], where side 0 is below.
        admittances: The ratio of H to E, as [side, order, polarisation]. It is ε / kz for TM, and kz for TE.
    """

    def __init__(self, cell: Cell, steps: Array) -> None:
        self.steps = steps
        self.wavevectors = cell.incident_wavevector + steps
        self.straight = int(abs(steps).argmin())
        sizes = abs(self.wavevectors) / cell.k
        has_azimuth = (sizes > _ALONG_NORMAL) & (steps != 0)
        along = np.exp(1j * np.where(has_azimuth, np.angle(self.wavevectors), math.radians(cell.problem.azimuth)))
        self.directions = np.moveaxis(np.array([[along.real, along.imag], [-along.imag, along.real]]), -1, 0)
        media = np.array([[cell.below], [cell.above]])
        squared_kz = media - sizes**2
        # A grazing TM wave has no finite admittance, so it is taken as only just evanescent.
        self.kz = np.sqrt(np.where(abs(squared_kz) < _GRAZING, -_GRAZING + 0j, squared_kz))
        self.admittances = np.stack([media / self.kz, self.kz], axis=-1)


def waves_at_ports(cell: Cell, torus: Torus) -> Waves:
    """List the orders that reach a port from the structure."""
    index = max(cmath.sqrt(cell.below).real, cmath.sqrt(cell.above).real)
    reach = math.hypot(cell.k * index, FADED / (BUFFER_PERIODS * cell.period))
    widest = reach + abs(cell.incident_wavevector)
    steps = _steps(torus.a, torus.b, *(int(widest * abs(vector) / (2 * math.pi)) for vector in (torus.a, torus.b)))
    return Waves(cell, steps[abs(cell.incident_wavevector + steps) < reach])


def waves_shown(cell: Cell) -> tuple[Waves, tuple[int, ...]]:
    """List the orders that the outputs show, and give the lengths of their axes m and n."""
    first, second = (complex(*vector) for vector in cell.problem.lattice_vectors())
    steps = _steps(first, second, *highest_orders_of(cell.problem))
    return Waves(cell, steps.ravel()), steps.shape


def _steps(first: complex, second: complex, highest_m: int, highest_n: int) -> Array:
    """Give the reciprocal vectors of a lattice over [m, n]."""
    m, n = np.mgrid[-highest_m : highest_m + 1, -highest_n : highest_n + 1]
    return np.asarray(2j * math.pi * (n * first - m * second) / (first.conjugate() * second).imag)
