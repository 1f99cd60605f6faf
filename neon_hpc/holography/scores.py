"""How good a design is: always from a solver's numbers, with fresh noise."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography import metrics
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.fields import pixel_mean, power

SCORES = ("psnr", "ms_ssim", "pcc", "efficiency", "undiffracted", "glass_psnr", "glass_pcc")
TOLERANCE_SCORES = ("psnr", "pcc", "signal")
# The amounts of each cause of error that are tried, in µm.
TOLERANCES = {
    "noise": np.linspace(0, 0.02, 6).round(9),
    "bias": np.linspace(-0.02, 0.02, 9).round(9),
    "defocus": np.array([-20.0, -10, -5, -2, 0, 2, 5, 10, 20]),
}
# A curve has no value where the library misses this share of the sizes' error, as an RMS over all pillars.
MOST_BEYOND_LIBRARY = 0.1


def drawn_errors(shape: tuple[int, ...], seed: int) -> Array:
    """Draw a Gaussian error for each size, with a standard deviation of one."""
    return np.random.default_rng(seed).standard_normal(shape)


def size_errors(sizes: Tensor, seed: int) -> Tensor:
    """Give the `drawn_errors` of some sizes on their device. Every device draws the same."""
    return torch.tensor(drawn_errors(sizes.shape, seed), dtype=torch.float32, device=sizes.device)


def fabricated(bench: Bench, sizes: Tensor, seed: int) -> Tensor:
    """Give the sizes of one fabricated copy, each with the fabrication's noise."""
    return sizes + bench.optics.fabrication.noise * size_errors(sizes, seed)


def likeness(bench: Bench, pictures: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Give `psnr`, `pcc` and the `reconstruction`, which is the pictures with their gains, clipped at white."""
    seen = bench.exposed(pictures, targets).clamp_(0, 1)
    return {"psnr": metrics.psnr(seen, targets), "pcc": metrics.pcc(pictures, targets), "reconstruction": seen}


def scores(bench: Bench, made: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Give the `scores_of` pillars of exactly these sizes, over (batch, y, x, 2), by the library."""
    jones = bench.jones(made)
    return scores_of(bench, bench.forth(jones), bench.leaving(jones.mean((1, 2))), targets)


def scores_of(bench: Bench, fields: Tensor, straight: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Score the light of one fabricated copy.

    Args:
        bench: The optics.
        fields: Each channel's field in its picture's plane, over (batch, channel, y, x).
        straight: The mean of its field right behind the pillars, over (batch, channel).
        targets: The wanted pictures, over (batch, channel, y, x).

    Returns:
        Tensors by name, over (batch, channel) unless said otherwise:

            psnr, ms_ssim, pcc       how like its target each picture is (see `metrics`)
            efficiency               the share of the incident light that reaches the picture
            undiffracted             the share that leaves the pillars as a plane wave along the axis
            glass_psnr, glass_pcc    the scores of the same aperture with no pillars
            crosstalk                each picture's correlation with each target, over (batch, channel, channel)
            reconstruction           the pictures that were scored, over (batch, channel, y, x)
    """
    pictures = power(fields)
    of_pillars = likeness(bench, pictures, targets)
    glass = pictures.new_tensor([1, 0] * len(bench.optics.sources)).expand(len(pictures), *bench.shape, -1)
    of_glass = likeness(bench, power(bench.forth(glass)), targets)
    return of_pillars | {
        "ms_ssim": metrics.ms_ssim(of_pillars["reconstruction"], targets),
        "efficiency": pixel_mean(pictures)[..., 0, 0],
        "undiffracted": power(straight),
        "glass_psnr": of_glass["psnr"],
        "glass_pcc": of_glass["pcc"],
        "crosstalk": metrics.crosstalk(pictures, targets),
    }


def tolerances(bench: Bench, sizes: Tensor, targets: Tensor, seed: int) -> dict[str, Tensor]:
    """Score designed sizes under each amount of each cause in `TOLERANCES`.

    The bias, which is added to both sides of every pillar, and the defocus come on top of the usual noise.

    Returns:
        Curves over (batch, amount, channel), named `psnr_by_noise` and so on. The score `signal` is the mean intensity
        on the target. An amount that takes the pillars well beyond the library gives NaN.
    """
    errors = size_errors(sizes, seed)
    made = fabricated(bench, sizes, seed)

    def pictures_of(tried: Tensor) -> Tensor:
        beyond = tried - tried.clamp(bench.jones.low, bench.jones.high)
        is_known = beyond.norm() <= MOST_BEYOND_LIBRARY * (tried - sizes).norm()
        return bench.pictures(tried).where(is_known, torch.nan)

    trials: dict[str, Callable[[float], Tensor]] = {
        "noise": lambda noise: pictures_of(sizes + noise * errors),
        "bias": lambda bias: pictures_of(made + bias),
        "defocus": lambda shift: bench.defocused(shift).pictures(made),
    }
    curves = {}
    for cause, trial in trials.items():
        points = [_tolerance_scores(bench, trial(amount), targets) for amount in TOLERANCES[cause].tolist()]
        for score in TOLERANCE_SCORES:
            curves[f"{score}_by_{cause}"] = torch.stack([point[score] for point in points], 1)
    return curves


def _tolerance_scores(bench: Bench, pictures: Tensor, targets: Tensor) -> dict[str, Tensor]:
    signal = pixel_mean(pictures * targets) / pixel_mean(targets).clamp(min=1e-20)
    alike = likeness(bench, pictures, targets)
    return {"psnr": alike["psnr"], "pcc": alike["pcc"], "signal": signal[..., 0, 0]}
