"""From pictures to a mask, with no campaign and no Ray."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography import designing
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import Channel
from neon_hpc.holography.designer import BUNDLED, Designer
from neon_hpc.holography.designing import Method
from neon_hpc.holography.masks import check_mask_path, write_mask
from neon_hpc.holography.objectives import build_objective
from neon_hpc.holography.preview import write_preview
from neon_hpc.holography.scored_design import DesignAim, scored_design, why_library_alone
from neon_hpc.holography.scoring_terms import MOST_PATCHES, USUAL_PATCHES
from neon_hpc.holography.targets import (
    OnePerChannel,
    Photographs,
    Targets,
    check_size,
    colour_weights,
    linear_from_srgb,
)
from neon_hpc.networks.precision import best_device
from neon_hpc.store.outputs import writing_output
from neon_hpc.text.pictures import picture_size, read_colour

log = logging.getLogger(__name__)

_MODEL_IN_STAGE = "_files/designer.safetensors"


@dataclass(frozen=True)
class Design:
    """A hologram, and what one fabricated copy of it shows.

    Attributes:
        length: Each pillar's side along x, over (y, x), in µm and on the mask's grid. The first row is the top one.
        width: Each pillar's side along y.
        channels: The wavelength, depth and polarisations of each picture.
        target: The wanted intensities, over (channel, y, x), from 0 to 1.
        reconstruction: What the copy shows, with fabrication noise, at the brightness that fits the target best.
        scores: Arrays over the channels. `psnr` (in dB), `ms_ssim` and `pcc` compare the reconstruction with the
            target, and `glass_psnr` and `glass_pcc` do so for an aperture with no pillars. `efficiency` is the share
            of the incident light that reaches the picture, and `undiffracted` the share that passes straight on.
            `crosstalk` correlates each channel's picture (rows) with each channel's target (columns).
            They include the coupling between neighbours, and `library_psnr` and so on leave it out. Where nothing can
            tell the coupling, there are only the latter.
        preview: The PNG file of the reconstruction, or None if no mask was written.
    """

    length: Array
    width: Array
    channels: Sequence[Channel]
    target: Array
    reconstruction: Array
    scores: dict[str, Array]
    preview: Path | None


@torch.no_grad()
def design(
    pictures: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    refine: int = 0,
    size: tuple[int, int] | None = None,
    srgb: bool = False,
    patches: int = USUAL_PATCHES,
) -> Design:
    """Design a hologram with a trained designer, with one pillar for each pixel. A GPU is used if there is one.

    Args:
        pictures: The file of one colour picture, or a file for each of the designer's channels, in their order.
        output: The mask to write, whose name ends in .oas, .gds or .npz. A preview is written beside it, with
            .preview.png added to the name. With None, nothing is written.
        model: A designer's file, the folder of its stage, or a store in which it is the only one or is called
            `designer`. None is the bundled designer, for red, green and blue at a depth of 1200 µm.
        refine: The steps of gradient descent that improve the sizes after the designer's pass.
        size: The width and height in pillars. The pictures are scaled to it, and cut around their middle if their
            proportions differ. With None they keep their size.
        srgb: Whether the pictures' values are sRGB, and are to be turned into intensities. Otherwise they are the
            intensities.
        patches: If the designer has no model of the coupling, so many patches of the design are solved for its scores,
            for each wavelength and incident axis. With 0, it has the library's scores alone.

    Returns:
        The pillars' sizes in µm, the pictures that they show, and their scores.

    Raises:
        InputError: If a picture or the designer cannot be read, the pictures do not suit the channels or are too
            small or large, or the mask cannot be written there.
    """
    paths = [str(pictures)] if isinstance(pictures, str | Path) else list(map(str, pictures))
    method = Method(refine=refine)
    if not 0 <= patches <= MOST_PATCHES:
        raise InputError(f"patches must be from 0 to {MOST_PATCHES}; got {patches}.")
    if output:
        check_mask_path(Path(output))
    device = best_device()
    designer = Designer.load(designer_file(model), device)
    optics = designer.optics
    style = optics.mask_style if output else None  # pillars that cannot be drawn are refused before the work is done

    colours = _read_pictures(paths, size, srgb)
    targets = _as_targets(colours, optics.channels)
    _check_same_size(paths, colours)
    _, rows, columns = colours[0].shape
    target = targets.picture(0, (rows, columns), device)
    bench = Bench(optics, (rows, columns), device)
    sizes = designing.design(bench, target[None], designer, build_objective(designer.objective, optics, device), method)
    if patches and (cause := why_library_alone(optics, patches)):
        log.warning("Note: This design has only the library's scores, which leave coupling out: %s.", cause)
    result = scored_design(bench, sizes, DesignAim(target[None]), patches=patches)

    preview = None
    if output and style:
        write_mask(Path(output), result.length, result.width, style, writing_output)
        preview = Path(f"{output}.preview.png")
        write_preview(preview, result.reconstruction, optics.channels)
    return Design(
        length=result.length,
        width=result.width,
        channels=optics.channels,
        target=target.cpu().numpy(),
        reconstruction=result.reconstruction,
        scores=result.scores,
        preview=preview,
    )


def designer_file(model: str | Path | None) -> Path:
    """Find the file of a designer that is named by its file, its stage's folder, or its store."""
    if model is None or not os.path.isdir(model):
        return Path(model or BUNDLED)
    files = [*Path(model).glob(_MODEL_IN_STAGE), *Path(model).glob(f"*/{_MODEL_IN_STAGE}")]
    files = [file for file in files if file.parents[1].name == "designer"] or files
    if not files:
        raise InputError(f"{model} holds no trained designers.")
    if len(files) > 1:
        stages = ", ".join(sorted(str(file.parents[1]) for file in files))
        raise InputError(f"{model} holds {len(files)} trained designers. Name one: {stages}.")
    return files[0]


def _read_pictures(paths: list[str], size: tuple[int, int] | None, srgb: bool) -> list[Array]:
    """Give each picture's intensities over (colour, y, x)."""
    if size:
        check_size(*size)
    else:
        for path in paths:
            _check_size_of_file(path)
    colours = [read_colour(path, size) for path in paths]
    return list(map(linear_from_srgb, colours)) if srgb else colours


def _check_size_of_file(path: str) -> None:
    """Judge by the header alone, as decoding a photograph that is too large would take gigabytes."""
    columns, rows = picture_size(path)
    try:
        check_size(columns, rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _as_targets(colours: list[Array], channels: Sequence[Channel]) -> Targets:
    """Share the pictures out among the channels. One serves them all only where each has a colour of its own."""
    has_colour_each = len(np.unique(colour_weights(channels), axis=0)) == len(channels)
    if len(colours) == 1 and has_colour_each:
        return Photographs(channels, 1, colours.__getitem__)
    return OnePerChannel(channels, colours)


def _check_same_size(paths: list[str], colours: list[Array]) -> None:
    _, rows, columns = colours[0].shape
    for path, picture in zip(paths, colours, strict=True):
        if picture.shape != colours[0].shape:
            raise InputError(
                f"{path} has {picture.shape[2]} × {picture.shape[1]} pixels, and {paths[0]} {columns} × {rows}. "
                "Give a size."
            )
