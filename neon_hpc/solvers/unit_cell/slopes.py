"""Sloped walls, as a smooth motion of the whole plane that carries a layer's outlines from its bottom to its top.

The mesh moves with the plane. In the next layer it starts as the motion has left it, so that layer's outlines are
carried backwards to where the mesh is made. Thus the outlines of different layers may cross in any way.

No motion can close a gap or make a shape vanish. A layer in which that happens is halved again and again, and the thin
part that is left gets vertical walls.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.torus import Torus, pairs
from neon_hpc.solvers.unit_cell.tracing import distances_along, pieces_of, points_at, share_nearest

STEPS = 4  # from one pose to the next, through a stretch
_SAMPLES_PER_CELL = 50  # along a length of one period
_MOST_SAMPLES = 3000
_MOST_STRAIN = 1.1  # the largest change in the logarithm of a curve's length within one stretch
_MOST_ITERATIONS = 60


class Motion:
    """The motion of the plane through one stretch, in `STEPS` steps.

    Args:
        torus: The lattice.
        paths: Where some points are at the start and after each step, as [pose, point].
    """

    def __init__(self, torus: Torus, paths: Array) -> None:
        self._torus = torus
        self._steps = [
            RBFInterpolator(self._on_circles(start), pairs(end - start), kernel="cubic", smoothing=1e-12)
            for start, end in pairwise(paths)
        ]

    def forwards(self, points: Array) -> list[Array]:
        """Give where some points are after each step."""
        poses = [points]
        for step in self._steps:
            poses.append(poses[-1] + self._moved_by(step, poses[-1]))
        return poses[1:]

    def backwards(self, points: Array, tolerance: float) -> Array:
        """Give where the points started that end at these."""
        for step in reversed(self._steps):
            starts = points.copy()
            unsettled = np.arange(len(points))
            for _ in range(_MOST_ITERATIONS):
                misses = starts[unsettled] + self._moved_by(step, starts[unsettled]) - points[unsettled]
                starts[unsettled] -= misses
                unsettled = unsettled[abs(misses) > tolerance]
                if not len(unsettled):
                    break
            points = starts
        return points

    def _moved_by(self, step: RBFInterpolator, points: Array) -> Array:
        return np.asarray(step(self._on_circles(points.ravel())) @ [1, 1j]).reshape(points.shape)

    def _on_circles(self, points: Array) -> Array:
        """Roll the plane up along both lattice vectors. Any function of these four coordinates is periodic."""
        fractions = self._torus.fraction(points)
        along_a = abs(self._torus.a) * np.exp(2j * np.pi * fractions.real)
        along_b = abs(self._torus.b) * np.exp(2j * np.pi * fractions.imag)
        return np.hstack([pairs(along_a), pairs(along_b)]) / math.sqrt(self._torus.area)


class Stretch(NamedTuple):
    """A part of a layer, between two shares of its thickness. With no motion, its walls are those of its middle."""

    low: float
    high: float
    motion: Motion | None


def stretches(
    torus: Torus, curves_at: Callable[[float], list[Array]], span: tuple[float, float], halvings: int, tolerance: float
) -> list[Stretch]:
    """Divide a part of a sloped layer into stretches through which the mesh can move.

    Args:
        torus: The lattice.
        curves_at: Gives the curves between the materials at a share of the layer's thickness.
        span: The shares at the part's bottom and top.
        halvings: How often the part may be halved.
        tolerance: How far in µm the mesh's walls may lie from the true ones.
    """
    low, high = span
    curves = [curves_at(share) for share in np.linspace(low, high, STEPS + 1).tolist()]
    if not any(curves):
        return [Stretch(low, high, None)]
    paths = _paths(torus, curves)
    # Where the highest difference is small, a polynomial through the poses follows the walls between them.
    if paths is not None and abs(np.diff(paths, STEPS, axis=0)).max() < 50 * tolerance:
        return [Stretch(low, high, Motion(torus, paths))]
    if not halvings:
        return [Stretch(low, high, None)]
    middle = (low + high) / 2
    halves = ((low, middle), (middle, high))
    return [stretch for half in halves for stretch in stretches(torus, curves_at, half, halvings - 1, tolerance)]


def _paths(torus: Torus, curves_by_pose: list[list[Array]]) -> Array | None:
    """Follow points on the curves through all poses, as [pose, point], or give None if the curves change too much."""
    if len({len(curves) for curves in curves_by_pose}) > 1:
        return None
    matched = [curves_by_pose[0]]
    for curves in curves_by_pose[1:]:
        following = _matched(torus, matched[-1], curves)
        if following is None:
            return None
        matched.append(following)
    lengths = np.array([[distances_along(curve)[-1] for curve in curves] for curves in matched])
    counts = np.maximum(np.ceil(lengths.max(axis=0) * _SAMPLES_PER_CELL / math.sqrt(torus.area)), 4)
    counts = np.where([_is_loop(torus, curve) for curve in matched[0]], np.maximum(counts, 24), counts)
    if counts.sum() > _MOST_SAMPLES or np.ptp(np.log(lengths), axis=0).max() > _MOST_STRAIN:
        return None
    shares = [np.linspace(0, 1, int(count) + 1) for count in counts]
    paths = np.array([np.concatenate(list(map(points_at, curves, shares))) for curves in matched])
    # Curves that share an end must keep it.
    rounding = 1e-7 * abs(torus.a)
    _, first, vertices = np.unique(torus.merged(paths[0], rounding)[1], return_index=True, return_inverse=True)
    moves = paths - paths[0]
    return None if abs(moves - moves[:, first[vertices]]).max() > rounding else paths[:, first]


def _is_loop(torus: Torus, curve: Array) -> bool:
    """Tell whether a curve runs smoothly into itself, or into one of its images."""
    is_closed = abs(torus.shortest(curve[-1:] - curve[0]))[0] < 1e-7 * abs(torus.a)
    return bool(is_closed and abs(np.angle((curve[1] - curve[0]) / (curve[-1] - curve[-2]))) < 0.2)


def _matched(torus: Torus, earlier: list[Array], later: list[Array]) -> list[Array] | None:
    """Give the later curves in the order, the direction and the cells of the earlier ones that they come from."""
    shares = (np.arange(200) + 0.5) / 200
    samples = np.concatenate([points_at(curve, shares) for curve in later])
    middles = np.array([points_at(curve, np.array([0.499, 0.501])) for curve in earlier])
    tree = KDTree(pairs(torus.images(torus.wrapped(samples))))
    nearest = tree.query(pairs(torus.wrapped(middles[:, 0])))[1] % len(samples)
    owners, places = np.divmod(nearest, len(shares))
    if len(set(owners.tolist())) < len(later):
        return None
    matched = []
    for curve, (before, after), owner, share in zip(earlier, middles, owners, shares[places], strict=True):
        here, ahead = points_at(later[owner], np.array([share, share + 1e-3]))
        moved = later[owner] - here + before + torus.shortest(here - before)
        if ((ahead - here) / (after - before)).real < 0:
            moved = moved[::-1]
        matched.append(_started_near(moved, curve[0]) if _is_loop(torus, moved) else moved)
    return matched


def _started_near(loop: Array, point: complex) -> Array:
    """Start a loop where it comes nearest to a point."""
    advance = loop[-1] - loop[0]
    thrice = np.r_[loop[:-1] - advance, loop, loop[1:] + advance]
    share = share_nearest(thrice, point)
    start = share if share < 2 / 3 else share - 1 / 3
    return pieces_of(thrice, np.array([start, start + 1 / 3]))[1]
