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
from neon_hpc.holography.channels import Channel, Polarisation, jones_vector
from neon_hpc.holography.coupling import error_share, extended
from neon_hpc.holography.lenses import Foci, focus_scores_of
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.polarimetry import region_scores_of
from neon_hpc.holography.targets import PolarisedTargets
from neon_hpc.problems.cell_outputs import AXES
from neon_hpc.solvers.estimates import ESTIMATE
from neon_hpc.solvers.metasurface.stitching import Stitcher
from neon_hpc.solvers.metasurface.tiling import Tiling
from neon_hpc.stages.design.mask_files import CHANNELS_USED
from neon_hpc.stages.design.task import as_variables
from neon_hpc.stages.design.variables import MEAN
from neon_hpc.stages.holograms.setup import BoundTargets
from neon_hpc.stages.simulate.designs import COPY, StoredDesigns
from neon_hpc.stages.simulate.tiles import CORE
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


class _JoinedLight:
    """The light that leaves each pillar of one fabricated copy, by Maxwell's equations and by the library.

    Attributes:
        is_solved: Whether each pillar lies in a solved core, over (y, x).
        estimate: The largest `error_estimate` of those cores.
    """

    def __init__(self, optics: Optics, made: Tensor, tiling: Tiling, tiles: Group, copy: str, seed: int) -> None:
        parameters = tiles.cases.take(np.arange(tiles.count))
        is_of_copy = parameters[COPY] == copy
        self.estimate = float(tiles.arrays[ESTIMATE].read(np.flatnonzero(is_of_copy)).max())
        places = list(zip(parameters["tile_x"].tolist(), parameters["tile_y"].tolist(), strict=True))
        is_solved = np.zeros(tiling.cells, bool)
        for place in set(places):
            is_solved[tuple(slice(*span) for span in tiling.core_of(place).clip(min=0))] = True
        self.is_solved = _as_picture(is_solved)

        random = np.random.default_rng(seed)
        self._elements: dict[tuple[float, int, int], Array] = {}  # by wavelength, leaving axis and incident axis
        for wavelength, incident in sorted(
            {*zip(parameters["wavelength"].tolist(), parameters["incident"].tolist(), strict=True)}
        ):
            is_of_light = is_of_copy & (parameters["wavelength"] == wavelength) & (parameters["incident"] == incident)
            numbers = np.flatnonzero(is_of_light)
            cores = tiles.arrays[CORE].read(numbers)
            stitcher = Stitcher(tiling, optics.library.period / optics.library.wavelength_above(wavelength))
            direct = _library_element(optics, made, wavelength, f"j{incident}{incident}")[::-1].T
            for leaving, axis in enumerate(AXES):
                by_library = direct * (axis == incident)
                solved = stitcher.joined(
                    {places[number]: core[leaving] for number, core in zip(numbers, cores, strict=True)}, by_library
                )
                predicted = stitcher.joined({}, by_library)
                both = np.array([extended(solved, predicted, is_solved, random), predicted], np.complex64)
                self._elements[wavelength, leaving, AXES.index(incident)] = _as_picture(both)

    def of(self, channel: Channel, analyser: Polarisation | None = None) -> Array:
        """Give a channel's light behind its own analyser or another, over (Maxwell or library, y, x)."""
        weights = np.outer(np.conj(jones_vector(analyser or channel.output)), jones_vector(channel.input))
        parts = [
            weights[leaving, incident] * light
            for (wavelength, leaving, incident), light in self._elements.items()
            if wavelength == channel.wavelength
        ]
        return np.sum(parts, axis=0, dtype=np.complex64)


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
        light = _JoinedLight(self.optics, made, self.tiling, Group(self.tiles), copy, self.designs.copies[copy].seed)
        solved, by_library = np.stack([light.of(channel) for channel in channels], axis=1)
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

    def _scores_of_target(self, case: Values, bench: Bench, leaving: Tensor, light: _JoinedLight) -> dict[str, Array]:
        """Give the further scores of a lens, or of a polarised picture."""
        targets = self.targets.build(self.optics)
        if isinstance(targets, Foci):
            return focus_scores_of(bench, leaving.movedim(0, -1), targets.spots)
        if not isinstance(targets, PolarisedTargets):
            return {}
        channels = bench.optics.channels
        along_x, along_y = (
            bench.carried(torch.tensor(np.array([[light.of(channel, analyser)[0] for channel in channels]])))[0]
            for analyser in ("H", "V")
        )
        vectors = {number: [along_x[number], along_y[number]] for number, *_ in bench.optics.planes}
        return region_scores_of(bench, vectors, targets.regions(case["design"], bench.shape, bench.device))


def _as_picture(values: Array) -> Array:
    """Turn [..., x, y] from the lower left into (..., y, x) with the first row on top."""
    return values.swapaxes(-1, -2)[..., ::-1, :]


def _library_element(optics: Optics, made: Tensor, wavelength: float, element: str) -> Array:
    """Look up one Jones element of each pillar. One that the library lacks is behind no channel's analyser."""
    library = optics.library
    if element not in library.jones:
        return np.zeros(made.shape[:2], np.complex64)
    lookup = library.table(library.resampled(library.element(wavelength, element))[None], "cpu")
    return np.asarray(torch.complex(*lookup(made).unbind(-1)).numpy())
