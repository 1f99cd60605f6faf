"""A metasurface's outputs, and the field above it."""

import itertools
import math

import numpy as np
import scipy.sparse
import torch
from numpy.typing import ArrayLike

from neon_hpc.arrays import Array, Values
from neon_hpc.problems.cell_outputs import AXES, BY_LAYER
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.solvers.cell_orders import highest_orders_of, named_outputs
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.background import UPPER
from neon_hpc.solvers.metasurface.reduction import PillarBasis
from neon_hpc.solvers.metasurface.refinement import settled_waves
from neon_hpc.solvers.metasurface.scene import PillarScene, as_picture
from neon_hpc.solvers.metasurface.waves import LeavingWaves
from neon_hpc.solvers.named_outputs import NamedOutputs

_ROUNDING = 1e-9


class MetasurfaceSolution(NamedOutputs):
    """A metasurface's outputs by name, as in `solution["jxx"]`, and the field above it.

    Attributes:
        products: The steps that the iterations of both polarisations took.
    """

    def __init__(self, problem: Metasurface, device: torch.device) -> None:
        self._problem = problem
        array = PillarScene.of(problem)
        self._waves, basis, estimate = settled_waves(array.surrounded_by(problem.surround), problem.tolerance, device)
        self.products = self._waves.products
        # The orders of an open array are those that its polarisation would send out if it were repeated.
        is_periodic = problem.surround == "periodic"
        repeated = self._waves if is_periodic else LeavingWaves(array, basis, amounts=self._waves.amounts)
        highest = np.array(highest_orders_of(problem, array.cells))
        amplitudes = repeated.amplitudes_by_order(highest).transpose(1, 2, 0, 3, 4)
        powers = self._powers(array, basis)
        outputs = named_outputs(amplitudes, powers[:2], powers[2, :, None])
        self.outputs = {
            name: value if value.ndim else value.item() for name, value in outputs.items() if name not in BY_LAYER
        }
        self.outputs |= self._maps(array.cells) | {ESTIMATE: estimate}

    def field(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
        """Give the electric field above the pillars on a grid, for incident light that has |E| = 1 at the origin.

        Args:
            x: A place or a list of places in µm, from the array's lower left corner.
            y: The same along y.
            z: A height or a list of heights in µm, from the substrate.

        Returns:
            E as [incident polarisation, component, z, y, x]. It is NaN within a quarter of a wavelength of the pillars'
            tops, and below them. An open array's is also NaN more than two wavelengths above or beside it.
        """
        k = math.tau / self._problem.wavelength
        x, y, z = (np.atleast_1d(np.asarray(along, float)) for along in (x, y, z))
        waves = self._waves
        (kx, columns), (ky, rows) = (
            np.unique(part.round(9), return_inverse=True) for part in (waves.wavevectors.real, waves.wavevectors.imag)
        )
        along_x, along_y = np.exp(1j * k * np.outer(kx, x)), np.exp(1j * k * np.outer(y, ky))
        field = np.full((2, 3, len(z), len(y), len(x)), np.nan, complex)
        lowest, highest = self._problem.field_heights()
        is_open = self._problem.surround != "periodic"
        for level in np.flatnonzero((z >= lowest - _ROUNDING) & ((z <= highest + _ROUNDING) | (not is_open))):
            risen = self._waves_at(k * (z[level] - self._problem.height))
            for both in np.ndindex(2, 3):
                field[(*both, level)] = along_y @ (scipy.sparse.coo_array((risen[both], (rows, columns))) @ along_x)
        if is_open:
            field[..., self._distance_beside(x + 1j * y[:, None]) > highest - self._problem.height] = np.nan
        return field

    def _waves_at(self, rise: float) -> Array:
        """Give each wave's E so far above the upper face, as [incident, component, wave]."""
        waves = self._waves

        def vertical(along: Array) -> Array:
            return np.asarray(waves.background.vertical_wavenumbers(along)[UPPER])

        ex, ey = waves.fields[:, UPPER].swapaxes(0, 1)
        across = waves.factors(lambda along: np.exp(1j * rise * vertical(along)))
        upwards = waves.factors(lambda along: -np.exp(1j * rise * vertical(along)) / vertical(along))
        ez = upwards * (waves.wavevectors.real * ex + waves.wavevectors.imag * ey)
        field = np.stack([across * ex, across * ey, ez], axis=1)
        field[0] *= math.cos(math.radians(self._problem.angle))  # its tangential part was 1
        return field

    def _distance_beside(self, points: Array) -> Array:
        """Give how far points x + iy lie beyond the array's farthest side, in µm."""
        k = math.tau / self._problem.wavelength
        counts = self._problem.sizes.length.shape[::-1]
        distances = [
            (abs((k * points * vector.conj()).real - count / 2) - count / 2) / abs(k * vector)
            for vector, count in zip(self._waves.scene.reciprocal, counts, strict=True)
        ]
        return np.asarray(np.maximum(*distances))

    def _powers(self, array: PillarScene, basis: PillarBasis) -> Array:
        """Give what is reflected, transmitted and absorbed, in shares of the light that falls on the array."""
        growth = np.prod(self._waves.scene.cells) / np.prod(array.cells)
        powers = growth * self._waves.powers()
        if self._problem.surround == "glass":
            bare = array.with_only(np.arange(0), array.places[:0], (1, 1))
            powers -= (growth - 1) * LeavingWaves(bare, basis).powers()
        return np.asarray(powers)

    def _maps(self, cells: tuple[int, int]) -> Values:
        """Give the light that leaves each pillar."""
        maps = as_picture(self._waves.transmitted_on_lattice(self._waves.steered())[..., : cells[0], : cells[1]])
        pairs = itertools.product(enumerate(AXES), repeat=2)
        return {f"j{leaving}{incident}_map": maps[column, row].copy() for (row, leaving), (column, incident) in pairs}
