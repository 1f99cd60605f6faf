"""Whether each region of a vectorial hologram shines in its polarisation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.channels import Channel, jones_vector, label
from neon_hpc.holography.library import ELEMENTS
from neon_hpc.holography.optics import Bench, Optics, power
from neon_hpc.holography.targets import PolarisedRegion, colour_weights, projected

REGION_SCORES = ("extinction", "stokes_error")


def check_depth(depth: float, channels: Sequence[Channel]) -> None:
    inputs = {label(channel.input) for channel in channels if channel.depth == depth}
    if not inputs:
        depths = ", ".join(dict.fromkeys(f"{channel.depth:g}" for channel in channels))
        raise InputError(f"No channel lies at the depth {depth:g} µm. They lie at {depths}.", ("depth",))
    if len(inputs) > 1:
        raise InputError(f"A polarised picture needs one input at its depth; there are {sorted(inputs)}.", ("depth",))


def _missing_analysers(channels: Sequence[Channel]) -> list[Channel]:
    """Those that the channels lack to pin a polarisation down: four elliptical ones may not tell H from V."""
    missing = []
    for plane in dict.fromkeys((channel.wavelength, channel.depth) for channel in channels):
        members = [channel for channel in channels if (channel.wavelength, channel.depth) == plane]
        x, y = np.array([jones_vector(member.output) for member in members]).T
        stokes = np.stack([abs(x) ** 2 - abs(y) ** 2, 2 * (x.conj() * y).real, 2 * (x.conj() * y).imag])
        if min(map(abs, members[0].weights)) > 1e-9:  # else the plane shows one of Jxx and Jyy alone
            pairs = [pair for pair, axis in zip(("HV", "DA", "LR"), stokes, strict=True) if abs(axis).max() < 1e-6]
            missing += [replace(members[0], output=name) for pair in pairs for name in pair]
    return missing


def fuller_view(bench: Bench, regions: Sequence[PolarisedRegion]) -> tuple[Bench, Tensor]:
    """The bench and the targets with enough analysers added that a design cannot take another polarisation."""
    optics = bench.optics
    channels = [*optics.channels, *_missing_analysers(optics.channels)]
    fuller = Bench(Optics(optics.library, channels, optics.fabrication), bench.shape, bench.device, scale=bench.scale)
    return fuller, projected(regions, channels)[None]


def region_scores(bench: Bench, made: Tensor, regions: Sequence[PolarisedRegion]) -> dict[str, Array]:
    """For each region, weighted by its brightness in each colour; NaN for a black one.

    `extinction` is parallel over crossed analyser, in dB. `stokes_error` is the mean distance of each pixel's unit
    Stokes vector from the wanted one, weighted by the light: 0 at best, 2 for the orthogonal state.
    """
    optics = bench.optics
    beams, colours = bench.beams(bench.jones(made))[0], colour_weights(optics.channels)
    totals = np.zeros((len(regions), 3))
    for leader in (members[0] for members in optics.planes):
        channel = optics.channels[leader]
        keys = [((channel.wavelength, name), channel.depth) for name in ELEMENTS]
        x, y = (
            share * beams[optics.beams.index(key)] if key in optics.beams else 0 * beams[0]
            for key, share in zip(keys, jones_vector(channel.input), strict=True)
        )
        for number, region in enumerate(regions):
            if region.depth == channel.depth:
                lit = torch.tensordot(torch.tensor(colours[leader], device=bench.device), region.colours, 1)
                along_x, along_y = jones_vector(region.polarisation)
                parallel = power(along_x.conjugate() * x + along_y.conjugate() * y)
                crossed = power(along_x * y - along_y * x)
                distances = 2 * (crossed * (parallel + crossed)).sqrt()  # times the light
                totals[number] += [float((lit * values).sum()) for values in (parallel, crossed, distances)]
    with np.errstate(divide="ignore", invalid="ignore"):
        parallel_total, crossed_total, distance = totals.T
        return {
            "extinction": 10 * np.log10(parallel_total / crossed_total),
            "stokes_error": distance / (parallel_total + crossed_total),
        }
