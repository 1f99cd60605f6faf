"""One design's tiles, joined and scored as the design itself was."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.holography import scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.coupling import error_share
from neon_hpc.holography.lenses import Foci, focus_scores_of
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import region_scores_of
from neon_hpc.holography.targets import PolarisedTargets
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.tiling import Tiling
from neon_hpc.stages.design.mask_files import CHANNELS_USED
from neon_hpc.stages.design.task import as_variables
from neon_hpc.stages.design.variables import MEAN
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
    """Joins each design's cores, which the group at `tiles` holds, and gives the `variables` of their light."""

    optics: Optics
    targets: BoundTargets
    designs: StoredDesigns
    tiling: Tiling
    tiles: Path
    variables: dict[str, Variable]

    @override
    @torch.no_grad()
    def evaluate(self, case: Values) -> Values:
        copy = case[COPY]
        channels = self.optics.channels[: case.get(CHANNELS_USED)]
        made = torch.tensor(self.designs.made(copy), dtype=torch.float32)
        bench = Bench(Optics(self.optics.library, channels, self.optics.fabrication), (made.shape[0], made.shape[1]))
        light = JoinedLight(self.optics, made, self.tiling, Group(self.tiles), copy, self.designs.copies[copy].seed)
        solved = np.array([light.by_maxwell(channel) for channel in channels])
        by_library = np.array([light.by_library(channel) for channel in channels])
        leaving = torch.tensor(solved)
        target = self.designs.read(copy, "target")[: len(channels)]

        scored = scores.scores_of(
            bench, bench.carried(leaving[None]), leaving.mean((1, 2))[None], torch.tensor(target)[None]
        )
        results = {name: values[0].numpy() for name, values in scored.items()}
        results |= self._scores_of_target(case, bench, leaving, light)
        pairs = zip(solved[:, light.is_solved], by_library[:, light.is_solved], strict=True)
        results |= {
            "target": target,
            "leaving": solved,
            "library_error": np.array([error_share(*pair) for pair in pairs]),
            "solved_share": np.array(light.is_solved.mean()),
            ESTIMATE: np.array(light.estimate),
        }
        predicted = [name for name in self.variables if name.startswith(PREDICTED)]
        results |= {name: self.designs.read(copy, name.removeprefix(PREDICTED)) for name in predicted}
        return as_variables(results, self.variables)

    def _scores_of_target(self, case: Values, bench: Bench, leaving: Tensor, light: JoinedLight) -> dict[str, Array]:
        """Give the further scores of a lens, or of a polarised picture."""
        targets = self.targets.build(self.optics)
        if isinstance(targets, Foci):
            return focus_scores_of(bench, leaving.movedim(0, -1), targets.spots)
        if not isinstance(targets, PolarisedTargets):
            return {}
        channels = bench.optics.channels
        along_x, along_y = (
            bench.carried(torch.tensor(np.array([[light.by_maxwell(channel, analyser) for channel in channels]])))[0]
            for analyser in ("H", "V")
        )
        vectors = {number: [along_x[number], along_y[number]] for number, *_ in bench.optics.planes}
        return region_scores_of(bench, vectors, targets.regions(case["design"], bench.shape, bench.device))
