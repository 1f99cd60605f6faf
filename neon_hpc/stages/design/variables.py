"""What the group of a design stage holds: its axes, the labels of its channels, and its variables."""

from collections.abc import Mapping, Sequence

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.holography.channels import Channel, label
from neon_hpc.holography.lenses import FOCUS_SCORES
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import REGION_SCORES
from neon_hpc.holography.scores import GLASS_SCORES, SCORES, TOLERANCE_SCORES, TOLERANCES
from neon_hpc.stages.holograms.sources import Size, Source
from neon_hpc.stages.holograms.target_settings import FromDials, FromFoci, FromPolarised
from neon_hpc.store.cases import Column
from neon_hpc.store.layout import Variable

MEAN = "mean_"  # before a score's name, it names the mean over the channels and foci
PICTURE_SCORES = ("psnr", "pcc", "efficiency")  # whose means a hologram keeps
SCORE_UNITS = {"psnr": "dB", "glass_psnr": "dB", "extinction": "dB", "spot_width": "µm"}
COORDINATE_UNITS = dict.fromkeys(("x", "y", "wavelength", "depth", *TOLERANCES), "µm")


def design_axes(optics: Optics, size: Size, *, tolerance: bool) -> dict[str, Array]:
    """Give the coordinates of a design's arrays. Those of the pillars are their centres in the mask, with y upwards."""
    columns, rows = size
    period = optics.library.period
    axes = {
        "channel": np.arange(len(optics.channels)),
        "target_channel": np.arange(len(optics.channels)),
        "y": ((np.arange(rows)[::-1] + 0.5) * period).round(9),
        "x": ((np.arange(columns) + 0.5) * period).round(9),
    }
    return axes | TOLERANCES if tolerance else axes


def channel_labels(channels: Sequence[Channel]) -> dict[str, Column]:
    """Give each channel's wavelength, depth and polarisations, as further coordinates along `channel`."""
    labels = {
        "wavelength": [float(channel.wavelength) for channel in channels],
        "depth": [float(channel.depth) for channel in channels],
        "input": [label(channel.input) for channel in channels],
        "output": [label(channel.output) for channel in channels],
    }
    return {name: Column(("channel",), np.array(values)) for name, values in labels.items()}


def design_variables(
    source: Source, axes: Mapping[str, Array], prefixes: Sequence[str], *, tolerance: bool
) -> dict[str, Variable]:
    """Give what is stored of each design: its sizes, its pictures, and the scores that suit its kind of target.

    Each score is stored once for each of the `prefixes` to its name.
    """
    lengths = {name: len(values) for name, values in axes.items()}
    if isinstance(source, FromFoci):
        lengths["focus"] = len(source.foci)
    elif isinstance(source, FromDials | FromPolarised):
        lengths["region"] = source.region_count

    def variable(dims: tuple[str, ...], units: str | None = None, dtype: str = "float64") -> Variable:
        return Variable(dtype, dims, tuple(lengths[dim] for dim in dims), units)

    averaged = FOCUS_SCORES if isinstance(source, FromFoci) else PICTURE_SCORES
    scores = {MEAN + score: variable((), SCORE_UNITS.get(score)) for score in averaged}
    for score, dims in _dims_of_scores(source).items():
        scores[score] = variable(dims, SCORE_UNITS.get(score))
    if tolerance:
        for cause in TOLERANCES:
            for score in TOLERANCE_SCORES:
                scores[f"{score}_by_{cause}"] = variable((cause, "channel"), SCORE_UNITS.get(score))
    variables = {prefix + name: score for prefix in prefixes for name, score in scores.items()}
    variables |= {score: variable(("channel",), SCORE_UNITS.get(score)) for score in GLASS_SCORES}
    side = variable(("y", "x"), "µm")
    picture = variable(("channel", "y", "x"), dtype="float32")
    return variables | {"length": side, "width": side, "target": picture, "reconstruction": picture}


def _dims_of_scores(source: Source) -> dict[str, tuple[str, ...]]:
    dims: dict[str, tuple[str, ...]] = {}
    if isinstance(source, FromFoci):
        dims |= dict.fromkeys(FOCUS_SCORES, ("channel", "focus"))
    elif isinstance(source, FromDials | FromPolarised):
        dims |= dict.fromkeys(REGION_SCORES, ("region",))
    dims |= dict.fromkeys(SCORES, ("channel",))
    dims["crosstalk"] = ("channel", "target_channel")
    return dims
