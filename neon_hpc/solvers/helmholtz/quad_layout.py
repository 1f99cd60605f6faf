"""Where the lines of a rectilinear mesh go: on every face, and crowded towards corners and into metals."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.sources import PointSource
from neon_hpc.solvers.corners import corner_exponent
from neon_hpc.solvers.helmholtz import axis as axes
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, plasmon_index, wave_index
from neon_hpc.solvers.helmholtz.scene import Scene

LAYER_RATIO = 0.15
LOWEST_GRADED_ORDER = 6
MAX_CORNER_LAYERS = 4
MAX_LAYERED_CORNERS = 200  # in a pixel map with more, layers on every line would not fit in memory
DOUBTFUL_EXPONENT = 0.3


@dataclass(frozen=True)
class MeshAxis:
    """Element edges, and towards which end each element crowds its nodes."""

    lines: Array
    crowding: Array


@dataclass(frozen=True)
class Strips:
    """One axis of the blocks. Its intervals lie between `faces`."""

    faces: list[float]
    wave_index: list[float]  # for each interval
    decay_index: list[float]
    corner_exponent: list[float]  # for each face: the field goes as r^exponent at its worst corner; 1 if it has none
    corner_reach: list[float]  # for each face: from its corners to the next face


def _gaps_in_rows(marked: Array, places: Array) -> Array:
    """For each marked entry, the distance to the nearest other one in its row."""
    row, column = np.nonzero(marked)
    steps = np.where(row[1:] == row[:-1], places[column[1:]] - places[column[:-1]], np.inf)
    gaps = np.full(marked.shape, np.inf)
    gaps[row[1:], column[1:]] = steps
    gaps[row[:-1], column[:-1]] = np.minimum(gaps[row[:-1], column[:-1]], steps)
    return gaps


class Blocks:
    """The coarsest rectilinear grid whose cells each hold one material."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._axes: dict[tuple[int, Accuracy], MeshAxis] = {}
        faces, epsilon = self._coarsest()
        sizes = [line[1:] - line[:-1] for line in faces]
        exponents, reach = self._corners(epsilon, faces)
        self._mark_point_sources(faces, exponents, reach)
        self._corner_count = np.count_nonzero(exponents < 1)
        thinnest = min(float(size.min()) for size in sizes)
        plasmon = plasmon_index(scene, thinnest)
        waves = np.maximum(wave_index(epsilon), plasmon * (epsilon.real < 0))
        decay = np.maximum(np.sqrt(abs(epsilon)), plasmon)
        self.has_doubtful_corner = bool(plasmon and exponents.min() < DOUBTFUL_EXPONENT)
        # A step of refinement looks ten times closer at a corner, where the error goes as that distance to the 2ν.
        self.refinement_gain = min(100 ** float(exponents.min()), 2.0) if plasmon else 2.0
        self.strips = [
            Strips(
                faces[axis].tolist(),
                waves.max(axis=axis).tolist(),
                decay.max(axis=axis).tolist(),
                exponents.min(axis=axis).tolist(),
                reach.min(axis=axis).tolist(),
            )
            for axis in (0, 1)
        ]

    def node_count(self, accuracy: Accuracy) -> float:
        """Found without building anything whose size grows with the domain."""
        counts = []
        for axis, strips in enumerate(self.strips):
            size = accuracy.element_wavelengths * self.scene.wavelength
            optical_length = sum(
                (b - a) * n for (a, b), n in zip(pairwise(strips.faces), strips.wave_index, strict=True)
            )
            least = optical_length / size * accuracy.subdivision
            counts.append(least if least > 1e4 else len(self.axis(axis, accuracy).crowding))
        return math.prod(counts) * accuracy.order**2

    def axis(self, axis: int, accuracy: Accuracy) -> MeshAxis:
        if (axis, accuracy) not in self._axes:
            self._axes[axis, accuracy] = self._divided(axis, accuracy)
        return self._axes[axis, accuracy]

    def _divided(self, axis: int, accuracy: Accuracy) -> MeshAxis:
        scene, strips = self.scene, self.strips[axis]
        unit = accuracy.element_wavelengths * scene.wavelength
        low, high = (scene.x, scene.y)[axis]
        is_graded = accuracy.order >= LOWEST_GRADED_ORDER
        lines, crowding = [], []
        for index, (start, end) in enumerate(pairwise(strips.faces)):
            count = axes.element_count(end - start, unit / strips.wave_index[index])
            if scene.absorber and scene.absorbs_along(axis) and not low < (start + end) / 2 < high:
                count = max(count, axes.element_count(end - start, scene.absorber.thickness / scene.absorber.min_cells))
            corners = [strips.corner_exponent[face] < 1 for face in (index, index + 1)]
            if is_graded and (self._is_hz or (end - start) * strips.decay_index[index] > unit / 4):
                count = max(count, sum(corners))  # an element crowds towards one end only
            first_sizes = [unit / strips.decay_index[index]] * 2
            for side in (0, 1):
                if corners[side]:
                    size = min(first_sizes[side], 2 * strips.corner_reach[index + side], (end - start) / count)
                    layers = self._corner_layers(strips.corner_exponent[index + side]) * is_graded
                    layers = max(layers + accuracy.corner_layers * self._is_hz, 0)
                    first_sizes[side] = size * LAYER_RATIO ** (
                        layers if self._corner_count <= MAX_LAYERED_CORNERS else 0
                    )
            starts = axes.graded(
                start, end, count, (first_sizes[0], first_sizes[1]), 1 + min(accuracy.order, 8) * 3 / 8
            )
            if (parts := accuracy.subdivision) > 1:
                starts = np.interp(
                    np.arange(len(starts) * parts) / parts, range(len(starts) + 1), [*starts, end]
                ).tolist()
            kinds = [axes.FLAT] * len(starts)
            if len(starts) >= sum(corners):
                kinds[0] = axes.TOWARDS_START * corners[0]
                kinds[-1] = axes.TOWARDS_END if corners[1] else kinds[-1]
            lines += starts
            crowding += kinds
        return MeshAxis(np.array([*lines, strips.faces[-1]]), np.array(crowding))

    @property
    def _is_hz(self) -> bool:
        return self.scene.problem.polarization == "Hz"

    def _corner_layers(self, exponent: float) -> int:
        """Enough for an error near 1e-4. Crowded nodes alone see the corner from about 1e-3 of an element."""
        if not self._is_hz:
            return 0
        decades = 2 / max(exponent, 0.05) - 3.05
        return min(max(math.ceil(decades / -math.log10(LAYER_RATIO)), 0), MAX_CORNER_LAYERS)

    def _required(self, axis: int) -> Array:
        scene = self.scene
        ends = [] if scene.period and axis == 0 else [*(scene.x, scene.y)[axis], *scene.extent(axis)]
        return np.array(ends + scene.places(axis, scene.problem.sources))

    def _coarsest(self) -> tuple[list[Array], Array]:
        scene, faces = self.scene, []
        for axis in (0, 1):
            places = np.concatenate(
                [self._required(axis), [0.0] * axis, *(r.straight_faces(axis) for r in scene.regions)]
            )
            periodic = scene.period and axis == 0
            faces.append(
                axes.one_period(places, scene)
                if periodic
                else axes.distinct(places.clip(*scene.extent(axis)), scene.snap)
            )
        x, y = ((line[:-1] + line[1:]) / 2 for line in faces)
        epsilon = scene.paint(x, y[:, None])
        background = scene.paint_background(x[:1], y[:, None])[:, 0]
        for axis in (0, 1):
            by_strip = epsilon if axis else epsilon.T
            needed = (by_strip != by_strip[np.arange(len(by_strip)) - 1]).any(axis=1)
            if axis:
                needed[1:] |= background[1:] != background[:-1]
            gaps = faces[axis][:-1, None] - self._required(axis)
            if scene.period and axis == 0:
                gaps = (gaps + scene.period / 2) % scene.period - scene.period / 2
            needed |= (abs(gaps) <= scene.snap).any(axis=1)
            needed[0] |= not needed.any()
            kept = faces[axis][:-1][needed]
            faces[axis] = np.append(kept, kept[0] + scene.period if scene.period and axis == 0 else faces[axis][-1])
            epsilon = np.compress(needed, epsilon, axis=1 - axis)
        return faces, epsilon

    def _corners(self, epsilon: Array, faces: list[Array]) -> tuple[Array, Array]:
        """For each vertex of the blocks, the field's exponent there, and the distance to the next face."""
        height, width = epsilon.shape
        rows = np.arange(-1, height + 1).clip(0, height - 1)
        columns = np.arange(-1, width + 1) % width if self.scene.period else np.arange(-1, width + 1).clip(0, width - 1)
        padded = epsilon[rows][:, columns]
        a, b, c, d = padded[:-1, :-1], padded[:-1, 1:], padded[1:, 1:], padded[1:, :-1]
        is_corner = ~(((a == b) & (c == d)) | ((a == d) & (b == c)))
        exponents = np.ones(is_corner.shape)
        if is_corner.any():
            exponents[is_corner] = corner_exponent(a[is_corner], b[is_corner], c[is_corner], d[is_corner])
        on_upright = (padded[:-1, :-1] != padded[:-1, 1:]) | (padded[1:, :-1] != padded[1:, 1:])
        on_level = (padded[:-1, :-1] != padded[1:, :-1]) | (padded[:-1, 1:] != padded[1:, 1:])
        reach = np.minimum(_gaps_in_rows(on_upright, faces[0]), _gaps_in_rows(on_level.T, faces[1]).T)
        return exponents, np.where(is_corner, reach, np.inf)

    def _mark_point_sources(self, faces: list[Array], exponents: Array, reach: Array) -> None:
        """The field is singular at a point source, as at a corner."""
        for source in self.scene.problem.sources:
            if isinstance(source, PointSource):
                gaps = faces[0] - source.position[0]
                if period := self.scene.period:
                    gaps = (gaps + period / 2) % period - period / 2
                vertex = abs(faces[1] - source.position[1]).argmin(), abs(gaps) <= 2 * self.scene.snap
                exponents[vertex] = np.minimum(exponents[vertex], 0.999)
                reach[vertex] = np.minimum(reach[vertex], self.scene.wavelength / 50)
