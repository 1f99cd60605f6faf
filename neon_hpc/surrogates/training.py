"""Training an ensemble. One loop serves one process, and each of several that torch.distributed has joined."""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.errors import SolveError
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
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return MODELS[recipe.name](recipe)


class SurrogateTrainer:
    """What a step sees follows from the seed and the step's number alone."""

    def __init__(self, recipe: Recipe, labels: Labels, seed: int, device: torch.device) -> None:
        self.model, self.steps_done, self._seed = build_model(recipe, seed).to(device), 0, seed
        self._rows, self._count = self.model.for_training(labels, seed), len(labels)
        self._weights = list(self.model.parameters())
        self._adam = torch.optim.Adam(self._weights, betas=(0.9, 0.99), eps=1e-12, fused=True)
        self.rank, self._workers = rank_and_workers()

    @property
    def is_done(self) -> bool:
        return self.steps_done >= self.model.total_steps

    def step(self) -> None:
        learning, step = self.model.recipe.learning, self.steps_done
        self._adam.param_groups[0]["lr"] = learning.rate * self.model.before_step(step, self._rows)
        batch, own = min(learning.batch, self._count), slice(self.rank, None, self._workers)
        drawn = (
            np.arange(batch)
            if batch == self._count
            else np.random.default_rng([self._seed, step]).choice(self._count, batch, False)
        )
        places = np.arange(step * batch, (step + 1) * batch)[own]
        # A worker with no row of its own takes one at no weight, so that all have the same gradients to add up.
        mine, weight = (drawn[own], len(places) / batch) if len(places) else (drawn[:1], 0)
        rows = self._rows if len(mine) == self._count else {name: values[mine] for name, values in self._rows.items()}
        (weight * self.model.loss(rows, places if len(places) else mine)).backward()
        add_up([weight.grad for weight in self._weights if weight.grad is not None])
        self._adam.step()
        self._adam.zero_grad()
        self.steps_done += 1

    def finished(self) -> SurrogateNetwork:
        while not self.is_done:
            self.step()
        self._check_finite()
        return self.model.eval().requires_grad_(False)

    def state(self) -> dict[str, Tensor]:
        self._check_finite()
        state = prefixed(self.model.state_dict(), "model.") | prefixed(moments([self._adam]), "moments.")
        return state | {"steps_done": torch.tensor(self.steps_done)}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.model.load_state_dict(section(state, "model."))
        restore_moments([self._adam], section(state, "moments."))
        self.steps_done = int(state["steps_done"])

    def _check_finite(self) -> None:
        if not all(weight.isfinite().all() for weight in self._weights):
            raise SolveError(f"The loss stopped being a number before step {self.steps_done}. Lower the rate.")
