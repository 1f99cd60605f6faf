"""One chain of active learning: pick, solve, train, and again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.stages.choosing.chains import AskSolver, AskWorker, Chain, Done
from neon_hpc.stages.choosing.requests import Pick
from neon_hpc.stages.choosing.settings import ActiveSettings
from neon_hpc.stages.choosing.stage import Designs, is_solved
from neon_hpc.surrogates.labels import Labels, row_count, stacked


def rounds(
    settings: ActiveSettings, designs: Designs, numbers: Array, stored: Mapping[int, Mapping[str, Any]]
) -> Chain:
    """`stored` holds the picks and the validation error of the rounds that are done. They are only recalled."""
    space, stop = designs.space, settings.stop
    known, results, solves, has_converged = Pick(0), list[Any](), 0, False
    for round_, number in enumerate(numbers.tolist()):
        count = settings.batch if round_ else settings.initial
        count = min(count, (stop.solves - solves) // space.rows_per_design) if stop.solves else count
        if has_converged or not count:
            if number not in stored:
                yield Done(number, {"seconds": 0})
            continue
        picked = stored.get(number) or (yield AskWorker(number, Pick(count, known.designs, known.labels, known.scores)))
        new = designs.tidied(picked)
        results.append((yield AskSolver(space.rows(new))))
        every, outputs = stacked([known.designs, new] if known.designs else [new]), stacked(results)
        solves, usable = row_count(outputs), np.flatnonzero(is_solved(outputs))
        if not len(usable):
            raise SolveError("Every solve of the initial designs failed.")
        labels = Labels(dict(sorted(space.rows(every).items())), outputs)[usable]
        known = Pick(0, every, labels, designs.scores(every, outputs) if designs.objective else None)
        found = stored.get(number) or (yield AskWorker(number, labels))
        has_converged = bool(stop.error and found["validation_error"] <= stop.error)
        if number not in stored:
            counts = {
                "solves": solves,
                "failed_solves": solves - len(usable),
                "seconds": picked["seconds"] + found["seconds"],
            }
            if designs.objective and known.scores and (is_feasible := known.scores[1] == 0).any():
                counts["best_objective"] = designs.objective.sign * known.scores[0][is_feasible].min()
            yield Done(number, {**found, **counts, **new, **designs.on_grid(results[-1])})
