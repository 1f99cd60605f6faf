"""PDSS-Net's encoder–decoder: residual blocks of 32 to 1024 filters around an atrous spatial pyramid."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from neon_hpc.holography.optics import Bench, Optics
from neon_hpc.networks.precision import mixed_precision
from neon_hpc.problems.checks import check_whole

DILATIONS = (1, 6, 12, 18)


@dataclass(frozen=True, kw_only=True)
class PdssSettings:
    """The first layer has `filters`, and each of the `levels` doubles them and halves the picture."""

    kind: Literal["pdss"]
    filters: int = 32
    levels: int = 5

    def __post_init__(self) -> None:
        check_whole(self, "filters", 2, 128)
        check_whole(self, "levels", 1, 6)


class _Norm(nn.Module):
    """Batch normalisation with each picture as its own batch, so that the number of workers changes nothing."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(filters, track_running_stats=False)

    def forward(self, values: Tensor) -> Tensor:
        return self.norm(values) if len(values) == 1 else torch.cat([self.norm(one) for one in values.split(1)])


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, resize: Literal["same", "down", "up"]) -> None:
        super().__init__()
        stride = 1 if resize == "same" else 2
        first: nn.Module = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.skip: nn.Module = nn.Conv2d(inputs, outputs, 1, stride)
        if resize == "up":
            first = nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1, bias=False)
            self.skip = nn.ConvTranspose2d(inputs, outputs, 2, 2)
        second = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.body = nn.Sequential(first, _Norm(outputs), nn.ReLU(inplace=True), second, _Norm(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return (self.body(values) + self.skip(values)).relu_()


class Pdss(nn.Module):
    def __init__(self, optics: Optics, settings: PdssSettings) -> None:
        super().__init__()
        widths = [settings.filters * 2**level for level in range(settings.levels)]
        deepest = 2 * widths[-1]
        self.first = _Residual(len(optics.channels), settings.filters, "same")
        self.down = nn.ModuleList(_Residual(width, 2 * width, "down") for width in widths)
        self.pyramid = nn.ModuleList(nn.Conv2d(deepest, deepest // 4, 3, 1, rate, rate) for rate in DILATIONS)
        self.merge = nn.Conv2d(deepest // 4 * len(DILATIONS), deepest, 1)
        self.up = nn.ModuleList(_Residual(2 * width, width, "up") for width in reversed(widths))
        self.last = nn.Conv2d(settings.filters, 2, 3, 1, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, bench: Bench, targets: Tensor) -> Tensor:
        (rows, columns), unit = bench.shape, 2 ** len(self.down)
        # Normalisation needs two values or more at the deepest level.
        padded = nn.functional.pad(targets, (0, max(-columns % unit, 2 * unit - columns), 0, -rows % unit))
        with mixed_precision(bench.device):
            levels = [self.first(padded.contiguous(memory_format=torch.channels_last))]
            for block in self.down:
                levels.append(block(levels[-1]))
            values = levels.pop()
            values = values + self.merge(torch.cat([branch(values) for branch in self.pyramid], 1).relu_())
            for block in self.up:
                values = block(values) + levels.pop()
            values = self.last(values)
        latent = 0.3 * values[..., :rows, :columns].permute(0, 2, 3, 1).float() - 0.3
        return bench.optics.fabrication.from_latent(latent)
