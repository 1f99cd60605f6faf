"""The incident light, as a sheet of current on the substrate that makes the same field above it."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.solvers.metasurface.background import LOWER, PillarBackground, headings
from neon_hpc.solvers.metasurface.grid import CouplingGrid
from neon_hpc.solvers.metasurface.scene import PillarScene


class Illumination:
    """A plane wave from below whose tangential E is 1 at the origin, along p or along s.

    Attributes:
        directions: Those of p and s, as [p or s, x or y].
        admittances: Those of the incident p and s.
        spectrum: The Fourier coefficients of the lit area, on the grid's wavevectors.
    """

    def __init__(self, scene: PillarScene, background: PillarBackground, grid: CouplingGrid) -> None:
        self._faces = background.faces
        self.directions = headings(np.exp(1j * np.array(scene.azimuth)))
        self.admittances = background.admittances(np.array([abs(scene.incident)]))[LOWER, :, 0]
        low, high = (scene.lit.T / scene.cells)[..., None]
        along_each = (
            (high - low) * np.sinc(grid.orders * (high - low)) * np.exp(-1j * np.pi * grid.orders * (high + low))
        )
        self.spectrum = along_each.prod(axis=0)

    def load(self, polarisation: int, device: torch.device) -> Tensor:
        """Give the sheet's Fourier coefficients, as [component, mode, wavevector]."""
        current = -2j * self.admittances[polarisation] * np.append(self.directions[polarisation], 0)
        by_mode = torch.tensor(np.outer(current, self._faces[LOWER]), dtype=torch.complex64, device=device)
        return by_mode[..., None] * torch.tensor(self.spectrum, dtype=torch.complex64, device=device)
