"""How good a design is: always from a solver's numbers, with fresh noise."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.holography import metrics
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.fields import pixel_mean, power
from neon_hpc.holography.leaving import CopyLight, JonesMaps, seen

SCORES = ("psnr", "ms_ssim", "pcc", "efficiency", "undiffracted")
GLASS_SCORES = ("glass_psnr", "glass_pcc")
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
    shown = bench.exposed(pictures, targets).clamp_(0, 1)
    return {"psnr": metrics.psnr(shown, targets), "pcc": metrics.pcc(pictures, targets), "reconstruction": shown}


def pictures_of(bench: Bench, maps: JonesMaps) -> Tensor:
    """Give what the light that leaves the pillars shows, in units of the incident intensity."""
    return power(bench.carried(seen(maps, bench.optics.channels)))


def scores(bench: Bench, maps: JonesMaps, targets: Tensor) -> dict[str, Tensor]:
    """Score the light of one fabricated copy.

    Args:
        bench: The optics.
        maps: The light that leaves its pillars.
        targets: The wanted pictures, over (batch, channel, y, x).

    Returns:
        Tensors by name, over (batch, channel) unless said otherwise:

            psnr, ms_ssim, pcc       how like its target each picture is (see `metrics`)
            efficiency               the share of the incident light that reaches the picture
            undiffracted             the share that leaves the pillars as a plane wave along the axis
            crosstalk                each picture's correlation with each target, over (batch, channel, channel)
            reconstruction           the pictures that were scored, over (batch, channel, y, x)
    """
    leaving = seen(maps, bench.optics.channels)
    pictures = power(bench.carried(leaving))
    of_pillars = likeness(bench, pictures, targets)
    return of_pillars | {
        "ms_ssim": metrics.ms_ssim(of_pillars["reconstruction"], targets),
        "efficiency": pixel_mean(pictures)[..., 0, 0],
        "undiffracted": power(leaving.mean((2, 3))),
        "crosstalk": metrics.crosstalk(pictures, targets),
    }


def glass_scores(bench: Bench, targets: Tensor) -> dict[str, Tensor]:
    """Give the `GLASS_SCORES`, which are those of the same aperture with no pillars."""
    glass = targets.new_tensor([1, 0] * len(bench.optics.sources)).expand(len(targets), *bench.shape, -1)
    of_glass = likeness(bench, power(bench.forth(glass)), targets)
    return {"glass_psnr": of_glass["psnr"], "glass_pcc": of_glass["pcc"]}


def tolerances(bench: Bench, light: CopyLight, sizes: Tensor, targets: Tensor, seed: int) -> dict[str, Tensor]:
    """Score designed sizes, by the `light` that leaves them, under each amount of each cause in `TOLERANCES`.

    The bias, which is added to both sides of every pillar, and the defocus come on top of the usual noise.

    Returns:
        Curves over (batch, amount, channel), named `psnr_by_noise` and so on. The score `signal` is the mean intensity
        on the target. An amount that takes the pillars well beyond the library gives NaN.
    """
    errors = size_errors(sizes, seed)
    made = fabricated(bench, sizes, seed)

    def with_sizes(tried: Tensor) -> Tensor:
        beyond = tried - tried.clamp(bench.jones.low, bench.jones.high)
        is_known = beyond.norm() <= MOST_BEYOND_LIBRARY * (tried - sizes).norm()
        return pictures_of(bench, light(tried)).where(is_known, torch.nan)

    as_made = light(made)
    trials: dict[str, Callable[[float], Tensor]] = {
        "noise": lambda noise: with_sizes(sizes + noise * errors),
        "bias": lambda bias: with_sizes(made + bias),
        "defocus": lambda shift: pictures_of(bench.defocused(shift), as_made),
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
