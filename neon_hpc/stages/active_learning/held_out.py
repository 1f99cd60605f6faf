"""The designs that active learning never picks, and that it tests and calibrates its models on."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.ranges import Interval
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.active_learning.settings import TEST_DESIGNS, ActiveSettings
from neon_hpc.stages.base import Input
from neon_hpc.stages.choosing.sweeps import DesignSweeps, design_ranges
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.sweep.sampling import check_count
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.surrogates.space import NONE_TAKEN, Space

# The key in the campaign file of each held-out input.
HELD_OUT_KEYS = {"test": "test", "validation": "validation", "outside": "out_of_distribution"}
HELD_OUT_SEED = 2**40  # beyond any chain's


def held_out_inputs(
    entry: Entry, settings: ActiveSettings, sweeps: DesignSweeps
) -> tuple[dict[str, Input], list[Sweep]]:
    """Give the stage's inputs, and the sweeps of those that it draws itself, no two of which share a design."""
    space = sweeps.designs.space
    usual_count = settings.test if isinstance(settings.test, int) else TEST_DESIGNS
    validation = usual_count if settings.stop.error and settings.validation is None else settings.validation
    sources = {"test": settings.test, "validation": validation, "outside": settings.out_of_distribution}
    inputs = {}
    drawn_sweeps = []
    taken = NONE_TAKEN
    for stream, (key, source) in enumerate(sources.items()):
        if isinstance(source, str | Input):
            inputs[key] = entry.input(HELD_OUT_KEYS[key], source, "results")
        elif source is not None:
            count = source if isinstance(source, int) else usual_count
            with entry.at(HELD_OUT_KEYS[key]):
                region = space if isinstance(source, int) else _shifted(space, source)
                check_count([count, space.rows_per_design])
                drawn = region.random(np.random.default_rng([HELD_OUT_SEED, stream]), count, taken)
            taken = np.concatenate([taken, space.keys(drawn)])
            sweep = sweeps.sweep(f"{entry.name}_{key}", drawn)
            drawn_sweeps.append(sweep)
            inputs[key] = Input(stage=sweep.name, allow_failed=True)
    return inputs, drawn_sweeps


def _shifted(space: Space, given: Mapping[str, Span | Interval]) -> Space:
    """Give the space with other ranges for one or more of its parameters."""
    ranges = design_ranges(given)
    unknown = ranges.keys() - space.ranges.keys()
    if unknown or not ranges:
        name = min(unknown, default="nothing")
        raise InputError(f"'{name}' has no range here.{suggestion(name, space.ranges)} A stage can stand here too.")
    return replace(space, ranges=space.ranges | ranges)
