"""PDSS-Net's meta-atom DNN: from a pillar's two sizes to Jxx and Jyy at each wavelength."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from neon_hpc.holography.optics import Optics
from neon_hpc.networks.precision import mixed_precision

HIDDEN = (256, 512, 512, 256)
BATCH = 512
PILLARS = {"cpu": 8192, "cuda": 1_000_000}  # at a time; a whole 2K picture's hidden layers would take 10 GB


class AtomNetwork(nn.Module):
    """Frozen, except inside `fit`. It stands in for the optics' table of Jones elements."""

    span: Tensor

    def __init__(self, optics: Optics) -> None:
        super().__init__()
        library = self._library = optics.library
        wavelengths = dict.fromkeys(wavelength for wavelength, _ in optics.sources)
        self._outputs = [(wavelength, name) for wavelength in wavelengths for name in library.jones]
        self._used = [2 * self._outputs.index(source) + part for source in optics.sources for part in (0, 1)]
        layers: list[nn.Module] = []
        for inputs, outputs in zip((2, *HIDDEN), HIDDEN, strict=False):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, nn.Linear(HIDDEN[-1], 2 * len(self._outputs))).requires_grad_(False)
        corners = [[axis[end] for axis in (library.length, library.width)] for end in (0, -1)]
        self.register_buffer("span", torch.tensor(corners, dtype=torch.float32))

    def forward(self, sizes: Tensor) -> Tensor:
        parts = sizes.reshape(-1, 2).split(PILLARS[sizes.device.type])
        if len(parts) == 1:
            found = self._all(parts[0])
        else:
            found = torch.cat([checkpoint(self._all, part, use_reentrant=False) for part in parts])
        return found[:, self._used].reshape(*sizes.shape[:-1], -1)

    def fit(self, steps: int, seed: int) -> float:
        """Learn the library. Gives the RMS error of a Jones element on it."""
        library, device = self._library, self.span.device
        grid = np.stack(np.meshgrid(library.length, library.width, indexing="ij"), -1).reshape(-1, 2)
        jones = np.stack([library.element(*output).ravel() for output in self._outputs], 1).astype(complex)
        sizes, wanted = (
            torch.tensor(values, dtype=torch.float32, device=device) for values in (grid, jones.view(float))
        )
        adam = torch.optim.Adam(self.layers.requires_grad_(True).parameters(), fused=True)
        batches = torch.tensor(np.random.default_rng(seed).integers(len(sizes), size=(steps, BATCH)), device=device)
        with torch.enable_grad():
            for step, rows in enumerate(batches):
                adam.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 50, 1 - step / steps)
                (self._all(sizes[rows]) - wanted[rows]).square().mean().backward()
                adam.step()
                adam.zero_grad()
        self.layers.requires_grad_(False)
        return float((2 * (self._all(sizes) - wanted).square().mean()).sqrt())

    def _all(self, sizes: Tensor) -> Tensor:
        low, high = self.span
        with mixed_precision(sizes.device):
            return self.layers(4 * (2 * sizes - low - high) / (high - low)).float()
