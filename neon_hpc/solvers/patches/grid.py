"""The patches of a batch of cells, and what fills each."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import neighbours
from neon_hpc.problems.materials import Material, MaterialLike
from neon_hpc.problems.shapes import Pixels, Shape
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.patches.figures import Figures
from neon_hpc.solvers.patches.frame import Frame
from neon_hpc.solvers.patches.lines import Lines
from neon_hpc.solvers.patches.sizes import GridSizing


class GridSymmetry(Enum):
    """What keeps a cell, its grid and its light as they are. u and v are the grid's axes."""

    NONE = auto()
    MIRROR_U = auto()  # which turns u into −u
    MIRROR_V = auto()
    HALF_TURN = auto()
    DIAGONAL = auto()  # the half turn, and the mirror that swaps u and v
    MIRRORS = auto()  # in both u and v
    SQUARE = auto()  # all of these
    UNLIKE_MIRRORS = auto()  # in both u and v, which have different numbers of lines


# Into how many parts each symmetry splits the functions, and how many of those are solved.
_SECTORS = {
    GridSymmetry.NONE: (1, 1),
    GridSymmetry.MIRROR_U: (2, 2),
    GridSymmetry.MIRROR_V: (2, 2),
    GridSymmetry.HALF_TURN: (2, 1),
    GridSymmetry.DIAGONAL: (4, 2),
    GridSymmetry.MIRRORS: (4, 2),
    GridSymmetry.SQUARE: (4, 1),
    GridSymmetry.UNLIKE_MIRRORS: (4, 2),
}


class Painting(NamedTuple):
    """What fills a layer.

    Attributes:
        materials: Its fill, and then the other materials in it.
        shown: The place among those of what lies at each point of a grid, as [..., point along u, point along v].
    """

    materials: list[MaterialLike]
    shown: Array


class AxisSamples(NamedTuple):
    """Some points along an axis as [..., point], with the figures' faces as [..., corner] and the period as [...]."""

    points: Array
    faces: Array
    period: Array


@dataclass(frozen=True)
class Grid:
    """The patches of a batch of cells. An array has one member if all members have the same.

    Attributes:
        symmetry: What all members share with their light.
        is_normal: Whether the light comes along the normal.
        has_real_overlaps: Whether the functions' overlaps are real, as they also are if a half turn keeps the cell.
        is_separable: Whether the lines are straight and lie along a rectangular lattice.
        sizing: What the numbers of functions depend on.
        is_moving: Whether the lattice or a shape needs a gradient.
        may_grow: As `FigureReader.figures` was given it.
        figures: Those of the shapes.
        steps: From the cell's lattice vectors to the frame's, as [member, vector, step].
        frame: That of the figures on the lattice.
        lines: Along u and along v.
        paintings: For each layer, in each patch, as [member, stretch, stretch].
    """

    symmetry: GridSymmetry
    is_normal: bool
    has_real_overlaps: bool
    is_separable: bool
    sizing: GridSizing
    is_moving: bool
    may_grow: Array
    figures: Figures[Array]
    steps: Array
    frame: Frame[Array]
    lines: tuple[Lines, Lines]
    paintings: list[Painting]

    def counts(self, orders: int) -> list[tuple[int, ...]]:
        """Give the number of functions on each stretch of each axis."""
        return [self.sizing.functions_on_stretches(orders, lines.places.shape[1]) for lines in self.lines]

    def functions(self, orders: int) -> tuple[int, int]:
        """Give the number of functions in a sector with so many orders, roughly, and the number of sectors."""
        along_u, along_v = map(sum, self.counts(orders))
        share, sectors = _SECTORS[self.symmetry]
        return 2 * along_u * along_v // share, sectors


def shapes_of(cell: UnitCell) -> list[Shape]:
    """Give the shapes of all layers, from the lowest up."""
    return [shape for layer in cell.layers for shape in layer.shapes]


def paintings_of(cell: UnitCell, figures: Figures[Array], along_u: AxisSamples, along_v: AxisSamples) -> list[Painting]:
    """Find what lies at the points of a grid in each layer. The frame counts as a rectangular lattice's.

    A ray from a point crosses the sides of a figure and of its copies, upward ones less downward ones, as often as
    they cover the point. Along a lattice, rounding down counts the copies of a face that a point has passed.
    """
    passed_u, passed_v = (
        np.floor((axis.points[..., None] - axis.faces[..., None, :]) / axis.period[..., None, None])
        for axis in (along_u, along_v)
    )
    loops = iter(figures.loops)
    start = 0
    paintings = []
    for layer in cell.layers:
        materials = [layer.fill]
        shown = np.zeros((*passed_u.shape[:-1], passed_v.shape[-2]), int)
        for shape, counts in zip(layer.shapes, loops, strict=False):
            assert not isinstance(shape, Pixels)
            corners = slice(start, start + sum(counts))
            start = corners.stop
            beside = passed_v[..., corners] - passed_v[..., corners][..., neighbours(counts, 1)]
            shown[passed_u[..., corners] @ beside.mT != 0] = _place_among(materials, shape.material)
        paintings.append(Painting(materials, shown))
    return paintings


def _place_among(materials: list[MaterialLike], material: MaterialLike) -> int:
    """Find a material in a list, to which it is added if it is new."""
    for place, known in enumerate(materials):
        if known is material or (_is_plain(known) and _is_plain(material) and known == material):
            return place
    materials.append(material)
    return len(materials) - 1


def _is_plain(material: MaterialLike) -> bool:
    values = vars(material).values() if isinstance(material, Material) else ()
    return not any(hasattr(value, "requires_grad") for value in values)
