"""Closed loops of elliptical arcs joined by straight lines, in NumPy or in torch alike.

A point or a direction in the plane is the complex number x + iy. So i times a direction points to its left.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from neon_hpc.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor

Numbers = TypeVar("Numbers", Array, "Tensor")


def plain(value: object) -> Array:
    """Give a number, an array or a tensor as an array without a gradient."""
    return np.asarray(value.numpy(force=True) if hasattr(value, "numpy") else value)


@dataclass(frozen=True)
class Arithmetic(Generic[Numbers]):
    """The library that computes an outline.

    Attributes:
        library: `numpy` or `torch`.
        real: Turns a number, an array or a tensor into that library's array of doubles.
        broadcast: Gives such arrays one shape.
    """

    library: ModuleType
    real: Callable[[object], Numbers]
    broadcast: Callable[..., Sequence[Numbers]]

    def point(self, x: object, y: object) -> Numbers:
        """Give x + iy."""
        return self.real(x) + 1j * self.real(y)

    def turn(self, degrees: object) -> Numbers:
        """Give the factor that turns a point anticlockwise about the origin."""
        turn: Numbers = self.library.exp(self.real(degrees) * (1j * np.pi / 180))
        return turn

    def where(self, condition: Numbers, chosen: Numbers, otherwise: Numbers | float) -> Numbers:
        """Choose entry by entry. Unlike a clamp, this keeps the gradient on a bound."""
        entries: Numbers = self.library.where(condition, chosen, otherwise)
        return entries

    def stacked(self, *entries: Numbers) -> Numbers:
        """Give the entries along a new last axis."""
        stack: Numbers = self.library.stack(self.broadcast(*entries), -1)
        return stack


PLAIN: Arithmetic[Array] = Arithmetic(np, lambda value: plain(value).astype(float), np.broadcast_arrays)


@dataclass(frozen=True)
class Outline(Generic[Numbers]):
    """The closed loops around one shape, with its inside on their left. So a hole's loop runs clockwise.

    An arc is center + u cos t + v sin t, for t from 0 to its sweep, with u at right angles to v. A straight line, which
    may have no length, joins its end to the start of the next arc of its loop. A sharp corner is an arc of no size, and
    an ellipse is one arc. The last axis of each array counts the arcs, loop after loop, and any others are a batch.

    Attributes:
        center: The centre of each arc, as x + iy in µm.
        u: From its centre to its start.
        v: From its centre to where it would be at t = π/2.
        sweep: In radians, zero or more.
        direction: The unit direction of the line that follows the arc.
        counts: The number of arcs in each loop.
    """

    center: Numbers
    u: Numbers
    v: Numbers
    sweep: Numbers
    direction: Numbers
    counts: tuple[int, ...]

    def placed(self, turn: Numbers, center: Numbers, arithmetic: Arithmetic[Numbers]) -> "Outline[Numbers]":
        """Turn the outline about the origin, and then move the origin to `center`. All arrays get one shape."""
        turn = turn[..., None]
        moved = self.center * turn + center[..., None]
        centers, u, v, sweep, direction = arithmetic.broadcast(
            moved, self.u * turn, self.v * turn, self.sweep, self.direction * turn
        )
        return Outline(centers, u, v, sweep, direction, self.counts)

    def loops(self) -> "list[Outline[Numbers]]":
        """Give each loop as an outline of its own."""
        ends = np.cumsum(self.counts, dtype=int).tolist()
        arrays = {key: values for key, values in vars(self).items() if key != "counts"}
        return [
            replace(self, counts=(count,), **{key: values[..., end - count : end] for key, values in arrays.items()})
            for count, end in zip(self.counts, ends, strict=True)
        ]


def neighbours(counts: Sequence[int], step: int) -> Array:
    """Give the index of the arc that lies `step` further on in its loop, for each arc of loops with these counts."""
    sizes = np.repeat(np.array(counts, int), counts)
    firsts = np.repeat(np.cumsum(counts, dtype=int), counts) - sizes
    return np.asarray(firsts + (np.arange(len(sizes)) - firsts + step) % sizes)


def ellipse_outline(half_length: Numbers, half_width: Numbers, arithmetic: Arithmetic[Numbers]) -> Outline[Numbers]:
    """Give an ellipse about the origin, with its length along x."""
    u = half_length[..., None] + 0j
    v = half_width[..., None] * 1j
    return Outline(arithmetic.point([0], 0), u, v, arithmetic.real([2 * np.pi]), arithmetic.point(0, [1]), (1,))


@dataclass(frozen=True)
class StraightSides(Generic[Numbers]):
    """Closed loops of straight sides, with the inside on their left.

    Attributes:
        corners: Over [..., corner], loop after loop.
        directions: The unit direction of the side that leaves each corner.
        counts: The number of corners in each loop.
        arithmetic: The library of these arrays.
    """

    corners: Numbers
    directions: Numbers
    counts: tuple[int, ...]
    arithmetic: Arithmetic[Numbers]

    @staticmethod
    def through(corners: Numbers, counts: tuple[int, ...], arithmetic: Arithmetic[Numbers]) -> "StraightSides[Numbers]":
        """Join corners in turn."""
        sides = corners[..., neighbours(counts, 1)] - corners
        sides = arithmetic.where(sides != 0, sides, 1)
        return StraightSides(corners, sides / abs(sides), counts, arithmetic)

    def lengths(self) -> Numbers:
        """Give the length of each side, which is negative if an inset has turned it round."""
        sides = self.corners[..., neighbours(self.counts, 1)] - self.corners
        return (sides * self.directions.conj()).real

    def moved_in(self, inset: Numbers) -> "StraightSides[Numbers]":
        """Move each side to its left by `inset`, and let the sides meet in mitres."""
        arriving, bends = self._bends()
        mitres = arriving * (1j - self.arithmetic.library.tan(bends / 2))
        return replace(self, corners=self.corners + inset[..., None] * mitres)

    def rounded(self, radius: Numbers) -> Outline[Numbers]:
        """Round every corner, with a smaller radius where two roundings would use up the side between them."""
        library = self.arithmetic.library
        where = self.arithmetic.where
        arriving, bends = self._bends()
        sweep = where(bends >= 0, bends, -bends)
        reach = library.tan(sweep / 2)  # along each side, for a radius of 1
        both_reaches = reach + reach[..., neighbours(self.counts, 1)]
        is_bent = both_reaches > 0
        room = where(is_bent, self.lengths() / where(is_bent, both_reaches, 1), np.inf)
        room = library.minimum(room, room[..., neighbours(self.counts, -1)])
        radii = where(radius[..., None] <= room, radius[..., None], room)
        v = radii * arriving
        u = where(bends >= 0, -1j * v, 1j * v)
        return Outline(self.corners - reach * v - u, u, v, sweep, self.directions, self.counts)

    def _bends(self) -> tuple[Numbers, Numbers]:
        """Give the direction that arrives at each corner, and the angle by which the loop turns left there."""
        arriving = self.directions[..., neighbours(self.counts, -1)]
        return arriving, self.arithmetic.library.angle(self.directions * arriving.conj())
