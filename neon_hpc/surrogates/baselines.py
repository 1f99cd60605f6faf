"""What a model has to beat: the mean of the labels, a Gaussian process, and the coarse solver alone."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.surrogates.coarse import CoarseSolver
from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.model import Recipe

BASELINES = ("mean", "gaussian_process", "coarse")
MAX_ROWS, MAX_ROWS_TO_TUNE = 2000, 400  # of the Gaussian process, whose cost grows as their cube


def baselines(recipe: Recipe, labels: Labels) -> dict[str, Callable[[Columns], Columns]]:
    """Each predicts the outputs that it can. The coarse solver is left out where it does not apply."""
    outputs, process = recipe.outputs, _GaussianProcess(recipe, labels)
    found: dict[str, Callable[[Columns], Columns]] = {
        "mean": lambda rows: outputs.decode(np.zeros((len(recipe.inputs(rows)), outputs.width))),
        "gaussian_process": lambda rows: outputs.physical(
            outputs.decode(process(recipe.inputs(rows).double()).numpy())
        ),
    }
    with suppress(InputError):
        solver = CoarseSolver(recipe.template, recipe.learning.coarse, outputs.kinds, recipe.example)
        found["coarse"] = lambda rows: {
            name: values.numpy()
            for name, values in solver(rows, torch.zeros(len(recipe.inputs(rows)), solver.handles)).items()
        }
    return found


class _GaussianProcess:
    """A squared-exponential kernel, with a length for each input, a height and a noise by maximum likelihood."""

    def __init__(self, recipe: Recipe, labels: Labels) -> None:
        labels = labels[np.random.default_rng(0).permutation(len(labels))[:MAX_ROWS]]
        self._x = recipe.inputs(labels.parameters).double()
        y = recipe.outputs.encode({name: torch.tensor(labels.outputs[name]) for name in recipe.outputs.kinds}).double()
        self._logs = torch.tensor([0.0] * (self._x.shape[1] + 1) + [-3.0], dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.LBFGS([self._logs], max_iter=30, line_search_fn="strong_wolfe")

        def cost() -> Tensor:
            optimiser.zero_grad()
            factor = self._factor(self._x[:MAX_ROWS_TO_TUNE])
            fit = torch.linalg.solve_triangular(factor, y[:MAX_ROWS_TO_TUNE], upper=False).square().mean()
            (total := fit / 2 + factor.diagonal().log().mean()).backward()
            return total

        with torch.enable_grad():
            optimiser.step(cost)
        self._logs.requires_grad_(False)
        self._weights = torch.cholesky_solve(y, self._factor(self._x))

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([self._kernel(part, self._x) @ self._weights for part in x.split(MAX_ROWS)])

    def _kernel(self, first: Tensor, second: Tensor) -> Tensor:
        scales = self._logs[:-1].clamp(-4, 4).exp()
        first, second = first / scales[:-1], second / scales[:-1]
        squares = first.square().sum(1)[:, None] + second.square().sum(1) - 2 * first @ second.T
        return scales[-1] * (-squares / 2).exp()

    def _factor(self, x: Tensor) -> Tensor:
        noise = (2 * self._logs[-1].clamp(max=2)).exp() + 1e-7
        return torch.linalg.cholesky(self._kernel(x, x) + noise * torch.eye(len(x)))
