"""Elements along z: continuous for the fields that lie in a plane, and one order lower and discontinuous for Ez."""

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss, lobatto


def _lagrange(nodes: Array, places: Array, derivative: int = 0) -> Array:
    """[place, node], for nodes and places on [0, 1]."""
    coefficients = np.linalg.inv(legendre.legvander(2 * nodes - 1, len(nodes) - 1))
    return legendre.legval(2 * places - 1, legendre.legder(coefficients, derivative, scl=2)).T


class VerticalBasis:
    """Planes lie at Lobatto points and Ez's levels at Gauss points, which makes both mass matrices diagonal."""

    def __init__(self, heights: Array, orders: list[int]) -> None:
        self.heights, self.orders = heights, orders
        self.starts = np.r_[0, np.cumsum(orders)]
        levels = int(self.starts[-1])
        self.plane_weights, self.level_weights = np.zeros((len(orders), levels + 1)), np.zeros((len(orders), levels))
        slope = np.zeros((levels, levels + 1))
        for element, (first, order, size) in enumerate(zip(self.starts, orders, np.diff(heights), strict=False)):
            self.plane_weights[element, first : first + order + 1] = size * lobatto(order)[1]
            self.level_weights[element, first : first + order] = size * gauss(order)[1]
            slope[first : first + order, first : first + order + 1] = (
                _lagrange(lobatto(order)[0], gauss(order)[0], 1) / size
            )
        self.slope = sparse.csr_array(slope)  # from planes to levels

    def plane_at(self, height: float) -> int:
        return int(self.starts[abs(self.heights - height).argmin()])

    def interpolation(self, z: Array) -> tuple[Array, Array]:
        """From the planes, and from the levels, to heights."""
        from_planes, from_levels = np.zeros((len(z), self.starts[-1] + 1)), np.zeros((len(z), self.starts[-1]))
        for row, element in enumerate(np.searchsorted(self.heights[1:-1], z)):
            first, order = self.starts[element], self.orders[element]
            place = (z[row : row + 1] - self.heights[element]) / (self.heights[element + 1] - self.heights[element])
            from_planes[row, first : first + order + 1] = _lagrange(lobatto(order)[0], place)
            from_levels[row, first : first + order] = _lagrange(gauss(order)[0], place)
        return from_planes, from_levels
