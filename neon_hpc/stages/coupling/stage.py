"""Each round of a coupling is two stages: one whose cases are designs with their patches, and one that fits them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.coupling.fitting import steps_for
from neon_hpc.holography.coupling.model import CouplingModel
from neon_hpc.holography.coupling.patches import cost_of_patches, pillar_problem, why_not_solvable
from neon_hpc.identity import identity_of
from neon_hpc.solvers.metasurface.kind import MetasurfaceSolver
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.coupling.settings import CouplingSettings
from neon_hpc.stages.coupling.tasks import FIT_VARIABLES, FitTask, PatchTask, patch_variables
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.designing import Designing
from neon_hpc.stages.holograms.downloads import Download
from neon_hpc.stages.holograms.needs import downloads_for
from neon_hpc.stages.holograms.optics_inputs import COUPLING
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, Layout
from neon_hpc.store.root import Store

_SECONDS_A_STEP = 0.02  # of a fit


class CouplingStage(Stage):
    """A stage with a case for each wavelength, which fits a model to the patches of all rounds so far.

    The last round's has the entry's name.
    """

    settings_class = CouplingSettings
    provides = frozenset({"coupling"})

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        settings = entry.read(CouplingSettings)
        designing = Designing(entry, settings)
        stages: list[Stage] = []
        for number in range(1, settings.rounds + 1):
            stages.append(PatchStage(entry, settings, designing, number, stages[-1].name if stages else None))
            stages.append(cls(entry, settings, designing, [stage.name for stage in stages[::2]]))
        return stages

    def __init__(self, entry: Entry, settings: CouplingSettings, designing: Designing, rounds: list[str]) -> None:
        self._settings = settings
        self._designing = designing
        self._round_keys = [f"patches of round {number + 1}" for number in range(len(rounds))]
        inputs = designing.origins.inputs | {
            key: Input(stage=name) for key, name in zip(self._round_keys, rounds, strict=True)
        }
        name = entry.name if len(rounds) == settings.rounds else f"{entry.name}_fit_{len(rounds)}"
        count = designing.origins.wavelength_count()
        super().__init__(entry, count, inputs=inputs, files=designing.origins.files, name=name)
        self.pool = settings.resources.pool
        self.seconds = _SECONDS_A_STEP * steps_for(len(rounds) * settings.designs * settings.patches)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        optics = self._designing.origins.optics(inputs)
        self.count = len(optics.wavelengths)
        identity = optics.identity() | {key: inputs[key].content_digest() for key in self._round_keys}
        identity |= {"version": self.version, "seed": self._settings.seed}
        cases = Cases.of_grid({"wavelength": np.array(optics.wavelengths, float)})
        attributes = {"sizes": list(optics.fabrication.sizes)}
        return Layout(identity, cases, FIT_VARIABLES, units={"wavelength": "µm"}, attributes=attributes)

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        optics = self._designing.origins.optics(inputs)
        return FitTask(optics=optics, rounds=[inputs[key].path for key in self._round_keys], seed=self._settings.seed)

    @override
    def is_whole(self, file: Path) -> bool:
        try:
            CouplingModel.load(file)
        except InputError:
            return False
        return True


class PatchStage(Stage):
    """A stage with a case for each design of the round with this `number`, made with the model of the `fit` before."""

    settings_class = CouplingSettings

    def __init__(
        self, entry: Entry, settings: CouplingSettings, designing: Designing, number: int, fit: str | None
    ) -> None:
        self._settings = settings
        self._designing = designing
        self._number = number
        inputs = designing.inputs | ({COUPLING: Input(stage=fit)} if fit else {})
        name = f"{entry.name}_patches_{number}"
        with entry.at("designer"):  # its file is the only one that has not been read yet
            super().__init__(
                entry, settings.designs, resources=settings.resources, inputs=inputs, files=designing.files, name=name
            )

    @override
    def downloads(self) -> list[Download]:
        return downloads_for(self._settings)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings = self._settings
        optics = self._designing.checked_optics(inputs, "train")
        if cause := why_not_solvable(optics.library, optics.fabrication, optics.wavelengths):
            raise InputError(f"No coupling can be learned: {cause}.")
        cost = cost_of_patches(optics.library, optics.fabrication, optics.wavelengths * settings.patches)
        self.seconds = None if settings.resources.gpus else cost.seconds
        self.request = replace(self.request, expected_memory=MetasurfaceSolver.process_bytes + cost.bytes)
        identity = self._designing.identity(inputs, optics) | {
            "version": [self.version, MetasurfaceSolver.version],
            "pillars": identity_of([pillar_problem(optics.library, held) for held in optics.wavelengths]),
            "pictures": inputs["targets"].content_digest() if "targets" in inputs else None,
            "round": self._number,
            "patches": settings.patches,
            "scaled_to": settings.scaled_to,
        }
        return Layout(
            identity,
            self._cases(inputs),
            patch_variables(len(optics.wavelengths), settings.patches),
            {"wavelength": np.array(optics.wavelengths, float)},
            units={"wavelength": "µm"},
        )

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        job = self._designing.job(inputs, "train", self._settings.scaled_to)
        return PatchTask(job=job, round=self._number, patches=self._settings.patches)

    def _cases(self, inputs: Mapping[str, Group]) -> Cases:
        """Give each design the next target, and begin again when all have had their turn."""
        pictures = inputs.get("targets")
        count = int((pictures.status() == DONE).sum()) if pictures else self._designing.source.target_count
        designs = np.arange(self._settings.designs)
        targets = (designs + (self._number - 1) * len(designs)) % max(count, 1)
        return Cases(
            {"design": len(designs)}, {"design": Column(("design",), designs), "target": Column(("design",), targets)}
        )
