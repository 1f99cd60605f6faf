"""The half-spaces in fitted functions, none of which is exactly a plane wave.

In the modes of the empty cell a half-space has the admittance Y = (ε − K) / kz, where K is the curl of the curl and kz²
is ε less each mode's squared wavenumber λ. That serves for the field that fades. But λ is a little off, which matters
for the orders that carry power, and most where they graze. So with W the overlaps with those orders' plane waves, and
Y₀ their true admittances, the half-space is given

    (1 − W†W) Y (1 − W†W) + W† Y₀ W,                                                                            (1)

in which Y leaves out the modes that travel. Then the power that leaves is exactly the sum of the orders' powers.
"""

import torch
from torch import Tensor

from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.stack import normal_wavenumber


def with_exact_incidence(waves: Tensor, polarizations: int) -> Tensor:
    """Make the waves of order (0, 0) orthonormal, and the others orthogonal to them, so that (1) keeps them.

    Args:
        waves: The overlaps, as [..., wave, n], beginning with those two.
        polarizations: How many independent ones of the two a sector holds.
    """
    specular = waves[..., :2, :]
    others = waves[..., 2:, :]
    overlaps = specular @ specular.mH
    trace = (overlaps[..., :1, :1] + overlaps[..., 1:, 1:]).real
    if polarizations == 1:
        specular = specular / trace.sqrt()
    else:  # the inverse root of a matrix of two rows, by Cayley and Hamilton's theorem
        root = torch.linalg.det(overlaps).real.sqrt()[..., None, None]
        specular = ((trace + root) * specular - overlaps @ specular) / (root * (trace + 2 * root).sqrt())
    if not others.shape[-2]:
        return specular
    return torch.cat([specular, others - others @ specular.mH @ specular], dim=-2)


def fading_admittances(
    media: Tensor, squared_wavenumbers: Tensor, curl_curl: Tensor, laplacian_change: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Give kz as [side, row, n] and Y as [side, row, n, n], from ε as [side, row] and operators in units of k.

    Where the modes move, first-order perturbation theory gives the gradient. A change δ of the Laplacian changes the
    entry (i, j) of the matrix f = 1/kz by δᵢⱼ (fᵢ − fⱼ) / (λᵢ − λⱼ). For two modes that fade this is
    δᵢⱼ fᵢ fⱼ / (kzᵢ + kzⱼ), which has no difference in its denominator, so they may be degenerate.
    """
    squares = media[..., None] - squared_wavenumbers
    kz = normal_wavenumber(squares)
    fades = squares.real <= 0
    inverse = fades / kz
    uniform_q = media[..., None, None] * identity_like(curl_curl) - curl_curl
    admittances = uniform_q * inverse[..., None]
    if laplacian_change is None:
        return kz, admittances

    is_mixed = fades[..., :, None] != fades[..., None, :]
    spacings = torch.where(is_mixed, squared_wavenumbers[..., :, None] - squared_wavenumbers[..., None, :], 1)
    mixed = (inverse[..., :, None] - inverse[..., None, :]) / spacings
    alike = inverse[..., :, None] * inverse[..., None, :] / (kz[..., :, None] + kz[..., None, :])
    return kz, admittances + (laplacian_change * torch.where(is_mixed, mixed, alike).detach()) @ uniform_q


def with_plane_waves(fading: Tensor, waves: Tensor, admittances: Tensor) -> Tensor:
    """Give (1), from Y as [side, row, n, n], W as [row, wave, n] and Y₀ as [side, row, wave]."""
    adjoint = waves.mH
    from_left = waves @ fading
    from_right = fading @ adjoint
    among_waves = from_left @ adjoint + torch.diag_embed(admittances)
    left = torch.cat([adjoint @ among_waves - from_right, -adjoint.expand_as(from_right)], dim=-1)
    return fading + left @ torch.cat([waves.expand_as(from_left), from_left], dim=-2)
