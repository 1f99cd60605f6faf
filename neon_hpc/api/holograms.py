"""From pictures to a mask, with no campaign and no Ray."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography import designing, scores
from neon_hpc.holography.channels import Channel
from neon_hpc.holography.designer import BUNDLED, Designer
from neon_hpc.holography.masks import check_mask_path, write_mask
from neon_hpc.holography.objectives import build_objective
from neon_hpc.holography.optics import Bench
from neon_hpc.holography.preview import write_preview
from neon_hpc.holography.targets import (
    OnePerChannel,
    Photographs,
    Targets,
    check_size,
    colour_weights,
    linear_from_srgb,
)
from neon_hpc.networks.precision import best_device
from neon_hpc.text.pictures import picture_size, read_colour


@dataclass(frozen=True)
class Design:
    """`length` and `width` are over (y, x), in µm. Pictures are over (channel, y, x), and scores over channels."""

    length: Array
    width: Array
    channels: Sequence[Channel]
    target: Array
    reconstruction: Array
    scores: dict[str, Array]
    preview: Path | None


def designer_file(model: str | Path | None) -> Path:
    """From a file, a stage's folder, or a store that has one trained designer."""
    if model is None or not os.path.isdir(model):
        return Path(model or BUNDLED)
    found = [*Path(model).glob("_files/designer.safetensors"), *Path(model).glob("*/_files/designer.safetensors")]
    if len(found) != 1:
        choices = f" Name one: {', '.join(sorted(str(path.parents[1]) for path in found))}." if found else ""
        raise InputError(f"{model} holds {len(found) or 'no'} trained designers.{choices}")
    return found[0]


@torch.no_grad()
def design(
    pictures: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    refine: int = 0,
    size: tuple[int, int] | None = None,
    srgb: bool = False,
) -> Design:
    """Design a hologram of one colour picture, or of one picture for each channel, with a pillar for each pixel.

    `size` is a width and height that the pictures are scaled and cut to. A mask is written to `output`, if given, and
    a preview beside it.
    """
    paths = [str(pictures)] if isinstance(pictures, str | Path) else list(map(str, pictures))
    method, device = designing.Method(refine=refine), best_device()
    preview = Path(f"{output}.preview.png") if output else None
    if output:
        check_mask_path(Path(output))
    designer = Designer.load(designer_file(model), device)
    optics = designer.optics
    style = optics.mask_style if output else None
    targets, shape = _targets(paths, optics.channels, size, srgb)
    target = targets.picture(0, shape, device)[None]
    objective = build_objective(designer.objective, optics, device)
    bench = Bench(optics, shape, device)
    sizes = designing.design(bench, target, designer, objective, method)
    length, width = np.moveaxis(snapped := optics.fabrication.snapped(sizes[0].cpu().numpy()), -1, 0)
    if output and style:
        write_mask(output, length, width, style)
    sizes = torch.tensor(snapped[None], device=device).float()
    found = {
        name: v[0].cpu().numpy() for name, v in scores.scores(bench, scores.fabricated(bench, sizes, 0), target).items()
    }
    reconstruction = found.pop("reconstruction")
    if preview:
        write_preview(preview, reconstruction, optics.channels)
    return Design(length, width, optics.channels, target[0].cpu().numpy(), reconstruction, found, preview)


def _targets(
    paths: list[str], channels: Sequence[Channel], size: tuple[int, int] | None, srgb: bool
) -> tuple[Targets, tuple[int, int]]:
    if size:
        check_size(*size)
    for path in [] if size else paths:
        columns, rows = picture_size(path)  # decoding a photograph that is too large would take gigabytes
        try:
            check_size(columns, rows)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    colours = [read_colour(path, size) for path in paths]
    colours = list(map(linear_from_srgb, colours)) if srgb else colours
    # One picture serves only where each channel has a colour of its own.
    if len(paths) == 1 and len(np.unique(colour_weights(channels), axis=0)) == len(channels):
        targets: Targets = Photographs(channels, 1, colours.__getitem__)
    else:
        targets = OnePerChannel(channels, colours)
    rows, columns = colours[0].shape[1:]
    for path, picture in zip(paths, colours, strict=True):
        if picture.shape != colours[0].shape:
            raise InputError(
                f"{path} has {picture.shape[2]} × {picture.shape[1]} pixels, and {paths[0]} {columns} × {rows}. "
                "Give a size."
            )
    return targets, (rows, columns)
