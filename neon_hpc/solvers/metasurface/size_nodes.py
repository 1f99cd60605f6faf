"""The sizes at which a pillar's matrices are worked out, and the interpolation between them.

The matrices are smooth in the logarithms of the sizes, even where a pillar's answer resonates. So Chebyshev's points
along each side serve any number of pillars.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from neon_hpc.arrays import Array

_LEAST_SIZES = 3  # along each side
_SIZES_FOR_A_FACTOR_E = 2.5
_MOST_WORKED_OUT_ONE_BY_ONE = 16  # in a part of an array, since the nodes then serve its other parts too


class SizeNodes:
    """Nodes that span some half sides, which are over [pillar, side]."""

    def __init__(self, spanned: Array) -> None:
        self._spanned = spanned

    @property
    def half_sides(self) -> Array:
        """Those of the nodes, as [node, side]."""
        lengths, widths = (_Span(side).nodes for side in self._spanned.T)
        if self._are_all_even:
            return np.stack([lengths, lengths], axis=1)
        return np.array([(length, width) for length in lengths for width in widths])

    def are_more_than(self, distinct: Array) -> bool:
        """Say whether it is less work to take these different half sides one by one."""
        is_whole = len(distinct) == len(np.unique(self._spanned, axis=0))
        return len(distinct) <= len(self.half_sides) and (is_whole or len(distinct) <= _MOST_WORKED_OUT_ONE_BY_ONE)

    def weights(self, half_sides: Array) -> Array:
        """Give the weights that interpolate from the nodes, as [pillar, node]."""
        of_length, of_width = (_Span(self._spanned[:, side]).weights(half_sides[:, side]) for side in (0, 1))
        if self._are_all_even:
            return of_length
        return np.asarray(of_length[:, :, None] * of_width[:, None]).reshape(len(half_sides), -1)

    @property
    def _are_all_even(self) -> bool:
        return bool((self._spanned[:, 0] == self._spanned[:, 1]).all())


class _Span:
    """Chebyshev's points between the logarithms of the least and the greatest of some sizes."""

    def __init__(self, sizes: Array) -> None:
        low, high = np.log([sizes.min(), sizes.max()])
        self._middle, self._half = (high + low) / 2, max((high - low) / 2, 1e-9)
        count = 1 if high - low < 2e-9 else _LEAST_SIZES + math.ceil((high - low) * _SIZES_FOR_A_FACTOR_E)
        self._points = chebyshev.chebpts1(count)
        self.nodes: Array = np.exp(self._middle + self._half * self._points)

    def weights(self, sizes: Array) -> Array:
        degree = len(self._points) - 1
        at_sizes = chebyshev.chebvander((np.log(sizes) - self._middle) / self._half, degree)
        return np.asarray(at_sizes @ np.linalg.inv(chebyshev.chebvander(self._points, degree)))
