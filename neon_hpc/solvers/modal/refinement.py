"""Solving with ever more orders, for those members of a batch that still need them."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.estimates import ESTIMATE, aim_of, largest_change, remaining_error, unsettled
from neon_hpc.solvers.modal.bases import Expandable, fitted_choices, in_best_basis
from neon_hpc.solvers.modal.batch import BatchOutputs, ProblemBatch
from neon_hpc.solvers.modal.by_order import concatenated, updated, with_orders_of
from neon_hpc.solvers.modal.cell import cell_choices, cell_permittivities, solve_cell
from neon_hpc.solvers.modal.fitted import fitted_grid
from neon_hpc.solvers.modal.grating import grating_choices, grating_permittivities, solve_grating
from neon_hpc.solvers.modal.memory import members_at_once
from neon_hpc.solvers.modal.plane_waves.steps import fineness_of
from neon_hpc.solvers.patches.sizes import GridSizing
from neon_hpc.solvers.plane_wave_sizes import BasisTooLargeError
from neon_hpc.solvers.truncation import Ladder, ladder_for

# Beside the outputs of a ladder: the orders of the rung that each member's outputs are from.
FINAL_ORDERS = "final_orders"
# A loss is left out, to stay in real arithmetic, while it takes less than this share of the aim.
NEGLIGIBLE_LOSS = 0.01
# An error that falls more slowly than orders to this power comes from a metal's corner.
_SINGULAR_RATE = 0.6


class Treatment(NamedTuple):
    """How a member is solved when it is alone. Members can share an independent batch if theirs are equal."""

    ladder: Ladder
    choices: Hashable


class _Rung(NamedTuple):
    orders: int
    outputs: BatchOutputs


def shared_ladder(problem: Expandable, batch: ProblemBatch) -> Ladder:
    """Give the ladder for a batch as a whole, from its longest period and all of its materials."""
    permittivities = torch.cat([epsilon.flatten() for epsilon in _permittivities(problem, batch)])
    grid = fitted_grid(problem, batch) if isinstance(problem, UnitCell) else None
    period = float(_periods(problem, batch).max())
    fineness = _fineness(problem, batch, is_fitted=grid is not None).max()
    return ladder_for(problem, period, permittivities.numpy(force=True), grid.sizing if grid else None, fineness)


def treatments(problem: Expandable, batch: ProblemBatch) -> list[Treatment]:
    """Work out how each member would be solved alone."""
    parts = [epsilon.expand(batch.size, -1) for epsilon in _permittivities(problem, batch)]
    permittivities = torch.cat(parts, dim=1).numpy(force=True)
    # Many members of a sweep differ only in their shapes, which a ladder does not depend on.
    known: dict[tuple[float, bytes, GridSizing | None, float], Ladder] = {}
    ladders = []
    fitted = fitted_choices(problem, batch)
    periods = _periods(problem, batch).tolist()
    finenesses = _fineness(problem, batch, is_fitted=all(fitted)).tolist()
    for period, media, grid, fineness in zip(periods, permittivities, fitted, finenesses, strict=True):
        sizing = grid.sizing if grid else None
        key = (period, media.tobytes(), sizing, fineness)
        if key not in known:
            known[key] = ladder_for(problem, period, media, sizing, fineness)
        ladders.append(known[key])
    choices: list[Hashable]
    if isinstance(problem, UnitCell):
        choices = list(zip(fitted, cell_choices(problem, batch, _negligible_loss(problem)), strict=True))
    else:
        choices = grating_choices(problem, batch, max(ladder.orders[-1] for ladder in known.values()))
    return [Treatment(*member) for member in zip(ladders, choices, strict=True)]


def climb_ladder(problem: Expandable, batch: ProblemBatch, ladder: Ladder) -> BatchOutputs:
    """Climb the ladder, and give each member's outputs from the first rung on which it meets the aim, or the last."""
    aim = aim_of(problem)
    if aim is None:
        return _labelled(_Rung(ladder.orders[0], _solve_rung(problem, batch, ladder.orders[0])), batch)
    # These are solved as the answer is, since a gradient may call for another basis. Only their values are kept.
    earlier = [_Rung(orders, _detached(_solve_rung(problem, batch, orders))) for orders in ladder.usual[:-1]]
    outputs: BatchOutputs = {}
    members = batch.size
    places = torch.arange(members, device=batch.device)  # of the members that are left, in the whole batch
    for orders in ladder.orders[ladder.comparisons :]:
        try:
            latest = _Rung(orders, _solve_rung(problem, batch, orders))
        except BasisTooLargeError:
            if not outputs or batch.independent_members > 1:  # alone, a member may have more symmetry
                raise
            break
        estimate = _error_estimate(batch.flattened(problem), earlier, latest, ladder)
        finer = _labelled(latest, batch) | {ESTIMATE: estimate}
        outputs = finer if batch.size == members else updated(outputs, places, finer)
        is_left = ~(estimate <= aim)  # NaN has not settled
        if not is_left.any():
            break
        earlier = [*earlier[1:], latest]
        if not is_left.all():
            problem, batch = batch.part(problem, is_left)
            places = places[is_left]
            earlier = [_of_members(rung, is_left) for rung in earlier]
    return outputs


def failures_to_settle(problem: Expandable, outputs: BatchOutputs, ladder: Ladder) -> dict[int, SolveError]:
    """Give the error of each member that has missed the aim on the last rung, by its place, the worst first."""
    aim = aim_of(problem)
    if aim is None:
        return {}
    estimates = outputs[ESTIMATE].numpy(force=True)
    missed = np.flatnonzero(~(estimates <= aim))
    worst_first = missed[np.argsort(estimates[missed])[::-1]].tolist()
    return {place: unsettled(problem, estimates[place], _advice(ladder.rate)) for place in worst_first}


def _permittivities(problem: Expandable, batch: ProblemBatch) -> list[Tensor]:
    if isinstance(problem, UnitCell):
        return cell_permittivities(problem, batch)
    return grating_permittivities(problem, batch)


def _periods(problem: Expandable, batch: ProblemBatch) -> Tensor:
    """Give each member's period in wavelengths, which for a cell is the root of its area."""
    if isinstance(problem, Helmholtz):
        return (batch.real(problem.period) / batch.wavelength).detach()
    (ax, ay), (bx, by) = problem.lattice_vectors()
    return (batch.real(abs(ax * by - ay * bx)).sqrt() / batch.wavelength).detach()


def _fineness(problem: Expandable, batch: ProblemBatch, *, is_fitted: bool) -> Array:
    """Give each member's fineness, if a ladder of plane waves needs it."""
    if is_fitted or isinstance(problem, Helmholtz) or aim_of(problem) is None:
        return np.zeros(batch.size)
    with torch.no_grad():
        return fineness_of(problem, batch)


def _detached(outputs: BatchOutputs) -> BatchOutputs:
    return {name: values.detach() if values.requires_grad else values for name, values in outputs.items()}


def _negligible_loss(problem: UnitCell) -> float:
    return (aim_of(problem) or 0) * NEGLIGIBLE_LOSS


def _labelled(rung: _Rung, batch: ProblemBatch) -> BatchOutputs:
    return rung.outputs | {FINAL_ORDERS: torch.full((batch.size,), rung.orders, device=batch.device)}


def _solve_rung(problem: Expandable, batch: ProblemBatch, orders: int) -> BatchOutputs:
    """Solve all members with so many orders. Independent members are solved in parts, which bounds the memory."""
    if batch.independent_members > 1 and (step := members_at_once(problem, batch, orders)) < batch.size:
        starts = range(0, batch.size, step)
        parts = [_solve_at_once(*batch.part(problem, slice(start, start + step)), orders) for start in starts]
        return concatenated(parts)
    return _solve_at_once(problem, batch, orders)


def _solve_at_once(problem: Expandable, batch: ProblemBatch, orders: int) -> BatchOutputs:
    if isinstance(problem, UnitCell):
        return solve_cell(problem, batch, in_best_basis, orders, _negligible_loss(problem))
    return solve_grating(problem, batch, orders, checked=True)


@torch.no_grad()
def _error_estimate(problem: Expandable, earlier: list[_Rung], latest: _Rung, ladder: Ladder) -> Tensor:
    """Estimate the error of the latest rung from each of the earlier ones, and give the worst, as [member]."""
    estimates = []
    for distance, rung in enumerate(reversed(earlier), start=1):
        change = largest_change(problem, with_orders_of(latest.outputs, rung.outputs), latest.outputs)
        # The first steps are too coarse to trust the rate, so none counts as more than halving the error.
        gain = min(max((latest.orders / rung.orders) ** ladder.rate, ladder.least_gain), 2**distance)
        estimates.append(remaining_error(change, gain))
    return torch.stack(estimates).amax(0) * ladder.caution(latest.orders)


def _of_members(rung: _Rung, members: Tensor) -> _Rung:
    return _Rung(rung.orders, {name: values[members] for name, values in rung.outputs.items()})


def _advice(rate: float) -> str:
    if rate < _SINGULAR_RATE:
        return "At a sharp metal corner the field may have no finite energy. Round the corner, and use 'method: fem'."
    return "Try 'method: fem', or set a tolerance that you can accept."
