"""The designs that a surrogate takes to be best: many candidates are ranked, and the first refined by gradient.

Ranking by a surrogate, conservatively if asked, and leaving the verdict to the solver is the screening of the Neon
study (see `model`). Refining goes beyond it.
"""

from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked
from neon_hpc.surrogates.objective import DesignObjective, Merit
from neon_hpc.surrogates.space import Space
from neon_hpc.surrogates.surrogate import Surrogate
from neon_hpc.text.formulas import with_element_names

MEAN = -1  # in place of a member's number: the mean of all
ROWS_AT_ONCE = 65_536
DIFFERENCE = 1e-3  # of a range: far above the networks' rounding, and below their finest features
FIRST_STEP = 0.03  # of a range
STEPS_TO_REACH = 3  # the fewest in which a design may go as far as it is allowed


@dataclass(frozen=True)
class Search:
    """A search of a space for the designs that a surrogate's predictions make best.

    Attributes:
        surrogate: What predicts.
        space: Where designs may lie.
        objective: What makes one good.
        caution: How many of the members' standard deviations are added to the cost, and to what is constrained.
    """

    surrogate: Surrogate
    space: Space
    objective: DesignObjective
    caution: float = 0.0

    def judged(self, designs: Columns, members: Array | None = None) -> Merit:
        """Judge designs by the members' mean or, with a number in `members` for each, by that member or the `MEAN`."""
        at_once = max(ROWS_AT_ONCE // self.space.rows_per_design, 1)
        only_mean = members is None and not self.caution
        parts = []
        for first in range(0, row_count(designs), at_once):
            some = slice(first, first + at_once)
            values = self.predicted(rows_of(designs, some), only_mean=only_mean)
            merits = np.stack(self.objective(values, self.caution))  # (cost or excess, member, design)
            judges = MEAN if members is None else members[some]
            parts.append(merits[:, judges, np.arange(merits.shape[2])])
        return Merit(*np.concatenate(parts, 1))

    def predicted(self, designs: Columns, *, only_mean: bool) -> dict[str, Array]:
        """Give what the objective needs, over (member, design, condition). The last member is the mean."""
        rows = self.space.rows(designs)
        outputs = self.surrogate.by_member(rows, only_mean=only_mean)
        values = rows | with_element_names(outputs)
        shape = (-1, row_count(designs), self.space.rows_per_design)
        needed = {name: values[name].reshape(shape) for name in self.objective.names}
        # Under a name that no arithmetic can use, this gives the members' axis to an objective on parameters alone.
        return needed | {" members": np.zeros((row_count(outputs), 1, 1))}

    def ranked(self, generator: np.random.Generator, candidates: int, count: int, taken: Array) -> Columns:
        """Give the best `count` of so many random candidates, best first. Memory does not grow with their number."""
        pool = self.space.random(generator, candidates, taken) if self.space.pool else {}
        total = row_count(pool) if pool else candidates
        best: Columns = {}
        merits = np.zeros((2, 0))
        for first in range(0, total, ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, candidates - first)
            some = rows_of(pool, slice(first, first + size)) if pool else self.space.random(generator, size, taken)
            merits = np.concatenate([merits, np.stack(self.judged(some))], 1)
            order = Merit(*merits).best_first()[:count]
            best = rows_of(stacked([best, some]) if best else some, order)
            merits = merits[:, order]
        return best

    def refined(
        self, designs: Columns, steps: int, members: Array | None = None, reach: Array | float = 1.0
    ) -> Columns:
        """Move designs downhill along their ranges, and give the best place that each has seen. None gets worse.

        With g for the direction in which the cost rises in the unit cube, or the excess while there is one, step t of
        T is Adam's with short memories and no correction of their start:

            m ← 0.7 m + 0.3 g,    v ← 0.9 v + 0.1 g²,    x ← x − first step × (1 − t / T)² m / √v.

        Differences give g, so that it also passes through a coarse solver and through any objective.

        Args:
            designs: Where to start.
            steps: T.
            members: Who judges each design, as for `judged`.
            reach: How far each design may move, or all of them, as a share of each range.
        """
        free = len(self.space.ranges)  # the first axes of the cube
        if not free or not steps:
            return designs
        points = self.space.unit(designs)
        reach = np.reshape(reach, (-1, 1))
        lowest = (points[:, :free] - reach).clip(min=0)
        highest = (points[:, :free] + reach).clip(max=1)
        first_step = np.minimum(FIRST_STEP, reach / STEPS_TO_REACH)
        best_points = points.copy()
        best = Merit(*np.full((2, len(points)), np.inf))
        mean, square = np.zeros((2, len(points), free))
        for step in range(steps + 1):
            here, uphill = self._merit_and_direction(points, members)
            is_better = (here.excess < best.excess) | ((here.excess == best.excess) & (here.cost < best.cost))
            best_points[is_better] = points[is_better]
            best = Merit(*np.where(is_better, here, best))
            mean = 0.7 * mean + 0.3 * uphill
            square = 0.9 * square + 0.1 * uphill**2
            rate = first_step * (1 - step / steps) ** 2
            points[:, :free] = (points[:, :free] - rate * mean / (np.sqrt(square) + 1e-12)).clip(lowest, highest)
        return self.space.at(best_points)

    def distinct(self, designs: Columns, count: int, taken: Array, apart: float) -> Columns:
        """Give the first `count` designs that are not taken, and where possible differ by `apart` of some range."""
        keys = self.space.keys(designs)
        _, first_of_each = np.unique(keys, return_index=True)
        free = np.setdiff1d(first_of_each, np.flatnonzero(np.isin(keys, taken)))
        points = self.space.unit(designs)
        kept: list[int] = []
        for number in free.tolist():
            if len(kept) < count and (not kept or abs(points[kept] - points[number]).max(1).min() > apart):
                kept.append(number)
        too_near = np.setdiff1d(free, kept)
        return rows_of(designs, np.r_[kept, too_near][:count].astype(int))

    def _merit_and_direction(self, points: Array, members: Array | None) -> tuple[Merit, Array]:
        """Judge points of the unit cube, and give the unit vector along which each gets worse, over (point, range)."""
        probes = len(self.space.ranges) + 1  # the point itself, and a step along each range
        axes = points.shape[1]
        offsets = DIFFERENCE * np.eye(probes, axes, -1)[:, None]
        judges = None if members is None else np.tile(members, probes)
        merit = self.judged(self.space.at((points + offsets).reshape(-1, axes)), judges)
        cost, excess = np.reshape(merit, (2, probes, -1))
        followed = np.where(excess[0] > 0, excess, cost)
        with np.errstate(invalid="ignore"):
            slopes = np.nan_to_num(followed[1:] - followed[0], posinf=0, neginf=0).T
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
        return Merit(cost[0], excess[0]), slopes
