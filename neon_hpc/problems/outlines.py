"""The outline of any shape at any height, from which every solver and drawing starts.

`outline_of` gives an `Outline`. By default it computes in NumPy and takes a tensor as its numbers. With an `Arithmetic`
for torch it keeps the gradients. `neon_hpc.problems.painting` turns outlines into shapely's geometries.
"""

import math
from typing import TYPE_CHECKING, Generic, assert_never

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.loops import (
    PLAIN,
    Arithmetic,
    Numbers,
    Outline,
    StraightSides,
    ellipse_outline,
    neighbours,
    plain,
)
from neon_hpc.problems.shapes import Circle, Ellipse, LayoutShape, Pixels, Point, Polygon, Rectangle, Shape, Span

if TYPE_CHECKING:
    from torch import Tensor

_STRIPE_STEPS = 12  # the most steps along each lattice vector after which a stripe must meet itself
_STRIPE_SINE = 1e-5  # of the angle by which a stripe may miss its lattice vector
_ALONG_ARC = np.linspace(0.1, 0.9, 5)  # where an arc is sampled to see whether an outline crosses itself


def outline_of(
    shape: Shape, lattice: LatticeVectors | None = None, inset: "float | Array | Tensor" = 0.0
) -> Outline[Array]:
    """Give a shape's outline in plain numbers. A pixel map's is its frame.

    Args:
        shape: Any shape.
        lattice: The cell's two vectors, which only a stripe and a map that fills the cell need. A stripe's outline is
            one lattice vector long, so that its ends meet those of its copies.
        inset: How far the walls have moved inwards, in µm, as `inset_at` gives it. A rectangle, a circle or an ellipse
            that pinches to nothing has an outline of no size.

    Raises:
        GeometryError: If the inset or the rounding makes a polygon cross itself, or turns one of its sides round.
    """
    return Outliner(PLAIN, lattice).outline(shape, PLAIN.real(inset))


def inset_at(shape: Shape, thickness: float, height_share: float) -> float:
    """Give how far a shape's walls have moved inwards, in µm, at a share of its layer's thickness from the bottom."""
    return float(Outliner(PLAIN).inset(shape, thickness, height_share))


def enclosing_spans(outline: Outline[Array]) -> tuple[Span, Span]:
    """Give the lowest and highest x, and then y, of one outline."""
    spans = []
    for part in (np.real, np.imag):
        furthest = np.arctan2(part(outline.v), part(outline.u)) % np.pi
        angles = np.minimum([0 * furthest, furthest, furthest + np.pi, outline.sweep], outline.sweep)
        places = part(outline.center + outline.u * np.cos(angles) + outline.v * np.sin(angles))
        spans.append((float(places.min()), float(places.max())) if places.size else (0.0, 0.0))
    return spans[0], spans[1]


class Outliner(Generic[Numbers]):
    """Makes the outlines of shapes on one lattice with one library. `outline_of` tells the rules."""

    def __init__(self, arithmetic: Arithmetic[Numbers], lattice: LatticeVectors | None = None) -> None:
        self.arithmetic: Arithmetic[Numbers] = arithmetic
        self._lattice = lattice

    def vectors(self) -> tuple[Numbers, Numbers]:
        """Give the lattice's two vectors as x + iy."""
        if self._lattice is None:
            raise InputError("Only a unit cell takes a shape without x or y here.")
        first, second = self._lattice
        return self.arithmetic.point(*first), self.arithmetic.point(*second)

    def inset(self, shape: Shape, thickness: object, height_share: object) -> Numbers:
        """Give how far a shape's walls have moved inwards, in µm, at a share of its layer's thickness."""
        real = self.arithmetic.real
        if isinstance(shape, Pixels) or is_zero(shape.sidewall_angle):
            return real(0)
        slope: Numbers = self.arithmetic.library.tan(real(shape.sidewall_angle) * (math.pi / 180))
        return slope * real(thickness) * (real(height_share) - 0.5)

    def outline(self, shape: Shape, inset: Numbers) -> Outline[Numbers]:
        """Give a shape's outline with its walls moved inwards by `inset`."""
        real = self.arithmetic.real
        match shape:
            case Rectangle():
                return self._rectangle(shape, inset)
            case Circle():
                radius = real(shape.radius) - inset
                return self._placed(self._ellipse(radius, radius), 0, shape.center)
            case Ellipse():
                ellipse = self._ellipse(real(shape.length) / 2 - inset, real(shape.width) / 2 - inset)
                return self._placed(ellipse, shape.rotation, shape.center)
            case Polygon():
                return self._polygon(shape, inset)
            case LayoutShape():
                sides = self._through_rings(shape.rings())
                return self._placed(self._finished(sides, inset, 0.0), shape.rotation, shape.center)
            case Pixels():
                return self._parallelogram(*self.pixel_frame(shape))
            case unknown:
                assert_never(unknown)

    def pixel_frame(self, shape: Pixels) -> tuple[Numbers, Numbers, Numbers]:
        """Give a map's centre, and the vectors that cross all its columns and all its rows, each as x + iy."""
        point = self.arithmetic.point
        if shape.x is None or shape.y is None:
            first, second = self.vectors()
            return point(0, 0), first, second
        (left, right), (bottom, top) = (map(self.arithmetic.real, span) for span in (shape.x, shape.y))
        return point(left + right, bottom + top) / 2, point(right - left, 0), point(0, top - bottom)

    def _placed(self, outline: Outline[Numbers], rotation: float, center: Point) -> Outline[Numbers]:
        return outline.placed(self.arithmetic.turn(rotation), self.arithmetic.point(*center), self.arithmetic)

    def _unless_pinched(self, length: Numbers, width: Numbers) -> tuple[Numbers, Numbers]:
        is_left = (length >= 0) & (width >= 0)
        return self.arithmetic.where(is_left, length, 0), self.arithmetic.where(is_left, width, 0)

    def _ellipse(self, half_length: Numbers, half_width: Numbers) -> Outline[Numbers]:
        return ellipse_outline(*self._unless_pinched(half_length, half_width), self.arithmetic)

    def _rectangle(self, shape: Rectangle, inset: Numbers) -> Outline[Numbers]:
        arithmetic = self.arithmetic
        (left, right), (bottom, top) = (map(arithmetic.real, span or (0, 0)) for span in (shape.x, shape.y))
        center = arithmetic.point(left + right, bottom + top) / 2
        turn = arithmetic.turn(shape.rotation)
        length = right - left - 2 * inset
        width = top - bottom - 2 * inset
        if shape.x is None or shape.y is None:
            along = self._vector_along(turn if shape.x is None else turn * 1j)
            thickness = width if shape.x is None else length
            length = abs(along)
            width = arithmetic.where(thickness >= 0, thickness, 0)
            turn = along / length
        length, width = self._unless_pinched(length, width)
        corners = arithmetic.point(length[..., None] * _signs(arithmetic, 1), width[..., None] * _signs(arithmetic, 0))
        sides = StraightSides(corners / 2, arithmetic.point([1, 0, -1, 0], [0, 1, 0, -1]), (4,), arithmetic)
        return sides.rounded(arithmetic.real(shape.corner_radius)).placed(turn, center, arithmetic)

    def _vector_along(self, direction: Numbers) -> Numbers:
        """Give the shortest lattice vector along a stripe."""
        first, second = self.vectors()
        m, n = np.mgrid[: _STRIPE_STEPS + 1, -_STRIPE_STEPS : _STRIPE_STEPS + 1].reshape(2, -1)
        seen_from_stripe = (plain(first)[..., None] * m + plain(second)[..., None] * n) / plain(direction)[..., None]
        is_along = (abs(seen_from_stripe.imag) < _STRIPE_SINE * abs(seen_from_stripe)) & (np.gcd(m, n) == 1)
        if not is_along.any(axis=-1).all():
            raise GeometryError(
                "A rectangle without x or y is a stripe without end, and needs a lattice vector along it."
            )
        chosen = is_along.argmax(axis=-1)
        return first * self.arithmetic.real(m[chosen]) + second * self.arithmetic.real(n[chosen])

    def _parallelogram(self, center: Numbers, first: Numbers, second: Numbers) -> Outline[Numbers]:
        arithmetic = self.arithmetic
        second = arithmetic.where((first.conj() * second).imag > 0, second, -second)
        corners = (first[..., None] * _signs(arithmetic, 1) + second[..., None] * _signs(arithmetic, 0)) / 2
        outline = StraightSides.through(corners, (4,), arithmetic).rounded(arithmetic.real(0))
        return outline.placed(arithmetic.turn(0), center, arithmetic)

    def _polygon(self, shape: Polygon, inset: Numbers) -> Outline[Numbers]:
        sides = self._polygon_sides(shape)
        outline = self._finished(sides, inset, shape.corner_radius)
        turn = self.arithmetic.turn(shape.rotation)
        if not sides.counts:
            return outline
        following = sides.corners[..., neighbours(sides.counts, 1)]
        areas = (sides.corners.conj() * following).imag
        centroid = ((sides.corners + following) * areas).sum(-1) / (3 * areas.sum(-1))
        return outline.placed(turn, centroid * (1 - turn), self.arithmetic)

    def _polygon_sides(self, shape: Polygon) -> StraightSides[Numbers]:
        """Give a polygon's sides anticlockwise. One that crosses itself becomes several loops, by the even–odd rule."""
        from neon_hpc.problems.crossing import are_simple, even_odd_rings

        arithmetic = self.arithmetic
        has_tensors = any(hasattr(number, "requires_grad") for vertex in shape.vertices for number in vertex)
        if has_tensors:
            corners = arithmetic.stacked(*(arithmetic.point(*vertex) for vertex in shape.vertices))
        else:
            corners = arithmetic.point(*np.array(shape.vertices).T)
        places = plain(corners).reshape(-1, len(shape.vertices))
        if not are_simple(places).all():
            if has_tensors:
                raise GeometryError("A polygon whose vertices are tensors must not cross or touch itself.")
            return self._through_rings(even_odd_rings(places[0]))
        kept = np.flatnonzero((places != np.roll(places, -1, axis=1)).any(axis=0))
        corners = corners[..., kept]
        area = (corners.conj() * corners[..., neighbours([len(kept)], 1)]).imag.sum(-1)
        corners = arithmetic.where(area[..., None] > 0, corners, corners[..., np.arange(len(kept))[::-1].copy()])
        return StraightSides.through(corners, (len(kept),), arithmetic)

    def _through_rings(self, rings: tuple[Array, ...]) -> StraightSides[Numbers]:
        distinct: list[Array] = [ring[(ring != np.roll(ring, -1, axis=0)).any(axis=1)] for ring in rings]
        corners = self.arithmetic.point(*np.concatenate([np.empty((0, 2)), *distinct]).T)
        return StraightSides.through(corners, tuple(map(len, distinct)), self.arithmetic)

    def _finished(self, sides: StraightSides[Numbers], inset: Numbers, radius: float) -> Outline[Numbers]:
        """Move a polygon's sides in and round its corners, and refuse what is then no outline."""
        from neon_hpc.problems.crossing import enclose_once

        moved = sides.moved_in(inset)
        is_moved = plain(inset) != 0
        if (is_moved[..., None] & (np.minimum(plain(moved.lengths()), plain(sides.lengths())) <= 0)).any():
            raise GeometryError("The sloped walls use up a side of the polygon. Make sidewall_angle smaller.")
        outline = moved.rounded(self.arithmetic.real(radius))
        if sides.counts and (is_moved.any() or plain(radius).any()):
            center, u, v, sweep = (
                plain(part)[..., None] for part in (outline.center, outline.u, outline.v, outline.sweep)
            )
            points = center + u * np.cos(sweep * _ALONG_ARC) + v * np.sin(sweep * _ALONG_ARC)
            counts = [count * len(_ALONG_ARC) for count in sides.counts]
            if not enclose_once(points.reshape(-1, sum(counts)), counts):
                raise GeometryError("The polygon crosses itself. Make sidewall_angle or corner_radius smaller.")
        return outline


def _signs(arithmetic: Arithmetic[Numbers], lead: int) -> Numbers:
    """Give the signs of y, or with a lead of 1 of x, at the corners of a square, anticlockwise from the lower left."""
    return arithmetic.real([-1, -1, 1, 1, -1][lead : lead + 4])
