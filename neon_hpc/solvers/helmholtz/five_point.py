"""Order 1: the five-point scheme, with a node at the centre of each cell.

Integrating the equation over a cell of width w and height h gives

    Σ G (u − u') − mass w h u = f,

where the sum runs over the four neighbours u'. The conductance G to a neighbour is that of two half cells in series,
so that a ∂u/∂n is continuous across their face. Along x it is h / (w / 2ax + w' / 2ax'), and likewise along y. On an
even grid in Ez this is the usual five-point Laplacian, times the cell's area.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Pixels
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.axis import distinct, one_period
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Medium, Mesh, Painter, Reduced, owned_rows
from neon_hpc.solvers.helmholtz.node_share import NodeShare, PartialShare
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.linear import Ranks, System

SAMPLES_ACROSS_A_CUT_CELL = 6
ROWS_OF_A_PORT = 2  # beyond the last face
GHOST_ROWS = 2  # on each side of a rank's strip, which is how far its equations reach once nodes are eliminated


class _Stencil(NamedTuple):
    diagonal: Array  # of the matrix, as [y, x]
    east: Array  # the conductance to the next node along x, as [y, x]
    north: Array  # that to the next node along y, with one row less


def grid_step(scene: Scene, accuracy: Accuracy, axis: int) -> float:
    """Give the largest size of a cell along an axis, in µm.

    It follows from the shortest wavelength in any material. Where there are pixel maps it is the size of the finest
    pixels instead, which are divided only if the problem has a `resolution` that asks for it.
    """
    step = accuracy.element_wavelengths * scene.wavelength / math.sqrt(scene.largest_permittivity)
    pixel_faces = [region.straight_faces(axis) for region in scene.regions if isinstance(region.shape, Pixels)]
    if pixel_faces:
        pixel = min(float(faces[1] - faces[0]) for faces in pixel_faces)
        parts = math.ceil(pixel / step - 1e-9) if accuracy.resolution else 1
        step = pixel / parts
    return step / accuracy.subdivision


def _cell_edges(scene: Scene, step: float, axis: int) -> Array:
    """Give the edges of cells that are no larger than `step`, with an edge on every straight face."""
    blocks = [region for region in scene.regions if region.is_block]
    between_half_spaces = [0.0] if axis == 1 and scene.below != scene.above else []
    faces = np.concatenate([between_half_spaces, *(block.straight_faces(axis) for block in blocks)])
    faces = one_period(faces, scene) if scene.period and axis == 0 else _with_ends(faces, scene, step, axis)
    counts = np.ceil(np.diff(faces) / step - 1e-6).clip(1)
    return np.asarray(np.interp(np.arange(counts.sum() + 1), np.r_[0, counts.cumsum()], faces))


def _with_ends(faces: Array, scene: Scene, step: float, axis: int) -> Array:
    """Sort the faces, and add ends that lie a whole number of steps beyond them and cover the scene's extent."""
    low, high = scene.extent(axis)
    faces = distinct(faces[(low - step < faces) & (faces < high + step)], scene.snap)
    if not len(faces):
        faces = np.array([low])
    least = ROWS_OF_A_PORT if scene.has_ports else 0
    steps_before = max(math.ceil((faces[0] - low) / step - 1e-9), least)
    steps_after = max(math.ceil((high - faces[-1]) / step - 1e-9), least)
    return distinct(np.r_[faces[0] - steps_before * step, faces, faces[-1] + steps_after * step], scene.snap)


class FivePointGrid(Mesh):
    """A rectilinear grid, whose nodes are numbered row by row. Arrays over its cells are [y, x].

    Each rank owns a strip of the rows, and holds a window that has `GHOST_ROWS` more on each side.

    Attributes:
        row_y: The y of every row of the whole grid.
        strip: The rows that this rank owns.
        window: The rows that it holds.
        shape: The numbers of rows and columns in the window.
    """

    order = 1

    def __init__(self, scene: Scene, accuracy: Accuracy, ranks: Ranks) -> None:
        self.scene = scene
        edges_x, edges_y = (_cell_edges(scene, grid_step(scene, accuracy, axis), axis) for axis in (0, 1))
        self.lines = (edges_x, edges_y)
        heights = np.diff(edges_y)
        self.row_y = edges_y[:-1] + heights / 2
        self.strip = ranks.share(len(heights))
        self.window = range(max(self.strip.start - GHOST_ROWS, 0), min(self.strip.stop + GHOST_ROWS, len(heights)))
        self.widths = np.diff(edges_x)
        self.heights = heights[self.window.start : self.window.stop, None]
        self.cell_x = edges_x[:-1] + self.widths / 2
        self.cell_y = self.row_y[self.window.start : self.window.stop, None]
        self.shape = (len(self.heights), len(self.widths))
        self.node_count = len(heights) * len(self.widths)
        self.port_step = float(heights[0])
        self.share = NodeShare(self.node_count) if ranks.size == 1 else self._partial_share(ranks)

    def _partial_share(self, ranks: Ranks) -> PartialShare:
        width = self.shape[1]
        numbers = np.arange(self.window.start * width, self.window.stop * width)
        is_owned = (self.strip.start * width <= numbers) & (numbers < self.strip.stop * width)
        bounds = np.r_[-np.inf, self.row_y, np.inf]  # a node adds to the field as far as the next row on each side
        return PartialShare(ranks, numbers, is_owned, (bounds[self.strip.start], bounds[self.strip.stop + 1]))

    @override
    def medium(self, paint: Painter) -> Medium:
        if all(region.is_block for region in self.scene.regions):
            return super().medium(paint)
        # In a cut cell, materials add in series along the flux and in parallel across it. For Hz, ax is therefore the
        # mean over y of 1 / (the mean of ε over x), and ay is the same with x and y exchanged.
        count = SAMPLES_ACROSS_A_CUT_CELL
        offsets = (np.arange(count) + 0.5) / count - 0.5
        x = self.cell_x + offsets[:, None, None] * self.widths
        ax = np.zeros(self.shape, complex)
        mean_over_y = np.zeros((count, *self.shape), complex)
        for offset in offsets:
            epsilon = paint(x, self.cell_y + offset * self.heights)  # [sample along x, y, x]
            ax += self.scene.stiffness(epsilon.mean(axis=0)) / count
            mean_over_y += epsilon / count
        ay = self.scene.stiffness(mean_over_y).mean(axis=0)
        b = mean_over_y.mean(axis=0) if self.scene.problem.polarization == "Ez" else np.ones(self.shape, complex)
        return Medium(ax, ay, self.scene.k**2 * b)

    @override
    def port_heights(self) -> tuple[float, float]:
        return (self.row_y[0], self.row_y[-1]) if self.scene.has_ports else self.scene.y

    @override
    def nodes(self) -> tuple[Array, Array]:
        return np.tile(self.cell_x, self.shape[0]), np.repeat(self.cell_y, self.shape[1])

    @override
    def apply(self, medium: Medium, values: Array) -> Array:
        diagonal, east, north = self._stencil(medium)
        field = values.reshape(self.shape)
        phase = self._phase_to_the_east()
        result = diagonal * field
        result -= east * phase * np.roll(field, -1, axis=1) + np.roll(east * phase.conj() * field, 1, axis=1)
        result[:-1] -= north * field[1:]
        result[1:] -= north * field[:-1]
        return np.asarray(result.ravel())

    @override
    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock]) -> Reduced:
        """Eliminate every other node, as on a chessboard.

        A dropped node (d) couples to kept ones (k) alone, so A_dd is diagonal, and u_d = A_dd⁻¹ (f_d − A_dk u_k). That
        leaves (A_kk − A_kd A_dd⁻¹ A_dk) u_k = f_k − A_kd A_dd⁻¹ f_d. `kept`, `dropped` and `owned` count the nodes of
        this rank's window. The outermost rows of ghosts lack a neighbour, so their dropped nodes get wrong values,
        which nothing uses.
        """
        ranks = self.share.ranks
        width = self.shape[1]
        is_dropped = self._nodes_to_drop(medium)
        dropped = np.flatnonzero(is_dropped)
        kept = np.flatnonzero(~is_dropped)
        strip_ends = (np.array([self.strip.start, self.strip.stop]) - self.window.start) * width
        first_owned, last_owned = np.searchsorted(kept, strip_ends).tolist()
        owned = kept[first_owned:last_owned]
        rows, size = ranks.place_of(len(owned))
        first_unknown = rows.start - first_owned

        matrix = self._matrix(medium)
        inverse = 1 / matrix.diagonal()[dropped]
        response = sparse.diags_array(inverse) @ matrix[dropped][:, kept]  # A_dd⁻¹ A_dk
        offset = inverse * load[dropped]  # A_dd⁻¹ f_d
        owned_matrix = matrix[owned]
        coupling = owned_matrix[:, dropped]  # A_kd
        schur = owned_matrix[:, kept] - coupling @ response
        schur = sparse.csr_array((schur.data, schur.indices + first_unknown, schur.indptr), shape=(len(rows), size))

        def unknowns_of(nodes: Array) -> Array:
            return np.asarray(first_unknown + np.searchsorted(kept, self.share.places_of(nodes)))

        # A port lies on one row, so the rank that has any of its block has all of its nodes.
        blocks = [DenseBlock(unknowns_of(block.rows), unknowns_of(block.columns), block.matrix) for block in blocks]
        if blocks:
            schur += owned_rows([block.entries() for block in blocks], rows, size).tocsr()
        rhs = load[owned] - coupling @ offset

        def expand(solution: Array) -> Array:
            kept_values = ranks.fetch(solution, first_unknown + np.arange(len(kept)))
            values = np.zeros(self.share.count, complex)
            values[kept] = kept_values
            values[dropped] = offset - response @ kept_values
            return values

        return Reduced(System(schur, rhs, rows, symmetric=self.scene.bloch == 1), expand)

    @override
    def peak_intensity(self, values: Array) -> float:
        owned = self.share.owned
        largest = abs(values[owned][self.in_domain().ravel()[owned]]).max(initial=0.0)
        return float(max(self.share.ranks.each(largest)) ** 2)

    def _nodes_to_drop(self, medium: Medium) -> Array:
        """Mark those nodes of one colour that can safely be eliminated, as a flat mask."""
        width = self.shape[1]
        rows = np.array(self.window)
        is_dropped = np.add.outer(rows, np.arange(width)) % 2 == 1
        is_dropped[(rows == 0) | (rows == len(self.row_y) - 1)] = False  # ports couple all nodes of these rows
        if width % 2:  # an odd number of columns wraps onto its own colour
            is_dropped[:, -1] = False
        is_dropped &= abs(medium.mass) * self.widths * self.heights < abs(medium.ax)  # else the pivot may vanish
        return is_dropped.ravel()

    def _phase_to_the_east(self) -> Array:
        """Give the factor of each column's eastern neighbour: 1, and the Bloch phase where it wraps around."""
        return np.asarray(np.r_[np.ones(self.shape[1] - 1), self.scene.bloch])

    def _stencil(self, medium: Medium) -> _Stencil:
        """Give the coefficients of the window, as if there were no other rows."""
        heights = self.heights
        half_resistance_x = self.widths / 2 / medium.ax
        half_resistance_y = heights / 2 / medium.ay
        east = heights / (half_resistance_x + np.roll(half_resistance_x, -1, axis=1))
        if self.scene.period is None:
            east[:, -1] = 0
        north = self.widths / (half_resistance_y[:-1] + half_resistance_y[1:])
        diagonal = east + np.roll(east, 1, axis=1) - medium.mass * (self.widths * heights)
        diagonal[:-1] += north
        diagonal[1:] += north
        return _Stencil(diagonal, east, north)

    def _matrix(self, medium: Medium) -> sparse.csr_array:
        """Assemble the matrix of the window, as if there were no other rows."""
        diagonal, east, north = self._stencil(medium)
        phase = self._phase_to_the_east()
        node = np.arange(diagonal.size, dtype=np.int32).reshape(diagonal.shape)
        # A node's five entries are those of its southern and western neighbours, itself, and the eastern and northern.
        neighbours = np.roll(node, 1, 0), np.roll(node, 1, 1), node, np.roll(node, -1, 1), np.roll(node, -1, 0)
        values = np.zeros((*diagonal.shape, 5), complex)
        values[1:, :, 0] = -north
        values[..., 1] = np.roll(-east * phase.conj(), 1, axis=1)
        values[..., 2] = diagonal
        values[..., 3] = -east * phase
        values[:-1, :, 4] = -north
        columns = np.stack(neighbours, -1).ravel()
        row_starts = np.arange(0, values.size + 1, 5, dtype=np.int32)
        matrix = sparse.csr_array((values.ravel(), columns, row_starts), shape=(node.size, node.size))
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    @override
    def _kinks(self, axis: int) -> Array:
        return self.row_y if axis else self.cell_x

    @override
    def _interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        width = self.shape[1]
        if period := self.scene.period:
            # The nearest column of each neighbouring period stands at either end.
            columns, weights_x = _linear_weights(
                np.r_[self.cell_x[-1] - period, self.cell_x, self.cell_x[0] + period], x
            )
            periods_away, columns = np.divmod(columns - 1, width)
            weights_x = weights_x * self.scene.bloch**periods_away
        else:
            columns, weights_x = _linear_weights(self.cell_x, x)
        rows, weights_y = _linear_weights(self.row_y, y)
        nodes = rows[:, :, None] * width + columns[:, None]
        weights = weights_y[:, :, None] * weights_x[:, None]
        return nodes.reshape(-1, 4), weights.reshape(-1, 4)


def _linear_weights(centres: Array, points: Array) -> tuple[Array, Array]:
    """Give the two centres around each point, and their weights in a linear interpolation, both as [point, 2]."""
    position = np.interp(points, centres, np.arange(len(centres)))
    before = np.minimum(position.astype(int), len(centres) - 2)
    fraction = position - before
    return np.stack([before, before + 1], 1), np.stack([1 - fraction, fraction], 1)
