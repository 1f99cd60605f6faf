"""Which pieces of a layer's outlines are visible, and what lies on each side of them, for all members at once.

Outlines that share an edge or touch would need many special cases. So this is decided on a drawing in which nothing
coincides: each coat is grown by a hair, a later one by more, and the lattice is turned by far less than a hair. Shapes
that abut then overlap, and their common edge counts once. The drawing only names the curves that end each piece.
All numbers come from the true curves, on which the overlaps have no size.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.problems.crossing import coordinates
from neon_hpc.problems.loops import PLAIN, Numbers
from neon_hpc.solvers.modal.spectra.curves import CENTER, END, Coat, U, V, W, components, cross, traced
from neon_hpc.solvers.modal.spectra.intersections import girth, intersections
from neon_hpc.solvers.modal.spectra.torus import Boxes, overlapping

FILL = 0  # the number of the material between the shapes
HAIR = 1e-10  # as a share of the cell's size
_TWIST = 1 + 1e-13 * (0.37 + 1j)
_MARGIN = 1e-9  # around a box, in lattice vectors
_PROBE = 0.4371  # where along a piece its sides are looked at: off the middle, where symmetric shapes touch


class Crossings(NamedTuple):
    """Places at which a curve is crossed, each at about `t`, by the `other` curve shifted by `steps` of the lattice."""

    curve: Array
    t: Array
    other: Array
    other_t: Array
    steps: Array


class Pieces(NamedTuple):
    """The visible pieces of curves, member by member. Curves are numbered through all members.

    Attributes:
        curve: The curve that each piece lies on.
        start: The number of the crossing at which it starts, or −1 for the curve's start.
        end: Likewise.
        left: The material of the curve's own shape.
        right: The material on the other side.
        right_steps: The steps of the lattice, as [piece, 2], to that copy of a shape which lies there.
        crossings: What `start` and `end` refer to.
    """

    curve: Array
    start: Array
    end: Array
    left: Array
    right: Array
    right_steps: Array
    crossings: Crossings


_NO_CROSSINGS = Crossings(np.empty(0, int), np.empty(0), np.empty(0, int), np.empty(0), np.empty((0, 2)))


def nested_pieces(coats: Sequence[Coat[Numbers]], curves: Array, first: Array, second: Array) -> Pieces | None:
    """Give the pieces at little cost if there is one shape that is clear of its copies, or a ring that is.

    Args:
        coats: From the lowest up.
        curves: Theirs, as [member, curve, 5].
        first: The first lattice vector of each member.
        second: The second.
    """
    if len(coats) > 1 and not (len(coats) == 2 and coats[0].is_ellipse and coats[1].is_ellipse):
        return None
    centers = curves[..., CENTER]
    radii = np.maximum(abs(curves[..., U]), abs(curves[..., V]))
    right = np.full(curves.shape[:2], FILL)
    if len(coats) == 2:
        if (abs(centers[:, 4] - centers[:, 0]) + radii[:, 4] >= girth(curves[:, 0]) * (1 - _MARGIN)).any():
            return None
        right[:, 4:] = coats[0].materials
    if not _is_clear_of_copies(centers, radii, first[:, None], second[:, None]):
        return None
    left = np.concatenate([np.repeat(coat.materials, coat.curve_counts()) for coat in coats] * len(curves))
    whole = np.full(len(left), -1)
    return Pieces(np.arange(len(left)), whole, whole, left, right.ravel(), np.zeros((len(left), 2)), _NO_CROSSINGS)


def _is_clear_of_copies(centers: Array, radii: Array, first: Array, second: Array) -> bool:
    """Say whether the hull of the discs of each member is surely clear of its copies.

    Its shadow on some axis must be shorter than that of the lattice vector to each of its nearest copies. Those are all
    that can be reached if it spans under two cells.
    """
    nearest = np.concatenate([first, second, first + second, first - second], axis=1)
    axes = np.concatenate([1j * nearest, nearest], axis=1).conj()[..., None]
    places = (centers[:, None] * axes).real
    reaches = radii[:, None] * abs(axes)
    shadows = ((places + reaches).max(axis=2) - (places - reaches).min(axis=2)) * (1 + _MARGIN)
    is_apart = (shadows[..., None] < abs((nearest[:, None] * axes).real)).any(axis=1)
    return bool(is_apart.all() and (shadows[:, :2] < 2 * abs(cross(first, second))).all())


class Overlay:
    """The drawing of a layer in which nothing coincides.

    Args:
        coats: From the lowest up. Of two copies of one coat, that with the higher steps lies on top.
        first: The first lattice vector of each member.
        second: The second.
    """

    def __init__(self, coats: Sequence[Coat[Numbers]], first: Array, second: Array) -> None:
        self._first = first * _TWIST
        self._second = second * _TWIST
        hair = HAIR * np.sqrt(abs(cross(first, second)))[:, None]
        # An ellipse shrinks instead, so that it does not cross what it only touches.
        hairs = [rank + 1 - (2 * len(coats) + 1 if coat.is_ellipse else 0) for rank, coat in enumerate(coats)]
        grown = [coat.grown(count * hair, hair).curves(PLAIN) for coat, count in zip(coats, hairs, strict=True)]
        self._curves = np.concatenate(grown, axis=1).reshape(-1, 5)
        counts = [coat.curve_counts() for coat in coats]
        loop_sizes = np.tile(np.concatenate(counts), len(first))
        self._loop = np.repeat(np.arange(len(loop_sizes)), loop_sizes)
        self._loop_starts = np.cumsum(loop_sizes) - loop_sizes
        self._member = np.repeat(np.arange(len(first)), len(self._curves) // len(first))
        self._rank = np.tile(np.repeat(np.arange(len(coats)), list(map(len, counts))), len(first))[self._loop]
        self._material = np.tile(np.concatenate([coat.materials for coat in coats]), len(first))[self._loop]
        self._is_arc = girth(self._curves) > hair[self._member, 0] / 2
        self._boxes = self._curve_boxes()

    def pieces(self) -> Pieces:
        """Cut the curves where they cross, and keep the pieces that nothing covers."""
        crossings = self._crossings()
        whole = np.arange(len(self._curves))
        ends = self._curves[:, END].real
        curve = np.concatenate([whole, crossings.curve, whole])
        t = np.concatenate([0 * ends, crossings.t.clip(0, ends[crossings.curve]), ends.clip(0)])
        marks = np.concatenate([np.full(len(whole), -1), np.arange(len(crossings.t)), np.full(len(whole), -1)])
        order = np.lexsort((t, curve))
        is_piece = curve[order[:-1]] == curve[order[1:]]
        starts = order[:-1][is_piece]
        stops = order[1:][is_piece]
        curve = curve[starts]
        probes, _ = traced(self._curves[curve], t[starts] + _PROBE * (t[stops] - t[starts]), PLAIN)
        rank, right, steps = self._on_top(self._member[curve], probes, self._rank[curve])
        shows = (rank < self._rank[curve]) | ((rank == self._rank[curve]) & ~_is_later(steps))
        curve = curve[shows]
        start = marks[starts[shows]]
        return Pieces(curve, start, marks[stops[shows]], self._material[curve], right[shows], steps[shows], crossings)

    def materials_at(self, member: Array, points: Array) -> tuple[Array, Array]:
        """Give the material at each point of a member, and the steps of the lattice to the copy that paints it."""
        _, materials, steps = self._on_top(member, points, np.full(len(points), -1))
        return materials, steps

    def _shift(self, member: Array, steps: Array) -> Array:
        return np.asarray(steps[:, 0] * self._first[member] + steps[:, 1] * self._second[member])

    def _curve_boxes(self) -> Boxes:
        lattice = (self._first[self._member, None], self._second[self._member, None])
        center, u, v, w = np.stack(components(self._curves[:, :END], *lattice), axis=-1).swapaxes(0, 1)
        ends = self._curves[:, END, None].real + 0 * center
        t = np.stack([0 * ends, ends, np.minimum(np.arctan2(v, u) % np.pi, ends)])
        places = center + u * np.cos(t) + v * np.sin(t) + w * t
        return Boxes(self._member, places.min(axis=0) - _MARGIN, places.max(axis=0) + _MARGIN)

    def _crossings(self) -> Crossings:
        curves = self._curves
        sized = np.flatnonzero(self._is_arc | (curves[:, W] != 0))
        sized = sized[np.argsort(girth(curves[sized]))]
        boxes = Boxes(*(part[sized] for part in self._boxes))
        one, other, steps = overlapping(boxes, boxes)
        is_first = (one < other) | ((one == other) & _is_later(steps))
        is_tried = is_first & ((self._rank[sized[one]] != self._rank[sized[other]]) | steps.any(axis=1))
        one, other, steps = (part[is_tried] for part in (sized[one], sized[other], steps))
        shifted = curves[other]
        shifted[:, CENTER] += self._shift(self._member[one], steps)
        pair, t, other_t = intersections(curves[one], shifted)
        forth = (one[pair], t, other[pair], other_t, steps[pair])
        back = (other[pair], other_t, one[pair], t, -steps[pair])
        return Crossings(*map(np.concatenate, zip(forth, back, strict=True)))

    def _on_top(self, member: Array, points: Array, skipped: Array) -> tuple[Array, Array, Array]:
        """Give the rank, material and steps of the top coat at each point, but for the unshifted `skipped` rank."""
        point, curve, steps = self._enclosures(member, points, skipped)
        keys = np.column_stack([point, self._rank[curve], steps])
        order = np.lexsort(keys.T[::-1])
        firsts = np.flatnonzero(np.diff(keys[order], axis=0, prepend=-1).any(axis=1))
        inside = order[firsts[np.diff(firsts, append=len(order)) % 2 == 1]]
        top = inside[np.diff(point[inside], append=-1) != 0]
        rank = np.full(len(points), -1)
        material = np.full(len(points), FILL)
        top_steps = np.zeros((len(points), 2))
        rank[point[top]] = self._rank[curve[top]]
        material[point[top]] = self._material[curve[top]]
        top_steps[point[top]] = steps[top]
        return rank, material, top_steps

    def _enclosures(self, member: Array, points: Array, skipped: Array) -> tuple[Array, Array, Array]:
        """Give the point, a curve and its steps for each polygon of chords, and each arc's segment, around a point.

        A point lies inside a coat if an odd number of these enclose it.
        """
        places = np.stack(components(points, self._first[member], self._second[member]), axis=1)
        arcs = np.flatnonzero(self._is_arc)
        curves = np.concatenate([self._loop_starts, arcs])
        low = np.concatenate([np.minimum.reduceat(self._boxes.low, self._loop_starts), self._boxes.low[arcs]])
        high = np.concatenate([np.maximum.reduceat(self._boxes.high, self._loop_starts), self._boxes.high[arcs]])
        point, box, steps = overlapping(Boxes(member, places, places), Boxes(self._member[curves], low, high))
        counts = (self._rank[curves[box]] != skipped[point]) | steps.any(axis=1)
        point, box, steps = (part[counts] for part in (point, box, steps))
        moved = points[point] - self._shift(member[point], steps)
        is_loop = box < len(self._loop_starts)
        is_inside = np.zeros(len(point), bool)
        if is_loop.any():
            is_inside[is_loop] = shapely.contains_xy(self._chords[box[is_loop]], coordinates(moved[is_loop]))
        is_inside[~is_loop] = _is_in_segment(self._curves[curves[box[~is_loop]]], moved[~is_loop])
        return point[is_inside], curves[box[is_inside]], steps[is_inside]

    @cached_property
    def _chords(self) -> Array:
        """The polygon of each loop's lines and chords."""
        starts = coordinates(self._curves[:, CENTER] + self._curves[:, U])
        polygons = np.asarray(shapely.polygons(shapely.linearrings(starts, indices=self._loop)))
        shapely.prepare(polygons)
        return polygons


def _is_later(steps: Array) -> Array:
    return np.asarray((steps[:, 0] > 0) | ((steps[:, 0] == 0) & (steps[:, 1] > 0)))


def _is_in_segment(arcs: Array, points: Array) -> Array:
    """Say whether each point lies between its arc and that arc's chord."""
    x, y = components(points - arcs[:, CENTER], arcs[:, U], arcs[:, V])
    half = arcs[:, END].real / 2
    return np.asarray((x**2 + y**2 < 1) & (x * np.cos(half) + y * np.sin(half) > np.cos(half)))
