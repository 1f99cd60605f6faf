"""High-order elements of any shape. Only the nodes on their edges enter the linear system.

An element's interior nodes (i) couple to nothing but its own nodes, so they are eliminated element by element, which
is called static condensation. With e for the nodes on its edges, and E for its matrix, the rows of i give

    u_i = E_ii⁻¹ (f_i − E_ie u_e).

Put into the rows of e, that leaves the matrix E_ee − E_ei E_ii⁻¹ E_ie, and adds −E_ei E_ii⁻¹ f_i to the load.

Each rank owns a run of the nodes on edges, and holds every element that has one of them. An element and its interior
nodes belong to the rank that owns its first node.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Span
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, MatrixEntries, Medium, Mesh, Reduced, owned_rows
from neon_hpc.solvers.helmholtz.node_share import NodeShare, PartialShare, scatter_add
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
    """The nodes of some elements. Within an element, and in the whole mesh, the nodes on edges come first.

    Attributes:
        element_nodes: Each node's number in the whole mesh, as [element, local node].
        wrapped: Marks the local nodes that stand one period to the right of the node whose number they have.
    """

    element_nodes: Array
    wrapped: Array


class ElementMesh(Mesh):
    """A mesh whose cells are elements, each with a polynomial basis. Arrays over the cells are flat.

    Attributes:
        cell_count: The number of elements in the whole mesh.
        edge_nodes_each: The number of nodes on the edges of one element.
        edge_node_count: The number of nodes on edges in the whole mesh.
        cells: The numbers of the elements that this rank holds, in rising order.
        numbering: Their nodes.
        places: The places of those nodes in a vector of values, as [element, local node].
        owns_cell: Marks the elements that belong to this rank.
    """

    cell_count: int
    edge_nodes_each: int
    edge_node_count: int

    def _take_share(self, ranks: Ranks) -> None:
        """Choose this rank's elements and number their nodes. A subclass calls this once it has set the counts."""
        rows = ranks.share(self.edge_node_count)
        self.cells = np.arange(self.cell_count) if ranks.size == 1 else self._cells_with(rows, ranks)
        self.numbering = self._number_all() if ranks.size == 1 else self._number(self.cells)
        element_nodes = self.numbering.element_nodes
        self.owns_cell = _is_among(element_nodes[:, 0], rows)
        if ranks.size == 1:
            self.share = NodeShare(self.node_count)
            self.places = element_nodes
            return
        numbers, places = np.unique(element_nodes, return_inverse=True)
        self.places = places.reshape(element_nodes.shape).astype(np.int32)
        is_owned = _is_among(numbers, rows)
        is_owned[self.places[self.owns_cell, self.edge_nodes_each :]] = True
        self.share = PartialShare(ranks, numbers, is_owned, self._heights(self.cells))

    def _cells_with(self, rows: range, ranks: Ranks) -> Array:
        """Find the elements that have some nodes on edges. A rank that owns no node holds the first, as a ghost."""
        candidates = self._cells_near(rows)
        touching = []
        for batch in np.array_split(candidates, 1 + len(candidates) * ranks.size // self.cell_count):
            edge_nodes = self._number(batch).element_nodes[:, : self.edge_nodes_each]
            touching.append(batch[_is_among(edge_nodes, rows).any(axis=1)])
        return np.concatenate(touching) if rows else np.zeros(1, int)

    @property
    def holds_all_cells(self) -> bool:
        """Whether this rank's arrays over the cells are those of the whole mesh."""
        return len(self.cells) == self.cell_count

    @cached_property
    def phases(self) -> Array:
        """The factor from a node's value to the element's own, as [element, local node]."""
        return np.where(self.numbering.wrapped, self.scene.bloch, 1)

    def local(self, values: Array) -> Array:
        """Spread the nodes' values over the elements, as [element, local node]."""
        return np.asarray(values[self.places] * self.phases)

    @override
    def nodes(self) -> tuple[Array, Array]:
        x, y = np.empty((2, self.share.count))
        local_x, local_y = self._local_nodes()
        x[self.places] = local_x - self.numbering.wrapped * (self.scene.period or 0)
        y[self.places] = local_y
        return x, y

    @override
    def apply(self, medium: Medium, values: Array) -> Array:
        products = self._apply_locally(medium, self.local(values)) * self.phases.conj()
        return scatter_add(self.share.count, self.places, products)

    @override
    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock]) -> Reduced:
        ranks = self.share.ranks
        size = self.edge_node_count
        each = self.edge_nodes_each
        rows = ranks.share(size)
        edge_nodes = np.ascontiguousarray(self.numbering.element_nodes[:, :each])
        edge_places, interior_places = np.hsplit(self.places, [each])
        phases = self.phases[:, :each]

        condensed = self._condense(medium, np.ascontiguousarray(load[interior_places]))
        matrices = condensed.matrices
        if self.scene.bloch != 1:
            matrices *= phases.conj()[:, :, None] * phases[:, None]
        entries = MatrixEntries(matrices.ravel(), np.repeat(edge_nodes, each), np.tile(edge_nodes, each).ravel())
        matrix = owned_rows([entries, *(block.entries() for block in blocks)], rows, size)
        held_edge_nodes = int(edge_places.max()) + 1  # they come first in a vector of values
        rhs = load[:held_edge_nodes] + scatter_add(held_edge_nodes, edge_places, condensed.loads * phases.conj())
        rhs = rhs[self.share.places_of(np.arange(rows.start, rows.stop))]
        interior = condensed.interior  # `expand` must not keep the matrices in memory

        def expand(solution: Array) -> Array:
            values = np.zeros(self.share.count, complex)
            values[:held_edge_nodes] = ranks.fetch(solution, self.share.numbers_at(np.arange(held_edge_nodes)))
            values[interior_places] = interior(values[edge_places] * phases)
            return values

        return Reduced(System(matrix, rhs, rows, symmetric=self.scene.bloch == 1), expand)

    @override
    def peak_intensity(self, values: Array) -> float:
        # Every element is surveyed on a grid. In the brightest few, ever smaller grids close in on the best place.
        ranks = self.share.ranks
        survey, survey_basis = self._survey()
        local = self.local(values)[self.in_domain() & self.owns_cell]
        local, magnitudes = _brightest(local, abs(local @ survey_basis))
        local, magnitudes = _brightest(ranks.join(local), ranks.join(magnitudes))
        candidates = local[:, None]
        best_places = survey[magnitudes.argmax(axis=1)]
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
        if self.holds_all_cells:
            return self.numbering.element_nodes[cells], basis * self.phases[cells]
        element_nodes, wrapped = self._number(cells)
        return element_nodes, basis * np.where(wrapped, self.scene.bloch, 1)

    def _number_all(self) -> NodeNumbering:
        """Give the nodes of all elements."""
        return self._number(np.arange(self.cell_count))

    def _cells_near(self, rows: range) -> Array:
        """Give elements among which are all those that have some nodes on edges."""
        return np.arange(self.cell_count)

    @abstractmethod
    def _number(self, cells: Array) -> NodeNumbering:
        """Give the nodes of any elements of the whole mesh."""

    @abstractmethod
    def _heights(self, cells: Array) -> Span:
        """Give two heights between which some elements of the whole mesh lie, and any point that is taken as theirs."""

    @abstractmethod
    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Give each point's element in the whole mesh, and the values of its basis there as [point, local node]."""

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
    def _condense(self, medium: Medium, interior_loads: Array) -> Condensed:
        """Eliminate the interiors of the elements, whose loads f_i are [element, interior node]."""


_surveys: dict[tuple[type[ElementMesh], int], tuple[Array, Array]] = {}  # by the kind of element and its order


def _is_among(numbers: Array, run: range) -> Array:
    return np.asarray((run.start <= numbers) & (numbers < run.stop))


def _brightest(local: Array, magnitudes: Array) -> tuple[Array, Array]:
    """Keep the values, and the magnitudes as [element, place], of the few elements in which those are largest."""
    brightest = np.argsort(magnitudes.max(axis=1))[-PEAK_CANDIDATES:]
    return local[brightest], magnitudes[brightest]


@cache
def _square_grid(count: int) -> Array:
    """Give count × count evenly spaced places on the unit square, as [place, 2]."""
    return np.indices((count, count)).reshape(2, -1).T / (count - 1)
