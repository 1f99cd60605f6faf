"""Order 1: the five-point scheme, with a node at the centre of each cell."""

import math

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.problems.shapes import Pixels, Rectangle
from neon_hpc.solvers.helmholtz.accuracy import Accuracy
from neon_hpc.solvers.helmholtz.axis import distinct, one_period
from neon_hpc.solvers.helmholtz.mesh import DenseBlock, Medium, Mesh, Painter, Reduced, owned_rows
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.linear import Ranks, System

SAMPLES_ACROSS_A_CUT_CELL = 6


def grid_step(scene: Scene, accuracy: Accuracy, axis: int) -> float:
    """The size of the finest pixels, divided only if the resolution asks for it; else from the wavelength."""
    step = accuracy.element_wavelengths * scene.wavelength / math.sqrt(abs(scene.permittivities).max())
    maps = [region for region in scene.regions if isinstance(region.shape, Pixels)]
    if maps:
        pixel = min(float(np.diff(region.straight_faces(axis)[:2])[0]) for region in maps)
        step = pixel / (math.ceil(pixel / step - 1e-9) if accuracy.resolution else 1)
    return step / accuracy.subdivision


def _cell_edges(scene: Scene, step: float, axis: int) -> Array:
    """Cells no larger than `step`, with an edge on every straight face."""
    low, high = scene.extent(axis)
    straight = [r.straight_faces(axis) for r in scene.regions if isinstance(r.shape, Rectangle | Pixels)]
    faces = np.concatenate([[0.0] if axis and scene.below != scene.above else [], *straight])
    if scene.period and axis == 0:
        faces = one_period(faces, scene)
    else:
        faces = distinct(faces[(low - step < faces) & (faces < high + step)], scene.snap)
        faces = faces if len(faces) else np.array([low])
        spare = 2 if scene.has_ports else 0  # a port needs a few rows of its own
        before, after = (max(math.ceil(gap / step - 1e-9), spare) for gap in (faces[0] - low, high - faces[-1]))
        faces = distinct(np.r_[faces[0] - before * step, faces, faces[-1] + after * step], scene.snap)
    counts = np.ceil(np.diff(faces) / step - 1e-6).clip(1)
    return np.asarray(np.interp(np.arange(counts.sum() + 1), np.r_[0, counts.cumsum()], faces))


class FivePointGrid(Mesh):
    """Cell values are arrays of [y, x], and nodes are numbered row by row."""

    order = 1

    def __init__(self, scene: Scene, accuracy: Accuracy) -> None:
        self.scene = scene
        self.lines = (
            _cell_edges(scene, grid_step(scene, accuracy, 0), 0),
            _cell_edges(scene, grid_step(scene, accuracy, 1), 1),
        )
        self.widths, self.heights = np.diff(self.lines[0]), np.diff(self.lines[1])[:, None]
        self.cell_x = self.lines[0][:-1] + self.widths / 2
        self.cell_y = self.lines[1][:-1, None] + self.heights / 2
        self.shape = (len(self.heights), len(self.widths))
        self.node_count = math.prod(self.shape)
        self.port_step = float(self.heights[0, 0])

    def medium(self, paint: Painter) -> Medium:
        if all(isinstance(region.shape, Rectangle | Pixels) for region in self.scene.regions):
            return super().medium(paint)
        # In a cut cell, materials add in series along the flux and in parallel across it.
        count = SAMPLES_ACROSS_A_CUT_CELL
        offsets = (np.arange(count) + 0.5) / count - 0.5
        x = self.cell_x + offsets[:, None, None] * self.widths
        ax, column_means = np.zeros(self.shape, complex), np.zeros((count, *self.shape), complex)
        for offset in offsets:
            epsilon = paint(x, self.cell_y + offset * self.heights)
            ax += self.scene.stiffness(epsilon.mean(axis=0)) / count
            column_means += epsilon / count
        mass = column_means.mean(axis=0) if self.scene.problem.polarization == "Ez" else np.ones(self.shape, complex)
        return Medium(ax, self.scene.stiffness(column_means).mean(axis=0), self.scene.k**2 * mass)

    def port_heights(self) -> tuple[float, float]:
        return (self.cell_y[0, 0], self.cell_y[-1, 0]) if self.scene.has_ports else self.scene.y

    def nodes(self) -> tuple[Array, Array]:
        return np.tile(self.cell_x, self.shape[0]), np.repeat(self.cell_y, self.shape[1])

    def apply(self, medium: Medium, values: Array) -> Array:
        diagonal, east, north = self._stencil(medium, slice(None))
        field = values.reshape(self.shape)
        result = diagonal * field
        phase = self._phase_to_the_east()
        result -= east * phase * np.roll(field, -1, axis=1) + np.roll(east * phase.conj() * field, 1, axis=1)
        result[:-1] -= north * field[1:]
        result[1:] -= north * field[:-1]
        return np.asarray(result.ravel())

    def reduce(self, medium: Medium, load: Array, blocks: list[DenseBlock], ranks: Ranks) -> Reduced:
        """Every other node, as on a chessboard, depends on kept nodes alone, and is eliminated here."""
        height, width = self.shape
        strip = ranks.share(height)
        low, high = max(strip.start - 2, 0), min(strip.stop + 2, height)  # the rows within two steps of the strip
        matrix = self._rows(medium, low, high)
        dropped = np.add.outer(np.arange(height), np.arange(width)) % 2 == 1
        dropped[[0, -1]] = False  # ports couple all nodes of these rows
        dropped[:, -1] &= width % 2 == 0  # an odd number of columns wraps onto its own colour
        dropped &= abs(medium.mass) * self.widths * self.heights < abs(medium.ax)  # else the pivot may vanish
        dropped = dropped.ravel()
        kept_before = np.r_[0, np.cumsum(~dropped)]
        rows, size = range(kept_before[strip.start * width], kept_before[strip.stop * width]), int(kept_before[-1])

        near = slice(low * width, high * width)
        gone, stay = np.flatnonzero(dropped[near]), np.flatnonzero(~dropped[near])
        first = int(kept_before[near.start])
        mine = stay[rows.start - first : rows.stop - first]
        inverse = 1 / matrix.diagonal()[gone]
        response = sparse.diags_array(inverse) @ matrix[gone][:, stay]
        offset = inverse * load[near][gone]
        own = matrix[mine]
        coupling = own[:, gone]
        schur = own[:, stay] - coupling @ response
        schur = sparse.csr_array((schur.data, schur.indices + first, schur.indptr), shape=(len(rows), size))
        if blocks:
            schur += owned_rows(
                [DenseBlock(kept_before[b.nodes], b.matrix).entries() for b in blocks], rows, size
            ).tocsr()

        def expand(solution: Array) -> Array:
            values, kept = np.zeros(self.node_count, complex), solution[first : first + len(stay)]
            values[near][stay], values[near][gone] = kept, offset - response @ kept
            values[: strip.start * width] = values[strip.stop * width :] = 0
            return values

        return Reduced(System(schur, load[near][mine] - coupling @ offset, rows, self.scene.bloch == 1), expand)

    def peak_intensity(self, values: Array) -> float:
        return float(abs(values[self.in_domain().ravel()]).max() ** 2)

    def _phase_to_the_east(self) -> Array:
        return np.asarray(np.r_[np.ones(self.shape[1] - 1), self.scene.bloch])

    def _stencil(self, medium: Medium, rows: slice) -> tuple[Array, Array, Array]:
        """Each node's diagonal entry, and its conductance to the next node along x and along y."""
        heights = self.heights[rows]
        half_x, half_y = self.widths / 2 / medium.ax[rows], heights / 2 / medium.ay[rows]
        east = heights / (half_x + np.roll(half_x, -1, axis=1))
        if self.scene.period is None:
            east[:, -1] = 0
        north = self.widths / (half_y[:-1] + half_y[1:])
        diagonal = east + np.roll(east, 1, axis=1) - medium.mass[rows] * (self.widths * heights)
        diagonal[:-1] += north
        diagonal[1:] += north
        return diagonal, east, north

    def _rows(self, medium: Medium, low: int, high: int) -> sparse.csr_array:
        """The matrix of the grid rows `low` to `high`, as if there were no others."""
        diagonal, east, north = self._stencil(medium, slice(low, high))
        node = np.arange(diagonal.size, dtype=np.int32).reshape(diagonal.shape)
        phase = self._phase_to_the_east()
        values = np.zeros((*diagonal.shape, 5), complex)
        values[1:, :, 0] = values[:-1, :, 4] = -north
        values[..., 1], values[..., 2], values[..., 3] = (
            np.roll(-east * phase.conj(), 1, axis=1),
            diagonal,
            -east * phase,
        )
        neighbours = np.roll(node, 1, 0), np.roll(node, 1, 1), node, np.roll(node, -1, 1), np.roll(node, -1, 0)
        starts = np.arange(0, values.size + 1, 5, dtype=np.int32)
        matrix = sparse.csr_array((values.ravel(), np.stack(neighbours, -1).ravel(), starts), shape=(node.size,) * 2)
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    def _kinks(self, axis: int) -> Array:
        return (self.cell_x, self.cell_y[:, 0])[axis]

    def _interpolation(self, x: Array, y: Array) -> tuple[Array, Array]:
        width, period = self.shape[1], self.scene.period
        centres = np.r_[self.cell_x[-1] - period, self.cell_x, self.cell_x[0] + period] if period else self.cell_x
        columns, weights_x = _hats(centres, x)
        if period:
            turns, columns = np.divmod(columns - 1, width)
            weights_x = weights_x * self.scene.bloch**turns
        rows, weights_y = _hats(self.cell_y[:, 0], y)
        nodes, weights = rows[:, :, None] * width + columns[:, None], weights_y[:, :, None] * weights_x[:, None]
        return nodes.reshape(-1, 4), weights.reshape(-1, 4)


def _hats(centres: Array, points: Array) -> tuple[Array, Array]:
    position = np.interp(points, centres, np.arange(len(centres)))
    before = np.minimum(position.astype(int), len(centres) - 2)
    return np.stack([before, before + 1], 1), np.stack([1 - (position - before), position - before], 1)
