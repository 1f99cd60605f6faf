r"""A cell as the image of a grid of unit squares in (u, v), each of which holds one material.

Points are complex numbers. Where the lines are straight the map is r = U(u) + V(v). U runs along the frame's axis e₁
from line to line, and then straight across the gap to the first line of the next cell. A curved outline makes its lines
bulge, and the bulge fades linearly towards the next line on either side::

             +---------+-----+
             |         |     |      A quarter of the grid for an ellipse.
             +--..__   |     |
             |      `-.+-----+
             | inside   \    |
             +----------+----+
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.problems.loops import Arithmetic
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.fitted.polynomials import AxisPoints
from neon_hpc.solvers.patches.figures import FigureReader
from neon_hpc.solvers.patches.frame import frame_of
from neon_hpc.solvers.patches.grid import Grid, shapes_of
from neon_hpc.solvers.patches.nudging import unnudged

_HALF_ROOT = math.sqrt(0.5)


class AxisMap(NamedTuple):
    """One axis of the map. All have the leading axes [view, member].

    Attributes:
        direction: The frame's axis.
        period: The lattice vector.
        places: The lines' coordinates along that axis, with a last axis of lines.
        radii: The radius of each line's arcs, or 0 if it is straight. None if all are.
    """

    direction: Tensor
    period: Tensor
    places: Tensor
    radii: Tensor | None

    def corners(self) -> Tensor:
        """Give U at each line, and at the first of the next cell."""
        corners = self.direction[..., None] * self.places
        return torch.cat([corners, corners[..., :1] + self.period[..., None]], dim=-1)


class MapValues(NamedTuple):
    """The place r and its derivatives by u and v, at some points."""

    r: Tensor
    r_u: Tensor
    r_v: Tensor


class Viewpoint(NamedTuple):
    """The coordinates that maps are given in: from the grid's origin, with x along the axis u.

    In a second view, u and v have swapped their names, so that it shows a mirror image.

    Attributes:
        origin: As [member].
        turns: The direction of each view's x, as [view, member].
    """

    origin: Tensor
    turns: Tensor

    def seen(self, vectors: Tensor) -> Tensor:
        """Give vectors of the plane, as [member, vector], in each view."""
        return _mirrored_in_second(vectors * self.turns[..., None].conj())

    def in_plane(self, vectors: Tensor) -> Tensor:
        """Undo `seen` for vectors as [view, member, vector]."""
        return _mirrored_in_second(vectors) * self.turns[..., None]


@dataclass(frozen=True)
class CellMap:
    """The map from (u, v) to the plane, in µm."""

    u: AxisMap
    v: AxisMap

    def area(self) -> Tensor:
        """Give the cell's, as [view, member]."""
        return (self.u.period.conj() * self.v.period).imag

    def on_grid(self, along_u: AxisPoints, along_v: AxisPoints) -> MapValues:
        """Evaluate the map as [view, member, point along u, point along v]."""
        return self.at(AxisPoints(*(part[:, None] for part in along_u)), AxisPoints(*(part[None] for part in along_v)))

    def at(self, along_u: AxisPoints, along_v: AxisPoints) -> MapValues:
        """Evaluate the map at points whose two axes broadcast. The values have the leading axes [view, member]."""
        x, x_u = _between_lines(self.u.corners(), along_u)
        y, y_v = _between_lines(self.v.corners(), along_v)
        if self.u.radii is None:
            return MapValues(x + y, x_u, y_v)
        first, first_u, first_v = _bulge(self.u, self.v, along_u, along_v)
        second, second_v, second_u = _bulge(self.v, self.u, along_v, along_u)
        return MapValues(x + y + first + second, x_u + first_u + second_u, y_v + first_v + second_v)


def map_of(cell: UnitCell, batch: ProblemBatch, grid: Grid, views: int, maps: int) -> tuple[CellMap, Viewpoint]:
    """Give a grid's map in so many views as there are `maps`, and the viewpoint of as many `views`."""
    if grid.is_moving:
        points, places, rounding = _moving_numbers(batch.flattened(cell), grid, batch.device)
    else:
        points, places, rounding = _still_numbers(grid, batch.device)
    origin = points[0]
    directions = points[1:3]
    turns = directions.sgn()[:views]
    # The axis u of the second view is the axis v of the first, and the other way round.
    both = torch.stack([points[1:], points[[2, 1, 4, 3]]])[:maps] * turns[:maps, None].conj()
    direction_u, direction_v, period_u, period_v = _mirrored_in_second(both).unbind(1)
    places_u, places_v = (torch.stack([places[axis], places[1 - axis]][:maps]) for axis in (0, 1))

    def radii(places: Tensor) -> Tensor | None:
        if not grid.figures.rounding.any():
            return None
        if grid.figures.is_elliptic:
            return rounding[:, None] * places.abs() / _HALF_ROOT
        return torch.nn.functional.pad(rounding[:, None], (places.shape[-1] - 1, 0))

    cell_map = CellMap(
        AxisMap(direction_u, period_u, places_u, radii(places_u)),
        AxisMap(direction_v, period_v, places_v, radii(places_v)),
    )
    return cell_map, Viewpoint(origin, turns)


def _still_numbers(grid: Grid, device: torch.device | None) -> tuple[Tensor, list[Tensor], Tensor]:
    """Give the grid's origin, axes and lattice vectors as [5, member], the lines' places, and the rounding."""
    axis_u, axis_v, period_u, period_v = map(unnudged, (*grid.frame.axes, *grid.frame.vectors))
    origin = unnudged(grid.figures.origin) + grid.lines[0].origin * axis_u + grid.lines[1].origin * axis_v
    points = np.array(np.broadcast_arrays(origin, axis_u, axis_v, period_u, period_v))
    places = [torch.as_tensor(lines.places, device=device) for lines in grid.lines]
    return torch.as_tensor(points, device=device), places, torch.as_tensor(grid.figures.rounding[0], device=device)


def _moving_numbers(cell: UnitCell, grid: Grid, device: torch.device | None) -> tuple[Tensor, list[Tensor], Tensor]:
    """Give what `_still_numbers` gives, with its gradients."""

    def real(value: object) -> Tensor:
        return torch.as_tensor(value, dtype=torch.float64, device=device)

    arithmetic = Arithmetic(torch, real, torch.broadcast_tensors)
    reader = FigureReader(arithmetic, cell.lattice_vectors())
    figures = reader.figures(shapes_of(cell), grid.may_grow)
    frame = frame_of(figures, reader.vectors, grid.steps, arithmetic)
    members = len(grid.lines[0].origin)
    origin = figures.origin
    places = []
    for lines, axis, span, part in zip(grid.lines, frame.axes, frame.spans, (torch.real, torch.imag), strict=True):
        causes = part(torch.cat([figures.corners.expand(members, -1), span.expand(members)[:, None]], dim=1))
        shifts = (real(lines.motion) * (causes - causes.detach())[:, None]).sum(dim=-1)
        origin = origin + (real(lines.origin) + shifts[:, 0]) * axis
        places.append(real(lines.places) + shifts[:, 1:])
    points = torch.stack(torch.broadcast_tensors(origin, *frame.axes, *frame.vectors))
    return points, places, figures.rounding.expand(members)


def _mirrored_in_second(by_view: Tensor) -> Tensor:
    return by_view if len(by_view) == 1 else torch.stack([by_view[0], by_view[1].conj()])


def _between_lines(on_lines: Tensor, points: AxisPoints) -> tuple[Tensor, Tensor]:
    """Join values as [view, member, line] by straight lines, and give them and their slopes at points."""
    on_lines = on_lines[:, :, None, None]
    return (on_lines * points.hats).sum(dim=-1), (on_lines * points.hat_slopes).sum(dim=-1)


def _bulge(axis: AxisMap, other: AxisMap, along: AxisPoints, across: AxisPoints) -> tuple[Tensor, Tensor, Tensor]:
    """Give what the bulges of one axis's lines add to r, and its derivatives along that axis and across it.

    A line is curved between its crossings with the two lines of the same number. It leaves them at 45°, and follows an
    arc until it is level. Only the lines past the middle are listed here. The others are their mirror images.
    """
    assert axis.radii is not None
    half = axis.places.shape[-1] // 2
    height, height_slope = _between_lines(torch.cat([other.places, other.places[..., -1:]], dim=-1), across)
    radii = axis.radii[..., None, None, half:]
    past_crossing = height.abs()[..., None] - other.places[..., None, None, half:]
    is_between = (across.stretch[..., None] - half + 1).abs() <= torch.arange(half, device=radii.device)
    is_curved = is_between & (radii > 0)
    sine = torch.where(is_curved, past_crossing / torch.where(radii > 0, radii, 1) + _HALF_ROOT, _HALF_ROOT).clamp(0)
    cosine = (1 - sine**2).sqrt()
    bulges = radii * (cosine - _HALF_ROOT)
    slopes = -sine / cosine * is_curved * (height.sign() * height_slope)[..., None]

    def odd(hats: Tensor) -> Tensor:
        mirrored = torch.cat([hats[..., 1:half].flip(-1), hats[..., :1] + hats[..., -1:]], dim=-1)
        return hats[..., half:-1] - mirrored

    shares = odd(along.hats)
    direction = axis.direction[..., None, None]
    return (
        direction * (shares * bulges).sum(dim=-1),
        direction * (odd(along.hat_slopes) * bulges).sum(dim=-1),
        direction * (shares * slopes).sum(dim=-1),
    )
