"""Tensor-product Gauss–Lobatto elements on a rectilinear mesh.

An element at a corner maps its nodes quadratically towards it, which resolves the singular field there with no
further unknowns. Element matrices are sums of Kronecker products, so interiors are eliminated in the eigenbases
of the 1D matrices, with no factorisation.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.elements import Condensed, ElementMesh
from neon_hpc.solvers.helmholtz.mesh import Medium
from neon_hpc.solvers.helmholtz.quad_layout import Blocks
from neon_hpc.solvers.quadrature import gauss, lobatto, lobatto_derivative


@cache
def _lagrange(order: int) -> tuple[Array, Array]:
    """Chebyshev coefficients of the 1D nodal basis, and the place of each local node in the [y, x] grid of nodes."""
    on_edge = np.ones((order + 1, order + 1), bool)
    on_edge[1:-1, 1:-1] = False
    coefficients = np.linalg.inv(chebyshev.chebvander(2 * lobatto(order)[0] - 1, order))
    return coefficients, np.argsort(~on_edge.ravel(), kind="stable")


def _basis_1d(order: int, points: Array) -> Array:
    angles = np.arccos((2 * points - 1).clip(-1, 1))
    return np.asarray(np.cos(angles[..., None] * np.arange(order + 1)) @ _lagrange(order)[0])


@cache
def _edge_quadrature(order: int, count: int) -> tuple[Array, Array]:
    points, weights = gauss(count)
    return points, weights[:, None] * _basis_1d(order, points)


@dataclass(frozen=True)
class UnitSquare:
    """The unit element. Arrays are indexed first by crowding: along one axis, or as 3 × that of y + that of x."""

    end_slopes: Array  # of the map from node spacing to distance, at its start
    positions: Array
    stiffness: Array
    mass: Array
    modes: Array
    eigenvalues: Array
    edge_matrices: Array  # the parts that go with ax, ay and mass
    coupling: Array  # from edge nodes to interior modes
    couples_along_x: Array


@cache
def _reference(order: int, corner_slope: float) -> UnitSquare:
    points, weights = lobatto(order)
    local, derivative = _lagrange(order)[1], lobatto_derivative(order)
    starts = np.array([1, corner_slope, 2 - corner_slope])[:, None]
    slopes = starts + 2 * (1 - starts) * points
    stiffness, mass = derivative.T * (weights / slopes)[:, None] @ derivative, weights * slopes
    scale = mass[:, 1:-1, None] ** -0.5
    eigenvalues, vectors = np.linalg.eigh(scale * stiffness[:, 1:-1, 1:-1] * scale.mT)
    modes = scale * vectors
    edge, inner = local[: 4 * order], local[4 * order :]
    edge_matrices, coupling = [], []
    for y, x in np.ndindex(3, 3):
        mass_x, mass_y = np.diag(mass[x]), np.diag(mass[y])
        parts = np.array([np.kron(mass_y, stiffness[x]), np.kron(stiffness[y], mass_x), -np.kron(mass_y, mass_x)])
        edge_matrices.append(parts[:, edge][:, :, edge])
        coupling.append(np.kron(modes[y], modes[x]).T @ (parts[0] + parts[1])[inner][:, edge])
    positions = points * (starts + (1 - starts) * points)
    along_x = edge % (order + 1) % order == 0
    return UnitSquare(
        starts[:, 0],
        positions,
        stiffness,
        mass,
        modes,
        eigenvalues,
        np.array(edge_matrices),
        np.array(coupling),
        along_x,
    )


@lru_cache(8)
def _numbering(across: int, down: int, order: int, periodic: bool) -> tuple[Array, Array, int]:
    height, width = down * order + 1, across * order + (not periodic)
    on_edge = ((np.arange(height) % order == 0)[:, None] | (np.arange(width) % order == 0)).ravel()
    number = np.empty(height * width, np.int32)
    number[np.argsort(~on_edge, kind="stable")] = np.arange(height * width)
    local_row, local_column = np.divmod(_lagrange(order)[1], order + 1)
    row, column = np.divmod(np.arange(down * across)[:, None], across)
    row, column = row * order + local_row, column * order + local_column
    return number[row * width + column % width], column == width, int(on_edge.sum())


class QuadMesh(ElementMesh):
    def __init__(self, blocks: Blocks, accuracy: Accuracy) -> None:
        self.scene, self.order = blocks.scene, accuracy.order
        self.axes = x, y = blocks.axis(0, accuracy), blocks.axis(1, accuracy)
        self.lines = x.lines, y.lines
        self.has_doubtful_corner = blocks.has_doubtful_corner
        self.refinement_gain = blocks.refinement_gain
        across, down = len(x.crowding), len(y.crowding)
        row, column = np.divmod(np.arange(down * across), across)
        self.width, self.height = np.diff(x.lines)[column], np.diff(y.lines)[row]
        self.cell_x, self.cell_y = x.lines[column] + self.width / 2, y.lines[row] + self.height / 2
        self.crowding_x, self.crowding_y = x.crowding[column], y.crowding[row]
        numbering = _numbering(across, down, self.order, self.scene.period is not None)
        self.element_nodes, self.wrapped, self.edge_node_count = numbering
        self.edge_nodes_each = 4 * self.order
        self.node_count = self.edge_node_count + across * down * (self.order - 1) ** 2
        # Hz has unbounded gradients at corners, Ez only unbounded curvature.
        slope = 6 / self.order**2 if self.scene.problem.polarization == "Hz" else 3.5 / self.order
        self.reference = _reference(self.order, min(slope, 1.0))

    def fourier(self, y: float, kx: Array) -> tuple[Array, Array]:
        """On a mesh line the field is a 1D expansion, and no point has to be located."""
        (on_line,) = np.nonzero(abs(self.lines[1] - y) <= self.scene.snap)
        if not len(on_line):
            return super().fourier(y, kx)
        lines, across, order = self.lines[0], len(self.axes[0].crowding), self.order
        width, slope = self.width[:across, None], self.reference.end_slopes[self.axes[0].crowding, None]
        points, weighted_basis = _edge_quadrature(order, order + 2 + math.ceil(abs(kx).max() * width.max()))
        x = lines[:-1, None] + width * points * (slope + (1 - slope) * points)
        density = width * (slope + 2 * (1 - slope) * points) / (lines[-1] - lines[0])
        parts = (np.exp(-1j * kx[:, None, None] * x) * density) @ weighted_basis
        parts[:, -1, -1] *= self.scene.bloch
        parts[:, :, 0] += parts[:, np.arange(across) - 1, -1]
        first = on_line[0] * across * (2 * order - 1)
        return first + np.arange(across * order), parts[:, :, :-1].reshape(len(kx), -1)

    def _scaled(self, medium: Medium) -> Array:
        """The coefficients of each element's three unit matrices."""
        aspect = self.height / self.width
        return np.array([medium.ax * aspect, medium.ay / aspect, medium.mass * self.width * self.height])

    def _condense(self, medium: Medium, cells: Array, interior_loads: Array) -> Condensed:
        reference, inner = self.reference, self.order - 1
        scaled = self._scaled(medium)[:, cells]
        ax, ay, mass = scaled[:, :, None, None]
        kind_x, kind_y = self.crowding_x[cells], self.crowding_y[cells]
        kind, modes_x, modes_y = 3 * kind_y + kind_x, reference.modes[kind_x], reference.modes[kind_y]
        pivots = ax * reference.eigenvalues[kind_x, None] + ay * reference.eigenvalues[kind_y, :, None] - mass
        inverse = 1 / pivots.reshape(len(cells), inner**2, 1)
        coupling = reference.coupling[kind] * np.where(reference.couples_along_x, ax, ay)
        response = inverse * coupling
        edges = scaled.T[:, None] @ reference.edge_matrices[kind].reshape(len(cells), 3, -1)
        matrices = edges.reshape(len(cells), 4 * self.order, -1) - coupling.mT @ response
        modal_loads = (modes_y.mT @ interior_loads.reshape(-1, inner, inner) @ modes_x).reshape(inverse.shape)

        def interior(edge_values: Array) -> Array:
            amplitudes = (inverse * modal_loads - response @ edge_values[:, :, None]).reshape(-1, inner, inner)
            return np.asarray((modes_y @ amplitudes @ modes_x.mT).reshape(len(cells), -1))

        return Condensed(matrices, -(response.mT @ modal_loads)[:, :, 0], interior)

    def _apply_locally(self, medium: Medium, local: Array) -> Array:
        reference, places = self.reference, _lagrange(self.order)[1]
        field = local[:, np.argsort(places)].reshape(len(local), self.order + 1, -1)
        ax, ay, mass = self._scaled(medium)[:, :, None, None]
        mass_x, mass_y = reference.mass[self.crowding_x, None], reference.mass[self.crowding_y, :, None]
        product = ax * mass_y * (field @ reference.stiffness[self.crowding_x]) - mass * mass_y * mass_x * field
        product += ay * mass_x * (reference.stiffness[self.crowding_y] @ field)
        return np.asarray(product.reshape(len(local), -1)[:, places])

    def _local_nodes(self) -> tuple[Array, Array]:
        row, column = np.divmod(_lagrange(self.order)[1], self.order + 1)
        offsets = self.reference.positions - 0.5
        x = self.cell_x[:, None] + self.width[:, None] * offsets[:, column][self.crowding_x]
        return x, self.cell_y[:, None] + self.height[:, None] * offsets[:, row][self.crowding_y]

    def _kinks(self, axis: int) -> Array:
        """The inverse of the corner map is steep near the corner, so quadrature is given cuts there too."""
        lines, crowding = self.lines[axis], self.axes[axis].crowding
        fractions = np.array([[0, 0], [0.02, 0.15], [0.85, 0.98]])[crowding]
        return np.append(lines[:-1, None] + np.diff(lines)[:, None] * fractions, lines)

    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        places, cells = np.empty((len(x), 2)), []
        for index, (axis, points) in enumerate(zip(self.axes, (x, y), strict=True)):
            cell = np.searchsorted(axis.lines[1:-1], points)
            fraction = ((points - axis.lines[cell]) / (axis.lines[cell + 1] - axis.lines[cell])).clip(0, 1)
            slope = self.reference.end_slopes[axis.crowding[cell]]
            places[:, index] = 2 * fraction / (slope + np.sqrt(slope**2 + 4 * (1 - slope) * fraction))
            cells.append(cell)
        return cells[1] * len(self.axes[0].crowding) + cells[0], self._basis_on_square(places)

    def _basis_on_square(self, places: Array) -> Array:
        along_x, along_y = _basis_1d(self.order, places.T)
        row, column = np.divmod(_lagrange(self.order)[1], self.order + 1)
        return np.asarray(along_y[:, row] * along_x[:, column])
