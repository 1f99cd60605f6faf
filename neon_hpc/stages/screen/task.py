"""One surrogate's search for the best designs, as a worker does it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neon_hpc.compute import Compute
from neon_hpc.networks.precision import best_device
from neon_hpc.runtime.task import Task
from neon_hpc.stages.choosing.requests import Screening
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked
from neon_hpc.surrogates.objective import DesignObjective, best_first
from neon_hpc.surrogates.search import Search
from neon_hpc.surrogates.space import NONE_TAKEN, Space
from neon_hpc.surrogates.surrogate import Rebuild, Surrogate

PREDICTED = "predicted_"
STARTS_FOR_EACH = 4
APART = 0.02  # of a range: designs nearer than this would spend solves on confirming the same thing


@dataclass(kw_only=True)
class ScreenerTask(Task[tuple[Destination, Screening]]):
    space: Space
    objective: DesignObjective
    candidates: int
    caution: float
    refine: int
    top: int
    rebuild: Rebuild
    files: dict[str, str]

    def start(self, compute: Compute) -> None:
        check_files(self.files)

    def run(self, number: int, case: dict[str, Any], context: tuple[Destination, Screening]) -> dict[str, Any]:
        job = context[1]
        surrogate = Surrogate.load(job.model, self.rebuild)
        surrogate.model.to(best_device())
        search = Search(surrogate, self.space, self.objective, self.caution * (case["ranking"] == "conservative"))

        def in_order(designs: Columns) -> Columns:
            return rows_of(designs, best_first(*search.judged(designs)))

        # The same candidates for every model, so that their results can be compared in pairs.
        generator = np.random.default_rng([case.get("seed", 0), 2**32])
        starts = search.ranked(generator, self.candidates, STARTS_FOR_EACH * self.top, NONE_TAKEN)
        if job.more_candidates and row_count(job.more_candidates):
            starts = stacked([starts, rows_of(in_order(job.more_candidates), slice(self.top))])
        found = in_order(stacked([search.refined(starts, self.refine), starts]))
        if job.best_solved and self.top > 1:
            others = search.distinct(found, self.top - 1, self.space.keys(job.best_solved), APART)
            best: Columns = stacked([others, job.best_solved])
        else:
            best = search.distinct(found, self.top, NONE_TAKEN, APART)
        cost, _ = Search(surrogate, self.space, self.objective).judged(best)
        predicted = {**surrogate.predict(self.space.rows(best)).mean, "objective": self.objective.sign * cost}
        return {**best, **{PREDICTED + name: own for name, own in predicted.items()}}
