"""Small periodic arrays that are cut from a design, and their light by Maxwell's equations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.coupling.error_law import ErrorLaw, LightPair
from neon_hpc.holography.coupling.model import PillarErrors
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.library import Library, PillarStack
from neon_hpc.problems.materials import Material
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.problems.pillars import Pillars
from neon_hpc.solvers.base import Cost
from neon_hpc.solvers.metasurface.reduction import PillarBasis
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.scene import PillarScene, as_picture
from neon_hpc.solvers.metasurface.waves import LeavingWaves

# Rows and columns. Each shape has resonances and directions of its own, so that none is learned as the pillars'.
SHAPES = ((8, 8), (7, 9), (10, 6), (9, 7), (6, 10))
LONGEST_SIDE = 10
_RESIDUAL = 0.02  # which leaves an error below that of the resolution
_LEAST_GAP = 0.1  # of the period. Narrower gaps need so fine a grid that a patch takes minutes.
_NOISE_REACH = 3  # standard deviations beyond the design range, at which a patch's sizes are clipped
_SPANNING_SIDE = 12  # pillars, whose sizes span that range
_CUTS_TRIED = 8


class Patch(NamedTuple):
    """A solved patch, transposed if need be so that its light comes in along x.

    Attributes:
        sizes: Those of its pillars, over (y, x, 2), in µm.
        light: The complex light that leaves them along x and along y, over (2, y, x).
    """

    sizes: Tensor
    light: Tensor


def why_not_solvable(library: Library, fabrication: Fabrication, wavelengths: Sequence[float]) -> str:
    """Say in a clause why no patches of these pillars can be solved. Give '' if they can."""
    if library.shape not in ("rectangle", "ellipse"):
        return f"pillars of the kind {library.shape} cannot be solved among unlike neighbours"
    if library.height is None:
        return "it is not known what the pillars are made of, or a file of their materials is lost"
    if fabrication.sizes[1] + fabrication.noise > (1 - _LEAST_GAP) * library.period:
        return f"with their noise, the pillars leave gaps below {_LEAST_GAP:g} of the period"
    try:
        cost_of_patches(library, fabrication, wavelengths)
    except InputError as error:
        return f"its pillars cannot be solved among unlike neighbours ({str(error).rstrip('.')})"
    return ""


def cost_of_patches(library: Library, fabrication: Fabrication, wavelengths: Sequence[float]) -> Cost:
    """Estimate the time and the memory for one patch at each of some wavelengths, which may repeat."""
    costs = {wavelength: PatchSolver.of(library, fabrication, wavelength).cost() for wavelength in set(wavelengths)}
    return Cost(
        sum(costs[wavelength].seconds for wavelength in wavelengths), max(cost.bytes for cost in costs.values())
    )


def cut(made: Array, shape: tuple[int, int], random: np.random.Generator) -> Array:
    """Cut a patch from sizes over (y, x, 2), near a random place.

    A patch repeats, which puts a seam where the design has none. So of a few cuts, that is taken whose copies are most
    like the pillars that they stand in for.
    """
    wanted = np.minimum(shape, np.array(made.shape[:2]) - 1)
    room = made.shape[:2] - wanted
    corners = (random.integers(room) + random.integers(-3, 4, (_CUTS_TRIED, 2))).clip(0, room - 1)
    cuts = [made[row : row + wanted[0] + 1, column : column + wanted[1] + 1] for row, column in corners]
    seams = [abs(one[0] - one[-1]).sum() + abs(one[:, 0] - one[:, -1]).sum() for one in cuts]
    return cuts[int(np.argmin(seams))][:-1, :-1]


class PatchSolver(NamedTuple):
    """Solves patches at the metasurface solver's first resolution, all in one basis.

    Attributes:
        pillar: A problem that lacks only the pillars' sizes.
        span: The least and the greatest side in a patch, in µm.
        large: The side of a large pillar, whose gaps set the resolution.
    """

    pillar: Metasurface
    span: tuple[float, float]
    large: float

    @classmethod
    def of(cls, library: Library, fabrication: Fabrication, wavelength: float) -> "PatchSolver":
        """Give the solver for a library that says what its pillars are made of."""
        low, high = fabrication.sizes
        reach = _NOISE_REACH * fabrication.noise
        span = max(low - reach, low / 2), min(high + reach, (1 - _LEAST_GAP / 2) * library.period)
        return cls(pillar_problem(library, wavelength), span, high + fabrication.noise)

    def cost(self) -> Cost:
        """Estimate the time and the memory of one patch."""
        scene = self._scene(np.full((*SHAPES[0], 2), self.large))
        return self._resolution().unchecked_cost(scene)

    def solved(self, made: Array, incident: str, device: torch.device) -> Patch:
        """Solve sizes over (y, x, 2) under light along 'x' or 'y'."""
        sizes = (made if incident == "x" else made.swapaxes(0, 1)[..., ::-1]).clip(*self.span)
        waves = LeavingWaves(self._scene(sizes), _basis(self, device), (0,))
        light = as_picture(waves.transmitted_on_lattice(waves.steered()))[0]
        return Patch(torch.tensor(sizes, dtype=torch.float32), torch.tensor(light.copy(), dtype=torch.complex64))

    def _resolution(self) -> PillarResolution:
        densest = self._scene(np.full((2, 2, 2), self.large))
        return replace(PillarResolution.first(densest, self.pillar.tolerance), residual=_RESIDUAL)

    def _scene(self, sizes: Array) -> PillarScene:
        length, width = np.moveaxis(sizes, -1, 0)
        pillars = Pillars(kind=self.pillar.pillars.kind, length=length, width=width)
        return PillarScene.of(replace(self.pillar, pillars=pillars))


@lru_cache(16)
def _basis(solver: PatchSolver, device: torch.device) -> PillarBasis:
    """A basis takes as long as several patches, and is the same for all designs of a library."""
    sides = np.linspace(*solver.span, _SPANNING_SIDE)
    return PillarBasis(solver._scene(np.stack(np.meshgrid(sides, sides), -1)), solver._resolution(), device)


def pillar_problem(library: Library, wavelength: float, stack: PillarStack | None = None) -> Metasurface:
    """Give a problem that lacks only the pillars' sizes, with the library's height and media or those of a `stack`."""
    stack = stack or library.stack_at(wavelength)
    assert stack
    return Metasurface(
        wavelength=wavelength,
        period=library.period,
        height=stack.height,
        pillars=Pillars(kind="rectangle" if library.shape == "rectangle" else "ellipse"),
        material=Material(epsilon=stack.inside**2),
        below=Material(epsilon=stack.below**2),
        above=Material(epsilon=stack.above**2),
    )


def errors_on(patches: Sequence[Patch], predictions: Sequence[Tensor], cycles: float) -> PillarErrors:
    """Give the laws by which the patches' light differs from what was predicted to leave them along x."""
    pairs = list(zip(patches, predictions, strict=True))
    return PillarErrors(
        straight=ErrorLaw.fitted([LightPair(patch.light[0], predicted) for patch, predicted in pairs], cycles),
        crossed=ErrorLaw.fitted([LightPair(patch.light[1], 0 * predicted) for patch, predicted in pairs], cycles),
    )
