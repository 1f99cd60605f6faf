"""A smooth field of the normals of a layer's walls, which says where E lies along a wall and where it crosses one.

Every wall adds n nᵀ along its length, times its contrast. Blurred, that tensor is everywhere dominated by the nearest
wall. Its traceless part, over its own size, is (cos 2θ, sin 2θ) for the angle θ of that wall's normal. The doubled
angle needs no sign for the normal, and the field has just the symmetries of the walls. Where two walls compete, as in
the middle of a pillar, the field passes smoothly through zero.
"""

import math

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from neon_hpc.arrays import Array

# The walls' tensor is needed for the orders within so many times the radius of the basis.
REACH = 3.0
# The blur falls as exp(−|G| / (_SHARPNESS × radius)). Its long tail lets the nearest wall decide, however far it is.
_SHARPNESS = 1.0
# The blur also falls as a Gaussian of this width, so that it is small where the orders end.
_TAPER = 1.5
# The field is short of unit length where the tensor's traceless part is less than this share of its trace.
_SOFTNESS = 0.1
_NO_WALL = 1e-30


def normal_field(walls: Tensor, counts: Array, distances: Tensor, wanted: Array) -> Tensor:
    """Give the Fourier coefficients of cos 2θ and sin 2θ, as [member, 2, wanted order].

    Args:
        walls: The coefficients of the entries xx, xy and yy of the walls' tensor, as [member, entry, order].
        counts: Those orders, as [order, 2].
        distances: Their distances from (0, 0) over the radius of the basis, as [member, order].
        wanted: The orders to give.
    """
    lengths = [next_fast_len(2 * int(most) + 1, real=True) for most in abs(counts).max(axis=0)]

    def on_grid(orders: Array) -> Tensor:
        return torch.as_tensor(np.ravel_multi_index(tuple(orders.T), lengths, mode="wrap"), device=walls.device)

    blurred = walls * (-distances / _SHARPNESS - (distances / _TAPER) ** 2).exp()[:, None]
    spectrum = walls.new_zeros(len(blurred), 3, math.prod(lengths)).index_copy(-1, on_grid(counts), blurred)
    xx, xy, yy = torch.fft.ifft2(spectrum.unflatten(-1, lengths), norm="forward").real.unbind(1)
    traceless = torch.stack([xx - yy, 2 * xy], dim=1)
    size = (traceless.square().sum(dim=1) + (_SOFTNESS * (xx + yy)) ** 2 + _NO_WALL).sqrt()
    field = traceless * (math.hypot(1, _SOFTNESS) / size)[:, None]
    return torch.fft.fft2(field, norm="forward").flatten(2)[..., on_grid(wanted)]
