"""What every discretisation offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Point
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.linear import Ranks, System
from neon_hpc.solvers.quadrature import gauss

Painter = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Medium:
    """Each cell's coefficients in −∂x(ax ∂x u) − ∂y(ay ∂y u) − mass·u."""

    ax: Array
    ay: Array
    mass: Array

    def lossy_only_in(self, cells: Array) -> "Medium":
        return Medium(*(np.where(cells, part, part.real) for part in (self.ax, self.ay, self.mass)))


@dataclass(frozen=True)
class DenseBlock:
    """A dense addition to the matrix."""

    nodes: Array
    matrix: Array

    def entries(self) -> tuple[Array, Array, Array]:
        return self.matrix.ravel(), np.repeat(self.nodes, len(self.nodes)), np.tile(self.nodes, len(self.nodes))


@dataclass(frozen=True)
class Reduced:
    """The system left once local unknowns are eliminated. Summed over the ranks, `expand` gives every node's value."""

    system: System
    expand: Callable[[Array], Array]


def scatter_add(size: int, indices: Array, values: Array) -> Array:
    total = np.zeros(size, complex)
    np.add.at(total, indices.ravel(), values.ravel())
    return total


def owned_rows(parts: list[tuple[Array, Array, Array]], rows: range, size: int) -> sparse.coo_array:
    """The given rows of a matrix, from its (values, row, column) entries."""
    values, row, column = (np.concatenate(part) for part in zip(*parts, strict=True))
    if len(rows) < size:
        mine = (rows.start <= row) & (row < rows.stop)
        values, row, column = values[mine], row[mine] - rows.start, column[mine]
    return sparse.coo_array((values, (row, column)), shape=(len(rows), size))


class Mesh(ABC):
    """Cells that each hold one material, and nodes that hold the field."""

    scene: Scene
    order: int
    node_count: int
    lines: tuple[Array, Array]  # x and y lines, first and last at the mesh's ends, that include the absorber's
    cell_x: Array
    cell_y: Array
    has_doubtful_corner = False  # one whose field may be too singular for this mesh
    refinement_gain = 2.0  # the least by which a step of refinement divides the error
    port_step = 0.0  # a finite-difference port reaches this far to its ghost nodes

    def medium(self, paint: Painter) -> Medium:
        epsilon = paint(self.cell_x, self.cell_y)
        stiffness = self.scene.stiffness(epsilon)
        return Medium(stiffness, stiffness, self.scene.k**2 * epsilon * stiffness)

    def with_absorber(self, medium: Medium) -> Medium:
        scene = self.scene
        if scene.absorber is None:
            return medium
        sx, loss_x = self.absorber_at(0, self.cell_x)
        sy, loss_y = self.absorber_at(1, self.cell_y)
        if not scene.absorber.is_pml:
            return Medium(medium.ax, medium.ay, medium.mass + 1j * scene.k**2 * (loss_x + loss_y) * medium.ax)
        return Medium(medium.ax * (sy / sx), medium.ay * (sx / sy), medium.mass * (sx * sy))

    def absorber_at(self, axis: int, places: Array) -> tuple[Array, Array]:
        """The stretch of one coordinate at places along it, and the imaginary part that a sponge adds to ε there."""
        scene = self.scene
        if scene.absorber is None or not scene.absorbs_along(axis):
            return np.array(1.0), np.array(0.0)
        stretch, loss = scene.absorber.coefficients(self.lines[axis], (scene.x, scene.y)[axis])
        between = np.searchsorted(self.lines[axis], places) - 1
        return stretch[between], loss[between]

    @property
    def snap(self) -> float:
        """How far a node may lie from the line that it is meant to be on."""
        return self.scene.snap

    def in_domain(self) -> Array:
        """Which cells lie in no absorber."""
        (left, right), (bottom, top) = self.scene.x, self.scene.y
        along_x = ((left < self.cell_x) & (self.cell_x < right)) | (self.scene.period is not None)
        return np.asarray(along_x & ((bottom < self.cell_y) & (self.cell_y < top)))

    def edges(self) -> Array:
        """The cells' outlines, over (segment, end, x and y)."""
        x, y = self.lines
        return np.array([*([(own, y[0]), (own, y[-1])] for own in x), *([(x[0], own), (x[-1], own)] for own in y)])

    def nodes_across(self) -> int:
        """About how many nodes a line across the mesh meets."""
        return (len(self.lines[0]) - 1) * self.order

    def port_heights(self) -> tuple[float, float]:
        return self.scene.y

    def interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        """For each point, the nodes and the weights that give the field there."""
        period = self.scene.period
        if period is None:
            return self._interpolation(x, y)
        turns = np.floor((x - self.lines[0][0]) / period)
        nodes, weights = self._interpolation(x - turns * period, y)
        return nodes, weights * (self.scene.bloch**turns)[:, None]

    def evaluate(self, values: Array, x: Array, y: Array) -> Array:
        field, batch = np.empty(len(x), complex), 20_000
        for first in range(0, len(x), batch):
            nodes, weights = self.interpolation(x[first : first + batch], y[first : first + batch])
            field[first : first + batch] = np.einsum("ij,ij->i", values[nodes], weights)
        return field

    def along(self, start: Point, end: Point, wavenumber: float = 0.0) -> tuple[Array, Array, Array]:
        """Points x, y and weights that integrate the field, times a wave, along a line."""
        step = np.subtract(end, start)
        length, period = math.hypot(*step), self.scene.period
        shifts = [0.0]
        if period:
            first, last = sorted(math.floor((x - self.lines[0][0]) / period) for x in (start[0], end[0]))
            shifts = [turn * period for turn in range(first, last + 1)]
        cuts = np.concatenate([[0.0, 1.0], *(self._cuts(np.subtract(start, (shift, 0)), step) for shift in shifts)])
        cuts = np.unique(np.clip(cuts, 0, 1).round(12))
        spans = np.diff(cuts)[:, None]
        points, weights = gauss(self.order + 2 + math.ceil(wavenumber * length * spans.max() / 2))
        fractions = (cuts[:-1, None] + spans * points).ravel()
        return start[0] + fractions * step[0], start[1] + fractions * step[1], (length * spans * weights).ravel()

    def fourier(self, y: float, kx: Array) -> tuple[Array, Array]:
        """The nodes along a line across the period, and the matrix from their values to the amplitudes of exp(i kx
        x).
        """
        left, right = self.lines[0][[0, -1]]
        x, heights, weights = self.along((left, y), (right, y), float(abs(kx).max()))
        nodes, basis = self.interpolation(x, heights)
        point, local = np.nonzero(abs(basis) > 1e-10)
        touched, column = np.unique(nodes[point, local], return_inverse=True)
        waves = np.exp(-1j * x[:, None] * kx) * (weights / (right - left))[:, None]
        samples = sparse.coo_array((basis[point, local], (column, point)), shape=(len(touched), len(x)))
        return touched, (samples @ waves).T

    def lost_power(self, medium: Medium, values: Array, cells: Array) -> float:
        """What `cells` absorb, in units of a unit plane wave in vacuum crossing 1 µm."""
        if not (cells & ((medium.mass.imag != 0) | (medium.ax.imag != 0))).any():
            return 0.0
        return -complex(np.vdot(values, self.apply(medium.lossy_only_in(cells), values))).imag / self.scene.k

    def _cuts(self, start: Array, step: Array) -> Array:
        """The fractions of `step` at which the field along a line may have a kink."""
        return np.concatenate([(self._kinks(axis) - start[axis]) / step[axis] for axis in (0, 1) if step[axis]])

    def _kinks(self, axis: int) -> Array:
        return self.lines[axis]

    @abstractmethod
    def _interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        """`interpolation` for points inside the mesh."""

    @abstractmethod
    def nodes(self) -> tuple[Array, Array]:
        """x and y of every node."""

    @abstractmethod
    def apply(self, medium: Medium, values: Array) -> Array:
        """The matrix of the equation, without ports, times the nodes' values."""

    @abstractmethod
    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock], ranks: Ranks) -> Reduced:
        """This rank's share of the equations."""

    @abstractmethod
    def peak_intensity(self, values: Array) -> float:
        """The largest |u|² in the domain."""
