"""One chain of active learning: pick, solve, train, and again."""

from collections.abc import Mapping

import numpy as np

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import SolveError
from neon_hpc.stages.active_learning.requests import Pick, SolvedSoFar
from neon_hpc.stages.active_learning.settings import ActiveSettings
from neon_hpc.stages.choosing.chains import AskSolver, AskWorker, Chain, Done
from neon_hpc.stages.choosing.designs import Designs, is_solved
from neon_hpc.surrogates.labels import Columns, Labels, row_count, stacked


def rounds(settings: ActiveSettings, designs: Designs, numbers: Array, stored: Mapping[int, Values]) -> Chain:
    """Run the rounds of one seed and strategy.

    Args:
        settings: The stage's settings.
        designs: What may be picked.
        numbers: The chain's cases, from round 0 on.
        stored: The picks and the validation error of each case that is done. Such a round is only recalled: its solves
            are asked for again, and the store has them.
    """
    picks: list[Columns] = []
    results: list[Columns] = []
    solved = None
    has_converged = False
    for number in numbers.tolist():
        count = 0 if has_converged else _designs_to_pick(settings, designs, solved)
        if not count:
            if number not in stored:
                yield Done(number, {"seconds": 0})
            continue
        picked = stored.get(number) or (yield AskWorker(number, Pick(count, solved)))
        picks.append(designs.tidied(picked))
        results.append((yield AskSolver(designs.space.rows(picks[-1]))))
        solved = _solved_so_far(designs, stacked(picks), stacked(results))
        trained = stored.get(number) or (yield AskWorker(number, solved.labels))
        has_converged = bool(settings.stop.error and trained["validation_error"] <= settings.stop.error)
        if number not in stored:
            values = {**trained, **_progress(designs, solved), **picks[-1], **designs.on_grid(results[-1])}
            yield Done(number, values | {"seconds": picked["seconds"] + trained["seconds"]})


def _designs_to_pick(settings: ActiveSettings, designs: Designs, solved: SolvedSoFar | None) -> int:
    count = settings.batch if solved else settings.initial
    if not settings.stop.solves:
        return count
    picked_before = row_count(solved.designs) if solved else 0
    return min(count, settings.stop.solves // designs.space.rows_per_design - picked_before)


def _solved_so_far(designs: Designs, picks: Columns, outputs: Columns) -> SolvedSoFar:
    usable = np.flatnonzero(is_solved(outputs))
    if not len(usable):
        raise SolveError("Every solve of the initial designs failed.")
    parameters = dict(sorted(designs.space.rows(picks).items()))
    merit = designs.merit(picks, outputs) if designs.objective else None
    return SolvedSoFar(picks, Labels(parameters, outputs)[usable], merit)


def _progress(designs: Designs, solved: SolvedSoFar) -> dict[str, float]:
    """Count the chain's solves, and give its best objective if some design has kept the constraints."""
    solves = row_count(solved.designs) * designs.space.rows_per_design
    progress: dict[str, float] = {"solves": solves, "failed_solves": solves - len(solved.labels)}
    if designs.objective and solved.merit:
        feasible_costs = solved.merit.cost[solved.merit.excess == 0]
        if len(feasible_costs):
            progress["best_objective"] = designs.objective.sign * feasible_costs.min()
    return progress
