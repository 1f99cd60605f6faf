"""The lattice that a cell repeats on."""

import math
from dataclasses import dataclass

from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_positive, holds, shown
from neon_hpc.problems.shapes import Point

LatticeVectors = tuple[Point, Point]

_LEAST_SINE = 1e-3  # of the angle between two lattice vectors


@dataclass(frozen=True, kw_only=True)
class HexagonalLattice:
    """The lattice with the vectors (a, 0) and (a/2, a√3/2).

    Attributes:
        hexagonal: The distance a between neighbours, in µm.
    """

    hexagonal: float

    def __post_init__(self) -> None:
        check_arguments(self)
        check_positive(self, "hexagonal")


def lattice_vectors(period: float | Point | None, lattice: LatticeVectors | HexagonalLattice | None) -> LatticeVectors:
    """Give the two vectors in µm of a problem's `period` or `lattice`, and refuse any that span no cell."""
    if isinstance(lattice, HexagonalLattice) and period is None:
        spacing = lattice.hexagonal
        return (spacing, 0.0), (spacing / 2, spacing * math.sqrt(3) / 2)
    if isinstance(lattice, tuple) and period is None:
        (ax, ay), (bx, by) = lattice
        if not holds((ax * by - ay * bx) ** 2 > _LEAST_SINE**2 * (ax**2 + ay**2) * (bx**2 + by**2)):
            raise GeometryError("The lattice's two vectors must not be parallel, or zero.", ("lattice",))
        return lattice
    if period is None or lattice is not None:
        raise InputError("Give exactly one of period and lattice.")
    along_x, along_y = period if isinstance(period, tuple) else (period, period)
    for length in (along_x, along_y):
        if not holds((length > 0) & (length < math.inf)):
            raise InputError(f"period must be above zero; got {shown(length)}.", ("period",))
    return (along_x, 0.0), (0.0, along_y)
