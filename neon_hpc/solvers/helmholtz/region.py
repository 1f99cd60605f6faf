"""A shape with its material looked up."""

import math
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle, Shape


@dataclass(frozen=True)
class MaterialRegion:
    """A shape and its permittivity: one value, or a map as [y, x]."""

    shape: Shape
    epsilon: Array

    @property
    def is_layer(self) -> bool:
        return isinstance(self.shape, Rectangle) and self.shape.x is None

    def straight_faces(self, axis: int) -> Array:
        """Where along x (0) or y (1) its faces lie, counting every pixel's."""
        low, high = self.shape.bounds()[axis]
        if isinstance(self.shape, Pixels):
            return np.linspace(low, high, self.epsilon.shape[1 - axis] + 1)
        return np.array([low, high] if math.isfinite(low) else [])

    def paint(self, canvas: Array, x: Array, y: Array) -> None:
        """`x` and `y` broadcast to the canvas."""
        (left, right), (bottom, top) = self.shape.bounds()
        covered, epsilon = ((left <= x) & (x < right)) & ((bottom <= y) & (y < top)), self.epsilon
        match self.shape:
            case Circle(center=(x0, y0), radius=radius):
                covered = (x - x0) ** 2 + (y - y0) ** 2 < radius**2
            case Polygon(vertices=vertices):
                import shapely

                covered = shapely.contains_xy(shapely.Polygon(vertices), x, y)
            case Pixels():
                height, width = epsilon.shape
                row = np.clip((y - bottom) * (height / (top - bottom)), 0, height - 1).astype(int)
                epsilon = epsilon[row, np.clip((x - left) * (width / (right - left)), 0, width - 1).astype(int)]
        np.copyto(canvas, epsilon, where=covered)
