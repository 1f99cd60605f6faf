"""Piecewise polynomials along one axis of a quarter cell, from its centre to its wall.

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

from neon_hpc.solvers.quadrature import gauss


@dataclass(frozen=True)
class AxisBasis:
    """Functions as [point, function], at Gauss points of every stretch, each of which counts as 1 long."""

    continuous: Tensor
    broken: Tensor
    derivative: Tensor  # from the coefficients of continuous functions to those of broken ones
    weights: Tensor
    stretch: Tensor  # that each point lies on
    fraction: Tensor  # of the way along it
    slope: Tensor  # of that fraction, against the polynomials' own variable


@cache
def axis_basis(counts: tuple[int, ...], is_even: bool, crowding: float, device: torch.device | None) -> AxisBasis:
    """The basis with `counts` broken functions on its stretches, whose continuous ones are even or odd at both ends.

    With a `crowding` from 0 up to 1, the functions are drawn towards the faces, where they are 1 / (1 − crowding) times
    as steep.
    """
    points, weights = gauss(2 * max(counts) + (8 if crowding else 2))
    broken, integrals, fractions, slopes = [], [], [], []
    for stretch, count in enumerate(counts):
        # An outer stretch is one half of the polynomials' interval, with the mirror plane at 0.
        start, end = (0, 1) if stretch == 0 else (-1, 0) if stretch == len(counts) - 1 else (-1, 1)
        places = start + (end - start) * points
        crowded = places + crowding * (places - places**3) / 2  # odd, so that it keeps the mirror symmetry
        fractions.append((crowded - start) / (end - start))
        slopes.append(1 + crowding * (1 - 3 * places**2) / 2)
        degrees = range(count) if end - start == 2 else range(int(is_even), 2 * count, 2)
        for degree in degrees:
            polynomial = Legendre.basis(degree) * math.sqrt(2 * degree + 1)
            integral = polynomial.integ(lbnd=start) / (end - start)
            values, integral_values = np.zeros((2, len(counts), len(points)))
            values[stretch] = polynomial(places)
            integral_values[stretch] = integral(places)
            integral_values[stretch + 1 :] = integral(end)
            broken.append(values.ravel())
            integrals.append(integral_values.ravel())
    all_weights = np.tile(weights, len(counts))
    if is_even:  # the constant joins them
        derivative = np.eye(len(broken), len(broken) + 1, 1)
        continuous = np.column_stack([np.ones_like(all_weights), *integrals])
    else:  # only those sums that are back at zero on the wall
        derivative = null_space((np.array(broken) @ all_weights)[None])
        continuous = np.column_stack(integrals) @ derivative
    # Integrals are far from orthogonal, which would cost the products of two of them half their digits.
    mixing = np.linalg.inv(np.linalg.qr(continuous * np.sqrt(all_weights)[:, None], mode="r"))
    continuous, derivative = continuous @ mixing, derivative @ mixing
    stretches = np.repeat(np.arange(len(counts)), len(points))
    arrays = (
        continuous,
        np.column_stack(broken),
        derivative,
        all_weights,
        stretches,
        np.ravel(fractions),
        np.ravel(slopes),
    )
    with torch.inference_mode(False):  # these also serve later calls that need gradients
        return AxisBasis(*(torch.tensor(np.ascontiguousarray(array), device=device) for array in arrays))
