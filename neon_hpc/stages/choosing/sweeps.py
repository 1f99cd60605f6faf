"""The designs that an entry of the file allows, and sweeps of its problem over some of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neon_hpc.arrays import round_significant
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.choosing.settings import ChoosingSettings
from neon_hpc.stages.choosing.stage import Designs
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.sweep import sampling
from neon_hpc.stages.sweep.cases import listed_cases, on_grid
from neon_hpc.stages.sweep.settings import Interval, SweepSettings
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.store.cases import Cases
from neon_hpc.surrogates.labels import Columns
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.scaling import InputScaling
from neon_hpc.surrogates.space import Range, Space

SURVEYED_DESIGNS = 256
VERBATIM = ("outputs", "constraints")


def _ranges(intervals: Mapping[str, Interval]) -> dict[str, Range]:
    for name in [name for name, own in intervals.items() if own.min == own.max]:
        raise InputError(f"The range of '{name}' is one value. Put it under 'grid'.", ("ranges", name))
    return {name: Range(own.min, own.max, own.spacing == "log") for name, own in intervals.items()}


def shifted_ranges(space: Space, given: dict[str, Interval | tuple[float, float]]) -> dict[str, Range]:
    other = _ranges(sampling.intervals_of(given))
    for name in sorted(other.keys() - space.ranges.keys()) or ["nothing"] * (not other):
        raise InputError(f"'{name}' has no range here.{suggestion(name, space.ranges)} A stage can stand here too.")
    return space.ranges | other


class DesignSweeps:
    """The designs that an entry of the file allows, and sweeps of its problem over some of them."""

    def __init__(self, entry: Entry, settings: ChoosingSettings) -> None:
        self._entry = entry
        self._settings = SweepSettings(
            kind="sweep",
            problem=settings.problem,
            grid=settings.grid,
            cases=settings.pool,
            resources=settings.resources,
        )
        listed = listed_cases(entry, self._settings, "pool")
        pool, self._with_units = listed.columns, listed.with_units
        grid, choices = self._grid("grid", settings.grid), self._grid("choices", settings.choices)
        ranges, axes = _ranges(sampling.intervals_of(settings.ranges)), _axes(choices)
        for twice in ranges.keys() & axes.keys():
            raise InputError(f"'{twice}' has a range too.", ("choices", twice))
        if axes and not ranges:
            pool, axes = choices.take(np.arange(len(choices))), {}
        space = Space(ranges=ranges, choices=axes, pool=pool, conditions=grid.take(np.arange(len(grid))))
        if pool:
            distinct = np.sort(np.unique(space.keys(pool), return_index=True)[1])
            space = replace(space, pool={key: round_significant(own[distinct]) for key, own in sorted(pool.items())})
        InputScaling.of(space.values())  # which refuses complex ones
        self.solver = self.of(f"{entry.name}_solves", _survey(space))
        if any(text.names for text in self.solver.swept.template.files.values()):
            raise InputError("Here the name of a file cannot depend on a parameter.", ("problem",))
        goal = settings.objective
        objective = DesignObjective(goal, settings.constraints, len(grid), entry.context.variables) if goal else None
        self.designs = Designs(space, _axes(grid), objective, self.solver.units)

    def of(self, called: str, designs: Columns) -> Sweep:
        cases = on_grid(self._entry, self._settings, designs)
        return Sweep.over(self._entry, called, self._settings, cases, self._with_units)

    def _grid(self, key: str, axes: dict[str, object]) -> Cases:
        try:
            return on_grid(self._entry, replace(self._settings, grid=axes), {})
        except InputError as error:
            raise InputError(str(error), (key, *error.path[1:])) from None


def _axes(grid: Cases) -> dict[str, np.ndarray]:
    return {name: column.values for name, column in grid.columns.items()}


def _survey(space: Space) -> Columns:
    """Designs that show the extremes, from which the cost of a solve and the size of its outputs are worked out."""
    if space.pool:
        return space.pool
    count = max([SURVEYED_DESIGNS, *map(len, space.choices.values())])
    unit = np.random.default_rng(0).random((count, len(space.names)))
    unit[:, len(space.ranges) :] = (np.arange(count)[:, None] + 0.5) / count
    corners = np.vstack([unit.round(), np.zeros_like(unit[:1]), np.ones_like(unit[:1])])
    return space.at(np.vstack([unit, corners]))
