"""An array of unlike pillars on a lattice, standing on z = 0 and lit from below.

The lower left corner of the array is the origin, as in a mask::

    ┌───┬───┬───┐
    │ ▬ │ ▮ │ ■ │   row 1         ↑ y
    ├───┼───┼───┤                 └→ x
    │ ■ │ ▪ │ ▬ │   row 2
    0───┴───┴───┘
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_incidence, check_positive
from neon_hpc.problems.lattice import HexagonalLattice, LatticeVectors, lattice_vectors
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.pillars import Pillars, PillarSizes
from neon_hpc.problems.shapes import Point, Span

FIELD_REACH = 2  # in wavelengths, above and beside an open array
NARROWEST_GAP = 0.025  # of the distance between pillars, below which the solver's grid would be too fine
_ROUNDING = 1e-6  # µm, within which two lengths are the same
_MOST_CELLS_REACHED = 6  # by the longest pillar, along a lattice vector
_DIRECTIONS = 48  # in which the gap between two pillars is measured


@dataclass(frozen=True, kw_only=True)
class Metasurface:
    """Unlike pillars of one material and height, solved together by Maxwell's equations.

    A solve gives the outputs of a `UnitCell` whose cell is the whole array, and the light that leaves each pillar.

    Attributes:
        kind: Always "metasurface", which names this class in a campaign file.
        wavelength: The wavelength in vacuum, in µm.
        period: The distance between pillars, in µm: one number, or those along x and y. Default: none.
        lattice: In place of `period`, a `HexagonalLattice` or two vectors in µm. The first leads along a row, and the
            second to the row above. Default: none.
        height: The pillars' height, in µm.
        material: What they are made of: a `Material`, or a material's name such as "TiO2". It cannot be a metal.
        pillars: Their `Pillars`: the kind of footprint, and each one's sizes and rotation.
        surround: What lies beside the array: "periodic" for copies of it, "glass" for the bare substrate, or "opaque"
            for a black screen on the substrate. Default: "periodic".
        angle: The direction of the light in the medium below, in degrees from +z, between −90 and 90. Default: 0.
        azimuth: The direction of the plane of incidence, in degrees from +x towards +y. Default: 0.
        below: What fills z < 0, from which the light comes. Default: vacuum.
        above: What lies over and between the pillars. Default: vacuum.
        tolerance: The aim for `error_estimate`. Default: 0.02.
    """

    kind: Literal["metasurface"] = "metasurface"
    wavelength: float
    period: float | Point | None = None
    lattice: LatticeVectors | HexagonalLattice | None = None
    height: float
    material: MaterialLike
    pillars: Pillars
    surround: Literal["periodic", "opaque", "glass"] = "periodic"
    angle: float = 0.0
    azimuth: float = 0.0
    below: MaterialLike = VACUUM
    above: MaterialLike = VACUUM
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        check_arguments(self)
        check_positive(self, "wavelength", "height", "tolerance")
        self.lattice_vectors()
        check_incidence(self.angle)

    def lattice_vectors(self) -> LatticeVectors:
        """Give the two vectors in µm that lead from a pillar to its neighbours, however they are written."""
        return lattice_vectors(self.period, self.lattice)

    def field_heights(self) -> Span:
        """Give the lowest z in µm at which a solve knows the field, and the highest for an open array."""
        return self.height + self.wavelength / 4, self.height + FIELD_REACH * self.wavelength

    @cached_property
    def sizes(self) -> PillarSizes:
        """Each pillar's sides and rotation."""
        periods = self.pillars.periods_in_file()
        if len(periods) and not np.allclose(self._spacings, np.resize(periods, 2), rtol=0, atol=_ROUNDING):
            cause = f"{self.pillars.file}: these pillars were designed for a period of {periods[0]:g} µm."
            raise GeometryError(cause, ("lattice" if self.period is None else "period",))
        return self.pillars.sizes()

    @cached_property
    def gaps(self) -> Array:
        """The distance in µm from each pillar to its nearest neighbour. Pillars that nearly touch are refused."""
        sizes = self.sizes
        rows, columns = np.indices(sizes.length.shape)
        column_count = len(sizes.length.T)
        gaps = np.full(rows.shape, np.inf)
        for (right, up), shift in self._shifts_to_neighbours():
            neighbours = PillarSizes(*(np.roll(values, (up, -right), (0, 1)) for values in sizes))
            is_pair = sizes.is_present & neighbours.is_present
            if self.surround != "periodic":
                is_pair &= (rows >= up) & (columns + right >= 0) & (columns + right < column_count)
            to_neighbours = np.where(is_pair, self._gaps_between(sizes, neighbours, shift), np.inf)
            gaps = np.minimum(gaps, np.minimum(to_neighbours, np.roll(to_neighbours, (-up, right), (0, 1))))
        least = NARROWEST_GAP * self._spacings.min()
        if gaps.min() < least - _ROUNDING:
            row, column = divmod(int(gaps.argmin()), column_count)
            cause = (
                "overlaps a neighbour" if gaps.min() < -_ROUNDING else f"is {abs(gaps.min()):.2g} µm from a neighbour"
            )
            raise GeometryError(
                f"The pillar in row {row + 1}, column {column + 1} {cause}. Gaps must be {least:.3g} µm or more.",
                ("pillars",),
            )
        return gaps

    @property
    def _spacings(self) -> Array:
        return np.asarray(np.hypot(*np.transpose(self.lattice_vectors())))

    def _shifts_to_neighbours(self) -> list[tuple[tuple[int, int], complex]]:
        """Give the steps and the shift x + iy that lead to one of each opposite pair of near places."""
        first, second = (complex(*vector) for vector in self.lattice_vectors())
        longest = float(np.hypot(self.sizes.length, self.sizes.width).max())
        reach = max(longest, abs(first), abs(second)) + _ROUNDING
        steps = math.floor(reach * max(abs(first), abs(second)) / abs((first.conjugate() * second).imag))
        if longest > _MOST_CELLS_REACHED * max(abs(first), abs(second)):
            raise GeometryError(
                f"A pillar is {longest:g} µm across, which is many periods. Sizes are in µm.", ("pillars",)
            )
        places = itertools.product(range(-steps, steps + 1), range(steps + 1))
        shifts = {(right, up): right * first + up * second for right, up in places if (up, right) > (0, 0)}
        return [(place, shift) for place, shift in shifts.items() if abs(shift) <= reach]

    def _gaps_between(self, first: PillarSizes, second: PillarSizes, shift: complex) -> Array:
        """Give the widest clear strip between two convex footprints, over some directions and those of their sides."""
        sides = [np.radians(sizes.rotation + turn) for sizes in (first, second) for turn in (0, 90)]
        gaps = np.full(first.length.shape, -np.inf)
        for direction in [*np.linspace(0, np.pi, _DIRECTIONS, endpoint=False), np.angle(shift), *sides]:
            apart = abs((shift * np.exp(-1j * direction)).real)
            gaps = np.maximum(gaps, apart - self._reach(first, direction) - self._reach(second, direction))
        return gaps

    def _reach(self, sizes: PillarSizes, direction: Array | float) -> Array:
        """Give how far each footprint reaches from its centre in a direction."""
        angle = direction - np.radians(sizes.rotation)
        along, across = abs(np.cos(angle)) * sizes.length / 2, abs(np.sin(angle)) * sizes.width / 2
        return np.asarray(along + across if self.pillars.kind == "rectangle" else np.hypot(along, across))
