"""A meta-atom's Jones matrix. Light along y meets what light along x meets in the turned pillar."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.meta_atom import TURNED, MetaAtom
from neon_hpc.solvers.modal import footprints
from neon_hpc.solvers.modal.batch import Batch
from neon_hpc.solvers.modal.stack import Layer, flux, normal_wavenumber, solve_stack
from neon_hpc.solvers.truncation import NEGLIGIBLE_DECAY, pillar_orders


@dataclass(frozen=True)
class _Basis:
    """The terms within a circle of orders, which converge faster than those of the whole square.

    `tangential` and `normal` pick them for (Ex, Ey) and for Ez. The operators are for a period of one wavelength.
    """

    tangential: Tensor
    normal: Tensor
    divergence: Tensor
    curl_curl: Tensor
    squared_wavenumbers: Tensor


@cache
def _basis(highest: int, device: torch.device | None) -> _Basis:
    with torch.inference_mode(False):  # these also serve later calls that need gradients
        orders = torch.arange(highest + 1, dtype=torch.float64, device=device)
        cosines, sines = torch.diag(torch.ones_like(orders)), torch.diag(torch.ones_like(orders[1:]))
        to_sine = -torch.diag(orders)[1:]
        divergence = torch.cat([footprints.kron(to_sine, cosines), footprints.kron(sines, -to_sine.T)], dim=1)
        curl = torch.cat([-footprints.kron(cosines, to_sine), footprints.kron(-to_sine.T, sines)], dim=1)
        squares = orders[:, None] ** 2 + orders**2
        both = torch.cat([squares.flatten(), squares[1:, 1:].flatten()])
        tangential, normal = ((terms <= highest**2).nonzero()[:, 0] for terms in (both, squares[1:].flatten()))
        curl = curl[:, tangential]
        return _Basis(tangential, normal, divergence[normal][:, tangential], curl.T @ curl, both[tangential])


def solve_pillar(problem: MetaAtom) -> dict[str, Tensor]:
    batch = Batch(problem)
    sizes = torch.stack([torch.stack([batch.real(size) for size in pair]) for pair in problem.shape.rectangles()])
    media = torch.stack([batch.permittivity(material) for material in (problem.below, problem.material, problem.above)])
    check_lets_light_in(media[0])
    period, k = batch.real(problem.period), 2 * math.pi / batch.wavelength
    height = k * batch.real(problem.height)
    highest = int(
        problem.orders or pillar_orders(float((period / batch.wavelength).max().detach()), media[1:].flatten().tolist())
    )
    in_layer = media[1:]
    decay = float((in_layer.sqrt().imag * height).max().detach())
    if decay <= (0 if problem.orders else NEGLIGIBLE_DECAY) and not _needs_gradient_of_loss(problem):
        in_layer = in_layer.real

    # Both polarisations go in one batch, unless the pillar is its own turned twin.
    fills = (sizes / period).clamp(max=1)
    copies = 1 if not sizes.requires_grad and torch.equal(sizes.flip(0, 1), sizes) else 2
    lengths, widths = (list(part) for part in torch.cat([fills, fills.flip(0, 1)][:copies], dim=-1).unbind(1))
    orders, (inside, outside) = batch.arange(highest + 1), in_layer.repeat(1, copies)
    if problem.shape.kind == "ellipse":
        tangential, normal = footprints.ellipse(lengths[0], widths[0], inside, outside, orders)
    else:
        tangential, normal = footprints.rectangles(lengths, widths, inside, outside, orders)
    scale = (batch.wavelength / period).repeat(copies) ** 2
    outputs = _response(tangential, normal, media[::2].repeat(1, copies), scale, height.repeat(copies), highest)

    if problem.reference_planes:
        lower, upper = (k * batch.real(plane) for plane in problem.reference_planes)
        outputs["jxx"] = outputs["jxx"] * (
            1j * (media[2].sqrt() * (upper - height) - media[0].sqrt() * lower)
        ).exp().repeat(copies)
    count = len(period)
    both = {name: value[:count] for name, value in outputs.items()} | {
        TURNED[name]: value[-count:] for name, value in outputs.items()
    }
    return batch.restored({name: both[name] for name in TURNED})


def _needs_gradient_of_loss(problem: MetaAtom) -> bool:
    values = [
        getattr(material, key, None) for material in (problem.material, problem.above) for key in ("index", "epsilon")
    ]
    return any(isinstance(value, Tensor) and value.is_complex() and value.requires_grad for value in values)


def _response(
    tangential: Tensor, normal: Tensor, half_spaces: Tensor, scale: Tensor, height: Tensor, highest: int
) -> dict[str, Tensor]:
    """To light polarised along x. `scale` is (wavelength / period)²."""
    basis = _basis(highest, tangential.device)
    divergence, curl_curl, squares = basis.divergence, basis.curl_curl, basis.squared_wavenumbers
    tangential, normal = (
        matrix.index_select(1, kept).index_select(2, kept)
        for matrix, kept in ((tangential, basis.tangential), (normal, basis.normal))
    )
    identity, curl_curl = torch.diag(torch.ones_like(squares)), scale[:, None, None] * curl_curl
    divergence = divergence.to(normal.dtype)
    p = identity - scale[:, None, None] * (
        divergence.T @ torch.linalg.solve(normal, divergence.expand(len(normal), -1, -1))
    )
    normal_wavenumbers = normal_wavenumber(half_spaces[..., None] - scale[:, None] * squares)
    below, above = (half_spaces[..., None, None] * identity - curl_curl) * (1 / normal_wavenumbers)[..., None]
    incident = identity[0]
    bottom, top = solve_stack([Layer(p, tangential - curl_curl, height, True)], below, above, {0: 2 * below[..., 0]})
    indices = half_spaces.sqrt()
    incoming, reflected = indices[0].real, bottom - incident
    transmittance, reflectance = flux(above, top) / incoming, flux(below, reflected) / incoming
    entering = 1 - reflectance + 2 * indices[0].imag * reflected[:, 0].imag / incoming
    return {
        "jxx": top[:, 0] * (indices[1].real / incoming).sqrt(),
        "transmittance_x": transmittance,
        "reflectance_x": reflectance,
        "absorptance_x": entering - transmittance,
    }
