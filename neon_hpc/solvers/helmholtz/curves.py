"""Ellipses, of which circles are the plainest, and where their arcs meet straight edges and each other.

A point is the complex number x + iy, and w is its place seen from an ellipse's centre. The map w → w − μ conj(w) turns
the ellipse into a circle. With the half-axes a and b, and the first at the angle θ, its squash μ and that circle's
radius are

    μ = exp(2iθ) (a − b) / (a + b),    radius = 2ab / (a + b).
"""

import cmath
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import Outline, neighbours

MAX_TURN = np.pi / 4  # of one edge of a mesh

# What an edge follows between its two ends: the shorter arc of an ellipse, or with no centre a straight line.
CURVE = np.dtype([("centre", complex), ("squash", complex)])
STRAIGHT = np.array((complex(np.nan, np.nan), 0), CURVE)

_ROUNDING = 1e-12


def unsquashed(vectors: Array | complex, squash: Array | complex) -> Array:
    """Give vectors as they are where an ellipse is a circle."""
    return np.asarray(vectors - squash * np.conj(vectors))


def normals(points: Array, curves: Array) -> Array:
    """Give vectors that point straight out of ellipses at points on them."""
    return unsquashed(unsquashed(points - curves["centre"], curves["squash"]), curves["squash"])


def point_on(start: Array, end: Array, curves: Array, fraction: Array | float) -> Array:
    """Give the point at a fraction of the way along edges: of the arc on a circle, and else of the chord."""
    centre = curves["centre"]
    with np.errstate(invalid="ignore", divide="ignore"):
        turn = np.angle((end - centre) / (start - centre))
        on_arc = centre + (start - centre) * np.exp(1j * turn * fraction)
        on_chord = start + (end - start) * fraction
        if curves["squash"].any():
            outwards = -1j * np.sign(turn) * (end - start)
            on_arc = np.where(curves["squash"] == 0, on_arc, _moved_onto(curves, start, on_chord, outwards))
    return np.where(np.isnan(centre), on_chord, on_arc)


def _moved_onto(curves: Array, on_curve: Array, inside: Array, direction: Array) -> Array:
    """Move points inside ellipses along a direction until they meet them, which takes a quadratic's larger root."""
    radius = abs(unsquashed(on_curve - curves["centre"], curves["squash"]))
    step = unsquashed(direction, curves["squash"])
    place = unsquashed(inside - curves["centre"], curves["squash"]) / step
    return np.asarray(inside + direction * (np.sqrt(((radius / abs(step)) ** 2 - place.imag**2).clip(0)) - place.real))


class EllipticalArc(NamedTuple):
    """An arc that runs anticlockwise. Its angles are those of its outward normal, in radians."""

    centre: complex
    squash: complex
    radius: float
    first_angle: float
    sweep: float

    @property
    def is_whole(self) -> bool:
        """Whether it is a whole ellipse."""
        return self.sweep == 2 * np.pi

    @property
    def curve(self) -> Array:
        """Its ellipse, as a `CURVE`."""
        return np.array((self.centre, self.squash), CURVE)

    @property
    def half_axes(self) -> tuple[float, float]:
        """The longer and the shorter, in µm."""
        return self.radius / (1 - abs(self.squash)), self.radius / (1 + abs(self.squash))

    def ends(self) -> Array:
        """Give its start and its end, of which a whole ellipse has none."""
        return self.at(self.first_angle + np.array([] if self.is_whole else [0, self.sweep]))

    def enclosing_disc(self) -> tuple[complex, float]:
        """Give the centre and the radius of a disc that holds it."""
        if self.squash or self.sweep > np.pi:
            return self.centre, self.half_axes[0]
        start, end = self.ends()
        return (start + end) / 2, abs(end - start) / 2

    def at(self, angles: Array) -> Array:
        """Give the points of its ellipse at which the normal has these angles."""
        on_circle = np.exp(1j * angles)
        if self.squash:
            on_circle = np.sign(unsquashed(on_circle, -self.squash))
        return self._from_unit_circle(on_circle)

    def _from_unit_circle(self, points: Array) -> Array:
        return self.centre + self.radius / (1 - abs(self.squash) ** 2) * unsquashed(points, -self.squash)

    def encloses(self, x: Array, y: Array) -> Array:
        """Tell which points lie inside its ellipse, and beyond its chord if it has one. `x` and `y` broadcast."""
        across = x - self.centre.real
        up = y - self.centre.imag
        squares = abs(unsquashed(across + 1j * up, self.squash)) ** 2 if self.squash else across**2 + up**2
        if self.is_whole:
            return np.asarray(squares < self.radius**2)
        start, end = self.ends()
        is_beyond_chord = (end - start).real * (y - start.imag) < (end - start).imag * (x - start.real)
        return np.asarray((squares < self.radius**2) & is_beyond_chord)

    def height_of(self, points: Array) -> Array:
        """Give how far points lie outside its ellipse, in µm. For an oval one this is exact only close to it."""
        seen = unsquashed(points - self.centre, self.squash)
        slope = abs(unsquashed(np.exp(1j * np.angle(seen)), self.squash))
        return np.asarray((abs(seen) - self.radius) / slope)

    def spans(self, points: Array, snap: float) -> Array:
        """Tell which of some points on its ellipse lie on the arc itself, or within `snap` of its ends."""
        if self.is_whole:
            return np.ones(len(points), bool)
        is_at_an_end = (abs(points[:, None] - self.ends()) < snap).any(axis=1)
        return np.asarray(is_at_an_end | (self._angles_from_start(points) <= self.sweep))

    def _angles_from_start(self, points: Array) -> Array:
        return (np.angle(normals(points, self.curve)) - self.first_angle) % (2 * np.pi)

    def points_along(self, required: Array, snap: float) -> Array:
        """Give points from its start to its end: the required ones, and more, so that no piece exceeds `MAX_TURN`."""
        if self.is_whole:
            angles = np.sort(np.angle(normals(required, self.curve))) if len(required) else np.array([self.first_angle])
            angles = np.append(angles, angles[0] + 2 * np.pi)
        else:
            between = required[(abs(required[:, None] - self.ends()) >= snap).all(axis=1)]
            angles = self.first_angle + np.r_[0, np.sort(self._angles_from_start(between)), self.sweep]
        counts = np.ceil(np.diff(angles) / MAX_TURN - 1e-6).clip(1)
        return self.at(np.interp(np.arange(counts.sum() + 1), np.r_[0, counts.cumsum()], angles))

    def meets_edges(self, start: Array, directions: Array, lengths: Array, snap: float) -> tuple[Array, Array]:
        """Give the number of the edge, and the distance from its start, of each place where it meets a straight edge.

        An edge within `snap` of a tangent touches it at one point.
        """
        # Each edge sees the ellipse along itself, and to its left. The middles of its parallel chords lie on a line.
        centre = (self.centre - start) * directions.conj()
        squash = self.squash * directions.conj() ** 2
        flatness = (1 - abs(self.squash) ** 2) / abs(1 - squash) ** 2
        reach = self.radius / (flatness * abs(1 - squash))
        middles = centre.real - 2 * centre.imag * squash.imag / abs(1 - squash) ** 2
        touches = abs(centre.imag) > reach - snap
        half_chords = np.where(touches, 0, flatness * np.sqrt((reach**2 - centre.imag**2).clip(0)))

        edges = np.repeat(np.flatnonzero(abs(centre.imag) < reach + snap), 2)
        distances = middles[edges] + half_chords[edges] * np.resize([-1, 1], len(edges))
        is_on_edge = (-snap < distances) & (distances < lengths[edges] + snap)
        is_on_both = is_on_edge & self.spans(start[edges] + distances * directions[edges], snap)
        return edges[is_on_both], distances[is_on_both]

    def meets_arc(self, other: "EllipticalArc", snap: float) -> Array:
        """Give the points that it shares with another arc. Of two arcs of one ellipse, those are their ends."""
        points = np.concatenate([self._meets_ellipse(other, snap), self.ends(), other.ends()])
        is_on_both = [(abs(arc.height_of(points)) < snap) & arc.spans(points, snap) for arc in (self, other)]
        return np.asarray(points[np.all(is_on_both, axis=0)])

    def _meets_ellipse(self, other: "EllipticalArc", snap: float) -> Array:
        """Give the points at which its ellipse crosses the other's, or comes within `snap` of touching it.

        Let z go round the unit circle. Where the other is a circle, this ellipse is c + a z + b / z, and the square of
        its distance from that circle's centre is a sum of powers of z from −2 to 2. Its extremes are the roots of a
        quartic. The curves touch only at extremes, and cross at most once between two of them.
        """
        from scipy.optimize import brentq

        def height(angle: Array | float) -> Array:
            return other.height_of(self._from_unit_circle(np.exp(1j * angle)))

        size = self.radius / (1 - abs(self.squash) ** 2)
        c = complex(unsquashed(self.centre - other.centre, other.squash))
        a = size * (1 - other.squash * self.squash.conjugate())
        b = size * _without_rounding(self.squash - other.squash)
        second = a * b.conjugate()
        first = a * c.conjugate() + c * b.conjugate()
        roots = np.roots([2 * second, first, 0, -first.conjugate(), -2 * second.conjugate()])
        extremes = np.sort(np.angle(roots[abs(abs(roots) - 1) < 1e-4]))
        touches = abs(height(extremes)) < snap
        if touches.all():  # the ellipses are one
            return np.zeros(0, complex)
        signs = np.where(touches, 0, np.sign(height(extremes)))
        following = np.append(extremes[1:], extremes[0] + 2 * np.pi)
        crosses = signs * np.roll(signs, -1) < 0
        crossings = [brentq(height, *ends, xtol=1e-15) for ends in np.stack([extremes, following], 1)[crosses]]
        return self._from_unit_circle(np.exp(1j * np.r_[extremes[touches], crossings]))


def _without_rounding(squash: complex) -> complex:
    return squash if abs(squash) > _ROUNDING else 0j


def arcs_of(outline: Outline[Array]) -> list[EllipticalArc]:
    """Give the arcs of a shape's outline, which leaves out its sharp corners."""
    is_curved = (outline.u != 0) & (outline.v != 0) & (outline.sweep > _ROUNDING)
    parts = (part[is_curved].tolist() for part in (outline.center, outline.u, outline.v, outline.sweep))
    return [_arc(*arguments) for arguments in zip(*parts, strict=True)]


def _arc(centre: complex, u: complex, v: complex, sweep: float) -> EllipticalArc:
    """Give the arc centre + u cos t + v sin t, for t from 0 to `sweep`."""
    start = u
    end = u * np.cos(sweep) + v * np.sin(sweep)
    if (u.conjugate() * v).imag < 0:
        start = end
        end = u
        v = -v
    squash = _without_rounding((u + 1j * v) / (u - 1j * v).conjugate())
    first, last = normals(np.array([start, end]), np.array((0, squash), CURVE))
    if sweep < 2 * np.pi:
        sweep = cmath.phase(last / first) % (2 * np.pi)
    return EllipticalArc(centre, squash, float(abs(unsquashed(u, squash))), cmath.phase(first), sweep)


def ends_of_arcs(outline: Outline[Array]) -> tuple[Array, Array]:
    """Give the start and the end of each arc of a shape's outline, both of which are a sharp corner itself."""
    ends = outline.center + outline.u * np.cos(outline.sweep) + outline.v * np.sin(outline.sweep)
    return outline.center + outline.u, ends


def straight_sides(outline: Outline[Array]) -> Array:
    """Give the start and the end of each straight side of a shape's outline, as [side, 2]."""
    starts, ends = ends_of_arcs(outline)
    sides = np.stack([ends, starts[neighbours(outline.counts, 1)]], axis=1)
    return np.asarray(sides[outline.sweep < 2 * np.pi])


def sharpened(outline: Outline[Array], is_chosen: Array) -> Outline[Array]:
    """Undo the rounding of some corners of a shape's outline."""
    is_chosen = is_chosen & (outline.sweep < np.pi)
    corners = outline.center + outline.u + outline.v * np.tan(outline.sweep / 2)
    u, v = np.where(is_chosen, 0, [outline.u, outline.v])
    return replace(outline, center=np.where(is_chosen, corners, outline.center), u=u, v=v)
