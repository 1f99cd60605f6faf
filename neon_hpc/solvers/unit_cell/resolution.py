"""The mesh lines of a quarter cell, and what solving on them costs. A plan needs this without importing NGSolve."""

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
LAYER_RATIO = 0.2
ELEMENT_WAVELENGTHS = 0.5  # across the cell
BUFFER_PERIODS = 0.2  # from the pillar to each port


@dataclass(frozen=True)
class Cell:
    """A meta-atom with its materials looked up and its defaults filled in."""

    problem: MetaAtom
    below: complex
    pillar: complex
    above: complex
    order: int
    edge_layers: int

    @classmethod
    def of(cls, problem: MetaAtom) -> "Cell":
        media = []
        for key in ("below", "material", "above"):
            try:
                media.append(permittivity(getattr(problem, key), problem.wavelength) + 0j)
            except InputError as error:
                raise error.under(key) from None
        check_lets_light_in(media[0])
        # The error at the edges can only be estimated from a layer that is there.
        needed = int(aim_of(problem) is not None or max(map(abs, media)) > 8)
        needed = 2 if min(epsilon.real for epsilon in media) < 0 else needed
        layers = needed if problem.edge_layers is None else int(problem.edge_layers)
        return cls(problem, media[0], media[1], media[2], int(problem.order or DEFAULT_ORDER), layers)

    @property
    def k(self) -> float:
        return 2 * math.pi / self.problem.wavelength

    def element_size(self, *media: complex) -> float:
        return ELEMENT_WAVELENGTHS * self.problem.wavelength / max(1, *(np.sqrt(epsilon).real for epsilon in media))

    def lateral_lines(self, axis: int) -> Array:
        half = self.problem.period / 2
        faces = {min(sizes[axis] / 2, half) for sizes in self.problem.shape.rectangles()}
        faces = {face for face in faces if 1e-6 < face / half < 1 - 1e-6}
        ends = sorted({0.0, half, *faces})
        sizes = [self.element_size(self.below, self.above, self.pillar)] * (len(ends) - 1)
        return self._divided(ends, sizes, faces)

    def heights(self) -> Array:
        height, buffer = self.problem.height, BUFFER_PERIODS * self.problem.period
        sizes = [1.6 * self.element_size(*media) for media in ([self.below], [self.pillar, self.above], [self.above])]
        return self._divided([-buffer, 0.0, height, height + buffer], sizes, {0.0, height})

    def height_orders(self, heights: Array) -> list[int]:
        """Light travels along z, so long elements there get a higher order, and the thin layers a lower one."""
        sizes = np.diff(heights) / self.element_size(self.below, self.pillar, self.above)
        return [max(self.order - 1 + math.ceil(2.5 * size - 0.3), 1) for size in sizes]

    def unknowns(self) -> float:
        area = math.prod(len(self.lateral_lines(axis)) - 1 for axis in (0, 1))
        return 3 * area * self.order**2 * (sum(self.height_orders(self.heights())) + 1)

    def _divided(self, ends: list[float], sizes: list[float], faces: set[float]) -> Array:
        lines = {ends[-1]}
        for (start, end), size in zip(pairwise(ends), sizes, strict=True):
            count = math.ceil((end - start) / size - 1e-9)
            lines.update(np.linspace(start, end, count + 1)[:-1])
            depths = min((end - start) / count, self.problem.period / 4) * LAYER_RATIO ** np.arange(
                1, self.edge_layers + 1
            )
            lines.update(start + depths if start in faces else (), end - depths if end in faces else ())
        return np.array(sorted(lines))
