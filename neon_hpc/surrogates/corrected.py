"""A coarse solver whose inputs one network adjusts, and whose outputs an ensemble corrects.

The members share the adjusted solve, which is nearly all of the cost. The first steps go through the solver. After
those its inputs are frozen, and the members learn what is left from outputs that are solved once.
"""

from typing import Any

import torch
from torch import Tensor

from neon_hpc.surrogates.coarse import CoarseSolver
from neon_hpc.surrogates.ensemble import Ensemble
from neon_hpc.surrogates.labels import Columns
from neon_hpc.surrogates.model import Recipe, Rows, SurrogateNetwork, schedule

ADJUSTMENT = 0.1  # the most by which a logarithm moves
WAVELENGTH_SHARE, OWN_SHARE = 0.2, 0.3  # of that, for the wavelength and for a shape's own handles
CORRECTION = 0.03  # of an output's spread, for a network's output of one
PARAMETER = "parameter "


class Corrected(SurrogateNetwork):
    terms: tuple[str, ...] = ("inputs", "outputs")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, more_inputs=recipe.outputs.width, start=0.1)
        self.solver = CoarseSolver(recipe.template, recipe.learning.coarse, recipe.outputs.kinds, recipe.example)
        self.adjuster = Ensemble(1, [recipe.inputs.width, 32, self.solver.handles], start=0)
        shares = [WAVELENGTH_SHARE, 1, 1, *[OWN_SHARE if self.solver.handles > 4 else 1] * (self.solver.handles - 3)]
        places = recipe.outputs.places().items()
        gains = [
            CORRECTION if name in self.solver.names else 1 for name, own in places for _ in range(own.stop - own.start)
        ]
        self._shares, self._gains = ADJUSTMENT * torch.tensor(shares), torch.tensor(gains)
        if "outputs" in recipe.without:
            self._gains *= self._gains == 1
        self._solver_steps = 0 if "inputs" in recipe.without else recipe.learning.solver_steps

    @property
    def total_steps(self) -> int:
        return self._solver_steps + self.recipe.learning.steps

    def prepared(self, parameters: Columns) -> Rows:
        return super().prepared(parameters) | {PARAMETER + name: values for name, values in parameters.items()}

    def before_step(self, step: int, rows: Rows) -> float:
        if step < self._solver_steps:
            return schedule(step, self._solver_steps)
        if "coarse" not in rows:
            with torch.no_grad():
                rows["coarse"] = self._coarse(rows)
        return schedule(step - self._solver_steps, self.recipe.learning.steps) / 3

    def network_inputs(self, rows: Rows) -> Tensor:
        return torch.cat([rows["features"], rows["coarse"] if "coarse" in rows else self._coarse(rows)], 1)

    def forward(self, rows: Rows) -> Tensor:
        inputs = self.network_inputs(rows)
        return inputs[:, self.recipe.inputs.width :] + self._gains.to(self.device) * self.network(inputs)

    def loss(self, rows: Rows, places: Any) -> Tensor:
        """Errors count by their size and not its square, so that a few sharp resonances do not lead."""
        errors = self(rows) - rows["labels"]
        return (errors.square().mean(2) + 1e-6).sqrt().mean(1).sum()

    def _coarse(self, rows: Rows) -> Tensor:
        parameters = {name.removeprefix(PARAMETER): own for name, own in rows.items() if name.startswith(PARAMETER)}
        adjustments = self._shares.to(self.device) * self.adjuster(rows["features"])[0].tanh()
        return self.recipe.outputs.encode(self.solver(parameters, adjustments))
