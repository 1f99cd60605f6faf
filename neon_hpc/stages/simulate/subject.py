"""What both stages of a simulation work out from their entry and from the design stage's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.errors import InputError, suggestion
from neon_hpc.holography.channels import NO_LIGHT, jones_vector
from neon_hpc.holography.optics import Optics
from neon_hpc.problems.cell_outputs import AXES
from neon_hpc.problems.materials import Material, permittivity
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.problems.pillars import Pillars
from neon_hpc.solvers.metasurface.tiling import Pair, Tiling
from neon_hpc.stages.base import Input
from neon_hpc.stages.design.stage import TRAINED_ON, DesignStage
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.libraries import pillar_at
from neon_hpc.stages.problem_files import files_of_other_store
from neon_hpc.stages.simulate.designs import FabricatedCopy, StoredDesigns, chosen_designs
from neon_hpc.stages.simulate.settings import PillarMaterials, SimulateSettings
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group

DESIGN = "design"  # the key of the design stage among the inputs
BUNDLED_PILLARS = PillarMaterials(height=0.6, material="TiO2", below="SiO2")  # as in hologram-colour.yaml
_MEDIA = ("material", "below", "above")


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
        return sorted(
            {
                (channel.wavelength, axis)
                for channel in self.optics.channels[:channels_used]
                for axis, amplitude in zip(AXES, jones_vector(channel.input), strict=True)
                if abs(amplitude) > NO_LIGHT
            }
        )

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
        self._library_key = next((key for key in ("library", TRAINED_ON) if key in self.inputs), None)
        if not (self.settings.pillars or self._library_key or self.design.is_by_bundled_designer):
            raise InputError(
                f"'{name}' names no library, and its designer does not say what the pillars are made of. "
                "Add 'pillars: {height: …, material: …, below: …}'."
            )

    def subject(self, inputs: Mapping[str, Group]) -> Subject:
        """Work out what is to be solved, or refuse what cannot be."""
        settings = self.settings
        optics = self.design.optics(inputs)
        if optics.library.shape not in ("rectangle", "ellipse"):
            cause = (
                f"Rectangles and ellipses can be simulated, and these pillars are of the kind {optics.library.shape}."
            )
            raise InputError(cause, (DESIGN,))
        cases, copies = chosen_designs(inputs[DESIGN], settings.count, self.design.seed, optics.fabrication.noise)
        wavelengths = sorted({channel.wavelength for channel in optics.channels})
        problems = {wavelength: self._problem(wavelength, optics, inputs) for wavelength in wavelengths}
        rows, columns = inputs[DESIGN].variables["length"].shape
        tiling = Tiling((columns, rows), settings.tile, settings.overlap)
        return Subject(optics, cases, copies, problems, tiling, self._tiles(tiling, optics.library.period))

    def _problem(self, wavelength: float, optics: Optics, inputs: Mapping[str, Group]) -> Metasurface:
        """Give the materials as numbers, so that neither their spelling nor their files count."""
        pillars = self.settings.pillars or self._pillars_of_library(wavelength, inputs)
        media = {key: Material(epsilon=permittivity(getattr(pillars, key), wavelength)) for key in _MEDIA}
        problem = Metasurface(
            wavelength=wavelength,
            period=optics.library.period,
            height=pillars.height,
            pillars=Pillars(kind="rectangle" if optics.library.shape == "rectangle" else "ellipse"),
            tolerance=self.settings.tolerance,
            material=media["material"],
            below=media["below"],
            above=media["above"],
        )
        index = np.sqrt(permittivity(problem.above, wavelength)).real
        designed_for = wavelength / optics.library.wavelength_above(wavelength)
        if not np.isclose(index, designed_for, rtol=1e-3):
            cause = f"The designs are for an index of {designed_for:.4g} above the pillars, and this has {index:.4g}."
            raise InputError(cause, ("pillars",))
        return problem

    def _pillars_of_library(self, wavelength: float, inputs: Mapping[str, Group]) -> PillarMaterials:
        if self._library_key is None:
            return BUNDLED_PILLARS
        library, folder = inputs[self._library_key], self.entry.folder
        if self.inputs[self._library_key].store:
            folder = replace(folder, copies=files_of_other_store(library, folder))
        problem = pillar_at(library, folder, wavelength)
        media = {key: problem.get(key, "vacuum") for key in _MEDIA}
        media |= {key: Material(**value) for key, value in media.items() if isinstance(value, dict)}
        return PillarMaterials(height=problem["height"], **media)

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
