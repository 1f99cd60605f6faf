"""What all models share, and the plainest of them: model A.

Models A, B and C are those of the Neon study, "Neon: Building a Trustworthy Solver-Plus-ML Research Platform for
Nanophotonics" (https://github.com/Herr-Professor/Neon), which asks whether physics in the loss earns its cost. A has
none: its loss is the mean square error of the scaled outputs.
"""

from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_whole
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.surrogates.coarse import Coarse, CoarseSolver, SolverTemplate
from neon_hpc.surrogates.ensemble import Ensemble
from neon_hpc.surrogates.labels import Columns, Labels, rows_of
from neon_hpc.surrogates.scaling import InputScaling, OutputScaling
from neon_hpc.surrogates.structures import batches

ModelName = Literal["A", "B", "C", "field", "corrected"]

WARM_UP_STEPS = 20
DECAY_POWER = 1.5


@dataclass(frozen=True, kw_only=True)
class Learning:
    """The size of a model, and how it is trained.

    Attributes:
        members: The number of networks in the ensemble.
        width: The units in each hidden layer.
        layers: The number of hidden layers.
        steps: The steps of Adam.
        solver_steps: The steps that the model 'corrected' takes through its coarse solver, before `steps`.
        batch: The rows in a step, counted over all workers.
        rate: The highest learning rate.
        coarse: The coarse solver of 'corrected', whose `orders` also hold for 'field'.
    """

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
    """All that makes a model but its weights.

    Attributes:
        name: Which model it is.
        without: The terms of that model that are left out.
        learning: Its size and training.
        inputs: The map from parameters to its features.
        outputs: The map between outputs and its vector.
        template: The problem that the labels are solutions of, if it is known. Model A needs none.
        example: One row of parameters for which the problem is valid.
    """

    name: ModelName
    without: tuple[str, ...] = ()
    learning: Learning = Learning()
    inputs: InputScaling
    outputs: OutputScaling
    template: SolverTemplate | None
    example: Columns

    def coarse_solver(self) -> CoarseSolver:
        """Make the coarse solver for these outputs, or raise `InputError` if the problem has none."""
        return CoarseSolver(self.template, self.learning.coarse, self.outputs.kinds, self.example)

    def lit_grating(self) -> Helmholtz | None:
        """Give an example of the problem, if it is a periodic 2D one under a plane wave.

        Raises:
            InputError: It is one, but its shapes cannot be cut into rectangles.
        """
        problem = self.template.example if self.template else None
        if not (self.template and isinstance(problem, Helmholtz) and problem.period and problem.has_plane_wave):
            return None
        next(batches(self.template, self.example, torch.device("cpu")))
        return problem


@dataclass
class PreparedRows:
    """Cases in the form that a model takes, worked out once so that a step of training only has to pick rows.

    Attributes:
        tensors: The 'features', for training the 'labels', and what else a model needs. The first axes run over rows.
        parameters: The parameters themselves, for a model that solves the problem as it runs.
    """

    tensors: dict[str, Tensor]
    parameters: Columns = field(default_factory=dict)

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def take(self, numbers: Array) -> "PreparedRows":
        """Give the rows with these numbers."""
        tensors = {name: values[numbers] for name, values in self.tensors.items()}
        return PreparedRows(tensors, rows_of(self.parameters, numbers))


class SurrogateNetwork(nn.Module):
    """Model A, and the base of the others.

    Args:
        recipe: What to make.
        more_inputs: How many numbers the members take beside the features.
        more_outputs: How many numbers they give after the scaled outputs.
        start: The size of their outputs before any training.

    Attributes:
        terms: The parts of the model that a recipe may leave out.
        rows_at_once: How many rows to predict in one go, which keeps the hidden layers in the cache.
    """

    terms: tuple[str, ...] = ()
    rows_at_once = 1024

    def __init__(self, recipe: Recipe, more_inputs: int = 0, more_outputs: int = 0, start: float = 0.3) -> None:
        super().__init__()
        self.recipe = recipe
        hidden = [recipe.learning.width] * recipe.learning.layers
        widths = [recipe.inputs.width + more_inputs, *hidden, recipe.outputs.width + more_outputs]
        self.network = Ensemble(recipe.learning.members, widths, start)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    @property
    def total_steps(self) -> int:
        """The length of the whole training."""
        return self.recipe.learning.steps

    def prepared(self, parameters: Columns) -> PreparedRows:
        """Work out what `forward` needs for rows of parameters."""
        return PreparedRows({"features": self.recipe.inputs(parameters).to(self.device)})

    def for_training(self, labels: Labels, seed: int) -> PreparedRows:
        """Work out what `loss` needs for rows of labels. The seed is for any points that the model draws itself."""
        rows = self.prepared(labels.parameters)
        rows.tensors["labels"] = self.recipe.outputs.encode_columns(labels.outputs, self.device)
        return rows

    def before_step(self, step: int, rows: PreparedRows) -> float:
        """Make all the training rows ready for a step, and give the share of the full rate that the step takes."""
        return schedule(step, self.total_steps)

    def network_inputs(self, rows: PreparedRows) -> Tensor:
        """Give what the members take, over (row, input)."""
        return rows["features"]

    def forward(self, rows: PreparedRows) -> Tensor:
        """Give the scaled outputs, over (member, row, entry)."""
        return self.network(rows["features"])[..., : self.recipe.outputs.width]

    def loss(self, rows: PreparedRows, draws: Array) -> Tensor:
        """Give the loss of a batch, as a sum over members and a mean over rows.

        `draws` numbers the rows among all that the training has drawn so far. With it a model can go through points
        of its own in an order that does not depend on the number of workers.
        """
        return mean_square(self(rows) - rows["labels"])


def unfit(recipe: Recipe, need: str) -> InputError:
    """Make the error for a problem that lacks what its model needs."""
    return InputError(f"The model {recipe.name} needs {need}.")


def mean_square(errors: Tensor) -> Tensor:
    """Sum each member's mean of |error|², for real or complex errors whose first axis runs over members."""
    real = torch.view_as_real(errors) if errors.is_complex() else errors
    return real.square().sum() * (len(errors) / errors.numel())


def schedule(step: int, steps: int) -> float:
    """Give the share of the full learning rate: it rises over the first steps, and falls to zero at the last."""
    return min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / steps) ** DECAY_POWER
