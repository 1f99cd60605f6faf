"""PDSS-Net's encoder–decoder, which takes targets to sizes in one pass and knows nothing of the optics.

It follows "High-Speed Design of Multiplexed Meta-Optics Enabled by Physics-Driven Self-Supervised Network", whose loss
is `objectives.PaperObjective` and whose network of the pillars is `atom_network`. With the targets T and L levels,

    e₀ = first(T),    eₗ = downₗ(eₗ₋₁)                    each halves the picture and doubles the filters
    d_L = e_L + merge(relu(pyramid(e_L)))                  an atrous spatial pyramid, for a wide field of view
    dₗ₋₁ = upₗ(dₗ) + eₗ₋₁                                  each undoes a `down`
    sizes = from_latent(0.3 × last(d₀) − 0.3)

where first, down and up are residual blocks, relu(body(x) + skip(x)). By default the filters run from 32 to 1024.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from neon_hpc.holography.bench import Bench
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.optics import Optics
from neon_hpc.networks.precision import channels_last, mixed_precision
from neon_hpc.problems.checks import check_whole

DILATIONS = (1, 6, 12, 18)
# Values of about one in size stand for pillars a little below the middle of the range, and well within it.
LATENT_SPREAD = 0.3
LATENT_OFFSET = 0.3


@dataclass(frozen=True, kw_only=True)
class PdssSettings:
    """The size of PDSS-Net's encoder–decoder.

    Attributes:
        filters: The filters of the first block.
        levels: How many times the filters are doubled and the picture is halved.
    """

    kind: Literal["pdss"]
    filters: int = 32
    levels: int = 5

    def __post_init__(self) -> None:
        check_whole(self, "filters", 2, 128)
        check_whole(self, "levels", 1, 6)


def sizes_from_outputs(outputs: Tensor, fabrication: Fabrication) -> Tensor:
    """Turn the network's outputs, or Gaussian noise in their place, into sizes within the fabrication's range."""
    return fabrication.from_latent(LATENT_SPREAD * outputs - LATENT_OFFSET)


class _PictureNorm(nn.Module):
    """Batch normalisation with each picture as a batch of its own, so that the number of workers changes nothing."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(filters, track_running_stats=False)

    def forward(self, values: Tensor) -> Tensor:
        if len(values) == 1:
            return self.norm(values)
        return torch.cat([self.norm(picture) for picture in values.split(1)])


class _ResidualBlock(nn.Module):
    """Two normalised convolutions beside a linear shortcut. It keeps, halves or doubles the picture."""

    def __init__(self, inputs: int, outputs: int, resize: Literal["same", "down", "up"]) -> None:
        super().__init__()
        stride = 1 if resize == "same" else 2
        # A block that goes up makes these too before it replaces them: the weights that a seed gives depend on that.
        first: nn.Module = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.skip: nn.Module = nn.Conv2d(inputs, outputs, 1, stride)
        if resize == "up":
            first = nn.ConvTranspose2d(inputs, outputs, 3, stride, padding=1, output_padding=1, bias=False)
            self.skip = nn.ConvTranspose2d(inputs, outputs, 2, stride)
        second = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.body = nn.Sequential(first, _PictureNorm(outputs), nn.ReLU(inplace=True), second, _PictureNorm(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return (self.body(values) + self.skip(values)).relu_()


class Pdss(nn.Module):
    """The encoder–decoder for the channels of these optics, with random weights."""

    def __init__(self, optics: Optics, settings: PdssSettings) -> None:
        super().__init__()
        widths = [settings.filters * 2**level for level in range(settings.levels)]
        deepest = 2 * widths[-1]
        branch_width = deepest // len(DILATIONS)
        self.first = _ResidualBlock(len(optics.channels), settings.filters, "same")
        self.down = nn.ModuleList(_ResidualBlock(width, 2 * width, "down") for width in widths)
        self.pyramid = nn.ModuleList(
            nn.Conv2d(deepest, branch_width, 3, padding=dilation, dilation=dilation) for dilation in DILATIONS
        )
        self.merge = nn.Conv2d(branch_width * len(DILATIONS), deepest, 1)
        self.up = nn.ModuleList(_ResidualBlock(2 * width, width, "up") for width in reversed(widths))
        self.last = nn.Conv2d(settings.filters, 2, 3, padding=1)
        channels_last(self)

    def forward(self, bench: Bench, targets: Tensor) -> Tensor:
        """Give sizes over (batch, y, x, 2) for targets over (batch, channel, y, x)."""
        rows, columns = bench.shape
        padded = self._padded(targets, rows, columns)
        with mixed_precision(bench.device):
            encoded = [self.first(padded.contiguous(memory_format=torch.channels_last))]
            for block in self.down:
                encoded.append(block(encoded[-1]))
            values = encoded.pop()
            values = values + self.merge(torch.cat([branch(values) for branch in self.pyramid], 1).relu_())
            for block in self.up:
                values = block(values) + encoded.pop()
            values = self.last(values)
        outputs = values[..., :rows, :columns].permute(0, 2, 3, 1).float()
        return sizes_from_outputs(outputs, bench.optics.fabrication)

    def _padded(self, targets: Tensor, rows: int, columns: int) -> Tensor:
        """Pad to whole pixels of the deepest level, and to two or more of them, which its normalisation needs."""
        unit = 2 ** len(self.down)
        right = max(-columns % unit, 2 * unit - columns)
        return nn.functional.pad(targets, (0, right, 0, -rows % unit))
