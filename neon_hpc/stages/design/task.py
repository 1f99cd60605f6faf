"""One design and its scores, as a worker makes them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.holography.masks import write_mask
from neon_hpc.holography.scored_design import scored_design
from neon_hpc.stages.design.mask_files import CHANNELS_USED, mask_name
from neon_hpc.stages.design.variables import MEAN
from neon_hpc.stages.holograms.design_job import DesigningTask, case_seed
from neon_hpc.store.disk import replacing
from neon_hpc.store.layout import Variable


@dataclass(kw_only=True)
class DesignTask(DesigningTask):
    """Designs each case's target, scores the design, and writes its mask.

    Attributes:
        places: Each stored picture's place among the targets, by its name. It is empty for other targets.
        patches: How many are solved for the scores, if there is no model of the coupling.
        tolerance: Whether the curves of the tolerances are wanted.
        variables: What a case must give.
        mask_suffix: The format of the masks, or None if none is wanted.
        mask_folder: Where they go.
    """

    places: dict[str, int]
    patches: int
    tolerance: bool
    variables: dict[str, Variable]
    mask_suffix: str | None
    mask_folder: Path

    @override
    @torch.no_grad()
    def evaluate(self, case: Values) -> Values:
        optics = self.job.optics
        index = self.places[case["name"]] if self.places else case["design"]
        seed = case_seed(self.job.seed, case)
        bench, sizes, wanted = self.designed(index, case.get(CHANNELS_USED, len(optics.channels)), seed)
        design = scored_design(bench, sizes, wanted, patches=self.patches, seed=seed, tolerance=self.tolerance)
        if self.mask_suffix:
            path = self.mask_folder / mask_name(case, self.mask_suffix)
            write_mask(path, design.length, design.width, optics.mask_style, replacing)
        results = design.scores | {
            "length": design.length,
            "width": design.width,
            "target": wanted.pictures[0].cpu().numpy(),
            "reconstruction": design.reconstruction,
        }
        return as_variables(results, self.variables)


def as_variables(results: dict[str, Array], variables: dict[str, Variable]) -> Values:
    """Give a design's results as they are stored, with the means of its scores."""
    return {
        name: float(np.nanmean(results[name.replace(MEAN, "")])) if MEAN in name else _padded(results[name], variable)
        for name, variable in variables.items()
    }


def _padded(values: Array, variable: Variable) -> Array:
    """Fill an array up to its variable's shape, with NaN for the channels that are not used."""
    widths = [(0, full - used) for full, used in zip(variable.shape, values.shape, strict=True)]
    values = values.astype(variable.dtype)
    return np.pad(values, widths, constant_values=np.nan) if widths else values
