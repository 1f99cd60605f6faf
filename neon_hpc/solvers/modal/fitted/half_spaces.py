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

from neon_hpc.solvers.modal.fitted.section import CellOperators
from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.stack import normal_wavenumber, times

# In units of k². Modes with far larger squared wavenumbers have no part in a plane wave that propagates.
_SMOOTHING = 10.0


def smoothed(overlaps: Tensor, squared_wavevectors: Tensor, operators: CellOperators) -> Tensor:
    """Turn overlaps with plane waves, as [..., row, wave, n], into those of the nearest fields by energy.

    The nearest field by its values alone may be very steep within a thin patch. But a plane wave w has
    (L + σ) w = (q² + σ) w, with L the Laplacian, and Galerkin's solution of that equation is not.

    Args:
        overlaps: Those with the modes.
        squared_wavevectors: Each wave's q² in units of k², as [row, wave].
        operators: Those of the empty cell in units of k, with one axis of rows.
    """
    inverse = 1 / (operators.squared_wavenumbers[:, None] + _SMOOTHING)
    waves = overlaps * (squared_wavevectors[..., None] + _SMOOTHING) * inverse
    if operators.laplacian_change is None:
        return waves
    return waves - waves.detach() @ operators.laplacian_change.to(waves.dtype) * inverse.detach()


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


def half_space_admittances(
    media: Tensor, operators: CellOperators, waves: Tensor, of_orders: Tensor
) -> tuple[Tensor, Tensor]:
    """Give the modes' kz as [side, row, n], and (1) as [side, row, n, n].

    Args:
        media: The half-spaces' permittivities, as [side, row].
        operators: Those of the empty cell in units of k, with one axis of rows.
        waves: W, as [row, wave, n].
        of_orders: The diagonal of Y₀, as [side, row, wave].
    """
    epsilon = media[..., None, None]
    squares = media[..., None] - operators.squared_wavenumbers
    kz = normal_wavenumber(squares)
    inverse = (squares.real <= 0) / kz
    curl_curl = operators.curl_curl
    adjoint = waves.mH
    of_waves = times(curl_curl, adjoint)

    # The matrices ε − K and 1/kz commute, so Y W† and W Y need no product with Y.
    with_right = epsilon * adjoint - of_waves
    with_left = epsilon * waves - of_waves.mH
    fading = -inverse[..., None] * curl_curl
    fading.diagonal(dim1=-2, dim2=-1).add_(media[..., None] * inverse)
    from_right = inverse[..., None] * with_right
    from_left = with_left * inverse[..., None, :]
    if operators.laplacian_change is not None:
        change = operators.laplacian_change * _slopes(inverse.detach(), kz.detach(), operators.squared_wavenumbers)
        fading = fading + change @ (epsilon * identity_like(curl_curl) - curl_curl).detach()
        from_right = from_right + change @ with_right.detach()
        from_left = from_left + with_left.detach() @ change

    among_waves = from_left @ adjoint + torch.diag_embed(of_orders)
    left = torch.cat([adjoint @ among_waves - from_right, -adjoint.expand_as(from_right)], dim=-1)
    right = torch.cat([waves.expand_as(from_left), from_left], dim=-2)
    return kz, fading.flatten(0, 1).baddbmm_(left.flatten(0, 1), right.flatten(0, 1)).unflatten(0, (2, -1))


def _slopes(inverse: Tensor, kz: Tensor, squared_wavenumbers: Tensor) -> Tensor:
    """Give how the entries of the matrix f = 1/kz change with those of the Laplacian, where the modes move.

    By first-order perturbation theory that is (fᵢ − fⱼ) / (λᵢ − λⱼ). For two modes that fade it equals
    fᵢ fⱼ / (kzᵢ + kzⱼ), which has no difference in its denominator, so they may be degenerate.
    """
    fades = inverse != 0
    is_mixed = fades[..., :, None] != fades[..., None, :]
    spacings = squared_wavenumbers[..., :, None] - squared_wavenumbers[..., None, :]
    mixed = (inverse[..., :, None] - inverse[..., None, :]) / spacings.detach()
    alike = inverse[..., :, None] * inverse[..., None, :] / (kz[..., :, None] + kz[..., None, :])
    return torch.where(is_mixed, mixed, alike)
