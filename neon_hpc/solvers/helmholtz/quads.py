"""Tensor-product Gauss–Lobatto elements on a rectilinear mesh.

Along each axis, an element's nodes are the Lobatto points s of [0, 1], which also serve for quadrature. They lie at
the fraction x(s) = s (c + (1 − c) s) of the element. A flat element has c = 1. One at a corner has a small slope x' at
that end, which resolves the singular field there with no further unknowns. With the weights ω and the derivative
matrix D, the 1D stiffness and mass matrices are

    K = Dᵀ diag(ω / x') D,    M = diag(ω x').

An element of width w and height h, with its nodes as [y, x], then has the matrix

    E = ax (h / w) My ⊗ Kx + ay (w / h) Ky ⊗ Mx − mass w h My ⊗ Mx.

On the interior nodes, let K V = M V diag(λ) with Vᵀ M V = 1. In the basis Vy ⊗ Vx, the interior block of E is diagonal,
with the pivots ax (h / w) λx + ay (w / h) λy − mass w h. So interiors are eliminated with no factorisation.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Span
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.elements import Condensed, ElementMesh, NodeNumbering
from neon_hpc.solvers.helmholtz.mesh import Medium
from neon_hpc.solvers.helmholtz.quad_layout import Blocks
from neon_hpc.solvers.linear import Ranks
from neon_hpc.solvers.quadrature import gauss, lobatto, lobatto_derivative

# The inverse of x(s) is steep near a corner, so quadrature along a line is cut at these fractions too, by crowding.
EXTRA_CUTS = np.array([[0, 0], [0.02, 0.15], [0.85, 0.98]])


@cache
def _grid_places(order: int) -> Array:
    """Give each local node's place in the element's flattened [y, x] grid. Local nodes on the edges come first."""
    is_interior = np.zeros((order + 1, order + 1), bool)
    is_interior[1:-1, 1:-1] = True
    return np.argsort(is_interior.ravel(), kind="stable")


@cache
def _rows_and_columns(order: int) -> tuple[Array, Array]:
    """Give the row and the column of each local node in the element's grid."""
    return np.divmod(_grid_places(order), order + 1)


@cache
def _chebyshev_coefficients(order: int) -> Array:
    """Give the 1D nodal basis as [Chebyshev polynomial, node]."""
    return np.linalg.inv(chebyshev.chebvander(2 * lobatto(order)[0] - 1, order))


def _basis_1d(order: int, points: Array) -> Array:
    """Evaluate the 1D nodal basis at points s, along a new last axis."""
    angles = np.arccos((2 * points - 1).clip(-1, 1))
    return np.asarray(np.cos(angles[..., None] * np.arange(order + 1)) @ _chebyshev_coefficients(order))


@cache
def _edge_quadrature(order: int, count: int) -> tuple[Array, Array]:
    """Give `count` Gauss points s, and their weights times the 1D basis as [point, node]."""
    points, weights = gauss(count)
    return points, weights[:, None] * _basis_1d(order, points)


@dataclass(frozen=True)
class UnitSquare:
    """The element of width and height 1, for each way of crowding its nodes. A pair is 3 × that of y + that of x.

    Attributes:
        start_slopes: c as [crowding].
        positions: x(s) as [crowding, node].
        stiffness: K as [crowding, node, node].
        mass: The diagonal of M as [crowding, node].
        modes: V as [crowding, interior node, mode].
        eigenvalues: λ as [crowding, mode].
        edge_matrices: The three terms of E without their coefficients, as [pair, term, edge node, edge node].
        coupling: (Vy ⊗ Vx)ᵀ E_ie without its coefficients, as [pair, mode, edge node].
        couples_along_x: Marks the edge nodes on the left and right, whose coupling goes with ax. The rest go with ay.
    """

    start_slopes: Array
    positions: Array
    stiffness: Array
    mass: Array
    modes: Array
    eigenvalues: Array
    edge_matrices: Array
    coupling: Array
    couples_along_x: Array


@cache
def _unit_square(order: int, corner_slope: float) -> UnitSquare:
    """Build the element whose slope x' at a corner is `corner_slope`."""
    points, weights = lobatto(order)
    derivative = lobatto_derivative(order)
    start_slopes = np.array([1, corner_slope, 2 - corner_slope])[:, None]
    slopes = start_slopes + 2 * (1 - start_slopes) * points
    stiffness = derivative.T * (weights / slopes)[:, None] @ derivative
    mass = weights * slopes
    scale = mass[:, 1:-1, None] ** -0.5
    eigenvalues, vectors = np.linalg.eigh(scale * stiffness[:, 1:-1, 1:-1] * scale.mT)
    modes = scale * vectors

    edge, interior = np.split(_grid_places(order), [4 * order])
    edge_matrices = []
    coupling = []
    for y, x in np.ndindex(3, 3):
        mass_x = np.diag(mass[x])
        mass_y = np.diag(mass[y])
        terms = np.array([np.kron(mass_y, stiffness[x]), np.kron(stiffness[y], mass_x), -np.kron(mass_y, mass_x)])
        edge_matrices.append(terms[:, edge][:, :, edge])
        # M is diagonal, so an edge node reaches the interior through only one of the first two terms.
        coupling.append(np.kron(modes[y], modes[x]).T @ (terms[0] + terms[1])[interior][:, edge])
    return UnitSquare(
        start_slopes=start_slopes[:, 0],
        positions=points * (start_slopes + (1 - start_slopes) * points),
        stiffness=stiffness,
        mass=mass,
        modes=modes,
        eigenvalues=eigenvalues,
        edge_matrices=np.array(edge_matrices),
        coupling=np.array(coupling),
        couples_along_x=np.isin(edge % (order + 1), (0, order)),
    )


@dataclass(frozen=True)
class _NodeGrid:
    """The nodes of across × down elements. Those on edges are numbered first, and each sort row by row."""

    across: int
    down: int
    order: int
    periodic: bool

    @property
    def width(self) -> int:
        """The number of nodes on a line along x."""
        return self.across * self.order + (not self.periodic)

    @property
    def uprights(self) -> int:
        """The number of the elements' edges that such a line crosses."""
        return self.across + (not self.periodic)

    @property
    def edge_nodes_per_row(self) -> int:
        """The number of nodes on the edges of a row of elements, without its top."""
        return self.width + (self.order - 1) * self.uprights

    @property
    def edge_node_count(self) -> int:
        return self.down * self.edge_nodes_per_row + self.width

    def number(self, cells: Array) -> NodeNumbering:
        """Give the nodes of some elements."""
        order = self.order
        element_row, element_column = np.divmod(cells[:, None], self.across)
        row, column = (places[: 4 * order] for places in _rows_and_columns(order))
        unwrapped = element_column * order + column
        along = unwrapped % self.width
        on_upright = self.width + (row - 1) * self.uprights + along // order
        within_row = np.where(row % order, on_upright, along)
        edge_nodes = (element_row + row // order) * self.edge_nodes_per_row + within_row

        side = order - 1  # of the interior's grid
        row, column = np.divmod(np.arange(side**2), side)
        first_interior = self.edge_node_count + (element_row * side * self.across + element_column) * side
        interior_nodes = first_interior + (row * self.across * side + column)
        return NodeNumbering(
            element_nodes=np.hstack([edge_nodes, interior_nodes]).astype(np.int32),
            wrapped=np.hstack([unwrapped == self.width, np.zeros(interior_nodes.shape, bool)]),
        )


@lru_cache(8)
def _whole_numbering(grid: _NodeGrid) -> NodeNumbering:
    return grid.number(np.arange(grid.across * grid.down))


class QuadMesh(ElementMesh):
    """Rectangles, numbered row by row from the lower left."""

    def __init__(self, blocks: Blocks, accuracy: Accuracy, ranks: Ranks) -> None:
        self.scene = blocks.scene
        self.order = accuracy.order
        self.has_doubtful_corner = blocks.has_doubtful_corner
        self.refinement_gain = blocks.refinement_gain
        x = blocks.axis(0, accuracy)
        y = blocks.axis(1, accuracy)
        self.axes = (x, y)
        self.lines = (x.lines, y.lines)
        self.across = len(x.crowding)
        down = len(y.crowding)

        self._grid = _NodeGrid(self.across, down, self.order, self.scene.period is not None)
        self.cell_count = self.across * down
        self.edge_nodes_each = 4 * self.order
        self.edge_node_count = self._grid.edge_node_count
        self.node_count = self._grid.width * (down * self.order + 1)
        self._take_share(ranks)

        row, column = np.divmod(self.cells, self.across)
        self.width = np.diff(x.lines)[column]
        self.height = np.diff(y.lines)[row]
        self.cell_x = x.lines[column] + self.width / 2
        self.cell_y = y.lines[row] + self.height / 2
        self.crowding_x = x.crowding[column]
        self.crowding_y = y.crowding[row]
        # Hz has unbounded gradients at corners, Ez only unbounded curvature.
        corner_slope = 6 / self.order**2 if self.scene.problem.polarization == "Hz" else 3.5 / self.order
        self.reference = _unit_square(self.order, min(corner_slope, 1.0))

    @override
    def _number(self, cells: Array) -> NodeNumbering:
        return self._grid.number(cells)

    @override
    def _number_all(self) -> NodeNumbering:
        return _whole_numbering(self._grid)

    @override
    def _cells_near(self, rows: range) -> Array:
        first = max(rows.start // self._grid.edge_nodes_per_row - 1, 0)
        last = rows.stop // self._grid.edge_nodes_per_row
        return np.arange(first * self.across, min((last + 1) * self.across, self.cell_count))

    @override
    def _heights(self, cells: Array) -> Span:
        bounds = np.r_[-np.inf, self.lines[1][1:-1], np.inf]
        return bounds[cells[0] // self.across], bounds[cells[-1] // self.across + 1]

    @override
    def fourier(self, y: float, kx: Array) -> tuple[Array, Array]:
        # On a mesh line the field is a 1D expansion, and no point has to be located.
        matching_lines = np.flatnonzero(abs(self.lines[1] - y) <= self.scene.snap)
        if not len(matching_lines):
            return super().fourier(y, kx)
        lines = self.lines[0]
        across = self.across
        order = self.order
        width = np.diff(lines)[:, None]
        slope = self.reference.start_slopes[self.axes[0].crowding, None]
        points, weighted_basis = _edge_quadrature(order, order + 2 + math.ceil(abs(kx).max() * width.max()))
        x = lines[:-1, None] + width * points * (slope + (1 - slope) * points)
        jacobian = width * (slope + 2 * (1 - slope) * points) / (lines[-1] - lines[0])
        integrals = (np.exp(-1j * kx[:, None, None] * x) * jacobian) @ weighted_basis  # [order, element, node]
        # Each element's last node is the next one's first, and the very last is the first of the next period.
        integrals[:, -1, -1] *= self.scene.bloch
        integrals[:, :, 0] += integrals[:, np.arange(across) - 1, -1]
        first_node = matching_lines[0] * self._grid.edge_nodes_per_row
        return first_node + np.arange(across * order), integrals[:, :, :-1].reshape(len(kx), -1)

    def _coefficients(self, medium: Medium) -> Array:
        """Give the coefficients of the three terms of E, as [term, element]."""
        aspect = self.height / self.width
        return np.array([medium.ax * aspect, medium.ay / aspect, medium.mass * self.width * self.height])

    @override
    def _condense(self, medium: Medium, interior_loads: Array) -> Condensed:
        reference = self.reference
        count = len(self.cells)
        side = self.order - 1  # of the interior's grid
        crowding_x = self.crowding_x
        crowding_y = self.crowding_y
        pair = 3 * crowding_y + crowding_x
        modes_x = reference.modes[crowding_x]
        modes_y = reference.modes[crowding_y]
        coefficients = np.asfortranarray(self._coefficients(medium))
        ax, ay, mass = coefficients[:, :, None, None]

        # From here on the interior is in the basis of the modes, where E_ii is the diagonal of the pivots.
        pivots = ax * reference.eigenvalues[crowding_x, None] + ay * reference.eigenvalues[crowding_y, :, None] - mass
        inverse = 1 / pivots.reshape(count, side**2, 1)
        coupling = reference.coupling[pair] * np.where(reference.couples_along_x, ax, ay)  # E_ie
        response = inverse * coupling  # E_ii⁻¹ E_ie
        edge_blocks = coefficients.T[:, None] @ reference.edge_matrices[pair].reshape(count, 3, -1)  # E_ee
        matrices = edge_blocks.reshape(count, 4 * self.order, -1) - coupling.mT @ response
        modal_loads = (modes_y.mT @ interior_loads.reshape(-1, side, side) @ modes_x).reshape(inverse.shape)

        def interior(edge_values: Array) -> Array:
            amplitudes = (inverse * modal_loads - response @ edge_values[:, :, None]).reshape(-1, side, side)
            return np.asarray((modes_y @ amplitudes @ modes_x.mT).reshape(count, -1))

        return Condensed(matrices, -(response.mT @ modal_loads)[:, :, 0], interior)

    @override
    def _apply_locally(self, medium: Medium, local: Array) -> Array:
        reference = self.reference
        grid_places = _grid_places(self.order)
        field = local[:, np.argsort(grid_places)].reshape(len(local), self.order + 1, -1)  # [element, y, x]
        ax, ay, mass = self._coefficients(medium)[:, :, None, None]
        mass_x = reference.mass[self.crowding_x, None]
        mass_y = reference.mass[self.crowding_y, :, None]
        product = ax * mass_y * (field @ reference.stiffness[self.crowding_x]) - mass * mass_y * mass_x * field
        product += ay * mass_x * (reference.stiffness[self.crowding_y] @ field)
        return np.asarray(product.reshape(len(local), -1)[:, grid_places])

    @override
    def _local_nodes(self) -> tuple[Array, Array]:
        row, column = _rows_and_columns(self.order)
        offsets = self.reference.positions - 0.5
        x = self.cell_x[:, None] + self.width[:, None] * offsets[:, column][self.crowding_x]
        y = self.cell_y[:, None] + self.height[:, None] * offsets[:, row][self.crowding_y]
        return x, y

    @override
    def _kinks(self, axis: int) -> Array:
        lines = self.lines[axis]
        return np.append(lines[:-1, None] + np.diff(lines)[:, None] * EXTRA_CUTS[self.axes[axis].crowding], lines)

    @override
    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        column, along_x = self._locate_along(0, x)
        row, along_y = self._locate_along(1, y)
        return row * self.across + column, self._basis_on_square(np.stack([along_x, along_y], axis=1))

    def _locate_along(self, axis: int, points: Array) -> tuple[Array, Array]:
        """Give each point's element along an axis, and its s there, by the root of x(s) that is finite at c = 1."""
        lines = self.lines[axis]
        element = np.searchsorted(lines[1:-1], points)
        fraction = ((points - lines[element]) / (lines[element + 1] - lines[element])).clip(0, 1)
        slope = self.reference.start_slopes[self.axes[axis].crowding[element]]
        return element, 2 * fraction / (slope + np.sqrt(slope**2 + 4 * (1 - slope) * fraction))

    @override
    def _basis_on_square(self, places: Array) -> Array:
        along_x, along_y = _basis_1d(self.order, places.T)
        row, column = _rows_and_columns(self.order)
        return np.asarray(along_y[:, row] * along_x[:, column])
