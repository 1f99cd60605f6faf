"""Reading results that were made elsewhere, from a CSV file or a COMSOL table export."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.stages.sweep.lengths import LONGEST_PLAUSIBLE, SHORTEST_PLAUSIBLE
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.table.settings import Cartesian, Polar, TableSettings
from neon_hpc.store.cases import Cases
from neon_hpc.text.field_types import OPEN_HINT
from neon_hpc.text.tables import TextFile, TextTable
from neon_hpc.text.units import LENGTH_UNITS

# Values of a grid's axis that are this close are one value with noise, even from single precision.
NOISE = 2e-7
# Rows that fill less of the grid of their values than this are a list of cases, not a grid with gaps.
LEAST_FILL = 0.6
_COMSOL = re.compile(r'%\s*"?Version\W+COMSOL')


@dataclass(frozen=True)
class Imported:
    """A table's results, with the time dependence exp(−iωt).

    Attributes:
        cases: The parameters, as a grid if the rows nearly fill one.
        values: Each output for every case, with NaN at the gaps.
        gaps: Why a case has no result, by its number.
        units: Those of the parameters and outputs that have one.
        notes: Sentences that name what the file holds and is not read.
    """

    cases: Cases
    values: dict[str, Array]
    gaps: dict[int, str]
    units: dict[str, str]
    notes: list[str]


class _Quantity(NamedTuple):
    values: Array  # one for each row
    unit: str | None


class _DistinctValues(NamedTuple):
    values: Array
    places: Array  # of each row's value among them


def read_results(settings: TableSettings, types: Mapping[str, object]) -> Imported:
    """Read a table of results. `types` holds those that the problem, if one is named, needs of its parameters."""
    file = TextFile(settings.file)
    named = [*settings.parameters.values()]
    named += [heading for source in settings.outputs.values() for heading in _headings_of(source)]
    table = file.table(named)
    if settings.rows is not None:
        first, last = (1, settings.rows) if isinstance(settings.rows, int) else settings.rows
        table = table.part(first, last)
    table.check_one_block(settings_matter=True)
    parameters = {name: _parameter(table, name, settings, types.get(name, OPEN_HINT)) for name in settings.parameters}
    outputs = {name: _output(table, name, source) for name, source in settings.outputs.items()}
    units = {name: quantity.unit for name, quantity in (parameters | outputs).items() if quantity.unit}

    is_comsol = any(_COMSOL.match(line.lstrip(' "')) for line in file.lines[: table.header_line])
    by_row = _in_our_convention({name: output.values for name, output in outputs.items()}, settings, is_comsol)
    axes = {name: _without_noise(parameter.values) for name, parameter in parameters.items()}
    rows = _distinct_rows(table, axes, by_row)
    cases, numbers = _cases_of(axes, rows)

    gaps = dict.fromkeys(np.setdiff1d(np.arange(len(cases)), numbers).tolist(), "The table has no row for it.")
    by_case = {}
    for name, values in by_row.items():
        by_case[name] = np.full(len(cases), np.nan, values.dtype)
        by_case[name][numbers] = values[rows]
        for index in np.flatnonzero(~np.isfinite(values[rows])).tolist():
            gaps[int(numbers[index])] = f"Its row, on line {table.lines[rows[index]]}, has no number for '{name}'."
    return Imported(cases, by_case, gaps, units, table.notes(set(map(table.require, named))))


def _headings_of(source: str | int | Cartesian | Polar) -> list[str | int]:
    return [source] if isinstance(source, str | int) else list(vars(source).values())


def _parameter(table: TextTable, name: str, settings: TableSettings, wanted: object) -> _Quantity:
    try:
        column = table.require(settings.parameters[name])
    except InputError as error:
        raise error.under("parameters", name) from None
    values = table.values(column, any_unit=True, wanted=float if name in settings.units else wanted)
    unit = table.unit(column)
    if name in settings.units:
        if unit:
            raise InputError(f"The file already gives the unit of '{table.headings[column].text}'.", ("units", name))
        values = values * 10.0 ** LENGTH_UNITS[settings.units[name]]
        unit = "µm"
    is_bare_wavelength = name == "wavelength" and not unit and values.dtype.kind in "if"
    if is_bare_wavelength and not SHORTEST_PLAUSIBLE <= values.max() < LONGEST_PLAUSIBLE:
        meant = "nm" if values.max() > 1 else "m"
        raise InputError(
            f"Lengths are in µm, which makes a wavelength of {values.max():g} µm. "
            f"Did you mean 'units: {{{name}: {meant}}}'?",
            ("parameters", name),
        )
    return _Quantity(round_significant(values), unit)


def _output(table: TextTable, name: str, source: str | int | Cartesian | Polar) -> _Quantity:
    try:
        columns = [table.require(heading) for heading in _headings_of(source)]
    except InputError as error:
        raise error.under("outputs", name) from None
    parts = [table.numbers(column, allow_gaps=True, any_unit=True) * 1.0 for column in columns]
    unit = table.unit(columns[0])
    if isinstance(source, Cartesian):
        return _Quantity(parts[0] + 1j * parts[1], unit)
    if not isinstance(source, Polar):
        return _Quantity(parts[0], unit)
    angle_unit = table.headings[columns[1]].unit.lower()
    if not angle_unit.startswith(("deg", "°", "rad")) or unit.lower() == "db":
        cause = "Give the phase's unit in its heading, (deg) or (rad), and the magnitude not in dB."
        raise InputError(cause, ("outputs", name))
    phase = parts[1] if angle_unit.startswith("rad") else np.radians(parts[1])
    return _Quantity(parts[0] * np.exp(1j * phase), unit)


def _in_our_convention(outputs: dict[str, Array], settings: TableSettings, is_comsol: bool) -> dict[str, Array]:
    convention = settings.convention or ("exp(+iwt)" if is_comsol else None)
    if convention is None and any(np.iscomplexobj(values) for values in outputs.values()):
        raise InputError(
            f"{settings.file} holds complex values, and does not show their time dependence. "
            "Add 'convention: exp(-iwt)', or 'exp(+iwt)' as in COMSOL and most engineering tools.",
            ("file",),
        )
    return {name: values.conj() for name, values in outputs.items()} if convention == "exp(+iwt)" else outputs


def _without_noise(values: Array) -> _DistinctValues:
    """Give a column's distinct values. Of those that differ only by noise, the one with the fewest digits stands."""
    distinct, places = np.unique(values, return_inverse=True)
    if distinct.dtype.kind != "f":
        return _DistinctValues(distinct, places)
    is_new = np.r_[True, np.diff(distinct) > NOISE * abs(distinct[1:]) + 1e-14 * abs(distinct).max()]
    cluster = is_new.cumsum() - 1
    kept = distinct[is_new]
    for index in np.unique(cluster[~is_new]):
        kept[index] = min(distinct[cluster == index].tolist(), key=lambda value: len(repr(value)))
    return _DistinctValues(kept, cluster[places])


def _distinct_rows(table: TextTable, axes: Mapping[str, _DistinctValues], outputs: Mapping[str, Array]) -> Array:
    """Give the first row of each set of parameters, and refuse a later one that has other results."""
    places = np.stack([axis.places for axis in axes.values()], axis=1)
    _, firsts, same_as = np.unique(places, axis=0, return_index=True, return_inverse=True)
    first_alike = firsts[same_as.ravel()]
    for name, values in outputs.items():
        scale = np.abs(values[np.isfinite(values)]).max(initial=0)
        agrees = np.isclose(values, values[first_alike], rtol=1e-6, atol=1e-9 * scale, equal_nan=True)
        if not agrees.all():
            row = agrees.argmin()
            raise InputError(
                f"{table.path}, lines {table.lines[first_alike[row]]} and {table.lines[row]}: the same parameters "
                f"have different values of '{name}'. Is a swept column missing from 'parameters'?",
                ("parameters",),
            )
    return np.sort(firsts)


def _cases_of(axes: Mapping[str, _DistinctValues], rows: Array) -> tuple[Cases, Array]:
    """Give the cases, as a grid or else as a list, and the number of the case in each of these rows."""
    shape = [len(axis.values) for axis in axes.values()]
    if len(rows) < LEAST_FILL * math.prod(shape):
        listed = {name: axis.values[axis.places[rows]] for name, axis in axes.items()}
        return combine(listed, {}), np.arange(len(rows))
    numbers = np.ravel_multi_index([axis.places[rows] for axis in axes.values()], shape)
    return combine({}, {name: axis.values for name, axis in axes.items()}), np.asarray(numbers)
