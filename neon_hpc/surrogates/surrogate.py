"""A trained ensemble with its calibration, and the file that holds both.

Intervals are split conformal. On designs that the model has not learned from, each output's errors become the scores

    |mean − label| / (spread + floor).

With n such designs, the interval of level p at a new point is the mean ± q (spread + floor), where q is the scores'
quantile at p (1 + 1/n). It holds on average over points like the calibration ones, and not out of distribution. See
Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free predictive inference for regression", Journal of the
American Statistical Association 113, 1094 (2018).
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.networks.model_files import ModelRecord, model_bytes
from neon_hpc.networks.training import prefixed, section
from neon_hpc.surrogates.coarse import Coarse, SolverTemplate
from neon_hpc.surrogates.labels import Columns, Labels, row_count, rows_of
from neon_hpc.surrogates.model import Learning, Recipe, SurrogateNetwork
from neon_hpc.surrogates.packed_files import folder_with_files, packed, unpacked
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.training import build_model
from neon_hpc.text.files import Folder

FILE_KIND = "surrogate"
FLOOR_SHARE = 0.3  # of the median spread, added to every spread: members can agree by chance


@dataclass(frozen=True)
class Prediction:
    """For each output, the members' `mean` and their root mean square distance from it, both over (row, …)."""

    mean: dict[str, Array]
    spread: dict[str, Array]


@dataclass
class Surrogate:
    """A trained model that predicts outputs in their own units and, once calibrated, says how far off they may be.

    Attributes:
        model: The trained ensemble.
        floors: What is added to each output's spread.
        scores: Each output's sorted errors on the calibration designs, in units of its spread plus its floor.
        calibration_designs: The number of those designs.
    """

    model: SurrogateNetwork
    floors: dict[str, float] = field(default_factory=dict)
    scores: dict[str, Array] = field(default_factory=dict)
    calibration_designs: int = 0

    def predict(self, parameters: Columns) -> Prediction:
        """Predict every output for rows of parameters. Shares of power are kept within their bounds."""
        parts = []
        for members in self._scaled_outputs(parameters):
            centre = members.mean(0)
            parts.append(torch.stack([centre, (members - centre).square().mean(0)]).cpu())
        means, variances = torch.cat(parts, 1).numpy()
        outputs = self.model.recipe.outputs
        spread = {}
        for name, place in outputs.places().items():
            kind = outputs.kinds[name]
            by_real_part = variances[:, place].reshape(len(variances), *kind["shape"], 2 if kind["complex"] else 1)
            spread[name] = np.sqrt(by_real_part.sum(-1, dtype=float)) * outputs.scale[place.start]
        return Prediction(outputs.physical(outputs.decode(means)), spread)

    def by_member(self, parameters: Columns, *, only_mean: bool = False) -> dict[str, Array]:
        """Predict every output over (member, row, …), with the mean as one more member at the end or the only one."""
        members = torch.cat(list(self._scaled_outputs(parameters)), 1)
        mean = members.mean(0, keepdim=True)
        vectors = mean if only_mean else torch.cat([members, mean])
        outputs = self.model.recipe.outputs
        return outputs.physical(outputs.decode(vectors.cpu().numpy()))

    @torch.no_grad()
    def _scaled_outputs(self, parameters: Columns) -> Iterator[Tensor]:
        model = self.model
        count = row_count(parameters)
        if not count:
            yield torch.zeros(1, 0, model.recipe.outputs.width)
        for first in range(0, count, model.rows_at_once):
            yield model(model.prepared(rows_of(parameters, slice(first, first + model.rows_at_once))))

    def calibrate(self, held_out: Labels, designs: int) -> None:
        """Measure the scores on labels that the model has not learned from, which belong to so many designs."""
        self.calibration_designs = designs
        if not designs:
            return
        predicted = self.predict(held_out.parameters)
        for name, spread in predicted.spread.items():
            # The members may agree exactly on most rows, or on all.
            self.floors[name] = FLOOR_SHARE * float(np.median(spread)) or float(spread.max()) or 1.0
            errors = abs(predicted.mean[name] - held_out.outputs[name])
            self.scores[name] = np.sort(errors / (spread + self.floors[name]), axis=None)

    def radii(self, predicted: Prediction, level: float) -> dict[str, Array] | None:
        """Give how far from the mean a share `level` of true values lie, or None if too few designs calibrated it.

        A design's rows are not independent, so the allowance for a finite sample counts designs.
        """
        if self.calibration_designs < designs_needed(level):
            return None
        share = min(level * (1 + 1 / self.calibration_designs), 1)
        return {
            name: np.quantile(self.scores[name], share, method="inverted_cdf") * (spread + self.floors[name])
            for name, spread in predicted.spread.items()
        }

    def to_bytes(self, problem_files: Mapping[str, str]) -> bytes:
        """Give the content of the model's file, which can be taken anywhere.

        All models but A keep their problem in it, and the files that the problem names, whose paths `problem_files`
        gives.
        """
        recipe = self.model.recipe
        template = recipe.template if recipe.name != "A" else None
        record = {
            "learning": asdict(recipe.learning),
            "inputs": asdict(recipe.inputs),
            "outputs": asdict(recipe.outputs),
            "name": recipe.name,
            "without": recipe.without,
            "problem": template.described() if template else None,
            "example": {name: values.tolist()[0] for name, values in recipe.example.items()},
            "floors": self.floors,
            "calibration_designs": self.calibration_designs,
        }
        scores = {name: torch.tensor(values) for name, values in self.scores.items()}
        tensors = prefixed(self.model.state_dict(), "model.") | prefixed(scores, "scores.")
        if template:
            tensors |= prefixed(packed(problem_files), "files.")
        return model_bytes(FILE_KIND, record, tensors)

    @classmethod
    def from_file(cls, record: ModelRecord, tensors: dict[str, Tensor], template: SolverTemplate | None) -> "Surrogate":
        """Make the surrogate of an opened model file, on the CPU.

        Args:
            record: The file's header, as `to_bytes` wrote it.
            tensors: The file's tensors.
            template: The template of the record's 'problem', with its files in `problem_folder`, if it has one.
        """
        learning = record["learning"]
        recipe = Recipe(
            name=record["name"],
            without=tuple(record["without"]),
            learning=Learning(**learning | {"coarse": Coarse(**learning["coarse"])}),
            inputs=InputScaling(**record["inputs"]),
            outputs=OutputScaling(**record["outputs"]),
            template=template,
            example={name: np.array([value]) for name, value in record["example"].items()},
        )
        model = build_model(recipe)
        model.load_state_dict(section(tensors, "model."))
        scores = {name: values.numpy() for name, values in section(tensors, "scores.").items()}
        return cls(model.eval().requires_grad_(False), record["floors"], scores, record["calibration_designs"])


def problem_folder(path: Path, record: ModelRecord, tensors: dict[str, Tensor]) -> Folder:
    """Give the folder in which the problem of the opened model file at `path` finds the files that it names."""
    if record.get("folder"):  # as release 0.1.0 wrote it
        return folder_with_files(path, record["folder"], record["files"])
    return unpacked(section(tensors, "files."))


def designs_needed(level: float) -> int:
    """Give the fewest calibration designs n for an interval, which are those with level × (1 + 1/n) ≤ 1."""
    rounding = 1e-9
    return math.ceil(level / (1 - level) - rounding)
