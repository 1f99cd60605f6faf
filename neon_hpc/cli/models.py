"""Commands that use trained models."""

import ctypes
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from neon_hpc.cli.options import Json, StoreArgument
from neon_hpc.errors import InputError
from neon_hpc.holography.scoring_terms import USUAL_PATCHES

_M_TRIM_THRESHOLD = -1  # these two are glibc's numbers for mallopt
_M_MMAP_MAX = -4

MaskOption = Annotated[Path, typer.Option("--output", "-o", help="The mask: .oas, .gds or .npz.", metavar="OUT")]
SurrogateStage = Annotated[str, typer.Argument(help="Of the kind surrogate or active_learning.", metavar="STAGE")]


def design(
    pictures: Annotated[
        list[Path], typer.Argument(help="A colour picture, or one for each channel.", metavar="PHOTO...")
    ],
    output: MaskOption,
    refine: Annotated[int, typer.Option(min=0, help="Steps of descent after the designer.", metavar="STEPS")] = 0,
    model: Annotated[
        Path | None, typer.Option(help="A designer's file, stage or store.  [default: the bundled one]")
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="Pillars.  [default: one for each pixel]", metavar="WIDTHxHEIGHT")
    ] = None,
    srgb: Annotated[bool, typer.Option("--srgb", help="Decode sRGB. Else pixel values are intensities.")] = False,
    patches: Annotated[
        int, typer.Option(min=0, help="Solved for the scores, if the model knows no coupling.", metavar="COUNT")
    ] = USUAL_PATCHES,
    as_json: Json = False,
) -> None:
    """Turn a picture into a hologram's mask, with a preview beside it."""
    pillars = _width_and_height(size) if size else None
    _spare_page_faults()
    from neon_hpc.api import holograms
    from neon_hpc.cli import holograms as display

    hologram = holograms.design(pictures, output, model=model, refine=refine, size=pillars, srgb=srgb, patches=patches)
    display.design(hologram, output, as_json)


def _spare_page_faults() -> None:
    """Keep freed memory for the next array, in huge pages. Fresh pages would take half of a large design's time."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _width_and_height(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX×,]\s*(\d{1,9})\s*", text)
    if not sides:
        raise InputError(f"--size takes a width and a height, as in 2040x1536; got '{text}'.")
    return int(sides[1]), int(sides[2])


def mask(
    store: StoreArgument,
    stage: Annotated[str, typer.Argument(help="A stage of the kind design.", metavar="STAGE")],
    output: MaskOption,
    which: Annotated[str | None, typer.Option("--design", help="Its number from 0, or its picture's name.")] = None,
) -> None:
    """Write a stored design as a mask."""
    from neon_hpc.api import masks

    masks.mask(store, stage, output, design=which)
    print(f"Mask: {output}")


def predict(
    store: StoreArgument,
    stage: SurrogateStage,
    table: Annotated[Path, typer.Argument(help="A table with a column for each parameter.", metavar="IN.csv")],
    output: Annotated[Path, typer.Option("--output", "-o", help="That table with predictions.", metavar="OUT.csv")],
    interval: Annotated[float, typer.Option(help="The share of true values that intervals hold; 0 for none.")] = 0.9,
    model: Annotated[str | None, typer.Option(help="Which of the stage's models.  [default: the first]")] = None,
    strategy: Annotated[str | None, typer.Option(help="Of active learning.  [default: the first]")] = None,
    seed: Annotated[int | None, typer.Option(help="Which of its seeds.  [default: 0]")] = None,
) -> None:
    """Add a surrogate's predictions and intervals to a table of parameters."""
    from neon_hpc.api import surrogates

    choices = {"model": model, "strategy": strategy, "seed": seed}
    chosen = {key: value for key, value in choices.items() if value is not None}
    with warnings.catch_warnings(record=True) as caught:
        surrogate = surrogates.Neon.from_pretrained(store, stage, **chosen)
        count = surrogates.predict_table(surrogate, table, output, interval or None)
    for warning in caught:
        print(f"Warning: {warning.message}", file=sys.stderr)
    print(f"{count:,} rows: {output}")
