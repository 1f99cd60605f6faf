"""The designs that may be picked, and the conditions at which each is solved."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from neon_hpc.arrays import Array, round_significant, row_keys
from neon_hpc.errors import InputError
from neon_hpc.surrogates.labels import Columns, row_count, rows_of, stacked

NONE_TAKEN = np.zeros(0, "S16")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    is_log: bool = False

    def at(self, unit: Array) -> Array:
        return self.low * (self.high / self.low) ** unit if self.is_log else self.low + (self.high - self.low) * unit

    def unit(self, values: Array) -> Array:
        if self.is_log:
            return np.log(values / self.low) / np.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)


@dataclass(frozen=True, kw_only=True)
class Space:
    """A design is a row of the `pool`, or else a value from each of `ranges` and `choices`.

    It is solved at every row of `conditions`.
    """

    ranges: dict[str, Range] = field(default_factory=dict)
    choices: dict[str, Array] = field(default_factory=dict)
    pool: dict[str, Array] = field(default_factory=dict)
    conditions: dict[str, Array] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.ranges, *self.choices, *self.pool]

    @property
    def rows_per_design(self) -> int:
        return row_count(self.conditions) if self.conditions else 1

    def values(self) -> dict[str, Array]:
        """Those that each parameter can take; of a range, its ends."""
        ends = {name: np.array([own.low, own.high], float) for name, own in self.ranges.items()}
        return dict(sorted((ends | self.choices | self.pool | self.conditions).items()))

    def described(self) -> dict[str, Any]:
        listed = {name: own.tolist() for name, own in (self.choices | self.conditions).items()}
        return listed | {name: [own.low, own.high, own.is_log] for name, own in self.ranges.items()}

    def rows(self, designs: Columns, conditions: Array | slice = slice(None)) -> dict[str, Array]:
        """One design's rows lie together."""
        own = rows_of(self.conditions, conditions)
        each = {name: np.repeat(designs[name], row_count(own) if own else 1) for name in self.names}
        return each | {name: np.tile(values, row_count(designs)) for name, values in own.items()}

    def at(self, unit: Array) -> dict[str, Array]:
        """From points of the unit cube, which has an axis for each range and then for each choice."""
        axes = dict(zip(self.names, unit.T, strict=True))
        return {name: own.at(axes[name]) for name, own in self.ranges.items()} | {
            name: own[(axes[name] * len(own)).astype(int).clip(max=len(own) - 1)] for name, own in self.choices.items()
        }

    def unit(self, designs: Columns) -> Array:
        """The inverse of `at`. A pool's columns are placed by the rank of their values."""
        axes = [own.unit(designs[name]) for name, own in self.ranges.items()]
        axes += [((designs[name][:, None] == own).argmax(1) + 0.5) / len(own) for name, own in self.choices.items()]
        axes += [(np.searchsorted(own, designs[name]) + 0.5) / len(own) for name, own in self._levels.items()]
        return np.stack(axes, 1)

    def holds(self, designs: Columns) -> Array:
        if self.pool:
            return np.isin(self.keys(designs), self._pool_keys)
        inside = [(own.low <= designs[name]) & (designs[name] <= own.high) for name, own in self.ranges.items()]
        return np.all(inside + [np.isin(designs[name].tolist(), own) for name, own in self.choices.items()], 0)

    def keys(self, designs: Columns) -> Array:
        return row_keys({name: round_significant(designs[name]) for name in self.names})

    def random(self, generator: np.random.Generator, count: int, taken: Array) -> dict[str, Array]:
        """None whose key is `taken`. A pool may have fewer than `count` left."""
        if self.pool:
            return rows_of(self.pool, generator.permutation(self._free(taken))[:count])
        # A held-out sample may have come from the same stream of numbers, so some can be taken.
        found = self._not_taken(self.at(generator.random((count, len(self.names)))), taken)
        if row_count(found) < count:
            more = self._not_taken(self.at(generator.random((len(taken) + count, len(self.names)))), taken)
            found = rows_of(stacked([found, more]), slice(count))
        return found

    def sobol(self, seed: int, skip: int, count: int, taken: Array) -> dict[str, Array]:
        """The first points of one scrambled sequence that are not taken.

        In a pool, the free design nearest to each of its points after the first `skip`.
        """
        from scipy.stats import qmc

        with warnings.catch_warnings(action="ignore"):  # that a count is not a power of two
            points = qmc.Sobol(len(self.names), rng=seed).random(count + (skip if self.pool else len(taken)))
        if not self.pool:
            return rows_of(self._not_taken(self.at(points), taken), slice(count))
        free, picked = self._free(taken), []
        places = self.unit(rows_of(self.pool, free))
        for point in points[skip:][: len(free)]:
            picked.append(np.square(places - point).sum(1).argmin())
            places[picked[-1]] = np.inf
        return rows_of(self.pool, free[picked])

    def _not_taken(self, designs: dict[str, Array], taken: Array) -> dict[str, Array]:
        return rows_of(designs, ~np.isin(self.keys(designs), taken)) if len(taken) else designs

    def _free(self, taken: Array) -> Array:
        if not len(free := np.flatnonzero(~np.isin(self._pool_keys, taken))):
            raise InputError("Every design of the pool has been picked, or is held out.")
        return free

    @cached_property
    def _pool_keys(self) -> Array:
        return self.keys(self.pool)

    @cached_property
    def _levels(self) -> dict[str, Array]:
        return {name: np.unique(values) for name, values in self.pool.items()}
