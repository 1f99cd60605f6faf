"""Training an ensemble. One loop serves one process, and each of several that torch.distributed has joined."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.networks.seeding import seeded
from neon_hpc.networks.training import add_up, moments, prefixed, rank_and_workers, restore_moments, section
from neon_hpc.surrogates.centreline import ModelB, ModelC
from neon_hpc.surrogates.corrected import Corrected
from neon_hpc.surrogates.field import FieldModel
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.model import Recipe, SurrogateNetwork

MODELS: dict[str, type[SurrogateNetwork]] = {
    "A": SurrogateNetwork,
    "B": ModelB,
    "C": ModelC,
    "field": FieldModel,
    "corrected": Corrected,
}


def build_model(recipe: Recipe, seed: int = 0) -> SurrogateNetwork:
    """Make an untrained model on the CPU, and leave torch's own random stream as it was.

    Raises:
        InputError: If the problem lacks what the model needs.
    """
    with seeded(seed):
        return MODELS[recipe.name](recipe)


class SurrogateTrainer:
    """Adam on a model's loss. What a step sees follows from the seed and the step's number alone.

    So a training that goes on from its `state`, or that several workers share, takes the same steps.

    Args:
        recipe: The model to train.
        labels: All that it learns from. Every worker is given all of them.
        seed: The seed of the first weights and of the batches.
        device: Where to train.

    Attributes:
        model: The model, as far as it has been trained.
        steps_done: How far that is.
        rank: This process's place among the workers.
    """

    def __init__(self, recipe: Recipe, labels: Labels, seed: int, device: torch.device) -> None:
        self.model = build_model(recipe, seed).to(device)
        self.steps_done = 0
        self.rank, self._workers = rank_and_workers()
        self._seed = seed
        self._rows = self.model.for_training(labels, seed)
        self._row_count = len(labels)
        self._weights = list(self.model.parameters())
        self._adam = torch.optim.Adam(self._weights, betas=(0.9, 0.99), eps=1e-12, fused=True)

    @property
    def is_done(self) -> bool:
        """Whether the model has had all of its steps."""
        return self.steps_done >= self.model.total_steps

    def step(self) -> None:
        """Take one step. All workers must take it together."""
        share_of_rate = self.model.before_step(self.steps_done, self._rows)
        self._adam.param_groups[0]["lr"] = self.model.recipe.learning.rate * share_of_rate
        self._share_of_loss(self._batch()).backward()
        add_up([weight.grad for weight in self._weights if weight.grad is not None])
        self._adam.step()
        self._adam.zero_grad()
        self.steps_done += 1

    def finished(self) -> SurrogateNetwork:
        """Take the steps that are left, and give the model, ready to predict."""
        while not self.is_done:
            self.step()
        self._check_finite()
        return self.model.eval().requires_grad_(False)

    def state(self) -> dict[str, Tensor]:
        """Give all that `restore` needs to go on from here, as tensors on the CPU."""
        self._check_finite()
        state = prefixed(self.model.state_dict(), "model.") | prefixed(moments([self._adam]), "moments.")
        return state | {"steps_done": torch.tensor(self.steps_done)}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from the `state` of a trainer with the same recipe, labels and seed."""
        self.model.load_state_dict(section(state, "model."))
        restore_moments([self._adam], section(state, "moments."))
        self.steps_done = int(state["steps_done"])

    def _batch(self) -> Array:
        """Give the numbers of this step's rows, for all workers together."""
        size = self.model.recipe.learning.batch
        if size >= self._row_count:
            return np.arange(self._row_count)
        return np.random.default_rng([self._seed, self.steps_done]).choice(self._row_count, size, replace=False)

    def _share_of_loss(self, batch: Array) -> Tensor:
        """Give this worker's part of a batch's loss. The parts add up to the mean over the batch."""
        places = np.arange(self.rank, len(batch), self._workers)
        if not len(places):
            # A worker with no row of its own takes one at no weight, so that all have the same gradients to add up.
            return 0 * self.model.loss(self._rows.take(batch[:1]), batch[:1])
        rows = self._rows if len(places) == self._row_count else self._rows.take(batch[places])
        return len(places) / len(batch) * self.model.loss(rows, self.steps_done * len(batch) + places)

    def _check_finite(self) -> None:
        if not all(weight.isfinite().all() for weight in self._weights):
            raise SolveError(f"The loss stopped being a number before step {self.steps_done}. Lower the rate.")
