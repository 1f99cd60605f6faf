"""From the text of active learning or screening to checked stages: its held-out sweeps, and itself."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neon_hpc.arrays import round_significant
from neon_hpc.config.context import Context
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.active_learning.stage import KEYS, ActiveLearning
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.choosing.settings import TEST_DESIGNS, ActiveSettings, ChoosingSettings, ScreenSettings
from neon_hpc.stages.choosing.stage import Designs
from neon_hpc.stages.screen.stage import Screen
from neon_hpc.stages.surrogate.building import LEARNED_FROM
from neon_hpc.stages.sweep import sampling
from neon_hpc.stages.sweep.building import checked_sweep, listed_cases, on_grid, with_table
from neon_hpc.stages.sweep.settings import Interval, SweepSettings
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.stages.sweep.templates import stored_template
from neon_hpc.store.cases import Cases
from neon_hpc.surrogates.labels import Columns
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.scaling import InputScaling
from neon_hpc.surrogates.space import NONE_TAKEN, Range, Space

SURVEYED_DESIGNS = 256
VERBATIM = ("outputs", "constraints")
HELD_OUT_SEED = 2**40


def build_active_learning(name: str, context: Context) -> list[Stage]:
    at = partial(context.document.at, "stages", name)
    with at():
        settings, why_not_a_number = context.settings(ActiveSettings, with_table(context, name, "pool"), VERBATIM)
        sweeps = _Sweeps(name, context, settings, why_not_a_number)
        space, size = sweeps.designs.space, settings.test if isinstance(settings.test, int) else TEST_DESIGNS
        given: dict[str, Any] = {key: getattr(settings, typed) for key, typed in KEYS.items()}
        if settings.stop.error and settings.validation is None:
            given["validation"] = size
        stages, inputs, taken = list[Stage](), dict[str, Input](), NONE_TAKEN
        for number, (key, source) in enumerate(given.items()):
            if isinstance(source, str | Input):
                inputs[key] = context.input(KEYS[key], source, LEARNED_FROM)[KEYS[key]]
            elif source is not None:
                with at(KEYS[key]):
                    own = replace(space, ranges=_shifted(space, source)) if isinstance(source, dict) else space
                    count = source if isinstance(source, int) else size
                    sampling.check_count([count, space.rows_per_design])
                    drawn = own.random(np.random.default_rng([HELD_OUT_SEED, number]), count, taken)
                taken = np.concatenate([taken, space.keys(drawn)])
                stages.append(sweeps.of(f"{name}_{key}", drawn))
                inputs[key] = Input(stage=stages[-1].name, allow_failed=True)
        known = sweeps.solver.model.outputs(None).variables | sweeps.solver.derived.variables
        for output in [own for own in settings.outputs if known and own not in known]:
            cause = f"The problem has no output '{output}'.{suggestion(output, known)}"
            raise InputError(cause, ("outputs", settings.outputs.index(output)))
        return [*stages, ActiveLearning(name, settings, sweeps.designs, sweeps.solver, inputs, at)]


def build_screen(name: str, context: Context) -> list[Stage]:
    at = partial(context.document.at, "stages", name)
    with at():
        settings, why_not_a_number = context.settings(ScreenSettings, with_table(context, name, "pool"), VERBATIM)
        sweeps = _Sweeps(name, context, settings, why_not_a_number)
        inputs = context.input("surrogate", settings.surrogate, ("surrogate", "active_learning"))
        return [Screen(name, settings, sweeps.designs, sweeps.solver, inputs, at, stored_template)]


def _ranges(intervals: Mapping[str, Interval]) -> dict[str, Range]:
    for name in [name for name, own in intervals.items() if own.min == own.max]:
        raise InputError(f"The range of '{name}' is one value. Put it under 'grid'.", ("ranges", name))
    return {name: Range(own.min, own.max, own.spacing == "log") for name, own in intervals.items()}


def _shifted(space: Space, given: dict[str, Interval | tuple[float, float]]) -> dict[str, Range]:
    other = _ranges(sampling.intervals_of(given))
    for name in sorted(other.keys() - space.ranges.keys()) or ["nothing"] * (not other):
        raise InputError(f"'{name}' has no range here.{suggestion(name, space.ranges)} A stage can stand here too.")
    return space.ranges | other


class _Sweeps:
    """The designs that an entry of the file allows, and sweeps of its problem over some of them."""

    def __init__(
        self, name: str, context: Context, settings: ChoosingSettings, why_not_a_number: Mapping[str, str]
    ) -> None:
        self._name, self._context, self._why_not_a_number = name, context, why_not_a_number
        self._settings = SweepSettings(
            kind="sweep",
            problem=settings.problem,
            grid=settings.grid,
            cases=settings.pool,
            resources=settings.resources,
        )
        pool, self._with_units = listed_cases(context, (name, "pool"), self._settings, why_not_a_number)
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
        self.solver = self.of(f"{name}_solves", _survey(space))
        if any(text.names for text in self.solver.model.template.files.values()):
            raise InputError("Here the name of a file cannot depend on a parameter.", ("problem",))
        goal = settings.objective
        objective = DesignObjective(goal, settings.constraints, len(grid), context.variables) if goal else None
        self.designs = Designs(space, _axes(grid), objective, self.solver.units)

    def of(self, called: str, designs: Columns) -> Sweep:
        cases = on_grid(self._context, self._settings, dict(designs), self._why_not_a_number)
        return checked_sweep(called, self._name, self._context, self._settings, cases, self._with_units)

    def _grid(self, key: str, axes: dict[str, object]) -> Cases:
        try:
            return on_grid(self._context, replace(self._settings, grid=axes), {}, self._why_not_a_number)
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
