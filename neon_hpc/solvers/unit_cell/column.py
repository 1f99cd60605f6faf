"""Elements along z: continuous for the fields that lie in a plane, and one order lower and discontinuous for Ez.

An element of order p has p + 1 functions for (Ex, Ey), called planes. They are 1 − t, the integrals of Legendre's
polynomials, and t, and it shares the first and the last with its neighbours. Its p functions for Ez, called levels, are
Legendre's polynomials. So the slope of a plane is exactly a sum of levels, as edge elements need, and few pairs of
functions have an integral.

The integrals are taken at Lobatto's points. That is not exact for the highest plane, and makes the phase more accurate.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import lobatto
from neon_hpc.solvers.unit_cell.elements import segment_functions
from neon_hpc.solvers.unit_cell.mesh import Slab
from neon_hpc.solvers.unit_cell.resolution import Cell


class Storey(NamedTuple):
    """One element along z.

    Attributes:
        bottom: Its lowest z in µm.
        top: Its highest z.
        order: Its polynomial order.
        first: The number of its first plane, and of its first level.
        slab: The number of the slab that it lies in.
    """

    bottom: float
    top: float
    order: int
    first: int
    slab: int

    def quadrature(self) -> tuple[Array, Array]:
        """Give the heights and the weights of its rule."""
        places, weights = lobatto(self.order)
        return self.bottom + places * (self.top - self.bottom), weights * (self.top - self.bottom)

    def functions(self, z: Array) -> list[tuple[Array, Array]]:
        """Give the planes with their slopes, and then the levels with zeros for theirs, each as [function, height]."""
        thickness = self.top - self.bottom
        values, slopes = segment_functions(self.order, (z - self.bottom) / thickness)
        planes = _planes(self.order)
        plane_slopes = planes @ slopes / thickness
        levels = np.roll(plane_slopes[1:], 1, axis=0)
        return [(planes @ values, plane_slopes), (levels, 0 * levels)]


@cache
def _planes(order: int) -> Array:
    """Give the planes as sums of the `segment_functions`."""
    places, weights = lobatto(order)
    mass, stiffness = ((part[2:] * weights) @ part[2:].T for part in segment_functions(order, places))
    planes = np.eye(order + 1)[[0, *range(2, order + 1), 1]]
    if order > 1:
        planes[1:-1, 2:] = linalg.eigh(mass, stiffness)[1][:, ::-1].T
    return planes


def storeys_of(cell: Cell, slabs: list[Slab]) -> list[Storey]:
    """Divide the column between the ports into elements."""
    bottoms = [slab.bottom for slab in slabs]
    heights = cell.heights(bottoms)
    orders = cell.height_orders(heights)
    firsts = np.cumsum([0, *orders[:-1]]).tolist()
    slab_numbers = (np.searchsorted(bottoms, heights[:-1], side="right") - 1).tolist()
    return list(map(Storey, heights[:-1].tolist(), heights[1:].tolist(), orders, firsts, slab_numbers))
