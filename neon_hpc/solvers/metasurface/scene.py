"""A metasurface in the solver's units."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.fft

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.metasurface import FIELD_REACH, Metasurface
from neon_hpc.solvers.metasurface.open_space import FADING, LONGEST_REACH

_WEAK_LOSS = 1e-4  # the most Im ε above an open array, whose powers take no account of it


@dataclass(frozen=True, kw_only=True)
class PillarScene:
    """The pillars that are present, and the light. Lengths are in units of λ / 2π, and points are x + iy.

    Attributes:
        kind: The kind of footprint.
        lattice: The two lattice vectors.
        cells: The number of places along each, after which the scene repeats.
        lit: Along each, the cells' edges between which light falls, as [vector, low or high].
        places: Each pillar's steps along them from the lower left, as [pillar, vector].
        half_sides: Half of each pillar's length and width, as [pillar, side].
        rotations: Each pillar's, in radians.
        gaps: From each pillar to its nearest neighbour.
        height: The pillars' height.
        epsilon: Their permittivity.
        below: That of the substrate.
        above: That over and between the pillars.
        incident: The incident wavevector along the surface.
        azimuth: The direction of the plane of incidence, in radians.
        reach: For an open array, the distance beyond which the background carries no light. Otherwise it is None.
    """

    kind: str
    lattice: Array
    cells: tuple[int, int]
    lit: Array
    places: Array
    half_sides: Array
    rotations: Array
    gaps: Array
    height: float
    epsilon: complex
    below: complex
    above: complex
    incident: complex
    azimuth: float
    reach: float | None = None

    @classmethod
    def of(cls, problem: Metasurface) -> Self:
        """Give a problem's array as if it were periodic, with its materials looked up and its lengths scaled."""
        epsilons = {key: _dielectric(problem, key) for key in ("material", "below", "above")}
        k = math.tau / problem.wavelength
        sizes = problem.sizes
        is_present = sizes.is_present & (epsilons["material"] != epsilons["above"])
        rows, columns = np.nonzero(is_present)
        cells = (is_present.shape[1], is_present.shape[0])
        azimuth = math.radians(problem.azimuth)
        along = np.sqrt(epsilons["below"]).real * math.sin(math.radians(problem.angle))
        return cls(
            kind=problem.pillars.kind,
            lattice=k * np.array(problem.lattice_vectors()) @ [1, 1j],
            cells=cells,
            lit=_all_of(cells),
            places=np.stack([columns, len(is_present) - 1 - rows], axis=1),
            half_sides=k / 2 * np.stack([sizes.length[is_present], sizes.width[is_present]], axis=1),
            rotations=np.radians(sizes.rotation[is_present]),
            gaps=k * problem.gaps[is_present],
            height=k * problem.height,
            epsilon=epsilons["material"],
            below=epsilons["below"],
            above=epsilons["above"],
            incident=complex(along * np.exp(1j * azimuth)),
            azimuth=azimuth,
        )

    @property
    def reciprocal(self) -> Array:
        """The vectors bᵢ with aᵢ · bⱼ = 1 for i = j, and otherwise 0."""
        return np.asarray([1, 1j] @ np.linalg.inv(np.stack([self.lattice.real, self.lattice.imag], axis=1)))

    @property
    def indices(self) -> Array:
        """The real indices below and above."""
        return np.asarray(np.sqrt([self.below, self.above]).real)

    @property
    def cell_area(self) -> float:
        """The area that belongs to one pillar."""
        return float(abs((self.lattice[0].conj() * self.lattice[1]).imag))

    def with_only(self, chosen: Array, places: Array, cells: tuple[int, int]) -> Self:
        """Give a periodic patch of the `chosen` pillars, at new places."""
        return replace(
            self,
            cells=cells,
            lit=_all_of(cells),
            places=places,
            half_sides=self.half_sides[chosen],
            rotations=self.rotations[chosen],
            gaps=self.gaps[chosen],
            reach=None,
        )

    def surrounded_by(self, surround: str) -> Self:
        """Give the array in a surround. An open one repeats too, but only after many empty cells."""
        if surround == "periodic":
            return self
        if self.above.imag > _WEAK_LOSS:
            raise InputError("Only a periodic array can have an absorbing medium above it.", ("above",))
        sides = self.lattice * self.cells
        diagonal = max(abs(sides[0] + sides[1]), abs(sides[0] - sides[1]))
        reach = min(diagonal + FIELD_REACH * math.tau, LONGEST_REACH)
        gaps = np.ceil((reach + FADING) * abs(self.reciprocal)).astype(int)
        first, second = (quick_length(count) for count in gaps + self.cells)
        lit = _all_of((first, second)) if surround == "glass" else self.lit
        return replace(self, cells=(first, second), lit=lit, reach=reach)

    def footprints(self, points: Array) -> Array:
        """Stretch and turn points of the unit square or disc onto each footprint, as [pillar, point]."""
        stretched = self.half_sides[:, :1] * points.real + 1j * self.half_sides[:, 1:] * points.imag
        return np.asarray(stretched * np.exp(1j * self.rotations)[:, None])


def as_picture(values: Array) -> Array:
    """Turn [..., x, y] from the lower left corner into (..., row, column) with the first row on top."""
    return values.swapaxes(-1, -2)[..., ::-1, :]


def from_picture(values: Array) -> Array:
    """Undo `as_picture`."""
    return values[..., ::-1, :].swapaxes(-1, -2)


def quick_length(least: float) -> int:
    """Give the first length from `least` on whose prime factors are at most 5, for which an FFT is quickest."""
    return int(scipy.fft.next_fast_len(math.ceil(least - 1e-9), real=True))


def _all_of(cells: tuple[int, int]) -> Array:
    return np.array([[0, count] for count in cells])


def _dielectric(problem: Metasurface, key: str) -> complex:
    epsilon = complex(permittivity(getattr(problem, key), problem.wavelength))
    if epsilon.real <= 0:
        cause = f"At {problem.wavelength:g} µm this is a metal, with ε = {epsilon:.3g}, and a metasurface takes none."
        raise InputError(f"{cause} A small patch can be solved as a `unit_cell`.", (key,))
    return epsilon
