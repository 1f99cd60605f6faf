"""The field on a fine grid around a focus, by the Rayleigh–Sommerfeld sum over all pillars.

Summing every pillar for every point would take hours for a large lens. But once the wave that converges on the focus
is divided out, what a pillar sends to a point varies slowly with the pillar's place. So a few dozen Chebyshev nodes
a side stand for all the pillars, and likewise for all the points.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography.point_response import rayleigh_sommerfeld

SPARE_NODES = 16  # beyond one for each radian that the phase turns by, from the middle of an interval to its end


def field_near(
    sources: Tensor, pillars: Sequence[Array], points: Sequence[Array], depth: float, wavenumber: complex
) -> Array:
    """Give the field over the grid of `points`, from `sources` over the grid of `pillars`.

    A source is a pillar's field times its area. Each grid is its rising y and x, measured from the focus.
    """
    pillar_nodes, point_nodes, to_pillars, to_points = [], [], [], []
    for along_lens, along_window in zip(pillars, points, strict=True):
        radians = wavenumber.real * np.ptp(along_lens) * np.ptp(along_window) / (4 * depth)
        count = math.ceil(radians) + SPARE_NODES
        nodes, matrix = _interpolation(along_lens, count, sources)
        pillar_nodes.append(nodes)
        to_pillars.append(matrix)
        nodes, matrix = _interpolation(along_window, count, sources)
        point_nodes.append(nodes)
        to_points.append(matrix)

    def phase_factor(y: Tensor | Array, x: Tensor | Array) -> Tensor:
        y, x = (torch.as_tensor(offsets, device=sources.device) for offsets in (y, x))
        return rayleigh_sommerfeld(y[:, None], x, depth, wavenumber.real).sgn()

    gathered = to_pillars[0].T @ (sources * phase_factor(*pillars)) @ to_pillars[1]
    gathered *= phase_factor(*pillar_nodes).conj()
    across = point_nodes[1][:, None, None] - pillar_nodes[1]
    rows = [
        (rayleigh_sommerfeld(y - pillar_nodes[0][:, None], across, depth, wavenumber) * gathered).sum((1, 2))
        for y in point_nodes[0]
    ]
    # In the same way, the wave that spreads from the middle of the lens is divided out before interpolating.
    middle_y, middle_x = (float(places.mean()) for places in pillars)
    smooth = torch.stack(rows) * phase_factor(point_nodes[0] - middle_y, point_nodes[1] - middle_x).conj()
    field = to_points[0] @ smooth @ to_points[1].T * phase_factor(points[0] - middle_y, points[1] - middle_x)
    return field.cpu().numpy().astype(complex)


def _interpolation(places: Array, count: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Give `count` nodes among the places, and the matrix that takes values at the nodes to the places."""
    nodes, matrix = places, np.eye(min(len(places), count))
    if len(places) > count:
        middle, half = (places[-1] + places[0]) / 2, (places[-1] - places[0]) / 2
        roots = chebyshev.chebpts1(count)
        at_places = chebyshev.chebvander((places - middle) / half, count - 1)
        nodes = middle + half * roots
        matrix = at_places @ np.linalg.inv(chebyshev.chebvander(roots, count - 1))
    return torch.tensor(nodes, device=like.device), torch.tensor(matrix, dtype=like.dtype, device=like.device)
