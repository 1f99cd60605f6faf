"""A shape with its material looked up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import is_block
from neon_hpc.problems.loops import Outline
from neon_hpc.problems.outlines import enclosing_spans, outline_of
from neon_hpc.problems.shapes import Pixels, Rectangle, Shape, Span
from neon_hpc.solvers.helmholtz.curves import EllipticalArc, arcs_of, ends_of_arcs

if TYPE_CHECKING:
    import shapely

PIXELS_AT_ONCE = 65_536
# A share of a shape's coordinates, by which points are moved off the chords and bridges that are none of its faces.
_NUDGE = 1e-13 * complex(math.pi, math.e)


@dataclass(frozen=True)
class MaterialRegion:
    """A shape and its material.

    A pixel map stays as it is given, and is turned into complex numbers only where those are asked for. So a rank that
    paints its share of a mesh makes no copy of the whole map.

    Attributes:
        shape: The shape.
        values: Its permittivity, or for a pixel map its own numbers as [y, x].
        outline: What it fills, which for a guide goes on beyond the shape. A block along the axes needs none.
    """

    shape: Shape
    values: Array
    outline: Outline[Array] | None = None

    @classmethod
    def of_material(cls, shape: Shape, epsilon: complex) -> "MaterialRegion":
        """Make the region of a shape that is no pixel map."""
        return cls(shape, np.asarray(epsilon), None if is_block(shape) else outline_of(shape))

    @classmethod
    def of_map(cls, pixels: Pixels) -> "MaterialRegion":
        """Make the region of a pixel map, or raise an InputError if no material has one of its permittivities."""
        region = cls(pixels, np.asarray(pixels.as_given()))
        try:
            for part in region.epsilon_in_parts():
                pixels.check_passive(part)
        except InputError:
            pixels.check_passive(region.epsilon)  # which names the place in the whole map
            raise
        return region

    @property
    def epsilon(self) -> Array:
        """The permittivity, which is one value, or for a pixel map an array as [y, x]."""
        return self._epsilon_of(self.values)

    def epsilon_in_parts(self) -> Iterator[Array]:
        """Give the permittivity, of a large pixel map a few rows at a time."""
        count = math.ceil(self.values.size / PIXELS_AT_ONCE)
        parts = np.array_split(self.values, min(count, len(self.values))) if count > 1 else [self.values]
        return map(self._epsilon_of, parts)

    def _epsilon_of(self, values: Array) -> Array:
        if not isinstance(self.shape, Pixels):
            return values
        epsilon = self.shape.permittivities_of(values)
        epsilon += 0j  # adding zero keeps -0.0 off the branch cut
        return epsilon

    @property
    def is_layer(self) -> bool:
        """Whether it is a rectangle that has no end along x."""
        return isinstance(self.shape, Rectangle) and self.shape.x is None

    @property
    def is_block(self) -> bool:
        """Whether it is a pixel map, or a sharp rectangle along the axes."""
        return self.outline is None

    @cached_property
    def bounds(self) -> tuple[Span, Span]:
        """The spans in x and in y that enclose it, in µm."""
        return self.shape.bounds() if self.outline is None else enclosing_spans(self.outline)

    @cached_property
    def arcs(self) -> list[EllipticalArc]:
        """Its curved faces."""
        return [] if self.outline is None else arcs_of(self.outline)

    @property
    def is_ellipse(self) -> bool:
        """Whether its only face is one whole ellipse or circle."""
        return len(self.arcs) == 1 and self.arcs[0].is_whole

    def landmarks(self, axis: int) -> Array:
        """Give the places along x (0) or y (1) of its `straight_faces`, and of the ends of its sides."""
        if self.outline is None or self.is_ellipse:
            return self.straight_faces(axis)
        ends = np.concatenate(ends_of_arcs(self.outline))
        return np.concatenate([self.straight_faces(axis), ends.imag if axis else ends.real])

    def straight_faces(self, axis: int) -> Array:
        """Give the places along x (0) or y (1) of the faces of its bounding box, and of every pixel's."""
        low, high = self.bounds[axis]
        if isinstance(self.shape, Pixels):
            return np.linspace(low, high, self.values.shape[1 - axis] + 1)
        return np.array([low, high] if math.isfinite(low) else [])

    def paint(self, canvas: Array, x: Array, y: Array) -> None:
        """Write its permittivity onto a canvas, at those of the points that it covers. `x` and `y` broadcast to it."""
        values = self.values
        if isinstance(self.shape, Pixels):
            rows, columns = values.shape
            values = values[_pixel_at(y, self.bounds[1], rows), _pixel_at(x, self.bounds[0], columns)]
        np.copyto(canvas, self._epsilon_of(values), where=self._covers(x, y))

    def _covers(self, x: Array, y: Array) -> Array:
        """Tell which points it holds: those in the polygon of its sides and chords, or else between a chord and arc."""
        (left, right), (bottom, top) = self.bounds
        if self.outline is None:
            return ((left <= x) & (x < right)) & ((bottom <= y) & (y < top))
        if self.is_ellipse:
            return self.arcs[0].encloses(x, y)
        import shapely

        if self.arcs or len(self.outline.counts) > 1:
            nudge = _NUDGE * np.abs(self.bounds).max()
            x = x + nudge.real
            y = y + nudge.imag
        is_inside = shapely.contains_xy(self._polygon, x, y)
        for arc in self.arcs:
            is_inside ^= arc.encloses(x, y)
        return np.asarray(is_inside)

    @cached_property
    def _polygon(self) -> "shapely.Polygon":
        """All its sides and chords as one ring, which goes to each loop and comes back the same way."""
        import shapely

        assert self.outline is not None
        loops = np.split(np.stack(ends_of_arcs(self.outline), axis=1).ravel(), 2 * np.cumsum(self.outline.counts)[:-1])
        there = [np.append(loop, loop[0]) for loop in loops]
        back = [loop[0] for loop in reversed(loops)]
        ring = np.concatenate([*there, back])
        return shapely.Polygon(np.stack([ring.real, ring.imag], axis=1))


def _pixel_at(places: Array, span: Span, count: int) -> Array:
    """Give the number of the nearest of `count` pixels that fill a span."""
    low, high = span
    return np.clip((places - low) * (count / (high - low)), 0, count - 1).astype(int)
