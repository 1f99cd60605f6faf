"""Which designs would teach an ensemble most, each given those picked before it.

Near its trained weights a network acts as a Gaussian process whose kernel is the product of weight gradients. A label
changes that process in closed form, so a batch can be built greedily with no training in between.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked
from neon_hpc.surrogates.model import SurrogateNetwork
from neon_hpc.surrogates.space import NONE_TAKEN, Space

NOISE = 0.03  # of the kernel's mean variance: what a network does not fit of a label
MAX_KNOWN_ROWS, MAX_CONDITIONS, MAX_MEMBERS, ROWS_PICKED_AT_ONCE = 3000, 8, 5, 256
CANDIDATE_ROWS, JUDGING_ROWS, GUIDED_JUDGING_ROWS = 1500, 1500, 6000
SMALL_ERROR = 0.03  # of the outputs' spread

Errors = Callable[[Columns], Tensor]  # from rows to the model's estimated errors over (row, scaled output)


def informative(
    model: SurrogateNetwork,
    space: Space,
    known: Columns,
    count: int,
    generator: np.random.Generator,
    taken: np.ndarray,
    errors: Errors | None = None,
) -> Columns:
    """Designs that most lower the mean spread over the space or, where `errors` can be estimated, the mean error."""
    picked: list[Columns] = []
    each = min(space.rows_per_design, MAX_CONDITIONS)
    for first in range(0, count, at_once := ROWS_PICKED_AT_ONCE // each):
        conditions = np.sort(generator.permutation(space.rows_per_design)[:each])
        candidates = space.random(generator, CANDIDATE_ROWS // each, taken)
        judging = space.random(generator, (GUIDED_JUDGING_ROWS if errors else JUDGING_ROWS) // each, NONE_TAKEN)
        rows = stacked([space.rows(candidates, conditions), space.rows(judging, conditions)])
        own = rows_of(known, generator.permutation(row_count(known))[:MAX_KNOWN_ROWS])
        covariance = _covariance(model, own, rows, each * row_count(candidates), generator)
        wanted = min(at_once, count - first, row_count(candidates))
        picked.append(rows_of(candidates, _greedy(covariance, errors(rows) if errors else None, each, wanted)))
        known, taken = stacked([known, space.rows(picked[-1])]), np.r_[taken, space.keys(picked[-1])]
    return stacked(picked)


def _covariance(
    model: SurrogateNetwork, known: Columns, rows: Columns, candidates: int, generator: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Given the `known` rows: between the first `candidates` of `rows` and all of them; and each row's variance."""
    inputs = model.network_inputs(model.prepared(stacked([known, rows]))).detach().requires_grad_()
    tape: list[tuple[Tensor, Tensor]] = []
    with torch.enable_grad():
        outputs = model.network(inputs, tape)
        # Each member looks at its own mix of the outputs.
        mixes = outputs.new_tensor(generator.normal(size=(len(outputs), 1, outputs.shape[2])))
        slopes = torch.autograd.grad(
            (outputs * mixes / mixes.norm(dim=2, keepdim=True)).sum(), [own for _, own in tape]
        )
    count = row_count(known)
    kernel, variance = inputs.new_zeros(count + candidates, len(inputs)), inputs.new_zeros(len(inputs))
    for (layer_inputs, _), layer_slopes in zip(tape, slopes, strict=True):
        with_bias = torch.nn.functional.pad(layer_inputs.detach(), (0, 1), value=1)
        for taken, slope in zip(with_bias[:MAX_MEMBERS], layer_slopes, strict=False):
            variance += taken.square().sum(1) * slope.square().sum(1)
            for first in range(0, len(kernel), 128):  # which keeps both products in the cache
                some = slice(first, min(first + 128, len(kernel)))
                kernel[some].addcmul_(taken[some] @ taken.T, slope[some] @ slope.T)
    kernel, variance = kernel / variance.mean(), variance / variance.mean()
    factor = torch.linalg.cholesky(kernel[:count, :count].double() + NOISE * torch.eye(count, device=kernel.device))
    explained = torch.linalg.solve_triangular(factor.float(), kernel[:count, count:], upper=False)
    left = kernel[count:, count:] - explained[:, :candidates].T @ explained
    return left, (variance[count:] - explained.square().sum(0)).clamp(min=1e-6)


def _greedy(covariance: tuple[Tensor, Tensor], errors: Tensor | None, each: int, count: int) -> np.ndarray:
    """Squares are weighted by one over their root, so that it is the mean size that falls."""
    (matrix, variance), picked = covariance, list[int]()
    rows = len(matrix)
    for _ in range(count):
        noisy = matrix.diagonal().clamp(min=0) + NOISE
        if errors is None:
            gain = matrix[:, rows:].square() @ variance[rows:].rsqrt() / noisy
        else:
            weights, shifts = 1 / (errors[rows:].norm(dim=1) + SMALL_ERROR), errors[:rows] / noisy[:, None]
            gain = 2 * (matrix[:, rows:] @ (weights[:, None] * errors[rows:]) * shifts).sum(1)
            gain -= matrix[:, rows:].square() @ weights * shifts.square().sum(1)
        gain = gain.view(-1, each).sum(1)
        gain[picked] = -torch.inf
        picked.append(int(gain.argmax()))
        for row in range(picked[-1] * each, (picked[-1] + 1) * each):
            own = matrix[row].clone()
            change = own / (own[row].clamp(min=0) + NOISE)
            errors = None if errors is None else errors - change[:, None] * errors[row]
            matrix.addr_(own[:rows], change, alpha=-1)
    return np.array(picked)
