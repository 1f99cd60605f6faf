"""The cosine and the sine of a matrix, by a rational function and by doubling, with no eigenvectors."""

import math

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array

# The degree m of Padé's approximant exp(y) ≈ R(y) / R(−y), and the coefficients of R.
_DEGREE = 8
_PADE = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
# The largest phase βt of a mode that travels through the thin slice. It keeps the cosine well away from zero.
_MOST_PHASE = 1.2
# The largest |βt| of one that fades. Beyond that, the approximant's terms differ so much that they cost six digits.
_MOST_FADING = 24.0
# The approximant lets such a mode fade too slowly, but it must fade by e to this power on its way there and back.
_FADED = 25.0


def cos_and_sin(
    beta_squared: Tensor, distance: Tensor, highest_index: Tensor | None = None, independent_members: int = 1
) -> tuple[Tensor, Tensor]:
    """Give cos(βd) and sin(βd)/β, both times one function G of β² that keeps them from overflowing.

    They are found for a slice that is thin enough, which is then doubled until it is d thick. For this way to the
    cosine of a matrix, see Sastre and others, Appl. Math. Comput. 312, 66, 2017.

    Args:
        beta_squared: The matrix β², as [row, n, n].
        distance: The distance d, as [row].
        highest_index: A bound on the real parts of β, as [row], if one is known. A mode that fades long before d need
            not do so at the right rate, so with this bound the slice can be far thicker.
        independent_members: Each doubling costs some digits. By default all rows are doubled as often as the thickest
            needs, which is quickest. Given the number of members, whose rows repeat with that period, each is doubled
            only as often as it would be alone.
    """
    x = beta_squared * distance[:, None, None] ** 2
    x_squared = x @ x
    powers = torch.stack([identity_like(x).expand_as(x), x, x_squared, x_squared @ x, x_squared @ x_squared])

    norms = powers[-1].detach().abs().sum(dim=-1).amax(dim=-1).numpy(force=True)
    reach = np.where(np.isfinite(norms), norms, 0) ** (1 / 8)  # which bounds |βd|
    phase = reach if highest_index is None else np.fmin(reach, (highest_index * distance).numpy(force=True))
    needed = _doublings_needed(reach, phase).reshape(-1, independent_members).max(axis=0)
    counts = np.unique(needed).tolist()
    if len(counts) == 1:
        return _doubled(powers, distance, counts[0])

    cos = torch.empty_like(x)
    sin = torch.empty_like(x)
    needed_by_row = np.tile(needed, len(x) // independent_members)
    for doublings in counts:
        rows = torch.as_tensor(np.flatnonzero(needed_by_row == doublings), device=x.device)
        cos[rows], sin[rows] = _doubled(powers[:, rows], distance[rows], doublings)
    return cos, sin


def _doublings_needed(reach: Array, phase: Array) -> Array:
    """Count how often d must be halved, from bounds on |βd| and on its real part.

    In a slice t, the approximant lets a mode with a large |βt| fade by exp(−m(m + 1) / |βt|), there and back.
    """
    to_fade = np.minimum(np.sqrt(_FADED * reach / (_DEGREE * (_DEGREE + 1))), reach / _MOST_PHASE)
    slices = np.max([phase / _MOST_PHASE, reach / _MOST_FADING, to_fade, np.ones_like(reach)], axis=0)
    return np.ceil(np.log2(slices)).astype(int)


def _doubled(powers: Tensor, distance: Tensor, doublings: int) -> tuple[Tensor, Tensor]:
    """Give the cosine and the sine from the `powers` 0 to 4 of (βd)², by doubling a thin slice t so many times.

    The even and the odd part of R(2iβt) are the slice's cosine and sine, times one factor. Their ratio is
    T = tan(βt)/β. So with C = G cos and S = G sin/β, the first doubling gives

        C = 1 − β²T²,    S = 2T,    G = 1 + β²T²,

    and each further one is

        C → 2C² − G²,    S → 2CS,    G → G².

    β² itself takes no part in those. A formula that held it would multiply the rounding errors that do not commute with
    β² at every step, and a deep layer would lose all its digits.

    After every second of them, C, S and G are divided by C + 3G to keep them bounded. That is safe, because the
    cosine is never below −1 for a mode that travels or fades.
    """
    share = 0.5**doublings
    terms = [[(-4 * share**2) ** k * term for k, term in enumerate([*_PADE, 0][odd::2])] for odd in (0, 1)]
    even, odd = torch.tensordot(powers.new_tensor(terms), powers, 1)
    slope = torch.linalg.solve(even, 2 * share * odd)  # T / d
    identity = identity_like(slope)
    if not doublings:
        return powers[0], slope * distance[:, None, None]

    tangent_squared = powers[1] @ slope @ slope
    cos = identity - tangent_squared
    sin = slope * (2 * distance[:, None, None])
    scale = identity + tangent_squared  # G
    for step in range(doublings - 1):
        if step > 0 and step % 2 == 0:
            cos, sin = torch.linalg.solve(cos + 3 * scale, torch.cat([cos, sin], dim=-1)).chunk(2, dim=-1)
            cos_squared = cos @ cos
            scale = (identity - 2 * cos + cos_squared) / 9  # the division has left G = (1 − C) / 3
        else:
            cos_squared = cos @ cos
            scale = scale @ scale
        sin = 2 * (cos @ sin)
        cos = 2 * cos_squared - scale
    return cos, sin


def highest_index_of(permittivities: Tensor) -> Tensor:
    """Bound the real part of a layer's β, from its permittivities along the last axis. A metal's has no bound."""
    epsilon = permittivities.detach()
    return torch.where(epsilon.real > 0, epsilon.abs().sqrt(), math.inf).amax(dim=-1)


def identity_like(matrices: Tensor) -> Tensor:
    """Give one identity matrix with the size, type and device of these."""
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
