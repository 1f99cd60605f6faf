"""Few unknowns for each pillar: the combinations of polynomials that light excites, and their matrices at any size."""

import math

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.metasurface.background import PillarBackground
from neon_hpc.solvers.metasurface.footprints import polynomials_on
from neon_hpc.solvers.metasurface.grid import CouplingGrid, window_for
from neon_hpc.solvers.metasurface.illumination import Illumination
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.scene import PillarScene
from neon_hpc.solvers.metasurface.self_fields import SelfField, SelfFields
from neon_hpc.solvers.metasurface.system import Combinations, CoupledPillars

_SAMPLE_SIDE = 3
_BOUNCES = 16
_LEAST_SIZES = 3  # along each side, between which matrices are interpolated
_SIZES_FOR_A_FACTOR_E = 2.5
_SIZES_AT_ONCE = 8


class PillarBasis:
    """The combinations that suit a scene's pillars, at one resolution.

    A few of the most unlike pillars are set side by side, with all their polynomials. Light bounces between them, with
    a random phase at each bounce, and the principal components of their answers are kept. These are real, so that the
    reduced equations are still reciprocal and conserve power.

    Attributes:
        resolution: How finely the pillars are solved.
        polynomials: Those across a footprint.
        background: The layer around the pillars, with the modes along z.
    """

    def __init__(self, scene: PillarScene, resolution: PillarResolution, device: torch.device) -> None:
        self.resolution = resolution
        self.polynomials = polynomials_on(scene.kind, resolution.degree)
        self.background = PillarBackground(scene.below, scene.above, scene.height, resolution.vertical_degree)
        self.device = device
        window = window_for(scene, resolution.points)
        self._self_fields = SelfFields(self.polynomials, self.background, window, scene.half_sides.max(initial=0))
        self._combinations = self._principal_answers(scene) if len(scene.places) else []

    def grid(self, scene: PillarScene) -> CouplingGrid:
        """Lay a grid over a scene."""
        return CouplingGrid(scene, self.polynomials, self.background, self.resolution.points, self.device)

    def no_polarisation(self, pillars: int) -> Tensor:
        """Give the amounts of the polynomials in so many pillars that have no effect."""
        return torch.zeros(pillars, 2, *self._self_fields.shape, device=self.device)

    def equations(self, scene: PillarScene, grid: CouplingGrid) -> CoupledPillars:
        """Give the reduced equations of the scene that this was made for, or of a part of it."""
        sizes, weights = _sizes_to_interpolate(scene.half_sides)
        parts = [self._reduced_fields(sizes[first:][:_SIZES_AT_ONCE]) for first in range(0, len(sizes), _SIZES_AT_ONCE)]
        by_size = torch.tensor(weights, dtype=torch.complex64, device=self.device)
        fields = [
            SelfField(*(torch.tensordot(by_size, part, 1) for part in torch.cat(sector, dim=1)))
            for sector in zip(*parts, strict=True)
        ]
        return CoupledPillars(
            grid, Combinations(self._self_fields, self._combinations), fields, scene.epsilon - scene.above
        )

    def _reduced_fields(self, half_sides: Array) -> list[Tensor]:
        """Give each sector's matrices between the combinations, as [fine or smooth, pillar, row, column]."""
        reduced = []
        for field, combinations in zip(self._self_fields.of(half_sides), self._combinations, strict=True):
            rows = combinations.to(torch.complex64)
            reduced.append(rows @ (torch.stack(field).to(self.device) @ rows.T))
        return reduced

    def _principal_answers(self, scene: PillarScene) -> list[Tensor]:
        """Give each sector's combinations, as [combination, unknown]."""
        cells = (_SAMPLE_SIDE, _SAMPLE_SIDE)
        sample = scene.with_only(_most_unlike(scene, _SAMPLE_SIDE**2), np.indices(cells).reshape(2, -1).T, cells)
        grid = self.grid(sample)
        counts = [len(places) for places in self._self_fields.places]
        everything = Combinations(self._self_fields, [torch.eye(count, device=self.device) for count in counts])
        fields = [
            SelfField(*(part.to(self.device) for part in sector)) for sector in self._self_fields.of(sample.half_sides)
        ]
        pillars = CoupledPillars(grid, everything, fields, scene.epsilon - scene.above)
        light = Illumination(sample, self.background, grid)
        generator = np.random.default_rng(0)
        answers = []
        for polarisation in (0, 1):
            drive = pillars.bare_field(light.load(polarisation, self.device))
            for _ in range(_BOUNCES):
                answers.append(torch.nn.functional.normalize(pillars.answer(drive), dim=1))
                phases = torch.tensor(np.exp(2j * np.pi * generator.random((len(drive), 1)))).to(drive)
                drive = pillars.from_neighbours(torch.nn.functional.normalize(drive, dim=1) * phases)
        sectors = torch.cat(answers).split(counts, dim=1)
        return [_principal_components(torch.cat([part.real, part.imag]), self.resolution.rank) for part in sectors]


def _principal_components(rows: Tensor, count: int) -> Tensor:
    _, vectors = torch.linalg.eigh(rows.double().T @ rows.double())
    return vectors[:, -count:].T.float().contiguous()


def _most_unlike(scene: PillarScene, count: int) -> Array:
    """Choose the most typical pillar, and then each time the one whose sizes are farthest from all that are chosen."""
    sizes = scene.half_sides @ [1, 1j]
    chosen = [abs(sizes - sizes.mean()).argmin()]
    while len(chosen) < count:
        distances = abs(sizes[:, None] - sizes[chosen]).min(axis=1)
        chosen.append(distances.argmax() if distances.any() else len(chosen) * len(sizes) // count)
    return np.array(chosen)


def _sizes_to_interpolate(half_sides: Array) -> tuple[Array, Array]:
    """Give the sizes at which matrices are worked out, and each pillar's weights for them as [pillar, size].

    The matrices are smooth in the logarithms of the sizes, even where a pillar's answer resonates. So Chebyshev's
    points along each side serve any number of pillars. Where there are fewer sizes than that, those serve.
    """
    (lengths, of_length), (widths, of_width) = map(_chebyshev, np.log(half_sides).T)
    if (half_sides[:, 0] == half_sides[:, 1]).all():
        sizes, weights = np.stack([lengths, lengths], axis=1), of_length
    else:
        sizes = np.array([(length, width) for length in lengths for width in widths])
        weights = (of_length[:, :, None] * of_width[:, None]).reshape(len(half_sides), -1)
    distinct, places = np.unique(half_sides, axis=0, return_inverse=True)
    return (
        (distinct, np.eye(len(distinct))[places.ravel()]) if len(distinct) <= len(sizes) else (np.exp(sizes), weights)
    )


def _chebyshev(values: Array) -> tuple[Array, Array]:
    """Give points that span some values, and the weights that interpolate from them, as [value, point]."""
    middle, half = (values.max() + values.min()) / 2, (values.max() - values.min()) / 2
    if half < 1e-9:
        return np.array([middle]), np.ones((len(values), 1))
    count = _LEAST_SIZES + math.ceil(2 * half * _SIZES_FOR_A_FACTOR_E)
    points = chebyshev.chebpts1(count)
    at_values = chebyshev.chebvander((values - middle) / half, count - 1)
    return middle + half * points, at_values @ np.linalg.inv(chebyshev.chebvander(points, count - 1))
