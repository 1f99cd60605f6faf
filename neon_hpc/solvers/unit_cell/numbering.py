"""Which unknown each function of each element belongs to. Neighbours share those of their common corners and sides."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.mesh import Block, SectionMesh
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.torus import with_next

# The two families of functions.
EDGE = 0
NODAL = 1


class Numbering(NamedTuple):
    """The unknowns of one family of functions across the cell.

    Attributes:
        count: How many there are.
        numbers: For each block, the unknown of each function, as [element, function].
        factors: Likewise, what multiplies it: a sign and Bloch's phase, or 0 for a function that is left out.
    """

    count: int
    numbers: list[Array]
    factors: list[Array]

    def spreading(self, block: int) -> sparse.csr_array:
        """Give the matrix from the unknowns to the coefficients in a block, with rows over (element, function)."""
        factors = self.factors[block].ravel()
        used = np.flatnonzero(factors)
        places = (used, self.numbers[block].ravel()[used])
        return sparse.csr_array((factors[used], places), shape=(len(factors), self.count))


def number_functions(cell: Cell, mesh: SectionMesh) -> list[Numbering]:
    """Number the edge functions and the nodal functions."""
    sides, uses = np.unique(np.concatenate([block.sides()[0].ravel() for block in mesh.blocks]), return_counts=True)
    # A side of only one element lies on a mirror plane.
    on_walls = [_along_y(block) & np.isin(block.sides()[0], sides[uses == 1]) for block in mesh.blocks]
    wall_vertices = np.concatenate(
        [with_next(block.vertices)[on_wall].ravel() for block, on_wall in zip(mesh.blocks, on_walls, strict=True)]
    )
    numberings = []
    for family in (EDGE, NODAL):
        names = []
        factors = []
        for block, on_wall in zip(mesh.blocks, on_walls, strict=True):
            parts = [_of_sides(cell, mesh, block, family, sides, on_wall), _of_insides(cell, block, family)]
            if family == NODAL:
                phases = cell.bloch_factors(mesh.torus.place(block.shifts))
                parts.insert(0, (_name(0, block.vertices, 0), phases * ~np.isin(block.vertices, wall_vertices)))
            names.append(np.hstack([name for name, _ in parts]))
            factors.append(np.hstack([factor for _, factor in parts]))
        used = np.unique(np.concatenate([name[factor != 0] for name, factor in zip(names, factors, strict=True)]))
        numberings.append(Numbering(len(used), [np.searchsorted(used, name) for name in names], factors))
    return numberings


def _name(corner_count: int, owner: Array, function: Array | int) -> Array:
    """Name a function by an integer. Its owner is a vertex (0 corners), a side (2) or an element (3 or 4)."""
    return np.asarray(corner_count << 48 | owner.astype(np.int64) << 16 | function)


def _along_y(block: Block) -> Array:
    step = np.diff(with_next(block.corners()))[..., 0]
    return np.asarray(abs(step.imag) > abs(step.real))


def _side_orders(cell: Cell, block: Block) -> Array:
    return np.asarray(np.maximum(cell.order - block.orders_short, 1))


def _of_sides(
    cell: Cell, mesh: SectionMesh, block: Block, family: int, sides: Array, on_wall: Array
) -> tuple[Array, Array]:
    """Give the names and the factors of the functions on a block's sides, as [element, function]."""
    keys, is_reversed = block.sides()
    degrees = np.arange(1 if family == EDGE else 2, cell.order + 1)
    start_shifts, end_shifts = np.moveaxis(with_next(block.shifts), -1, 0)
    phases = cell.bloch_factors(mesh.torus.place(np.where(is_reversed, end_shifts, start_shifts))) * ~on_wall
    signs = np.where(is_reversed, -1, 1)[..., None] ** degrees
    factors = phases[..., None] * signs * (degrees <= _side_orders(cell, block)[..., None])
    names = _name(2, np.searchsorted(sides, keys)[..., None], degrees)
    return names.reshape(len(keys), -1), factors.reshape(len(keys), -1)


def _of_insides(cell: Cell, block: Block, family: int) -> tuple[Array, Array]:
    """Give the names and the factors of the functions inside a block's elements, as [element, function]."""
    degrees = np.reshape(block.shape.functions(cell.order, block.shape.corners)[family].inside_degrees, (-1, 2))
    is_used = (degrees <= block.shape.inside_orders(_side_orders(cell, block))[:, None]).all(axis=-1)
    elements = np.arange(len(is_used))[:, None]
    return _name(len(block.shape.corners), elements, np.arange(len(degrees))), is_used.astype(float)
