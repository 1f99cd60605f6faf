"""How alike two pictures are. Each measure takes (…, y, x), gives (…), and has finite gradients everywhere."""

import torch
from torch import Tensor

from neon_hpc.holography.optics import mean

MAX_PSNR = 100
# MS-SSIM, as Wang, Simoncelli and Bovik defined it.
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
WINDOW, WINDOW_SPREAD = 11, 1.5
LUMINANCE_FLOOR, CONTRAST_FLOOR = 0.01**2, 0.03**2


def psnr(pictures: Tensor, targets: Tensor) -> Tensor:
    return -10 * (pictures - targets).square().mean((-2, -1)).clamp(min=10 ** (-MAX_PSNR / 10)).log10()


def standardised(pictures: Tensor) -> Tensor:
    """With a mean of zero and a variance of one. A picture of one colour becomes zero."""
    level = mean(pictures)
    # The contrast does not depend on the brightness, which is tiny far from a small aperture.
    contrast = (pictures - level) / (level.detach().abs() + 1e-20)
    variance = mean(contrast.square())
    return contrast * ((variance + 1e-20).rsqrt() * (variance > 1e-10))


def pcc(pictures: Tensor, targets: Tensor) -> Tensor:
    return (standardised(pictures) * standardised(targets)).mean((-2, -1))


def crosstalk(pictures: Tensor, targets: Tensor) -> Tensor:
    """The correlation of each channel's picture (rows) with each channel's target."""
    return standardised(pictures).flatten(-2) @ standardised(targets).flatten(-2).mT / targets.shape[-2:].numel()


def ms_ssim(pictures: Tensor, targets: Tensor) -> Tensor:
    """Five scales need 176 pixels a side. A smaller picture is judged on the scales that fit."""
    shape, side = pictures.shape[:-2], min(pictures.shape[-2:])
    own, other = (values.reshape(1, -1, *values.shape[-2:]) for values in (pictures, targets))
    weights = SCALE_WEIGHTS[: max((side // WINDOW).bit_length(), 1)]
    taps = torch.arange(min(WINDOW, side), device=own.device) - (min(WINDOW, side) - 1) / 2
    window = (-taps.square() / (2 * WINDOW_SPREAD**2)).softmax(0)
    total = own.new_ones(own.shape[1])
    for scale, weight in enumerate(weights, 1):
        maps = torch.cat([own, other, own.square() + other.square(), own * other], 1)
        maps = maps if maps.is_cuda else maps.contiguous(memory_format=torch.channels_last)
        for kernel in (window[None], window[:, None]):
            maps = torch.nn.functional.conv2d(maps, kernel.expand(maps.shape[1], 1, -1, -1), groups=maps.shape[1])
        first, second, squares, product = maps.contiguous().chunk(4, 1)
        cross, levels = first * second, first.square() + second.square()
        likeness = (2 * (product - cross) + CONTRAST_FLOOR) / (squares - levels + CONTRAST_FLOOR)
        if scale == len(weights):
            likeness = likeness * (2 * cross + LUMINANCE_FLOOR) / (levels + LUMINANCE_FLOOR)
        else:
            own, other = (torch.nn.functional.avg_pool2d(values, 2) for values in (own, other))
        total = total * likeness.mean((0, 2, 3)).clamp(min=1e-6) ** (weight / sum(weights))
    return total.reshape(shape)
