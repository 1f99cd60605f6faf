"""The field on a fine grid around a focus, by the Rayleigh–Sommerfeld sum over all pillars.

The sum is U(p) = Σₙ h(p − n) sₙ, for the sources s at the pillars n and the points p, both measured from the focus.
Taking every pillar for every point would need hours for a large lens. But with the phase factor φ = h / |h|,

    h(p − n) / φ(n)    varies slowly with n, as the wave that converges on the focus is divided out, and
    U(p) / φ(p − c)    varies slowly with p, as the wave that spreads from the lens's middle c is.

So both are interpolated by polynomials: a few dozen Chebyshev nodes a side stand for all the pillars, and as many for
all the points. The kernel is evaluated between the two sets of nodes alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography.point_response import rayleigh_sommerfeld

SPARE_NODES = 16  # beyond one for each radian that the phase turns by, from the middle of an interval to its end


class _ChebyshevAxis(NamedTuple):
    """The `nodes` along one axis, and the `matrix` that takes values at the nodes to the axis's places."""

    nodes: Tensor
    matrix: Tensor


def field_near(
    sources: Tensor, pillars: Sequence[Array], points: Sequence[Array], depth: float, wavenumber: complex
) -> Array:
    """Give the complex field over a grid of points in the focal plane.

    Args:
        sources: Each pillar's field times its area, over (y, x).
        pillars: The rising y and x of the pillars, in µm from the focus.
        points: Those of the points.
        depth: The distance from the pillars to the focal plane, in µm.
        wavenumber: That of the medium in between, in radians per µm.
    """
    counts = [
        math.ceil(wavenumber.real * np.ptp(along_lens) * np.ptp(along_window) / (4 * depth)) + SPARE_NODES
        for along_lens, along_window in zip(pillars, points, strict=True)
    ]
    lens_y, lens_x = (_chebyshev_axis(places, count, sources) for places, count in zip(pillars, counts, strict=True))
    window_y, window_x = (_chebyshev_axis(places, count, sources) for places, count in zip(points, counts, strict=True))

    def phase_factor(y: Tensor | Array, x: Tensor | Array) -> Tensor:
        y, x = (torch.as_tensor(offsets, device=sources.device) for offsets in (y, x))
        return rayleigh_sommerfeld(y[:, None], x, depth, wavenumber.real).sgn()

    node_sources = lens_y.matrix.T @ (sources * phase_factor(*pillars)) @ lens_x.matrix
    node_sources *= phase_factor(lens_y.nodes, lens_x.nodes).conj()

    across = window_x.nodes[:, None, None] - lens_x.nodes
    rows = [
        (rayleigh_sommerfeld(y - lens_y.nodes[:, None], across, depth, wavenumber) * node_sources).sum((1, 2))
        for y in window_y.nodes
    ]

    middle_y, middle_x = (float(places.mean()) for places in pillars)
    smooth = torch.stack(rows) * phase_factor(window_y.nodes - middle_y, window_x.nodes - middle_x).conj()
    field = window_y.matrix @ smooth @ window_x.matrix.T * phase_factor(points[0] - middle_y, points[1] - middle_x)
    return field.cpu().numpy().astype(complex)


def _chebyshev_axis(places: Array, count: int, like: Tensor) -> _ChebyshevAxis:
    """Choose `count` nodes among the places. If the places are no more than that, they are the nodes themselves."""
    if len(places) <= count:
        nodes = places
        matrix = np.eye(len(places))
    else:
        middle = (places[-1] + places[0]) / 2
        half = (places[-1] - places[0]) / 2
        roots = chebyshev.chebpts1(count)
        nodes = middle + half * roots
        at_places = chebyshev.chebvander((places - middle) / half, count - 1)
        matrix = at_places @ np.linalg.inv(chebyshev.chebvander(roots, count - 1))
    return _ChebyshevAxis(
        torch.tensor(nodes, device=like.device), torch.tensor(matrix, dtype=like.dtype, device=like.device)
    )
