"""Where pairs of curves cross, in closed form. A crossing too many does no harm, so each test leans that way."""

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import PLAIN
from neon_hpc.solvers.modal.spectra.curves import CENTER, END, U, V, W, components, cross, traced

_PAST_THE_END = 1e-13  # in µm or radians
_OFF_THE_CIRCLE = 1e-6  # how far from 1 the modulus of a root exp(it) may be
_PARALLEL = 1e-14
_NEARLY_A_CIRCLE = 1e-7  # the share of the second harmonic below which the quartic is solved as a quadratic


def girth(curves: Array) -> Array:
    """Give the shorter half axis of each arc, and 0 for a line."""
    return np.asarray(np.minimum(abs(curves[:, U]), abs(curves[:, V])))


def intersections(curves: Array, others: Array) -> tuple[Array, Array, Array]:
    """Give the pair, and the t on each of its curves, of every crossing. No curve has more `girth` than its other."""
    is_line = curves[:, W] != 0
    is_other_line = others[:, W] != 0
    t = np.full((len(curves), 4), np.nan)
    other_t = t.copy()
    with np.errstate(divide="ignore", invalid="ignore"):
        lines = np.flatnonzero(is_other_line & (abs(cross(curves[:, W], others[:, W])) > _PARALLEL))
        gaps = others[lines, CENTER] - curves[lines, CENTER]
        t[lines, 0], other_t[lines, 0] = components(gaps, curves[lines, W], -others[lines, W])
        for chosen, solve in ((is_line & ~is_other_line, _line_on_circle), (~is_line, _arc_on_circle)):
            if chosen.any():
                seen = _seen_from(curves[chosen], others[chosen])
                roots = solve(seen)
                t[chosen, : roots.shape[1]] = roots
                other_t[chosen, : roots.shape[1]] = np.angle(traced(seen[:, None], roots, PLAIN)[0])
    pair, root = np.nonzero(_is_on(curves, t) & _is_on(others, other_t))
    return pair, t[pair, root], other_t[pair, root]


def _is_on(curves: Array, t: Array) -> Array:
    return np.asarray((t >= -_PAST_THE_END) & (t <= curves[:, END, None].real + _PAST_THE_END))


def _seen_from(curves: Array, arcs: Array) -> Array:
    """Give curves in the coordinates in which their arcs lie on the unit circle."""
    moved = curves[:, :END].copy()
    moved[:, CENTER] -= arcs[:, CENTER]
    x, y = components(moved, arcs[:, U, None], arcs[:, V, None])
    return np.asarray(x + 1j * y)


def _line_on_circle(lines: Array) -> Array:
    start = lines[:, CENTER, None]
    w = lines[:, W, None]
    nearest = -(start / w).real
    return np.asarray(nearest + np.array([-1, 1]) * np.sqrt(1 - abs(start + nearest * w) ** 2) / abs(w))


def _arc_on_circle(arcs: Array) -> Array:
    """Solve |center + u cos t + v sin t|² − 1 = constant + Re(first z + second z²) = 0, where z = exp(it)."""
    center, u, v = (arcs[:, column, None] for column in (CENTER, U, V))
    constant = abs(center) ** 2 + (abs(u) ** 2 + abs(v) ** 2) / 2 - 1
    first = 2 * ((center.conj() * u).real - 1j * (center.conj() * v).real)
    second = (abs(u) ** 2 - abs(v) ** 2) / 2 - 1j * (u.conj() * v).real
    z = np.full((len(arcs), 4), np.nan, complex)
    z[:, :2] = np.exp(1j * np.array([-1, 1]) * np.arccos(-constant / abs(first))) * first.conj() / abs(first)
    is_quartic = (abs(second) > _NEARLY_A_CIRCLE * (abs(first) + abs(constant)))[:, 0]
    companions = np.tile(np.eye(4, k=-1, dtype=complex), (is_quartic.sum(), 1, 1))
    companions[:, 0] = -(np.hstack([first, 2 * constant, first.conj(), second.conj()]) / second)[is_quartic]
    z[is_quartic] = np.linalg.eigvals(companions)
    t = np.where(abs(abs(z) - 1) < _OFF_THE_CIRCLE, np.angle(z), np.nan)
    for _ in range(2):  # Newton's method
        point, velocity = traced(arcs[:, None], t, PLAIN)
        step = (abs(point) ** 2 - 1) / (2 * (point.conj() * velocity).real)
        t = np.where(abs(step) < _OFF_THE_CIRCLE**0.5, t - step, t)
    return t
