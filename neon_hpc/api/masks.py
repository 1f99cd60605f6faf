"""A stored design as a mask."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.api.stores import stage_of
from neon_hpc.errors import InputError, suggestion
from neon_hpc.holography.masks import write_mask
from neon_hpc.stages.design.mask_files import CHANNELS_USED, stored_mask_style
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.layout import DONE
from neon_hpc.store.outputs import writing_output
from neon_hpc.store.root import Store

if TYPE_CHECKING:
    import xarray


def mask(store: str | Path, stage: str, output: str | Path, *, design: int | str | None = None) -> None:
    """Write a stored design as a mask for the fab.

    A layout has its lengths in µm, the pillars on layer 1, and an opaque surround on layer 2. It is seen from the
    pillars' side, with the lower left corner of their array at the origin. The file appears only once it is whole.

    Args:
        store: The folder of a campaign's store.
        stage: The name of a stage of the kind `design`.
        output: The file to write. Its name ends in .oas for OASIS, .gds for GDSII, or .npz for NumPy arrays in µm:
            `length` and `width` over (y, x), the `period`, and the width of the `opaque_surround`.
        design: Which of the stage's designs: a number from 0, or the name of its picture. It may be left out if there
            is only one. Where `channels_used` was swept, the design with the most channels is taken.

    Raises:
        InputError: If the stage or the design is not there or not done, or the mask cannot be written there.
    """
    group = stage_of(Store(store), stage)
    if group.kind != "design":
        raise InputError(f"'{stage}' is not a stage of the kind design.")
    designs = open_dataset(group.path)
    chosen = _chosen_design(designs, stage, design)
    style = stored_mask_style(designs.attrs, designs.wavelength.values.tolist(), designs.depth.values.tolist())
    write_mask(Path(output), np.asarray(chosen.length), np.asarray(chosen.width), style, writing_output)


def _chosen_design(designs: "xarray.Dataset", stage: str, design: int | str | None) -> "xarray.Dataset":
    """Pick a done design by its picture's name, or else by its number."""
    numbers = list(map(str, range(designs.sizes["design"])))
    names = designs["name"].values.tolist() if "name" in designs.coords else numbers
    wanted = "0" if design is None and len(names) == 1 else str(design)
    if wanted in names:
        chosen = designs.isel(design=names.index(wanted))
    elif wanted in numbers:
        chosen = designs.isel(design=int(wanted))
    else:
        raise InputError(f"Say which of the {len(names)} designs of '{stage}' you mean.{suggestion(wanted, names)}")
    if CHANNELS_USED in chosen.dims:
        chosen = chosen.sel({CHANNELS_USED: chosen[CHANNELS_USED].max()})
    if chosen.status != DONE:
        raise InputError(f"The design {wanted} of '{stage}' is not done.")
    return chosen
