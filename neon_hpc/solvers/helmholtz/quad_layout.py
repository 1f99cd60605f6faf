"""Where the lines of a rectilinear mesh go: on every face, and crowded towards corners and into metals.

The faces cut each axis into intervals, and each interval is cut into equal elements that resolve its waves. Towards
its ends, the outermost elements are split into layers that grow geometrically. The first layer is as thin as the
field's fastest decay calls for, and thinner still at a corner, where the field goes as r^ν.

Arrays over the blocks and over their vertices are [y, x]. An axis is 0 for x and 1 for y.
"""

import math
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.sources import PointSource
from neon_hpc.solvers.corners import corner_exponent
from neon_hpc.solvers.helmholtz import axis as axes
from neon_hpc.solvers.helmholtz.accuracy import Accuracy, plasmon_index, wave_index
from neon_hpc.solvers.helmholtz.mesh import USUAL_REFINEMENT_GAIN
from neon_hpc.solvers.helmholtz.scene import Scene

LAYER_RATIO = 0.15  # by which each corner layer shrinks the first element
LOWEST_GRADED_ORDER = 6
MAX_CORNER_LAYERS = 4
MAX_LAYERED_CORNERS = 200  # in a pixel map with more, layers on every line would not fit in memory
DOUBTFUL_EXPONENT = 0.3
MAX_ELEMENTS_COUNTED = 1e4  # along one axis; any more are estimated
# A point source counts as the mildest of corners, with a face at a small fraction of a wavelength.
SOURCE_EXPONENT = 0.999
SOURCE_REACHES_PER_WAVELENGTH = 50


@dataclass(frozen=True)
class MeshAxis:
    """The elements along one axis.

    Attributes:
        lines: Their edges, in µm.
        crowding: For each, `FLAT`, `TOWARDS_START` or `TOWARDS_END`.
    """

    lines: Array
    crowding: Array


@dataclass(frozen=True)
class _AxisInterval:
    """The strip of blocks between two faces, with the worst that any block in it asks of the mesh.

    Attributes:
        start: Its lower face, in µm.
        end: Its upper face, in µm.
        wave_index: How fast the field may turn throughout it, in units of the vacuum wavenumber.
        decay_index: How fast the field may fade from its faces, in the same units.
        exponents: For each of the two faces, the ν of its worst corner, or 1 if it has none.
        reaches: For each of the two faces, the least distance from one of its corners to another face.
    """

    start: float
    end: float
    wave_index: float
    decay_index: float
    exponents: list[float]
    reaches: list[float]

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def has_corner(self) -> tuple[bool, bool]:
        """Whether a corner lies on each of the two faces."""
        return self.exponents[0] < 1, self.exponents[1] < 1


class Blocks:
    """The coarsest rectilinear grid whose cells each hold one material, and its division into elements.

    Attributes:
        has_doubtful_corner: Whether the field at some metal corner may be too singular for any of its meshes.
        refinement_gain: The least by which a step of refinement divides the error.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._is_hz = scene.problem.polarization == "Hz"
        self._axes: dict[tuple[int, Accuracy], MeshAxis] = {}
        faces, epsilon = _coarsest_grid(scene)
        exponents, reaches = _corners(scene, faces, epsilon)
        _mark_point_sources(scene, faces, exponents, reaches)
        self._corner_count = np.count_nonzero(exponents < 1)

        plasmon = plasmon_index(scene, thinnest=min(float(np.diff(places).min()) for places in faces))
        worst_exponent = float(exponents.min())
        self.has_doubtful_corner = bool(plasmon and worst_exponent < DOUBTFUL_EXPONENT)
        self.refinement_gain = USUAL_REFINEMENT_GAIN
        if plasmon:
            # A step of refinement looks ten times closer at a corner, where the error goes as that distance to the 2ν.
            self.refinement_gain = min(100**worst_exponent, USUAL_REFINEMENT_GAIN)

        waves = np.maximum(wave_index(epsilon), plasmon * (epsilon.real < 0))
        decay = np.maximum(np.sqrt(abs(epsilon)), plasmon)
        self._intervals = [_intervals(axis, faces[axis], waves, decay, exponents, reaches) for axis in (0, 1)]

    def node_count(self, accuracy: Accuracy) -> float:
        """Give about the number of nodes, without building anything whose size grows with the domain."""
        size = accuracy.element_wavelengths * self.scene.wavelength
        counts = []
        for axis, intervals in enumerate(self._intervals):
            optical_length = sum(interval.length * interval.wave_index for interval in intervals)
            least = optical_length / size * accuracy.subdivision
            counts.append(least if least > MAX_ELEMENTS_COUNTED else len(self.axis(axis, accuracy).crowding))
        return math.prod(counts) * accuracy.order**2

    def axis(self, axis: int, accuracy: Accuracy) -> MeshAxis:
        """Divide one axis into elements."""
        if (axis, accuracy) not in self._axes:
            lines = []
            crowding = []
            for interval in self._intervals[axis]:
                starts = self._element_starts(axis, interval, accuracy)
                lines += starts
                crowding += _crowding(interval, len(starts))
            lines.append(self._intervals[axis][-1].end)
            self._axes[axis, accuracy] = MeshAxis(np.array(lines), np.array(crowding))
        return self._axes[axis, accuracy]

    def _element_starts(self, axis: int, interval: _AxisInterval, accuracy: Accuracy) -> list[float]:
        size_in_vacuum = accuracy.element_wavelengths * self.scene.wavelength
        count = self._equal_element_count(axis, interval, accuracy, size_in_vacuum)
        first_sizes = [size_in_vacuum / interval.decay_index] * 2
        for side, has_corner in enumerate(interval.has_corner):
            if has_corner:
                size = min(first_sizes[side], 2 * interval.reaches[side], interval.length / count)
                first_sizes[side] = size * LAYER_RATIO ** self._corner_layers(interval.exponents[side], accuracy)
        growth = 1 + min(accuracy.order, 8) * 3 / 8  # high orders bear a faster growth, of 4 at most
        starts = axes.graded(interval.start, interval.end, count, first_sizes, growth)
        if accuracy.subdivision == 1:
            return starts
        parts = np.arange(len(starts) * accuracy.subdivision) / accuracy.subdivision
        return np.interp(parts, range(len(starts) + 1), [*starts, interval.end]).tolist()

    def _equal_element_count(
        self, axis: int, interval: _AxisInterval, accuracy: Accuracy, size_in_vacuum: float
    ) -> int:
        """Give the number of elements in an interval, before those at its ends are split into layers."""
        scene = self.scene
        count = axes.element_count(interval.length, size_in_vacuum / interval.wave_index)
        low, high = (scene.x, scene.y)[axis]
        is_in_domain = low < (interval.start + interval.end) / 2 < high
        if scene.absorber and scene.absorbs_along(axis) and not is_in_domain:
            count = max(count, axes.element_count(interval.length, scene.absorber.thickness / scene.absorber.min_cells))
        is_thick = interval.length * interval.decay_index > size_in_vacuum / 4
        if accuracy.order >= LOWEST_GRADED_ORDER and (self._is_hz or is_thick):
            count = max(count, sum(interval.has_corner))  # an element crowds towards one end only
        return count

    def _corner_layers(self, exponent: float, accuracy: Accuracy) -> int:
        """Give the number of times that the element at a corner is shrunk by `LAYER_RATIO`. Ez needs none.

        The error goes as d^2ν, where d is the distance from which the nodes see the corner, in elements. For 1e-4, d
        must be 10^(−2/ν), and crowded nodes alone give about 1e-3.
        """
        if not self._is_hz or self._corner_count > MAX_LAYERED_CORNERS:
            return 0
        layers = 0
        if accuracy.order >= LOWEST_GRADED_ORDER:
            missing_decades = 2 / max(exponent, 0.05) - 3.05
            layers = min(max(math.ceil(missing_decades / -math.log10(LAYER_RATIO)), 0), MAX_CORNER_LAYERS)
        return max(layers + accuracy.corner_layers, 0)


def _crowding(interval: _AxisInterval, element_count: int) -> list[int]:
    """Let the element at each corner crowd towards it. A single element between two corners stays flat."""
    crowding = [axes.FLAT] * element_count
    at_start, at_end = interval.has_corner
    if element_count >= at_start + at_end:
        if at_start:
            crowding[0] = axes.TOWARDS_START
        if at_end:
            crowding[-1] = axes.TOWARDS_END
    return crowding


def _intervals(
    axis: int, faces: Array, waves: Array, decay: Array, exponents: Array, reaches: Array
) -> list[_AxisInterval]:
    """Gather the two indices of the blocks, and the exponents and reaches of their vertices, across one axis."""
    places = faces.tolist()
    wave_indices = waves.max(axis=axis).tolist()
    decay_indices = decay.max(axis=axis).tolist()
    worst_exponents = exponents.min(axis=axis).tolist()
    least_reaches = reaches.min(axis=axis).tolist()
    return [
        _AxisInterval(
            start=places[number],
            end=places[number + 1],
            wave_index=wave_indices[number],
            decay_index=decay_indices[number],
            exponents=worst_exponents[number : number + 2],
            reaches=least_reaches[number : number + 2],
        )
        for number in range(len(places) - 1)
    ]


def _coarsest_grid(scene: Scene) -> tuple[list[Array], Array]:
    """Give the faces along x and along y, and the ε of each block. Faces at which nothing changes are dropped."""
    required = [_required_faces(scene, axis) for axis in (0, 1)]
    faces = [_all_faces(scene, axis, required[axis]) for axis in (0, 1)]
    x = axes.middles(faces[0])
    y = axes.middles(faces[1])[:, None]
    epsilon = scene.paint(x, y)
    background = scene.paint_background(x[:1], y)[:, 0]
    for axis in (0, 1):
        period = scene.period if axis == 0 else None
        strips = epsilon if axis else epsilon.T
        previous_strips = strips[np.arange(len(strips)) - 1]
        is_needed = (strips != previous_strips).any(axis=1)  # for the face at the start of each strip
        if axis:
            is_needed[1:] |= background[1:] != background[:-1]
        is_needed |= (_distances(faces[axis][:-1, None], required[axis], period) <= scene.snap).any(axis=1)
        is_needed[0] |= not is_needed.any()
        kept = faces[axis][:-1][is_needed]
        faces[axis] = np.append(kept, kept[0] + period if period else faces[axis][-1])
        epsilon = np.compress(is_needed, epsilon, axis=1 - axis)
    return faces, epsilon


def _required_faces(scene: Scene, axis: int) -> Array:
    """Give the places that need a line whatever the materials: the sources, and the ends of domain and absorber."""
    sources = scene.places(axis, scene.problem.sources)
    if scene.period and axis == 0:
        return np.array(sources)
    return np.array([*(scene.x, scene.y)[axis], *scene.extent(axis), *sources])


def _all_faces(scene: Scene, axis: int, required: Array) -> Array:
    between_half_spaces = [0.0] if axis else []
    places = np.concatenate([required, between_half_spaces, *(region.straight_faces(axis) for region in scene.regions)])
    if scene.period and axis == 0:
        return axes.one_period(places, scene)
    return axes.distinct(places.clip(*scene.extent(axis)), scene.snap)


def _distances(places: Array, others: Array | float, period: float | None) -> Array:
    """Give the distances between places. With a period, they are those to the nearest copy."""
    gaps = places - others
    if period:
        gaps = (gaps + period / 2) % period - period / 2
    return np.asarray(abs(gaps))


def _corners(scene: Scene, faces: list[Array], epsilon: Array) -> tuple[Array, Array]:
    """Give the exponent ν at each vertex of the blocks, and its distance to the next face along x or y.

    They are 1 and infinity at a vertex that is no corner.
    """
    height, width = epsilon.shape
    rows = np.arange(-1, height + 1).clip(0, height - 1)
    columns = np.arange(-1, width + 1)
    columns = columns % width if scene.period else columns.clip(0, width - 1)
    padded = epsilon[rows][:, columns]
    south_west = padded[:-1, :-1]
    south_east = padded[:-1, 1:]
    north_east = padded[1:, 1:]
    north_west = padded[1:, :-1]
    on_upright_face = (south_west != south_east) | (north_west != north_east)
    on_level_face = (south_west != north_west) | (south_east != north_east)
    is_corner = on_upright_face & on_level_face

    exponents = np.ones(is_corner.shape)
    if is_corner.any():
        quadrants = (south_west, south_east, north_east, north_west)
        exponents[is_corner] = corner_exponent(*(quadrant[is_corner] for quadrant in quadrants))
    reaches = np.minimum(_gaps_in_rows(on_upright_face, faces[0]), _gaps_in_rows(on_level_face.T, faces[1]).T)
    return exponents, np.where(is_corner, reaches, np.inf)


def _gaps_in_rows(marked: Array, places: Array) -> Array:
    """Give the distance from each marked entry to the nearest other one in its row. The columns lie at `places`."""
    row, column = np.nonzero(marked)
    steps = np.where(row[1:] == row[:-1], places[column[1:]] - places[column[:-1]], np.inf)
    gaps = np.full(marked.shape, np.inf)
    gaps[row[1:], column[1:]] = steps
    gaps[row[:-1], column[:-1]] = np.minimum(gaps[row[:-1], column[:-1]], steps)
    return gaps


def _mark_point_sources(scene: Scene, faces: list[Array], exponents: Array, reaches: Array) -> None:
    """Make a corner of the vertex at each point source, since the field is singular there too."""
    for source in scene.problem.sources:
        if isinstance(source, PointSource):
            x, y = source.position
            row = abs(faces[1] - y).argmin()
            columns = _distances(faces[0], x, scene.period) <= 2 * scene.snap  # both ends of a period, perhaps
            exponents[row, columns] = np.minimum(exponents[row, columns], SOURCE_EXPONENT)
            reaches[row, columns] = np.minimum(reaches[row, columns], scene.wavelength / SOURCE_REACHES_PER_WAVELENGTH)
