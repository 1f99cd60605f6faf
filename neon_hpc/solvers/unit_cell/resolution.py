"""How finely a cell is divided, and what solving on that costs. A plan needs this without making a mesh.

::

    ┌──────┬┬┬┬┬────┐  upper port
    ╞══════╪╪╪╪╪════╡  z = height
    │pillar│││││    │                  The field is singular at a shape's edges, so each face has
    ╞══════╪╪╪╪╪════╡  z = 0           `edge_layers` layers of ever thinner elements on both sides.
    └──────┴┴┴┴┴────┘  lower port
  centre    face   wall
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.materials import MaterialLike, permittivity
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.outlines import outline_of
from neon_hpc.problems.shapes import Pixels, Shape, Span
from neon_hpc.problems.unit_cell import Layer, UnitCell
from neon_hpc.solvers.estimates import aim_of

DEFAULT_ORDER = 3
UNGRADED_ORDER = 4  # the default for a whole cell with no edge layers
LAYER_RATIO = 0.2  # of the thickness of one edge layer to that of the next
ELEMENT_WAVELENGTHS = 0.5  # across the cell
BUFFER_PERIODS = 0.2  # from the structure to each port
# Up to so many unknowns, one factorisation is quicker than the iteration.
MOST_FACTORISED = 12_000
MOST_FACTORISED_IN_QUARTER = 35_000
_TALLER = 1.6  # how much longer an element may be along z than across
_HIGH_PERMITTIVITY = 8  # above which the edges need a layer
_NEAREST_FACE = 1e-6  # a face that is nearer than this share of half a period to a mirror plane is left out
_LEAST_VERTICES = 8  # on a shape's outline
_PIXEL_VERTEX = 0.5  # the unknowns at a pixel's corner, whose sides are short, over those at another vertex
_THINNEST_LAYER = 1e-8  # in wavelengths; a thinner one changes nothing, and would make the matrix singular


class SolveCost(NamedTuple):
    """The CPU seconds and the memory of one solve, as fitted to measured ones within a factor of about two."""

    seconds: float
    bytes: float


def factorisation_cost(unknowns: float) -> SolveCost:
    """Estimate from the size of the matrix's factor, which grows as the unknowns to the power of 1.5."""
    return SolveCost(0.05 + 3e-7 * unknowns**1.5, 200 * unknowns**1.5)


@dataclass(frozen=True, eq=False)
class Cell:
    """A periodic cell with its materials looked up and its defaults filled in. Lengths are in µm.

    Attributes:
        problem: The unit cell or the meta-atom.
        layers: Its layers, from the lowest up.
        upright: The meta-atom at an azimuth of 0, if it is then upright. A quarter of its cell is enough.
        below: The permittivity of the lower half-space.
        above: That of the upper half-space.
        media: The permittivities in each layer: that of its fill, and then those of its shapes.
        order: The polynomial order of the elements across the cell.
        edge_layers: The number of layers of thin elements on each side of a face.
    """

    problem: MetaAtom | UnitCell
    layers: tuple[Layer, ...]
    upright: MetaAtom | None
    below: complex
    above: complex
    media: tuple[Array, ...]
    order: int
    edge_layers: int

    @classmethod
    def of(cls, problem: MetaAtom | UnitCell) -> "Cell":
        """Make the cell of a problem.

        Raises:
            InputError: A material is not known at the wavelength, or the substrate is a metal.
        """
        wavelength = problem.wavelength
        below, above = (_permittivity(getattr(problem, key), wavelength, key) for key in ("below", "above"))
        upright = None
        if isinstance(problem, MetaAtom):
            layers = problem.cell().layers
            media: tuple[Array, ...] = (np.array([above, _permittivity(problem.material, wavelength, "material")]),)
            along_x = replace(problem, azimuth=0.0)
            upright = along_x if along_x.is_upright else None
        else:
            layers = problem.layers
            media = tuple(_media_of(layer, wavelength, number) for number, layer in enumerate(layers))
        check_lets_light_in(below)
        cell = cls(problem, layers, upright, below, above, media, DEFAULT_ORDER, 0)
        given = problem.edge_layers
        cell = replace(cell, edge_layers=cell._usual_edge_layers() if given is None else int(given))
        return replace(cell, order=cell._first_order())

    @property
    def k(self) -> float:
        """The vacuum wavenumber in 1/µm."""
        return 2 * math.pi / self.problem.wavelength

    @property
    def permittivities(self) -> Array:
        """Those of the half-spaces, and all those in the layers."""
        return np.concatenate([[self.below, self.above], *self.media])

    @property
    def period(self) -> float:
        """The side of a square that has the cell's area."""
        (ax, ay), (bx, by) = self.problem.lattice_vectors()
        return math.sqrt(abs(ax * by - ay * bx))

    @property
    def incident_wavevector(self) -> complex:
        """The incident light's wavevector across the cell, as kx + i ky in 1/µm."""
        size = self.k * cmath.sqrt(self.below).real * math.sin(math.radians(self.problem.angle))
        return cmath.rect(size, math.radians(self.problem.azimuth))

    def bloch_factors(self, lattice_vectors: Array) -> Array:
        """Give what multiplies the field from one cell to those at some lattice vectors x + iy."""
        if not self.incident_wavevector:
            return np.ones(lattice_vectors.shape)
        return np.asarray(np.exp(1j * (self.incident_wavevector.conjugate() * lattice_vectors).real))

    def faces(self) -> Array:
        """Give the heights of the lower port, of the layers' faces, and of the upper port."""
        thinnest = _THINNEST_LAYER * self.problem.wavelength
        faces = np.cumsum([0.0, *(layer.thickness * (layer.thickness > thinnest) for layer in self.layers)])
        buffer = BUFFER_PERIODS * self.period
        return np.asarray(np.r_[-buffer, faces, faces[-1] + buffer])

    def field_span(self) -> Span:
        """Give the lowest and the highest z at which a solution has a field."""
        lowest, *_, highest = self.faces().tolist()
        return lowest, highest

    def element_size(self, permittivities: Array | None = None) -> float:
        """Give the largest size across the cell of an element that holds some permittivities, or else any."""
        return float(self.element_sizes(self.permittivities if permittivities is None else permittivities).min())

    def element_sizes(self, permittivities: Array) -> Array:
        """Give the largest size across the cell of an element in each permittivity."""
        return np.asarray(ELEMENT_WAVELENGTHS * self.problem.wavelength / np.maximum(np.sqrt(permittivities).real, 1))

    def lateral_lines(self, axis: int) -> Array:
        """Give an upright pillar's mesh lines along x (0) or y (1), from the centre to the wall, or its box's."""
        assert self.upright
        half = self.period / 2
        faces = {min(sizes[axis] / 2, half) for sizes in self.upright.shape.rectangles()}
        faces = {face for face in faces if _NEAREST_FACE < face / half < 1 - _NEAREST_FACE}
        ends = sorted({0.0, half, *faces})
        return self._divided(ends, [self.element_size()] * (len(ends) - 1), faces)

    def heights(self, cuts: Sequence[float] = ()) -> Array:
        """Give the mesh lines along z from the lower port to the upper, which include any `cuts` through layers."""
        faces = self.faces()
        ends = sorted({*faces.tolist(), *cuts})
        media = [np.array([self.below]), *self.media, np.array([self.above])]
        sizes = [_TALLER * self.element_size(media[np.searchsorted(faces, end) - 1]) for end in ends[1:]]
        # Where metals have edges, those of dielectrics matter far less.
        graded = self._patterned_metals() or [number for number, layer in enumerate(self.layers) if layer.shapes]
        return self._divided(ends, sizes, {faces[number + side] for number in graded for side in (1, 2)})

    def _patterned_metals(self) -> list[int]:
        """Give the numbers of the layers that have both shapes and a metal."""
        return [
            number for number, layer in enumerate(self.layers) if layer.shapes and self.media[number].real.min() < 0
        ]

    def height_orders(self, heights: Array) -> list[int]:
        """Give the order of each element along z. Light travels that way, so long ones get more, and thin ones less."""
        sizes = np.diff(heights) / self.element_size()
        return [max(self.order - 1 + math.ceil(2.5 * size - 0.3), 1) for size in sizes]

    def unknowns(self) -> float:
        """Estimate the size of the linear system, without a mesh."""
        if self.upright:
            vertices: float = math.prod(len(self.lateral_lines(axis)) - 1 for axis in (0, 1))
        else:
            vertices = self._vertices_in_whole_cell()
        planes = sum(self.height_orders(self.heights())) + 1
        components = 3
        return components * vertices * self.order**2 * planes

    def is_iterated(self, unknowns: float) -> bool:
        """Tell whether a system of so many unknowns is solved by iteration, or else by one factorisation."""
        most_factorised = MOST_FACTORISED_IN_QUARTER if self.upright else MOST_FACTORISED
        return unknowns > most_factorised and self.problem.solver != "mumps"

    def cost(self, unknowns: float) -> SolveCost:
        """Estimate what one solve of so many unknowns takes."""
        if not self.is_iterated(unknowns):
            return factorisation_cost(unknowns)
        return SolveCost(0.2 + 1.2e-5 * unknowns**1.25, 1000 * unknowns**1.25)

    def _vertices_in_whole_cell(self) -> float:
        """Estimate the vertices that the wavelength needs, and add those along the outlines."""
        on_outlines = sum(self._vertices_along(shape) for layer in self.layers for shape in layer.shapes)
        # The sides in edge layers are short, and have few unknowns.
        return max((self.period / self.element_size()) ** 2, 6) + on_outlines * (1 + self.edge_layers / 2)

    def _vertices_along(self, shape: Shape) -> float:
        if isinstance(shape, Pixels):
            values = shape.permittivities()
            is_face = values != np.roll(values, 1, axis=1)
            corners = np.count_nonzero(is_face != np.roll(is_face, 1, axis=0))
            crossings = np.count_nonzero(is_face & (values != np.roll(values, 1, axis=0)))
            return _PIXEL_VERTEX * max(corners, crossings) + _LEAST_VERTICES
        outline = outline_of(shape, self.problem.lattice_vectors())
        return float(max(len(outline.sweep), _LEAST_VERTICES))

    def _divided(self, ends: list[float], sizes: list[float], faces: set[float]) -> Array:
        """Divide each stretch between the ends into elements of at most its size, and add edge layers at the faces."""
        lines = {ends[-1]}
        layer_shares = LAYER_RATIO ** np.arange(1, self.edge_layers + 1)
        for (start, end), size in zip(pairwise(ends), sizes, strict=True):
            count = max(math.ceil((end - start) / size - 1e-9), 1)  # a rounding must not add an element
            lines.update(np.linspace(start, end, count + 1)[:-1])
            depths = min((end - start) / count, self.period / 4) * layer_shares
            if start in faces:
                lines.update(start + depths)
            if end in faces:
                lines.update(end - depths)
        return np.array(sorted(lines))

    def _first_order(self) -> int:
        given = int(self.problem.order or 0)
        if given and aim_of(self.problem) is None:
            return given
        if self.upright:
            return max(given or DEFAULT_ORDER, 2)
        # Short sides have lower orders. Below these, they would be the same in the coarser solve that checks them.
        return max(given, DEFAULT_ORDER if self.edge_layers else UNGRADED_ORDER)

    def _usual_edge_layers(self) -> int:
        if self._patterned_metals():
            return 2
        if not self.upright:
            return 0
        # The error at the edges can only be estimated from a layer that is there.
        is_estimated = aim_of(self.problem) is not None
        return 1 if is_estimated or abs(self.permittivities).max() > _HIGH_PERMITTIVITY else 0


def _permittivity(material: MaterialLike, wavelength: float, *place: str | int) -> complex:
    try:
        return permittivity(material, wavelength) + 0j  # adding zero keeps -0.0 off the branch cut
    except InputError as error:
        raise error.under(*place) from None


def _media_of(layer: Layer, wavelength: float, number: int) -> Array:
    media = [np.array([_permittivity(layer.fill, wavelength, "layers", number, "fill")])]
    for place, shape in enumerate(layer.shapes):
        if isinstance(shape, Pixels):
            media.append(np.unique(shape.permittivities()) + 0j)
        else:
            keys = ("layers", number, "shapes", place, "material")
            media.append(np.array([_permittivity(shape.material, wavelength, *keys)]))
    return np.concatenate(media)
