"""The part of the reciprocal lattice that a cell's pattern uses, and the orders within a circle on it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array

_ROUNDING = 1e-9


class Sublattice(NamedTuple):
    """The orders into which a pattern can send light, as sums of two steps that are as short as can be.

    Those are all orders, unless the pattern repeats within its cell. Stripes have one step, and a uniform cell none.

    Attributes:
        steps: Each as an order (m, n), as [step, 2]. One that is missing is (0, 0).
        vectors: Their wavevectors in units of 2π / √(the cell's area), as [member, step, axis]. A missing second step
            has one at a right angle to the first, so that the two still span the plane.
    """

    steps: Array
    vectors: Array

    @classmethod
    def spanned_by(cls, numbers: Array, reciprocal: Array) -> "Sublattice":
        """Give the sparsest lattice that holds some orders, from b₁ and b₂ in any unit as [member, vector, axis]."""
        reciprocal = reciprocal / np.sqrt(abs(np.linalg.det(reciprocal)))[:, None, None]
        steps = _generators(numbers)
        if steps[1].any():
            steps = _shortest(steps, reciprocal[0])
        vectors = steps @ reciprocal if steps[0].any() else reciprocal
        if not steps[1].any():
            vectors[:, 1] = (
                np.pi * vectors[:, 0] @ [[0, 1], [-1, 0]]
            )  # of another length, so that no symmetry swaps them
        return cls(steps, vectors)

    def within(self, radius: float) -> Array:
        """Give the orders in a circle, in counts of the steps, as [order, 2]. The first is (0, 0).

        Where the members' lattices differ in shape, the circle is that of their mean.
        """
        metric = (self.vectors @ self.vectors.mT).mean(axis=0)
        return _within(metric.round(9).tobytes(), radius, int(self.steps.any(axis=1).sum()))


@lru_cache(64)
def _within(packed_metric: bytes, radius: float, step_count: int) -> Array:
    metric = np.frombuffer(packed_metric).reshape(2, 2)
    most = (radius * np.sqrt(np.linalg.inv(metric).diagonal())).astype(int) * (np.arange(2) < step_count)
    counts = np.mgrid[-most[0] : most[0] + 1, -most[1] : most[1] + 1].reshape(2, -1).T
    squares = (counts @ metric * counts).sum(axis=1)
    inside = np.flatnonzero(squares <= radius**2)
    return counts[inside[np.argsort(squares[inside].round(6), kind="stable")]]


class OrderIndex:
    """Finds the places of orders in a list of them."""

    def __init__(self, counts: Array) -> None:
        self._reach = abs(counts).max(axis=0) + 1
        self._places = np.full(2 * self._reach + 1, -1)
        self._places[tuple((counts + self._reach).T)] = np.arange(len(counts))

    def of(self, counts: Array) -> Array:
        """Give the place of each order along the last axis, or −1 for one that is not in the list."""
        shifted = counts.clip(-self._reach, self._reach) + self._reach
        return self._places[shifted[..., 0], shifted[..., 1]]


def _generators(numbers: Array) -> Array:
    """Find two orders whose sums give all of `numbers` and as few others as can be, by Euclid's algorithm on m."""
    first = np.zeros(2, int)
    while numbers[:, 0].any():
        off_axis = numbers[numbers[:, 0] != 0]
        pivot = off_axis[abs(off_axis[:, 0]).argmin()]
        numbers = np.vstack([numbers, first])
        numbers = numbers - (numbers[:, :1] // pivot[0]) * pivot
        first = pivot
    second = np.array([0, np.gcd.reduce(numbers[:, 1], initial=0)])
    return np.array([first, second] if first.any() else [second, first])


def _shortest(steps: Array, reciprocal: Array) -> Array:
    """Give the two shortest steps that span the same lattice, by Lagrange's reduction."""
    short, long = steps
    while True:
        short_vector, long_vector = np.array([short, long]) @ reciprocal
        shadow = short_vector @ long_vector / (short_vector @ short_vector)
        if abs(shadow) > 0.5 + _ROUNDING:
            long = long - round(shadow) * short
        elif long_vector @ long_vector < short_vector @ short_vector * (1 - _ROUNDING):
            long, short = np.array([short, long])
        else:
            return np.array([short, long])
