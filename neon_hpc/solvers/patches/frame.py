"""The two lattice vectors along which the figures' frame is repeated.

The box around all figures has the sides l and w. With the lattice vectors a₁ and a₂ it leaves three more
parallelograms, and the four tile the plane as Pythagoras's two squares do::

            +--------+
            | a₂ − w |`-.__          They must not fold over, so the cross products of l and of a₁ − l
            +--------+ corner`+      with w and with a₂ − w must be positive. Of the pairs of vectors that
          w |  box   |`-.__   |      span the lattice, the one is taken whose patches are the least sheared.
            +--------+ a₁ − l`+
                l     `-.__   |
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.loops import Arithmetic, Numbers
from neon_hpc.solvers.patches.figures import Figures
from neon_hpc.solvers.patches.lines import THINNEST
from neon_hpc.solvers.patches.nudging import EQUAL

# The pairs that are tried, in steps along a reduced basis. Each is also tried after quarter turns, as (a₂, −a₁).
_PAIRS = np.array([[[1, 0], [0, 1]], [[1, 1], [0, 1]], [[1, -1], [0, 1]], [[1, 0], [1, 1]], [[1, 0], [-1, 1]]])
_QUARTER_TURN = np.array([[0, 1], [-1, 0]])
_CANDIDATES = np.stack([_PAIRS, _QUARTER_TURN @ _PAIRS, -_PAIRS, -_QUARTER_TURN @ _PAIRS], axis=1).reshape(-1, 2, 2)
# Symmetry makes pairs equally good. An earlier one is then preferred, so that a small change does not switch them.
_HANDICAPS = 1e-3 * np.repeat(np.arange(len(_PAIRS)), 4) + 1e-5 * np.tile(np.arange(4), len(_PAIRS))
_REDUCED = 0.51  # the longest shadow of one vector on the other, as a share of it
_ALONG_ARC = np.linspace(-math.pi / 4, math.pi / 4, 9)


@dataclass(frozen=True)
class Frame(Generic[Numbers]):
    """The figures' axes e₁ and e₂, and the lattice vectors a₁ and a₂ that go with them."""

    axes: tuple[Numbers, Numbers]
    vectors: tuple[Numbers, Numbers]

    @cached_property
    def spans(self) -> tuple[Numbers, Numbers]:
        """The lattice vectors as ξ + iη."""
        first, second = self.axes
        area = cross(first, second)
        along_u, along_v = ((cross(vector, second) + 1j * cross(first, vector)) / area for vector in self.vectors)
        return along_u, along_v


def cross(first: Numbers, second: Numbers) -> Numbers:
    """Give the cross product of two vectors in the plane."""
    return (first.conj() * second).imag


def frame_of(
    figures: Figures[Numbers], lattice: tuple[Numbers, Numbers], steps: Array, arithmetic: Arithmetic[Numbers]
) -> Frame[Numbers]:
    """Give the frame for the vectors that take so many `steps` along the lattice's, as [..., vector, step]."""
    counts = arithmetic.real(steps)
    along_u, along_v = (counts[..., axis, 0] * lattice[0] + counts[..., axis, 1] * lattice[1] for axis in (0, 1))
    frame = Frame(figures.axes, (along_u, along_v))
    if not figures.is_elliptic:
        return frame
    # A square may lie any way in a circle. Here it faces both neighbours equally well.
    first, second = frame.spans
    twist = first / abs(first) - 1j * second / abs(second)
    twist = twist / abs(twist)
    length, width = figures.axes
    return Frame((twist.real * length + twist.imag * width, twist.real * width - twist.imag * length), frame.vectors)


def is_aligned(frame: Frame[Array]) -> Array:
    """Say whether the lattice is rectangular, with the frame's axes along its vectors."""
    first, second = frame.spans
    skew = abs(first.imag) + abs(second.real) + abs((frame.axes[0].conj() * frame.axes[1]).real)
    return (skew < EQUAL) & (first.real > 0) & (second.imag > 0)


def best_steps(figures: Figures[Array], lattice: tuple[Array, Array], arithmetic: Arithmetic[Array]) -> Array:
    """Choose the lattice vectors of each member. The arguments have the leading axes [version, member]."""
    candidates = _CANDIDATES[:, None] @ _reduced_steps(lattice[0][0], lattice[1][0])
    frames = frame_of(figures, lattice, candidates[:, None], arithmetic)
    merits = np.where(is_aligned(frames), 2, squareness(figures, frames))[:, 0] - _HANDICAPS[:, None]
    return np.asarray(candidates[merits.argmax(axis=0), np.arange(merits.shape[1])])


def squareness(figures: Figures[Array], frame: Frame[Array]) -> Array:
    """Give the least sine of the angle at which the lines of the grid cross. It is negative if a patch folds over."""
    first, second = frame.spans
    thinnest = THINNEST * np.maximum(abs(first), abs(second))
    length, width = (np.ptp(part(figures.corners), axis=-1) for part in (np.real, np.imag))
    radius = figures.rounding * length / math.sqrt(2) if figures.is_elliptic else figures.rounding
    # A box of no size gets a line half-way to its neighbour.
    gap_u = first - np.where(length > 2 * thinnest, length, first.real / 2)
    gap_v = second - 1j * np.where(width > 2 * thinnest, width, second.imag / 2)

    angles = (radius > 0)[..., None] * _ALONG_ARC
    bulges = 2 * radius[..., None] * (np.cos(angles) - math.sqrt(0.5))
    sines = [cross(gap_u, gap_v) / (abs(gap_u * gap_v) + thinnest**2)]
    for gap in (gap_u, -1j * gap_v):
        narrowed = gap[..., None] - bulges
        across = (narrowed * np.exp(1j * angles)).real - 4 * thinnest[..., None]
        sines.append((across / (abs(narrowed) + thinnest[..., None])).min(axis=-1))
    return np.asarray(np.min(sines, axis=0))


def steps_turning_left(first: Array, second: Array) -> Array:
    """Give the steps to each member's own lattice vectors, with the second reversed if it lies right of the first."""
    steps = np.zeros((len(first), 2, 2))
    steps[:, 0, 0] = 1
    steps[:, 1, 1] = np.sign(cross(first, second))
    return steps


def _reduced_steps(first: Array, second: Array) -> Array:
    """Give the steps to two short vectors that span the lattice and turn left, by Gauss's method."""
    steps = steps_turning_left(first, second)
    given = np.stack([first, second], axis=-1)
    has_changed = True
    while has_changed:
        has_changed = False
        for one, other in ((1, 0), (0, 1)):
            vectors = (steps * given[:, None]).sum(axis=-1)
            shadow = (vectors[:, one] / vectors[:, other]).real
            excess = np.round(shadow) * (abs(shadow) > _REDUCED)
            steps[:, one] -= excess[:, None] * steps[:, other]
            has_changed |= bool(excess.any())
    return steps
