"""What a cell of either kind is made of, looked up before any solve so that a mistake is shown at its key."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.materials import MaterialLike, permittivity
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.outlines import inset_at, outline_of
from neon_hpc.problems.shapes import Pixels, Shape
from neon_hpc.problems.unit_cell import UnitCell

AnyCell = MetaAtom | UnitCell


def as_unit_cell(problem: AnyCell) -> UnitCell:
    """Give a unit cell itself, or the one that a meta-atom is short for."""
    return problem.cell() if isinstance(problem, MetaAtom) else problem


def checked_permittivities(problem: AnyCell) -> Array:
    """Give the permittivities of all that a cell holds, in a flat array.

    Raises:
        InputError: A material, a file or an outline cannot be had, or the light would come through a metal.
    """
    below = _looked_up(problem.below, problem, "below")
    check_lets_light_in(below)
    permittivities: list[complex] = [below, _looked_up(problem.above, problem, "above")]
    if isinstance(problem, MetaAtom):
        return np.array([*permittivities, _looked_up(problem.material, problem, "material")])
    for number, layer in enumerate(problem.layers):
        permittivities.append(_looked_up(layer.fill, problem, "layers", number, "fill"))
        for index, shape in enumerate(layer.shapes):
            with _at("layers", number, "shapes", index):
                permittivities += _of_shape(shape, layer.thickness, problem)
    return np.array(permittivities)


def _of_shape(shape: Shape, thickness: float, cell: UnitCell) -> list[complex]:
    if isinstance(shape, Pixels):
        return list(np.unique(shape.permittivities() + 0j))
    for inset in {inset_at(shape, thickness, height_share) for height_share in (0, 1)}:
        outline_of(shape, cell.lattice_vectors(), inset)
    return [_looked_up(shape.material, cell, "material")]


def _looked_up(material: MaterialLike, problem: AnyCell, *keys: str | int) -> complex:
    with _at(*keys):
        return permittivity(material, problem.wavelength) + 0j  # adding zero keeps -0.0 off the branch cut


@contextmanager
def _at(*keys: str | int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.under(*keys) from None
