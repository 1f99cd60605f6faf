"""A meta-atom's Jones matrix. Light along y meets what light along x meets in the turned pillar."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.meta_atom import TURNED, MetaAtom
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.fitted_section import fitted_section
from neon_hpc.solvers.modal.fourier_section import fourier_section
from neon_hpc.solvers.modal.section import CrossSection
from neon_hpc.solvers.modal.stack import Layer, flux, normal_wavenumber, solve_stack

Expansion = Callable[[bool, Tensor, Tensor, Tensor, Tensor, int], CrossSection]


def pillar_permittivities(problem: MetaAtom, batch: ProblemBatch) -> Tensor:
    """Those below, in and above the pillar, as [medium, member]."""
    return torch.stack([batch.permittivity(material) for material in (problem.below, problem.material, problem.above)])


def solve_pillar(problem: MetaAtom, batch: ProblemBatch, orders: int, negligible_loss: float) -> dict[str, Tensor]:
    """The outputs over a flat batch.

    Loss is left out if the amplitude that it takes in one pass, times the intensity that builds up on the pillar's
    faces, is below `negligible_loss`.
    """
    outputs = _solve(problem, batch, fitted_section, orders, negligible_loss)
    below, *in_layer = pillar_permittivities(problem, batch).detach()
    is_lossy = (below.imag > 0) | (in_layer[0].imag > 0) | (in_layer[1].imag > 0)
    for axis in "xy":
        parts = [outputs[f"{name}_{axis}"].detach() for name in ("transmittance", "reflectance", "absorptance")]
        # In an absorbing substrate the incident and the reflected wave interfere, so their powers do not add.
        supplied = torch.where(below.imag > 0, parts[0] + parts[1] + parts[2], 1.0)
        check_power(supplied, parts[0], parts[1], parts[2] * is_lossy)
    return outputs


def solve_pillar_by_fourier(problem: MetaAtom, batch: ProblemBatch, orders: int) -> dict[str, Tensor]:
    """The outputs over a flat batch, from Fourier orders and with no check."""
    return _solve(problem, batch, fourier_section, orders, 0.0)


def _solve(
    problem: MetaAtom, batch: ProblemBatch, expansion: Expansion, orders: int, negligible_loss: float
) -> dict[str, Tensor]:
    sizes = torch.stack([torch.stack([batch.real(size) for size in pair]) for pair in problem.shape.rectangles()])
    media = pillar_permittivities(problem, batch)
    check_lets_light_in(media[0])
    period = batch.real(problem.period)
    k = 2 * math.pi / batch.wavelength
    height = k * batch.real(problem.height)
    in_layer = media[1:]
    loss = (in_layer.sqrt().imag * (in_layer.imag != 0) * height).amax(dim=0).detach()
    if loss.max() <= negligible_loss and not _needs_gradient_of_loss(problem):
        in_layer = in_layer.real

    # Both polarisations go in one batch, unless the pillar is its own turned twin.
    fills = (sizes / period).clamp(max=1)
    copies = 1 if not sizes.requires_grad and torch.equal(sizes.flip(0, 1), sizes) else 2
    lengths, widths = torch.cat([fills, fills.flip(0, 1)][:copies], dim=-1).unbind(1)
    inside, outside = in_layer.repeat(1, copies)
    section = expansion(problem.shape.kind == "ellipse", lengths, widths, inside, outside, orders)
    scale = (batch.wavelength / period).repeat(copies) ** 2
    outputs, intensity = _response(section, media[::2].repeat(1, copies), scale, height.repeat(copies))
    if not in_layer.is_complex() and (loss.repeat(copies) * intensity > negligible_loss).any():
        return _solve(problem, batch, expansion, orders, 0.0)  # a resonance magnifies the loss

    if problem.reference_planes:
        lower, upper = (k * batch.real(plane) for plane in problem.reference_planes)
        phase = media[2].sqrt() * (upper - height) - media[0].sqrt() * lower
        outputs["jxx"] = outputs["jxx"] * (1j * phase).exp().repeat(copies)
    count = len(period)
    along_x = {name: value[:count] for name, value in outputs.items()}
    along_y = {TURNED[name]: value[-count:] for name, value in outputs.items()}
    return {name: (along_x | along_y)[name] for name in TURNED}


def _needs_gradient_of_loss(problem: MetaAtom) -> bool:
    values = [
        getattr(material, key, None) for material in (problem.material, problem.above) for key in ("index", "epsilon")
    ]
    return any(isinstance(value, Tensor) and value.is_complex() and value.requires_grad for value in values)


def _response(
    section: CrossSection, half_spaces: Tensor, scale: Tensor, height: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """The outputs for light polarised along x, and the mean |E|² on the brighter face.

    `scale` is (wavelength / period)². With G the gradient and K the curl of the curl, the layer has P = 1 − G εz⁻¹ Gᵀ
    and Q = ε − K. A half-space has the admittance (ε − K) / kz, where kz² is ε less the squared wavenumber of each of
    the empty cell's modes.
    """
    squares = section.squared_wavenumbers
    identity = torch.eye(squares.shape[-1], dtype=squares.dtype, device=squares.device)
    curl_curl = scale[:, None, None] * section.curl_curl
    gradient = section.gradient.to(section.normal_epsilon.dtype).expand(len(scale), -1, -1)
    p = identity - scale[:, None, None] * (gradient @ torch.linalg.solve(section.normal_epsilon, gradient.mT))
    layer = Layer(p, section.tangential_epsilon - curl_curl, height, True)

    kz = normal_wavenumber(half_spaces[..., None] - scale[:, None] * squares)
    uniform_q = half_spaces[..., None, None] * identity - curl_curl
    admittances = uniform_q * (1 / kz)[..., None]
    incident = identity[0].expand(len(scale), -1)
    if section.laplacian_change is not None:
        # First-order perturbation theory, for the matrix 1 / kz and for the plane wave. It holds for degenerate modes.
        rows, columns = kz[..., :, None], kz[..., None, :]
        change = scale[:, None, None] * section.laplacian_change / (rows * columns * (rows + columns))
        admittances = admittances + change @ uniform_q
        incident = incident - (1 - incident) * section.laplacian_change[:, 0] / (squares + incident)
    below, above = admittances
    bottom, top = solve_stack([layer], below, above, {0: 2 * (below * incident[:, None]).sum(dim=-1)})

    indices = half_spaces.sqrt()
    incoming = indices[0].real
    reflected = bottom - incident
    transmittance = flux(above, top) / incoming
    reflectance = flux(below, reflected) / incoming
    entering = 1 - reflectance + 2 * indices[0].imag * (reflected * incident).sum(dim=-1).imag / incoming
    outputs = {
        "jxx": (top * incident).sum(dim=-1) * (indices[1].real / incoming).sqrt(),
        "transmittance_x": transmittance,
        "reflectance_x": reflectance,
        "absorptance_x": entering - transmittance,
    }
    return outputs, torch.stack([bottom, top]).detach().abs().square().sum(dim=-1).amax(dim=0)
