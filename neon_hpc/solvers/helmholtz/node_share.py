"""Which of a mesh's nodes one rank holds.

Each node is owned by one rank. A rank also holds ghosts: nodes of other ranks that its own are coupled to. A vector of
values has one entry for each node that the rank holds. Products with the matrix, and loads, are right on the owned
nodes alone, so a sum over the mesh runs over those, and then over the ranks.

Wherever nodes are named, it is by their numbers in the whole mesh.
"""

import math

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Span
from neon_hpc.solvers.linear import Ranks


class NodeShare:
    """All the nodes of a mesh, as one rank holds them that solves alone.

    Attributes:
        ranks: The ranks among which the nodes are shared.
        count: The length of a vector of values.
        owned: Picks the owned nodes from such a vector.
        heights: The lowest and the highest y at which the owned nodes add to the field.
    """

    def __init__(self, count: int) -> None:
        self.ranks = Ranks()
        self.count = count
        self.owned: Array | slice = slice(None)
        self.heights: Span = (-math.inf, math.inf)

    def numbers_at(self, places: Array) -> Array:
        """Give the numbers of the nodes at some places in a vector of values."""
        return places

    def places_of(self, nodes: Array) -> Array:
        """Give the places in a vector of values of nodes that this rank holds."""
        return nodes

    def owned_among(self, nodes: Array) -> Array | slice:
        """Give an index that picks, from an array of nodes, those that this rank owns."""
        return slice(None)

    def scattered(self, nodes: Array, amounts: Array) -> Array:
        """Add amounts into a new vector of zeros, at those of the nodes that this rank holds. Nodes may repeat."""
        return scatter_add(self.count, nodes, amounts)

    def owned_values(self, values: Array, nodes: Array) -> Array:
        """Give the values of some nodes, with 0 for each that another rank owns."""
        return np.asarray(values[nodes])

    def values_at(self, values: Array, nodes: Array) -> Array:
        """Give the values of some nodes, whoever owns them. All ranks must call this, with the same nodes."""
        return self.ranks.sum(self.owned_values(values, nodes))

    def dot(self, left: Array, right: Array) -> complex:
        """Give Σ left* right over the whole mesh. All ranks must call this."""
        return self.ranks.total(complex(np.vdot(left[self.owned], right[self.owned])))

    def reaches(self, y: Array) -> Array:
        """Mark the heights at which the owned nodes may add to the field."""
        return np.asarray((self.heights[0] <= y) & (y <= self.heights[1]))


class PartialShare(NodeShare):
    """The nodes that one of several ranks holds.

    Args:
        ranks: The ranks.
        numbers: The nodes that it holds, in rising order. There is one at least.
        is_owned: Marks those of them that it owns.
        heights: The lowest and the highest y at which those add to the field.
    """

    def __init__(self, ranks: Ranks, numbers: Array, is_owned: Array, heights: Span) -> None:
        super().__init__(len(numbers))
        self.ranks = ranks
        self.owned = is_owned
        self.heights = heights
        self._numbers = numbers
        self._is_owned = is_owned

    @override
    def numbers_at(self, places: Array) -> Array:
        return np.asarray(self._numbers[places])

    @override
    def places_of(self, nodes: Array) -> Array:
        return np.asarray(np.searchsorted(self._numbers, nodes).clip(max=self.count - 1))

    @override
    def owned_among(self, nodes: Array) -> Array:
        places = self.places_of(nodes)
        return np.asarray((self._numbers[places] == nodes) & self._is_owned[places])

    @override
    def scattered(self, nodes: Array, amounts: Array) -> Array:
        places = self.places_of(nodes)
        is_held = self._numbers[places] == nodes
        return scatter_add(self.count, places[is_held], amounts[is_held])

    @override
    def owned_values(self, values: Array, nodes: Array) -> Array:
        return np.where(self.owned_among(nodes), values[self.places_of(nodes)], 0)


def scatter_add(size: int, indices: Array, values: Array) -> Array:
    """Add values into a new vector of zeros, at indices that may repeat."""
    total = np.zeros(size, complex)
    np.add.at(total, indices.ravel(), values.ravel())
    return total
