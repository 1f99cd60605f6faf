"""A solved field, and the outputs read from it."""

import cmath
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import LineProbe, PointProbe, PointSource
from neon_hpc.solvers.estimates import ESTIMATE, aim_of
from neon_hpc.solvers.guarantees import ROUNDING, check_power
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.far_field import absorbs, far_field_power
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Medium, Mesh
from neon_hpc.solvers.helmholtz.ports import Port, highest_propagating_order
from neon_hpc.solvers.named_outputs import NamedOutputs

# The share of the power by which a balance may miss that rests on an absorber, or on the five-point scheme's faces.
ROUGH_BALANCE = 0.05


def scalar_outputs(problem: Helmholtz) -> dict[str, type]:
    """The names and types of the single numbers that solving a problem gives."""
    if problem.period and problem.has_plane_wave:
        real, others = ["transmittance", "reflectance", "absorptance", "lower_plane", "upper_plane"], ["t", "r"]
    elif problem.has_plane_wave:
        real, others = ["scattering_width", "absorption_width"], []
    else:
        real, others = (
            [*(["power_above", "power_below"] if problem.period else ["radiated_power"]), "absorbed_power"],
            [],
        )
    has_finite_peak = not any(isinstance(source, PointSource) for source in problem.sources)
    if has_finite_peak and problem.method == "fem":
        real.append("peak_intensity")
    if aim_of(problem):
        real.append(ESTIMATE)
    return dict.fromkeys(real, float) | dict.fromkeys(others + [probe.name for probe in problem.probes], complex)


class Solution(NamedOutputs):
    """The outputs by name, as in `solution["transmittance"]`, and the field anywhere.

    `orders` labels the entries of `transmitted_orders` and `reflected_orders`.
    """

    def __init__(
        self,
        mesh: Mesh,
        medium: Medium,
        ports: list[Port],
        ends: list[DenseBlock],
        load: Array,
        solved: Array,
        background: Array | None,
    ) -> None:
        """`solved` answers `load`. With a `background`, it is the scattered field alone."""
        self.mesh, self._scene, self._medium, self._ports = mesh, mesh.scene, medium, ports
        self._values = solved if background is None else solved + background
        problem = self._scene.problem
        last = highest_propagating_order(self._scene) if ports else -1
        self.orders = np.arange(-last, last + 1)
        self._in_shapes = self._shape_cells()
        self.outputs = self._periodic_outputs(load) if ports else self._open_outputs(ends, load, solved)
        if "peak_intensity" in scalar_outputs(problem):
            self.outputs["peak_intensity"] = mesh.peak_intensity(self._values)
        for probe in problem.probes:
            self.outputs |= self._probe(probe)

    def field(self, x: ArrayLike, y: ArrayLike) -> Array:
        """The total Ez or Hz at points whose coordinates broadcast together. NaN outside an open problem's domain."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        scene, field = self._scene, np.full(x.shape, np.nan, complex)
        bottom, top = self.mesh.port_heights()
        inside = (bottom - scene.snap <= y) & (y <= top + scene.snap)
        if scene.period is None:
            inside &= (scene.x[0] - scene.snap <= x) & (x <= scene.x[1] + scene.snap)
        field[inside] = self.mesh.evaluate(self._values, x[inside], y[inside])
        for port in self._ports:
            beyond = ~inside & (port.outward * (y - port.height) > 0)
            if beyond.any() and port.outward * (port.height - port.face) > 0:
                field[beyond] = port.field_beyond(self._values, x[beyond], y[beyond])
        return field

    def _shape_cells(self) -> Array:
        background = self.mesh.medium(self._scene.paint_background)
        differs = (self._medium.mass != background.mass) | (self._medium.ax != background.ax)
        if self._scene.period:  # a shape is no part of a half-space, even if it is of the same material
            differs |= self._scene.covers(self.mesh.cell_x, self.mesh.cell_y)
        return np.asarray(differs & self.mesh.in_domain())

    def _lost(self, cells: Array) -> float:
        return self.mesh.lost_power(self._medium, self._values, cells)

    def _into_half_space(self, port: Port) -> float:
        """What leaves through a port, and what its half-space absorbs on the way."""
        power = float(port.power(port.leaving(self._values)).sum())
        if port.epsilon.imag:
            power += self._lost(~self._in_shapes & self.mesh.in_domain() & (port.outward * self.mesh.cell_y > 0))
        return power

    def _check_supply(self, load: Array, solved: Array, *parts: float) -> None:
        """Check the parts against the work that the load does, which may be far below that of its near field."""
        work = complex(np.vdot(solved, load)) / self._scene.k
        share = ROUNDING if self._scene.has_ports and self.mesh.order > 1 else ROUGH_BALANCE
        check_power(-work.imag, *parts, allowed=share * abs(work.imag) + 1e-6 * abs(work) + 1e-14)

    def _periodic_outputs(self, load: Array) -> dict[str, Any]:
        scene, (lower, upper) = self._scene, self._ports
        absorbed = self._lost(self._in_shapes)
        if not scene.problem.has_plane_wave:
            above, below = self._into_half_space(upper), self._into_half_space(lower)
            if scene.has_ports:
                self._check_supply(load, self._values, above, below, absorbed)
            return {"power_above": above, "power_below": below, "absorbed_power": absorbed}
        planes = scene.problem.reference_planes or scene.faces
        incoming = float(lower.power(np.array(lower.incident(lower.face)))[lower.specular])
        outputs: dict[str, Any] = {"lower_plane": planes[0], "upper_plane": planes[1]}
        for port, plane, amplitude, orders in (
            (lower, planes[0], "r", "reflected"),
            (upper, planes[1], "t", "transmitted"),
        ):
            leaving, zero = port.leaving_face(self._values), port.specular
            outputs[f"{orders}_orders"] = port.power(leaving)[zero + self.orders] / incoming
            shift = cmath.exp(1j * port.ky[zero] * port.outward * (plane - port.face))
            scale = math.sqrt(max(port.flux[zero].real, 0) / lower.flux[lower.specular].real)
            outputs[amplitude] = complex(leaving[zero] * shift * scale / lower.incident(planes[0]))
        shares = {
            "transmittance": self._into_half_space(upper) / incoming,
            "reflectance": float(outputs["reflected_orders"].sum()),
            "absorptance": absorbed / incoming,
        }
        if absorbs(scene.below):
            # It takes power from evanescent orders too, which counts as reflected. In it, the incident and the
            # reflected wave also interfere.
            flux = lower.flux[lower.specular]
            specular = lower.leaving_face(self._values)[lower.specular] / lower.incident(lower.face)
            entering = shares["transmittance"] + shares["absorptance"]
            shares["reflectance"] = float(1 + 2 * flux.imag * specular.imag / flux.real - entering)
        # An absorber sends some light back, so only exact ports balance.
        supplied = 1.0 if scene.has_ports and not scene.below.imag else sum(shares.values())
        check_power(supplied, *shares.values(), allowed=ROUNDING if self.mesh.order > 1 else ROUGH_BALANCE)
        return shares | outputs

    def _open_outputs(self, ends: list[DenseBlock], load: Array, solved: Array) -> dict[str, Any]:
        scene, mesh = self._scene, self.mesh
        escaping = mesh.lost_power(mesh.with_absorber(self._medium), solved, ~mesh.in_domain())
        escaping -= sum(np.vdot(solved[end.nodes], end.matrix @ solved[end.nodes]).imag for end in ends) / scene.k
        in_background = mesh.lost_power(self._medium, solved, mesh.in_domain() & ~self._in_shapes)
        in_shapes = mesh.lost_power(self._medium, solved, self._in_shapes)
        self._check_supply(load, solved, escaping, in_background, in_shapes)
        leaving = float(escaping + in_background)
        if scene.problem.has_plane_wave:
            intensity = float((np.sqrt(scene.below) * scene.stiffness(scene.below)).real)
            absorbed = self._lost(self._in_shapes)
            return {"scattering_width": leaving / intensity, "absorption_width": absorbed / intensity}
        if not absorbs(Layers(scene).permittivities):
            radiated = leaving
        elif scene.has_guide:  # nothing is known in closed form of what becomes of its light
            radiated = float(escaping)
        else:
            radiated = self._far_field_power(load)
            check_power(leaving, radiated, leaving - radiated, allowed=ROUGH_BALANCE * (leaving + in_shapes) + 1e-14)
        return {"radiated_power": radiated, "absorbed_power": max(leaving - radiated, 0.0) + in_shapes}

    def _far_field_power(self, load: Array) -> float:
        """The shapes act as currents in the bare background, beside the sources."""
        mesh = self.mesh
        bare = mesh.medium(self._scene.paint_background)
        currents = load + (mesh.apply(bare, self._values) - mesh.apply(self._medium, self._values))
        nodes = np.flatnonzero(currents)
        x, y = mesh.nodes()
        return far_field_power(self._scene, x[nodes], y[nodes], currents[nodes])

    def _probe(self, probe: PointProbe | LineProbe) -> dict[str, Any]:
        if isinstance(probe, PointProbe):
            return {probe.name: complex(self.field(*probe.position))}
        start, end = probe.ends(self._scene.x, self._scene.y)
        x, y, weights = self.mesh.along(start, end)
        outputs: dict[str, Any] = {probe.name: complex(self.field(x, y) @ weights / weights.sum())}
        if probe.samples:
            outputs[f"{probe.name}_field"] = self.field(*np.linspace(start, end, int(probe.samples)).T)
        return outputs
