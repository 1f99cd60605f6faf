"""A smooth, periodic motion of the whole plane that carries some points along given paths."""

import math
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.torus import Torus, pairs

_MOST_ITERATIONS = 60
_LINEAR_TERMS = 5  # a constant, and the four coordinates of the rolled-up plane
_FREEDOM = 1e-8  # this settles the linear terms that the points leave open
_POINTS_AT_ONCE = 1000


class _Step:
    """The smoothest periodic displacement that moves some points as given: a spline of cubed distances.

    SciPy's own refuses points along two parallel lines, which is what a stripe gives.
    """

    def __init__(self, torus: Torus, points: Array, moves: Array) -> None:
        self._torus = torus
        self._centres = self._on_circles(points)
        terms = self._terms(self._centres)
        side_conditions = np.hstack([terms[:, len(points) :].T, -_FREEDOM * np.eye(_LINEAR_TERMS)])
        self._weights = np.linalg.solve(np.vstack([terms, side_conditions]), pairs(np.r_[moves, [0] * _LINEAR_TERMS]))

    def moves(self, points: Array) -> Array:
        """Give the displacement of any points."""
        parts = np.array_split(self._on_circles(points.ravel()), points.size // _POINTS_AT_ONCE + 1)
        return np.concatenate([self._terms(part) @ self._weights @ [1, 1j] for part in parts]).reshape(points.shape)

    def _terms(self, places: Array) -> Array:
        distances = cdist(places, self._centres)
        return np.hstack([distances * distances * distances, places, np.ones((len(places), 1))])

    def _on_circles(self, points: Array) -> Array:
        """Roll the plane up along both lattice vectors. Any function of these four coordinates is periodic."""
        fractions = self._torus.fraction(points)
        along_a = abs(self._torus.a) * np.exp(2j * np.pi * fractions.real)
        along_b = abs(self._torus.b) * np.exp(2j * np.pi * fractions.imag)
        return np.hstack([pairs(along_a), pairs(along_b)]) / math.sqrt(self._torus.area)


class Motion:
    """A motion in several small steps, each of which can be undone.

    Args:
        torus: The lattice.
        paths: Where some points are at the start and after each step, as [pose, point].
    """

    def __init__(self, torus: Torus, paths: Array) -> None:
        self._steps = [_Step(torus, start, end - start) for start, end in pairwise(paths)]

    def forwards(self, points: Array) -> list[Array]:
        """Give where some points are after each step."""
        poses = [points]
        for step in self._steps:
            poses.append(poses[-1] + step.moves(poses[-1]))
        return poses[1:]

    def backwards(self, points: Array, tolerance: float) -> Array:
        """Give where the points started that end at these."""
        for step in reversed(self._steps):
            starts = points.copy()
            unsettled = np.arange(len(points))
            for _ in range(_MOST_ITERATIONS):
                misses = starts[unsettled] + step.moves(starts[unsettled]) - points[unsettled]
                starts[unsettled] -= misses
                unsettled = unsettled[abs(misses) > tolerance]
                if not len(unsettled):
                    break
            points = starts
        return points
