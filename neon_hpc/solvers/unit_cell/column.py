"""Elements along z: continuous for the fields that lie in a plane, and one order lower and discontinuous for Ez.

::

    ●──×───●────×────●───×──●────×───●───×────●   → z
    └───── order 3 ─────────┴──── order 2 ────┘

    ● a plane, which holds (Ex, Ey), at a Lobatto point      × a level, which holds Ez, at a Gauss point

Integrating at those same points makes both mass matrices diagonal. The derivative of a function on the planes is
exactly a function on the levels, as edge elements need.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss, lobatto


class VerticalBasis:
    """The planes and levels of a column of elements.

    Args:
        heights: The ends of the elements in µm, from the lowest up.
        orders: The polynomial order of each element.

    Attributes:
        level_count: The number of levels. There is one more plane.
        plane_weights: What each element adds to the quadrature weight of each plane, as [element, plane].
        level_weights: The same for the levels.
        slope: The derivative along z, from values on the planes to values on the levels.
    """

    def __init__(self, heights: Array, orders: list[int]) -> None:
        self.heights = heights
        self._orders = orders
        self._starts = np.r_[0, np.cumsum(orders)]
        self.level_count = int(self._starts[-1])
        self.plane_weights = np.zeros((len(orders), self.level_count + 1))
        self.level_weights = np.zeros((len(orders), self.level_count))
        slope = np.zeros((self.level_count, self.level_count + 1))
        for element, (order, size) in enumerate(zip(orders, np.diff(heights), strict=True)):
            planes, levels = self._planes_and_levels(element)
            plane_points, plane_weights = lobatto(order)
            level_points, level_weights = gauss(order)
            self.plane_weights[element, planes] = size * plane_weights
            self.level_weights[element, levels] = size * level_weights
            slope[levels, planes] = _lagrange(plane_points, level_points, derivative=1) / size
        self.slope = sparse.csr_array(slope)

    def plane_at(self, height: float) -> int:
        """Give the number of the plane at the end of an element that is nearest to a height."""
        return int(self._starts[abs(self.heights - height).argmin()])

    def interpolation(self, z: Array) -> tuple[Array, Array]:
        """Give the matrices from values on the planes, and from values on the levels, to values at the heights z."""
        from_planes = np.zeros((len(z), self.level_count + 1))
        from_levels = np.zeros((len(z), self.level_count))
        for row, element in enumerate(np.searchsorted(self.heights[1:-1], z)):
            planes, levels = self._planes_and_levels(element)
            bottom, top = self.heights[element : element + 2]
            place = (z[row : row + 1] - bottom) / (top - bottom)
            from_planes[row, planes] = _lagrange(lobatto(self._orders[element])[0], place)
            from_levels[row, levels] = _lagrange(gauss(self._orders[element])[0], place)
        return from_planes, from_levels

    def _planes_and_levels(self, element: int) -> tuple[slice, slice]:
        first, last = self._starts[element : element + 2]
        return slice(first, last + 1), slice(first, last)


def _lagrange(nodes: Array, places: Array, derivative: int = 0) -> Array:
    """Evaluate the Lagrange polynomials of some nodes on [0, 1], or their derivatives, as [place, node]."""
    coefficients = np.linalg.inv(legendre.legvander(2 * nodes - 1, len(nodes) - 1))
    return legendre.legval(2 * places - 1, legendre.legder(coefficients, derivative, scl=2)).T
