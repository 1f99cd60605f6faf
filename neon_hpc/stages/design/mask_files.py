"""The masks of stored designs. Writing one needs neither torch nor the campaign."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from neon_hpc.arrays import Values
from neon_hpc.holography.fabrication import Fabrication, Lattice
from neon_hpc.holography.masks import SUFFIXES, MaskStyle, has_surround, write_mask
from neon_hpc.store.disk import replacing
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout

CHANNELS_USED = "channels_used"
LONGEST_NAME = 100  # characters that are kept of a picture's name, from its end
DIGEST_CHARACTERS = 8


def mask_attributes(lattice: Lattice, fabrication: Fabrication) -> dict[str, object]:
    """Give the attributes that a design's group keeps, so that `stored_mask_style` can draw its masks."""
    return {"lattice": asdict(lattice), "fabrication": asdict(fabrication)}


def stored_mask_style(
    attributes: Mapping[str, Any], wavelengths: Iterable[float], depths: Iterable[float]
) -> MaskStyle:
    """Give the style of a design's masks, from its group's attributes and each channel's wavelength and depth."""
    lattice = Lattice(**attributes["lattice"])
    fabrication = Fabrication(**attributes["fabrication"])
    return MaskStyle.for_planes(lattice, fabrication, zip(wavelengths, depths, strict=True))


def mask_name(case: Values, suffix: str) -> str:
    """Name a case's mask. A picture's digest is a part, so an edited picture's mask never passes for the old one's."""
    if "name" in case:
        stem, _ = os.path.splitext(case["name"])
        name = stem.replace("/", "_")[-LONGEST_NAME:]
    else:
        name = str(case["design"])
    parts = [name, case.get("picture_digest", "")[:DIGEST_CHARACTERS], case.get(CHANNELS_USED)]
    return "-".join(str(part) for part in parts if part) + f".{suffix}"


def update_masks(group: Group, layout: Layout, suffix: str | None) -> None:
    """Leave a group with a mask for each of its done designs, and with no other: an old one could reach a fab.

    With no `suffix`, it is left with none.
    """
    wanted: dict[Path, int] = {}
    if suffix:
        group.make_room_for_files()
        for number in np.flatnonzero(group.status(verify=False) == DONE).tolist():
            wanted[group.file(mask_name(layout.cases.one(number), suffix))] = number
    for path in group.file("").glob("*"):
        if path.suffix in SUFFIXES and not (path in wanted and has_surround(path)):
            path.unlink()
    missing = {path: number for path, number in wanted.items() if not path.exists()}
    if not missing:
        return
    style = stored_mask_style(layout.attributes, layout.labels["wavelength"].values, layout.labels["depth"].values)
    for path, number in missing.items():
        length, width = (group.arrays[side].read(np.array([number]))[0] for side in ("length", "width"))
        write_mask(path, length, width, style, replacing)
