"""PDSS-Net's meta-atom DNN: from a pillar's two sizes to Jxx and Jyy at each wavelength."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from neon_hpc.holography.optics import JonesSource, Optics
from neon_hpc.networks.precision import mixed_precision

HIDDEN_WIDTHS = (256, 512, 512, 256)
INPUT_REACH = 4  # the library's sizes are mapped to this far either side of zero
BATCH = 512
RATE = 3e-3
WARM_UP_STEPS = 50
PILLARS_AT_ONCE = {"cpu": 8192, "cuda": 1_000_000}  # a whole 2K picture's hidden layers would take 10 GB


class AtomNetwork(nn.Module):
    """A perceptron that stands in for the optics' table of Jones elements. It is frozen, except inside `fit`.

    It learns every element that the library has at the channels' wavelengths, and gives those that the channels use.
    """

    span: Tensor

    def __init__(self, optics: Optics) -> None:
        super().__init__()
        self._library = optics.library
        wavelengths = dict.fromkeys(source.wavelength for source in optics.sources)
        self._learnt = [JonesSource(*pair) for pair in itertools.product(wavelengths, self._library.jones)]
        self._used_outputs = [2 * self._learnt.index(source) + part for source in optics.sources for part in (0, 1)]
        layers: list[nn.Module] = []
        for inputs, outputs in itertools.pairwise((2, *HIDDEN_WIDTHS)):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        layers.append(nn.Linear(HIDDEN_WIDTHS[-1], 2 * len(self._learnt)))
        self.layers = nn.Sequential(*layers).requires_grad_(False)
        self.register_buffer("span", torch.tensor(self._library.corners, dtype=torch.float32))

    def forward(self, sizes: Tensor) -> Tensor:
        """Give the sources' Jones elements for sizes over (…, 2), as `Bench.jones` does."""
        parts = sizes.reshape(-1, 2).split(PILLARS_AT_ONCE[sizes.device.type])
        if len(parts) == 1:
            jones = self._all_elements(parts[0])
        else:
            jones = torch.cat([checkpoint(self._all_elements, part, use_reentrant=False) for part in parts])
        return jones[:, self._used_outputs].reshape(*sizes.shape[:-1], -1)

    def fit(self, steps: int, seed: int) -> float:
        """Learn the library, and give the RMS error of a Jones element on it."""
        sizes, wanted = self._examples()
        adam = torch.optim.Adam(self.layers.requires_grad_(True).parameters(), fused=True)
        batches = np.random.default_rng(seed).integers(len(sizes), size=(steps, BATCH))
        with torch.enable_grad():
            for step, rows in enumerate(torch.tensor(batches, device=sizes.device)):
                adam.param_groups[0]["lr"] = RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
                (self._all_elements(sizes[rows]) - wanted[rows]).square().mean().backward()
                adam.step()
                adam.zero_grad()
        self.layers.requires_grad_(False)
        error_of_a_part = (self._all_elements(sizes) - wanted).square().mean()
        return float((2 * error_of_a_part).sqrt())

    def _examples(self) -> tuple[Tensor, Tensor]:
        """Give the sizes of all the library's pillars, and the real and imaginary parts of their elements."""
        library = self._library
        sizes = np.stack(np.meshgrid(library.length, library.width, indexing="ij"), -1).reshape(-1, 2)
        jones = np.stack([library.element(*source).ravel() for source in self._learnt], 1).astype(complex)
        return self.span.new_tensor(sizes), self.span.new_tensor(jones.view(float))

    def _all_elements(self, sizes: Tensor) -> Tensor:
        low, high = self.span
        with mixed_precision(sizes.device):
            return self.layers(INPUT_REACH * (2 * sizes - low - high) / (high - low)).float()
