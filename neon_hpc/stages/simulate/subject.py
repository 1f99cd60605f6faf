"""What both stages of a simulation work out from their entry and from the design stage's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.errors import InputError, suggestion
from neon_hpc.holography.coupling.patches import pillar_problem
from neon_hpc.holography.library import PillarStack
from neon_hpc.holography.optics import Optics
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.solvers.metasurface.tiling import Pair, Tiling
from neon_hpc.stages.base import Input
from neon_hpc.stages.design.stage import DesignStage
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.simulate.designs import FabricatedCopy, StoredDesigns, chosen_designs
from neon_hpc.stages.simulate.settings import SimulateSettings
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group

DESIGN = "design"  # the key of the design stage among the inputs


@dataclass(frozen=True)
class Subject:
    """What is simulated.

    Attributes:
        optics: Those of the designs.
        cases: The designs that are taken.
        copies: Their fabricated copies.
        problems: For each wavelength, a problem that lacks only the pillars' sizes.
        tiling: How each design is cut.
        tiles: Those that are solved.
    """

    optics: Optics
    cases: Cases
    copies: dict[str, FabricatedCopy]
    problems: dict[float, Metasurface]
    tiling: Tiling
    tiles: list[Pair]

    def lights(self, channels_used: int | None = None) -> list[tuple[float, str]]:
        """Give each wavelength and incident axis that the first so many channels need."""
        optics = self.optics.with_channels(self.optics.channels[:channels_used])
        return sorted((held, axis) for held in optics.wavelengths for axis in optics.incident_axes(held))

    def stored_in(self, group: Group) -> StoredDesigns:
        """Give the designs as a worker reads them from their group."""
        return StoredDesigns(group.path, self.optics.fabrication.noise, self.copies)


class Simulation:
    """One entry of the kind `simulate`.

    Attributes:
        settings: Its keys.
        design: The stage that it simulates.
        inputs: That stage, and all that it reads.
    """

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.settings = entry.read(SimulateSettings)
        name = self.settings.design
        designs = [other for other, written in entry.context.stages.items() if written["kind"] == "design"]
        if name not in designs:
            raise InputError(f"There is no design stage '{name}'.{suggestion(name, designs)}", (DESIGN,))
        with entry.other(name).at():
            self.design = DesignStage(entry.other(name))
        self.inputs = self.design.inputs | {DESIGN: Input(stage=name)}

    def subject(self, inputs: Mapping[str, Group]) -> Subject:
        """Work out what is to be solved, or refuse what cannot be."""
        settings = self.settings
        optics = self.design.designing.origins.optics(inputs)
        if optics.library.shape not in ("rectangle", "ellipse"):
            cause = (
                f"Rectangles and ellipses can be simulated, and these pillars are of the kind {optics.library.shape}."
            )
            raise InputError(cause, (DESIGN,))
        cases, copies = chosen_designs(
            inputs[DESIGN], settings.count, self.design.settings.seed, optics.fabrication.noise
        )
        problems = {wavelength: self._problem(wavelength, optics) for wavelength in sorted(optics.wavelengths)}
        rows, columns = inputs[DESIGN].variables["length"].shape
        tiling = Tiling((columns, rows), settings.tile, settings.overlap)
        return Subject(optics, cases, copies, problems, tiling, self._tiles(tiling, optics.library.period))

    def _problem(self, wavelength: float, optics: Optics) -> Metasurface:
        library = optics.library
        stack = library.stack_at(wavelength)
        if pillars := self.settings.pillars:
            media = (pillars.material, pillars.below, pillars.above)
            stack = PillarStack(pillars.height, *(complex(permittivity(medium, wavelength)) ** 0.5 for medium in media))
        if not stack:
            raise InputError(
                f"Nothing says what the pillars of '{self.settings.design}' are made of. "
                "Add 'pillars: {height: …, material: …, below: …}'."
            )
        designed_for = wavelength / library.wavelength_above(wavelength)
        if not np.isclose(stack.above.real, designed_for, rtol=1e-3):
            raise InputError(
                f"The designs are for an index of {designed_for:.4g} above the pillars, and this has "
                f"{stack.above.real:.4g}.",
                ("pillars",),
            )
        return replace(pillar_problem(library, wavelength, stack), tolerance=self.settings.tolerance)

    def _tiles(self, tiling: Tiling, period: float) -> list[Pair]:
        """Choose the tiles. A larger sample holds a smaller one, so that none is solved twice."""
        region = self.settings.region
        low, high = np.array([span or (-np.inf, np.inf) for span in (region.x, region.y)]).T / period
        tiles = []
        for along_x, along_y in np.ndindex(tiling.counts):
            first, last = tiling.core_of((along_x, along_y)).clip(0, np.array(tiling.cells)[:, None]).T
            if ((first < last) & (first < high) & (last > low)).all():
                tiles.append((along_x, along_y))
        if not tiles:
            width, height = np.multiply(tiling.cells, period)
            raise InputError(f"The region misses the design, which is {width:g} × {height:g} µm.", ("region",))
        order = np.random.default_rng(0).permutation(len(tiles))
        return [tiles[place] for place in sorted(order[: self.settings.sample])]
