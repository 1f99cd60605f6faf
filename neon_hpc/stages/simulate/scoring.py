"""One design's tiles, joined and scored as the design itself was."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.coupling.error_law import error_share
from neon_hpc.holography.leaving import seen
from neon_hpc.holography.optics import Optics
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.tiling import Tiling
from neon_hpc.stages.design.mask_files import CHANNELS_USED
from neon_hpc.stages.design.task import as_variables
from neon_hpc.stages.design.variables import MEAN
from neon_hpc.stages.holograms.design_job import wanted_of
from neon_hpc.stages.holograms.setup import BoundTargets
from neon_hpc.stages.simulate.designs import COPY, StoredDesigns
from neon_hpc.stages.simulate.joining import JoinedLight
from neon_hpc.stages.task import StageTask
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable

PREDICTED = "predicted_"  # before a name, it is the design stage's own value


def with_comparisons(of_a_design: dict[str, Variable]) -> dict[str, Variable]:
    """Give what is stored of a simulation: a design's variables but its sizes, and what compares the two."""
    variables = {name: variable for name, variable in of_a_design.items() if name not in ("length", "width")}
    means = [name for name in variables if name.startswith(MEAN)]
    compared = [*means, *(name.removeprefix(MEAN) for name in means), "reconstruction"]
    variables |= {PREDICTED + name: variables[name] for name in compared}
    variables |= {"library_error": variables["pcc"], "solved_share": Variable(), ESTIMATE: Variable(optional=True)}
    return variables | {"leaving": replace(variables["target"], dtype="complex128")}


@dataclass(kw_only=True)
class ScoringTask(StageTask):
    """Joins each design's cores, which the group at `tiles` holds, and gives the `variables` of their light.

    The design stage's own scores are those whose names have this `prefix`.
    """

    optics: Optics
    targets: BoundTargets
    designs: StoredDesigns
    prefix: str
    tiling: Tiling
    tiles: Path
    variables: dict[str, Variable]

    @override
    @torch.no_grad()
    def evaluate(self, case: Values) -> Values:
        copy = case[COPY]
        channels = self.optics.channels[: case.get(CHANNELS_USED)]
        made = torch.tensor(self.designs.made(copy), dtype=torch.float32)
        bench = Bench(self.optics.with_channels(channels), (made.shape[0], made.shape[1]))
        light = JoinedLight(self.optics, made, self.tiling, Group(self.tiles), copy, self.designs.copies[copy].seed)
        solved, by_library = (seen(maps, channels)[0].numpy() for maps in (light.by_maxwell, light.by_library))
        target = self.designs.read(copy, "target")[: len(channels)]
        # A stored picture has no number, and no foci or regions either.
        wanted = wanted_of(self.targets.build(self.optics), case.get("design", 0), bench)
        wanted = replace(wanted, pictures=torch.tensor(target)[None])

        results = wanted.scores(bench, light.by_maxwell) | wanted.glass_scores(bench)
        pairs = zip(solved[:, light.is_solved], by_library[:, light.is_solved], strict=True)
        results |= {
            "target": target,
            "leaving": solved,
            "library_error": np.array([error_share(*pair) for pair in pairs]),
            "solved_share": np.array(light.is_solved.mean()),
            ESTIMATE: np.array(light.estimate),
        }
        for name in self.variables:
            if name.startswith(PREDICTED):
                of_design = name.replace(PREDICTED, "" if name.endswith("reconstruction") else self.prefix)
                results[name] = self.designs.read(copy, of_design)
        return as_variables(results, self.variables)
