"""What solving a Helmholtz problem gives: its outputs by name, and the field anywhere."""

import numpy as np
from numpy.typing import ArrayLike

from neon_hpc.arrays import Array, Values
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import LineProbe, PointProbe, PointSource
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.helmholtz.powers import SolvedField, powers_for
from neon_hpc.solvers.linear import Ranks
from neon_hpc.solvers.named_outputs import NamedOutputs

PEAK = "peak_intensity"


def scalar_outputs(problem: Helmholtz) -> dict[str, type]:
    """Give the name and the type of each single number that solving a problem gives, with the real ones first."""
    powers = powers_for(problem).__annotations__
    real_names = [name for name, kind in powers.items() if kind is float]
    if _has_peak(problem):
        real_names.append(PEAK)
    if aim_of(problem):
        real_names.append(ESTIMATE)
    complex_names = [name for name, kind in powers.items() if kind is complex]
    complex_names += [probe.name for probe in problem.probes]
    return dict.fromkeys(real_names, float) | dict.fromkeys(complex_names, complex)


def _has_peak(problem: Helmholtz) -> bool:
    """The field is infinite at a point source, and the modal method gives no field."""
    return problem.method == "fem" and not any(isinstance(source, PointSource) for source in problem.sources)


class Solution(NamedOutputs):
    """The answer to a `Helmholtz` problem. It reads like a dict of its outputs: `solution["transmittance"]`.

    The field u is Ez or Hz, with the time dependence exp(−iωt). A plane wave has amplitude 1 and phase 0 at the
    origin. A source's power is in units of such a wave in vacuum crossing 1 µm.

    A periodic problem under a plane wave gives:
        transmittance: The share of the incident power that enters the upper half-space, with what that absorbs.
        reflectance: The share that returns into the lower half-space, with what that absorbs.
        absorptance: The share that the shapes absorb.
        t, r: The complex amplitudes of u in order 0, at `upper_plane` and at `lower_plane`, relative to the incident
            wave at `lower_plane`. They are scaled so that |t|² and |r|² are shares of the incident power.
        transmitted_orders, reflected_orders: Arrays of the share in each diffraction order of `orders`.
        lower_plane, upper_plane: The y of the two reference planes, in µm.

    An open problem under a plane wave gives:
        scattering_width: The power that the shapes other than layers scatter, into guided waves too, over the
            incident intensity, in µm.
        absorption_width: The power that they absorb, over the incident intensity, in µm.

    A periodic problem with point or line sources gives, for one period:
        power_above, power_below: The power that enters each half-space.
        absorbed_power: The power that the shapes absorb.

    An open problem with point or line sources gives:
        radiated_power: All the power that leaves, if the layers and half-spaces are clear, or if a shape that is no
            layer runs out of the domain. Otherwise it is the power that reaches the far field.
        absorbed_power: The rest of what the sources emit.

    Any problem gives:
        peak_intensity: The largest |u|² in the domain, unless there is a point source.
        error_estimate: The error of the outputs, unless the problem has an `order` and no `tolerance`. It is absolute
            for shares, `t` and `r`, and relative for the others.
        NAME: For each probe of that name, u at its point, or the mean of u along its line.
        NAME_field: For a line probe with `samples`, an array of u at so many even places from its start to its end.

    Attributes:
        outputs: The outputs, as a dict.
        orders: The numbers m of the diffraction orders, from −M to M, which include all that carry power. Order m has
            the wavenumber kx + 2πm / period along x. It is empty for an open problem.
        mesh: The mesh of the finest solve, with its `order` and its `node_count`.
    """

    def __init__(self, solved: SolvedField) -> None:
        problem = solved.mesh.scene.problem
        self.mesh = solved.mesh
        self.orders = solved.orders
        self._ports = solved.ports
        self._values = solved.total
        self._leaving = [port.leaving(solved.total) for port in solved.ports]
        outputs = powers_for(problem).of(solved)._asdict()
        if _has_peak(problem):
            outputs[PEAK] = self.mesh.peak_intensity(self._values)
        for probe in problem.probes:
            outputs |= self._read_probe(probe)
        self.outputs = self.mesh.share.ranks.of_first(outputs)

    def gather(self) -> None:
        """Give every rank the whole field, so that each may call `field` by itself. All must make this call."""
        self._values = self.mesh.gather(self._values)

    def raster(self, x: Array, y: Array) -> Array | None:
        """Give the first rank the field on a grid as [y, x], and the others None. All must make this call."""
        share = self.mesh.share
        if share.ranks.size == 1:
            return self.field(x, y[:, None])
        rows = np.flatnonzero(np.where(self._is_between_ports(y), share.reaches(y), share.ranks.is_first))
        parts = share.ranks.each_on_first((rows, self._field(x, y[rows, None], summed_over=Ranks())))
        if not share.ranks.is_first:
            return None
        raster = np.zeros((len(y), len(x)), complex)
        for rows, part in parts:
            raster[rows] += part
        return raster

    def field(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Give the total field, Ez or Hz, at any points.

        For a picture as [y, x], call `solution.field(x, y[:, None])`.

        Args:
            x: The points' x, in µm.
            y: The points' y, in µm. It broadcasts with `x`.

        Returns:
            Complex amplitudes, in the shape to which `x` and `y` broadcast. A periodic problem's field goes on along
            x, and into each half-space that its domain reaches. An open problem's is NaN outside its domain.
        """
        return self._field(x, y, summed_over=self.mesh.share.ranks)

    def _is_between_ports(self, y: Array) -> Array:
        bottom, top = self.mesh.port_heights()
        snap = self.mesh.scene.snap
        return np.asarray((bottom - snap <= y) & (y <= top + snap))

    def _field(self, x: ArrayLike, y: ArrayLike, *, summed_over: Ranks) -> Array:
        """Give the field at points. Inside the mesh, that is only what the nodes of the given ranks add to it."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        scene = self.mesh.scene
        inside = self._is_between_ports(y)
        if scene.period is None:
            inside &= (scene.x[0] - scene.snap <= x) & (x <= scene.x[1] + scene.snap)
        field = np.full(x.shape, np.nan, complex)
        field[inside] = summed_over.sum(self.mesh.evaluate(self._values, x[inside], y[inside]))
        for port, leaving in zip(self._ports, self._leaving, strict=True):
            beyond = ~inside & (port.outward * (y - port.height) > 0)
            is_in_half_space = port.outward * (port.height - port.face) > 0
            if is_in_half_space and beyond.any():
                field[beyond] = port.field_beyond(leaving, x[beyond], y[beyond])
        return field

    def _read_probe(self, probe: PointProbe | LineProbe) -> Values:
        if isinstance(probe, PointProbe):
            return {probe.name: complex(self.field(*probe.position))}
        start, end = probe.ends(self.mesh.scene.x, self.mesh.scene.y)
        line = self.mesh.along(start, end)
        outputs: Values = {probe.name: complex(self.field(line.x, line.y) @ line.weights / line.weights.sum())}
        if probe.samples:
            x, y = np.linspace(start, end, int(probe.samples)).T
            outputs[f"{probe.name}_field"] = self.field(x, y)
        return outputs
