"""A round's two kinds of case, as a worker computes them: the patches of one design, and the fit at one wavelength."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.errors import SolveError
from neon_hpc.holography.coupling.fitting import Fit, fit
from neon_hpc.holography.coupling.patches import LONGEST_SIDE, SHAPES, Patch, PatchSolver, cut
from neon_hpc.holography.optics import Optics
from neon_hpc.stages.coupling.settings import HELD_OUT_EVERY
from neon_hpc.stages.holograms.design_job import DesigningTask, case_seed
from neon_hpc.stages.holograms.optics_inputs import COUPLING_FILE
from neon_hpc.stages.task import StageTask
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Variable

FIT_VARIABLES = dict.fromkeys((*Fit._fields[1:], "patches"), Variable()) | {
    COUPLING_FILE: Variable("str", is_file=True)
}


def patch_variables(wavelengths: int, patches: int) -> dict[str, Variable]:
    """Give what is stored of a design's patches. A smaller patch, or one that did not settle, is filled with NaN."""
    sides = (LONGEST_SIDE, LONGEST_SIDE)
    return {
        "sizes": Variable(
            "float64", ("wavelength", "patch", "row", "column", "side"), (wavelengths, patches, *sides, 2), "µm"
        ),
        "light": Variable(
            "complex128", ("wavelength", "patch", "leaving", "row", "column"), (wavelengths, patches, 2, *sides)
        ),
    }


@dataclass(kw_only=True)
class PatchTask(DesigningTask):
    """Designs a case's target in the round with this number, and solves so many `patches` of a fabricated copy."""

    round: int
    patches: int

    @override
    @torch.no_grad()
    def evaluate(self, case: Values) -> Values:
        optics = self.job.optics
        seed = case_seed(self.job.seed, case | {"round": self.round})
        _, designed, _ = self.designed(case["target"], len(optics.channels), seed)
        cuts = list(self._cuts(designed[0].cpu().numpy(), case["design"], np.random.default_rng(seed)))
        variables = patch_variables(len(optics.wavelengths), self.patches)
        sizes, light = (variable.blank_rows(1)[0] for variable in variables.values())
        for place, wavelength in enumerate(optics.wavelengths):
            solver = PatchSolver.of(optics.library, optics.fabrication, wavelength)
            axes = optics.incident_axes(wavelength)
            for number, made in enumerate(cuts):
                with suppress(SolveError):  # one that sits on a sharp resonance would teach nothing
                    patch = solver.solved(made, axes[(case["design"] + number) % len(axes)], self._device)
                    rows, columns, _ = patch.sizes.shape
                    sizes[place, number, :rows, :columns] = patch.sizes.numpy()
                    light[place, number, :, :rows, :columns] = patch.light.numpy()
        return {"sizes": sizes, "light": light}

    def _cuts(self, designed: Array, design: int, random: np.random.Generator) -> Iterator[Array]:
        """Give the patches with their noise. The last is random, so that the model knows what descent may try."""
        fabrication = self.job.optics.fabrication
        for number in range(self.patches):
            sizes = cut(designed, SHAPES[(design + number) % len(SHAPES)], random)
            if 0 < number == self.patches - 1 and design % HELD_OUT_EVERY:
                sizes = random.uniform(*fabrication.sizes, sizes.shape)
            yield sizes + fabrication.noise * random.standard_normal(sizes.shape)


@dataclass(kw_only=True)
class FitTask(StageTask):
    """Fits a case's wavelength to the patches of the groups at `rounds`.

    The first round's designs were made without the model, so they are held out only while there are no others.
    """

    optics: Optics
    rounds: list[Path]
    seed: int

    @override
    def prepare(self, on: Compute) -> None:
        self._folder = tempfile.TemporaryDirectory()

    @override
    def evaluate(self, case: Values) -> Values:
        wavelength = min(self.optics.wavelengths, key=lambda held: abs(held - case["wavelength"]))
        patches: list[Patch] = []
        held_out: list[Patch] = []
        for number, path in enumerate(self.rounds):
            for design, patch in _stored_patches(Group(path), self.optics.wavelengths.index(wavelength)):
                is_held_out = design % HELD_OUT_EVERY == 0 and (number > 0 or len(self.rounds) == 1)
                (held_out if is_held_out else patches).append(patch)
        if not (patches and held_out):
            raise SolveError(f"Too few patches have settled at {wavelength:g} µm. Ask for more designs or patches.")
        library = self.optics.library.along_x(wavelength)
        model, *errors = fit(library, self.optics.fabrication.sizes, patches, held_out, self.seed)
        file = Path(self._folder.name, "coupling.safetensors")
        file.write_bytes(model.to_bytes())
        return dict(zip(FIT_VARIABLES, [*errors, float(len(patches)), file], strict=True))


def _stored_patches(group: Group, place: int) -> Iterator[tuple[int, Patch]]:
    """Give each design's number with each of its patches that has settled, at the wavelength in this place."""
    for design in range(group.count):
        stored = (group.arrays[name].read(np.array([design]))[0, place] for name in ("sizes", "light"))
        for sizes, light in zip(*stored, strict=True):
            rows, columns = (int(np.isfinite(line).sum()) for line in (sizes[:, 0, 0], sizes[0, :, 0]))
            if rows:
                yield (
                    design,
                    Patch(
                        torch.tensor(sizes[:rows, :columns], dtype=torch.float32),
                        torch.tensor(light[:, :rows, :columns], dtype=torch.complex64),
                    ),
                )
