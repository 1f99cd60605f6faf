"""One tile of a design, as a worker solves it."""

from dataclasses import dataclass

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.errors import GeometryError
from neon_hpc.problems.cell_outputs import AXES
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.scene import from_picture
from neon_hpc.solvers.metasurface.stitching import core_field
from neon_hpc.solvers.metasurface.tiling import Tiling
from neon_hpc.stages.simulate.designs import COPY, StoredDesigns
from neon_hpc.stages.task import StageTask

CORE = "core"


@dataclass
class TileTask(StageTask):
    """Solves tiles of the `designs`, with the materials of the `problems`, which go by wavelength."""

    designs: StoredDesigns
    tiling: Tiling
    problems: dict[float, Metasurface]

    @override
    def prepare(self, on: Compute) -> None:
        self._device = torch.device(on.device)

    @override
    def evaluate(self, case: Values) -> Values:
        problem = self.problems[case["wavelength"]]
        sizes = from_picture(np.moveaxis(self.designs.made(case[COPY]), -1, 0))
        try:
            scene = self.tiling.scene_of((case["tile_x"], case["tile_y"]), sizes, problem)
        except GeometryError as error:
            raise GeometryError(f"{error} Rows and columns are those of this tile, with its overlap.") from None
        incident = AXES.index(case["incident"])
        core, estimate = core_field(scene, self.tiling, incident, problem.tolerance, self._device)
        return {CORE: core, ESTIMATE: estimate}
