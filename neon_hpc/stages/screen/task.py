"""One surrogate's search for the best designs, as a worker does it."""

from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Values
from neon_hpc.compute import Compute
from neon_hpc.runtime.task import Task
from neon_hpc.stages.screen.requests import Screening
from neon_hpc.stages.surrogate.loading import load_surrogate
from neon_hpc.stages.task import Destination, check_files
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.search import Search
from neon_hpc.surrogates.space import NONE_TAKEN, Space

PREDICTED = "predicted_"  # before the name of an output, for the surrogate's value of it
STARTS_FOR_EACH = 4  # candidates that are refined, for each design that is confirmed
APART = 0.02  # of a range: designs nearer than this would spend solves on confirming the same thing
CANDIDATE_STREAM = 2**32  # beside the seed, and beyond any round's number, which active learning puts there


@dataclass(kw_only=True)
class ScreenerTask(Task[tuple[Destination, Screening]]):
    """Answers a `Screening` with the designs to confirm, and what the surrogate predicts for them.

    `files` gives the digest of each file that must be as it was when the stage began. The other attributes are as in
    `ScreenSettings`.
    """

    space: Space
    objective: DesignObjective
    candidates: int
    caution: float
    refine: int
    top: int
    files: dict[str, str]

    @override
    def start(self, compute: Compute) -> None:
        self._device = compute.device
        check_files(self.files)

    @override
    def run(self, number: int, case: Values, context: tuple[Destination, Screening]) -> Values:
        _, request = context
        surrogate = load_surrogate(request.model)
        surrogate.model.to(self._device)
        plain = Search(surrogate, self.space, self.objective)
        search = replace(plain, caution=self.caution) if case["ranking"] == "conservative" else plain
        best = self._best(search, request, case.get("seed", 0))
        predicted = surrogate.predict(self.space.rows(best)).mean
        predicted["objective"] = self.objective.sign * plain.judged(best).cost
        return {**best, **{PREDICTED + name: values for name, values in predicted.items()}}

    def _best(self, search: Search, request: Screening, seed: int) -> Columns:
        def best_first(designs: Columns) -> Columns:
            return rows_of(designs, search.judged(designs).best_first())

        # The same candidates for every model, so that their results can be compared in pairs.
        generator = np.random.default_rng([seed, CANDIDATE_STREAM])
        starts = search.ranked(generator, self.candidates, STARTS_FOR_EACH * self.top, NONE_TAKEN)
        if request.more_candidates and row_count(request.more_candidates):
            starts = stacked([starts, rows_of(best_first(request.more_candidates), slice(self.top))])
        ranked = best_first(stacked([search.refined(starts, self.refine), starts]))
        if request.best_solved and self.top > 1:
            others = search.distinct(ranked, self.top - 1, self.space.keys(request.best_solved), APART)
            return stacked([others, request.best_solved])
        return search.distinct(ranked, self.top, NONE_TAKEN, APART)
