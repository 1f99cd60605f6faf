"""Outlines as tables of curves, in NumPy or in torch. Points are x + iy, as in `neon_hpc.problems.loops`.

A curve is a row (center, u, v, w, end). It stands for center + u cos t + v sin t + w t, for t from 0 to `end`. An arc
has w = 0. A straight line has u = v = 0, and |w| = 1.
"""

from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import Arithmetic, Numbers, Outline, neighbours, plain

CENTER, U, V, W, END = range(5)

# An arc of no size gets this radius, which gives it normals, and so a derivative with respect to its radius.
_LEAST_RADIUS = 1e-60
_LONGEST_MITRE = 1e3  # as a multiple of the growth


@dataclass(frozen=True)
class Coat(Generic[Numbers]):
    """What is painted at one stroke: a shape, or some pixels of a map that do not touch each other.

    Attributes:
        outline: Its arrays run over [member, arc].
        materials: The number of each loop's material.
        has_arcs: Whether its arcs count, or are all sharp corners.
    """

    outline: Outline[Numbers]
    materials: Array
    has_arcs: bool

    @property
    def is_ellipse(self) -> bool:
        """Whether it is an ellipse or a circle."""
        return self.outline.counts == (1,)

    def curve_counts(self) -> Array:
        """Give the number of curves in each loop."""
        return np.array([4]) if self.is_ellipse else np.array(self.outline.counts) * (2 if self.has_arcs else 1)

    def curves(self, arithmetic: Arithmetic[Numbers]) -> Numbers:
        """Give its curves in turn, as [member, curve, 5]."""
        outline = self.outline
        library = arithmetic.library
        zero = arithmetic.real(0)
        if self.is_ellipse:
            return self._quarters(arithmetic)
        following = neighbours(outline.counts, 1)
        ends = outline.center
        starts = outline.center
        if self.has_arcs:
            ends = ends + outline.u * library.cos(outline.sweep) + outline.v * library.sin(outline.sweep)
            starts = starts + outline.u
        lengths = ((starts[:, following] - ends) * outline.direction.conj()).real
        lines = arithmetic.stacked(ends, zero, zero, outline.direction, lengths)
        if not self.has_arcs:
            return lines
        arriving = outline.direction[:, neighbours(outline.counts, -1)]
        least_v = _LEAST_RADIUS * arriving
        least_u = arithmetic.where((outline.direction * arriving.conj()).imag >= 0, -1j * least_v, 1j * least_v)
        arcs = arithmetic.stacked(outline.center, outline.u + least_u, outline.v + least_v, zero, outline.sweep)
        in_turn: Numbers = library.stack([arcs, lines], 2)
        return in_turn.reshape(len(lines), -1, 5)

    def _quarters(self, arithmetic: Arithmetic[Numbers]) -> Numbers:
        """Cut an ellipse at its axes, so that Gauss points share its symmetries and crowd at its sharp ends."""
        outline = self.outline
        u = outline.u - 1j * _LEAST_RADIUS * outline.direction
        v = outline.v + _LEAST_RADIUS * outline.direction
        axes = arithmetic.library.concatenate([u, v, -u, -v, u], 1)
        return arithmetic.stacked(outline.center, axes[:, :4], axes[:, 1:], arithmetic.real(0), outline.sweep / 4)

    def grown(self, growth: Array, least: Array) -> "Coat[Array]":
        """Give it in plain numbers, moved outwards by a tiny `growth`. An ellipse's half axes stay above `least`."""
        given = self.outline
        center, u, v, sweep, direction = map(plain, (given.center, given.u, given.v, given.sweep, given.direction))
        outline = Outline(center, u, v, sweep, direction, given.counts)
        if self.is_ellipse:
            u, v = (np.maximum(abs(axis) + growth, least) * outline.direction for axis in (outline.u, outline.v))
            return Coat(replace(outline, u=-1j * u, v=v), self.materials, self.has_arcs)
        arriving = outline.direction[:, neighbours(outline.counts, -1)]
        bends = np.angle(outline.direction * arriving.conj())
        mitres = arriving * (np.tan(bends / 2).clip(-_LONGEST_MITRE, _LONGEST_MITRE) - 1j)
        is_sharp = abs(outline.u) <= 2 * growth
        scale = np.where(is_sharp, 0, 1 + np.copysign(growth, bends) / np.maximum(abs(outline.u), growth))
        center = outline.center + np.where(is_sharp, growth * mitres, 0)
        outline = replace(outline, center=center, u=outline.u * scale, v=outline.v * scale)
        return Coat(outline, self.materials, self.has_arcs)


def traced(curves: Numbers, t: Numbers, arithmetic: Arithmetic[Numbers]) -> tuple[Numbers, Numbers]:
    """Give the point of each curve at its t, and the point's derivative with respect to t."""
    cos = arithmetic.library.cos(t)
    sin = arithmetic.library.sin(t)
    u, v, w = (curves[..., column] for column in (U, V, W))
    return curves[..., CENTER] + u * cos + v * sin + w * t, v * cos - u * sin + w


def cross(first: Numbers, second: Numbers) -> Numbers:
    """Give the cross product of vectors in the plane."""
    return (first.conj() * second).imag


def components(vector: Numbers, first: Numbers, second: Numbers) -> tuple[Numbers, Numbers]:
    """Give the a and b for which a vector is a first + b second."""
    area = cross(first, second)
    return cross(vector, second) / area, cross(first, vector) / area
