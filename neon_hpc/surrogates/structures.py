"""A problem for many rows at once, in the form that the modal solver takes: rectangles of known permittivity."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.materials import Material, MaterialLike
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.surrogates.labels import Columns
from neon_hpc.text.template import Template

SLICES = 6  # of a curved or slanted shape


def batches(template: Template[Any], parameters: Columns, device: torch.device) -> Iterator[tuple[Array, Any]]:
    """Rows that share their text parameters, and their problem, whose wavelength has a value for each of them."""
    texts = [name for name, values in parameters.items() if values.dtype.kind == "U"]
    count = len(next(iter(parameters.values())))
    kinds = (
        np.unique([parameters[name] for name in texts], axis=1, return_inverse=True)[1].ravel()
        if texts
        else np.zeros(count)
    )
    for rows in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
        values = {
            name: str(own[rows[0]]) if name in texts else torch.tensor(own[rows], dtype=torch.float64)
            for name, own in parameters.items()
        }
        problem = template(values)
        wavelength = torch.as_tensor(problem.wavelength, dtype=torch.float64).expand(len(rows)).to(device)
        yield rows, _plain(replace(problem, wavelength=wavelength))


def _plain(problem: Helmholtz | MetaAtom) -> Helmholtz | MetaAtom:
    batch = ProblemBatch(problem)

    def fixed(material: MaterialLike) -> Any:
        return Material(epsilon=batch.permittivity(material))  # type: ignore[arg-type]

    media = {"below": fixed(problem.below), "above": fixed(problem.above)}
    if isinstance(problem, MetaAtom):
        return replace(problem, material=fixed(problem.material), **media)
    shapes: list[Any] = []
    for shape in problem.shapes:
        if isinstance(shape, Pixels):
            shapes.append(shape)
        else:
            material = fixed(shape.material)
            shapes += [Rectangle(x=x, y=y, material=material) for x, y in _slices(shape, batch)]
    return replace(problem, shapes=tuple(shapes), **media)


def _slices(shape: Rectangle | Circle | Polygon, batch: ProblemBatch) -> Iterator[tuple[Any, Any]]:
    if isinstance(shape, Rectangle):
        yield shape.x and tuple(map(batch.real, shape.x)), tuple(map(batch.real, shape.y))
    elif isinstance(shape, Circle):
        x, y, radius = map(batch.real, (*shape.center, shape.radius))
        for low, high in itertools.pairwise(np.linspace(-1, 1, SLICES + 1).tolist()):
            area = np.diff([edge * np.sqrt(1 - edge**2) + np.arcsin(edge) for edge in (low, high)]).item()
            half = radius * area / (2 * (high - low))
            yield (x - half, x + half), (y + low * radius, y + high * radius)
    else:
        xs, ys = (torch.stack([batch.real(vertex[axis]) for vertex in shape.vertices]) for axis in (0, 1))
        faces = torch.lerp(ys.amin(0), ys.amax(0), batch.arange(SLICES + 1)[:, None] / SLICES)
        for bottom, top in itertools.pairwise(faces):
            above = ys - (bottom + top) / 2
            crosses = (above > 0) != (above.roll(1, 0) > 0)
            places = torch.lerp(xs, xs.roll(1, 0), above / (above - above.roll(1, 0)))
            places = places.where(crosses, xs.amax(0)).sort(0).values[: int(crosses.sum(0).max())]
            yield from ((tuple(pair), (bottom, top)) for pair in places.split(2))


def extent(problem: Helmholtz) -> tuple[Tensor, Tensor]:
    """The lowest and the highest face."""
    lowest, highest = ProblemBatch(problem).faces(problem)
    return lowest, highest


def permittivity_at(problem: Helmholtz, x: Tensor, y: Tensor) -> Tensor:
    """Of a problem from `batches`, at places that broadcast to (row, …, …)."""
    batch, (x, y) = ProblemBatch(problem), torch.broadcast_tensors(x, y)
    below, above = (batch.permittivity(side)[:, None, None] for side in (problem.below, problem.above))
    found = torch.where(y < 0, below, above)
    for shape in problem.shapes:
        assert isinstance(shape, Rectangle | Pixels)
        (bottom, top), across = (batch.real(face)[:, None, None] for face in shape.bounds()[1]), torch.zeros_like(x)
        if shape.x is not None:
            left, right, period = (batch.real(value)[:, None, None] for value in (*shape.x, problem.period))
            across = (x - left) % period / (right - left)
        up = (y - bottom) / (top - bottom)
        if isinstance(shape, Pixels):
            pixels = torch.tensor(shape.permittivities().copy(), device=x.device)
            own = pixels[
                tuple(
                    (share * side).long().clamp(0, side - 1)
                    for share, side in zip((up, across), pixels.shape, strict=True)
                )
            ]
        else:
            own = batch.permittivity(shape.material)[:, None, None]
        found = torch.where((up >= 0) & (up < 1) & (across < 1), own, found)
    return found
