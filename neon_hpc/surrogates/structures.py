"""A problem for many rows at once, in the form that the modal solver takes: rectangles of known permittivity."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, assert_never

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import Material, MaterialLike
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Circle, Ellipse, LayoutShape, Pixels, Point, Polygon, Rectangle, Shape
from neon_hpc.solvers.modal.batch import ProblemBatch, SomeProblem
from neon_hpc.solvers.modal.tiles import Tiles
from neon_hpc.surrogates.labels import Columns
from neon_hpc.text.template import Template

SLICES = 6  # of a curved or slanted shape

# The two ends of a rectangle along one axis, for each row.
_Ends = tuple[Tensor, ...]


def batches(template: Template[SomeProblem], parameters: Columns, device: torch.device) -> Iterator[tuple[Array, Any]]:
    """Turn rows of parameters into problems of tensors, one for each set of rows that share their text parameters.

    Args:
        template: A periodic problem with placeholders.
        parameters: The values of the placeholders for each row.
        device: Where the problems are to be solved.

    Yields:
        The numbers of some rows, and their problem. Its wavelength has a value for each of those rows, its materials
        are permittivities, and its circles and polygons have been cut into rectangles.
    """
    texts = [name for name, column in parameters.items() if column.dtype.kind == "U"]
    for rows in _rows_with_equal(texts, parameters):
        values: Values = {name: str(parameters[name][rows[0]]) for name in texts}
        for name in parameters.keys() - values.keys():
            values[name] = torch.tensor(parameters[name][rows], dtype=torch.float64, device=device)
        problem = template(values)
        wavelength = torch.as_tensor(problem.wavelength, dtype=torch.float64, device=device).expand(len(rows))
        yield rows, _as_rectangles(_with_tensors(problem, wavelength=wavelength))


def extent(problem: Helmholtz) -> tuple[Tensor, Tensor]:
    """Give the heights in µm of the lowest and the highest face of each row's structure."""
    return ProblemBatch(problem).faces(problem)


def permittivity_at(problem: Helmholtz, x: Tensor, y: Tensor) -> Tensor:
    """Give the permittivity of a periodic problem from `batches`, at places in µm that broadcast to [row, …, …]."""
    batch = ProblemBatch(problem)
    period = batch.real(problem.period)[:, None, None]
    below, above = (batch.permittivity(side)[:, None, None] for side in (problem.below, problem.above))
    canvas = torch.where(torch.broadcast_tensors(x, y)[1] < 0, below, above)
    for shape in problem.shapes:
        tiles = Tiles.of(shape, batch)
        canvas = tiles.painted(canvas, x, tiles.row_at(y), period)
    return canvas


def _rows_with_equal(names: list[str], parameters: Columns) -> list[Array]:
    """Sort the numbers of the rows into sets that agree in these parameters."""
    kinds: Array = np.zeros(len(next(iter(parameters.values()))))
    if names:
        kinds = np.unique([parameters[name] for name in names], axis=1, return_inverse=True)[1].ravel()
    return [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]


def _with_tensors(problem: SomeProblem, **fields: Any) -> SomeProblem:
    """Replace fields of a problem, where a tensor may stand for a number although the annotations do not say so."""
    return replace(problem, **fields)


def _as_rectangles(problem: SomeProblem) -> SomeProblem:
    batch = ProblemBatch(problem)
    media = {"below": _looked_up(problem.below, batch), "above": _looked_up(problem.above, batch)}
    if isinstance(problem, MetaAtom):
        return _with_tensors(problem, material=_looked_up(problem.material, batch), **media)
    assert isinstance(problem, Helmholtz)
    shapes = tuple(part for shape in problem.shapes for part in _rectangles(shape, batch))
    return _with_tensors(problem, shapes=shapes, **media)


def _looked_up(material: MaterialLike, batch: ProblemBatch) -> Material:
    return Material(epsilon=batch.permittivity(material))  # type: ignore[arg-type]


def _rectangles(shape: Shape, batch: ProblemBatch) -> list[Shape]:
    """Cut a shape into rectangles. A pixel map stays as it is."""
    _check_unturned_and_sharp(shape)
    slices: list[tuple[_Ends | None, _Ends]]
    match shape:
        case Pixels():
            return [shape]
        case Rectangle():
            assert shape.y is not None  # as a 2D problem has checked
            x = None if shape.x is None else tuple(map(batch.real, shape.x))
            slices = [(x, tuple(map(batch.real, shape.y)))]
        case Circle():
            slices = list(_ellipse_slices(shape.center, (shape.radius, shape.radius), batch))
        case Ellipse():
            slices = list(_ellipse_slices(shape.center, (shape.length / 2, shape.width / 2), batch))
        case LayoutShape():
            raise InputError("The physics inside a model takes no layout. The model A learns any problem.")
        case Polygon():
            slices = list(_polygon_slices(shape, batch))
        case _:
            assert_never(shape)
    material = _looked_up(shape.material, batch)
    return [Rectangle(x=x, y=y, material=material) for x, y in slices]  # type: ignore[arg-type]


def _check_unturned_and_sharp(shape: Shape) -> None:
    """A setting that depends on a parameter is a tensor, and is refused even in rows where it is zero."""
    for key in ("rotation", "corner_radius"):
        value = getattr(shape, key, 0)
        if isinstance(value, Tensor) or value:
            raise InputError(f"The physics inside a model takes no shape with a {key}. The model A learns any problem.")


def _ellipse_slices(center: Point, radii: Point, batch: ProblemBatch) -> Iterator[tuple[_Ends, _Ends]]:
    """Yield the ends along x and y of equally thick slices, each with the area of the ellipse's part at its height."""
    x, y, across, up = map(batch.real, (*center, *radii))

    def area_up_to(height: float) -> float:
        """Give the area of a unit circle between its middle and a height."""
        return height * np.sqrt(1 - height**2) + np.arcsin(height)

    for low, high in itertools.pairwise(np.linspace(-1, 1, SLICES + 1).tolist()):
        half_width = across * float(area_up_to(high) - area_up_to(low)) / (2 * (high - low))
        yield (x - half_width, x + half_width), (y + low * up, y + high * up)


def _polygon_slices(polygon: Polygon, batch: ProblemBatch) -> Iterator[tuple[_Ends, _Ends]]:
    """Yield the ends along x and y of equally thick slices, which are as wide as the polygon is halfway up each.

    A row whose outline is crossed less often than another's gets slices of no width.
    """
    xs, ys = (torch.stack([batch.real(vertex[axis]) for vertex in polygon.vertices]) for axis in (0, 1))
    faces = torch.lerp(ys.amin(0), ys.amax(0), batch.arange(SLICES + 1)[:, None] / SLICES)
    for bottom, top in itertools.pairwise(faces):
        rise = ys - (bottom + top) / 2  # of each vertex over the middle of the slice
        previous_rise = rise.roll(1, 0)
        side_crosses = (rise > 0) != (previous_rise > 0)
        crossings = torch.lerp(xs, xs.roll(1, 0), rise / (rise - previous_rise))
        most_crossings = int(side_crosses.sum(0).max())
        crossings = crossings.where(side_crosses, xs.amax(0)).sort(0).values[:most_crossings]
        for pair in crossings.split(2):
            yield tuple(pair), (bottom, top)
