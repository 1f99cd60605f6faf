"""The mesh lines of a quarter cell, and what solving on them costs. A plan needs this without importing NGSolve.

::

    ┌──────┬┬┬┬┬────┐  upper port
    ╞══════╪╪╪╪╪════╡  z = height
    │pillar│││││    │                  The field is singular at the pillar's edges, so each face has
    ╞══════╪╪╪╪╪════╡  z = 0           `edge_layers` layers of ever thinner elements on both sides.
    └──────┴┴┴┴┴────┘  lower port
  centre    face   wall
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_lets_light_in
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.estimates import aim_of

DEFAULT_ORDER = 3
LAYER_RATIO = 0.2  # of the thickness of one edge layer to that of the next
ELEMENT_WAVELENGTHS = 0.5  # across the cell
BUFFER_PERIODS = 0.2  # from the pillar to each port
_TALLER = 1.6  # how much longer an element may be along z than across
_HIGH_PERMITTIVITY = 8  # above which the edges need a layer
_NEAREST_FACE = 1e-6  # a face that is nearer than this share of half a period to a mirror plane is left out


@dataclass(frozen=True)
class Cell:
    """A meta-atom with its materials looked up and its defaults filled in. Lengths are in µm.

    Attributes:
        problem: The meta-atom.
        below: The substrate's permittivity.
        pillar: The pillar's permittivity.
        above: The permittivity above and between the pillars.
        order: The polynomial order of the elements across the cell.
        edge_layers: The number of layers of thin elements on each side of a face.
    """

    problem: MetaAtom
    below: complex
    pillar: complex
    above: complex
    order: int
    edge_layers: int

    @classmethod
    def of(cls, problem: MetaAtom) -> "Cell":
        """Make the cell of a meta-atom.

        Raises:
            InputError: A material is not known at the wavelength, or the substrate is a metal.
        """
        media = [_permittivity(problem, key) for key in ("below", "material", "above")]
        below, pillar, above = media
        check_lets_light_in(below)
        layers = _usual_edge_layers(problem, media) if problem.edge_layers is None else int(problem.edge_layers)
        return cls(problem, below, pillar, above, int(problem.order or DEFAULT_ORDER), layers)

    @property
    def k(self) -> float:
        """The vacuum wavenumber in 1/µm."""
        return 2 * math.pi / self.problem.wavelength

    def element_size(self, *media: complex) -> float:
        """Give the largest size across the cell of an element that holds these permittivities."""
        return ELEMENT_WAVELENGTHS * self.problem.wavelength / max(1, *(np.sqrt(epsilon).real for epsilon in media))

    def lateral_lines(self, axis: int) -> Array:
        """Give the mesh lines along x (0) or y (1), from the centre to the wall. An ellipse gets those of its box."""
        half = self.problem.side / 2
        faces = {min(sizes[axis] / 2, half) for sizes in self.problem.shape.rectangles()}
        faces = {face for face in faces if _NEAREST_FACE < face / half < 1 - _NEAREST_FACE}
        ends = sorted({0.0, half, *faces})
        sizes = [self.element_size(self.below, self.above, self.pillar)] * (len(ends) - 1)
        return self._divided(ends, sizes, faces)

    def heights(self) -> Array:
        """Give the mesh lines along z, from the lower port to the upper."""
        height = self.problem.height
        buffer = BUFFER_PERIODS * self.problem.side
        slabs = ([self.below], [self.pillar, self.above], [self.above])
        sizes = [_TALLER * self.element_size(*media) for media in slabs]
        return self._divided([-buffer, 0.0, height, height + buffer], sizes, {0.0, height})

    def height_orders(self, heights: Array) -> list[int]:
        """Give the order of each element along z. Light travels that way, so long ones get more, and thin ones less."""
        sizes = np.diff(heights) / self.element_size(self.below, self.pillar, self.above)
        return [max(self.order - 1 + math.ceil(2.5 * size - 0.3), 1) for size in sizes]

    def unknowns(self) -> float:
        """Estimate the size of the linear system for one polarisation."""
        elements_across = math.prod(len(self.lateral_lines(axis)) - 1 for axis in (0, 1))
        planes = sum(self.height_orders(self.heights())) + 1
        components = 3
        return components * elements_across * self.order**2 * planes

    def _divided(self, ends: list[float], sizes: list[float], faces: set[float]) -> Array:
        """Divide each stretch between the ends into elements of at most its size, and add edge layers at the faces."""
        lines = {ends[-1]}
        layer_shares = LAYER_RATIO ** np.arange(1, self.edge_layers + 1)
        for (start, end), size in zip(pairwise(ends), sizes, strict=True):
            count = math.ceil((end - start) / size - 1e-9)  # a rounding must not add an element
            lines.update(np.linspace(start, end, count + 1)[:-1])
            depths = min((end - start) / count, self.problem.side / 4) * layer_shares
            if start in faces:
                lines.update(start + depths)
            if end in faces:
                lines.update(end - depths)
        return np.array(sorted(lines))


def _permittivity(problem: MetaAtom, key: str) -> complex:
    try:
        return permittivity(getattr(problem, key), problem.wavelength) + 0j  # adding zero keeps -0.0 off the branch cut
    except InputError as error:
        raise error.under(key) from None


def _usual_edge_layers(problem: MetaAtom, media: list[complex]) -> int:
    if any(epsilon.real < 0 for epsilon in media):
        return 2
    # The error at the edges can only be estimated from a layer that is there.
    is_estimated = aim_of(problem) is not None
    return 1 if is_estimated or max(map(abs, media)) > _HIGH_PERMITTIVITY else 0
