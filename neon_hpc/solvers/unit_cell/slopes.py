"""Sloped walls, as a motion of the plane that carries a layer's outlines from its bottom to its top.

The mesh moves with the plane. In the next layer it starts as the motion has left it, so that layer's outlines are
carried backwards to where the mesh is made. Thus the outlines of different layers may cross in any way.

No motion can close a gap, or push one wall through another. A layer in which that happens is halved again and again.
In the thin part that is left, the walls are followed except close to where they collide. Where a whole shape vanishes,
that part becomes one step.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.cut import LayerCut
from neon_hpc.solvers.unit_cell.motion import Motion
from neon_hpc.solvers.unit_cell.torus import Torus, pairs
from neon_hpc.solvers.unit_cell.tracing import distances_along, noded, pieces_of, points_at, share_nearest, traced

STEPS = 4  # from one pose to the next, through a stretch
_SAMPLES_PER_CELL = 50  # along a length of one period
_MOST_SAMPLES = 3000
_MOST_STRAIN = 1.1  # the largest change in the logarithm of a curve's length within one stretch
_COLLIDING = 0.5  # two points collide if one moves past the other by more than this share of their distance
_STRAIGHT_SIDE = 3  # a segment that is so many times as long as the next is no chord of the same arc


class Stretch(NamedTuple):
    """A part of a layer, between two shares of its thickness. Its walls start as those at the share `walls`."""

    low: float
    high: float
    walls: float
    motion: Motion | None


class SlopedLayer:
    """A layer whose outlines change with z.

    Args:
        torus: The lattice.
        cut_at: Gives the layer's cut at a share of its thickness.
        snap: The distance below which nothing is resolved.
    """

    def __init__(self, torus: Torus, cut_at: Callable[[float], LayerCut], snap: float) -> None:
        self._torus = torus
        self._cut_at = cache(cut_at)
        self._snap = snap
        self._spacing = math.sqrt(torus.area) / _SAMPLES_PER_CELL

    def stretches(self, low: float, high: float, halvings: int) -> list[Stretch]:
        """Divide the part between two shares into stretches through which the mesh can move, halving it so often."""
        cuts = [self._cut_at(share) for share in np.linspace(low, high, STEPS + 1).tolist()]
        faces = [cut.faces() for cut in cuts]
        if not any(map(len, faces)):
            return [Stretch(low, high, low, None)]
        paths = self._paths(self._torus, faces)
        middle = (low + high) / 2
        if paths is None and halvings > 0:
            return self.stretches(low, middle, halvings - 1) + self.stretches(middle, high, halvings - 1)
        if paths is None:
            paths = self._paths_clear_of_collisions([cut.outlines() for cut in cuts])
        if paths is None:
            # The walls of its two ends are in the mesh already, for the stretches under and over it.
            return [Stretch(low, middle, low, None), Stretch(middle, high, high, None)]
        return [Stretch(low, high, low, Motion(self._torus, paths))]

    def _matched_curves(self, torus: Torus, segments_by_pose: list[Array]) -> list[list[Array]] | None:
        """Give the same curves in every pose, or None if they are not the same."""
        matched: list[list[Array]] = []
        for segments in segments_by_pose:
            curves = [piece for curve in traced(torus, segments, self._snap) for piece in _split_at_bends(torus, curve)]
            following = _matched(torus, matched[-1], curves) if matched else curves
            if not following:
                return None
            matched.append(following)
        return matched

    def _paths(self, torus: Torus, segments_by_pose: list[Array]) -> Array | None:
        """Follow points on some lines through all poses, as [pose, point], or give None if they change too much."""
        matched = self._matched_curves(torus, segments_by_pose)
        if matched is None:
            return None
        lengths = np.array([[distances_along(curve)[-1] for curve in curves] for curves in matched])
        fewest = [24 if _is_loop(torus, curve) else 4 for curve in matched[0]]
        counts = np.maximum(np.ceil(lengths.max(axis=0) / self._spacing), fewest)
        if counts.sum() > _MOST_SAMPLES or np.ptp(np.log(lengths), axis=0).max() > _MOST_STRAIN:
            return None
        shares = [np.linspace(0, 1, int(count) + 1) for count in counts]
        paths = np.array([np.concatenate(list(map(points_at, curves, shares))) for curves in matched])
        _, first, vertices = np.unique(
            torus.merged(paths[0], self._snap / 100)[1], return_index=True, return_inverse=True
        )
        moves = paths - paths[0]
        keeps_shared_ends = abs(moves - moves[:, first[vertices]]).max() < self._snap / 100
        # Where the highest difference is small, a polynomial through the poses follows the walls between them.
        is_smooth = abs(np.diff(paths, STEPS, axis=0)).max() < 50 * self._snap
        return paths[:, first] if keeps_shared_ends and is_smooth else None

    def _paths_clear_of_collisions(self, outlines_by_pose: list[list[Array]]) -> Array | None:
        """Follow each shape as if it were alone, and keep the points that come near none which moves otherwise."""
        if len({len(outlines) for outlines in outlines_by_pose}) > 1:
            return None
        by_shape = []
        for outlines in zip(*outlines_by_pose, strict=True):
            width = 3 * float(abs(np.concatenate(outlines)).max())
            alone = Torus(width + 0j, width * 1j)
            of_shape = self._paths(alone, [noded(alone, segments) for segments in outlines])
            if of_shape is None:
                return None
            by_shape.append(of_shape)
        paths = np.hstack(by_shape)
        moves = paths[-1] - paths[0]
        distances = np.min([abs(self._torus.shortest(pose[:, None] - pose)) for pose in paths[[0, -1]]], axis=0)
        collides = abs(moves[:, None] - moves) > _COLLIDING * distances
        is_repeated = np.tril(distances < self._spacing / 4, -1)
        is_kept = ~(collides | is_repeated).any(axis=1)
        return paths[:, is_kept] if is_kept.any() else None


def _split_at_bends(torus: Torus, curve: Array) -> list[Array]:
    """Cut a curve where a straight side runs into an arc, so that a rounded corner stays one as the walls move."""
    is_loop = _is_loop(torus, curve)
    if is_loop:  # three laps, so that one in their middle has no ends
        curve = np.r_[curve[:-1], curve + curve[-1] - curve[0], curve[1:] + 2 * (curve[-1] - curve[0])]
    steps = np.diff(curve)
    curve = curve[np.r_[True, abs(np.angle(steps[1:] / steps[:-1])) > 1e-7, True]]
    lengths = abs(np.diff(curve))
    chords = np.r_[np.inf, lengths[1:-1], np.inf][: len(lengths)]  # the first and the last may be cut short
    is_bend = (lengths[:-1] > _STRAIGHT_SIDE * chords[1:]) | (lengths[1:] > _STRAIGHT_SIDE * chords[:-1])
    bends = np.flatnonzero(is_bend) + 1
    if not is_loop:
        return [curve[start : end + 1] for start, end in pairwise([0, *bends, len(curve) - 1])]
    laps = 3 * distances_along(curve)[bends] / lengths.sum()
    starts = np.flatnonzero((laps > 0.6180339) & (laps < 1.6180339))
    if not len(starts):
        return pieces_of(curve, np.array([1 / 3]))[:1]
    return [curve[bends[start] : bends[start + 1] + 1] for start in starts]


def _is_loop(torus: Torus, curve: Array) -> bool:
    """Tell whether a curve runs smoothly into itself, or into one of its images."""
    is_closed = abs(torus.shortest(curve[-1:] - curve[0]))[0] < 1e-7 * abs(torus.a)
    return bool(is_closed and abs(np.angle((curve[1] - curve[0]) / (curve[-1] - curve[-2]))) < 0.2)


def _matched(torus: Torus, earlier: list[Array], later: list[Array]) -> list[Array] | None:
    """Give the later curves in the order, the direction and the cells of the earlier ones that they come from."""
    if len(later) != len(earlier):
        return None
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
