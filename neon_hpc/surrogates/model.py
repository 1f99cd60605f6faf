"""What all models share, and the plainest of them: the study's model A."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_whole
from neon_hpc.surrogates.coarse import Coarse
from neon_hpc.surrogates.ensemble import Ensemble
from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.text.template import Template

ModelName = Literal["A", "B", "C", "field", "corrected"]
Rows = dict[str, Any]  # tensors or arrays, with one row for each case


@dataclass(frozen=True, kw_only=True)
class Learning:
    """`batch` counts over all workers. `solver_steps` of a corrected model go through its coarse solver."""

    members: int = 5
    width: int = 64
    layers: int = 3
    steps: int = 2000
    solver_steps: int = 300
    batch: int = 128
    rate: float = 0.01
    coarse: Coarse = Coarse()

    def __post_init__(self) -> None:
        for key, most in (("members", 256), ("width", 4096), ("layers", 16), ("steps", 10**9), ("batch", 10**6)):
            check_whole(self, key, 1, most)
        check_whole(self, "solver_steps", 0, 10**9)
        check_positive(self, "rate")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that makes a model but its weights. `without` names loss terms that are left out."""

    name: ModelName
    without: tuple[str, ...] = ()
    learning: Learning = Learning()
    inputs: InputScaling
    outputs: OutputScaling
    template: Template[Any] | None
    example: Columns  # one row of parameters


class SurrogateNetwork(nn.Module):
    """Called with prepared rows, it gives scaled outputs over (member, row, output)."""

    terms: tuple[str, ...] = ()
    rows_at_once = 1024  # which keeps the hidden layers in the cache

    def __init__(self, recipe: Recipe, more_inputs: int = 0, more_outputs: int = 0, start: float = 0.3) -> None:
        super().__init__()
        self.recipe, learning = recipe, recipe.learning
        widths = [
            recipe.inputs.width + more_inputs,
            *[learning.width] * learning.layers,
            recipe.outputs.width + more_outputs,
        ]
        self.network = Ensemble(learning.members, widths, start)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def total_steps(self) -> int:
        return self.recipe.learning.steps

    def prepared(self, parameters: Columns) -> Rows:
        return {"features": self.recipe.inputs(parameters).to(self.device)}

    def for_training(self, labels: Labels, seed: int) -> Rows:
        values = {name: torch.tensor(labels.outputs[name], device=self.device) for name in self.recipe.outputs.kinds}
        return self.prepared(labels.parameters) | {"labels": self.recipe.outputs.encode(values)}

    def before_step(self, step: int, rows: Rows) -> float:
        """Gives the share of the full rate for this step."""
        return schedule(step, self.total_steps)

    def network_inputs(self, rows: Rows) -> Tensor:
        return rows["features"]

    def forward(self, rows: Rows) -> Tensor:
        return self.network(rows["features"])[..., : self.recipe.outputs.width]

    def loss(self, rows: Rows, places: Any) -> Tensor:
        """Summed over members, and a mean over rows. `places` are the rows' numbers among all that were ever drawn."""
        return mean_square(self(rows) - rows["labels"])

    def needs(self, condition: object, what: str) -> None:
        if not condition:
            raise InputError(f"The model {self.recipe.name} needs {what}.")


def mean_square(errors: Tensor) -> Tensor:
    real = torch.view_as_real(errors) if errors.is_complex() else errors
    return real.square().sum() * (len(errors) / errors.numel())


def schedule(step: int, steps: int) -> float:
    return min((step + 1) / 20, 1) * (1 - step / steps) ** 1.5
