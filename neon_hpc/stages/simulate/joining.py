"""The light behind all pillars of one fabricated copy, from its stored tiles."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography.coupling.error_law import extended
from neon_hpc.holography.leaving import JonesElement, JonesMaps
from neon_hpc.holography.library import Library
from neon_hpc.holography.optics import Optics
from neon_hpc.problems.cell_outputs import AXES
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.scene import as_picture, from_picture
from neon_hpc.solvers.metasurface.stitching import Stitcher
from neon_hpc.solvers.metasurface.tiling import Tiling
from neon_hpc.stages.simulate.designs import COPY
from neon_hpc.stages.simulate.tiles import CORE
from neon_hpc.store.group import Group


class JoinedLight:
    """The light that leaves each pillar, by Maxwell's equations and by the library.

    Args:
        optics: Those of the design.
        made: The sizes as they were made, over (y, x, 2).
        tiling: How they were cut.
        tiles: The group that holds the cores.
        copy: The digest that they are stored under.
        seed: That of the light which is drawn where no tile was solved.

    Attributes:
        by_maxwell: The light by Maxwell's equations.
        by_library: What the library says of the same waves: those that propagate.
        is_solved: Whether each pillar lies in a solved core, over (y, x).
        estimate: The largest `error_estimate` of those cores.
    """

    def __init__(self, optics: Optics, made: Tensor, tiling: Tiling, tiles: Group, copy: str, seed: int) -> None:
        numbers = np.arange(tiles.count).reshape(tiles.cases.shape)  # over (light, tile)
        values = {name: column.values.tolist() for name, column in tiles.cases.columns.items()}
        lights = [light for light, digest in enumerate(values[COPY]) if digest == copy]
        places = list(zip(values["tile_x"], values["tile_y"], strict=True))
        is_solved = tiling.covered_by(places)
        self.is_solved = as_picture(is_solved)
        self.estimate = float(tiles.arrays[ESTIMATE].read(numbers[lights].ravel()).max())

        library = optics.library
        random = np.random.default_rng(seed)
        self.by_maxwell: JonesMaps = {}
        self.by_library: JonesMaps = {}
        for light in lights:
            wavelength, incident = values["wavelength"][light], values["incident"][light]
            cycles = library.cycles(wavelength)
            stitcher = Stitcher(tiling, cycles)
            looked_up = from_picture(_library_element(library, made, wavelength, f"j{incident}{incident}"))
            components = tiles.arrays[CORE].read(numbers[light]).swapaxes(0, 1)
            for leaving, cores in zip(AXES, components, strict=True):
                element = looked_up * (leaving == incident)  # a library's pillars turn no light
                predicted = stitcher.joined({}, element)
                solved = stitcher.joined(dict(zip(places, cores, strict=True)), element)
                key = JonesElement(wavelength, leaving, incident)
                self.by_maxwell[key] = _as_map(extended(solved, predicted, is_solved, cycles, random))
                self.by_library[key] = _as_map(predicted)


def _as_map(light: Array) -> Tensor:
    return torch.tensor(as_picture(light)[None].copy(), dtype=torch.complex64)


def _library_element(library: Library, made: Tensor, wavelength: float, element: str) -> Array:
    """Look up one Jones element of each pillar. One that the library lacks is behind no channel's analyser."""
    if element not in library.jones:
        return np.zeros(made.shape[:2], np.complex64)
    return np.asarray(library.looked_up(wavelength, element, made).numpy())
