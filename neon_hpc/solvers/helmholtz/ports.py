"""Diffraction orders in the half-spaces of a periodic problem: exact boundaries, and the amplitudes that leave.

On a line across the period Λ, in a half-space, the field is a sum of orders:

    u = Σ c_m exp(i kx_m x),    kx_m = kx + 2πm / Λ,    ky_m = √(k²ε − kx_m²).

All of it travels or fades outwards, but for the incident wave, whose amplitude in order 0 is c_in. So, with the
admittance Y_m = a ky_m, the values on the line fix the outward derivative (the Dirichlet-to-Neumann map):

    a ∂u/∂n = Σ i Y_m c_m exp(i kx_m x) − 2i Y_0 c_in exp(i kx x).

With c = P u from `Mesh.fourier`, the weak form's boundary term adds −iΛ Pᴴ diag(Y) P to the matrix, and
−2iΛ Y_0 c_in P_0* to the load. An order carries the power Λ |c_m|² Re Y_m / k through one period.

On the five-point grid of step h, a wave gains the phase θ from row to row, where 2 sin(θ/2) = ky h. The difference to
a ghost node beyond the port is then a (exp(iθ) − 1) c / h = i Y c, with

    Y = a ky √(1 − (ky h / 2)²) + i a h ky² / 2.

Its first term, a sin θ / h, is called the flux here, and stands for Y in the load and the power. Elements have h = 0.
"""

import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Mesh
from neon_hpc.solvers.helmholtz.scene import Scene

# Orders that fade by more than e⁹ from the structure to a port come back too weak to matter.
FADED = 9.0


def highest_propagating_order(scene: Scene) -> int:
    """Give the largest |m| of an order that carries power in either half-space."""
    index = max(np.sqrt(scene.below).real, np.sqrt(scene.above).real)
    period = scene.x[1] - scene.x[0]
    return math.floor((scene.k * index + abs(scene.kx)) * period / (2 * math.pi))


class Port:
    """One end of a periodic domain. If there is an absorber behind it, it only measures.

    Args:
        mesh: The mesh that it ends.
        side: 0 for the lower end, and 1 for the upper one.

    Attributes:
        outward: The sign of y out of the domain.
        height: The y of the port.
        face: The y of the structure's face on this side.
        epsilon: The permittivity of the half-space.
        orders: The numbers m, which lie evenly around 0. `kx`, `ky`, `flux` and all amplitudes run over them.
        nodes: The nodes that make up the field on the port.
        projection: P as [order, node].
    """

    def __init__(self, mesh: Mesh, side: int) -> None:
        scene = mesh.scene
        self.mesh = mesh
        self.scene = scene
        self.period = scene.x[1] - scene.x[0]
        self.outward = 1 if side else -1
        self.height = float(mesh.port_heights()[side])
        self.face = scene.faces[side]
        self.epsilon = scene.above if side else scene.below
        self.stiffness = complex(scene.stiffness(self.epsilon))
        highest = self._highest_order()
        self.orders = np.arange(-highest, highest + 1)
        self.kx = scene.kx + 2 * np.pi / self.period * self.orders
        self.ky = np.sqrt(scene.k**2 * self.epsilon - self.kx**2)
        self.flux = self.stiffness * self.ky * np.sqrt(1 - (self.ky * mesh.port_step / 2) ** 2)
        self.nodes, self.projection = mesh.fourier(self.height, self.kx)

    def _highest_order(self) -> int:
        """Take all orders that propagate, and those others that reach the port and that the mesh resolves."""
        scene = self.scene
        scatterers = [self.face, *scene.places(1, scene.problem.sources)]
        distance = max(min(abs(self.height - y) for y in scatterers), scene.snap)
        largest_kx = math.hypot(scene.k * np.sqrt(self.epsilon).real, FADED / distance) + abs(scene.kx)
        reaching = math.ceil(largest_kx * self.period / (2 * math.pi))
        resolved = self.mesh.nodes_across() // 2
        return max(min(reaching, resolved), highest_propagating_order(scene))

    @property
    def specular(self) -> int:
        """The place of order 0 in arrays over the orders."""
        return len(self.orders) // 2

    def block(self) -> DenseBlock:
        """Give what the port adds to this rank's rows of the matrix."""
        admittance = self.flux + 0.5j * self.stiffness * self.mesh.port_step * self.ky**2
        owned = self.mesh.share.owned_among(self.nodes)
        matrix = -1j * self.period * (self.projection[:, owned].conj().T * admittance) @ self.projection
        return DenseBlock(self.nodes[owned], self.nodes, matrix)

    def incident(self, y: float) -> complex:
        """Give the amplitude c_in of the plane wave at a height. It is 0 at the upper port, and with other sources."""
        if self.outward > 0 or not self.scene.problem.has_plane_wave:
            return 0j
        return complex(np.exp(1j * self.ky[self.specular] * y))

    def drive(self) -> Array:
        """Give the plane wave's load on this port's nodes."""
        strength = -2j * self.period * self.flux[self.specular] * self.incident(self.height)
        return np.asarray(strength * self.projection[self.specular].conj())

    def leaving(self, values: Array, y: float | None = None) -> Array:
        """Give the amplitude of each outgoing order, at the port or at another height in its half-space.

        All ranks must call this together.
        """
        share = self.mesh.share
        if y is None:
            amplitudes = self.projection @ share.values_at(values, self.nodes)
            y = self.height
        else:
            nodes, projection = self.mesh.fourier(y, self.kx)
            amplitudes = projection @ share.values_at(values, nodes)
        amplitudes[self.specular] -= self.incident(y)
        return np.asarray(amplitudes)

    def leaving_face(self, values: Array) -> Array:
        """Give the amplitude at the structure's face of each order that carries power, and 0 for the others.

        Orders are read at the port, where the field is smooth, and traced back to the face.
        """
        index = np.sqrt(self.epsilon)
        distance = abs(self.height - self.face)
        carries = abs(self.kx) < self.scene.k * index.real
        if index.imag * self.scene.k * distance > 1:  # too little reaches the port to be traced back
            return np.asarray(self.leaving(values, self.face) * (carries | (self.orders == 0)))
        amplitudes = np.asarray(self.leaving(values) * carries * np.exp(-1j * self.ky * carries * distance))
        if index.imag > 0 and not carries[self.specular]:  # past the critical angle, it still feeds the loss
            amplitudes[self.specular] = self.leaving(values, self.face)[self.specular]
        return amplitudes

    def power(self, amplitudes: Array) -> Array:
        """Give the power that each order carries through one period."""
        return np.asarray(abs(amplitudes) ** 2 * self.flux.real * self.period / self.scene.k)

    def field_beyond(self, leaving: Array, x: Array, y: Array) -> Array:
        """Give the total field at points on the far side of the port, from the amplitudes that leave it."""
        # Above the upper port no wave comes in, and its exponential must not overflow.
        incident_phase = self.scene.kx * x + self.ky[self.specular] * np.minimum(y, self.height)
        field = self.incident(0.0) * np.exp(1j * incident_phase)
        distance = abs(y - self.height)
        for amplitude, kx, ky in zip(leaving, self.kx, self.ky, strict=True):
            field += amplitude * np.exp(1j * (kx * x + ky * distance))
        return np.asarray(field)
