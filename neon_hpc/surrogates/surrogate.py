"""A trained ensemble with its calibration, and the file that holds both."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.networks.model_files import model_bytes, opened_model
from neon_hpc.networks.training import prefixed, section
from neon_hpc.surrogates.coarse import Coarse
from neon_hpc.surrogates.labels import Columns, Labels, row_count, rows_of
from neon_hpc.surrogates.model import Learning, Recipe, SurrogateNetwork
from neon_hpc.surrogates.packed_files import folder_of_unpacked_model, packed, unpacked
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.training import build_model
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Template

FLOOR_SHARE = 0.3  # of the median spread, added to every spread: members can agree by chance
# From a problem as plain data, the folder of its files and one case's parameters, to its template.
Rebuild = Callable[[dict[str, Any], Folder, dict[str, Any]], Template[Any]]


@dataclass(frozen=True)
class Prediction:
    """The members' `mean`, and their root mean square distance from it."""

    mean: dict[str, Array]
    spread: dict[str, Array]


@dataclass
class Surrogate:
    """Split conformal calibration: `scores` are each output's held-out errors, in units of spread plus `floors`."""

    model: SurrogateNetwork
    floors: dict[str, float] = field(default_factory=dict)
    scores: dict[str, Array] = field(default_factory=dict)
    calibration_designs: int = 0

    def predict(self, parameters: Columns) -> Prediction:
        outputs, parts = self.model.recipe.outputs, []
        for members in self._scaled(parameters):
            centre = members.mean(0)
            parts.append(torch.stack([centre, (members - centre).square().mean(0)]).cpu())
        centre, variance = torch.cat(parts, 1).numpy()
        spread = {}
        for name, place in outputs.places().items():
            own = variance[:, place].reshape(
                len(variance), *outputs.kinds[name]["shape"], 1 + outputs.kinds[name]["complex"]
            )
            spread[name] = np.sqrt(own.sum(-1, dtype=float)) * outputs.scale[place.start]
        return Prediction(outputs.physical(outputs.decode(centre)), spread)

    def by_member(self, parameters: Columns, *, only_mean: bool = False) -> dict[str, Array]:
        """Over (member, row, …), with the mean as one more member at the end."""
        outputs, members = self.model.recipe.outputs, torch.cat(list(self._scaled(parameters)), 1)
        mean = members.mean(0, keepdim=True)
        return outputs.physical(outputs.decode((mean if only_mean else torch.cat([members, mean])).cpu().numpy()))

    @torch.no_grad()
    def _scaled(self, parameters: Columns) -> Iterator[Tensor]:
        model, count = self.model, row_count(parameters)
        if not count:
            yield torch.zeros(1, 0, model.recipe.outputs.width)
        for first in range(0, count, model.rows_at_once):
            yield model(model.prepared(rows_of(parameters, slice(first, first + model.rows_at_once))))

    def calibrate(self, held_out: Labels, designs: int) -> None:
        predicted, self.calibration_designs = self.predict(held_out.parameters), designs
        for name, spread in predicted.spread.items() if designs else ():
            self.floors[name] = FLOOR_SHARE * float(np.median(spread)) or float(spread.max()) or 1.0
            self.scores[name] = np.sort(
                abs(predicted.mean[name] - held_out.outputs[name]) / (spread + self.floors[name]), None
            )

    def radii(self, predicted: Prediction, level: float) -> dict[str, Array] | None:
        """How far from the mean a share `level` of true values lie. None where too few designs calibrated it.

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
        """`problem_files` gives the path of each file that the problem names. The model's file holds them too."""
        recipe = self.model.recipe
        template = recipe.template if recipe.name != "A" else None
        record = {key: asdict(getattr(recipe, key)) for key in ("learning", "inputs", "outputs")} | {
            "name": recipe.name,
            "without": recipe.without,
            "problem": template and template.described(),
            "example": {name: values.tolist()[0] for name, values in recipe.example.items()},
            "floors": self.floors,
            "calibration_designs": self.calibration_designs,
        }
        scores = {name: torch.tensor(values) for name, values in self.scores.items()}
        tensors = prefixed(self.model.state_dict(), "model.") | prefixed(scores, "scores.")
        tensors |= prefixed(packed(problem_files if template else {}), "files.")
        return model_bytes("surrogate", record, tensors)

    @classmethod
    def load(cls, path: str | Path, rebuild: Rebuild) -> "Surrogate":
        with opened_model("surrogate", path) as (record, tensors):
            if record.get("folder"):
                folder = folder_of_unpacked_model(Path(path), record)
            else:
                folder = unpacked(section(tensors, "files."))
            recipe = Recipe(
                name=record["name"],
                without=tuple(record["without"]),
                learning=Learning(**record["learning"] | {"coarse": Coarse(**record["learning"]["coarse"])}),
                inputs=InputScaling(**record["inputs"]),
                outputs=OutputScaling(**record["outputs"]),
                template=record["problem"] and rebuild(record["problem"], folder, record["example"]),
                example={name: np.array([value]) for name, value in record["example"].items()},
            )
            model = build_model(recipe)
            model.load_state_dict(section(tensors, "model."))
        scores = {name: values.numpy() for name, values in section(tensors, "scores.").items()}
        return cls(model.eval().requires_grad_(False), record["floors"], scores, record["calibration_designs"])


def designs_needed(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)
