"""A periodic 2D problem, cut into layers at every face, source and probe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.shapes import Pixels, Rectangle
from neon_hpc.problems.sources import Line, LineProbe, PlaneWave, PointProbe, PointSource, Probe, Source
from neon_hpc.solvers.guarantees import ROUNDING, check_power
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.stack import Layer, normal_wavenumber, solve_stack


@dataclass(frozen=True)
class _Tiles:
    """Rectangles in rows and columns. `epsilon` is [batch or 1, row, column]; a layer has no `x`."""

    x: Tensor | None
    y: Tensor
    epsilon: Tensor


def _tiles(batch: ProblemBatch, shape: Rectangle | Pixels) -> _Tiles:
    epsilon = batch.pixel_map(shape) if isinstance(shape, Pixels) else batch.permittivity(shape.material)[:, None, None]

    def edges(span: Sequence[float], count: int) -> Tensor:
        return torch.lerp(batch.real(span[0])[:, None], batch.real(span[1])[:, None], batch.arange(count + 1) / count)

    return _Tiles(
        None if shape.x is None else edges(shape.x, epsilon.shape[2]), edges(shape.y, epsilon.shape[1]), epsilon
    )


class _Grating:
    def __init__(self, problem: Helmholtz, batch: ProblemBatch, highest: int) -> None:
        problem.check_suits_rcwa()
        self.problem, self.batch, self.highest = problem, batch, highest
        self.k, self.period = 2 * math.pi / batch.wavelength[:, None], batch.real(problem.period)[:, None]
        self.media = torch.stack([batch.permittivity(problem.below), batch.permittivity(problem.above)])[..., None]
        if problem.has_plane_wave:
            check_lets_light_in(self.media[0])
        self.tiles = [_tiles(batch, shape) for shape in problem.shapes if isinstance(shape, Rectangle | Pixels)]
        self.orders = batch.arange(-self.highest, self.highest + 1)
        along = self.media[0].sqrt().real * batch.real(problem.angle).deg2rad().sin()[:, None]
        self.kx = along + 2 * math.pi / (self.k * self.period) * self.orders
        self.ky = normal_wavenumber(self.media - self.kx**2)
        self.admittance = self.ky / self.media if problem.polarization == "Hz" else self.ky

    def solve(self) -> dict[str, Tensor]:
        problem = self.problem
        ends = self.batch.faces(problem)
        has_interface = self.media.requires_grad or not torch.equal(*self.media)
        interface = torch.zeros_like(self.k)[:, : int(has_interface)]
        items = [item for item in (*problem.sources, *problem.probes) if not isinstance(item, PlaneWave)]
        item_heights = torch.cat([interface[:, :0], *map(self._height, items)], dim=1)
        parts = [ends[0][:, None], *(tiles.y for tiles in self.tiles), interface, item_heights, ends[1][:, None]]
        # Layers are painted by the order of their faces, which stays clear where faces coincide.
        heights, order = torch.cat(parts, dim=1).sort(dim=1, stable=True)
        lowest, *tile_ranks, interface_rank, item_ranks, highest = order.argsort(dim=1).split(
            [part.shape[1] for part in parts], dim=1
        )
        ranked = [replace(tiles, y=ranks.double()) for tiles, ranks in zip(self.tiles, tile_ranks, strict=True)]
        # A layer of no thickness does nothing, but it has a gradient.
        is_layer = (heights.diff(dim=1) > 1e-12).any(dim=0) | heights.requires_grad
        face_of = torch.cat([is_layer.new_zeros(1), is_layer]).cumsum(0)
        layers = [
            self._layer(
                ranked, i + 0.5, (interface_rank > i).any(dim=1, keepdim=True), heights[:, i + 1] - heights[:, i]
            )
            for i in is_layer.nonzero()[:, 0].tolist()
        ]

        jumps: dict[int, Tensor] = {}
        incident = (
            (self.orders == 0)
            * (1j * self.k * self.ky[0, :, self.highest, None] * heights[:, :1]).exp()
            * problem.has_plane_wave
        )
        jumps[0] = 2 * self.admittance[0] * incident
        for item, faces in zip(items, face_of[item_ranks].T, strict=True):
            for face in faces.unique().tolist() if hasattr(item, "amplitude") else ():
                jumps[face] = jumps.get(face, 0) - self._current(item) * (faces == face)[:, None]
        fields = torch.stack(
            solve_stack(layers, torch.diag_embed(self.admittance[0]), torch.diag_embed(self.admittance[1]), jumps),
            dim=1,
        )

        def at(ranks: Tensor) -> Tensor:
            return fields[torch.arange(len(fields), device=ranks.device), face_of[ranks]]

        at_ends = [at(lowest[:, 0]), at(highest[:, 0])]
        if problem.has_plane_wave:
            outputs = self._scattering(at_ends, ends)
        else:
            sources = [(item, at(ranks)) for item, ranks in zip(items, item_ranks.T, strict=True)]
            outputs = self._emission(sources[: len(problem.sources)], at_ends, ends)
        for item, ranks in zip(items, item_ranks.T, strict=True):
            if isinstance(item, PointProbe | LineProbe):
                outputs |= self._probe(item, at(ranks))
        return outputs

    def check(self, outputs: dict[str, Tensor]) -> None:
        """The absorbed power is worked out as what is missing, so without loss there must be none."""
        is_lossy = (self.media.imag > 0).any(dim=0)[:, 0]
        for tiles in self.tiles:
            is_lossy = is_lossy | (tiles.epsilon.imag > 0).flatten(1).any(dim=1)
        if self.problem.has_plane_wave:
            names = ("transmittance", "reflectance", "absorptance")
        else:
            names = ("power_above", "power_below", "absorbed_power")
        upwards, downwards, absorbed = (outputs[name].detach() for name in names)
        supplied = upwards + downwards + absorbed
        # A source that sends out no wave still has a near field, whose rounding must not count as power.
        amplitudes = [self.batch.complex(getattr(source, "amplitude", 0)) for source in self.problem.sources]
        near_field = (self.period[:, 0] * torch.stack(amplitudes).abs().square().sum(dim=0)).detach()
        allowed = ROUNDING * supplied.abs() + 1e-8 * near_field
        check_power(supplied, upwards, downwards, absorbed * is_lossy, allowed=allowed)

    def _height(self, item: Source | Probe) -> Tensor:
        return self.batch.real(item.y if isinstance(item, Line) else item.position[1])[:, None]  # type: ignore[union-attr]

    def _span(self, item: Source | Probe) -> tuple[Tensor, Tensor]:
        """The middle of its stretch of x, and the length."""
        if isinstance(item, PointSource | PointProbe):
            return self.batch.real(item.position[0])[:, None], torch.zeros_like(self.k)
        if not isinstance(item, Line) or not isinstance(item.x, tuple | list):
            return torch.zeros_like(self.k), self.period
        start, end = (self.batch.real(x)[:, None] for x in item.x)
        return (start + end) / 2, end - start

    def _mean_wave(self, wavenumbers: Tensor, middle: Tensor, length: Tensor) -> Tensor:
        return (1j * wavenumbers * middle).exp() * torch.sinc(wavenumbers * length / (2 * math.pi))

    def _current(self, source: Source | Probe) -> Tensor:
        (middle, length), amplitude = self._span(source), self.batch.complex(getattr(source, "amplitude", 0))[:, None]
        if isinstance(source, PointSource):
            return amplitude / self.period * self._mean_wave(-self.k * self.kx, middle, length)
        return (
            amplitude
            * length.abs()
            / self.period
            * self._mean_wave(-2 * math.pi * self.orders / self.period, middle, length)
        )

    def _probe(self, probe: PointProbe | LineProbe, field: Tensor) -> dict[str, Tensor]:
        middle, length = self._span(probe)
        outputs = {probe.name: (field * self._mean_wave(self.k * self.kx, middle, length)).sum(dim=1)}
        if isinstance(probe, LineProbe) and probe.samples:
            x = middle + length * (self.batch.arange(int(probe.samples)) / (probe.samples - 1) - 0.5)
            outputs[f"{probe.name}_field"] = (
                (1j * x[..., None] * (self.k * self.kx)[:, None]).exp() @ field[..., None]
            )[..., 0]
        return outputs

    def _power(self, field: Tensor, side: int) -> Tensor:
        return (field.real**2 + field.imag**2) * self.admittance[side].real

    def _emission(
        self, sources: Sequence[tuple[Source | Probe, Tensor]], fields: list[Tensor], faces: list[Tensor]
    ) -> dict[str, Tensor]:
        """From each source with the field at its height, and the fields at the structure's faces.

        A half-space gets what crosses its face, and what the sources inside it give out.
        """
        powers = [self._power(field, side).sum(dim=1) for side, field in enumerate(fields)]
        given = torch.zeros_like(powers[0])
        for source, field in sources:
            jump = -self._current(source)
            its_power = (field.conj() * jump).sum(dim=1).real
            given = given + its_power
            for side, outward in enumerate((-1, 1)):
                distance = outward * (self._height(source) - faces[side][:, None])
                arriving = jump * (1j * self.k * self.ky[side] * distance.clamp(min=0)).exp()
                sent_in = (fields[side].conj() * arriving).sum(dim=1).real
                powers[side] = powers[side] + (distance[:, 0] > 0) * (its_power - sent_in)
        below, above, given = (power * self.period[:, 0] for power in (*powers, given))
        return {"power_above": above, "power_below": below, "absorbed_power": given - above - below}

    def _scattering(self, fields: list[Tensor], faces: list[Tensor]) -> dict[str, Tensor]:
        zero, k = self.highest, self.k[:, 0]
        ky, admittance = self.ky[..., zero], self.admittance[..., zero]
        at_face = (1j * k * ky[0] * faces[0]).exp()[:, None]
        reflected, transmitted = fields[0] / at_face - (self.orders == 0) * 1.0, fields[1] / at_face
        incoming = admittance[0].real
        by_order = [self._power(field, side) / incoming[:, None] for side, field in enumerate((reflected, transmitted))]
        reflectance, transmittance = (power.sum(dim=1) for power in by_order)
        planes = [self.batch.real(plane) for plane in self.problem.reference_planes or ()] or faces
        before, after = (1j * k * ky[0] * (faces[0] - planes[0])).exp(), (1j * k * ky[1] * (planes[1] - faces[1])).exp()
        ratio = admittance[1].real / incoming
        propagates = (self.kx.abs() <= self.media.sqrt().real).any(dim=0).any(dim=0) | (self.orders == 0)
        shown = self.orders.abs() <= self.orders[propagates].abs().max()
        return {
            "transmittance": transmittance,
            "reflectance": reflectance,
            "absorptance": 1
            - reflectance
            - transmittance
            + 2 * admittance[0].imag * reflected[:, zero].imag / incoming,
            "lower_plane": planes[0],
            "upper_plane": planes[1],
            "t": transmitted[:, zero] * before * after * torch.where(ratio > 0, ratio, 1.0).sqrt() * (ratio > 0),
            "r": reflected[:, zero] * before**2,
            "reflected_orders": by_order[0][:, shown],
            "transmitted_orders": by_order[1][:, shown],
        }

    def _layer(self, ranked: list[_Tiles], place: float, is_below: Tensor, thickness: Tensor) -> Layer:
        """The layer at a `place` in the order of all faces, by which the `ranked` tiles give their own."""
        y = torch.full_like(self.k, place)
        present = [tiles for tiles in ranked if ((tiles.y[:, :1] < y) & (y < tiles.y[:, -1:])).any()]
        edges = (
            torch.cat(
                [tiles.x % self.period for tiles in present if tiles.x is not None] or [torch.zeros_like(y)], dim=1
            )
            .sort(dim=1)
            .values
        )
        edges = torch.cat([edges, edges[:, :1] + self.period], dim=1)
        middles, lengths = (edges[:, 1:] + edges[:, :-1]) / 2, edges.diff(dim=1)
        epsilon = torch.where(is_below, self.media[0], self.media[1]).expand_as(middles)
        for tiles in present:
            epsilon = self._painted(epsilon, tiles, middles.detach(), y)

        differences = 2 * math.pi / self.period[..., None] * self.batch.arange(-2 * self.highest, 2 * self.highest + 1)
        spectra = (lengths / self.period)[..., None] * self._mean_wave(
            -differences, middles[..., None], lengths[..., None]
        )
        toeplitz = (self.orders[:, None] - self.orders).long() + 2 * self.highest
        direct, inverse = (torch.stack([epsilon, 1 / epsilon], dim=1) @ spectra)[..., toeplitz].unbind(1)
        identity, thickness = torch.diag_embed(torch.ones_like(self.ky[0])), self.k[:, 0] * thickness
        if self.problem.polarization == "Ez":
            return Layer(identity, direct - torch.diag_embed(self.kx**2), thickness, False)
        q = identity - self.kx[..., None] * torch.linalg.inv(direct) * self.kx[:, None]
        return Layer(torch.linalg.inv(inverse), q, thickness, False)

    def _painted(self, epsilon: Tensor, tiles: _Tiles, x: Tensor, y: Tensor) -> Tensor:
        rows, columns = tiles.epsilon.shape[1:]
        row, column = torch.searchsorted(tiles.y.contiguous(), y) - 1, torch.zeros_like(x, dtype=torch.long)
        if tiles.x is not None:
            edges = tiles.x.detach()
            column = torch.searchsorted(edges, edges[:, :1] + (x - edges[:, :1]) % self.period.detach(), right=True) - 1
        covered = (row >= 0) & (row < rows) & (column < columns)
        place = row.clamp(0, rows - 1) * columns + column.clamp(0, columns - 1)
        return torch.where(covered, tiles.epsilon.flatten(1).expand(len(x), -1).gather(1, place), epsilon)


def grating_permittivities(problem: Helmholtz, batch: ProblemBatch) -> Tensor:
    """All that the half-spaces and shapes of any member have."""
    problem.check_suits_rcwa()
    media = [batch.permittivity(problem.below), batch.permittivity(problem.above)]
    shapes = [_tiles(batch, shape).epsilon for shape in problem.shapes if isinstance(shape, Rectangle | Pixels)]
    return torch.cat([epsilon.flatten() for epsilon in media + shapes])


def solve_grating(problem: Helmholtz, batch: ProblemBatch, orders: int, *, checked: bool) -> dict[str, Tensor]:
    """The outputs over a flat batch, from the Fourier orders −`orders` to `orders`."""
    grating = _Grating(problem, batch, orders)
    outputs = grating.solve()
    if checked:
        grating.check(outputs)
    return outputs
