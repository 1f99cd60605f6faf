"""What every discretisation offers.

The field is u = Σ u_j φ_j, where the basis function φ_j is 1 at node j and 0 at all others. Multiplying the equation
by φ_i* and integrating by parts gives the weak form, Σ_j A_ij u_j − ∮ φ_i* a ∂u/∂n ds = f_i, with

    A_ij = ∫ (ax ∂x φ_i* ∂x φ_j + ay ∂y φ_i* ∂y φ_j − mass φ_i* φ_j) dx dy    the matrix,
    f_i = ik ∫ φ_i* J dx dy                                                   the load.

Ports and modal ends express the integral over the boundary by the nodes' values, which adds a `DenseBlock` to A.
Behind an absorber it is taken as 0. In a periodic problem it cancels between the two sides, because each φ goes on
into the next period with the Bloch phase exp(i kx period). That phase is all that makes φ complex.

Where ranks share a solve, each has the cells and the nodes of one band across the mesh, as `node_share` tells. Of the
rest it keeps only the lines or the bare triangles, from which it can work out the nodes around any point.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Point
from neon_hpc.solvers.helmholtz.node_share import NodeShare
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.linear import System
from neon_hpc.solvers.quadrature import gauss

Painter = Callable[[Array, Array], Array]  # gives ε at x and y

POINTS_EVALUATED_AT_ONCE = 20_000
USUAL_REFINEMENT_GAIN = 2.0


@dataclass(frozen=True)
class Medium:
    """Each cell's coefficients in −∂x(ax ∂x u) − ∂y(ay ∂y u) − mass·u.

    In plain matter ax = ay = a, and mass = k²b. The two differ in a PML, and in a grid's cell that a face cuts.
    """

    ax: Array
    ay: Array
    mass: Array

    def lossy_only_in(self, cells: Array) -> "Medium":
        """Drop the imaginary parts everywhere but in the cells that a mask marks."""
        return Medium(*(np.where(cells, part, part.real) for part in (self.ax, self.ay, self.mass)))


class MatrixEntries(NamedTuple):
    """Entries of a sparse matrix, as flat arrays. Those at one place add up."""

    values: Array
    rows: Array
    columns: Array


class LineQuadrature(NamedTuple):
    """Points on a line, and weights that add up to its length."""

    x: Array
    y: Array
    weights: Array


@dataclass(frozen=True)
class DenseBlock:
    """A dense addition to the matrix, in the rows and columns of some nodes.

    Attributes:
        rows: Those of the nodes that this rank owns.
        columns: All of the nodes.
        matrix: The addition, as [row, column].
    """

    rows: Array
    columns: Array
    matrix: Array

    def entries(self) -> MatrixEntries:
        """List the block as entries of the whole matrix."""
        rows = np.repeat(self.rows, len(self.columns))
        return MatrixEntries(self.matrix.ravel(), rows, np.tile(self.columns, len(self.rows)))


@dataclass(frozen=True)
class Reduced:
    """The equations that are left once local unknowns are eliminated.

    Attributes:
        system: This rank's share of them.
        expand: Turns this rank's part of their solution into a vector of values. All ranks must call it.
    """

    system: System
    expand: Callable[[Array], Array]


def owned_rows(parts: list[MatrixEntries], rows: range, size: int) -> sparse.coo_array:
    """Assemble some rows of a square matrix, and drop the entries of the others."""
    values, row, column = (np.concatenate(part) for part in zip(*parts, strict=True))
    if len(rows) < size:
        is_owned = (rows.start <= row) & (row < rows.stop)
        values = values[is_owned]
        row = row[is_owned] - rows.start
        column = column[is_owned]
    return sparse.coo_array((values, (row, column)), shape=(len(rows), size))


class Mesh(ABC):
    """Cells that each hold one material, and nodes that hold the field.

    Attributes:
        scene: What is meshed.
        order: The degree of the elements, or 1 for the five-point scheme.
        node_count: The number of nodes in the whole mesh.
        share: The nodes that this rank holds.
        lines: The x and the y of straight lines that cross the whole mesh. They include its ends, and the edges of
            the absorber's cells. A periodic mesh is one period wide, but may begin anywhere.
        cell_x: The x of the middle of each cell that this rank holds. It broadcasts with `cell_y` to the shape of a
            `Medium`'s arrays.
        cell_y: The y of the same.
        has_doubtful_corner: Whether the field at some corner may be too singular for this mesh.
        refinement_gain: The least by which a step of refinement divides the error.
        port_step: How far a finite-difference port reaches to its ghost nodes; 0 for elements.
    """

    scene: Scene
    order: int
    node_count: int
    share: NodeShare
    lines: tuple[Array, Array]
    cell_x: Array
    cell_y: Array
    has_doubtful_corner = False
    refinement_gain = USUAL_REFINEMENT_GAIN
    port_step = 0.0

    def medium(self, paint: Painter) -> Medium:
        """Give the coefficients of the materials that `paint` puts in the cells, with no absorber."""
        epsilon = paint(self.cell_x, self.cell_y)
        stiffness = self.scene.stiffness(epsilon)
        return Medium(stiffness, stiffness, self.scene.k**2 * epsilon * stiffness)

    def with_absorber(self, medium: Medium) -> Medium:
        """Add the scene's absorber to a medium.

        A PML replaces ∂x by ∂x / sx and ∂y by ∂y / sy. Multiplied by sx sy, the equation has its old form, with
        ax sy / sx, ay sx / sy and mass sx sy. A sponge adds its loss to the ε in mass = k² ε a.
        """
        scene = self.scene
        if scene.absorber is None:
            return medium
        sx, loss_x = self.absorber_at(0, self.cell_x)
        sy, loss_y = self.absorber_at(1, self.cell_y)
        if scene.absorber.is_pml:
            return Medium(medium.ax * (sy / sx), medium.ay * (sx / sy), medium.mass * (sx * sy))
        return Medium(medium.ax, medium.ay, medium.mass + 1j * scene.k**2 * (loss_x + loss_y) * medium.ax)

    def absorber_at(self, axis: int, places: Array) -> tuple[Array, Array]:
        """Give the stretch of one coordinate at places along it, and the imaginary part that a sponge adds to ε."""
        scene = self.scene
        if scene.absorber is None or not scene.absorbs_along(axis):
            return np.array(1.0), np.array(0.0)
        stretch, loss = scene.absorber.coefficients(self.lines[axis], (scene.x, scene.y)[axis])
        interval = np.searchsorted(self.lines[axis], places) - 1
        return stretch[interval], loss[interval]

    @property
    def snap(self) -> float:
        """How far a node may lie from the line that it is meant to be on."""
        return self.scene.snap

    def in_domain(self) -> Array:
        """Mark the cells that lie in no absorber."""
        left, right = self.scene.x
        bottom, top = self.scene.y
        within_x = ((left < self.cell_x) & (self.cell_x < right)) | (self.scene.period is not None)
        within_y = (bottom < self.cell_y) & (self.cell_y < top)
        return np.asarray(within_x & within_y)

    def edges(self) -> Array:
        """Give the cells' outlines for drawing, as [segment, end, x and y]."""
        xs, ys = self.lines
        upright = [[(x, ys[0]), (x, ys[-1])] for x in xs]
        level = [[(xs[0], y), (xs[-1], y)] for y in ys]
        return np.array(upright + level)

    def nodes_across(self) -> int:
        """Tell about how many nodes a line along x meets."""
        return (len(self.lines[0]) - 1) * self.order

    def port_heights(self) -> tuple[float, float]:
        """Give the y of the lower and of the upper port, between which the mesh holds the true field."""
        return self.scene.y

    def interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Give the nodes, and the weights φ of their values, that make up the field at points.

        Both are arrays of [point, node of its cell]. In a periodic problem the points may lie in any period.
        """
        period = self.scene.period
        if period is None:
            return self._interpolation(x, y)
        periods_away = np.floor((x - self.lines[0][0]) / period)
        nodes, weights = self._interpolation(x - periods_away * period, y)
        return nodes, weights * (self.scene.bloch**periods_away)[:, None]

    def evaluate(self, values: Array, x: Array, y: Array) -> Array:
        """Give what this rank's own nodes add to the field at a list of points. The field is the ranks' sum."""
        field = np.zeros(len(x), complex)
        in_reach = np.flatnonzero(self.share.reaches(y))
        for first in range(0, len(in_reach), POINTS_EVALUATED_AT_ONCE):
            batch = in_reach[first : first + POINTS_EVALUATED_AT_ONCE]
            nodes, weights = self.interpolation(x[batch], y[batch])
            field[batch] = np.einsum("ij,ij->i", self.share.owned_values(values, nodes), weights)
        return field

    def gather(self, values: Array) -> Array:
        """Give every rank the values of all nodes. From then on the mesh serves only to `evaluate` those, alone."""
        if self.share.ranks.size == 1:
            return values
        owned = np.arange(self.share.count)[self.share.owned]
        whole = np.zeros(self.node_count, complex)
        whole[self.share.numbers_at(owned)] = values[owned]
        whole = self.share.ranks.sum(whole)
        self.share = NodeShare(self.node_count)
        return whole

    def along(self, start: Point, end: Point, wavenumber: float = 0.0) -> LineQuadrature:
        """Give a rule that integrates the field, times a wave of up to `wavenumber`, along a line.

        The line is cut wherever the field may have a kink, and each piece gets a Gauss rule.
        """
        step = np.subtract(end, start)
        length = math.hypot(*step)
        shifts = [0.0]
        if period := self.scene.period:
            first, last = sorted(math.floor((x - self.lines[0][0]) / period) for x in (start[0], end[0]))
            shifts = [count * period for count in range(first, last + 1)]
        cuts_by_period = [self._cuts(np.subtract(start, (shift, 0)), step) for shift in shifts]
        cuts = np.unique(np.concatenate([[0.0, 1.0], *cuts_by_period]).clip(0, 1).round(12))
        spans = np.diff(cuts)[:, None]
        points, weights = gauss(self.order + 2 + math.ceil(wavenumber * length * spans.max() / 2))
        fractions = (cuts[:-1, None] + spans * points).ravel()
        return LineQuadrature(
            x=start[0] + fractions * step[0],
            y=start[1] + fractions * step[1],
            weights=(length * spans * weights).ravel(),
        )

    def fourier(self, y: float, kx: Array) -> tuple[Array, Array]:
        """Give the nodes that make up the field at the height y, and the matrix P from their values to its orders.

        P_mj = ∫ φ_j exp(−i kx_m x) dx / period, over one period, as [order, node].
        """
        left, right = self.lines[0][[0, -1]]
        line = self.along((left, y), (right, y), float(abs(kx).max()))
        nodes, basis = self.interpolation(line.x, line.y)
        point, local_node = np.nonzero(abs(basis) > 1e-10)
        touched, row = np.unique(nodes[point, local_node], return_inverse=True)
        samples = sparse.coo_array((basis[point, local_node], (row, point)), shape=(len(touched), len(line.x)))
        waves = np.exp(-1j * line.x[:, None] * kx) * (line.weights / (right - left))[:, None]
        return touched, (samples @ waves).T

    def lost_power(self, medium: Medium, values: Array, cells: Array) -> float:
        """Give the power that the cells in a mask absorb.

        With u itself as the test function, the weak form says that the power flowing into them is −Im(uᴴ A u) / k.
        Lossless cells add nothing to that. Taken from the matrix itself, the powers balance to rounding.
        """
        is_lossy = (medium.mass.imag != 0) | (medium.ax.imag != 0)
        if not any(self.share.ranks.each(bool((cells & is_lossy).any()))):
            return 0.0
        product = self.apply(medium.lossy_only_in(cells), values)
        return -self.share.dot(values, product).imag / self.scene.k

    def _cuts(self, start: Array, step: Array) -> Array:
        """Give the fractions of `step` from `start` at which the field along that line may have a kink."""
        return np.concatenate([(self._kinks(axis) - start[axis]) / step[axis] for axis in (0, 1) if step[axis]])

    def _kinks(self, axis: int) -> Array:
        """Give the places along an axis between which the field on a rectilinear mesh is smooth."""
        return self.lines[axis]

    @abstractmethod
    def _interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Do what `interpolation` does, for points inside the mesh."""

    @abstractmethod
    def nodes(self) -> tuple[Array, Array]:
        """Give the x and the y of every node that this rank holds."""

    @abstractmethod
    def apply(self, medium: Medium, values: Array) -> Array:
        """Multiply the nodes' values by the matrix A, without ports or ends, and without assembling it."""

    @abstractmethod
    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock]) -> Reduced:
        """Assemble this rank's share of (A + blocks) u = load, without the unknowns that are cheap to eliminate."""

    @abstractmethod
    def peak_intensity(self, values: Array) -> float:
        """Give the largest |u|² in the domain."""
