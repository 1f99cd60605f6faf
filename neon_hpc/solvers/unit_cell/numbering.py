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
        size: How many there are.
        numbers: For each block, the unknown of each function, as [element, function].
        factors: Likewise, what multiplies it: a sign and Bloch's phase, or 0 for a function that is left out.
        orders: For each unknown, the lowest order of the cell at which its function is there.
    """

    size: int
    numbers: list[Array]
    factors: list[Array]
    orders: Array

    def spreading(self, block: int) -> sparse.csr_array:
        """Give the matrix from the unknowns to the coefficients in a block, with rows over (element, function)."""
        factors = self.factors[block].ravel()
        used = np.flatnonzero(factors)
        places = (used, self.numbers[block].ravel()[used])
        return sparse.csr_array((factors[used], places), shape=(len(factors), self.size))


class _Functions(NamedTuple):
    """Some functions of a block's elements, with what `Numbering` says of them, as [element, function]."""

    names: Array
    factors: Array
    orders: Array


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
        by_block = []
        for block, on_wall in zip(mesh.blocks, on_walls, strict=True):
            parts = [_of_sides(cell, mesh, block, family, sides, on_wall), _of_insides(cell, block, family)]
            if family == NODAL:
                factors = cell.bloch_factors(mesh.torus.place(block.shifts)) * ~np.isin(block.vertices, wall_vertices)
                parts.insert(0, _Functions(_name(0, block.vertices, 0), factors, np.ones_like(block.vertices)))
            by_block.append(_Functions(*map(np.hstack, zip(*parts, strict=True))))
        numberings.append(_numbered(by_block, cell.order))
    return numberings


def _numbered(by_block: list[_Functions], order: int) -> Numbering:
    """Give an unknown to each name among the functions that are there at an order."""
    factors = [functions.factors * (functions.orders <= order) for functions in by_block]
    is_used = np.concatenate([part.ravel() != 0 for part in factors])
    names, first = np.unique(np.concatenate([part.names.ravel() for part in by_block])[is_used], return_index=True)
    orders = np.concatenate([functions.orders.ravel() for functions in by_block])[is_used][first]
    return Numbering(len(names), [np.searchsorted(names, functions.names) for functions in by_block], factors, orders)


def _name(corner_count: int, owner: Array, function: Array | int) -> Array:
    """Name a function by an integer. Its owner is a vertex (0 corners), a side (2) or an element (3 or 4)."""
    return np.asarray(corner_count << 48 | owner.astype(np.int64) << 16 | function)


def _along_y(block: Block) -> Array:
    step = np.diff(with_next(block.corners()[0]))[..., 0]
    return np.asarray(abs(step.imag) > abs(step.real))


def _first_orders(degrees: Array, orders_short: Array) -> Array:
    """Give the lowest order of the cell at which some degrees are there. Every side has degree 1."""
    return np.asarray(degrees + orders_short * (degrees > 1))


def _of_sides(cell: Cell, mesh: SectionMesh, block: Block, family: int, sides: Array, on_wall: Array) -> _Functions:
    keys, is_reversed = block.sides()
    degrees = np.arange(1 if family == EDGE else 2, cell.order + 1)
    start_shifts, end_shifts = np.moveaxis(with_next(block.shifts), -1, 0)
    phases = cell.bloch_factors(mesh.torus.place(np.where(is_reversed, end_shifts, start_shifts))) * ~on_wall
    factors = phases[..., None] * np.where(is_reversed, -1, 1)[..., None] ** degrees
    names = _name(2, np.searchsorted(sides, keys)[..., None], degrees)
    orders = _first_orders(degrees, block.orders_short[..., None])
    return _Functions(*(part.reshape(len(keys), -1) for part in (names, factors, orders)))


def _of_insides(cell: Cell, block: Block, family: int) -> _Functions:
    degrees = np.array(block.shape.functions(cell.order, block.shape.corners)[family].inside_degrees, int).reshape(
        -1, 2
    )
    inside_short = -block.shape.inside_orders(-block.orders_short)
    orders = _first_orders(degrees, inside_short[:, None]).max(axis=-1)
    names = _name(len(block.shape.corners), np.arange(len(orders))[:, None], np.arange(len(degrees)))
    return _Functions(names, np.ones(names.shape), orders)
