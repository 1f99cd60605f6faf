"""The Fourier coefficients of a pixel map, and the edges that its staircases stand for."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError
from neon_hpc.problems.loops import Arithmetic, Numbers, Outline, neighbours, plain
from neon_hpc.solvers.modal.spectra.curves import Coat, components, cross
from neon_hpc.solvers.modal.spectra.waves import Orders, check_work, sparing

MAX_PIXELS = 2**23
_LEAST_PIXELS = 32  # along each axis: coarser pixels are divided, since their corners are meant as corners
_SMOOTHING = 1.2  # the standard deviation of the Gaussian, in pixels
_PADDING = 6  # pixels beyond a side that no copy continues
_MISFIT = 1e-5  # the share by which a frame may miss a lattice vector, and still be continued by its copy
_MOST_STEPS = 100  # of the lattice, within which a frame is compared with its copies
_BLOCK = 2**22


def logarithm(epsilon: Tensor) -> Tensor:
    """Give ln ε, with an imaginary part of +π for a lossless metal. Its differences measure contrast."""
    return torch.complex(epsilon.abs().log(), torch.atan2(epsilon.imag + 0.0, epsilon.real))


def seams(sides_in_steps: Array) -> Array:
    """Give the steps [..., 2] of the lattice to the copy that continues a map along each of its sides, or zeros."""
    steps = sides_in_steps.round()
    return np.where(abs(sides_in_steps - steps).max(axis=-1, keepdims=True) < _MISFIT, steps, 0)


class PixelMap:
    """A map in its cell.

    Args:
        epsilon: Over [member, row, column], or with one member for all.
        frame: The map's centre, and the vectors across its columns and its rows, each as x + iy over [member].
        lattice: The two lattice vectors, likewise.
        is_along_lattice: Whether each vector of the frame lies along that of the lattice, and does so for any change.

    Attributes:
        is_cut: Which pixels are left to the boundaries as small shapes, over [row, column].
        shows: Which of the others are visible, over [member, row, column], or None if all pixels are.
    """

    def __init__(
        self, epsilon: Tensor, frame: list[Tensor], lattice: tuple[Tensor, Tensor], *, is_along_lattice: bool
    ) -> None:
        for axis in (1, 2):
            if epsilon.shape[axis] < _LEAST_PIXELS:
                epsilon = epsilon.repeat_interleave(math.ceil(_LEAST_PIXELS / epsilon.shape[axis]), dim=axis)
        self.epsilon = epsilon
        self.rows, self.columns = epsilon.shape[1:]
        if self.rows * self.columns > MAX_PIXELS:
            raise GeometryError(
                f"A map in a unit cell may have {MAX_PIXELS:,} pixels; got {self.rows * self.columns:,}."
            )
        self._frame = frame
        self._lattice = lattice
        self._is_along_lattice = is_along_lattice
        self._check_clear_of_copies()
        self._sides_in_steps = np.stack(components(plain(torch.stack(frame[1:])), *map(plain, lattice)), axis=-1)
        # Whether a copy continues the map past its last column, and past its last row.
        self.wraps = [bool(seam[0].any() and (seam == seam[0]).all()) for seam in seams(self._sides_in_steps)]
        self.is_cut = np.zeros((self.rows, self.columns), bool)
        self.shows: Array | None = None

    @property
    def fills_cell(self) -> bool:
        """Whether the map and its copies cover the plane."""
        return all(self.wraps) and round(abs(np.linalg.det(self._sides_in_steps[:, 0]))) == 1

    @property
    def pitch(self) -> float:
        """The least distance in µm between the opposite sides of a pixel."""
        _, across, up = map(plain, self._frame)
        return float((abs(cross(across, up)) / np.maximum(abs(across) * self.rows, abs(up) * self.columns)).min())

    def is_continued_by(self, steps: Array) -> Array:
        """Say whether the copy at each of the steps [copy, 2] is the map itself, or continues it."""
        along = [side[0].round() for side, wraps in zip(self._sides_in_steps, self.wraps, strict=True) if wraps]
        shifts = np.array([np.zeros(2), *along, *(-seam for seam in along)])
        return np.asarray((steps[:, None] == shifts).all(axis=2).any(axis=1))

    def pixels_at(self, member: Array, points: Array, steps: Array) -> tuple[Array, Array]:
        """Give the row and the column nearest to each point of a member, in the copy at these steps of the lattice."""
        center, across, up, first, second = (plain(vector)[member] for vector in (*self._frame, *self._lattice))
        x, y = components(points - center - steps[:, 0] * first - steps[:, 1] * second, across, up)
        row = np.floor((y + 0.5) * self.rows).clip(0, self.rows - 1)
        column = np.floor((x + 0.5) * self.columns).clip(0, self.columns - 1)
        return row.astype(int), column.astype(int)

    def copies_at(self, member: Array, points: Array) -> Array:
        """Give the steps of the lattice to the copy that each point of a member lies in, if the map fills the cell."""
        center, across, up = (plain(vector)[member] for vector in self._frame)
        frames = np.stack(components(points - center, across, up), axis=1).round()
        return np.asarray(frames @ self._sides_in_steps[:, 0].round())

    def centers_of(self, row: Array, column: Array) -> Array:
        """Give the centres of these pixels as [member, pixel]."""
        center, across, up = (plain(vector)[:, None] for vector in self._frame)
        return np.asarray(
            center + across * ((column + 0.5) / self.columns - 0.5) + up * ((row + 0.5) / self.rows - 0.5)
        )

    def cut(self, row: Array, column: Array) -> None:
        """Leave these pixels and their neighbours to the boundaries, and those on the sides that no copy continues."""
        for down, right in np.ndindex(3, 3):
            self.is_cut[(row + down - 1).clip(0, self.rows - 1), (column + right - 1).clip(0, self.columns - 1)] = True
        self.is_cut[:, [0, -1]] |= not self.wraps[0]
        self.is_cut[[0, -1]] |= not self.wraps[1]

    def coats(self, frame: list[Numbers], material: int, arithmetic: Arithmetic[Numbers]) -> Iterator[Coat[Numbers]]:
        """Yield the cut pixels in up to four coats. Their materials count up from `material`, row by row."""
        row, column = np.nonzero(self.is_cut)
        center, across, up = (vector[:, None] for vector in frame)
        for parity in range(4):
            chosen = np.flatnonzero(2 * (row % 2) + column % 2 == parity)
            x = arithmetic.real((column[chosen, None] + [0, 1, 1, 0]).ravel() / self.columns - 0.5)
            y = arithmetic.real((row[chosen, None] + [0, 0, 1, 1]).ravel() / self.rows - 0.5)
            mirrored_y = arithmetic.real((row[chosen, None] + [1, 1, 0, 0]).ravel() / self.rows - 0.5)
            corners = center + across * x + up * arithmetic.where(cross(across, up) > 0, y, mirrored_y)
            sides = corners[:, neighbours([4] * len(chosen), 1)] - corners
            outline = Outline(
                corners, 0 * corners, 0 * corners, 0 * corners.real, sides / abs(sides), (4,) * len(chosen)
            )
            if len(chosen):
                yield Coat(outline, material + chosen, has_arcs=False)

    @cached_property
    def edge_density(self) -> Tensor:
        """The xx, xy and yy of the edge tensor in each pixel, as [member, 3, row, column].

        It is Re ∇g ∇g* for the smoothed g = ln ε, times 2√π σ, so that a step sums to |Δ ln ε|².
        """
        is_real = not self.epsilon.requires_grad and bool(((self.epsilon.imag == 0) & (self.epsilon.real > 0)).all())
        parts = self.epsilon.real.log()[None] if is_real else torch.view_as_real(logarithm(self.epsilon)).movedim(-1, 0)
        by_column, by_row = self._slopes(parts)
        _, across, up = self._frame
        area = cross(across, up)
        to_column = (-1j * up * self.columns / area)[:, None, None]
        to_row = (1j * across * self.rows / area)[:, None, None]
        scale = (2 * math.sqrt(2 * math.pi) * _SMOOTHING / (to_column.abs() ** 2 + to_row.abs() ** 2).sqrt()).sqrt()
        x = by_column * (scale * to_column.real) + by_row * (scale * to_row.real)
        y = by_column * (scale * to_column.imag) + by_row * (scale * to_row.imag)
        return torch.stack([(x * x).sum(0), (x * y).sum(0), (y * y).sum(0)], dim=1)

    def _slopes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Give the change of the smoothed values from column to column, and from row to row."""
        device = values.device
        sides, ends = (0 if wraps else _PADDING for wraps in self.wraps)
        if sides or ends:
            values = torch.nn.functional.pad(values, (sides, sides, ends, ends), mode="replicate")
        rows, columns = values.shape[-2:]
        across = 2 * math.pi * torch.fft.rfftfreq(columns, dtype=torch.float64, device=device)
        up = 2 * math.pi * torch.fft.fftfreq(rows, dtype=torch.float64, device=device)[:, None]
        smoothed = torch.fft.rfft2(values) * torch.exp(-(_SMOOTHING**2) / 2 * (across**2 + up**2))
        # A difference of fourth order, which unlike the exact derivative treats both directions of an axis alike.
        slopes = [
            torch.fft.irfft2(smoothed * (1j * (8 * k.sin() - (2 * k).sin()) / 6), (rows, columns)) for k in (across, up)
        ]
        by_column, by_row = (slope[..., ends : rows - ends, sides : columns - sides] for slope in slopes)
        return by_column, by_row

    def coefficients(self, values: Tensor, orders: Orders) -> Tensor:
        """Give those of real values [member, channel, row, column] on the visible pixels that are not cut."""
        if self.shows is not None:
            values = values * orders.tensor(self.shows)[:, None]
        along_first, along_second = components(torch.stack(self._frame), *self._lattice)
        if self._is_along_lattice:
            columns = _cells(along_first[0], along_first[1], orders.counting(self.columns))
            rows = _cells(along_second[0], along_second[2], orders.counting(self.rows))
            return orders.over_cells(values, columns, rows)
        share = (along_first[1] * along_second[2] - along_first[2] * along_second[1]).abs()
        values = values * (share / (self.rows * self.columns))[:, None, None, None]
        center, across, up = along_first[..., None] * orders.tensor(orders.m) + along_second[..., None] * orders.tensor(
            orders.n
        )
        factors = torch.sinc(across / self.columns) * torch.sinc(up / self.rows) * torch.exp(-2j * math.pi * center)
        return factors[:, None] * _sums_at_any_frequencies(values, across, up)

    def _check_clear_of_copies(self) -> None:
        _, across, up = map(plain, self._frame)
        first, second = map(plain, self._lattice)
        reach = np.abs(components(across, first, second)) + np.abs(components(up, first, second))
        most = int(min(reach.max(), _MOST_STEPS))
        m, n = np.mgrid[: most + 1, -most : most + 1].reshape(2, -1, 1)[:, most + 1 :]
        if (np.abs(components(m * first + n * second, across, up)).max(axis=0) < 1 - _MISFIT).any():
            raise GeometryError("A pixel map overlaps its copies in other cells. To fill the cell, leave out x and y.")


def _cells(center: Tensor, span: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Give the middles and the widths of a row of numbered pixels, each as [member, pixel]."""
    widths = (span / len(pixels))[:, None].expand(-1, len(pixels))
    return center[:, None] + widths * (pixels + 0.5 - len(pixels) / 2), widths


def _sums_at_any_frequencies(values: Tensor, across: Tensor, up: Tensor) -> Tensor:
    """Sum values [member, channel, row, column] with waves of so many turns [member, K] over the columns and rows."""
    values, x = _condensed(values, across)
    values, y = _condensed(values.mT, up)
    members, channels = values.shape[:2]
    check_work(2 * channels * len(x) * len(y) * across.shape[1])

    def block(values: Tensor, across: Tensor, up: Tensor) -> Tensor:
        phases = -2 * math.pi * y[:, None] * up[:, None, None]
        columns = torch.complex(values @ phases.cos(), values @ phases.sin())
        return (columns * torch.exp(-2j * math.pi * x[:, None] * across[:, None, None])).sum(dim=2)

    per_order = 2 * members * channels * max(len(x), len(y))
    compute = sparing(block, per_order * across.shape[1])
    blocks = zip(*(turns.split(max(1, _BLOCK // per_order), dim=1) for turns in (across, up)), strict=True)
    return torch.cat([compute(values, *turns) for turns in blocks], dim=2)


def _condensed(values: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
    """Move the values of the last axis onto fewer points, which give the same sums with waves of up to these turns.

    Those are Chebyshev's points, between which such a wave is a polynomial to the last digits. Give their places too.
    """
    pixels = values.shape[-1]
    places = (np.arange(pixels) + 0.5) / pixels - 0.5
    phase = math.pi * float(turns.detach().abs().max())
    count = math.ceil(phase + 11 * phase ** (1 / 3) + 6)
    if count < pixels:
        degrees = np.arange(count)
        angles = np.pi * (degrees + 0.5) / count
        terms = np.cos(np.outer(np.arccos(2 * places), degrees)) * np.where(degrees, 2, 1) / count
        values = values @ torch.as_tensor(terms @ np.cos(np.outer(degrees, angles)), device=values.device)
        places = np.cos(angles) / 2
    return values, torch.as_tensor(places, device=values.device)
