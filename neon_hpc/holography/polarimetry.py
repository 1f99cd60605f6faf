"""Whether each region of a vectorial hologram shines in its polarisation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import NO_LIGHT, Channel, jones_vector, label
from neon_hpc.holography.fields import power
from neon_hpc.holography.leaving import JonesMaps, seen
from neon_hpc.holography.targets import PolarisedRegion, colour_weights, projected

REGION_SCORES = ("extinction", "stokes_error")
STOKES_ANALYSERS = (("H", "V"), ("D", "A"), ("L", "R"))  # the pairs whose differences are S₁, S₂ and S₃


def check_depth(depth: float, channels: Sequence[Channel]) -> None:
    """Refuse a depth for a polarised picture unless channels lie there, and all of them have one input."""
    inputs = {label(channel.input) for channel in channels if channel.depth == depth}
    if not inputs:
        depths = ", ".join(dict.fromkeys(f"{channel.depth:g}" for channel in channels))
        raise InputError(f"No channel lies at the depth {depth:g} µm. They lie at {depths}.", ("depth",))
    if len(inputs) > 1:
        raise InputError(f"A polarised picture needs one input at its depth; there are {sorted(inputs)}.", ("depth",))


def fuller_view(bench: Bench, regions: Sequence[PolarisedRegion]) -> tuple[Bench, Tensor]:
    """Give the bench and the targets with enough analysers added that a design cannot take another polarisation."""
    optics = bench.optics
    channels = list(optics.channels)
    for numbers in optics.planes:
        channels += _missing_analysers([optics.channels[number] for number in numbers])
    fuller = Bench(optics.with_channels(channels), bench.shape, bench.device, scale=bench.scale)
    return fuller, projected(regions, channels)[None]


def _missing_analysers(channels: Sequence[Channel]) -> list[Channel]:
    """Give a pair of channels for each Stokes parameter to which all channels of one plane are blind.

    Four elliptical analysers, for instance, may not tell H from V.
    """
    if min(map(abs, channels[0].weights)) <= NO_LIGHT:  # the plane shows one of Jxx and Jyy alone
        return []
    x, y = np.array([jones_vector(channel.output) for channel in channels]).T
    stokes = [abs(x) ** 2 - abs(y) ** 2, 2 * (x.conj() * y).real, 2 * (x.conj() * y).imag]
    unseen = [pair for pair, parameter in zip(STOKES_ANALYSERS, stokes, strict=True) if abs(parameter).max() < 1e-6]
    return [replace(channels[0], output=name) for pair in unseen for name in pair]


def region_scores(bench: Bench, maps: JonesMaps, regions: Sequence[PolarisedRegion]) -> dict[str, Array]:
    """Score how purely each region shines in its polarisation.

    A pixel has the intensity P behind an analyser of that polarisation, and C behind the crossed one. On the Poincaré
    sphere its unit Stokes vector then lies 2 √(C / (P + C)) from the wanted one. The sums run over the pixels and
    wavelengths, weighted by the region's brightness in each colour:

        extinction      10 log₁₀(Σ P / Σ C), in dB
        stokes_error    Σ 2 √(C (P + C)) / Σ (P + C), the mean of that distance weighted by the light

    The error is 0 at best, and 2 for the orthogonal state.

    Args:
        bench: The optics.
        maps: The light that leaves the pillars, with a batch of one.
        regions: The regions of the target.

    Returns:
        Each score over the regions, with NaN for a black one.
    """
    optics = bench.optics
    colours = colour_weights(optics.channels)
    totals = np.zeros((len(regions), 3))
    behind_h, behind_v = (bench.carried(seen(maps, optics.channels, analyser))[0] for analyser in ("H", "V"))
    for leader, *_ in optics.planes:
        channel, x, y = optics.channels[leader], behind_h[leader], behind_v[leader]
        for number, region in enumerate(regions):
            if region.depth == channel.depth:
                brightness = torch.tensordot(torch.tensor(colours[leader], device=bench.device), region.colours, 1)
                along_x, along_y = jones_vector(region.polarisation)
                parallel = power(along_x.conjugate() * x + along_y.conjugate() * y)
                crossed = power(along_x * y - along_y * x)
                distance = 2 * (crossed * (parallel + crossed)).sqrt()
                totals[number] += [float((brightness * values).sum()) for values in (parallel, crossed, distance)]
    parallel_total, crossed_total, distance_total = totals.T
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "extinction": 10 * np.log10(parallel_total / crossed_total),
            "stokes_error": distance_total / (parallel_total + crossed_total),
        }
