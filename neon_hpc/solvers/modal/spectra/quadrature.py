"""Gauss points on the visible boundaries of a layer, as many as integrate a plane wave to the last digits."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Generic, NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError
from neon_hpc.problems.loops import PLAIN, Arithmetic, Numbers, plain
from neon_hpc.solvers.modal.spectra.boundaries import Overlay, Pieces, nested_pieces
from neon_hpc.solvers.modal.spectra.curves import END, Coat, U, V, W, cross, traced
from neon_hpc.solvers.modal.spectra.torus import counted

MAX_CURVES = 200_000  # the lines and arcs of one member
MAX_POINTS = 2_000_000  # of one member

_RULES = np.array([2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64])
# n points integrate exp(iωt) from −1 to 1 with an error of about (eω / 4n)²ⁿ. These are the ω at which that is 1e-14.
_HIGHEST_PHASES = 4 * _RULES / np.e * 1e-14 ** (0.5 / _RULES)
_THINNEST_ELLIPSE = 1e-3  # the ratio of axes below which an ellipse gets no more points
# Below these sines of the angle between two curves, their crossing stays where the overlay has it.
_GRAZING_ARC = 1e-3
_GRAZING_LINES = 1e-7


class BoundaryPoints(NamedTuple, Generic[Numbers]):
    """Points over [member, point]. A member that needs fewer than others has points of no weight at its end.

    Attributes:
        piece: The piece that each lies on.
        place: x + iy in µm.
        velocity: The derivative of the place with respect to its curve's t.
        weight: Its share of t.
    """

    piece: Array
    place: Numbers
    velocity: Numbers
    weight: Numbers


class VisibleBoundaries(Generic[Numbers]):
    """The visible pieces of some coats' outlines, with their true ends.

    Args:
        coats: From the lowest up, one or more.
        first: The first lattice vector of each member.
        second: The second.
        arithmetic: The library of all these.
    """

    def __init__(
        self, coats: Sequence[Coat[Numbers]], first: Numbers, second: Numbers, arithmetic: Arithmetic[Numbers]
    ) -> None:
        self._curve_count = sum(int(coat.curve_counts().sum()) for coat in coats)
        if self._curve_count > MAX_CURVES:
            raise GeometryError(f"A layer may have {MAX_CURVES:,} sides and arcs; got {self._curve_count:,}.")
        self.coats: Sequence[Coat[Numbers]] = coats
        self.first: Numbers = first
        self.second: Numbers = second
        self.arithmetic: Arithmetic[Numbers] = arithmetic
        table = arithmetic.library.concatenate([coat.curves(arithmetic) for coat in coats], 1)
        self._all_curves: Numbers = table.reshape(-1, 5)
        nested = nested_pieces(coats, plain(table), plain(first), plain(second))
        self.is_nested = nested is not None
        self.pieces: Pieces = nested or self.overlay.pieces()
        self.member = self.pieces.curve // self._curve_count
        self._curves: Numbers = self._all_curves[self.pieces.curve]
        start, end = self._ends()
        self._start: Numbers = start
        self._span: Numbers = end - start
        curves = plain(self._curves)
        self._axes = abs(curves[:, U : V + 1])
        # Each piece is no longer than this, in µm.
        self.lengths = abs(plain(self._span)) * (self._axes.max(axis=1) + abs(curves[:, W]))

    @cached_property
    def overlay(self) -> Overlay:
        """The drawing that tells what lies where."""
        return Overlay(self.coats, plain(self.first), plain(self.second))

    def points(self, wavenumbers: Array) -> BoundaryPoints[Numbers]:
        """Give enough points for waves up to each member's wavenumber, in radians per µm."""
        piece, nodes, weights = _gauss_points(self._half_phases(wavenumbers[self.member]), len(self.first))
        counts = np.bincount(self.member[piece], minlength=len(self.first))
        numbers = np.arange(counts.max())
        is_used = numbers < counts[:, None]
        padded = (np.cumsum(counts) - counts)[:, None] + numbers * is_used
        piece = piece[padded]
        span = self._span[piece]
        t = self._start[piece] + span * self.arithmetic.real(nodes[padded])
        place, velocity = traced(self._curves[piece], t, self.arithmetic)
        return BoundaryPoints(piece, place, velocity, span * self.arithmetic.real(weights[padded] * is_used))

    def samples(self, chosen: Array, spacing: float) -> tuple[Array, Array]:
        """Give the piece and the place of points at most `spacing` µm apart, from end to end of the chosen pieces."""
        steps = np.ceil(self.lengths[chosen] / spacing).astype(int) + 1
        which, numbers = counted(steps + 1)
        piece = chosen[which]
        t = plain(self._start)[piece] + plain(self._span)[piece] * numbers / steps[which]
        return piece, traced(plain(self._curves)[piece], t, PLAIN)[0]

    def _half_phases(self, wavenumbers: Array) -> Array:
        """Give the phase by which the fastest part of an integrand turns along half of each piece."""
        radius = self._axes.max(axis=1)
        thinness = radius / np.maximum(self._axes.min(axis=1), _THINNEST_ELLIPSE * radius + 1e-300)
        # On an arc a wave has harmonics a little past its wavenumber times the radius, and so has an ellipse's normal.
        harmonics = 4 * np.cbrt(wavenumbers * radius) + 8 * np.sqrt(thinness)
        return np.asarray(wavenumbers * self.lengths + harmonics * abs(plain(self._span))) / 2

    def _ends(self) -> tuple[Numbers, Numbers]:
        """Give the t at which each piece starts and ends."""
        pieces = self.pieces
        end = self._curves[:, END].real
        if not len(pieces.crossings.t):
            return 0 * end, end
        t = self._crossing_parameters()
        start_is_cut, end_is_cut = (self.arithmetic.real(marks) >= 0 for marks in (pieces.start, pieces.end))
        where = self.arithmetic.where
        return where(start_is_cut, t[pieces.start], 0), where(end_is_cut, t[pieces.end], end)

    def _crossing_parameters(self) -> Numbers:
        """Move the overlay's crossings onto the true curves by Newton's method, which also gives their gradients."""
        arithmetic = self.arithmetic
        crossings = self.pieces.crossings
        member = crossings.curve // self._curve_count
        steps = arithmetic.real(crossings.steps)
        shift = steps[:, 0] * self.first[member] + steps[:, 1] * self.second[member]
        curves = self._all_curves[crossings.curve]
        others = self._all_curves[crossings.other]
        are_lines = plain(curves[:, W] * others[:, W]) != 0
        least_sine = arithmetic.real(np.where(are_lines, _GRAZING_LINES, _GRAZING_ARC))
        t = arithmetic.real(crossings.t)
        other_t = arithmetic.real(crossings.other_t)
        for _ in range(2):
            place, velocity = traced(curves, t, arithmetic)
            other_place, other_velocity = traced(others, other_t, arithmetic)
            area = cross(velocity, other_velocity)
            is_steep = abs(area) > least_sine * abs(velocity * other_velocity) + 1e-40
            gap = arithmetic.where(is_steep, other_place + shift - place, 0) / arithmetic.where(is_steep, area, 1)
            t = t + cross(gap, other_velocity)
            other_t = other_t + cross(gap, velocity)
        return t


def _gauss_points(half_phases: Array, members: int) -> tuple[Array, Array, Array]:
    """Give the piece, the place from 0 to 1 and the weight of each point. Long pieces are cut into equal panels."""
    panels = np.floor(half_phases / _HIGHEST_PHASES[-1]) + 1
    rules = np.searchsorted(_HIGHEST_PHASES, half_phases / panels)
    counts = panels * _RULES[rules]
    if counts.sum() > MAX_POINTS * members:
        raise GeometryError(
            f"The outlines of a layer are too long: they need over {MAX_POINTS:,} points at these orders."
        )
    piece, numbers = counted(counts.astype(int))
    panel, node = np.divmod(numbers, _RULES[rules][piece])
    nodes, weights = _rule_table()[:, (np.cumsum(_RULES) - _RULES)[rules][piece] + node]
    return piece, (panel + nodes) / panels[piece], weights / panels[piece]


@cache
def _rule_table() -> Array:
    """Give the nodes and then the weights of all rules, one rule after another, on the interval from 0 to 1."""
    nodes, weights = np.concatenate([np.polynomial.legendre.leggauss(count) for count in _RULES], axis=1)
    return np.array([(nodes + 1) / 2, weights / 2])
