"""An upright pillar's Jones matrix and powers, from one layer between two half-spaces.

Only light polarised along x is ever solved for: light along y meets what light along x meets in the turned pillar.
"""

import math

import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import TURNED, MetaAtom
from neon_hpc.solvers.faces import phases_to_planes
from neon_hpc.solvers.modal.batch import BatchOutputs, ProblemBatch
from neon_hpc.solvers.modal.coarse.fourier_section import fourier_section
from neon_hpc.solvers.modal.coarse.section import CrossSection, PillarOutline
from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.stack import ModalLayer, flux, normal_wavenumber, solve_stack


def solve_pillar_by_fourier(problem: MetaAtom, batch: ProblemBatch, orders: int) -> BatchOutputs:
    """Solve an upright pillar once, in Fourier orders up to `orders` and with no check.

    Both polarisations are rows of one solve: first all members as they are, and then all of them turned.

    Raises:
        InputError: The pillar is not upright.
    """
    if not problem.is_upright:
        raise InputError("The coarse solver takes only an upright pillar in a square lattice, lit along the normal.")
    media = torch.stack([batch.permittivity(material) for material in (problem.below, problem.material, problem.above)])
    check_lets_light_in(media[0])
    period = batch.real(problem.side)
    k = 2 * math.pi / batch.wavelength
    height = k * batch.real(problem.height)

    lengths, widths = _fills(problem, batch, period).unbind(1)
    polarizations = lengths.shape[-1] // batch.size
    in_layer = media[1:] if media[1:].imag.any() or _needs_gradient_of_loss(problem) else media[1:].real
    inside, outside = in_layer.repeat(1, polarizations)
    outputs = _response(
        fourier_section(PillarOutline(problem.shape, lengths, widths, inside, outside), orders),
        half_spaces=media[::2].repeat(1, polarizations),
        to_k_squared=(batch.wavelength / period).repeat(polarizations) ** 2,
        height=height.repeat(polarizations),
    )
    if problem.reference_planes:
        lower, upper = (k * batch.real(plane) for plane in problem.reference_planes)
        below, above = media[::2].sqrt()
        before, after = phases_to_planes((below, above), (torch.zeros_like(lower), height), (lower, upper))
        outputs["jxx"] = outputs["jxx"] * (1j * (before + after)).exp().repeat(polarizations)

    along_x = {name: values[: batch.size] for name, values in outputs.items()}
    along_y = {TURNED[name]: values[-batch.size :] for name, values in outputs.items()}
    both = along_x | along_y
    return {name: both[name] for name in TURNED if name in both}


def _fills(problem: MetaAtom, batch: ProblemBatch, period: Tensor) -> Tensor:
    """Give the sizes in periods as [rectangle, axis, row]. A turn by a right angle also swaps a cross's two arms."""
    rectangles = [torch.stack([batch.real(length), batch.real(width)]) for length, width in problem.shape.rectangles()]
    sizes = torch.stack(rectangles)
    fills = sizes / period
    fills = torch.where(fills > 1, 1, fills)  # on its bound, `clamp` has no gradient from torch 2.14 on
    needs_turning = sizes.requires_grad or not torch.equal(sizes.flip(0, 1), sizes)
    return torch.cat([fills, fills.flip(0, 1)], dim=-1) if needs_turning else fills


def _needs_gradient_of_loss(problem: MetaAtom) -> bool:
    materials = [medium for medium in (problem.material, problem.above) if isinstance(medium, Material)]
    values = [value for material in materials for value in (material.index, material.epsilon)]
    return any(isinstance(value, Tensor) and value.is_complex() and value.requires_grad for value in values)


def _response(section: CrossSection, half_spaces: Tensor, to_k_squared: Tensor, height: Tensor) -> BatchOutputs:
    """Give the outputs for light polarised along x, for each row.

    With G the gradient across the cell and K the curl of the curl, both in units of k, the layer has P = 1 − G εz⁻¹ Gᵀ
    and Q = ε − K, and a half-space the admittance (ε − K) / kz.

    Args:
        section: The matrices G, K, ε and εz.
        half_spaces: The permittivities below and above, as [side, row].
        to_k_squared: (wavelength / period)², which brings the section's squared wavenumbers to units of k².
        height: The pillar's height in units of 1/k.
    """
    curl_curl = to_k_squared[:, None, None] * section.curl_curl
    identity = identity_like(curl_curl)
    gradient = section.gradient.to(section.normal_epsilon.dtype).expand(len(height), -1, -1)
    through_ez = gradient @ torch.linalg.solve(section.normal_epsilon, gradient.mT)
    p = identity - to_k_squared[:, None, None] * through_ez
    layer = ModalLayer(p, section.tangential_epsilon - curl_curl, height, is_symmetric=True)

    kz = normal_wavenumber(half_spaces[..., None] - to_k_squared[:, None] * section.squared_wavenumbers)
    below, above = (half_spaces[..., None, None] * identity - curl_curl) * (1 / kz)[..., None]
    bottom, top = solve_stack([layer], below, above, {0: 2 * below[..., :1]}).e

    index_below, index_above = half_spaces.sqrt()
    incoming = index_below.real
    reflected = bottom - identity[:, :1]
    transmittance = flux(top, above @ top)[:, 0] / incoming
    reflectance = flux(reflected, below @ reflected)[:, 0] / incoming
    interference = 2 * index_below.imag * reflected[:, 0, 0].imag / incoming
    return {
        "jxx": top[:, 0, 0] * (index_above.real / incoming).sqrt(),
        "transmittance_x": transmittance,
        "reflectance_x": reflectance,
        "absorptance_x": 1 - reflectance + interference - transmittance,
    }
