"""High-order elements of any shape. Only the nodes on their edges enter the linear system.

An element's interior nodes (i) couple to nothing but its own nodes, so they are eliminated element by element, which
is called static condensation. With e for the nodes on its edges, and E for its matrix, the rows of i give

    u_i = E_ii⁻¹ (f_i − E_ie u_e).

Put into the rows of e, that leaves the matrix E_ee − E_ei E_ii⁻¹ E_ie, and adds −E_ei E_ii⁻¹ f_i to the load.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, MatrixEntries, Medium, Mesh, Reduced, owned_rows, scatter_add
from neon_hpc.solvers.linear import Ranks, System

PEAK_CANDIDATES = 4
PEAK_ZOOMS = 3
PEAK_GRID = 5  # points along each side of a zoom


@dataclass(frozen=True)
class Condensed:
    """Elements with their interiors eliminated.

    Attributes:
        matrices: E_ee − E_ei E_ii⁻¹ E_ie, as [element, edge node, edge node].
        loads: −E_ei E_ii⁻¹ f_i, as [element, edge node].
        interior: Gives u_i as [element, interior node], from u_e as [element, edge node].
    """

    matrices: Array
    loads: Array
    interior: Callable[[Array], Array]


class NodeNumbering(NamedTuple):
    """Which nodes the elements share. Within an element, and in the whole mesh, the nodes on edges come first.

    Attributes:
        element_nodes: Each node's number in the whole mesh, as [element, local node].
        wrapped: Marks the local nodes that stand one period to the right of the node whose number they have.
        edge_nodes_each: The number of nodes on the edges of one element.
        edge_node_count: The number of nodes on edges in the whole mesh.
        node_count: The number of all nodes.
    """

    element_nodes: Array
    wrapped: Array
    edge_nodes_each: int
    edge_node_count: int
    node_count: int


class ElementMesh(Mesh):
    """A mesh whose cells are elements, each with a polynomial basis. Arrays over the cells are flat."""

    numbering: NodeNumbering

    @cached_property
    def phases(self) -> Array:
        """The factor from a node's value to the element's own, as [element, local node]."""
        return np.where(self.numbering.wrapped, self.scene.bloch, 1)

    def local(self, values: Array) -> Array:
        """Spread the nodes' values over the elements, as [element, local node]."""
        return np.asarray(values[self.numbering.element_nodes] * self.phases)

    @override
    def nodes(self) -> tuple[Array, Array]:
        x, y = np.empty((2, self.node_count))
        local_x, local_y = self._local_nodes()
        x[self.numbering.element_nodes] = local_x - self.numbering.wrapped * (self.scene.period or 0)
        y[self.numbering.element_nodes] = local_y
        return x, y

    @override
    def apply(self, medium: Medium, values: Array) -> Array:
        products = self._apply_locally(medium, self.local(values)) * self.phases.conj()
        return scatter_add(self.node_count, self.numbering.element_nodes, products)

    @override
    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock], ranks: Ranks) -> Reduced:
        element_nodes = self.numbering.element_nodes
        size = self.numbering.edge_node_count
        each = self.numbering.edge_nodes_each
        rows = ranks.share(size)
        is_owned = (rows.start <= element_nodes[:, :each]) & (element_nodes[:, :each] < rows.stop)
        cells = np.flatnonzero(is_owned.any(axis=1))  # those that add to this rank's rows
        edge_nodes = element_nodes[cells, :each]
        interior_nodes = element_nodes[cells, each:]
        phases = self.phases[cells, :each]

        condensed = self._condense(medium, cells, load[interior_nodes])
        matrices = condensed.matrices
        if self.scene.bloch != 1:
            matrices *= phases.conj()[:, :, None] * phases[:, None]
        entries = MatrixEntries(matrices.ravel(), np.repeat(edge_nodes, each), np.tile(edge_nodes, each).ravel())
        matrix = owned_rows([entries, *(block.entries() for block in blocks)], rows, size)
        rhs = load[:size] + scatter_add(size, edge_nodes, condensed.loads * phases.conj())
        interior = condensed.interior  # `expand` must not keep the matrices in memory

        def expand(solution: Array) -> Array:
            values = np.zeros(self.node_count, complex)
            values[rows.start : rows.stop] = solution[rows.start : rows.stop]
            # An element's interior is given by the rank that owns its first node, and by no other.
            values[interior_nodes] = interior(solution[edge_nodes] * phases) * is_owned[cells, :1]
            return values

        return Reduced(System(matrix, rhs[rows.start : rows.stop], rows, symmetric=self.scene.bloch == 1), expand)

    @override
    def peak_intensity(self, values: Array) -> float:
        # Every element is surveyed on a grid. In the brightest few, ever smaller grids close in on the best place.
        local = self.local(values)[self.in_domain()]
        survey, survey_basis = self._survey()
        magnitudes = abs(local @ survey_basis)
        brightest = np.argsort(magnitudes.max(axis=1))[-PEAK_CANDIDATES:]
        candidates = local[brightest, None]
        best_places = survey[magnitudes[brightest].argmax(axis=1)]
        reach = 0.5 / self.order
        for _ in range(PEAK_ZOOMS):
            trials = np.clip(best_places[:, None] + reach * (2 * _square_grid(PEAK_GRID) - 1), 0, 1)
            basis = self._basis_on_square(trials.reshape(-1, 2)).reshape(*trials.shape[:2], -1)
            magnitudes = abs((basis * candidates).sum(axis=2))
            best_places = trials[np.arange(len(trials)), magnitudes.argmax(axis=1)]
            reach /= PEAK_GRID - 1
        return float(magnitudes.max() ** 2)

    def _survey(self) -> tuple[Array, Array]:
        """Give a grid on the unit square as [place, 2], and the basis on it as [local node, place]."""
        key = (type(self), self.order)
        if key not in _surveys:
            places = _square_grid(2 * self.order + 1)
            _surveys[key] = places, self._basis_on_square(places).T.astype(complex)
        return _surveys[key]

    @override
    def _interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        cells, basis = self._locate(x, y)
        return self.numbering.element_nodes[cells], basis * self.phases[cells]

    @abstractmethod
    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Give the element that holds each point, and the values of its basis there as [point, local node]."""

    @abstractmethod
    def _basis_on_square(self, places: Array) -> Array:
        """Give the basis as [place, local node], at places [place, 2] in a unit square that covers the element."""

    @abstractmethod
    def _local_nodes(self) -> tuple[Array, Array]:
        """Give x and y as [element, local node]."""

    @abstractmethod
    def _apply_locally(self, medium: Medium, local: Array) -> Array:
        """Multiply each element's values, as [element, local node], by its matrix."""

    @abstractmethod
    def _condense(self, medium: Medium, cells: Array, interior_loads: Array) -> Condensed:
        """Eliminate the interiors of the elements numbered `cells`, whose loads f_i are [element, interior node]."""


_surveys: dict[tuple[type[ElementMesh], int], tuple[Array, Array]] = {}  # by the kind of element and its order


@cache
def _square_grid(count: int) -> Array:
    """Give count × count evenly spaced places on the unit square, as [place, 2]."""
    return np.indices((count, count)).reshape(2, -1).T / (count - 1)
