"""How good a design is: always from the solver's table, with fresh noise."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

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


def size_errors(sizes: Tensor, seed: int) -> Tensor:
    """Draw a Gaussian error for each size, with a standard deviation of one. Every device draws the same."""
    errors = np.random.default_rng(seed).standard_normal(sizes.shape)
    return torch.tensor(errors, dtype=torch.float32, device=sizes.device)


def fabricated(bench: Bench, sizes: Tensor, seed: int) -> Tensor:
    """Give the sizes of one fabricated copy, each with the fabrication's noise."""
    return sizes + bench.optics.fabrication.noise * size_errors(sizes, seed)


def likeness(bench: Bench, pictures: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Give `psnr`, `pcc` and the `reconstruction`, which is the pictures with their gains, clipped at white."""
    seen = bench.exposed(pictures, targets).clamp_(0, 1)
    return {"psnr": metrics.psnr(seen, targets), "pcc": metrics.pcc(pictures, targets), "reconstruction": seen}


def scores(bench: Bench, made: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Score pillars of exactly these sizes.

    Args:
        bench: The optics.
        made: The sizes as they were made, over (batch, y, x, 2).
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
    jones = bench.jones(made)
    pictures = power(bench.forth(jones))
    of_pillars = likeness(bench, pictures, targets)
    glass = jones.new_tensor([1, 0] * len(bench.optics.sources)).expand_as(jones)
    of_glass = likeness(bench, power(bench.forth(glass)), targets)
    return of_pillars | {
        "ms_ssim": metrics.ms_ssim(of_pillars["reconstruction"], targets),
        "efficiency": pixel_mean(pictures)[..., 0, 0],
        "undiffracted": power(bench.leaving(jones.mean((1, 2)))),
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
