"""How alike two pictures are. Each measure takes (…, y, x), gives (…), and has finite gradients everywhere."""

import torch
from torch import Tensor

from neon_hpc.holography.fields import pixel_mean

MAX_PSNR = 100  # dB, which equal pictures are given
# The constants of MS-SSIM, as its authors chose them.
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
WINDOW = 11  # pixels a side
WINDOW_SPREAD = 1.5  # the Gaussian's standard deviation, in pixels
LUMINANCE_FLOOR = 0.01**2
CONTRAST_FLOOR = 0.03**2


def psnr(pictures: Tensor, targets: Tensor) -> Tensor:
    """Give the peak signal-to-noise ratio, −10 log₁₀ of the mean squared error, in dB. White is one."""
    squared_error = (pictures - targets).square().mean((-2, -1))
    return -10 * squared_error.clamp(min=10 ** (-MAX_PSNR / 10)).log10()


def standardised(pictures: Tensor) -> Tensor:
    """Shift and scale each picture to a mean of zero and a variance of one. A picture of one colour becomes zero."""
    level = pixel_mean(pictures)
    # The contrast does not depend on the brightness, which is tiny far from a small aperture.
    contrast = (pictures - level) / (level.detach().abs() + 1e-20)
    variance = pixel_mean(contrast.square())
    return contrast * ((variance + 1e-20).rsqrt() * (variance > 1e-10))


def pcc(pictures: Tensor, targets: Tensor) -> Tensor:
    """Give Pearson's correlation coefficient over the pixels. It is zero if either picture is of one colour."""
    return (standardised(pictures) * standardised(targets)).mean((-2, -1))


def crosstalk(pictures: Tensor, targets: Tensor) -> Tensor:
    """Give the correlation of each channel's picture (rows) with each channel's target (columns)."""
    return standardised(pictures).flatten(-2) @ standardised(targets).flatten(-2).mT / targets.shape[-2:].numel()


def ms_ssim(pictures: Tensor, targets: Tensor) -> Tensor:
    """Give the multi-scale structural similarity, which is 1 for equal pictures.

    It is that of Wang, Simoncelli and Bovik, "Multi-scale structural similarity for image quality assessment". Under a
    Gaussian window, a picture P and its target T have the local means μ, variances σ² and covariance σ_PT. Then

        contrast and structure    cs = (2 σ_PT + C₂) / (σ_P² + σ_T² + C₂)
        luminance                  l = (2 μ_P μ_T + C₁) / (μ_P² + μ_T² + C₁)
        MS-SSIM = ⟨l cs⟩_M ^ w_M × Π_{j < M} ⟨cs⟩_j ^ w_j,

    where ⟨⟩_j is the mean over the pixels at the scale j, and each scale halves the pictures. C₁ and C₂ are the two
    floors, and w the weights of the scales.

    Five scales need 176 pixels a side. A smaller picture is judged on the M scales that fit, whose weights are scaled
    to add up to one. Each mean is held above zero, where its power would have no gradient.
    """
    shape = pictures.shape[:-2]
    side = min(pictures.shape[-2:])
    pictures, targets = (values.reshape(1, -1, *values.shape[-2:]) for values in (pictures, targets))
    weights = SCALE_WEIGHTS[: max((side // WINDOW).bit_length(), 1)]
    window = _gaussian_window(min(WINDOW, side), pictures.device)
    similarity = pictures.new_ones(pictures.shape[1])
    for scale, weight in enumerate(weights, 1):
        moments = torch.cat([pictures, targets, pictures.square() + targets.square(), pictures * targets], 1)
        picture_mean, target_mean, mean_of_squares, mean_of_product = _local_means(moments, window).chunk(4, 1)
        product_of_means = picture_mean * target_mean
        squares_of_means = picture_mean.square() + target_mean.square()
        covariance = mean_of_product - product_of_means
        likeness = (2 * covariance + CONTRAST_FLOOR) / (mean_of_squares - squares_of_means + CONTRAST_FLOOR)
        if scale == len(weights):
            likeness = likeness * (2 * product_of_means + LUMINANCE_FLOOR) / (squares_of_means + LUMINANCE_FLOOR)
        else:
            pictures, targets = (torch.nn.functional.avg_pool2d(values, 2) for values in (pictures, targets))
        similarity = similarity * likeness.mean((0, 2, 3)).clamp(min=1e-6) ** (weight / sum(weights))
    return similarity.reshape(shape)


def _gaussian_window(taps: int, device: torch.device) -> Tensor:
    offsets = torch.arange(taps, device=device) - (taps - 1) / 2
    return (-offsets.square() / (2 * WINDOW_SPREAD**2)).softmax(0)


def _local_means(maps: Tensor, window: Tensor) -> Tensor:
    """Smooth each of (1, map, y, x) along both axes, wherever the whole window fits."""
    count = maps.shape[1]
    if not maps.is_cuda:  # a CPU convolves map by map far faster in this layout
        maps = maps.contiguous(memory_format=torch.channels_last)
    for kernel in (window[None], window[:, None]):
        maps = torch.nn.functional.conv2d(maps, kernel.expand(count, 1, -1, -1), groups=count)
    return maps.contiguous()
