"""The cosine and the sine of a matrix, by a series and by doubling, with no eigenvectors."""

import math

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array

# The largest |βd| for which the series is summed. The first term that it leaves out is then below 1e-14.
SERIES_REACH = 2.5
# The series has 12 terms, in 3 blocks of 4.
_BLOCKS = 3
_BLOCK_TERMS = 4


def cos_and_sin(beta_squared: Tensor, distance: Tensor, independent_members: int = 1) -> tuple[Tensor, Tensor]:
    """Give cos(βd) and sin(βd)/β, both times one function G of β² that keeps them from overflowing.

    Both are power series in x = (βd)². These are summed for a slice that is thin enough, which is then doubled until
    it is d thick. For this way to the cosine of a matrix, see Sastre and others, Appl. Math. Comput. 312, 66, 2017.

    Args:
        beta_squared: The matrix β², as [row, n, n].
        distance: The distance d, as [row].
        independent_members: Each doubling costs some digits. By default all rows are doubled as often as the thickest
            needs, which is quickest. Given the number of members, whose rows repeat with that period, each is doubled
            only as often as it would be alone.
    """
    x = beta_squared * distance[:, None, None] ** 2
    x_squared = x @ x
    low_powers = torch.stack([identity_like(x).expand_as(x), x, x_squared, x_squared @ x])
    x_fourth = x_squared @ x_squared

    row_sums = x_fourth.detach().abs().sum(dim=-1)
    norms = row_sums.reshape(-1, independent_members, x.shape[-1]).amax(dim=(0, 2))
    needed = _doublings_needed(norms.numpy(force=True))
    counts = np.unique(needed).tolist()
    if len(counts) == 1:
        return _doubled(*_thin_slice(low_powers, x_fourth, distance, counts[0]), counts[0])

    cos = torch.empty_like(x)
    sin = torch.empty_like(x)
    needed_by_row = np.tile(needed, len(x) // independent_members)
    for doublings in counts:
        rows = torch.as_tensor(np.flatnonzero(needed_by_row == doublings), device=x.device)
        thin_slice = _thin_slice(low_powers[:, rows], x_fourth[rows], distance[rows], doublings)
        cos[rows], sin[rows] = _doubled(*thin_slice, doublings)
    return cos, sin


def _doublings_needed(norms: Array) -> Array:
    """Count how often d must be halved for the series to reach it, from the `norms` of (βd)⁸, which bound |βd|."""
    reach = np.where(np.isfinite(norms), norms, 0) ** (1 / 8)
    return np.ceil(np.log2(np.maximum(reach / SERIES_REACH, 1))).astype(int)


def _thin_slice(low_powers: Tensor, x_fourth: Tensor, distance: Tensor, halvings: int) -> tuple[Tensor, Tensor]:
    """Sum the series for cos(βt) and sin(βt)/β, where t is the distance after so many halvings.

    With y = −x / 4^halvings, they are Σ yᵏ/(2k)! and t Σ yᵏ/(2k + 1)!. Each block of four terms is a sum of the
    `low_powers` 1, x, x² and x³, and Horner's rule in x⁴ joins the blocks. That is Paterson and Stockmeyer's scheme,
    which needs few products of matrices.
    """
    shrink = -(0.25**halvings)
    terms = [[shrink**k / math.factorial(2 * k + odd) for k in range(_BLOCKS * _BLOCK_TERMS)] for odd in (0, 1)]
    coefficients = torch.tensor(terms, dtype=x_fourth.dtype, device=x_fourth.device).reshape(2, _BLOCKS, _BLOCK_TERMS)
    blocks = torch.tensordot(coefficients, low_powers, 1)
    series = blocks[:, -1]
    for block in reversed(range(_BLOCKS - 1)):
        series = blocks[:, block] + series @ x_fourth
    return series[0], series[1] * (distance[:, None, None] / 2**halvings)


def _doubled(cos: Tensor, sin: Tensor, doublings: int) -> tuple[Tensor, Tensor]:
    """Double the distance of a cosine and a sine so many times.

    With C = G cos and S = G sin/β, and G = 1 at first, one doubling is

        C → 2C² − G²,    S → 2CS,    G → G².

    β² itself takes no part in this. A formula that held it, such as cos² − β² (sin/β)², would multiply the rounding
    errors that do not commute with β² at every step, and a deep layer would lose all its digits.

    After every second doubling, C, S and G are divided by C + 3G to keep them bounded. That is safe, because the
    cosine is never below −1 for a mode that travels or fades.
    """
    identity = identity_like(cos)
    scale = identity  # G
    for step in range(doublings):
        if step > 0 and step % 2 == 0:
            cos, sin = torch.linalg.solve(cos + 3 * scale, torch.cat([cos, sin], dim=-1)).chunk(2, dim=-1)
            cos_squared = cos @ cos
            scale_squared = (identity - 2 * cos + cos_squared) / 9  # the division has left G = (1 − C) / 3
        else:
            cos_squared = cos @ cos
            scale_squared = identity if scale is identity else scale @ scale
        sin = 2 * (cos @ sin)
        cos = 2 * cos_squared - scale_squared
        scale = scale_squared
    return cos, sin


def identity_like(matrices: Tensor) -> Tensor:
    """Give one identity matrix with the size, type and device of these."""
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
