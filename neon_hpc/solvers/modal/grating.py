"""A periodic 2D problem by the Fourier modal method: its sources, its solve and its outputs.

A field is a tensor [member, order] of the coefficients of the diffraction orders at one height.
"""

import math
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import Line, LineProbe, LineSource, PlaneWave, PointSource, Probe
from neon_hpc.solvers.faces import phases_to_planes
from neon_hpc.solvers.guarantees import ROUNDING, check_power
from neon_hpc.solvers.modal.batch import BatchOutputs, ProblemBatch
from neon_hpc.solvers.modal.diffraction import ABOVE, BELOW, DiffractionOrders, mean_wave
from neon_hpc.solvers.modal.grating_layers import Cuts
from neon_hpc.solvers.modal.stack import solve_stack
from neon_hpc.solvers.modal.tiles import Tiles

Emitter = PointSource | LineSource

# The share of an emitter's near field that rounding may turn into power.
_NEAR_FIELD_ROUNDING = 1e-8


def solve_grating(problem: Helmholtz, batch: ProblemBatch, orders: int, *, checked: bool) -> BatchOutputs:
    """Solve a grating once.

    Args:
        problem: A periodic problem of rectangles and pixel maps.
        batch: Its members.
        orders: The field is expanded in the Fourier orders −`orders` to `orders`.
        checked: Whether to check that the answer conserves power.

    Raises:
        InputError: The modal method cannot take this problem.
        SolveError: The check fails.
    """
    grating = _Grating(problem, batch, orders)
    outputs = grating.solve()
    if checked:
        grating.check(outputs)
    return outputs


def grating_permittivities(problem: Helmholtz, batch: ProblemBatch) -> list[Tensor]:
    """Give those of each half-space and shape as [member, tile], with one member if all have the same."""
    problem.check_suits_rcwa()
    media = [batch.permittivity(medium)[:, None] for medium in (problem.below, problem.above)]
    return media + [Tiles.of(shape, batch).epsilon.flatten(1) for shape in problem.shapes]


def grating_choices(problem: Helmholtz, batch: ProblemBatch, most_orders: int) -> list[Hashable]:
    """Give, for each member, all that `solve_grating` chooses once for a whole batch.

    That is whether the half-spaces differ, how many orders the outputs show, which gaps are layers, and the order
    of the cuts, which tells what shapes a layer holds.
    """
    grating = _Grating(problem, batch, most_orders)
    cuts = grating.cuts(has_interface=True)
    media_differ = grating.orders.media[BELOW] != grating.orders.media[ABOVE]
    shown_orders = grating.orders.highest_propagating()[:, None]
    choices = torch.cat([media_differ, shown_orders, cuts.is_thick, cuts.ranks], dim=1)
    return [tuple(row) for row in choices.tolist()]


class _Grating:
    def __init__(self, problem: Helmholtz, batch: ProblemBatch, highest: int) -> None:
        self.problem = problem
        self.batch = batch
        self.orders = DiffractionOrders(problem, batch, highest)
        if problem.has_plane_wave:
            check_lets_light_in(self.orders.media[BELOW])
        self.tiles = [Tiles.of(shape, batch) for shape in problem.shapes]
        self.faces = batch.faces(problem)
        self.emitters = [source for source in problem.sources if not isinstance(source, PlaneWave)]

    def cuts(self, has_interface: bool) -> Cuts:
        items: list[Emitter | Probe] = [*self.emitters, *self.problem.probes]
        return Cuts(self.faces, self.tiles, has_interface, [self._height(item) for item in items])

    def solve(self) -> BatchOutputs:
        media = self.orders.media
        cuts = self.cuts(has_interface=media.requires_grad or not torch.equal(media[BELOW], media[ABOVE]))
        layers = cuts.layers(self.orders, self.problem.polarization)
        below, above = self.orders.admittance
        jumps = {face: jump[..., None] for face, jump in self._jumps(cuts).items()}
        fields = torch.stack(solve_stack(layers, below, above, jumps, self.batch.independent_members).e, dim=1)[..., 0]
        members = torch.arange(len(fields), device=fields.device)

        at_ends = [fields[members, cuts.stack_face(ranks)] for ranks in cuts.face_ranks]
        at_marks = [fields[members, cuts.stack_face(ranks)] for ranks in cuts.mark_ranks]
        at_emitters = at_marks[: len(self.emitters)]
        at_probes = at_marks[len(self.emitters) :]
        outputs = self._scattering(at_ends) if self.problem.has_plane_wave else self._emission(at_ends, at_emitters)
        for probe, field in zip(self.problem.probes, at_probes, strict=True):
            outputs |= self._reading(probe, field)
        return outputs

    def check(self, outputs: BatchOutputs) -> None:
        """Check the balance of power. What is absorbed is worked out as what is missing, so it needs a loss."""
        is_lossy = (self.orders.media.imag > 0).any(dim=0)[:, 0]
        for tiles in self.tiles:
            is_lossy = is_lossy | (tiles.epsilon.imag > 0).flatten(1).any(dim=1)
        if self.problem.has_plane_wave:
            names = ("transmittance", "reflectance", "absorptance")
        else:
            names = ("power_above", "power_below", "absorbed_power")
        upwards, downwards, absorbed = (outputs[name].detach() for name in names)
        supplied = upwards + downwards + absorbed
        allowed = ROUNDING * supplied.abs()
        # A source that sends out no wave still has a near field, whose rounding must not count as power.
        for emitter in self.emitters:
            near_field = self.orders.period[:, 0] * self.batch.complex(emitter.amplitude).abs().square()
            allowed = allowed + _NEAR_FIELD_ROUNDING * near_field.detach()
        check_power(supplied, upwards, downwards, absorbed * is_lossy, allowed=allowed)

    def _height(self, item: Emitter | Probe) -> Tensor:
        y = item.y if isinstance(item, Line) else item.position[1]
        return self.batch.real(y)[:, None]

    def _stretch(self, item: Emitter | Probe) -> tuple[Tensor, Tensor]:
        """Give the middle and the length of the stretch of x that a source or probe lies on, each as [member, 1]."""
        if not isinstance(item, Line):
            return self.batch.real(item.position[0])[:, None], torch.zeros_like(self.orders.k)
        if not isinstance(item.x, tuple | list):
            return torch.zeros_like(self.orders.k), self.orders.period
        start, end = (self.batch.real(x)[:, None] for x in item.x)
        return (start + end) / 2, end - start

    def _current(self, emitter: Emitter) -> Tensor:
        """Expand an emitter's current in the orders. A sheet's phase follows that of order 0 along x."""
        orders = self.orders
        middle, length = self._stretch(emitter)
        amplitude = self.batch.complex(emitter.amplitude)[:, None]
        if isinstance(emitter, PointSource):
            return amplitude / orders.period * mean_wave(-orders.k * orders.kx, middle, length)
        lattice_wavenumbers = 2 * math.pi * orders.numbers / orders.period
        return amplitude * length.abs() / orders.period * mean_wave(-lattice_wavenumbers, middle, length)

    def _jumps(self, cuts: Cuts) -> dict[int, Tensor]:
        """Give the jumps of h that drive the stack. An emitter may lie on another face in each member."""
        orders = self.orders
        if self.problem.has_plane_wave:
            at_lowest_cut = (1j * orders.k * orders.ky[BELOW, :, orders.highest, None] * cuts.heights[:, :1]).exp()
            incident = (orders.numbers == 0) * at_lowest_cut
            return {0: 2 * orders.admittance[BELOW] * incident}
        jumps: dict[int, Tensor] = {}
        for emitter, ranks in zip(self.emitters, cuts.mark_ranks, strict=False):
            faces = cuts.stack_face(ranks)
            current = self._current(emitter)
            for face in faces.unique().tolist():
                jumps[face] = jumps.get(face, 0) - current * (faces == face)[:, None]
        return jumps

    def _reading(self, probe: Probe, field: Tensor) -> BatchOutputs:
        """Give a probe's outputs from the field at its height."""
        middle, length = self._stretch(probe)
        wavenumbers = self.orders.k * self.orders.kx
        outputs = {probe.name: (field * mean_wave(wavenumbers, middle, length)).sum(dim=1)}
        if isinstance(probe, LineProbe) and probe.samples:
            x = middle + length * (self.batch.arange(int(probe.samples)) / (probe.samples - 1) - 0.5)
            waves = (1j * x[..., None] * wavenumbers[:, None]).exp()
            outputs[f"{probe.name}_field"] = (waves @ field[..., None])[..., 0]
        return outputs

    def _emission(self, at_ends: Sequence[Tensor], at_emitters: Sequence[Tensor]) -> BatchOutputs:
        """Give where the emitters' power goes, from the fields at the structure's faces and at the emitters.

        A half-space gets what crosses its face, and what the emitters inside it give out, less what they send in.
        """
        orders = self.orders
        powers = [orders.power(at_ends[side], side).sum(dim=1) for side in (BELOW, ABOVE)]
        supplied = torch.zeros_like(powers[BELOW])
        for emitter, field in zip(self.emitters, at_emitters, strict=True):
            jump = -self._current(emitter)
            given_out = (field.conj() * jump).sum(dim=1).real
            supplied = supplied + given_out
            for side, outward in ((BELOW, -1), (ABOVE, 1)):
                depth = outward * (self._height(emitter) - self.faces[side][:, None])
                arriving = jump * (1j * orders.k * orders.ky[side] * depth.clamp(min=0)).exp()
                sent_in = (at_ends[side].conj() * arriving).sum(dim=1).real
                powers[side] = powers[side] + (depth[:, 0] > 0) * (given_out - sent_in)
        below, above, supplied = (power * orders.period[:, 0] for power in (*powers, supplied))
        return {"power_above": above, "power_below": below, "absorbed_power": supplied - above - below}

    def _scattering(self, at_ends: Sequence[Tensor]) -> BatchOutputs:
        """Give what becomes of a plane wave, from the fields at the structure's lowest and highest face."""
        orders = self.orders
        specular = orders.highest
        k = orders.k[:, 0]
        ky_below, ky_above = orders.ky[..., specular]
        admittance_below, admittance_above = orders.admittance[..., specular]
        incoming = admittance_below.real

        incident = (1j * k * ky_below * self.faces[BELOW]).exp()[:, None]
        reflected = at_ends[BELOW] / incident - (orders.numbers == 0).double()
        transmitted = at_ends[ABOVE] / incident
        reflected_orders = orders.power(reflected, BELOW) / incoming[:, None]
        transmitted_orders = orders.power(transmitted, ABOVE) / incoming[:, None]
        reflectance = reflected_orders.sum(dim=1)
        transmittance = transmitted_orders.sum(dim=1)
        # In an absorbing substrate the incident and the reflected wave interfere, so their powers do not add.
        interference = 2 * admittance_below.imag * reflected[:, specular].imag / incoming

        planes = self.problem.reference_planes
        lower, upper = map(self.batch.real, planes) if planes else self.faces
        phases = phases_to_planes((k * ky_below, k * ky_above), self.faces, (lower, upper))
        before, after = ((1j * phase).exp() for phase in phases)
        # This makes |t|² a share of the power. The root is kept off zero, where its gradient is infinite.
        ratio = admittance_above.real / incoming
        to_power = torch.where(ratio > 0, ratio, 1.0).sqrt() * (ratio > 0)

        is_shown = orders.numbers.abs() <= orders.highest_propagating().max()
        return {
            "transmittance": transmittance,
            "reflectance": reflectance,
            "absorptance": 1 - reflectance - transmittance + interference,
            "lower_plane": lower,
            "upper_plane": upper,
            "t": transmitted[:, specular] * before * after * to_power,
            "r": reflected[:, specular] * before**2,
            "reflected_orders": reflected_orders[:, is_shown],
            "transmitted_orders": transmitted_orders[:, is_shown],
        }
