"""A cell's shapes as figures whose sides all lie along the two axes of one frame.

Points and directions are complex numbers, as in `neon_hpc.problems.loops`. The frame's axes e₁ and e₂ put the
coordinates ξ + iη at origin + ξ e₁ + η e₂. A curved outline counts as the box through the middles of its corners, and
the map later makes that box's sides bulge::

       .-----.        Ellipses must share their centre and their proportions. The frame is stretched so that they
     +---------+      are circles in it, and their boxes squares.
    (|         |)
     +---------+      Rounded rectangles must all be the same.
       `-----´
"""

import math
from dataclasses import dataclass
from typing import Generic

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.loops import Arithmetic, Numbers, neighbours, plain
from neon_hpc.problems.outlines import Outliner
from neon_hpc.problems.shapes import Circle, Ellipse, Pixels, Polygon, Rectangle, Shape
from neon_hpc.solvers.patches.lines import THINNEST
from neon_hpc.solvers.patches.nudging import EQUAL, unnudged

MOST_CORNERS = 64
# A curve with a smaller radius, as a share of the period, is taken as none.
_LEAST_RADIUS = 8 * THINNEST
# A box is this much larger than it is said to be, so that its sides can be told apart even if it has no size.
_HAIR = 1e-14
_CORNER_SIGNS = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])


@dataclass(frozen=True)
class Figures(Generic[Numbers]):
    """The figures of all shapes in turn. Any leading axes count versions and members.

    Attributes:
        origin: That of the frame.
        axes: Its e₁ and e₂.
        corners: Their coordinates, as [..., corner]. Any after those of the last shape only mark where an arc begins.
        loops: For each shape, the number of corners in each of its loops.
        is_elliptic: Whether the shapes are ellipses.
        rounding: The radius of a rectangle's corners. For ellipses it is 1, or 0 if they have no size.
        is_true: Whether the figures stand for the shapes.
    """

    origin: Numbers
    axes: tuple[Numbers, Numbers]
    corners: Numbers
    loops: list[tuple[int, ...]]
    is_elliptic: bool
    rounding: Numbers
    is_true: Array


def could_be_figures(shapes: list[Shape]) -> bool:
    """Say whether shapes are of kinds that go together. Stripes along one axis alone are a matter for plane waves."""
    if any(isinstance(shape, Pixels) or not is_zero(shape.sidewall_angle) for shape in shapes):
        return False
    for key in "xy":
        if all(isinstance(shape, Rectangle) and getattr(shape, key) is None for shape in shapes):
            return False
    if any(isinstance(shape, Polygon) and not is_zero(shape.corner_radius) for shape in shapes):
        return False
    return len({isinstance(shape, Circle | Ellipse) for shape in shapes}) == 1


class FigureReader(Generic[Numbers]):
    """Reads shapes on one lattice with one library.

    Attributes:
        vectors: The lattice's vectors.
    """

    def __init__(self, arithmetic: Arithmetic[Numbers], lattice: LatticeVectors) -> None:
        self._arithmetic: Arithmetic[Numbers] = arithmetic
        self._outliner: Outliner[Numbers] = Outliner(arithmetic, lattice)
        self.vectors: tuple[Numbers, Numbers] = self._outliner.vectors()
        self._least_radius = _LEAST_RADIUS * np.maximum(*(abs(unnudged(vector)) for vector in self.vectors))

    def figures(self, shapes: list[Shape], may_grow: Array) -> Figures[Numbers]:
        """Read shapes that `could_be_figures`. For members that `may_grow`, an ellipse of no size is given a little."""
        ellipses = [shape for shape in shapes if isinstance(shape, Circle | Ellipse)]
        return self._ellipses(ellipses, may_grow) if ellipses else self._straight(shapes)

    def _ellipses(self, shapes: list[Circle | Ellipse], may_grow: Array) -> Figures[Numbers]:
        arithmetic = self._arithmetic
        halves = [[self._grown(half, may_grow) for half in self._half_axes(shape)] for shape in shapes]
        turns = [arithmetic.turn(getattr(shape, "rotation", 0)) for shape in shapes]
        centres = [arithmetic.point(*shape.center) for shape in shapes]
        length, width = (sum(sizes[1:], sizes[0]) for sizes in zip(*halves, strict=True))

        is_true = np.ones((), bool)
        for (a, b), turn, centre in zip(halves, turns, centres, strict=True):
            mismatch = (a - b) * turn**2 * (length + width) - (length - width) * turns[0] ** 2 * (a + b)
            is_true = is_true & (plain(abs(mismatch)) <= EQUAL * plain(length + width)) & _equal(centre, centres[0])

        exists = arithmetic.real(np.minimum(unnudged(length), unnudged(width)) > self._least_radius)
        length = exists * length + (1 - exists)
        width = exists * width + (1 - exists)
        scale = 2 * turns[0] / (length + width)
        sides = [exists * (a + b) / math.sqrt(8) for a, b in halves]
        corners = self._joined([self._box(side, side) for side in sides])
        axes = (scale * length, 1j * scale * width)
        return Figures(centres[0], axes, corners, [(4,)] * len(shapes), True, exists, is_true)

    def _half_axes(self, shape: Circle | Ellipse) -> tuple[Numbers, Numbers]:
        real = self._arithmetic.real
        if isinstance(shape, Circle):
            return real(shape.radius), real(shape.radius)
        return real(shape.length) / 2, real(shape.width) / 2

    def _grown(self, size: Numbers, may_grow: Array) -> Numbers:
        """A size that is taken as none has no gradient, and an optimiser would stay there for ever."""
        return size + self._arithmetic.real(may_grow * np.maximum(1.25 * self._least_radius - unnudged(size), 0))

    def _straight(self, shapes: list[Shape]) -> Figures[Numbers]:
        outlines, loops, turns, radii = zip(*map(self._corners, shapes), strict=True)
        in_frame = [corners / turns[0][..., None] for corners in outlines]
        corners = self._joined(in_frame)

        is_true = np.ones((), bool)
        if len(shapes) > 1 or not isinstance(shapes[0], Rectangle):
            places = plain(corners)
            sides = places[..., neighbours([count for counts in loops for count in counts], 1)] - places
            is_true = (np.minimum(abs(sides.real), abs(sides.imag)) < EQUAL).all(axis=-1)
        for outline, radius in zip(in_frame[1:], radii[1:], strict=True):
            is_same = outline.shape[-1] == in_frame[0].shape[-1] and _equal(outline, in_frame[0]).all(axis=-1)
            is_true = is_true & _equal(radius, radii[0]) & (is_same | (plain(radius) == 0))

        if plain(radii[0]).any():
            to_arcs = -self._box(radii[0], radii[0]) / math.sqrt(2)
            corners = self._joined([corners, in_frame[0] + to_arcs])
        axes = (turns[0], 1j * turns[0])
        return Figures(self._arithmetic.point(0, 0), axes, corners, list(loops), False, radii[0], is_true)

    def _corners(self, shape: Shape) -> tuple[Numbers, tuple[int, ...], Numbers, Numbers]:
        """Give the corners in the plane, their number in each loop, the direction of a side, and their radius."""
        sides = _sides_of(shape)
        if sides and isinstance(shape, Rectangle):
            return self._of_rectangle(shape, sides)
        zero = self._arithmetic.real(0)
        outline = self._outliner.outline(shape, zero)
        turn = -1j * outline.direction[..., 0] if outline.counts else self._arithmetic.point(1, 0)
        return outline.center, outline.counts, turn, zero

    def _of_rectangle(
        self, shape: Rectangle, sides: tuple[float, ...]
    ) -> tuple[Numbers, tuple[int, ...], Numbers, Numbers]:
        arithmetic = self._arithmetic
        left, right, bottom, top = map(arithmetic.real, sides)
        half_length = (right - left) / 2
        half_width = (top - bottom) / 2
        radius = arithmetic.real(shape.corner_radius)
        if not is_zero(shape.corner_radius):
            for room in (half_length, half_width):
                radius = arithmetic.where(radius <= room, radius, room)
            radius = radius * arithmetic.real(unnudged(radius) > self._least_radius)
        cut = radius * (1 - math.sqrt(0.5))
        turn = arithmetic.turn(shape.rotation)
        centre = (left + right + 1j * (bottom + top)) / 2
        return centre[..., None] + turn[..., None] * self._box(half_length - cut, half_width - cut), (4,), turn, radius

    def _box(self, half_length: Numbers, half_width: Numbers) -> Numbers:
        signs = self._arithmetic.real(_CORNER_SIGNS)
        return (half_length[..., None] + _HAIR) * signs[0] + 1j * (half_width[..., None] + _HAIR) * signs[1]

    def _joined(self, outlines: list[Numbers]) -> Numbers:
        if len(outlines) == 1:
            return outlines[0]
        library = self._arithmetic.library
        members: tuple[int, ...] = np.broadcast_shapes(*(tuple(outline.shape)[:-1] for outline in outlines))
        alike = [library.broadcast_to(outline, (*members, outline.shape[-1])) for outline in outlines]
        corners: Numbers = library.concatenate(alike, -1)
        return corners


def _sides_of(shape: Shape) -> tuple[float, ...]:
    """Give the left, right, bottom and top of a rectangle that has all four, and otherwise nothing."""
    return (*shape.x, *shape.y) if isinstance(shape, Rectangle) and shape.x and shape.y else ()


def _equal(first: Numbers, second: Numbers) -> Array:
    return plain(abs(first - second)) < EQUAL
