"""Solving with ever more orders, for those members of a batch that still need them."""

import torch
from torch import Tensor

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.grating import grating_permittivities, solve_grating
from neon_hpc.solvers.modal.pillar import pillar_permittivities, solve_pillar
from neon_hpc.solvers.truncation import ladder_for

Outputs = dict[str, Tensor]

# A loss is left out, to stay in real arithmetic, while it takes less than this share of the aim.
NEGLIGIBLE_LOSS = 0.01


def solve_until_settled(problem: Helmholtz | MetaAtom, batch: ProblemBatch) -> Outputs:
    """The outputs over a flat batch, each member's from the first step of the ladder at which it meets the aim."""
    if isinstance(problem, MetaAtom):
        permittivities = pillar_permittivities(problem, batch)
    else:
        permittivities = grating_permittivities(problem, batch)
    period = float((batch.real(problem.period) / batch.wavelength).detach().max())
    ladder = ladder_for(problem, period, permittivities.detach().flatten().cpu().numpy())
    aim = aim_of(problem)

    def solve(members: Helmholtz | MetaAtom, their_batch: ProblemBatch, orders: int) -> Outputs:
        if isinstance(members, Helmholtz):
            return solve_grating(members, their_batch, orders, checked=True)
        return solve_pillar(members, their_batch, orders, (aim or 0) * NEGLIGIBLE_LOSS)

    if aim is None:
        return solve(problem, batch, ladder.orders[0])
    with torch.no_grad():
        earlier = [(orders, solve(problem, batch, orders)) for orders in ladder.usual[:-1]]
    outputs: Outputs = {}
    places = torch.arange(len(batch.wavelength), device=batch.device)  # of the members left, in the whole batch
    for orders in ladder.orders[ladder.comparisons :]:
        latest = solve(problem, batch, orders)
        with torch.no_grad():
            # The first steps are too coarse to trust the rate, so none counts as more than halving the error.
            estimates = [
                remaining_error(
                    largest_change(batch.flattened(problem), _on_axes_of(latest, coarse), latest),
                    gain=min((orders / fewer) ** ladder.rate, 2 ** (len(earlier) - number)),
                )
                for number, (fewer, coarse) in enumerate(earlier)
            ]
        latest[ESTIMATE] = torch.stack(estimates).amax(0)
        if outputs:
            widened = _on_axes_of(outputs, latest)
            outputs = {name: values.index_copy(0, places, widened[name]) for name, values in outputs.items()}
        else:
            outputs = latest
        is_left = ~(latest[ESTIMATE] <= aim)
        if not is_left.any():
            return outputs
        problem, places = batch.flattened(problem, is_left), places[is_left]
        batch = ProblemBatch(problem)
        earlier = [
            (fewer, {name: values[is_left] for name, values in coarse.items()})
            for fewer, coarse in [*earlier[1:], (orders, latest)]
        ]
    raise unsettled(problem, float(outputs[ESTIMATE].max()), _advice(ladder.rate))


def _on_axes_of(pattern: Outputs, outputs: Outputs) -> Outputs:
    """With as many diffraction orders as `pattern` has. Fewer of them propagate in a part of a batch than in all."""
    padded = dict(outputs)
    for name in {"transmitted_orders", "reflected_orders"} & outputs.keys():
        spare = (pattern[name].shape[1] - outputs[name].shape[1]) // 2
        padded[name] = torch.nn.functional.pad(outputs[name], (spare, spare))
    return padded


def _advice(rate: float) -> str:
    if rate < 0.6:
        return "At a sharp metal corner the field may have no finite energy. Round the corner, and use 'method: fem'."
    return "Try 'method: fem', or set a tolerance that you can accept."
