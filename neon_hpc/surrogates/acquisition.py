"""The strategies by which a round of active learning picks its designs."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.surrogates.coarse import CoarseSolver, SolverTemplate
from neon_hpc.surrogates.information import informative
from neon_hpc.surrogates.labels import Columns, Labels, row_count, rows_of, stacked
from neon_hpc.surrogates.objective import DesignObjective, Merit
from neon_hpc.surrogates.search import MEAN, Search
from neon_hpc.surrogates.space import Space
from neon_hpc.surrogates.surrogate import Surrogate

CANDIDATE_ROWS = 20_000
MIN_CANDIDATES_PER_PICK = 16
RANKED_PER_PICK = 4
REFINING_STEPS = 40
NEAR = (0.05, 0.5)  # the least and the most by which a solved design is moved, as a share of each range
BEST_CHANCE = 0.5  # that the best solved design is the one to be moved; each next one has half the chance
MEAN_JUDGES = 0.3  # the share of picks that follow the members' mean
APART = 1e-3  # of some range, by which picks differ where possible


@dataclass(frozen=True, kw_only=True)
class Picker:
    """The strategies that ask a surrogate. Each gives `count` designs, or as many as a pool has left.

    Attributes:
        surrogate: The last round's model.
        space: Where designs may lie.
        labels: What the surrogate learned from.
        taken: The keys of the designs that must not be picked.
        generator: The source of candidates, and of every other random choice.
    """

    surrogate: Surrogate
    space: Space
    labels: Labels
    taken: Array
    generator: np.random.Generator

    def spread(self, count: int) -> Columns:
        """Pick the designs on which the members differ most, with each output counting by its own scale."""
        candidates = self.space.random(self.generator, self._candidates(count), self.taken)
        spreads = self.surrogate.predict(self.space.rows(candidates)).spread
        outputs = self.surrogate.model.recipe.outputs
        total = sum(
            spreads[name].reshape(row_count(candidates), -1).mean(1) / outputs.scale[place.start]
            for name, place in outputs.places().items()
        )
        return rows_of(candidates, np.argsort(-total, kind="stable")[:count])

    def diverse(self, count: int) -> Columns:
        """Pick the designs that together most lower the spread over the whole space."""
        return informative(self.surrogate.model, self.space, self.labels.parameters, count, self.generator, self.taken)

    def guided(self, count: int, template: SolverTemplate | None) -> Columns:
        """Pick as `diverse` does, with the coarse solver's word on where the model is wrong, and which way."""
        model = self.surrogate.model
        recipe = model.recipe
        solver = CoarseSolver(template, recipe.learning.coarse, recipe.outputs.kinds, recipe.example)

        def errors(rows: Columns) -> Tensor:
            coarse = recipe.outputs.encode(solver.unadjusted(rows, model.device))
            mean = self.surrogate.predict(rows).mean
            predicted = recipe.outputs.encode_columns({name: mean[name] for name in solver.names}, model.device)
            return (coarse - predicted).nan_to_num(0, 0, 0)

        return informative(model, self.space, self.labels.parameters, count, self.generator, self.taken, errors)

    def objective(self, count: int, objective: DesignObjective, solved: Columns, merit: Merit) -> Columns:
        """Pick single members' optima: half over the whole space, and half near the best `solved` designs.

        The members differ where the labels leave the answer open, so following one of them also explores. `merit` is
        the solver's word on the solved designs.
        """
        search = Search(self.surrogate, self.space, objective)
        members = self.surrogate.model.recipe.learning.members
        ranked = search.ranked(self.generator, self._candidates(count), RANKED_PER_PICK * count, self.taken)
        if not self.space.ranges:  # so nothing can be refined
            judges = self.generator.integers(members, size=row_count(ranked))
            return rows_of(ranked, search.judged(ranked, judges).best_first()[:count])

        far_count = count // 2
        near_count = count - far_count
        order = merit.best_first()
        near = rows_of(solved, order[(self.generator.geometric(BEST_CHANCE, near_count) - 1) % len(order)])
        far = rows_of(ranked, self.generator.permutation(row_count(ranked))[:far_count])
        reach = np.r_[np.geomspace(*NEAR, near_count), np.ones(far_count)]
        follows_mean = self.generator.random(count) < MEAN_JUDGES
        judges = np.where(follows_mean, MEAN, self.generator.integers(members, size=count))
        refined = search.refined(stacked([near, far]), REFINING_STEPS, judges, reach)
        return search.distinct(stacked([refined, ranked]), count, self.taken, APART)

    def _candidates(self, count: int) -> int:
        return max(CANDIDATE_ROWS // self.space.rows_per_design, MIN_CANDIDATES_PER_PICK * count)
