"""An open array on a periodic grid: the Green function is cut off before it reaches the array's copies.

Only the branch points, where a wave grazes a half-space, carry light far. A smooth cut in distance is a convolution in
the wavenumber with a sinc under a Gaussian, which rounds those points off and leaves all else as it is.
"""

import itertools
import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.quadrature import gauss

# In units of λ / 2π, the width of the cut, and the distance over which it falls from nearly 1 to nearly 0.
_SOFTNESS = math.tau
FADING = 5 * _SOFTNESS
# Pillars that are farther apart than this exchange light through the pillars between them, and not by skimming alone.
LONGEST_REACH = 12 * math.tau
# How far from a branch point, in the wavenumber, the cut has an effect.
BLUR = 3.5 / _SOFTNESS
_TAIL = 6 / _SOFTNESS


def smoothing(wavenumbers: Array, indices: Array, reach: float) -> tuple[Array, Array]:
    """Give the rule that cuts a function of the wavenumber off beyond `reach`.

    Args:
        wavenumbers: Where the result is wanted. The first is that of the incident wave, and is left as it is.
        indices: Those of the half-spaces, at which the function has branch points.
        reach: The distance up to which nothing is to change.

    Returns:
        The nodes at which to take the function, which may be negative, and their weights as [wavenumber, node].
    """
    middle = reach + FADING / 2
    ends = np.unique([-_TAIL, *indices, *-indices[indices < _TAIL], max(*wavenumbers, *indices) + _TAIL])
    nodes, steps = [], []
    for low, high in itertools.pairwise(ends):
        places, weights = gauss(16 + math.ceil(0.8 * (middle + FADING) * (high - low)))
        # Crowding the nodes like a cosine takes the square roots out of both ends.
        nodes.append(low + (high - low) * (1 - np.cos(np.pi * places)) / 2)
        steps.append((high - low) * np.pi / 2 * np.sin(np.pi * places) * weights)
    offsets = wavenumbers[:, None] - np.concatenate(nodes)
    kernel = middle / np.pi * np.sinc(middle / np.pi * offsets) * np.exp(-((_SOFTNESS * offsets) ** 2) / 2)
    rule = np.pad(kernel * np.concatenate(steps), [(0, 0), (1, 0)])
    rule[0] = np.arange(rule.shape[1]) == 0
    return np.concatenate([wavenumbers[:1], *nodes]), rule
