"""Results that were made elsewhere, from a CSV file or a COMSOL table export."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.cases import Cases
from neon_hpc.text.tables import TextFile, TextTable
from neon_hpc.text.units import LENGTH_UNITS

# Values of a grid's axis that are this close are one value with noise, even from single precision.
NOISE = 2e-7
# Rows that fill less of the grid of their values than this are a list of cases, not a grid with gaps.
LEAST_FILL = 0.6
_COMSOL = re.compile(r'%\s*"?Version\W+COMSOL')


@dataclass(frozen=True, kw_only=True)
class Cartesian:
    real: str | int
    imag: str | int


@dataclass(frozen=True, kw_only=True)
class Polar:
    """The heading of `phase` must give its unit, (deg) or (rad)."""

    magnitude: str | int
    phase: str | int


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """`parameters` and `outputs` map our names to the file's headings. `units` gives those that headings lack.

    `ports` are the heights, with the pillar standing on 0, to which the file's phases are referred.
    """

    kind: Literal["table"]
    file: str
    parameters: dict[str, str | int]
    outputs: dict[str, str | int | Cartesian | Polar]
    units: dict[str, str] = field(default_factory=dict)
    convention: Literal["exp(-iwt)", "exp(+iwt)"] | None = None
    problem: str | None = None
    ports: Span | None = None
    rows: int | tuple[int, int] | None = None  # the first so many, or the first and the last, counted from 1

    def __post_init__(self) -> None:
        for key in ("parameters", "outputs"):
            if not getattr(self, key):
                raise InputError(f"A table needs {key}.", (key,))
        for name, unit in self.units.items():
            if name not in self.parameters or unit not in LENGTH_UNITS:
                raise InputError("units maps parameters to nm, um, mm, cm or m.", ("units", name))
        if self.ports and not self.problem:
            raise InputError("To move phases from the ports, name the 'problem' that the rows belong to.", ("ports",))


@dataclass(frozen=True)
class Imported:
    """`values` has an entry for every case, NaN where `gaps` says why there is none. Time dependence is exp(−iωt)."""

    cases: Cases
    values: dict[str, Array]
    gaps: dict[int, str]
    units: dict[str, str]
    notes: list[str] = field(default_factory=list)


def read_results(settings: TableSettings, types: Mapping[str, Any]) -> Imported:
    """`types` holds those that the problem, if one is named, needs of its parameters."""
    file = TextFile(settings.file)
    sources = {
        name: [source] if isinstance(source, str | int) else list(vars(source).values())
        for name, source in settings.outputs.items()
    }
    named = [*settings.parameters.values(), *(heading for headings in sources.values() for heading in headings)]
    table = file.table(named)
    if settings.rows is not None:
        table = table.part(*((1, settings.rows) if isinstance(settings.rows, int) else settings.rows))
    table.check_one_block(settings_matter=True)
    units: dict[str, str] = {}
    parameters = {name: _parameter(table, name, settings, types.get(name, Any), units) for name in settings.parameters}
    outputs = {name: _output(table, name, source, units) for name, source in settings.outputs.items()}

    is_comsol = any(_COMSOL.match(line.lstrip(' "')) for line in file.lines[: table.header_line])
    convention = settings.convention or ("exp(+iwt)" if is_comsol else None)
    if convention is None and any(np.iscomplexobj(values) for values in outputs.values()):
        raise InputError(
            f"{settings.file} holds complex values, and does not show their time dependence. "
            "Add 'convention: exp(-iwt)', or 'exp(+iwt)' as in COMSOL and most engineering tools.",
            ("file",),
        )
    if convention == "exp(+iwt)":
        outputs = {name: values.conj() for name, values in outputs.items()}
    return replace(_arranged(table, parameters, outputs, units), notes=table.notes(set(map(table.require, named))))


def _parameter(table: TextTable, name: str, settings: TableSettings, wanted: Any, units: dict[str, str]) -> Array:
    try:
        column = table.require(settings.parameters[name])
    except InputError as error:
        raise error.under("parameters", name) from None
    values, unit = (
        table.values(column, any_unit=True, wanted=float if name in settings.units else wanted),
        table.unit(column),
    )
    if name in settings.units:
        if unit:
            raise InputError(f"The file already gives the unit of '{table.headings[column].text}'.", ("units", name))
        values, unit = values * 10.0 ** LENGTH_UNITS[settings.units[name]], "µm"
    if unit:
        units[name] = unit
    elif name == "wavelength" and values.dtype.kind in "if" and not 1e-3 <= values.max() < 100:
        hint = f"'units: {{{name}: {'nm' if values.max() > 1 else 'm'}}}'"
        raise InputError(
            f"Lengths are in µm, which makes a wavelength of {values.max():g} µm. Did you mean {hint}?",
            ("parameters", name),
        )
    return round_significant(values)


def _output(table: TextTable, name: str, source: str | int | Cartesian | Polar, units: dict[str, str]) -> Array:
    try:
        columns = [
            table.require(heading) for heading in ([source] if isinstance(source, str | int) else vars(source).values())
        ]
    except InputError as error:
        raise error.under("outputs", name) from None
    first, *second = (table.numbers(column, allow_gaps=True, any_unit=True) * 1.0 for column in columns)
    if unit := table.unit(columns[0]):
        units[name] = unit
    if isinstance(source, Polar):
        angle_unit = table.headings[columns[1]].unit.lower()
        if not angle_unit.startswith(("deg", "°", "rad")) or unit.lower() == "db":
            raise InputError(
                "Give the phase's unit in its heading, (deg) or (rad), and the magnitude not in dB.", ("outputs", name)
            )
        return first * np.exp(1j * (second[0] if angle_unit.startswith("rad") else np.radians(second[0])))
    return first + 1j * second[0] if second else first


def _without_noise(values: Array) -> tuple[Array, Array]:
    """The distinct values, and each row's place among them. Of those that differ by noise, the shortest stands."""
    distinct, places = np.unique(values, return_inverse=True)
    if distinct.dtype.kind != "f":
        return distinct, places
    is_new = np.r_[True, np.diff(distinct) > NOISE * abs(distinct[1:]) + 1e-14 * abs(distinct).max()]
    cluster, axis = is_new.cumsum() - 1, distinct[is_new]
    for index in np.unique(cluster[~is_new]):
        axis[index] = min(distinct[cluster == index].tolist(), key=lambda value: len(repr(value)))
    return axis, cluster[places]


def _arranged(
    table: TextTable, parameters: dict[str, Array], outputs: dict[str, Array], units: dict[str, str]
) -> Imported:
    axes = {name: _without_noise(values) for name, values in parameters.items()}
    places = np.stack([place for _, place in axes.values()], axis=1)
    _, firsts, same_as = np.unique(places, axis=0, return_index=True, return_inverse=True)
    twin = firsts[same_as.ravel()]
    for name, values in outputs.items():
        scale = np.abs(values[np.isfinite(values)]).max(initial=0)
        if len(
            clash := np.flatnonzero(~np.isclose(values, values[twin], rtol=1e-6, atol=1e-9 * scale, equal_nan=True))
        ):
            raise InputError(
                f"{table.path}, lines {table.lines[twin[clash[0]]]} and {table.lines[clash[0]]}: "
                "the same parameters have different "
                f"values of '{name}'. Is a swept column missing from 'parameters'?",
                ("parameters",),
            )
    shape = [len(axis) for axis, _ in axes.values()]
    rows = np.sort(firsts)
    if len(rows) >= LEAST_FILL * math.prod(shape):
        cases, numbers = (
            combine({}, {name: axis for name, (axis, _) in axes.items()}),
            np.ravel_multi_index(tuple(places[rows].T), shape),
        )
    else:
        cases, numbers = (
            combine({name: axis[place[rows]] for name, (axis, place) in axes.items()}, {}),
            np.arange(len(rows)),
        )
    gaps = dict.fromkeys(np.setdiff1d(np.arange(len(cases)), numbers).tolist(), "The table has no row for it.")
    values_by_case = {name: np.full(len(cases), np.nan, values.dtype) for name, values in outputs.items()}
    for name, values in outputs.items():
        values_by_case[name][numbers] = values[rows]
        for index in np.flatnonzero(~np.isfinite(values[rows])).tolist():
            gaps[int(numbers[index])] = f"Its row, on line {table.lines[rows[index]]}, has no number for '{name}'."
    return Imported(cases, values_by_case, gaps, units)
