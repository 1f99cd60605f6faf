"""The mesh of a cell's cross-section, which all its layers share.

In a layer with sloped walls the vertices move with z, so the mesh has several poses. Each element is the image of a
unit shape under a polynomial, and has one such map in each pose.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.unit_cell.elements import MAP_DEGREE, UnitShape
from neon_hpc.solvers.unit_cell.torus import Torus, cross, side_keys, with_next

MAX_VERTICES = 20_000
_NEWTON_STEPS = 8
_BOX_MARGIN = 0.05  # the share of its size by which an element may reach beyond its nodes


def check_vertex_count(vertices: float) -> None:
    """Raise a SolveError for a mesh that is too large to make."""
    if vertices > MAX_VERTICES:
        raise SolveError(
            f"The cell's cross-section needs over {MAX_VERTICES:,} vertices, which is too many for finite elements. "
            "Are all lengths in µm? A map with fewer pixels needs fewer, and the modal method needs none."
        )


class Slab(NamedTuple):
    """A stretch of z in which each element keeps its material.

    Attributes:
        bottom: Its lowest z in µm.
        top: Its highest z.
        layer: The number of the layer that it is part of. The half-spaces are −1 and the number of layers.
        poses: The mesh's poses at evenly spaced heights from the bottom to the top. Between vertical walls it has one.
    """

    bottom: float
    top: float
    layer: int
    poses: range

    @property
    def is_sloped(self) -> bool:
        """Whether the mesh moves between the bottom and the top."""
        return len(self.poses) > 1

    @property
    def middle_pose(self) -> int:
        """The pose at half its height."""
        return self.poses[len(self.poses) // 2]

    def pose_weights(self, z: float) -> tuple[Array, Array]:
        """Give the weights of the poses in the mesh at a height, and in its derivative along z."""
        degree = len(self.poses) - 1
        thickness = self.top - self.bottom
        lagrange = np.linalg.inv(polynomial.polyvander(np.linspace(0, 1, degree + 1), degree))
        place = (z - self.bottom) / thickness
        slopes = polynomial.polyval(place, polynomial.polyder(lagrange)) / thickness
        return np.asarray(polynomial.polyval(place, lagrange)), slopes


def map_weights(shape: UnitShape, points: Array) -> Array:
    """Give the weights of the nodes in the map, and in its derivatives along ξ and η, as [3, node, point]."""
    exponents, to_coefficients = _monomials(shape)
    powers = np.arange(MAP_DEGREE + 1)[:, None]
    of_xi = points.real**powers
    of_eta = points.imag**powers
    slope_xi, slope_eta = (powers * np.roll(values, 1, axis=0) for values in (of_xi, of_eta))
    factors = ((of_xi, of_eta), (slope_xi, of_eta), (of_xi, slope_eta))
    return np.asarray(to_coefficients @ np.array([xi[exponents[0]] * eta[exponents[1]] for xi, eta in factors]))


@cache
def _monomials(shape: UnitShape) -> tuple[Array, Array]:
    """Give the exponents of ξ and η in a map, and the matrix from its monomials to the nodes' Lagrange polynomials."""
    exponents = np.round(MAP_DEGREE * np.array([shape.nodes.real, shape.nodes.imag])).astype(int)
    at_nodes = shape.nodes.real ** exponents[0, :, None] * shape.nodes.imag ** exponents[1, :, None]
    return exponents, np.linalg.inv(at_nodes)


@dataclass(frozen=True)
class Block:
    """The elements of one shape.

    Attributes:
        shape: The unit triangle or square.
        vertices: The numbers of the vertices, as [element, corner].
        shifts: The shifts from those vertices to the elements' corners, likewise.
        nodes: The images of the shape's nodes, as [pose, element, node].
        permittivities: As [slab, element].
        orders_short: By how much each side's order is below the cell's, as [element, side].
    """

    shape: UnitShape
    vertices: Array
    shifts: Array
    nodes: Array
    permittivities: Array
    orders_short: Array

    def sides(self) -> tuple[Array, Array]:
        """Give what `side_keys` gives, as [element, side]."""
        return side_keys(with_next(self.vertices), with_next(self.shifts))

    def corners(self) -> Array:
        """Give the corners as [pose, element, corner]."""
        return np.asarray(self.nodes @ map_weights(self.shape, self.shape.corners)[0])

    def at_height(self, slab: Slab, z: float) -> tuple[Array, Array]:
        """Give the nodes at a height, and their derivatives along z, as [element, node]."""
        places, slopes = np.tensordot(slab.pose_weights(z), self.nodes[slab.poses], axes=1)
        return places, slopes


class Located(NamedTuple):
    """Some points within the elements of one block.

    Attributes:
        points: Their numbers.
        elements: The element that holds an image of each.
        unit_points: Where in the unit shape that image lies.
        shifts: The shift from the image to the point.
        misses: How far the image lies outside the element.
    """

    points: Array
    elements: Array
    unit_points: Array
    shifts: Array
    misses: Array


@dataclass(frozen=True)
class SectionMesh:
    """Triangles and quadrilaterals that cover a cell, or the quarter of it between its mirror planes.

    Attributes:
        torus: The lattice.
        blocks: The elements of each shape.
        slabs: The stretches of z from the lower port to the upper.
    """

    torus: Torus
    blocks: list[Block]
    slabs: list[Slab]

    def locate(self, points: Array, slab: Slab, z: float) -> list[Located]:
        """Find the element that holds each point at a height, and give the points of each block."""
        candidates = [self._candidates(block.shape, block.at_height(slab, z)[0], points) for block in self.blocks]
        numbers = np.concatenate([located.points for located in candidates])
        misses = np.concatenate([located.misses for located in candidates])
        best_first = np.lexsort((misses.round(12), numbers))
        is_best = np.zeros(len(numbers), bool)
        is_best[best_first[np.unique(numbers[best_first], return_index=True)[1]]] = True
        chosen = np.split(is_best, np.cumsum([len(located.points) for located in candidates])[:-1])
        return [Located(*(part[mask] for part in located)) for located, mask in zip(candidates, chosen, strict=True)]

    def _candidates(self, shape: UnitShape, nodes: Array, points: Array) -> Located:
        """Invert the map of each element whose box holds an image of a point, by Newton's method."""
        import shapely

        margins = _BOX_MARGIN * (np.ptp(nodes.real, axis=1) + np.ptp(nodes.imag, axis=1))
        lows = [part.min(axis=1) - margins for part in (nodes.real, nodes.imag)]
        highs = [part.max(axis=1) + margins for part in (nodes.real, nodes.imag)]
        lattice_vectors = self.torus.place(self.torus.shifts_over(np.r_[lows[0] + 1j * lows[1], nodes.ravel()]))
        images = np.add.outer(lattice_vectors, self.torus.wrapped(points)).ravel()
        boxes = shapely.STRtree(shapely.box(*lows, *highs))
        image_numbers, elements = boxes.query(shapely.points(images.real, images.imag))
        unit_points = np.full(len(elements), shape.corners.mean())
        for step in range(_NEWTON_STEPS + 1):
            place, along_xi, along_eta = (map_weights(shape, unit_points) * nodes[elements].T).sum(axis=1)
            miss = images[image_numbers] - place
            if step < _NEWTON_STEPS:
                change = (cross(miss, along_eta) + 1j * cross(along_xi, miss)) / cross(along_xi, along_eta)
                unit_points = shape.clipped(unit_points + change)
        numbers = image_numbers % len(points)
        shifts = np.round(self.torus.fraction(points[numbers] - images[image_numbers]))
        return Located(numbers, elements, unit_points, shifts, abs(miss))
