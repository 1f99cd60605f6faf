"""What a cell of either kind is made of, looked at before any solve so that a mistake is shown at its key."""

import math

from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.outlines import enclosing_spans, inset_at, outline_of
from neon_hpc.problems.shapes import Pixels, Shape
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.unit_cell.resolution import Cell

AnyCell = MetaAtom | UnitCell

_MOST_CELLS_ACROSS = 20


def as_unit_cell(problem: AnyCell) -> UnitCell:
    """Give a unit cell itself, or the one that a meta-atom is short for."""
    return problem.cell() if isinstance(problem, MetaAtom) else problem


def checked_cell(problem: AnyCell) -> Cell:
    """Give a problem with its materials looked up, once each shape's file has been read and its outline made."""
    if isinstance(problem, UnitCell):
        for number, layer in enumerate(problem.layers):
            for index, shape in enumerate(layer.shapes):
                try:
                    _check_shape(shape, layer.thickness, problem)
                except InputError as error:
                    raise error.under("layers", number, "shapes", index) from None
    return Cell.of(problem)


def _check_shape(shape: Shape, thickness: float, cell: UnitCell) -> None:
    if isinstance(shape, Pixels):
        shape.permittivities()
    for inset in {inset_at(shape, thickness, height_share) for height_share in (0, 1)}:
        (left, right), (bottom, top) = enclosing_spans(outline_of(shape, cell.lattice_vectors(), inset))
        extent = max(right - left, top - bottom)
        if extent > _MOST_CELLS_ACROSS * max(math.hypot(*vector) for vector in cell.lattice_vectors()):
            raise GeometryError(f"The shape is {extent:g} µm across, far more than the cell. Are its sizes in µm?")
