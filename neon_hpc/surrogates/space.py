"""The designs that may be picked, and the conditions at which each is solved."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neon_hpc.arrays import Array, round_significant, row_keys
from neon_hpc.errors import InputError
from neon_hpc.problems.ranges import Interval, unit_points
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked

NONE_TAKEN = np.zeros(0, "S16")  # no keys


@dataclass(frozen=True, kw_only=True)
class Space:
    """All the designs of a study. One is a row of the `pool`, or else a value from each of `ranges` and `choices`.

    Methods that draw designs take `taken`, the `keys` of those that they must not give.

    Attributes:
        ranges: The parameters that are continuous.
        choices: The values of each parameter that is not.
        pool: In place of those two, a table of whole designs.
        conditions: A table of the other parameters, such as wavelengths. A design is solved at every row of it.
    """

    ranges: dict[str, Interval] = field(default_factory=dict)
    choices: dict[str, Array] = field(default_factory=dict)
    pool: dict[str, Array] = field(default_factory=dict)
    conditions: dict[str, Array] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The parameters of a design, in the order of the unit cube's axes."""
        return [*self.ranges, *self.choices, *self.pool]

    @property
    def rows_per_design(self) -> int:
        """The number of solves that one design takes."""
        return row_count(self.conditions) if self.conditions else 1

    def values(self) -> dict[str, Array]:
        """Give the values that each parameter can take, the conditions among them. A range gives its two ends."""
        ends = {name: np.array([interval.min, interval.max], float) for name, interval in self.ranges.items()}
        return dict(sorted((ends | self.choices | self.pool | self.conditions).items()))

    def described(self) -> dict[str, list[object]]:
        """Give all but the pool as plain data, for a stage's identity."""
        described = {name: values.tolist() for name, values in (self.choices | self.conditions).items()}
        for name, interval in self.ranges.items():
            described[name] = [interval.min, interval.max, interval.spacing == "log"]
        return described

    def rows(self, designs: Columns, conditions: Array | slice = slice(None)) -> dict[str, Array]:
        """Give the cases of designs, at all conditions or at the chosen ones. One design's rows lie together."""
        chosen = rows_of(self.conditions, conditions)
        repeats = row_count(chosen) if chosen else 1
        repeated = {name: np.repeat(designs[name], repeats) for name in self.names}
        return repeated | {name: np.tile(values, row_count(designs)) for name, values in chosen.items()}

    def at(self, unit: Array) -> dict[str, Array]:
        """Give the designs at points of the unit cube, over (design, axis). Choices share their axis equally."""
        axes = dict(zip(self.names, unit.T, strict=True))
        designs = {name: interval.at(axes[name]) for name, interval in self.ranges.items()}
        for name, values in self.choices.items():
            designs[name] = values[(axes[name] * len(values)).astype(int).clip(max=len(values) - 1)]
        return designs

    def unit(self, designs: Columns) -> Array:
        """Give the points of designs in the unit cube, as `at` takes them. A pool's values are placed by their rank."""
        axes = [interval.unit(designs[name]) for name, interval in self.ranges.items()]
        for name, values in self.choices.items():
            axes.append(((designs[name][:, None] == values).argmax(1) + 0.5) / len(values))
        for name, levels in self._pool_levels.items():
            axes.append((np.searchsorted(levels, designs[name]) + 0.5) / len(levels))
        return np.stack(axes, 1)

    def holds(self, designs: Columns) -> Array:
        """Tell which of some designs belong to this space."""
        if self.pool:
            return np.isin(self.keys(designs), self._pool_keys)
        tests = [(span.min <= designs[name]) & (designs[name] <= span.max) for name, span in self.ranges.items()]
        tests += [np.isin(designs[name].tolist(), values) for name, values in self.choices.items()]
        return np.all(tests, 0)

    def keys(self, designs: Columns) -> Array:
        """Give a key for each design, which is the same for designs that a store takes for the same."""
        return row_keys({name: round_significant(designs[name]) for name in self.names})

    def random(self, generator: np.random.Generator, count: int, taken: Array) -> dict[str, Array]:
        """Draw designs uniformly. A pool may have fewer than `count` left."""
        if self.pool:
            return rows_of(self.pool, generator.permutation(self._free_in_pool(taken))[:count])
        # A held-out sample may have come from the same stream of numbers, so some can be taken.
        designs = self._free_at(generator.random((count, len(self.names))), taken)
        if row_count(designs) < count:
            more = self._free_at(generator.random((len(taken) + count, len(self.names))), taken)
            designs = rows_of(stacked([designs, more]), slice(count))
        return designs

    def sobol(self, seed: int, skip: int, count: int, taken: Array) -> dict[str, Array]:
        """Give the first designs of one scrambled Sobol sequence that are not taken.

        In a pool, they are the free designs nearest to each of the sequence's points after the first `skip`.
        """
        spare = skip if self.pool else len(taken)
        points = unit_points("sobol", count + spare, len(self.names), np.random.default_rng(seed))
        if not self.pool:
            return rows_of(self._free_at(points, taken), slice(count))
        free = self._free_in_pool(taken)
        places = self.unit(rows_of(self.pool, free))
        picked = []
        for point in points[skip:][: len(free)]:
            nearest = np.square(places - point).sum(1).argmin()
            places[nearest] = np.inf
            picked.append(nearest)
        return rows_of(self.pool, free[picked])

    def _free_at(self, unit: Array, taken: Array) -> dict[str, Array]:
        designs = self.at(unit)
        return rows_of(designs, ~np.isin(self.keys(designs), taken)) if len(taken) else designs

    def _free_in_pool(self, taken: Array) -> Array:
        free = np.flatnonzero(~np.isin(self._pool_keys, taken))
        if not len(free):
            raise InputError("Every design of the pool has been picked, or is held out.")
        return free

    @cached_property
    def _pool_keys(self) -> Array:
        return self.keys(self.pool)

    @cached_property
    def _pool_levels(self) -> dict[str, Array]:
        return {name: np.unique(values) for name, values in self.pool.items()}
