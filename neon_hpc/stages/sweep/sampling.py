"""From a grid, a sample or a table to the cases of a sweep."""

import math
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.sweep.settings import MAX_CASES, Interval, Sample, Steps
from neon_hpc.store.cases import Cases, Column
from neon_hpc.text.spelling import is_code, is_long_whole_number

CASE = "case"
MAX_AXES = 30  # NumPy has a limit, and outputs add dimensions of their own
MAX_SAMPLED_VALUES = 200_000_000


def check_count(sizes: Collection[int]) -> None:
    if (count := math.prod(sizes)) > MAX_CASES:
        raise InputError(f"This makes {count:,} cases, and a stage may have {MAX_CASES:,}. Does a step lack its unit?")


def combine(listed: Mapping[str, Array], grid: Mapping[str, Array]) -> Cases:
    """Each listed case at each point of the grid."""
    sizes = {CASE: len(next(iter(listed.values()), [0]))} if listed or not grid else {}
    sizes |= {name: len(values) for name, values in grid.items()}
    check_count(sizes.values())
    if len(grid) > MAX_AXES:
        raise InputError(
            f"A grid may have {MAX_AXES} parameters, and this has {len(grid)}. Put those with one value under "
            "variables, or list the cases under 'cases'."
        )
    columns = {name: Column((CASE,), round_significant(values)) for name, values in listed.items()}
    return Cases(sizes, columns | {name: Column((name,), values) for name, values in grid.items()})


def axis_values(axis: Steps | list[Any], why_not_a_number: Mapping[str, str]) -> Array:
    if isinstance(axis, list):
        values = round_significant(as_column(axis, why_not_a_number))
    elif axis.whole_step is not None:
        values = axis.start + axis.whole_step * np.arange(axis.size)  # exactly, since they may be long seeds
    elif axis.count:
        spaced = np.geomspace if axis.spacing == "log" else np.linspace
        values = _tidied(spaced(axis.start, axis.stop, axis.count), axis)
    else:
        values = _tidied(axis.start + np.arange(axis.size) * (axis.step or 0), axis)
    distinct, first = np.unique(values, return_index=True)
    if len(distinct) < len(values):
        repeated = np.delete(values, first)[0]
        raise InputError(f"The value {repeated} stands twice on this axis.")
    return values


def _tidied(values: Array, axis: Steps) -> Array:
    """Without rounding's traces, so that a range through zero holds zero, and one of whole numbers holds integers."""
    if axis.spacing == "linear":
        values = np.where(abs(values) < 1e-13 * abs(values).max(), 0, values)
    values = round_significant(values)
    is_whole = isinstance(axis.start, int) and isinstance(axis.stop, int) and not (values % 1).any()
    return values.astype(np.int64) if is_whole else values


def as_column(values: list[Any], why_not_a_number: Mapping[str, str]) -> Array:
    if not values:
        raise InputError("There are no values.")
    for index, value in enumerate(values):
        path: KeyPath = (index,)
        if not isinstance(value, str | int | float | complex):
            raise InputError(f"A parameter's value is a number or text; got {value!r}.", path)
        if not isinstance(value, str) and not abs(value) < (2**63 if isinstance(value, int) else math.inf):
            raise InputError(f"{value} is not finite, or has too many digits.", path)
    texts = [index for index, value in enumerate(values) if isinstance(value, str)]
    if texts and all(is_code(values[index]) for index in texts) and not any(isinstance(v, float) for v in values):
        return np.array(list(map(str, values)))  # ids such as 08, 09 and 10
    if 0 < len(texts) < len(values):
        text = values[texts[0]]
        raise InputError(
            why_not_a_number.get(text, f"'{text}' is text, and other values here are numbers."), (texts[0],)
        )
    column = np.array(values)
    for index, value in enumerate(values if column.dtype.kind in "fc" else ()):
        if isinstance(value, int) and is_long_whole_number(str(value)):
            raise InputError(
                f"{value} would lose its last digits, as other values here are not written as whole numbers. "
                "Write them all so, or add .0 to have this one rounded.",
                (index,),
            )
    return column


def intervals_of(ranges: Mapping[str, Span | Interval]) -> dict[str, Interval]:
    """One for each parameter. The order in which they were given does not matter."""
    intervals: dict[str, Interval] = {}
    for name, given in sorted(ranges.items()):
        try:
            interval = given if isinstance(given, Interval) else Interval(min=given[0], max=given[1])
        except InputError as error:
            raise InputError(str(error), ("ranges", name)) from None
        names = [f"{name}{i + 1}" for i in range(interval.size)] if interval.size else [name]
        if twice := intervals.keys() & names:
            raise InputError(f"'{min(twice)}' has two ranges.", ("ranges", name))
        intervals |= dict.fromkeys(names, interval)
    return intervals


def sampled(sample: Sample) -> dict[str, Array]:
    """A Sobol or uniform sample keeps its points when the count is raised."""
    from scipy.stats import qmc

    intervals = intervals_of(sample.ranges)
    check_count([sample.count])
    if sample.count * len(intervals) > MAX_SAMPLED_VALUES or len(intervals) > qmc.Sobol.MAXDIM:
        raise InputError(f"A sample may hold {MAX_SAMPLED_VALUES:,} numbers, of {qmc.Sobol.MAXDIM:,} parameters.")
    generator = np.random.default_rng(sample.seed)
    if sample.method == "uniform":
        unit = generator.random((sample.count, len(intervals)))
    else:
        engine = qmc.Sobol if sample.method == "sobol" else qmc.LatinHypercube
        with warnings.catch_warnings(action="ignore"):  # that a count is not a power of two
            unit = engine(len(intervals), rng=generator).random(sample.count)
    return {
        name: span.min * (span.max / span.min) ** u if span.spacing == "log" else span.min + (span.max - span.min) * u
        for (name, span), u in zip(intervals.items(), unit.T, strict=True)
    }


def listed_inline(rows: list[dict[str, Any]], why_not_a_number: Mapping[str, str]) -> dict[str, Array]:
    flat: list[dict[str, Any]] = [{} for _ in rows]
    for index, row in enumerate(rows):
        entries = flat[index]
        for name, value in row.items():
            given = (
                {f"{name}{i + 1}": item for i, item in enumerate(value)} if isinstance(value, list) else {name: value}
            )
            if twice := entries.keys() & given:
                raise InputError(f"This case gives '{min(twice)}' twice.", (index, name))
            entries |= given
        if odd := entries.keys() ^ flat[0].keys():
            raise InputError(f"Only one of this case and the first gives '{min(odd)}'.", (index,))
    if not flat or not flat[0]:
        raise InputError("There are no cases.")
    return {name: as_column([row[name] for row in flat], why_not_a_number) for name in flat[0]}
