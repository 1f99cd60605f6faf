"""Which designs would teach an ensemble most, each given those picked before it.

Near its trained weights w, a network f acts as a Gaussian process with the kernel k(x, x′) = ∇_w f(x) · ∇_w f(x′). See
Holzmüller, Zaverkin, Kästner and Steinwart, "A framework and benchmark for deep batch active learning for regression",
Journal of Machine Learning Research 24, 164 (2023). Given labels at X with the noise σ², its covariance is

    C(x, x′) = k(x, x′) − k(x, X) (k(X, X) + σ² I)⁻¹ k(X, x′).

One more label, at the candidate c, changes the covariance and the error e of the prediction in closed form:

    C(x, x′) ← C(x, x′) − C(x, c) C(c, x′) / n_c,    e(x) ← e(x) − C(x, c) e(c) / n_c,    n_c = C(c, c) + σ².

So a batch can be built greedily with no training in between. Each pick is the candidate that most lowers a sum over
judging points x, which are spread over the space: that of the variances C(x, x) or, where the errors can be estimated,
of |e(x)|². Each square is weighted by one over its root, so that it is the mean size that falls.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.surrogates.ensemble import LayerValues
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked
from neon_hpc.surrogates.model import SurrogateNetwork
from neon_hpc.surrogates.space import NONE_TAKEN, Space

NOISE = 0.03  # σ², of the kernel's mean variance: what a network does not fit of a label
MIN_VARIANCE = 1e-6  # of the same
SMALL_ERROR = 0.03  # of the outputs' spread: errors below this all weigh about the same

# These bound the size of the kernel matrix, and so the cost.
MAX_KNOWN_ROWS = 3000
MAX_CONDITIONS = 8
MAX_MEMBERS = 5
CANDIDATE_ROWS = 1500
JUDGING_ROWS = 1500
GUIDED_JUDGING_ROWS = 6000
ROWS_PICKED_AT_ONCE = 256  # after which new candidates are drawn
KERNEL_ROWS_AT_ONCE = 128  # which keeps both of a layer's products in the cache


def informative(
    model: SurrogateNetwork,
    space: Space,
    known: Columns,
    count: int,
    generator: np.random.Generator,
    taken: Array,
    errors: Callable[[Columns], Tensor] | None = None,
) -> Columns:
    """Pick the designs that most lower the mean spread over the space, or the mean error.

    Args:
        model: The trained ensemble.
        space: Where designs may lie.
        known: The parameters of the rows that the model learned from.
        count: How many designs to pick.
        generator: The source of candidates and judging points.
        taken: The keys of the designs that must not be picked.
        errors: A function from rows to estimates of the model's errors, over (row, scaled output). With it, the mean
            error is what falls.
    """
    rows_per_design = min(space.rows_per_design, MAX_CONDITIONS)
    at_once = ROWS_PICKED_AT_ONCE // rows_per_design
    judging_rows = GUIDED_JUDGING_ROWS if errors else JUDGING_ROWS
    batches = []
    for first in range(0, count, at_once):
        conditions = np.sort(generator.permutation(space.rows_per_design)[:rows_per_design])
        candidates = space.random(generator, CANDIDATE_ROWS // rows_per_design, taken)
        judging = space.random(generator, judging_rows // rows_per_design, NONE_TAKEN)
        rows = stacked([space.rows(candidates, conditions), space.rows(judging, conditions)])
        some_known = rows_of(known, generator.permutation(row_count(known))[:MAX_KNOWN_ROWS])
        posterior = _posterior(model, some_known, rows, rows_per_design * row_count(candidates), generator)
        if errors:
            posterior.errors = errors(rows)
        wanted = min(at_once, count - first, row_count(candidates))
        picked = rows_of(candidates, _greedy(posterior, rows_per_design, wanted))
        known = stacked([known, space.rows(picked)])
        taken = np.r_[taken, space.keys(picked)]
        batches.append(picked)
    return stacked(batches)


@dataclass
class _Posterior:
    """The Gaussian process on some rows, of which the candidates come first and the judging points after them.

    Attributes:
        covariance: C, over (candidate, row).
        variance: C(x, x) for each row, before any pick. It only weights the judging points.
        errors: e, over (row, scaled output), if there is an estimate.
    """

    covariance: Tensor
    variance: Tensor
    errors: Tensor | None = None

    def gains(self) -> Tensor:
        """Give, for each candidate row, by how much its label would lower the weighted sum over judging points."""
        candidates = len(self.covariance)
        with_judging = self.covariance[:, candidates:]
        noisy = self.covariance.diagonal().clamp(min=0) + NOISE
        if self.errors is None:
            return with_judging.square() @ self.variance[candidates:].rsqrt() / noisy
        # |e|² − |e − C s|² = 2 C s·e − C² |s|², for the shift s = e(c) / n_c.
        judged = self.errors[candidates:]
        weights = 1 / (judged.norm(dim=1) + SMALL_ERROR)
        shifts = self.errors[:candidates] / noisy[:, None]
        linear = 2 * (with_judging @ (weights[:, None] * judged) * shifts).sum(1)
        return linear - with_judging.square() @ weights * shifts.square().sum(1)

    def observe(self, candidate: int) -> None:
        """Change the covariance and the errors as a label at one candidate row would."""
        with_candidate = self.covariance[candidate].clone()
        change = with_candidate / (with_candidate[candidate].clamp(min=0) + NOISE)
        if self.errors is not None:
            self.errors = self.errors - change[:, None] * self.errors[candidate]
        self.covariance.addr_(with_candidate[: len(self.covariance)], change, alpha=-1)


def _greedy(posterior: _Posterior, rows_per_design: int, count: int) -> Array:
    """Give the numbers of the picked candidate designs. A design's gain is the sum of its rows' gains."""
    picked: list[int] = []
    for _ in range(count):
        gains = posterior.gains().view(-1, rows_per_design).sum(1)
        gains[picked] = -torch.inf
        best = int(gains.argmax())
        picked.append(best)
        for row in range(best * rows_per_design, (best + 1) * rows_per_design):
            posterior.observe(row)
    return np.array(picked)


def _posterior(
    model: SurrogateNetwork, known: Columns, rows: Columns, candidates: int, generator: np.random.Generator
) -> _Posterior:
    """Give the process on `rows`, of which so many are candidates, given labels at the `known` rows."""
    count = row_count(known)
    kernel, variance = _gradient_kernel(model, stacked([known, rows]), count + candidates, generator)
    noise = NOISE * torch.eye(count, device=kernel.device)
    factor = torch.linalg.cholesky(kernel[:count, :count].double() + noise)
    explained = torch.linalg.solve_triangular(factor.float(), kernel[:count, count:], upper=False)
    return _Posterior(
        covariance=kernel[count:, count:] - explained[:, :candidates].T @ explained,
        variance=(variance[count:] - explained.square().sum(0)).clamp(min=MIN_VARIANCE),
    )


def _gradient_kernel(
    model: SurrogateNetwork, rows: Columns, leading: int, generator: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Give k between the `leading` rows and all of them, and k(x, x) for all, scaled to a mean variance of one.

    The gradient with respect to a layer's weights is the outer product of its inputs a and the slopes g of f with
    respect to its outputs. So the layer adds (a·a′)(g·g′) to the kernel, and no gradient has to be written out.
    """
    inputs = model.network_inputs(model.prepared(rows)).detach().requires_grad_()
    tape: list[LayerValues] = []
    with torch.enable_grad():
        outputs = model.network(inputs, tape)
        # Each member's f is its own random mix of the outputs.
        mixes = outputs.new_tensor(generator.normal(size=(len(outputs), 1, outputs.shape[2])))
        mixed = (outputs * mixes / mixes.norm(dim=2, keepdim=True)).sum()
        slopes = torch.autograd.grad(mixed, [layer.outputs for layer in tape])
    kernel = inputs.new_zeros(leading, len(inputs))
    variance = inputs.new_zeros(len(inputs))
    for layer, layer_slopes in zip(tape, slopes, strict=True):
        with_bias = torch.nn.functional.pad(layer.inputs.detach(), (0, 1), value=1)
        for taken, slope in zip(with_bias[:MAX_MEMBERS], layer_slopes, strict=False):
            variance += taken.square().sum(1) * slope.square().sum(1)
            for first in range(0, leading, KERNEL_ROWS_AT_ONCE):
                some = slice(first, min(first + KERNEL_ROWS_AT_ONCE, leading))
                kernel[some].addcmul_(taken[some] @ taken.T, slope[some] @ slope.T)
    return kernel / variance.mean(), variance / variance.mean()
