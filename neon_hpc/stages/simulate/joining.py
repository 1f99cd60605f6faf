"""The light behind all pillars of one fabricated copy, from its stored tiles."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography.channels import Channel, Polarisation, jones_vector
from neon_hpc.holography.coupling import extended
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

# Each pillar's Jones elements over (y, x), by the wavelength, the axis that leaves and the axis that comes in.
JonesMaps = dict[tuple[float, str, str], Array]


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
        self._by_maxwell: JonesMaps = {}
        self._by_library: JonesMaps = {}
        for light in lights:
            wavelength, incident = values["wavelength"][light], values["incident"][light]
            stitcher = Stitcher(tiling, library.period / library.wavelength_above(wavelength))
            looked_up = from_picture(_library_element(library, made, wavelength, f"j{incident}{incident}"))
            components = tiles.arrays[CORE].read(numbers[light]).swapaxes(0, 1)
            for leaving, cores in zip(AXES, components, strict=True):
                element = looked_up * (leaving == incident)  # a library's pillars turn no light
                predicted = stitcher.joined({}, element)
                solved = stitcher.joined(dict(zip(places, cores, strict=True)), element)
                key = (wavelength, leaving, incident)
                self._by_maxwell[key] = as_picture(extended(solved, predicted, is_solved, random))
                self._by_library[key] = as_picture(predicted)

    def by_maxwell(self, channel: Channel, analyser: Polarisation | None = None) -> Array:
        """Give a channel's light over (y, x), behind its own analyser or another."""
        return _seen(self._by_maxwell, channel, analyser or channel.output)

    def by_library(self, channel: Channel) -> Array:
        """Give what the library says of a channel's light, of the same waves: those that propagate."""
        return _seen(self._by_library, channel, channel.output)


def _seen(elements: JonesMaps, channel: Channel, analyser: Polarisation) -> Array:
    passed = dict(zip(AXES, np.conj(jones_vector(analyser)), strict=True))
    incoming = dict(zip(AXES, jones_vector(channel.input), strict=True))
    parts = [
        passed[leaving] * element * incoming[incident]
        for (wavelength, leaving, incident), element in elements.items()
        if wavelength == channel.wavelength
    ]
    return np.sum(parts, axis=0, dtype=np.complex64)


def _library_element(library: Library, made: Tensor, wavelength: float, element: str) -> Array:
    """Look up one Jones element of each pillar. One that the library lacks is behind no channel's analyser."""
    if element not in library.jones:
        return np.zeros(made.shape[:2], np.complex64)
    lookup = library.table(library.resampled(library.element(wavelength, element))[None], "cpu")
    return np.asarray(torch.complex(*lookup(made).unbind(-1)).numpy())
