"""The electric field of one sector at points, for a cell of one member.

A sum of plane waves rings where it has to jump, as the part of E across a wall does. But εE does not jump there. So
that part is taken from the sum for εE, and divided by the permittivity at the point itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.plane_waves.functions import P, S, SectorFunctions
from neon_hpc.solvers.modal.plane_waves.layers import PatternedStep, SectorWaves
from neon_hpc.solvers.modal.plane_waves.steps import COSINE, SINE, LayerStep
from neon_hpc.solvers.modal.stack import times


@dataclass(frozen=True)
class WavePlaces:
    """How the waves of a basis lie in the plane.

    Attributes:
        light: The light and the lattice.
        steps: The cell's steps.
        orders: The orders (m, n) of the patterns, which begin with those of the basis.
        shifts: The factor that takes each from the centre of symmetry to the origin, as [member, order].
        axis: The direction from which headings are measured, as x + iy for each member.
    """

    light: CellLight
    steps: Sequence[LayerStep]
    orders: Array
    shifts: Tensor
    axis: Tensor


@dataclass(frozen=True)
class SectorField:
    """A sector's `field_at`.

    Attributes:
        places: How the waves lie.
        functions: The sector's functions.
        waves: Their wavevectors.
        headings: Those of the orders, as [member, order].
        patterned: The matrices and the patterns of each patterned step, by its place.
        permittivities: The mean of each region, from the lower half-space up, as [member, region].
    """

    places: WavePlaces
    functions: SectorFunctions
    waves: SectorWaves
    headings: Tensor
    patterned: dict[int, tuple[PatternedStep, Tensor]]
    permittivities: Tensor

    def __call__(self, region: int, e: Tensor, h: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Give E as [copy, row, axis, point, column]."""
        light = self.places.light
        points = light.k * torch.stack([x, y], dim=1)
        lattice_waves = (1j * (points @ light.reciprocal[0].T @ x.new_tensor(self.places.orders).T)).exp()
        lattice_waves = lattice_waves * self.places.shifts
        at_points = lattice_waves[:, : self.headings.shape[1]] * (1j * (points @ light.incident.T)).exp()

        tangential = self._tangential(e, at_points)
        flux_z = -(self.waves.sizes[..., None] * h)[:, self.waves.for_ez]  # the coefficients of ε Ez
        if region in self.patterned:
            step, patterns = self.patterned[region]
            epsilon = self.places.steps[region].spectra.permittivity_at(x, y).T
            from_flux = self._tangential(times(step.tangential, e), at_points) / epsilon
            cosine, sine = (patterns[0, [COSINE, SINE]] @ lattice_waves.T).real[..., None]
            change_x, change_y = (from_flux - tangential).unbind(1)
            across = [(1 + cosine) * change_x + sine * change_y, sine * change_x + (1 - cosine) * change_y]
            tangential = tangential + torch.stack(across, dim=1) / 2
            ez = times(step.inverse_for_ez, flux_z)
        else:
            ez = flux_z / self.permittivities[0, region + 1]

        in_functions = torch.zeros_like(e)
        in_functions[:, self.waves.for_ez] = ez
        normal = at_points @ (1j * self._amplitudes(in_functions)[:, P::2])
        along, across_axis = tangential.unbind(1)
        cos, sin = torch.view_as_real(self.places.axis)[0]
        return torch.stack([cos * along - sin * across_axis, sin * along + cos * across_axis, normal], dim=1)[:, None]

    def _tangential(self, coefficients: Tensor, at_points: Tensor) -> Tensor:
        """Sum a tangential field along the basis's axis and across it, to [copy, axis, point, column]."""
        amplitudes = self._amplitudes(coefficients)
        amplitudes[:, 2 if self.places.light.is_normal else 0 :] *= 1j
        p, s = (amplitudes[:, kind::2] for kind in (P, S))
        cos, sin = torch.view_as_real(self.headings[0]).T[..., None]
        return at_points @ torch.stack([cos * p - sin * s, sin * p + cos * s], dim=1)

    def _amplitudes(self, coefficients: Tensor) -> Tensor:
        """Turn coefficients of the functions into amplitudes of the waves, as [copy, wave, column]."""
        plain = coefficients[0].numpy(force=True)
        return coefficients.new_tensor(np.array([copy @ plain for copy in self.functions.amplitudes]))
