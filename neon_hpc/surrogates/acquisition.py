"""The strategies by which a round of active learning picks its designs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.surrogates.coarse import CoarseSolver
from neon_hpc.surrogates.information import informative
from neon_hpc.surrogates.labels import Columns, Labels, row_count, rows_of, stacked
from neon_hpc.surrogates.objective import DesignObjective, best_first
from neon_hpc.surrogates.search import Search
from neon_hpc.surrogates.space import Space
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.text.template import Template

CANDIDATE_ROWS = 20_000
REFINING_STEPS = 40
NEAR = (0.05, 0.5)  # the least and the most by which a solved design is moved, as a share of each range
MEAN_JUDGES = 0.3  # the share of picks that follow the members' mean


@dataclass(frozen=True, kw_only=True)
class Picker:
    """`labels` are what the surrogate learned from. `taken` holds the keys of designs that must not be picked."""

    surrogate: Surrogate
    space: Space
    labels: Labels
    taken: Array
    generator: np.random.Generator

    def spread(self, count: int) -> Columns:
        """Those on which the members differ most, each output counting by its own scale."""
        candidates = self.space.random(self.generator, self._candidates(count), self.taken)
        outputs, spreads = (
            self.surrogate.model.recipe.outputs,
            self.surrogate.predict(self.space.rows(candidates)).spread,
        )
        total = sum(
            spreads[name].reshape(row_count(candidates), -1).mean(1) / outputs.scale[place.start]
            for name, place in outputs.places().items()
        )
        return rows_of(candidates, np.argsort(-total, kind="stable")[:count])

    def diverse(self, count: int) -> Columns:
        return informative(self.surrogate.model, self.space, self.labels.parameters, count, self.generator, self.taken)

    def guided(self, count: int, template: Template[Any] | None) -> Columns:
        """As `diverse`, with the coarse solver's word on where the model is wrong, and which way."""
        model, recipe = self.surrogate.model, self.surrogate.model.recipe
        solver = CoarseSolver(template, recipe.learning.coarse, recipe.outputs.kinds, recipe.example)

        def errors(rows: Columns) -> Tensor:
            coarse = recipe.outputs.encode(
                solver(rows, torch.zeros(row_count(rows), solver.handles, device=model.device))
            )
            mean = self.surrogate.predict(rows).mean
            own = recipe.outputs.encode({name: torch.tensor(mean[name], device=model.device) for name in solver.names})
            return (coarse - own).nan_to_num(0, 0, 0)

        return informative(model, self.space, self.labels.parameters, count, self.generator, self.taken, errors)

    def objective(
        self, count: int, objective: DesignObjective, designs: Columns, scores: tuple[Array, Array]
    ) -> Columns:
        """`designs` were solved, and have those costs and excesses.

        Each pick is one member's optimum: half over the whole space, and half near the best designs so far.
        """
        search, members = Search(self.surrogate, self.space, objective), self.surrogate.model.recipe.learning.members
        far = search.ranked(self.generator, self._candidates(count), 4 * count, self.taken)
        if not self.space.ranges:
            judges = self.generator.integers(members, size=row_count(far))
            return rows_of(far, best_first(*search.judged(far, judges))[:count])
        wide, order = count // 2, best_first(*scores)
        near = rows_of(designs, order[(self.generator.geometric(0.5, count - wide) - 1) % len(order)])
        starts = stacked([near, rows_of(far, self.generator.permutation(row_count(far))[:wide])])
        reach = np.r_[np.geomspace(*NEAR, count - wide), np.ones(wide)]
        judges = np.where(self.generator.random(count) < MEAN_JUDGES, -1, self.generator.integers(members, size=count))
        refined = search.refined(starts, REFINING_STEPS, judges, reach)
        return search.distinct(stacked([refined, far]), count, self.taken, 1e-3)

    def _candidates(self, count: int) -> int:
        return max(CANDIDATE_ROWS // self.space.rows_per_design, 16 * count)
