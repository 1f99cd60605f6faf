"""A simulation is two stages: one whose cases are tiles, and one that joins and scores each design's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from typing_extensions import override

from neon_hpc.errors import InputError
from neon_hpc.holography.scoring_terms import LIBRARY
from neon_hpc.identity import identity_of
from neon_hpc.problems.metasurface import NARROWEST_GAP
from neon_hpc.solvers.base import Cost
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.kind import MetasurfaceSolver
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.tiling import SAMPLES
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.design.mask_files import CHANNELS_USED
from neon_hpc.stages.design.variables import COORDINATE_UNITS, channel_labels, design_axes, design_variables
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.simulate.scoring import ScoringTask, with_comparisons
from neon_hpc.stages.simulate.settings import SimulateSettings
from neon_hpc.stages.simulate.subject import DESIGN, Simulation, Subject
from neon_hpc.stages.simulate.tiles import CORE, TileTask
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable, digest_of
from neon_hpc.store.root import Store

TILES = "tiles"  # the key of the tiles' stage among the inputs, and the end of its name
_BYTES_TO_JOIN_A_PILLAR = 500
_NOISE_ON_LARGE_PILLARS = 2  # standard deviations, which set a tile's narrowest gaps


class SimulateStage(Stage):
    """A stage with a case for each design, which joins its tiles and scores their light."""

    settings_class = SimulateSettings
    seconds = 2.0

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        simulation = Simulation(entry)
        tiles = TileStage(simulation)
        return [tiles, cls(simulation, tiles.name)]

    def __init__(self, simulation: Simulation, tiles: str) -> None:
        self._simulation = simulation
        inputs = simulation.inputs | {TILES: Input(stage=tiles)}
        super().__init__(simulation.entry, simulation.design.count, inputs=inputs, files=simulation.design.files)
        self.pool = simulation.settings.resources.pool

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        subject = self._simulation.subject(inputs)
        self.count = len(subject.cases)
        joining = _BYTES_TO_JOIN_A_PILLAR * np.prod(subject.tiling.cells) * len(subject.lights())
        self.request = replace(self.request, expected_memory=MetasurfaceSolver.process_bytes + float(joining))
        designing = self._simulation.design.designing
        axes = design_axes(subject.optics, subject.tiling.cells, tolerance=False)
        identity = {
            "version": self.version,
            "designs": inputs[DESIGN].family,
            "tiles": [inputs[TILES].family, digest_of(subject.tiles)],
        }
        return Layout(
            identity,
            subject.cases,
            variables=with_comparisons(design_variables(designing.source, axes, [""], tolerance=False)),
            coordinates=axes,
            units=COORDINATE_UNITS,
            labels=channel_labels(subject.optics.channels),
        )

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        subject = self._simulation.subject(inputs)
        return ScoringTask(
            optics=subject.optics,
            targets=self._simulation.design.designing.targets(inputs, subject.optics, "test"),
            designs=subject.stored_in(inputs[DESIGN]),
            prefix="" if "psnr" in inputs[DESIGN].variables else LIBRARY,
            tiling=subject.tiling,
            tiles=inputs[TILES].path,
            variables=dict(layout.variables),
        )


class TileStage(Stage):
    """A stage with a case for each design, light and tile, which stores the field over the tile's core."""

    settings_class = SimulateSettings

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        entry, design = simulation.entry, simulation.design
        resources = simulation.settings.resources
        name = f"{entry.name}_{TILES}"
        super().__init__(
            entry, design.count, resources=resources, inputs=simulation.inputs, files=design.files, name=name
        )

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        subject = self._simulation.subject(inputs)
        cases = _tile_cases(subject)
        self.count = len(cases)
        cost = _cost_of_a_tile(subject)
        self.seconds = None if self._simulation.settings.resources.gpus else cost.seconds
        self.request = replace(self.request, expected_memory=MetasurfaceSolver.process_bytes + cost.bytes)
        identity = {
            "version": [self.version, MetasurfaceSolver.version],
            "pillars": identity_of(list(subject.problems.values())),
            "tolerance": self._simulation.settings.tolerance,
            "tiling": [subject.tiling.cells, subject.tiling.core, subject.tiling.overlap],
        }
        core = Variable(
            "complex128", ("component", "core_x", "core_y"), (2, *(SAMPLES * side for side in subject.tiling.core))
        )
        variables = {CORE: core, ESTIMATE: Variable(optional=True)}
        return Layout(identity, cases, variables, {"component": np.array(["Ex", "Ey"])}, units={"wavelength": "µm"})

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        subject = self._simulation.subject(inputs)
        return TileTask(subject.stored_in(inputs[DESIGN]), subject.tiling, subject.problems)


def _tile_cases(subject: Subject) -> Cases:
    """Give a grid of the tiles, and of a list that holds each design once for each light that it needs."""
    designs = map(subject.cases.one, range(len(subject.cases)))
    lights = [
        design | {"wavelength": wavelength, "incident": incident}
        for design in designs
        for wavelength, incident in subject.lights(design.get(CHANNELS_USED))
    ]
    columns = {name: Column(("light",), np.array([light[name] for light in lights])) for name in lights[0]}
    along_x, along_y = np.array(subject.tiles).T
    columns |= {"tile_x": Column(("tile",), along_x), "tile_y": Column(("tile",), along_y)}
    return Cases({"light": len(lights), "tile": len(subject.tiles)}, columns)


def _cost_of_a_tile(subject: Subject) -> Cost:
    """Estimate from the middle tile, with gaps as narrow as the largest pillars and their noise leave."""
    tiling, fabrication = subject.tiling, subject.optics.fabrication
    largest = fabrication.sizes[1] + _NOISE_ON_LARGE_PILLARS * fabrication.noise
    if largest > (1 - NARROWEST_GAP) * subject.optics.library.period:
        raise InputError(
            f"With their noise, pillars of {fabrication.sizes[1]:g} µm nearly touch, and cannot be simulated."
        )
    sizes = np.broadcast_to(largest, (2, *tiling.cells))
    costs = []
    for problem in subject.problems.values():
        scene = tiling.scene_of(subject.tiles[len(subject.tiles) // 2], sizes, problem)
        costs.append(PillarResolution.first(scene, problem.tolerance).cost(scene, polarisations=1))
    return Cost(float(np.mean([cost.seconds for cost in costs])), max(cost.bytes for cost in costs))
