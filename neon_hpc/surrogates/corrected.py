"""A coarse solver whose inputs one network adjusts, and whose outputs an ensemble corrects.

For parameters p, member m predicts the scaled outputs

    y_m = c + g N_m(p, c),    c = C(p, s tanh A(p)),

where C is the coarse solver, A the network that sets its handles, s how far each handle may move, N_m the member's
network, and g its gain. Training a network through a cheap solver is the idea of PEDS: Pestourie, Mroueh, Rackauckas,
Das and Johnson, "Physics-enhanced deep surrogates for partial differential equations", Nature Machine Intelligence 5,
1458 (2023). There the network draws the coarse geometry. Here it moves a few numbers, and the outputs are corrected.

The members share the adjusted solve, which is nearly all of the cost. The first steps go through the solver. After
those its inputs are frozen, and the members learn what is left from outputs that are solved once.
"""

import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.surrogates.coarse import COMMON_HANDLES, PILLAR_HANDLES
from neon_hpc.surrogates.ensemble import Ensemble
from neon_hpc.surrogates.labels import Columns
from neon_hpc.surrogates.model import PreparedRows, Recipe, SurrogateNetwork, schedule

ADJUSTMENT = 0.1  # the most by which a logarithm moves
WAVELENGTH_SHARE = 0.2  # of that, for the wavelength
SHAPE_SHARE = 0.3  # of that, for the handles of a single shape
ADJUSTER_WIDTH = 32
CORRECTION = 0.03  # the gain, as a share of an output's spread
FROZEN_SLOWDOWN = 3  # by which the rate is divided once the solver's inputs are frozen
SMOOTHING = 1e-6  # keeps the gradient of the loss finite where the error is zero


class Corrected(SurrogateNetwork):
    """The model 'corrected'. Without 'inputs' nothing is adjusted, and without 'outputs' nothing is corrected.

    Outputs that the coarse solver lacks are left to the members, with a gain of one.
    """

    terms: tuple[str, ...] = ("inputs", "outputs")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, more_inputs=recipe.outputs.width, start=0.1)
        self.solver = recipe.coarse_solver()
        self.adjuster = Ensemble(1, [recipe.inputs.width, ADJUSTER_WIDTH, self.solver.handles], start=0)
        shares = torch.ones(self.solver.handles)
        shares[0] = WAVELENGTH_SHARE
        if self.solver.handles != PILLAR_HANDLES:
            shares[COMMON_HANDLES:] = SHAPE_SHARE
        self._reach = ADJUSTMENT * shares
        correction = 0.0 if "outputs" in recipe.without else CORRECTION
        self._gains = torch.tensor(
            [correction if name in self.solver.names else 1.0 for name in recipe.outputs.name_of_each_entry()]
        )
        self._solver_steps = 0 if "inputs" in recipe.without else recipe.learning.solver_steps

    @property
    @override
    def total_steps(self) -> int:
        return self._solver_steps + self.recipe.learning.steps

    @override
    def prepared(self, parameters: Columns) -> PreparedRows:
        return PreparedRows(super().prepared(parameters).tensors, parameters)

    @override
    def before_step(self, step: int, rows: PreparedRows) -> float:
        if step < self._solver_steps:
            return schedule(step, self._solver_steps)
        if "coarse" not in rows.tensors:
            with torch.no_grad():
                rows.tensors["coarse"] = self._coarse(rows)
        return schedule(step - self._solver_steps, self.recipe.learning.steps) / FROZEN_SLOWDOWN

    @override
    def network_inputs(self, rows: PreparedRows) -> Tensor:
        coarse = rows["coarse"] if "coarse" in rows.tensors else self._coarse(rows)
        return torch.cat([rows["features"], coarse], 1)

    @override
    def forward(self, rows: PreparedRows) -> Tensor:
        inputs = self.network_inputs(rows)
        coarse = inputs[:, self.recipe.inputs.width :]
        return coarse + self._gains.to(self.device) * self.network(inputs)

    @override
    def loss(self, rows: PreparedRows, draws: Array) -> Tensor:
        # Errors count by their size and not its square, so that a few sharp resonances do not lead.
        errors = self(rows) - rows["labels"]
        return (errors.square().mean(2) + SMOOTHING).sqrt().mean(1).sum()

    def _coarse(self, rows: PreparedRows) -> Tensor:
        adjustments = self._reach.to(self.device) * self.adjuster(rows["features"])[0].tanh()
        return self.recipe.outputs.encode(self.solver(rows.parameters, adjustments))
