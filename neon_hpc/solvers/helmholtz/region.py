"""A shape with its material looked up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle, Shape, Span

PIXELS_AT_ONCE = 65_536


@dataclass(frozen=True)
class MaterialRegion:
    """A shape and its material.

    A pixel map stays as it is given, and is turned into complex numbers only where those are asked for. So a rank that
    paints its share of a mesh makes no copy of the whole map.

    Attributes:
        shape: The shape.
        values: Its permittivity, or for a pixel map its own numbers as [y, x].
    """

    shape: Shape
    values: Array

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

    def straight_faces(self, axis: int) -> Array:
        """Give the places along x (0) or y (1) of the faces of its bounding box, and of every pixel's."""
        low, high = self.shape.bounds()[axis]
        if isinstance(self.shape, Pixels):
            return np.linspace(low, high, self.values.shape[1 - axis] + 1)
        return np.array([low, high] if math.isfinite(low) else [])

    def paint(self, canvas: Array, x: Array, y: Array) -> None:
        """Write its permittivity onto a canvas, at those of the points that it covers. `x` and `y` broadcast to it."""
        values = self.values
        if isinstance(self.shape, Pixels):
            rows, columns = values.shape
            values = values[_pixel_at(y, self.shape.y, rows), _pixel_at(x, self.shape.x, columns)]
        np.copyto(canvas, self._epsilon_of(values), where=self._covers(x, y))

    def _covers(self, x: Array, y: Array) -> Array:
        match self.shape:
            case Rectangle() | Pixels():
                (left, right), (bottom, top) = self.shape.bounds()
                return ((left <= x) & (x < right)) & ((bottom <= y) & (y < top))
            case Circle(center=(center_x, center_y), radius=radius):
                return (x - center_x) ** 2 + (y - center_y) ** 2 < radius**2
            case Polygon(vertices=vertices):
                import shapely

                return shapely.contains_xy(shapely.Polygon(vertices), x, y)
            case unknown:
                assert_never(unknown)


def _pixel_at(places: Array, span: Span, count: int) -> Array:
    """Give the number of the nearest of `count` pixels that fill a span."""
    low, high = span
    return np.clip((places - low) * (count / (high - low)), 0, count - 1).astype(int)
