"""High-order elements of any shape. Only the nodes on their edges enter the linear system."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Medium, Mesh, Reduced, owned_rows, scatter_add
from neon_hpc.solvers.linear import Ranks, System

PEAK_CANDIDATES = 4


@dataclass(frozen=True)
class Condensed:
    """Elements with their interiors eliminated. `interior` takes the values on their edges."""

    matrices: Array
    loads: Array
    interior: Callable[[Array], Array]


class ElementMesh(Mesh):
    """Within an element, and in the whole mesh, the nodes on edges come first."""

    element_nodes: Array  # [element, local node]
    wrapped: Array  # where a local node stands one period to the right of the node that it shares
    edge_nodes_each: int
    edge_node_count: int

    @cached_property
    def phases(self) -> Array:
        return np.where(self.wrapped, self.scene.bloch, 1)

    def local(self, values: Array) -> Array:
        return np.asarray(values[self.element_nodes] * self.phases)

    def nodes(self) -> tuple[Array, Array]:
        x, y = np.empty((2, self.node_count))
        local_x, local_y = self._local_nodes()
        x[self.element_nodes], y[self.element_nodes] = local_x - self.wrapped * (self.scene.period or 0), local_y
        return x, y

    def apply(self, medium: Medium, values: Array) -> Array:
        products = self._apply_locally(medium, self.local(values)) * self.phases.conj()
        return scatter_add(self.node_count, self.element_nodes, products)

    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock], ranks: Ranks) -> Reduced:
        size, each = self.edge_node_count, self.edge_nodes_each
        rows = ranks.share(size)
        owned = (rows.start <= self.element_nodes[:, :each]) & (self.element_nodes[:, :each] < rows.stop)
        cells = np.flatnonzero(owned.any(axis=1))
        edge, inner, phases = (
            self.element_nodes[cells, :each],
            self.element_nodes[cells, each:],
            self.phases[cells, :each],
        )
        condensed = self._condense(medium, cells, load[inner])
        matrices, interior = condensed.matrices, condensed.interior
        if self.scene.bloch != 1:
            matrices *= phases.conj()[:, :, None] * phases[:, None]
        entries = (matrices.ravel(), np.repeat(edge, each), np.tile(edge, each).ravel())
        matrix = owned_rows([entries, *(block.entries() for block in blocks)], rows, size)
        rhs = (load[:size] + scatter_add(size, edge, condensed.loads * phases.conj()))[rows.start : rows.stop]

        def expand(solution: Array) -> Array:
            values = np.zeros(self.node_count, complex)
            values[rows.start : rows.stop] = solution[rows.start : rows.stop]
            values[inner] = interior(solution[edge] * phases) * owned[cells, :1]  # one rank speaks for each element
            return values

        return Reduced(System(matrix, rhs, rows, self.scene.bloch == 1), expand)

    def peak_intensity(self, values: Array) -> float:
        """From a survey of every element, closing in on the brightest few."""
        local = self.local(values)[self.in_domain()]
        survey, basis = self._survey()
        magnitudes = abs(local @ basis)
        brightest = np.argsort(magnitudes.max(axis=1))[-PEAK_CANDIDATES:]
        local, places = local[brightest, None], survey[magnitudes[brightest].argmax(axis=1)]
        reach = 0.5 / self.order
        for _ in range(3):
            trials = np.clip(places[:, None] + reach * (2 * square_grid(5) - 1), 0, 1)
            basis = self._basis_on_square(trials.reshape(-1, 2)).reshape(*trials.shape[:2], -1)
            magnitudes = abs((basis * local).sum(axis=2))
            places, reach = trials[np.arange(len(trials)), magnitudes.argmax(axis=1)], reach / 4
        return float(magnitudes.max() ** 2)

    def _survey(self) -> tuple[Array, Array]:
        if (key := (type(self), self.order)) not in _surveys:
            places = square_grid(2 * self.order + 1)
            _surveys[key] = places, self._basis_on_square(places).T.astype(complex)
        return _surveys[key]

    def _interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        cells, basis = self._locate(x, y)
        return self.element_nodes[cells], basis * self.phases[cells]

    @abstractmethod
    def _locate(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The element that holds each point, and the values of its basis there."""

    @abstractmethod
    def _basis_on_square(self, places: Array) -> Array:
        """The basis at points of a unit square that covers the element."""

    @abstractmethod
    def _local_nodes(self) -> tuple[Array, Array]:
        """x and y as [element, local node]."""

    @abstractmethod
    def _apply_locally(self, medium: Medium, local: Array) -> Array:
        """Each element's matrix times its own values."""

    @abstractmethod
    def _condense(self, medium: Medium, cells: Array, interior_loads: Array) -> Condensed:
        """The given elements, with their interiors eliminated."""


_surveys: dict[tuple[type, int], tuple[Array, Array]] = {}


@cache
def square_grid(count: int) -> Array:
    return np.indices((count, count)).reshape(2, -1).T / (count - 1)
