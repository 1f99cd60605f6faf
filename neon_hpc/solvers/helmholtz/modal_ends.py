"""Exact ends for an open domain that a metal's surface runs out of.

A plasmon may run backwards: its phase travels against its power. A PML tells outgoing waves by their phase, and so
amplifies it. Nor does it damp a mode between metals that hardly travels at all.

Here the field on an end is split into the modes of the layers that cross it, and each mode is given the
direction in which it fades, or carries its power. A PML still lies across the other axis, where no plasmon goes.
"""

from functools import lru_cache

import numpy as np
from scipy import linalg

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Mesh
from neon_hpc.solvers.quadrature import lobatto, lobatto_derivative

# A mode that fades more slowly than this, for each radian of its phase, is told by its power. The PML across the
# layers shifts a loosely bound mode by enough to turn a slight fading into growth.
SLIGHT_FADING = 0.05


def modal_ends(mesh: Mesh) -> list[DenseBlock]:
    """What the two ends of the scene's `guided_axis` add to the matrix; nothing if it has no such axis."""
    scene, axis = mesh.scene, mesh.scene.guided_axis
    if axis is None:
        return []
    places, blocks = mesh.nodes(), []
    for end, inside in zip(mesh.lines[axis][[0, -1]], scene.just_inside(axis), strict=True):
        nodes = np.flatnonzero(abs(places[axis] - end) < mesh.snap)
        nodes = nodes[np.argsort(places[1 - axis][nodes])]
        across = places[1 - axis][nodes]
        middles = (across[: -1 : mesh.order] + across[mesh.order :: mesh.order]) / 2
        epsilon = scene.paint_across(axis, inside, middles)
        stretch = mesh.absorber_at(1 - axis, middles)[0]
        matrix = _outgoing(
            scene.k, mesh.order, tuple(across), tuple(epsilon), tuple(scene.stiffness(epsilon)), tuple(stretch)
        )
        blocks.append(DenseBlock(nodes, matrix))
    return blocks


@lru_cache(1)  # the two ends are mostly alike
def _outgoing(
    k: float,
    order: int,
    places: tuple[float, ...],
    epsilon: tuple[complex, ...],
    stiffness: tuple[complex, ...],
    stretch: tuple[complex, ...],
) -> Array:
    """The matrix −i M √(M⁻¹ A), for a field that obeys M u'' = −A u along the layers.

    M holds the integrals of a u v across them, and A those of a (k² ε u v − u' v'), where a is the `stiffness`.
    """
    weights, derivative = lobatto(order)[1], lobatto_derivative(order)
    mass, operator = np.zeros(len(places), complex), np.zeros((len(places), len(places)), complex)
    power_weights = np.zeros(len(places), complex)
    for element in range(len(epsilon)):
        nodes = slice(element * order, (element + 1) * order + 1)
        lengths = stretch[element] * (derivative @ (np.array(places[nodes]) - places[nodes.start]))
        masses = stiffness[element] * weights * lengths
        mass[nodes] += masses
        power_weights[nodes] += masses * (stretch[element] == 1)
        slopes = derivative.T * (stiffness[element] * weights / lengths) @ derivative
        operator[nodes, nodes] += np.diag(k**2 * epsilon[element] * masses) - slopes
    root = np.sqrt(mass)
    squares, modes = linalg.eig(operator / root / root[:, None])
    wavenumbers = 1j * np.sqrt(-squares)  # those that fade outwards
    power = (wavenumbers * (power_weights @ abs(modes / root[:, None]) ** 2)).real
    wavenumbers[(wavenumbers.imag < SLIGHT_FADING * abs(wavenumbers.real)) & (power < 0)] *= -1
    square_root = np.linalg.solve(modes.T, (modes * wavenumbers).T)
    return np.asarray(-0.5j * (square_root + square_root.T) * root * root[:, None])
