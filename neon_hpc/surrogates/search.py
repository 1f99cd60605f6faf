"""The designs that a surrogate takes to be best: many candidates are ranked, and the first refined by gradient."""

from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked
from neon_hpc.surrogates.objective import DesignObjective, best_first
from neon_hpc.surrogates.space import Space
from neon_hpc.surrogates.surrogate import Surrogate

ROWS_AT_ONCE = 65_536
DIFFERENCE = 1e-3  # of a range: far above the networks' rounding, and below their finest features
FIRST_STEP = 0.03


@dataclass(frozen=True)
class Search:
    """`caution` is how many of the members' standard deviations are added to the cost, and to what is constrained."""

    surrogate: Surrogate
    space: Space
    objective: DesignObjective
    caution: float = 0.0

    def judged(self, designs: Columns, members: Array | None = None) -> tuple[Array, Array]:
        """Costs and excesses. With `members`, each design is judged by that one alone, or by the mean for -1."""
        parts, step = [], max(ROWS_AT_ONCE // self.space.rows_per_design, 1)
        for first in range(0, row_count(designs), step):
            some = slice(first, first + step)
            values = self.predicted(rows_of(designs, some), only_mean=members is None and not self.caution)
            both = np.stack(self.objective(values, self.caution))
            parts.append(both[:, -1] if members is None else both[:, members[some], np.arange(both.shape[2])])
        cost, excess = np.concatenate(parts, 1)
        return cost, excess

    def predicted(self, designs: Columns, *, only_mean: bool) -> dict[str, Array]:
        """What the objective needs, over (member, design, condition)."""
        rows, shape = self.space.rows(designs), (-1, row_count(designs), self.space.rows_per_design)
        values = rows | self.surrogate.by_member(rows, only_mean=only_mean)
        # One output is always there, to give the members' axis to an objective on parameters alone.
        some = next(iter(self.surrogate.model.recipe.outputs.kinds))
        return {name: values[name].reshape(shape) for name in self.objective.names} | {
            " members": np.zeros((len(values[some]), 1, 1))
        }

    def ranked(self, generator: np.random.Generator, candidates: int, count: int, taken: Array) -> Columns:
        """The best `count` of so many random ones. Memory does not grow with their number."""
        pool = self.space.random(generator, candidates, taken) if self.space.pool else {}
        kept: list[Columns] = []
        scores = np.zeros((2, 0))
        for first in range(0, row_count(pool) if pool else candidates, ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, candidates - first)
            some = rows_of(pool, slice(first, first + size)) if pool else self.space.random(generator, size, taken)
            scores = np.concatenate([scores, np.stack(self.judged(some))], 1)
            order = best_first(*scores)[:count]
            kept, scores = [rows_of(stacked([*kept, some]), order)], scores[:, order]
        return kept[0]

    def refined(
        self, designs: Columns, steps: int, members: Array | None = None, reach: Array | float = 1.0
    ) -> Columns:
        """Adam on the cost, or on the excess while there is one, within `reach` of each start. None gets worse.

        Differences give the gradient, so that it also passes through a coarse solver and through any objective.
        """
        if not (free := len(self.space.ranges)) or not steps:
            return designs
        unit, reach = self.space.unit(designs), np.reshape(reach, (-1, 1))
        low, high = (unit[:, :free] - reach).clip(min=0), (unit[:, :free] + reach).clip(max=1)
        probes = DIFFERENCE * np.eye(free + 1, unit.shape[1], -1)[:, None]
        best, scores = unit.copy(), np.full((2, len(unit)), np.inf)
        mean, square = np.zeros((2, len(unit), free))
        for step in range(steps + 1):
            probed = self.space.at((unit + probes).reshape(-1, unit.shape[1]))
            both = np.reshape(
                self.judged(probed, None if members is None else np.tile(members, free + 1)), (2, free + 1, -1)
            )
            cost, excess = both[:, 0]
            is_better = (excess < scores[1]) | ((excess == scores[1]) & (cost < scores[0]))
            best[is_better], scores[:, is_better] = unit[is_better], both[:, 0, is_better]
            followed = np.where(excess > 0, both[1], both[0])
            with np.errstate(invalid="ignore"):
                slope = np.nan_to_num(followed[1:] - followed[0], posinf=0, neginf=0).T
            slope /= np.linalg.norm(slope, axis=1, keepdims=True) + 1e-300
            mean, square = 0.7 * mean + 0.3 * slope, 0.9 * square + 0.1 * slope**2
            rate = np.minimum(FIRST_STEP, reach / 3) * (1 - step / steps) ** 2
            unit[:, :free] = (unit[:, :free] - rate * mean / (np.sqrt(square) + 1e-12)).clip(low, high)
        return self.space.at(best)

    def distinct(self, designs: Columns, count: int, taken: Array, apart: float) -> Columns:
        """The first `count` that are not taken, and where possible lie `apart` in the unit cube."""
        keys = self.space.keys(designs)
        left = np.setdiff1d(np.unique(keys, return_index=True)[1], np.flatnonzero(np.isin(keys, taken)))
        unit, kept = self.space.unit(designs), list[int]()
        for number in left.tolist():
            if len(kept) < count and (not kept or abs(unit[kept] - unit[number]).max(1).min() > apart):
                kept.append(number)
        return rows_of(designs, np.r_[kept, np.setdiff1d(left, kept)][:count].astype(int))
