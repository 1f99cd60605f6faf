"""A stored design as a mask."""

from pathlib import Path

import numpy as np

from neon_hpc.api.stores import open_stage
from neon_hpc.errors import InputError, suggestion
from neon_hpc.holography.fabrication import Fabrication, Lattice
from neon_hpc.holography.masks import MaskStyle, write_mask
from neon_hpc.store.layout import DONE


def mask(store: str | Path, stage: str, output: str | Path, *, design: int | str | None = None) -> None:
    """Write a stored design to `output` as a mask, with its opaque surround.

    `design` is a number from 0 or a picture's name. Where `channels_used` was swept, the most are taken.
    """
    data = open_stage(store, stage)
    if "lattice" not in data.attrs:
        raise InputError(f"'{stage}' is not a stage of the kind design.")
    numbers = list(map(str, range(data.sizes["design"])))
    names = data["name"].values.tolist() if "name" in data.coords else numbers
    chosen = "0" if design is None and len(names) == 1 else str(design)
    if chosen not in (*names, *numbers):
        raise InputError(f"Say which of the {len(names)} designs of '{stage}' you mean.{suggestion(chosen, names)}")
    one = data.isel(design=(names if chosen in names else numbers).index(chosen))
    one = one.sel(channels_used=one.channels_used.max()) if "channels_used" in one.dims else one
    if one.status != DONE:
        raise InputError(f"The design {chosen} of '{stage}' is not done.")
    lattice, fabrication = Lattice(**data.attrs["lattice"]), Fabrication(**data.attrs["fabrication"])
    planes = zip(data.wavelength.values.tolist(), data.depth.values.tolist(), strict=True)
    style = MaskStyle.for_planes(lattice, fabrication, planes)
    write_mask(output, np.asarray(one.length), np.asarray(one.width), style)
