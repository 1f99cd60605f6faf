"""Diffraction orders in the half-spaces of a periodic problem: exact boundaries, and the amplitudes that leave."""

import math

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Mesh
from neon_hpc.solvers.helmholtz.scene import Scene

# Orders that fade by more than e⁹ from the structure to a port come back too weak to matter.
FADED = 9.0


def highest_propagating_order(scene: Scene) -> int:
    index = max(np.sqrt(scene.below).real, np.sqrt(scene.above).real)
    return math.floor((scene.k * index + abs(scene.kx)) * (scene.x[1] - scene.x[0]) / (2 * math.pi))


class Port:
    """The lower (`side` 0) or upper (1) end of the domain."""

    def __init__(self, mesh: Mesh, side: int) -> None:
        scene = self.scene = mesh.scene
        self.mesh, self.period = mesh, scene.x[1] - scene.x[0]
        self.outward, self.height, self.face = 2 * side - 1, float(mesh.port_heights()[side]), scene.faces[side]
        self.epsilon = (scene.below, scene.above)[side]
        nearest = min(abs(self.height - y) for y in [self.face, *scene.places(1, scene.problem.sources)])
        reach = math.hypot(scene.k * np.sqrt(self.epsilon).real, FADED / max(nearest, scene.snap)) + abs(scene.kx)
        resolved = mesh.nodes_across() // 2
        last = max(min(math.ceil(reach * self.period / (2 * math.pi)), resolved), highest_propagating_order(scene))
        self.orders = np.arange(-last, last + 1)
        self.kx = scene.kx + 2 * np.pi / self.period * self.orders
        self.ky = np.sqrt(scene.k**2 * self.epsilon - self.kx**2)
        self.stiffness = complex(scene.stiffness(self.epsilon))
        # On a grid, a wave's flux goes as sin(ky h) / h, with the grid's own ky.
        self.flux = self.stiffness * self.ky * np.sqrt(1 - (self.ky * mesh.port_step / 2) ** 2)
        self.nodes, self.projection = mesh.fourier(self.height, self.kx)

    @property
    def specular(self) -> int:
        return len(self.orders) // 2

    def block(self) -> DenseBlock:
        admittance = self.flux + 0.5j * self.stiffness * self.mesh.port_step * self.ky**2
        return DenseBlock(self.nodes, -1j * self.period * (self.projection.conj().T * admittance) @ self.projection)

    def incident(self, y: float) -> complex:
        """The plane wave's amplitude at a height; none comes from above."""
        comes_in = self.outward < 0 and self.scene.problem.has_plane_wave
        return complex(np.exp(1j * self.ky[self.specular] * y)) if comes_in else 0j

    def drive(self) -> Array:
        """The plane wave's load on this port's nodes."""
        strength = -2j * self.period * self.flux[self.specular] * self.incident(self.height)
        return np.asarray(strength * self.projection[self.specular].conj())

    def leaving(self, values: Array, y: float | None = None) -> Array:
        """The amplitude of each outgoing order, at the port or at another height in its half-space."""
        nodes, projection = (self.nodes, self.projection) if y is None else self.mesh.fourier(y, self.kx)
        amplitudes = projection @ values[nodes]
        amplitudes[self.specular] -= self.incident(self.height if y is None else y)
        return np.asarray(amplitudes)

    def leaving_face(self, values: Array) -> Array:
        """The amplitude at the structure's face of each order that carries power; zero for the others."""
        index, distance = np.sqrt(self.epsilon), abs(self.height - self.face)
        carries = abs(self.kx) < self.scene.k * index.real
        if index.imag * self.scene.k * distance > 1:  # too little reaches the port to be traced back
            return np.asarray(self.leaving(values, self.face) * (carries | (self.orders == 0)))
        amplitudes = np.asarray(self.leaving(values) * carries * np.exp(-1j * self.ky * carries * distance))
        if index.imag > 0 and not carries[self.specular]:  # past the critical angle, it still feeds the loss
            amplitudes[self.specular] = self.leaving(values, self.face)[self.specular]
        return amplitudes

    def power(self, amplitudes: Array) -> Array:
        """What each order carries through one period, in the units of `Mesh.lost_power`."""
        return np.asarray(abs(amplitudes) ** 2 * self.flux.real * self.period / self.scene.k)

    def field_beyond(self, values: Array, x: Array, y: Array) -> Array:
        field = self.incident(0.0) * np.exp(
            1j * (self.scene.kx * x + self.ky[self.specular] * np.minimum(y, self.height))
        )
        for amplitude, kx, ky in zip(self.leaving(values), self.kx, self.ky, strict=True):
            field += amplitude * np.exp(1j * (kx * x + ky * abs(y - self.height)))
        return np.asarray(field)
