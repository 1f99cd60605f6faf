"""A meta-atom's Jones matrix, from one layer between two half-spaces.

Only light polarised along x is ever solved for: light along y meets what light along x meets in the turned pillar.
"""

import math
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import TURNED, MetaAtom
from neon_hpc.solvers.faces import phases_to_planes
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.modal.batch import BatchOutputs, ProblemBatch
from neon_hpc.solvers.modal.fitted_section import fitted_section
from neon_hpc.solvers.modal.matrix_functions import identity_like
from neon_hpc.solvers.modal.section import CrossSection, PillarOutline
from neon_hpc.solvers.modal.stack import Layer, flux, normal_wavenumber, solve_stack

# Gives an outline's matrices in a basis with so many orders.
Expansion = Callable[[PillarOutline, int], CrossSection]


def solve_pillar(problem: MetaAtom, batch: ProblemBatch, orders: int, negligible_loss: float) -> BatchOutputs:
    """Solve a meta-atom once, in polynomials that are fitted to its outline.

    Args:
        problem: The meta-atom.
        batch: Its members.
        orders: The number of functions from the cell's centre to its wall.
        negligible_loss: Loss is left out, to stay in real arithmetic, if the amplitude that it takes in one pass,
            times the intensity that builds up on the pillar's faces, is below this.

    Raises:
        SolveError: The answer does not conserve power.
    """
    pillar = _Pillar(problem, batch)
    outputs = pillar.solve(fitted_section, orders, negligible_loss)
    has_loss = pillar.media.detach().imag > 0
    for axis in "xy":
        transmitted, reflected, absorbed = (
            outputs[f"{name}_{axis}"].detach() for name in ("transmittance", "reflectance", "absorptance")
        )
        # In an absorbing substrate the incident and the reflected wave interfere, so their powers do not add.
        supplied = torch.where(has_loss[0], transmitted + reflected + absorbed, 1.0)
        check_power(supplied, transmitted, reflected, absorbed * has_loss.any(dim=0))
    return outputs


def pillar_permittivities(problem: MetaAtom, batch: ProblemBatch) -> Tensor:
    """Give the permittivities below, in and above the pillar, as [medium, member]."""
    return torch.stack([batch.permittivity(material) for material in (problem.below, problem.material, problem.above)])


def pillar_choices(problem: MetaAtom, batch: ProblemBatch, negligible_loss: float) -> list[Hashable]:
    """Give, for each member, all that `solve_pillar` chooses once for a whole batch.

    That is whether loss is left out, and whether the basis is that for metals.
    """
    pillar = _Pillar(problem, batch)
    has_metal = (pillar.in_layer.real < 0).any(dim=0)
    choices = torch.stack([pillar.loss <= negligible_loss, has_metal], dim=1)
    return [tuple(row) for row in choices.tolist()]


class _Pillar:
    """The numbers of a batch of meta-atoms. The last axis of each counts the members."""

    def __init__(self, problem: MetaAtom, batch: ProblemBatch) -> None:
        self.problem = problem
        self.batch = batch
        rectangles = [
            torch.stack([batch.real(length), batch.real(width)]) for length, width in problem.shape.rectangles()
        ]
        self.sizes = torch.stack(rectangles)  # [rectangle, axis, member]
        self.media = pillar_permittivities(problem, batch)
        check_lets_light_in(self.media[0])
        self.in_layer = self.media[1:]
        self.half_spaces = self.media[::2]
        self.period = batch.real(problem.side)
        self.k = 2 * math.pi / batch.wavelength
        self.height = self.k * batch.real(problem.height)
        # The amplitude that one pass takes. A lossless metal has an imaginary index too, which takes none.
        extinction = self.in_layer.sqrt().imag * (self.in_layer.imag != 0)
        self.loss = (extinction * self.height).amax(dim=0).detach()

    def solve(self, expansion: Expansion, orders: int, negligible_loss: float) -> BatchOutputs:
        if self.loss.max() > negligible_loss or self._needs_gradient_of_loss():
            return self._solve_with(self.in_layer, expansion, orders)[0]
        outputs, intensity = self._solve_with(self.in_layer.real, expansion, orders)
        is_resonant = self.loss * intensity > negligible_loss  # a resonance magnifies the loss
        if not is_resonant.any():
            return outputs
        if is_resonant.all() or not self.batch.is_independent:
            return self._solve_with(self.in_layer, expansion, orders)[0]
        with_loss = _Pillar(*self.batch.part(self.problem, is_resonant)).solve(expansion, orders, negligible_loss=0.0)
        return {name: values.index_put((is_resonant,), with_loss[name]) for name, values in outputs.items()}

    def _needs_gradient_of_loss(self) -> bool:
        materials = [medium for medium in (self.problem.material, self.problem.above) if isinstance(medium, Material)]
        values = [value for material in materials for value in (material.index, material.epsilon)]
        return any(isinstance(value, Tensor) and value.is_complex() and value.requires_grad for value in values)

    def _solve_with(self, in_layer: Tensor, expansion: Expansion, orders: int) -> tuple[BatchOutputs, Tensor]:
        """Give the outputs with these permittivities in and around the pillar, and the highest mean |E|² on a face.

        Both polarisations are rows of one solve: first all members as they are, and then all of them turned.
        """
        fills = self.sizes / self.period
        fills = torch.where(fills > 1, 1, fills)  # on its bound, `clamp` has no gradient from torch 2.14 on
        needs_turning = self.sizes.requires_grad or not torch.equal(_turned(self.sizes), self.sizes)
        polarizations = 2 if needs_turning else 1
        lengths, widths = (torch.cat([fills, _turned(fills)], dim=-1) if needs_turning else fills).unbind(1)
        inside, outside = in_layer.repeat(1, polarizations)
        section = expansion(PillarOutline(self.problem.shape, lengths, widths, inside, outside), orders)
        outputs, intensity = _response(
            section,
            half_spaces=self.half_spaces.repeat(1, polarizations),
            to_k_squared=(self.batch.wavelength / self.period).repeat(polarizations) ** 2,
            height=self.height.repeat(polarizations),
            independent_members=self.batch.independent_members,
        )
        if self.problem.reference_planes:
            lower, upper = (self.k * self.batch.real(plane) for plane in self.problem.reference_planes)
            below, above = self.half_spaces.sqrt()
            before, after = phases_to_planes((below, above), (torch.zeros_like(lower), self.height), (lower, upper))
            outputs["jxx"] = outputs["jxx"] * (1j * (before + after)).exp().repeat(polarizations)

        members = self.batch.size
        along_x = {name: values[:members] for name, values in outputs.items()}
        along_y = {TURNED[name]: values[-members:] for name, values in outputs.items()}
        both = along_x | along_y
        return {name: both[name] for name in TURNED}, intensity.reshape(polarizations, members).amax(dim=0)


def _turned(sizes: Tensor) -> Tensor:
    """Turn sizes of the shape [rectangle, axis, member] by a right angle, which also swaps a cross's two arms."""
    return sizes.flip(0, 1)


def _response(
    section: CrossSection, half_spaces: Tensor, to_k_squared: Tensor, height: Tensor, independent_members: int
) -> tuple[BatchOutputs, Tensor]:
    """Give the outputs for light polarised along x, and the mean |E|² on the brighter face, for each row.

    Let e be the tangential E, and h the tangential H turned by a right angle. With G the gradient across the cell and
    K the curl of the curl, both in units of k, eliminating Ez and Hz from Maxwell's equations leaves a layer with

        P = 1 − G εz⁻¹ Gᵀ,    Q = ε − K.

    Args:
        section: The matrices G, K, ε and εz.
        half_spaces: The permittivities below and above, as [side, row].
        to_k_squared: (wavelength / period)², which brings the section's squared wavenumbers to units of k².
        height: The pillar's height in units of 1/k.
        independent_members: As for `solve_stack`.
    """
    curl_curl = to_k_squared[:, None, None] * section.curl_curl
    gradient = section.gradient.to(section.normal_epsilon.dtype).expand(len(height), -1, -1)
    through_ez = gradient @ torch.linalg.solve(section.normal_epsilon, gradient.mT)
    p = identity_like(curl_curl) - to_k_squared[:, None, None] * through_ez
    layer = Layer(p, section.tangential_epsilon - curl_curl, height, is_symmetric=True)

    (below, above), incident = _half_space_waves(section, curl_curl, half_spaces, to_k_squared)
    jumps = {0: 2 * (below * incident[:, None]).sum(dim=-1, keepdim=True)}
    bottom, top = (e[..., 0] for e in solve_stack([layer], below, above, jumps, independent_members).e)

    index_below, index_above = half_spaces.sqrt()
    incoming = index_below.real
    reflected = bottom - incident
    transmittance = flux(top[..., None], above @ top[..., None])[:, 0] / incoming
    reflectance = flux(reflected[..., None], below @ reflected[..., None])[:, 0] / incoming
    interference = 2 * index_below.imag * (reflected * incident).sum(dim=-1).imag / incoming
    outputs = {
        "jxx": (top * incident).sum(dim=-1) * (index_above.real / incoming).sqrt(),
        "transmittance_x": transmittance,
        "reflectance_x": reflectance,
        "absorptance_x": 1 - reflectance + interference - transmittance,
    }
    return outputs, torch.stack([bottom, top]).detach().abs().square().sum(dim=-1).amax(dim=0)


def _half_space_waves(
    section: CrossSection, curl_curl: Tensor, half_spaces: Tensor, to_k_squared: Tensor
) -> tuple[Tensor, Tensor]:
    """Give the half-spaces' admittances as [side, row, n, n], and the plane wave along z as [row, n].

    A half-space has the admittance (ε − K) / kz, where kz² is ε less the squared wavenumber λ of each of the empty
    cell's modes. Where those modes move with the pillar's sizes, first-order perturbation theory gives the gradient.
    A change δ of the Laplacian changes the entry (i, j) of the matrix 1/kz by δᵢⱼ / (kzᵢ kzⱼ (kzᵢ + kzⱼ)), and adds
    −δ₀ⱼ / λⱼ of mode j to the plane wave. Neither has a difference in its denominator, so modes may be degenerate.
    """
    squared_wavenumbers = section.squared_wavenumbers
    identity = identity_like(curl_curl)
    kz = normal_wavenumber(half_spaces[..., None] - to_k_squared[:, None] * squared_wavenumbers)
    uniform_q = half_spaces[..., None, None] * identity - curl_curl
    admittances = uniform_q * (1 / kz)[..., None]
    plane_wave = identity[0].expand(len(to_k_squared), -1)
    if section.laplacian_change is None:
        return admittances, plane_wave

    kz_i = kz[..., :, None]
    kz_j = kz[..., None, :]
    change = to_k_squared[:, None, None] * section.laplacian_change / (kz_i * kz_j * (kz_i + kz_j))
    # The plane wave's own term is left out, and its λ of zero is kept out of the denominator.
    admixture = (1 - plane_wave) * section.laplacian_change[:, 0] / (squared_wavenumbers + plane_wave)
    return admittances + change @ uniform_q, plane_wave - admixture
