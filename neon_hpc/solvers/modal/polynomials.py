"""Piecewise polynomials along one axis of a quarter cell, from its centre to its wall.

::

    centre        face          face         wall
      ┊─────────────┼─────────────┼─────────────┊
      ┊  stretch 0     stretch 1     stretch 2  ┊      ┊ is a mirror plane

The pillar's faces cut the axis into stretches. The component of E that crosses a face jumps there, so it is expanded
in `broken` functions, which are Legendre polynomials on one stretch each. The components that lie in a face are
expanded in their integrals, the `continuous` functions. Both ends of the axis are mirror planes, so the outer stretches
need only the even or only the odd polynomials.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.polynomial import Legendre
from scipy.linalg import null_space
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss


@dataclass(frozen=True)
class AxisBasis:
    """The functions along one axis, at the Gauss points of every stretch. Each stretch counts as 1 long.

    Attributes:
        stretches: How many there are. Each has equally many points.
        continuous: The values of the continuous functions, as [point, function]. They are orthonormal.
        broken: The values of the broken functions, likewise.
        derivative: From the coefficients of continuous functions to those of their derivative in broken ones.
        weights: The quadrature weight of each point.
        stretch: The stretch that each point lies on.
        fraction: How far along its stretch each point lies, from 0 to 1.
        slope: The derivative of that fraction by the polynomials' own variable, which is 1 without crowding.
    """

    stretches: int
    continuous: Tensor
    broken: Tensor
    derivative: Tensor
    weights: Tensor
    stretch: Tensor
    fraction: Tensor
    slope: Tensor


@cache
def axis_basis(counts: tuple[int, ...], is_even: bool, crowding: float, device: torch.device | None) -> AxisBasis:
    """Make the basis along an axis.

    Args:
        counts: The number of broken functions on each stretch.
        is_even: Whether the continuous functions are even about both mirror planes, or else odd.
        crowding: From 0 up to 1. The polynomials' variable t stands for the place t + crowding × (t − t³) / 2. That
            draws the functions towards the faces, where they are 1 / (1 − crowding) times as steep. The map is odd,
            so that it keeps the mirror symmetry.
        device: Where the tensors are to be.
    """
    points, weights = gauss(2 * max(counts) + (8 if crowding else 2))
    all_weights = np.tile(weights, len(counts))
    broken, integrals = _legendre_functions(counts, is_even, points)
    continuous, derivative = _continuous_functions(broken, integrals, is_even, all_weights)

    fractions = []
    slopes = []
    for start, end in _intervals(len(counts)):
        t = start + (end - start) * points
        crowded = t + crowding * (t - t**3) / 2
        fractions.append((crowded - start) / (end - start))
        slopes.append(1 + crowding * (1 - 3 * t**2) / 2)

    def tensor(array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=device)

    with torch.inference_mode(False):  # these also serve later calls that need gradients
        return AxisBasis(
            stretches=len(counts),
            continuous=tensor(continuous),
            broken=tensor(np.column_stack(broken)),
            derivative=tensor(derivative),
            weights=tensor(all_weights),
            stretch=tensor(np.repeat(np.arange(len(counts)), len(points))),
            fraction=tensor(np.ravel(fractions)),
            slope=tensor(np.ravel(slopes)),
        )


def _intervals(stretches: int) -> list[tuple[int, int]]:
    """Give the range of the polynomials' variable on each stretch. An outer one has half, with its mirror at 0."""
    return [(0, 1), *((-1, 1) for _ in range(stretches - 2)), (-1, 0)]


def _legendre_functions(counts: tuple[int, ...], is_even: bool, points: Array) -> tuple[list[Array], list[Array]]:
    """Give the values of each broken function at all points, and those of its integral from the centre."""
    broken = []
    integrals = []
    for stretch, (count, (start, end)) in enumerate(zip(counts, _intervals(len(counts)), strict=True)):
        t = start + (end - start) * points
        is_outer = end - start == 1
        degrees = range(int(is_even), 2 * count, 2) if is_outer else range(count)
        for degree in degrees:
            polynomial = Legendre.basis(degree) * math.sqrt(2 * degree + 1)
            integral = polynomial.integ(lbnd=start) / (end - start)
            values, integral_values = np.zeros((2, len(counts), len(points)))
            values[stretch] = polynomial(t)
            integral_values[stretch] = integral(t)
            integral_values[stretch + 1 :] = integral(end)
            broken.append(values.ravel())
            integrals.append(integral_values.ravel())
    return broken, integrals


def _continuous_functions(
    broken: list[Array], integrals: list[Array], is_even: bool, weights: Array
) -> tuple[Array, Array]:
    """Combine the integrals into orthonormal functions of the right symmetry, and give them with their `derivative`."""
    if is_even:  # the constant joins them
        derivative = np.eye(len(broken), len(broken) + 1, 1)
        continuous = np.column_stack([np.ones_like(weights), *integrals])
    else:  # only those sums that are back at zero on the wall
        derivative = null_space((np.array(broken) @ weights)[None])
        continuous = np.column_stack(integrals) @ derivative
    # Integrals are far from orthogonal, which would cost the products of two of them half their digits.
    mixing = np.linalg.inv(np.linalg.qr(continuous * np.sqrt(weights)[:, None], mode="r"))
    return continuous @ mixing, derivative @ mixing
