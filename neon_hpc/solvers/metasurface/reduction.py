"""Few unknowns for each pillar: the combinations of polynomials that light excites, and their matrices at any size."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.metasurface.background import PillarBackground
from neon_hpc.solvers.metasurface.footprints import polynomials_on
from neon_hpc.solvers.metasurface.grid import CouplingGrid, window_for
from neon_hpc.solvers.metasurface.illumination import Illumination
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.scene import PillarScene
from neon_hpc.solvers.metasurface.self_fields import SelfField, SelfFields
from neon_hpc.solvers.metasurface.size_nodes import SizeNodes
from neon_hpc.solvers.metasurface.system import Combinations, CoupledPillars

_SAMPLE_SIDE = 3
_BOUNCES = 16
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
        self._nodes = SizeNodes(scene.half_sides)

    def grid(self, scene: PillarScene) -> CouplingGrid:
        """Lay a grid over a scene."""
        return CouplingGrid(scene, self.polynomials, self.background, self.resolution.points, self.device)

    def no_polarisation(self, pillars: int) -> Tensor:
        """Give the amounts of the polynomials in so many pillars that have no effect."""
        return torch.zeros(pillars, 2, *self._self_fields.shape, device=self.device)

    def equations(self, scene: PillarScene, grid: CouplingGrid) -> CoupledPillars:
        """Give the reduced equations of any scene whose pillars lie within the sizes that this was made for."""
        distinct, places = np.unique(scene.half_sides, axis=0, return_inverse=True)
        if self._nodes.are_more_than(distinct):
            weights, sectors = np.eye(len(distinct))[places.ravel()], self._reduced_fields(distinct)
        else:
            weights, sectors = self._nodes.weights(scene.half_sides), self._fields_at_nodes
        by_size = torch.tensor(weights, dtype=torch.complex64, device=self.device)
        fields = [SelfField(*(torch.tensordot(by_size, part, 1) for part in sector)) for sector in sectors]
        return CoupledPillars(
            grid, Combinations(self._self_fields, self._combinations), fields, scene.epsilon - scene.above
        )

    @cached_property
    def _fields_at_nodes(self) -> list[Tensor]:
        return self._reduced_fields(self._nodes.half_sides)

    def _reduced_fields(self, half_sides: Array) -> list[Tensor]:
        """Give each sector's matrices between the combinations, as [fine or smooth, pillar, row, column]."""
        by_sector = [combinations.to(torch.complex64) for combinations in self._combinations]
        parts = []
        for first in range(0, len(half_sides), _SIZES_AT_ONCE):
            fields = self._self_fields.of(half_sides[first:][:_SIZES_AT_ONCE])
            pairs = zip(fields, by_sector, strict=True)
            parts.append([rows @ (torch.stack(field).to(self.device) @ rows.T) for field, rows in pairs])
        return [torch.cat(sector, dim=1) for sector in zip(*parts, strict=True)]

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
