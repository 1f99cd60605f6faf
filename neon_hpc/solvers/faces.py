"""The lowest and the highest face of a structure, and the reference planes to which `r` and `t` are referred.

::

    ─ ─ ─ ─ ─ ─ ─ ─ ─ ─   upper reference plane
            ↑ after
    ────┬─────┬────────   highest face
        │     │
    ────┴─────┴────────   lowest face
            ↑ before
    ─ ─ ─ ─ ─ ─ ─ ─ ─ ─   lower reference plane

By default the planes lie on the faces. Nothing here imports torch, but the numbers may be batches in tensors.
"""

import cmath
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.shapes import Span
from neon_hpc.text.extremes import least, most

if TYPE_CHECKING:
    from torch import Tensor

Real = TypeVar("Real", float, "Tensor")
Complex = TypeVar("Complex", complex, "Tensor")

# The square of an index may miss its permittivity by a rounding.
_SAME_PERMITTIVITY = 1e-12


def structure_faces(heights: Sequence[Real], below: Complex, above: Complex) -> tuple[Real, Real]:
    """Give the heights of a 2D structure's lowest and highest face. y = 0 is a face too if the half-spaces differ.

    Args:
        heights: The bottom and the top of each shape, in µm.
        below: The lower half-space's permittivity, so that it does not matter how its material was spelt.
        above: The upper half-space's permittivity.
    """
    lowest = least(*heights)
    highest = most(*heights)
    differ = abs(below - above) > _SAME_PERMITTIVITY * abs(below)
    return lowest - differ * most(lowest, 0.0), highest - differ * least(highest, 0.0)


def phases_to_planes(
    wavenumbers: tuple[Complex, Complex], faces: tuple[Complex, Complex], planes: tuple[Complex, Complex]
) -> tuple[Complex, Complex]:
    """Give the phases that a wave gains `before` and `after` the structure, as drawn above.

    From the faces to the planes, t is multiplied by exp(i (before + after)), and r by exp(2i before).

    Args:
        wavenumbers: Along the normal, below and above the structure. With loss they are complex, and so are the phases.
        faces: The lower and the upper height at which the wave is known, in the inverse unit of the wavenumbers.
        planes: The lower and the upper height to which it is to be referred.
    """
    return wavenumbers[0] * (faces[0] - planes[0]), wavenumbers[1] * (planes[1] - faces[1])


def shifts_to_reference_planes(problem: MetaAtom, known_between: Span) -> tuple[complex, complex]:
    """Give the factors that refer a meta-atom's transmission and its reflection to its reference planes.

    Args:
        problem: A meta-atom of plain numbers.
        known_between: The heights in µm, one in each half-space, at which they have been taken.
    """
    k = 2 * math.pi / problem.wavelength
    # Adding zero keeps -0.0 off the branch cut.
    below, above = (
        cmath.sqrt(permittivity(medium, problem.wavelength) + 0j) for medium in (problem.below, problem.above)
    )
    planes = problem.reference_planes or (0, problem.height)
    before, after = phases_to_planes((below, above), known_between, planes)
    return cmath.exp(1j * k * (before + after)), cmath.exp(2j * k * before)
