"""A cell's sectors in plane waves, about the centre of its symmetry and with x along its mirror line."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.modal.matrix_functions import highest_index_of
from neon_hpc.solvers.modal.plane_waves.field import SectorField, WavePlaces
from neon_hpc.solvers.modal.plane_waves.functions import Multiplier, P, SectorFunctions, sector_functions
from neon_hpc.solvers.modal.plane_waves.layers import PatternedStep, SectorWaves
from neon_hpc.solvers.modal.plane_waves.reciprocal import OrderIndex
from neon_hpc.solvers.modal.plane_waves.steps import ODD_PATTERNS
from neon_hpc.solvers.modal.plane_waves.symmetry import ROUNDING, CellSymmetry, matrix_of
from neon_hpc.solvers.modal.sectors import Sector
from neon_hpc.solvers.modal.stack import ModalLayer, normal_wavenumber


class WaveNumbers(NamedTuple):
    """All that the sectors are made of and that may have a gradient. Directions are complex numbers x + iy.

    Attributes:
        patterns: Those of the patterned steps, as [member, step, pattern, difference].
        permittivities: That of every step that is uniform, as [member, step].
        thicknesses: Of every step, likewise.
        media: The permittivities below and above, as [side, member].
        sizes: Of the orders' wavevectors, as [member, order].
        headings: The direction of each order's p wave, likewise.
        light_heading: That of the incident light, as [member].
    """

    patterns: Tensor
    permittivities: Tensor
    thicknesses: Tensor
    media: Tensor
    sizes: Tensor
    headings: Tensor
    light_heading: Tensor


@dataclass(frozen=True)
class WaveBasis:
    """What makes sectors out of a cell's `WaveNumbers`.

    Attributes:
        counts: The orders of the basis, as [order, 2].
        differences: Those of the patterns.
        places: How they lie in the plane.
        is_lossless: Whether no step absorbs.
        is_even: Whether the patterns are the same at r and −r.
    """

    counts: Array
    differences: Array
    places: WavePlaces
    is_lossless: bool
    is_even: bool

    @property
    def is_normal(self) -> bool:
        """Whether the light comes along the normal."""
        return self.places.light.is_normal

    @property
    def is_real(self) -> bool:
        """Whether the layers' matrices are."""
        return self.is_lossless and (self.is_normal or self.is_even)

    def functions(self, symmetry: CellSymmetry) -> list[SectorFunctions]:
        """Give the functions of each sector."""
        return sector_functions(self.counts, symmetry, self.is_normal)

    def sectors(self, numbers: WaveNumbers, symmetry: CellSymmetry) -> list[Sector]:
        """Give the sectors for a symmetry that the cell has."""
        patterns = self._symmetric(numbers.patterns, symmetry)
        directions = torch.stack([numbers.headings, 1j * numbers.headings], dim=-1).flatten(1)
        differences = OrderIndex(self.differences)
        patterned_places = [place for place, step in enumerate(self.places.steps) if not step.spectra.is_uniform]
        regions = torch.cat([numbers.media[:1].T, numbers.permittivities, numbers.media[1:].T], dim=1)
        sectors = []
        for functions in self.functions(symmetry):
            plane_waves = self.plane_waves(functions, numbers.light_heading * numbers.headings[:, 0].conj())
            if not (plane_waves.requires_grad or plane_waves[:, :, self.places.light.lit].abs().max() > ROUNDING):
                continue  # it holds only the polarisation that is not wanted
            multiplier = Multiplier(functions, self.counts, differences, directions, self.is_real)
            first_waves = torch.as_tensor(functions.waves[:, 0], device=directions.device)
            lacks_constant = self.is_normal and symmetry.has_half_turn and functions.waves[0, 0] == P
            waves = SectorWaves(
                numbers.sizes[:, first_waves // 2], first_waves % 2 == P, slice(int(lacks_constant), functions.p_count)
            )
            steps = {
                place: (PatternedStep.of(step, multiplier, waves, bool(self.places.steps[place].grid)), step)
                for place, step in zip(patterned_places, patterns.unbind(1), strict=True)
            }
            media = numbers.media[..., None]
            kz = normal_wavenumber(media - waves.sizes**2)
            sector = Sector(
                layers=self._layers(numbers, steps, waves),
                normal_wavenumbers=kz,
                admittances=torch.where(waves.is_p, media / kz, kz),
                plane_waves=plane_waves,
                field_at=SectorField(self.places, functions, waves, numbers.headings, steps, regions),
            )
            sectors.append(sector)
        return sectors

    def plane_waves(self, functions: SectorFunctions, azimuth: Tensor) -> Tensor:
        """Give a sector's `plane_waves`, from the light's heading over that of the basis's order (0, 0)."""
        shown = OrderIndex(self.places.orders[: len(self.counts)]).of(self.places.light.numbers)  # −1 if it stays dark
        shifts = self.places.shifts[:, shown.repeat(2).tolist()]
        waves = (2 * shown[:, None] + np.arange(2)).ravel()
        factors = (waves >= 0) * np.where((waves < 2) & self.is_normal, 1, 1j)
        amplitudes = np.array([copy[waves].toarray() * factors[:, None] for copy in functions.amplitudes])
        shifted = shifts.new_tensor(amplitudes)[:, None] * shifts[..., None]
        cos, sin = torch.view_as_real(azimuth).T[..., None]
        along, across = shifted[:, :, :2].unbind(2)
        specular = torch.stack([cos * along + sin * across, cos * across - sin * along], dim=2)
        return torch.cat([specular, shifted[:, :, 2:]], dim=2)

    def _symmetric(self, patterns: Tensor, symmetry: CellSymmetry) -> Tensor:
        """Average the patterns over the group, which also gives their gradients that symmetry."""
        index = OrderIndex(self.differences)

        def image(matrix: Array) -> Tensor:
            return patterns[..., torch.as_tensor(index.of(self.differences @ matrix), device=patterns.device)]

        if self.is_lossless:
            patterns = (patterns + image(-np.eye(2, dtype=int)).conj()) / 2
        if symmetry.has_half_turn or self.is_even:
            patterns = (patterns + image(-np.eye(2, dtype=int))) / 2
        if symmetry.mirror:
            signs = patterns.new_tensor([-1 if place in ODD_PATTERNS else 1 for place in range(patterns.shape[2])])
            patterns = (patterns + image(matrix_of(symmetry.mirror)) * signs[:, None]) / 2
        return patterns

    def _layers(
        self, numbers: WaveNumbers, steps: dict[int, tuple[PatternedStep, Tensor]], waves: SectorWaves
    ) -> list[ModalLayer]:
        layers = []
        for place, epsilon in enumerate(numbers.permittivities.unbind(1)):
            p, q = steps[place][0].matrices(waves) if place in steps else waves.uniform(epsilon)
            index = highest_index_of(self.places.steps[place].spectra.permittivities)
            is_symmetric = self.is_normal or self.is_even
            layers.append(ModalLayer(p, q, numbers.thicknesses[:, place], is_symmetric, self.is_lossless, index))
        return layers
