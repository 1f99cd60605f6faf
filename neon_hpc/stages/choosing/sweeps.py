"""The designs that an entry of the file allows, and sweeps of its problem over some of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.problems.ranges import Interval, intervals_of
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.choosing.designs import Designs
from neon_hpc.stages.choosing.settings import ChoosingSettings
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.sweep.cases import listed_cases, on_grid
from neon_hpc.stages.sweep.settings import SweepSettings
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.store.cases import Cases
from neon_hpc.surrogates.labels import Columns, rows_of
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.scaling import InputScaling
from neon_hpc.surrogates.space import Space

SURVEYED_DESIGNS = 256
VERBATIM = ("outputs", "constraints")  # the keys whose text is not worked out when an entry is read


class DesignSweeps:
    """Reads and checks the keys that active learning and screening share.

    Attributes:
        designs: What may be chosen.
        solver: The sweep that solves what is chosen. Until then, its cases are a survey of the space.
    """

    def __init__(self, entry: Entry, settings: ChoosingSettings) -> None:
        self._entry = entry
        self._settings = SweepSettings(
            kind="sweep",
            problem=settings.problem,
            grid=settings.grid,
            cases=settings.pool,
            resources=settings.resources,
        )
        pool = listed_cases(entry, self._settings, "pool")
        self._with_units = pool.with_units
        grid = self._grid("grid", settings.grid)
        choices = self._grid("choices", settings.choices)
        space = _space(design_ranges(settings.ranges), choices, pool.columns, grid)
        InputScaling.of(space.values())  # which refuses complex ones
        self.solver = self.sweep(f"{entry.name}_solves", _survey(space))
        self.solver.knows_cases = False
        if any(path.names for path in self.solver.swept.template.files.values()):
            raise InputError("Here the name of a file cannot depend on a parameter.", ("problem",))
        objective = None
        if settings.objective:
            singles = [*space.values(), *self.solver.swept.outputs().variables, *self.solver.derived.variables]
            variables = entry.context.variables
            objective = DesignObjective(settings.objective, settings.constraints, len(grid), variables, singles)
        self.designs = Designs(space, _axes(grid), objective, self.solver.units)

    def sweep(self, name: str, designs: Columns) -> Sweep:
        """Give a sweep that solves these designs at every condition, into a group of this name."""
        cases = on_grid(self._entry, self._settings, designs)
        return Sweep.over(self._entry, name, self._settings, cases, self._with_units)

    def _grid(self, key: str, axes: dict[str, object]) -> Cases:
        """Read axes as a sweep reads its grid, and show their errors at `key`."""
        try:
            return on_grid(self._entry, replace(self._settings, grid=axes), {})
        except InputError as error:
            raise InputError(str(error), (key, *error.path[1:])) from None


def design_ranges(given: Mapping[str, Span | Interval]) -> dict[str, Interval]:
    """Give an interval for each parameter as `intervals_of` does, and refuse one that leaves nothing to choose."""
    intervals = intervals_of(given)
    for name, interval in intervals.items():
        if interval.min == interval.max:
            raise InputError(f"The range of '{name}' is one value. Put it under 'grid'.", ("ranges", name))
    return intervals


def _space(ranges: dict[str, Interval], choices: Cases, pool: Columns, grid: Cases) -> Space:
    """With no ranges, every combination of the choices is a design of a pool. A pool holds each design once."""
    conditions = _all_rows(grid)
    if ranges:
        if twice := ranges.keys() & choices.columns.keys():
            raise InputError(f"'{min(twice)}' has a range too.", ("choices", min(twice)))
        return Space(ranges=ranges, choices=_axes(choices), conditions=conditions)
    designs = dict(pool) or _all_rows(choices)
    if not designs:
        raise InputError("The pool has none of the problem's parameters.", ("pool",))
    _, first_of_each = np.unique(Space(pool=designs).keys(designs), return_index=True)
    distinct = rows_of(designs, np.sort(first_of_each))
    return Space(pool={name: round_significant(distinct[name]) for name in sorted(distinct)}, conditions=conditions)


def _axes(grid: Cases) -> dict[str, Array]:
    return {name: column.values for name, column in grid.columns.items()}


def _all_rows(grid: Cases) -> dict[str, Array]:
    return grid.take(np.arange(len(grid)))


def _survey(space: Space) -> Columns:
    """Give designs that show the extremes, from which the cost of a solve and the size of its outputs are found."""
    if space.pool:
        return space.pool
    count = max([SURVEYED_DESIGNS, *map(len, space.choices.values())])
    points = np.random.default_rng(0).random((count, len(space.names)))
    points[:, len(space.ranges) :] = (np.arange(count)[:, None] + 0.5) / count  # so that every choice is among them
    corners = [points.round(), np.zeros_like(points[:1]), np.ones_like(points[:1])]
    return space.at(np.vstack([points, *corners]))
