"""Piecewise polynomials along one axis of the grid, over a whole period.

::

        line 0        line 1        line 2        line 3               line 0 of the next cell
          ├─────────────┼──────┊──────┼─────────────┼──────────┊──────────┤
             stretch 0     stretch 1     stretch 2        the gap              ┊ is a mirror of the numbering

The component of E that crosses a line jumps there, so it is expanded in `broken` functions, which are Legendre
polynomials on one stretch each. The components that lie along a line are expanded in `continuous` functions, whose
derivatives are broken ones. These take up the light's phase from one cell to the next within the gap.

All are made even or odd about the mirrors. A cell that has the mirrors itself needs only one of the two kinds at a
time, on half a period. Otherwise the odd continuous functions and the even broken ones are multiplied by i. Then
f(−u) = ±f(u)* at any phase, so that the overlaps are real for a cell that a half turn keeps.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import legendre
from scipy.linalg import orth
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss

# Gauss points on a stretch beyond its number of functions. Crowding leaves a quotient to be integrated.
_SPARE_POINTS = 6
_SPARE_POINTS_IF_CROWDED = 14


class Parity(Enum):
    """Which continuous functions an axis has. Their derivatives have the other parity."""

    EVEN = auto()
    ODD = auto()
    BOTH = auto()  # and real, as along the normal
    PHASED = auto()


class AxisLayout(NamedTuple):
    """How the polynomials are laid along an axis.

    Attributes:
        counts: The number of broken functions on each stretch.
        crowding: On each, from 0 up to 1. The polynomials' variable t, from −1 to 1, stands for the place
            t + crowding × (t − t³) / 2. That draws the functions towards the lines, where they are 1 / (1 − crowding)
            times as steep.
        device: Where the tensors are to be.
    """

    counts: tuple[int, ...]
    crowding: tuple[float, ...]
    device: torch.device | None


class AxisPoints(NamedTuple):
    """Points along an axis. Their coordinate u rises by 1 across each stretch.

    Attributes:
        stretch: The one that each lies on.
        hats: The functions that are 1 on one line, 0 on the others and straight between, as [point, line]. The last
            line is the first of the next cell.
        hat_slopes: Their derivatives by u.
    """

    stretch: Tensor
    hats: Tensor
    hat_slopes: Tensor


@dataclass(frozen=True)
class AxisBasis:
    """The functions along one axis, at Gauss points. Those with a phase have a leading axis of members.

    Attributes:
        layout: How they are laid.
        parity: Which they are.
        is_halved: Whether the points lie only between the two mirrors.
        points: The Gauss points.
        weights: Theirs in an integral over u, through a whole period.
        continuous: The values of the continuous functions, as [point, function].
        broken: Those of the broken functions, likewise.
        derivative: From the coefficients of continuous functions to those of their derivative by u in broken ones.
        series: The Legendre coefficients of the continuous and the broken functions, as [stretch × degree, function].
    """

    layout: AxisLayout
    parity: Parity
    is_halved: bool
    points: AxisPoints
    weights: Tensor
    continuous: Tensor
    broken: Tensor
    derivative: Tensor
    series: tuple[Tensor, Tensor]

    @cached_property
    def by_stretch(self) -> tuple[Tensor, Tensor]:
        """The overlaps of the continuous and of the broken functions, as [..., stretch, function, function]."""
        with torch.inference_mode(False):  # these also serve later calls that need gradients
            stretches = torch.arange(len(self.layout.counts), device=self.layout.device)
            weights = (self.weights * (self.points.stretch == stretches[:, None]))[..., None]
            continuous, broken = (values[..., None, :, :] for values in (self.continuous, self.broken))
            return continuous.mH @ (weights * continuous), broken.mH @ (weights * broken)

    def values_at(self, stretch: Tensor, fraction: Tensor) -> tuple[Tensor, Tensor]:
        """Give the continuous and the broken functions at fractions of stretches, as [..., point, function]."""
        stretches = stretch.numpy(force=True)
        t, slope = _uncrowded(2 * fraction.numpy(force=True) - 1, np.take(self.layout.crowding, stretches))
        table = _legendre_table(self.layout.counts, stretches, t)
        continuous, broken = self.series
        return continuous.new_tensor(table) @ continuous, broken.new_tensor(table / slope[..., None]) @ broken

    def wave(self, phases: Tensor, *, is_broken: bool) -> Tensor:
        """Give exp(−i phases), or on half a period its part with the parity of the broken or continuous functions."""
        if self.is_halved:
            return phases.cos() if is_broken == (self.parity is Parity.ODD) else -1j * phases.sin()
        return torch.complex(phases.cos(), -phases.sin())


def points_at(stretch: Tensor, fraction: Tensor, stretches: int) -> AxisPoints:
    """Give the points that lie these fractions of the way across these stretches."""
    lines = torch.arange(stretches + 1, device=stretch.device)
    before = (lines == stretch[..., None]).double()
    slopes = (lines == stretch[..., None] + 1).double() - before
    return AxisPoints(stretch, before + fraction[..., None] * slopes, slopes)


@cache
def axis_basis(layout: AxisLayout, parity: Parity, *, is_halved: bool) -> AxisBasis:
    """Make a basis without a phase."""
    stretch, t, weights = _gauss_points(layout, is_halved)
    place, slope = _crowded(t, np.take(layout.crowding, stretch))
    table = _legendre_table(layout.counts, stretch, t)
    continuous, broken = (parts.sum(axis=0) for parts in _series(layout.counts, parity))

    def tensor(array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=layout.device)

    with torch.inference_mode(False):  # these also serve later calls that need gradients
        return AxisBasis(
            layout=layout,
            parity=parity,
            is_halved=is_halved,
            points=points_at(tensor(stretch), tensor((place + 1) / 2), len(layout.counts)),
            weights=tensor(weights * slope),
            continuous=tensor(table @ continuous),
            broken=tensor(table / slope[:, None] @ broken),
            derivative=tensor((broken.conj().T @ _differentiation(layout.counts) @ continuous).real),
            series=(tensor(continuous), tensor(broken)),
        )


def phased_basis(layout: AxisLayout, phase: Tensor) -> AxisBasis:
    """Make the basis whose functions gain this phase, in radians as [member], from one cell to the next."""
    basis = axis_basis(layout, Parity.PHASED, is_halved=False)
    by_power, table, crowded_table, differentiation = _phase_tables(layout)
    powers = (0.5j * phase[:, None] * torch.arange(3, device=layout.device)).exp()
    continuous, broken = (torch.tensordot(powers, parts, 1) for parts in by_power)
    return replace(
        basis,
        continuous=table @ continuous,
        broken=crowded_table @ broken,
        derivative=(broken.mH @ differentiation @ continuous).real,
        series=(continuous, broken),
    )


@cache
def _phase_tables(layout: AxisLayout) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
    """Give `_series`, the values of its terms in continuous and in broken functions, and their `_differentiation`."""
    stretch, t, _ = _gauss_points(layout, is_halved=False)
    table = _legendre_table(layout.counts, stretch, t)
    crowded_table = table / _crowded(t, np.take(layout.crowding, stretch))[1][:, None]

    def tensor(array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.complex128, device=layout.device)

    with torch.inference_mode(False):
        by_power = [tensor(parts) for parts in _series(layout.counts, Parity.PHASED)]
        return by_power, tensor(table), tensor(crowded_table), tensor(_differentiation(layout.counts))


def _gauss_points(layout: AxisLayout, is_halved: bool) -> tuple[Array, Array, Array]:
    """Give each point's stretch, its t and its weight. None lies on a mirror."""
    stretches = len(layout.counts)
    rules = []
    for stretch, count in enumerate(layout.counts):
        spare = _SPARE_POINTS_IF_CROWDED if layout.crowding[stretch] else _SPARE_POINTS
        is_cut = stretch in (stretches / 2 - 1, stretches - 1)
        points, weights = gauss(count + spare + count % 2 if is_cut else count + spare)
        rules.append([np.full(len(points), stretch), 2 * points - 1, weights])
    on_stretch, t, weights = map(np.concatenate, zip(*rules, strict=True))
    if not is_halved:
        return on_stretch, t, weights
    is_kept = abs(on_stretch + t / 2 - (3 * stretches / 4 - 1)) < stretches / 4
    return on_stretch[is_kept], t[is_kept], 2 * weights[is_kept]


def _crowded(t: Array, crowding: Array) -> tuple[Array, Array]:
    """Give the place from −1 to 1 that t stands for, and its derivative."""
    return t + crowding * (t - t**3) / 2, 1 + crowding * (1 - 3 * t**2) / 2


def _uncrowded(place: Array, crowding: Array) -> tuple[Array, Array]:
    """Give the t that stands for a place, by the trigonometric root of the cubic, and the place's derivative."""
    reach = 2 * np.sqrt((2 + crowding) / (3 * np.maximum(crowding, np.finfo(float).eps)))
    t = reach * np.sin(np.arcsin(6 * place / ((2 + crowding) * reach)) / 3)
    return t, _crowded(t, crowding)[1]


def _legendre_table(counts: tuple[int, ...], stretch: Array, t: Array) -> Array:
    """Give the orthonormal Legendre polynomials of all stretches at points, as [..., point, stretch × degree]."""
    norms = np.sqrt(2 * np.arange(max(counts) + 1) + 1)
    is_on = stretch[..., None] == np.arange(len(counts))
    table = is_on[..., None] * (legendre.legvander(t, max(counts)) * norms)[..., None, :]
    return np.reshape(table, (*t.shape, -1))


def _differentiation(counts: tuple[int, ...]) -> Array:
    """Give the matrix that differentiates a series by (t + 1) / 2."""
    norms = np.sqrt(2 * np.arange(max(counts) + 1) + 1)
    on_one = np.pad(legendre.legder(np.diag(2 * norms)), ((0, 1), (0, 0))) / norms[:, None]
    return np.kron(np.eye(len(counts)), on_one)


@cache
def _series(counts: tuple[int, ...], parity: Parity) -> tuple[Array, Array]:
    """Give the continuous and the broken functions, as [power of exp(i phase / 2), stretch × degree, function]."""
    continuous, broken = _hats_and_polynomials(counts)
    even, odd = _by_parity(continuous)
    even_broken, odd_broken = _by_parity(broken)
    if parity in (Parity.EVEN, Parity.ODD):
        return (even, odd_broken) if parity is Parity.EVEN else (odd, even_broken)
    factor = 1j if parity is Parity.PHASED else 1
    return np.dstack([even, factor * odd]), np.dstack([odd_broken, factor * even_broken])


def _hats_and_polynomials(counts: tuple[int, ...]) -> tuple[Array, Array]:
    """Give functions that span the continuous and the broken ones, as [power, stretch, degree, function].

    The continuous ones are the hats, and the differences of two polynomials that vanish at a stretch's ends.
    """
    continuous, broken = np.zeros((2, 3, len(counts), max(counts) + 1, sum(counts)))
    polynomials = np.diag(1 / np.sqrt(2 * np.arange(max(counts) + 1) + 1))  # those that are ±1 at the ends
    starts = np.cumsum([0, *counts])
    for stretch, count in enumerate(counts):
        is_gap = stretch == len(counts) - 1
        start = starts[stretch]
        continuous[0, stretch, :, start] = (polynomials[0] - polynomials[1]) / 2
        continuous[2 * is_gap, stretch, :, starts[stretch + 1] % sum(counts)] = (polynomials[0] + polynomials[1]) / 2
        for degree in range(2, count + 1):
            continuous[int(is_gap), stretch, :, start + degree - 1] = polynomials[degree] - polynomials[degree - 2]
        broken[int(is_gap), stretch, :count, start : start + count] = np.eye(count)
    return continuous, broken


def _by_parity(functions: Array) -> list[Array]:
    """Combine functions into even ones and odd ones, which are orthonormal where there is no phase.

    Without that, the products of two of them would lose half their digits.
    """
    _, stretches, degrees, count = functions.shape
    unphased = functions.sum(axis=0)
    mirrored = unphased[np.arange(stretches - 2, -2, -1)] * (-1) ** np.arange(degrees)[:, None]
    to_functions = np.linalg.pinv(unphased.reshape(-1, count))
    combined = [orth((unphased + sign * mirrored).reshape(-1, count), rcond=1e-10) for sign in (1, -1)]
    return [functions.reshape(3, -1, count) @ (to_functions @ part) for part in combined]
