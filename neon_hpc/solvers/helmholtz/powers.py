"""Where the power of a solved field goes, for each of the four sorts of problem.

The fields of the four named tuples are the outputs' names. `Solution` tells what each means. Every balance is checked
on the way, so a solve that has gone wrong raises a SolveError and gives no numbers. Every power is that of the
whole mesh, so all ranks must ask for it together.
"""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.solvers.guarantees import ROUNDING, check_power
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.far_field import absorbs, far_field_power
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Medium, Mesh
from neon_hpc.solvers.helmholtz.node_share import NodeShare
from neon_hpc.solvers.helmholtz.ports import Port, highest_propagating_order

# The share of the power by which a balance may miss that rests on an absorber, or on the five-point scheme's faces.
ROUGH_BALANCE = 0.05
NO_POWER = 1e-14


@dataclass(frozen=True)
class SolvedField:
    """The field on one rank's share of a mesh, with the parts of the equations that it solves.

    Attributes:
        mesh: The mesh.
        medium: The cells' coefficients, without the absorber.
        ports: The lower and the upper port of a periodic problem; none for an open one.
        ends: The modal ends of an open problem, if it has any.
        load: The right-hand side on each node.
        response: The solution for that load. Under a plane wave with an absorber, it is the scattered field alone.
        total: The total field on each node.
    """

    mesh: Mesh
    medium: Medium
    ports: list[Port]
    ends: list[DenseBlock]
    load: Array
    response: Array
    total: Array

    @cached_property
    def orders(self) -> Array:
        """The numbers of the diffraction orders that are reported; none for an open problem."""
        highest = highest_propagating_order(self.mesh.scene) if self.ports else -1
        return np.arange(-highest, highest + 1)

    @cached_property
    def bare_medium(self) -> Medium:
        """The coefficients of the background alone."""
        return self.mesh.medium(self.mesh.scene.paint_background)

    @cached_property
    def in_shapes(self) -> Array:
        """A mask of the domain's cells that are no part of the background."""
        mesh = self.mesh
        differs = (self.medium.mass != self.bare_medium.mass) | (self.medium.ax != self.bare_medium.ax)
        if mesh.scene.period:  # a shape is no part of a half-space, even if it is of the same material
            differs |= mesh.scene.covers(mesh.cell_x, mesh.cell_y)
        return np.asarray(differs & mesh.in_domain())

    def absorbed_in(self, cells: Array) -> float:
        """Give the power that the cells in a mask take from the total field."""
        return self.mesh.lost_power(self.medium, self.total, cells)

    def into_half_space(self, port: Port) -> float:
        """Give the power that leaves through a port, with what its half-space absorbs on the way there."""
        power = float(port.power(port.leaving(self.total)).sum())
        if port.epsilon.imag:
            on_its_side = port.outward * self.mesh.cell_y > 0
            power += self.absorbed_in(~self.in_shapes & self.mesh.in_domain() & on_its_side)
        return power

    def check_supply(self, *parts: float) -> None:
        """Check that the parts add up to the power that the load supplies, which is −Im(uᴴ f) / k.

        That may be far below the real part, which belongs to the load's near field, and whose rounding is allowed for.
        """
        work = self.mesh.share.dot(self.response, self.load) / self.mesh.scene.k
        share = ROUNDING if self.mesh.scene.has_ports and self.mesh.order > 1 else ROUGH_BALANCE
        check_power(-work.imag, *parts, allowed=share * abs(work.imag) + 1e-6 * abs(work) + NO_POWER)


class Diffraction(NamedTuple):
    """The outputs of a periodic problem under a plane wave."""

    transmittance: float
    reflectance: float
    absorptance: float
    lower_plane: float
    upper_plane: float
    t: complex
    r: complex
    transmitted_orders: Array
    reflected_orders: Array

    @classmethod
    def of(cls, field: SolvedField) -> "Diffraction":
        """Read the orders at the two ports, as shares of the power that arrives at the lower face."""
        scene = field.mesh.scene
        lower, upper = field.ports
        lower_plane, upper_plane = scene.problem.reference_planes or scene.faces
        incident = lower.incident(lower.face)
        incoming = float(lower.power(np.array(incident))[lower.specular])
        reflected = lower.leaving_face(field.total)
        transmitted = upper.leaving_face(field.total)
        reflected_orders = lower.power(reflected)[lower.specular + field.orders] / incoming
        transmitted_orders = upper.power(transmitted)[upper.specular + field.orders] / incoming

        transmittance = field.into_half_space(upper) / incoming
        absorptance = field.absorbed_in(field.in_shapes) / incoming
        reflectance = float(reflected_orders.sum())
        if absorbs(scene.below):
            reflectance = _reflectance_in_loss(lower, reflected[lower.specular] / incident, transmittance + absorptance)
        shares = (transmittance, reflectance, absorptance)
        # An absorber sends some light back, so only exact ports balance.
        supplied = 1.0 if scene.has_ports and not scene.below.imag else sum(shares)
        check_power(supplied, *shares, allowed=ROUNDING if field.mesh.order > 1 else ROUGH_BALANCE)

        def specular_amplitude(port: Port, at_face: Array, plane: float) -> complex:
            """Move order 0 from the face to its plane, and scale it so that its square is a share of the power."""
            shift = cmath.exp(1j * port.ky[port.specular] * port.outward * (plane - port.face))
            scale = math.sqrt(max(port.flux[port.specular].real, 0) / lower.flux[lower.specular].real)
            return complex(at_face[port.specular] * shift * scale / lower.incident(lower_plane))

        t = specular_amplitude(upper, transmitted, upper_plane)
        r = specular_amplitude(lower, reflected, lower_plane)
        return cls(*shares, lower_plane, upper_plane, t, r, transmitted_orders, reflected_orders)


def _reflectance_in_loss(lower: Port, r: complex, entering: float) -> float:
    """Give the reflectance into a half-space that absorbs, from the share of the power that enters the structure.

    In it the incident wave and the reflected one, of relative amplitude r at the face, interfere: with the admittance
    Y, order 0 brings the share 1 − |r|² + 2 Im Y Im r / Re Y to the face. Whatever of that does not enter counts as
    reflected, beside |r|². That includes the power which the half-space takes from evanescent orders.
    """
    admittance = lower.flux[lower.specular]
    return float(1 + 2 * admittance.imag * r.imag / admittance.real - entering)


class PeriodicEmission(NamedTuple):
    """The outputs of a periodic problem with point or line sources."""

    power_above: float
    power_below: float
    absorbed_power: float

    @classmethod
    def of(cls, field: SolvedField) -> "PeriodicEmission":
        """Read the powers of one period."""
        lower, upper = field.ports
        powers = cls(field.into_half_space(upper), field.into_half_space(lower), field.absorbed_in(field.in_shapes))
        if field.mesh.scene.has_ports:
            field.check_supply(*powers)
        return powers


class Scattering(NamedTuple):
    """The outputs of an open problem under a plane wave."""

    scattering_width: float
    absorption_width: float

    @classmethod
    def of(cls, field: SolvedField) -> "Scattering":
        """Divide the scattered and the absorbed power by the incident intensity, which is Re(a √ε) below."""
        scene = field.mesh.scene
        intensity = float((np.sqrt(scene.below) * scene.stiffness(scene.below)).real)
        return cls(_open_balance(field).leaving / intensity, field.absorbed_in(field.in_shapes) / intensity)


class OpenEmission(NamedTuple):
    """The outputs of an open problem with point or line sources."""

    radiated_power: float
    absorbed_power: float

    @classmethod
    def of(cls, field: SolvedField) -> "OpenEmission":
        """Split the emitted power. In a background that absorbs, only what reaches the far field is radiated."""
        scene = field.mesh.scene
        escaping, leaving, in_shapes = _open_balance(field)
        if not absorbs(Layers(scene).permittivities):
            radiated = leaving
        elif scene.has_guide:  # nothing is known in closed form of what becomes of its light
            radiated = escaping
        else:
            radiated = _far_field_power(field)
            check_power(leaving, radiated, leaving - radiated, allowed=ROUGH_BALANCE * (leaving + in_shapes) + NO_POWER)
        return cls(radiated, max(leaving - radiated, 0.0) + in_shapes)


class _OpenBalance(NamedTuple):
    escaping: float  # into the absorber, and through modal ends
    leaving: float  # that, and what the background absorbs within the domain
    in_shapes: float


def _open_balance(field: SolvedField) -> _OpenBalance:
    """Find where the power of an open problem's response goes, and check it against what the load supplies."""
    mesh = field.mesh
    response = field.response
    in_absorber = mesh.lost_power(mesh.with_absorber(field.medium), response, ~mesh.in_domain())
    work_on_ends = sum(_work_on(end, mesh.share, response).imag for end in field.ends)
    escaping = in_absorber - work_on_ends / mesh.scene.k
    in_background = mesh.lost_power(field.medium, response, mesh.in_domain() & ~field.in_shapes)
    in_shapes = mesh.lost_power(field.medium, response, field.in_shapes)
    field.check_supply(escaping, in_background, in_shapes)
    return _OpenBalance(float(escaping), float(escaping + in_background), in_shapes)


def _work_on(block: DenseBlock, share: NodeShare, values: Array) -> complex:
    """Give uᴴ B u for a block B of the matrix."""
    product = block.matrix @ share.values_at(values, block.columns)
    return share.ranks.total(complex(np.vdot(values[share.places_of(block.rows)], product)))


def _far_field_power(field: SolvedField) -> float:
    """Let the shapes act as currents in the bare background A₀: A u = f is the same as A₀ u = f + (A₀ − A) u."""
    mesh = field.mesh
    currents = field.load + (mesh.apply(field.bare_medium, field.total) - mesh.apply(field.medium, field.total))
    x, y, currents = (array[mesh.share.owned] for array in (*mesh.nodes(), currents))
    nodes = np.flatnonzero(currents)
    return far_field_power(mesh.scene, x[nodes], y[nodes], currents[nodes], mesh.share.ranks)


def powers_for(problem: Helmholtz) -> type[Diffraction | PeriodicEmission | Scattering | OpenEmission]:
    """Give the class that names and reads a problem's outputs of power."""
    if problem.period:
        return Diffraction if problem.has_plane_wave else PeriodicEmission
    return Scattering if problem.has_plane_wave else OpenEmission
