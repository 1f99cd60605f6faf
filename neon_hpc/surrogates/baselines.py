"""What a model has to beat: the mean of the labels, a Gaussian process, and the coarse solver alone."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.surrogates.labels import Columns, Labels, row_count
from neon_hpc.surrogates.model import Recipe

BASELINES = ("mean", "gaussian_process", "coarse")
# The cost of the Gaussian process grows as the cube of its rows.
MAX_ROWS = 2000
MAX_ROWS_TO_TUNE = 400
TUNING_STEPS = 30
FIRST_LOG_NOISE = -3.0
MAX_LOG_NOISE = 2
MAX_LOG_SCALE = 4  # either way, of the kernel's lengths and height
JITTER = 1e-7  # the least variance of the noise, so that the kernel matrix can be factored


def baselines(recipe: Recipe, labels: Labels) -> dict[str, Callable[[Columns], Columns]]:
    """Fit the baselines to training labels, and give each as a function from parameters to the outputs that it has.

    The coarse solver is left out where it does not apply.
    """
    outputs = recipe.outputs
    process = _GaussianProcess(recipe, labels)

    def mean(parameters: Columns) -> Columns:
        return outputs.decode(np.zeros((row_count(parameters), outputs.width)))

    def gaussian_process(parameters: Columns) -> Columns:
        return outputs.physical(outputs.decode(process(recipe.inputs(parameters).double()).numpy()))

    def coarse(parameters: Columns) -> Columns:
        return {name: values.numpy() for name, values in solver.unadjusted(parameters).items()}

    try:
        solver = recipe.coarse_solver()
    except InputError:
        return {"mean": mean, "gaussian_process": gaussian_process}
    return {"mean": mean, "gaussian_process": gaussian_process, "coarse": coarse}


class _GaussianProcess:
    """Regression of the scaled outputs y on the features x, with one kernel for all outputs.

        k(x, x′) = h exp(−½ Σ ((x_i − x′_i) / l_i)²),    prediction = k(x, X) (K + σ² I)⁻¹ y,

    where K = k(X, X) for the labels' features X. The lengths l_i, the height h and the noise σ have the greatest
    likelihood: with K + σ² I = L Lᵀ, they minimise ½ mean((L⁻¹ y)²) + mean(log L_jj).
    """

    def __init__(self, recipe: Recipe, labels: Labels) -> None:
        labels = labels[np.random.default_rng(0).permutation(len(labels))[:MAX_ROWS]]
        self._features = recipe.inputs(labels.parameters).double()
        targets = recipe.outputs.encode_columns(labels.outputs).double()
        # Those of the lengths, the height and the noise.
        self._logarithms = torch.zeros(recipe.inputs.width + 2, dtype=torch.float64)
        self._logarithms[-1] = FIRST_LOG_NOISE
        self._tune(self._features[:MAX_ROWS_TO_TUNE], targets[:MAX_ROWS_TO_TUNE])
        self._weights = torch.cholesky_solve(targets, self._factor(self._features))

    def __call__(self, features: Tensor) -> Tensor:
        return torch.cat([self._kernel(part, self._features) @ self._weights for part in features.split(MAX_ROWS)])

    def _tune(self, features: Tensor, targets: Tensor) -> None:
        self._logarithms.requires_grad_(True)
        optimiser = torch.optim.LBFGS([self._logarithms], max_iter=TUNING_STEPS, line_search_fn="strong_wolfe")

        def cost() -> Tensor:
            optimiser.zero_grad()
            factor = self._factor(features)
            misfit = torch.linalg.solve_triangular(factor, targets, upper=False).square().mean()
            total = misfit / 2 + factor.diagonal().log().mean()
            total.backward()
            return total

        with torch.enable_grad():
            optimiser.step(cost)
        self._logarithms.requires_grad_(False)

    def _kernel(self, first: Tensor, second: Tensor) -> Tensor:
        scales = self._logarithms[:-1].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp()
        first = first / scales[:-1]
        second = second / scales[:-1]
        squared_distances = first.square().sum(1)[:, None] + second.square().sum(1) - 2 * first @ second.T
        return scales[-1] * (-squared_distances / 2).exp()

    def _factor(self, features: Tensor) -> Tensor:
        noise = (2 * self._logarithms[-1].clamp(max=MAX_LOG_NOISE)).exp() + JITTER
        return torch.linalg.cholesky(self._kernel(features, features) + noise * torch.eye(len(features)))
