"""How good a design is: always from the solver's table, with fresh noise."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.holography import metrics
from neon_hpc.holography.optics import Bench, mean, power

SCORES = ("psnr", "ms_ssim", "pcc", "efficiency", "undiffracted", "glass_psnr", "glass_pcc")
TOLERANCE_SCORES = ("psnr", "pcc", "signal")
TOLERANCES = {
    "noise": np.linspace(0, 0.02, 6).round(9),
    "bias": np.linspace(-0.02, 0.02, 9).round(9),
    "defocus": np.array([-20.0, -10, -5, -2, 0, 2, 5, 10, 20]),
}
# A curve has no value where the library misses this share of the sizes' error, as an RMS over all pillars.
MOST_BEYOND_LIBRARY = 0.1


def size_errors(sizes: Tensor, seed: int) -> Tensor:
    """With a standard deviation of one."""
    return torch.tensor(
        np.random.default_rng(seed).standard_normal(sizes.shape), dtype=torch.float32, device=sizes.device
    )


def fabricated(bench: Bench, sizes: Tensor, seed: int) -> Tensor:
    return sizes + bench.optics.fabrication.noise * size_errors(sizes, seed)


def likeness(bench: Bench, pictures: Tensor, targets: Tensor) -> dict[str, Tensor]:
    seen = bench.exposed(pictures, targets).clamp_(0, 1)
    return {"psnr": metrics.psnr(seen, targets), "pcc": metrics.pcc(pictures, targets), "reconstruction": seen}


def scores(bench: Bench, made: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Of sizes as they were made, for each (picture, channel); with the `reconstruction` and the `crosstalk`."""
    jones = bench.jones(made)
    pictures = power(bench.forth(jones))
    found = likeness(bench, pictures, targets)
    glass = jones.new_tensor([1, 0] * len(bench.optics.sources)).expand_as(jones)
    bare = likeness(bench, power(bench.forth(glass)), targets)
    return found | {
        "ms_ssim": metrics.ms_ssim(found["reconstruction"], targets),
        "efficiency": mean(pictures)[..., 0, 0],
        "undiffracted": power(bench.leaving(jones.mean((1, 2)))),
        "glass_psnr": bare["psnr"],
        "glass_pcc": bare["pcc"],
        "crosstalk": metrics.crosstalk(pictures, targets),
    }


def tolerances(bench: Bench, sizes: Tensor, targets: Tensor, seed: int) -> dict[str, Tensor]:
    """Over (picture, amount, channel), as `psnr_by_noise` and so on. `signal` is the mean intensity on the target.

    The bias, which is added to both sides of every pillar, and the defocus come on top of the usual noise. An amount
    that takes the pillars well beyond the library gives NaN.
    """
    errors, made = size_errors(sizes, seed), fabricated(bench, sizes, seed)

    def pictures_of(tried: Tensor) -> Tensor:
        beyond = tried - tried.clamp(bench.jones.low, bench.jones.high)
        is_known = beyond.norm() <= MOST_BEYOND_LIBRARY * (tried - sizes).norm()
        return bench.pictures(tried).where(is_known, torch.nan)

    trials = {
        "noise": lambda noise: pictures_of(sizes + noise * errors),
        "bias": lambda bias: pictures_of(made + bias),
        "defocus": lambda shift: bench.defocused(shift).pictures(made),
    }
    curves: dict[str, list[Tensor]] = {f"{key}_by_{cause}": [] for cause in trials for key in TOLERANCE_SCORES}
    for cause, trial in trials.items():
        for amount in TOLERANCES[cause].tolist():
            pictures = trial(amount)
            signal = (mean(pictures * targets) / mean(targets).clamp(min=1e-20))[..., 0, 0]
            found = likeness(bench, pictures, targets) | {"signal": signal}
            for key in TOLERANCE_SCORES:
                curves[f"{key}_by_{cause}"].append(found[key])
    return {name: torch.stack(points, 1) for name, points in curves.items()}
