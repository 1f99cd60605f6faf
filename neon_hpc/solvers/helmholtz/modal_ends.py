"""Exact ends for an open domain that a metal's surface runs out of.

A plasmon may run backwards: its phase travels against its power. A PML tells outgoing waves by their phase, and so
amplifies it. Nor does it damp a mode between metals that hardly travels at all.

Here the field on an end is split into the modes of the layers that cross it, and each mode is given the direction in
which it fades, or carries its power. A PML still lies across the other axis, where no plasmon goes.

Beyond the end, nothing changes along the outward coordinate n. With the mesh's basis φ across the layers, the values
u(n) of the end's nodes obey

    M d²u/dn² = −A u,    M_ij = ∫ a φ_i φ_j ds,    A_ij = ∫ a (k² ε φ_i φ_j − φ_i' φ_j') ds.

Lobatto quadrature makes M diagonal. The modes are the eigenvectors of S = M^(−1/2) A M^(−1/2), and go as exp(iβn),
where β² is the eigenvalue. The sign of each β picks a root √S, and the weak form's boundary term −M du/dn adds
−i M^(1/2) √S M^(1/2) to the matrix.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.axis import middles
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Mesh
from neon_hpc.solvers.quadrature import lobatto, lobatto_derivative

# A mode that fades more slowly than this, for each radian of its phase, is told by its power. The PML across the
# layers shifts a loosely bound mode by enough to turn a slight fading into growth.
SLIGHT_FADING = 0.05


class _EndSection(NamedTuple):
    """The 1D mesh along an end. It is made of tuples, so that it can be the key of a cache."""

    k: float
    order: int
    places: tuple[float, ...]  # of each node, in rising order
    epsilon: tuple[complex, ...]  # of each element
    stiffness: tuple[complex, ...]  # a in each element
    stretch: tuple[complex, ...]  # of each element, by the PML across the layers


class _EndMatrices(NamedTuple):
    mass: Array  # the diagonal of M
    mass_in_domain: Array  # the same without the elements of the PML
    operator: Array  # A


def modal_ends(mesh: Mesh) -> list[DenseBlock]:
    """Give what the two ends of the scene's `guided_axis` add to the matrix, or nothing if it has no such axis."""
    scene = mesh.scene
    axis = scene.guided_axis
    if axis is None:
        return []
    coordinates = mesh.nodes()
    along = coordinates[axis]
    across = coordinates[1 - axis]
    share = mesh.share
    blocks = []
    for end, inside in zip(mesh.lines[axis][[0, -1]], scene.just_inside(axis), strict=True):
        on_end = np.flatnonzero(abs(along - end) < mesh.snap)
        on_end = on_end[share.owned_among(share.numbers_at(on_end))]
        nodes = share.ranks.join(share.numbers_at(on_end))
        places = share.ranks.join(across[on_end])
        rising = np.argsort(places)
        nodes = nodes[rising]
        places = places[rising]
        element_middles = middles(places[:: mesh.order])
        epsilon = scene.paint_across(axis, inside, element_middles)
        stretch, _ = mesh.absorber_at(1 - axis, element_middles)
        section = _EndSection(
            scene.k, mesh.order, tuple(places), tuple(epsilon), tuple(scene.stiffness(epsilon)), tuple(stretch)
        )
        owned = share.owned_among(nodes)
        matrix = _outgoing_matrix(section)[owned] if len(on_end) else np.zeros((0, len(nodes)), complex)
        blocks.append(DenseBlock(nodes[owned], nodes, matrix))
    return blocks


@lru_cache(1)  # the two ends are mostly alike
def _outgoing_matrix(section: _EndSection) -> Array:
    """Give −i M^(1/2) √S M^(1/2), for the root in which every mode leaves the domain."""
    matrices = _assemble(section)
    root_mass = np.sqrt(matrices.mass)
    eigenvalues, modes = linalg.eig(matrices.operator / root_mass / root_mass[:, None])
    beta = 1j * np.sqrt(-eigenvalues)  # the sign with which each mode fades outwards
    power = (beta * (matrices.mass_in_domain @ abs(modes / root_mass[:, None]) ** 2)).real  # Re β ∫ a |u|² ds
    flows_inwards = (beta.imag < SLIGHT_FADING * abs(beta.real)) & (power < 0)
    beta[flows_inwards] *= -1
    root = np.linalg.solve(modes.T, (modes * beta).T)  # √S is symmetric, but for rounding
    return np.asarray(-0.5j * (root + root.T) * root_mass * root_mass[:, None])


def _assemble(section: _EndSection) -> _EndMatrices:
    order = section.order
    weights = lobatto(order)[1]
    derivative = lobatto_derivative(order)
    places = np.array(section.places)
    mass = np.zeros(len(places), complex)
    mass_in_domain = np.zeros(len(places), complex)
    operator = np.zeros((len(places), len(places)), complex)
    elements = zip(section.epsilon, section.stiffness, section.stretch, strict=True)
    for number, (epsilon, stiffness, stretch) in enumerate(elements):
        nodes = slice(number * order, (number + 1) * order + 1)
        jacobian = stretch * (derivative @ (places[nodes] - places[nodes.start]))  # it varies in a graded element
        element_mass = stiffness * weights * jacobian
        mass[nodes] += element_mass
        if stretch == 1:
            mass_in_domain[nodes] += element_mass
        slopes = derivative.T * (stiffness * weights / jacobian) @ derivative
        operator[nodes, nodes] += np.diag(section.k**2 * epsilon * element_mass) - slopes
    return _EndMatrices(mass, mass_in_domain, operator)
