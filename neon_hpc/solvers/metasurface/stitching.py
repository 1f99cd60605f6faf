"""The light that leaves a tile's core, and that of all tiles together.

Keeping only the waves that propagate is not local, so it cannot be done tile by tile. Each tile applies a gentle
filter, which is, and gives two samples to a cell. The sharp filter follows once the cores are joined.
"""

from collections.abc import Mapping

import numpy as np
import scipy.fft
import torch

from neon_hpc.arrays import Array
from neon_hpc.solvers.metasurface.refinement import settled_waves
from neon_hpc.solvers.metasurface.scene import PillarScene
from neon_hpc.solvers.metasurface.tiling import RIM, SAMPLES, Pair, Tiling
from neon_hpc.solvers.metasurface.window import falling

_PADDING = 32  # cells, between the array and its copy in the sharp filter


def core_field(
    scene: PillarScene, tiling: Tiling, polarisation: int, tolerance: float, device: torch.device
) -> tuple[Array, float]:
    """Solve a tile under light along x (0) or y (1). Give Ex and Ey over its core as [axis, x, y], and their error."""
    waves, _, estimate = settled_waves(scene, tolerance, device, (polarisation,))
    cycles = abs(waves.orders / np.array(scene.cells)[:, None])
    # What passes beyond one cycle to a cell is aliased, but not to within half a cycle, which is all that is kept.
    field = waves.transmitted_on_lattice(falling(cycles - 0.5).prod(axis=0), SAMPLES)[0]
    return field[:, *tiling.core_in_tile].astype(complex), estimate


class Stitcher:
    """Joins cores for one wavelength, of which a cell holds so many `cycles` in the medium above the pillars."""

    def __init__(self, tiling: Tiling, cycles: float) -> None:
        self._tiling = tiling
        covered = np.multiply(tiling.counts, tiling.core)
        self._shape = [SAMPLES * scipy.fft.next_fast_len(int(cells) + _PADDING) for cells in covered]
        along_x, along_y = (abs(scipy.fft.fftfreq(count, 1 / SAMPLES)).round(9) for count in self._shape)
        is_steered = np.outer(np.heaviside(0.5 - along_x, 0.5), np.heaviside(0.5 - along_y, 0.5))
        self._filter = (is_steered * (np.hypot(along_x[:, None], along_y) <= cycles)).astype(np.float32)
        self._pillars = tuple(slice(SAMPLES * RIM, SAMPLES * (RIM + cells), SAMPLES) for cells in tiling.cells)

    def joined(self, cores: Mapping[Pair, Array], elsewhere: Array) -> Array:
        """Give one component of the light that leaves each pillar, as [x, y].

        Args:
            cores: That component of `core_field`, for some tiles or all.
            elsewhere: A value for each pillar, which stands wherever no core does. Its phase may be referred to any
                plane, so it is first turned to match the cores.
        """
        samples = np.zeros(self._shape, np.complex64)
        samples[self._pillars] = SAMPLES**2 * elsewhere
        samples = self._filtered(samples)
        windows = [tuple(slice(*span) for span in SAMPLES * (self._tiling.core_of(tile) + RIM)) for tile in cores]
        overlap = sum(np.vdot(samples[window], core) for window, core in zip(windows, cores.values(), strict=True))
        samples *= 0 if self._tiling.covered_by(cores).all() else np.exp(1j * np.angle(overlap))
        for window, core in zip(windows, cores.values(), strict=True):
            samples[window] = core
        return self._filtered(samples)[self._pillars]

    def _filtered(self, samples: Array) -> Array:
        return np.asarray(scipy.fft.ifft2(scipy.fft.fft2(samples) * self._filter))
