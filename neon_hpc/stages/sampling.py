"""From a grid, a sample or a table to the cases of a sweep."""

import math
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.problems.shapes import Span
from neon_hpc.problems.tables import Table, TextFile
from neon_hpc.stages.settings import MAX_CASES, CaseTable, Interval, Sample, Steps
from neon_hpc.store.cases import Cases, Column

CASE = "case"
MAX_SAMPLED_VALUES = 200_000_000


def check_count(sizes: Collection[int]) -> None:
    if (count := math.prod(sizes)) > MAX_CASES:
        raise InputError(f"This makes {count:,} cases, and a stage may have {MAX_CASES:,}. Does a step lack its unit?")


def combine(listed: Mapping[str, Array], grid: Mapping[str, Array]) -> Cases:
    """Each listed case at each point of the grid."""
    sizes = {CASE: len(next(iter(listed.values()), [0]))} if listed or not grid else {}
    sizes |= {name: len(values) for name, values in grid.items()}
    check_count(sizes.values())
    columns = {name: Column((CASE,), round_significant(values)) for name, values in listed.items()}
    return Cases(sizes, columns | {name: Column((name,), values) for name, values in grid.items()})


def axis_values(axis: Steps | list[Any], why_not_a_number: Mapping[str, str]) -> Array:
    if isinstance(axis, list):
        values = round_significant(as_column(axis, why_not_a_number))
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
        if not isinstance(value, str) and not abs(value) < (2**53 if isinstance(value, int) else math.inf):
            raise InputError(f"{value} is not finite, or has too many digits.", path)
    texts = [index for index, value in enumerate(values) if isinstance(value, str)]
    if 0 < len(texts) < len(values):
        text = values[texts[0]]
        raise InputError(
            why_not_a_number.get(text, f"'{text}' is text, and other values here are numbers."), (texts[0],)
        )
    return np.array(values)


def intervals_of(ranges: Mapping[str, Span | Interval]) -> dict[str, Interval]:
    """One for each parameter. The order in which they were given does not matter."""
    intervals: dict[str, Interval] = {}
    for name, given in sorted(ranges.items()):
        try:
            interval = given if isinstance(given, Interval) else Interval(min=given[0], max=given[1])
        except InputError as error:
            raise InputError(str(error), ("ranges", name)) from None
        intervals |= {f"{name}{i + 1}": interval for i in range(interval.size)} if interval.size else {name: interval}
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
            entries |= (
                {f"{name}{i + 1}": item for i, item in enumerate(value)} if isinstance(value, list) else {name: value}
            )
        if odd := entries.keys() ^ flat[0].keys():
            raise InputError(f"Only one of this case and the first gives '{min(odd)}'.", (index,))
    if not flat or not flat[0]:
        raise InputError("There are no cases.")
    return {name: as_column([row[name] for row in flat], why_not_a_number) for name in flat[0]}


def listed_in_table(settings: CaseTable, wanted: Collection[str] | None) -> tuple[dict[str, Array], set[str]]:
    """The columns that are `wanted`, or all of them; and the names of those that carry a unit."""
    file = TextFile(settings.file)
    headings = {name: name for name in wanted or ()} | settings.columns
    table = file.table(headings.values())
    found = {name: table.require(heading) for name, heading in settings.columns.items()}
    if wanted is None:
        found |= {
            h.name: table.require(h.name) for i, h in enumerate(table.headings) if h.name and i not in found.values()
        }
    for name in sorted(headings.keys() - found.keys()):
        if (column := table.find(name)) is not None and not _is_another(table, column, name, headings):
            found[name] = column
    if settings.rows and settings.rows > len(table.lines):
        raise InputError(f"{settings.file} has only {len(table.lines):,} rows.", ("rows",))
    ordered = sorted(found, key=found.__getitem__)
    return {name: table.values(found[name])[: settings.rows] for name in ordered}, {
        n for n in found if table.has_unit(found[n])
    }


def _is_another(table: Table, column: int, name: str, wanted: Collection[str]) -> bool:
    """A column 'L' does not serve the parameter l where L is a parameter too."""
    return table.headings[column].name != name and table.headings[column].name in wanted
