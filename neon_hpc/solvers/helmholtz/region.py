"""A shape with its material looked up."""

import math
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle, Shape, Span


@dataclass(frozen=True)
class MaterialRegion:
    """A shape and its permittivity, which is one value, or for a pixel map an array as [y, x]."""

    shape: Shape
    epsilon: Array

    @property
    def is_layer(self) -> bool:
        """Whether it is a rectangle that has no end along x."""
        return isinstance(self.shape, Rectangle) and self.shape.x is None

    def straight_faces(self, axis: int) -> Array:
        """Give the places along x (0) or y (1) of the faces of its bounding box, and of every pixel's."""
        low, high = self.shape.bounds()[axis]
        if isinstance(self.shape, Pixels):
            return np.linspace(low, high, self.epsilon.shape[1 - axis] + 1)
        return np.array([low, high] if math.isfinite(low) else [])

    def paint(self, canvas: Array, x: Array, y: Array) -> None:
        """Write its permittivity onto a canvas, at those of the points that it covers. `x` and `y` broadcast to it."""
        epsilon = self.epsilon
        if isinstance(self.shape, Pixels):
            rows, columns = epsilon.shape
            epsilon = epsilon[_pixel_at(y, self.shape.y, rows), _pixel_at(x, self.shape.x, columns)]
        np.copyto(canvas, epsilon, where=self._covers(x, y))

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
