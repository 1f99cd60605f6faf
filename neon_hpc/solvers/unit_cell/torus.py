"""The plane of a lattice, in which points that differ by a lattice vector are one.

Here, and wherever the cell is meshed, a point is the complex number x + iy. A shift m + in stands for the lattice
vector m a + n b, and a point's fraction is the shift, not a whole one, that leads to it from the origin.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.problems.lattice import LatticeVectors

# The fraction of the window's first corner. No line of a design is likely to lie along the walls that start there.
_CORNER = complex(-0.5137219, -0.4794173)
NEIGHBOURS = np.array([complex(m, n) for m, n in product((0, -1, 1), repeat=2)])


def pairs(points: Array) -> Array:
    """Give points as SciPy and Shapely take them, with x and y along a new last axis."""
    return np.stack([points.real, points.imag], axis=-1)


def cross(first: Array, second: Array) -> Array:
    """Give the cross product of two vectors, which is positive if the second points to the left of the first."""
    return np.asarray((np.conj(first) * second).imag)


@dataclass(frozen=True)
class Torus:
    """A lattice, by its shortest vector `a` and the shortest one `b` to the left of that. Its window is one cell."""

    a: complex
    b: complex

    @classmethod
    def of(cls, vectors: LatticeVectors) -> "Torus":
        """Find the shortest vectors of a lattice, by Gauss's reduction."""
        a, b = sorted((complex(*vector) for vector in vectors), key=abs)
        while True:
            b -= round((b / a).real) * a
            if abs(b) >= abs(a) * (1 - 1e-9):
                return cls(a, b if (b / a).imag > 0 else -b)
            a, b = sorted((a, b), key=abs)

    @property
    def area(self) -> float:
        """The area of one cell."""
        return (self.a.conjugate() * self.b).imag

    @property
    def window(self) -> Array:
        """The corners of the window."""
        return self.place(_CORNER + np.array([0, 1, 1 + 1j, 1j]))

    def place(self, fractions: Array) -> Array:
        """Turn shifts or fractions into vectors."""
        return np.asarray(fractions.real * self.a + fractions.imag * self.b)

    def fraction(self, points: Array) -> Array:
        """Turn vectors into fractions."""
        return np.asarray((cross(points, np.array(self.b)) + 1j * cross(np.array(self.a), points)) / self.area)

    def shift_of(self, points: Array) -> Array:
        """Give the shift from the window to the cell in which each point lies."""
        return np.asarray(np.round(self.fraction(points) - _CORNER - (0.5 + 0.5j)))

    def wrapped(self, points: Array) -> Array:
        """Give the points' images in the window."""
        return np.asarray(points - self.place(self.shift_of(points)))

    def shortest(self, vectors: Array) -> Array:
        """Take the nearest lattice vector from each vector. One of more than half a cell may stay too long."""
        return np.asarray(vectors - self.place(np.round(self.fraction(vectors))))

    def images(self, points: Array) -> Array:
        """Give points in the window, and then their images in the eight cells around it, as one list."""
        return np.add.outer(self.place(NEIGHBOURS), points).ravel()

    def shifts_over(self, points: Array) -> Array:
        """Give the shifts from the window to all cells that the hull of some points can reach."""
        shifts = pairs(self.shift_of(points))
        along_a, along_b = map(np.arange, shifts.min(axis=0), shifts.max(axis=0) + 1)
        return np.add.outer(along_a, 1j * along_b).ravel()

    def merged(self, points: Array, distance: float) -> tuple[Array, Array, Array]:
        """Make one vertex of the points that lie within a distance of each other, or of each other's images.

        Returns:
            The vertices in the window, and for each point its vertex and the shift from there to the point.
        """
        wrapped = self.wrapped(points)
        close = KDTree(pairs(self.images(wrapped))).query_pairs(distance, output_type="ndarray") % len(points)
        graph = coo_array((np.ones(len(close)), tuple(close.T)), shape=(len(points),) * 2)
        _, numbers = connected_components(graph, directed=False)
        vertices = wrapped[np.unique(numbers, return_index=True)[1]]
        return vertices, numbers, np.round(self.fraction(points - vertices[numbers]))


def side_keys(vertices: Array, shifts: Array) -> tuple[Array, Array]:
    """Name the sides between vertices in a way that is the same in both directions and in every cell.

    Args:
        vertices: The numbers of each side's start and end, as [..., 2].
        shifts: The shifts from those vertices to the side's start and end, likewise.

    Returns:
        An integer for each side, and whether the side runs against the direction in which it is named.
    """
    span = 64  # no side reaches across half as many cells
    step = shifts[..., 1] - shifts[..., 0]
    step_number = (step.real * span + step.imag).astype(np.int64)
    start, end = np.moveaxis(vertices.astype(np.int64), -1, 0)
    is_reversed = (start > end) | ((start == end) & (step_number < 0))
    pair_number = np.minimum(start, end) << 24 | np.maximum(start, end)
    return pair_number * span**2 + np.where(is_reversed, -step_number, step_number), is_reversed


def with_next(by_corner: Array) -> Array:
    """Turn an array of [element, corner] into its values at the ends of each side, as [element, side, 2]."""
    return np.stack([by_corner, np.roll(by_corner, -1, axis=1)], axis=-1)
