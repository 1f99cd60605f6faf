"""Users' tables of n and k, or of ε, against wavelength, energy or frequency."""

import itertools
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.database_page import read_page
from neon_hpc.problems.dispersion import Curve, Dispersion
from neon_hpc.text.files import once_per_version
from neon_hpc.text.tables import MAX_LINES_ABOVE_HEADER, HeaderLine, TextFile, TextTable, names_in_header, plain_name
from neon_hpc.text.units import LENGTH_UNITS

# The µm in one of each unit of length.
_LENGTHS = {unit: 10.0**power for unit, power in LENGTH_UNITS.items()}
_LENGTHS |= dict.fromkeys(("å", "angstrom", "angstroms"), 1e-4)
# A wavelength in µm times its energy, frequency or wavenumber in each unit.
_RECIPROCALS = {
    "ev": 1.2398419843320026,
    "mev": 1239.8419843320026,
    "hz": 299792458e6,
    "ghz": 299792.458,
    "thz": 299.792458,
}
_RECIPROCALS |= dict.fromkeys(("1/cm", "cm1", "cm^1", "cm⁻¹"), 1e4)
_NM_PER_UM = 1000

_WAVELENGTHS = ("wavelength", "wavelengths", "wl", "wvl", "lambda", "lam", "λ", "lda0", "wellenlänge")
_OTHER_AXES = ("e", "energy", "photonenergy", "hv", "f", "freq", "frequency", "wavenumber")
# Each heading of an axis, and the unit that is part of its name, as in wavelength_nm.
_AXES = {
    name + word + unit: unit
    for name, word, unit in itertools.product(
        ("", *_WAVELENGTHS, *_OTHER_AXES), ("", "in"), ("", *_LENGTHS, *_RECIPROCALS)
    )
    if name + unit not in ("", "m", "fm", "em") and (not word or (name and unit))
}


def _parts(symbols: tuple[str, ...], real: tuple[str, ...], imaginary: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Give the headings of a real and of an imaginary part, from patterns in which {} stands for a symbol."""
    real += ("re({})", "real({})", "re{}", "{}re", "{}real", "{}'", "{}′")
    imaginary += ("im({})", "imag({})", "im{}", "{}im", "{}imag", "{}i", "{}''", "{}″", '{}"')
    return [tuple(form.format(symbol) for form in forms for symbol in symbols) for forms in (real, imaginary)]


_N_NAMES = ("index", "refractiveindex", "indexofrefraction")
_K_NAMES = ("κ", "kappa", "extinction", "extinctioncoefficient")
_N, _K = _parts(
    ("n", "index"),
    ("n", "n(λ)", *(name + symbol for name in _N_NAMES for symbol in ("", "n", ",n", "(n)"))),
    ("k", "k(λ)", *(name + symbol for name in _K_NAMES for symbol in ("", "k", ",k", "(k)"))),
)
_EPS1, _EPS2 = _parts(("eps", "epsilon", "ε", "permittivity"), ("{}1", "e1", "er", "{}r", "{}"), ("{}2", "e2", "ei"))
_QUANTITIES = {"n": _N, "k": _K, "Re(eps)": _EPS1, "Im(eps)": _EPS2}
_VALUES = tuple(itertools.chain(*_QUANTITIES.values()))

# From here up a wavelength must carry its unit, as it must in a campaign file.
_LONGEST_BARE = 100
# Where two measurements meet, a wavelength may stand twice. Values that differ by less than this share are averaged.
_OVERLAP = 0.05
_LEAST_SCALE = 0.2  # a smaller value, such as a weak k, may differ by as much as this one may
_HEADERS = "'wavelength (nm), n, k', 'wavelength (um), n, k' or 'energy (eV), Re(eps), Im(eps)'"


@dataclass(frozen=True)
class MaterialFile:
    """What a user's file says of a material.

    Attributes:
        dispersion: Its data.
        bare_header: The line of a header that gives its wavelengths no unit. They are then in µm, if that is clear.
        is_plain: Whether it is one block of n and k, against wavelengths that could not be taken for another unit's.
    """

    dispersion: Dispersion
    bare_header: int | None = None
    is_plain: bool = False

    def permittivity(self, wavelength: float) -> complex:
        """Give ε at a vacuum wavelength in µm. Refuse wavelengths without a unit if they might be in nm."""
        could_be_nm = self.dispersion.covers(_NM_PER_UM * wavelength) or wavelength >= _LONGEST_BARE
        if self.bare_header and could_be_nm:
            raise InputError(
                f"{self.dispersion.source}, line {self.bare_header}: are these wavelengths in nm or in µm? Say so in "
                "the header: 'wavelength (nm)' or 'wavelength (um)'."
            )
        advice = " If it is in other units, say so in its header: 'wavelength (nm)'." if self.bare_header else ""
        return self.dispersion.permittivity(wavelength, advice)


@once_per_version
def read_material(path: str) -> MaterialFile:
    """Read a text table, or a page of refractiveindex.info if the name ends in .yml or .yaml."""
    if path.lower().endswith((".yml", ".yaml")):
        return MaterialFile(read_page(path, path))
    tables = _blocks(TextFile(path))
    curves: dict[str, Curve] = {}
    bare_header = None
    is_plain = len(tables) == 1
    for table in tables:
        axis = _SpectralAxis.of(table)
        if axis.is_bare:
            bare_header = table.header_line
        is_plain &= axis.is_unmistakable
        for name, column in _value_columns(table).items():
            if name in curves:
                raise InputError(f"{path}, line {table.header_line}: a second table of {name} starts here. Keep one.")
            curves[name] = _curve(table, axis, column, may_be_negative=name == "Re(eps)")
    if curves.keys() - {"k"} == {"n"}:
        return MaterialFile(Dispersion(path, curves["n"], curves.get("k")), bare_header, is_plain)
    if curves.keys() - {"Im(eps)"} == {"Re(eps)"}:
        dispersion = Dispersion(path, curves["Re(eps)"], curves.get("Im(eps)"), is_permittivity=True)
        return MaterialFile(dispersion, bare_header)
    raise InputError(f"{path}, line {tables[0].header_line}: it gives {' and '.join(curves)}. Expected {_HEADERS}.")


def _blocks(file: TextFile) -> list[TextTable]:
    """Read one table for each header. refractiveindex.info and others put n and k one under the other."""
    headers = [_first_header(file)]
    has_rows = False
    for position in range(headers[0].position + 1, len(file.lines)):
        line = file.lines[position]
        if _is_row(line):
            has_rows = True
        elif has_rows and line.strip():
            separator = _separator_of_header(line)
            if separator:
                headers.append(HeaderLine(position, separator))
                has_rows = False
    stops = [*(header.position for header in headers[1:]), None]
    tables = [file.table_under(header, stop) for header, stop in zip(headers, stops, strict=True)]
    for table in tables:
        table.check_one_block(settings_matter=True)
    return tables


def _first_header(file: TextFile) -> HeaderLine:
    """Find the first header. A title may name the columns too, so the last line that fits the first row is taken."""
    candidates: list[HeaderLine] = []
    first_row = 0
    for position, line in enumerate(file.lines[:MAX_LINES_ABOVE_HEADER]):
        if _is_row(line) and (candidates or not first_row):
            first_row = position + 1
            if candidates:
                break
        elif separator := _separator_of_header(line):
            candidates.append(HeaderLine(position, separator))
    if not candidates:
        raise InputError(
            f"{file.path}, line {first_row or 1}: no line names the columns and their unit. Are they wavelengths or "
            f"energies, and n and k or ε? Put a header above the rows, such as {_HEADERS}."
        )
    for header in reversed(candidates[1:]):
        with suppress(InputError):
            file.table_under(header, stop=first_row)
            return header
    return candidates[0]


def _separator_of_header(line: str) -> str | None:
    """Give the separator of a line that names both an axis and values, and None for any other line.

    The values' names decide, since 'Wavelength / nm' is more names if it is split at spaces.
    """
    value_count, separator = names_in_header(line, _VALUES)
    if not value_count:
        return None
    axis_count, _ = names_in_header(line, _AXES)
    return separator if axis_count else None


def _is_row(line: str) -> bool:
    return line.lstrip(' \t"+-.,')[:1].isdigit()


def _column(table: TextTable, names: tuple[str, ...]) -> int | None:
    """Give the one column that has any of these names, if there is one."""
    columns = sorted({column for column in map(table.find, names) if column is not None})
    if len(columns) > 1:  # 'index' may also be a row's number
        columns = [column for column in columns if table.headings[column].name.lower() != "index"]
    if len(columns) > 1:
        shown = " and ".join(f"'{table.headings[column].text}'" for column in columns)
        raise InputError(f"{table.path}, line {table.header_line}: {shown} stand for the same. Keep one.")
    return columns[0] if columns else None


def _value_columns(table: TextTable) -> dict[str, int]:
    """Give the columns of n and k, or else those of ε, by the names of the quantities."""
    for real, imaginary in (("n", "k"), ("Re(eps)", "Im(eps)")):
        columns = {name: _column(table, _QUANTITIES[name]) for name in (real, imaginary)}
        present = {name: column for name, column in columns.items() if column is not None}
        if present:
            if imaginary not in present and _count_columns_of_values(table) > 1:
                table.require(imaginary)  # a column under another name may be the loss
            return present
    return {"n": table.require("n")}


def _count_columns_of_values(table: TextTable) -> int:
    """Count the columns that have a heading and numbers, and are no axis."""
    return sum(
        bool(heading.text) and plain_name(heading.name) not in _AXES and any(map(_is_row, cells))
        for heading, cells in zip(table.headings, table.columns, strict=True)
    )


@dataclass(frozen=True)
class _SpectralAxis:
    """The column against which a table gives its values.

    Attributes:
        column: Its place in the table, from 0.
        places: Wavelengths in µm, or else numbers that are `reciprocal` over them.
        reciprocal: None for wavelengths.
        is_in_um: Whether the heading leaves the wavelengths in µm.
        is_bare: Whether neither the heading nor a cell gives a unit.
    """

    column: int
    places: Array
    reciprocal: float | None = None
    is_in_um: bool = False
    is_bare: bool = False

    @classmethod
    def of(cls, table: TextTable) -> "_SpectralAxis":
        """Read a table's axis."""
        units = {
            column: plain_name(heading.unit) or _AXES[plain_name(heading.name)]
            for column, heading in enumerate(table.headings)
            if plain_name(heading.name) in _AXES
        }
        column = _axis_column(table, units)
        unit = units[column]
        places = _real_numbers(table, column, any_unit=True, may_be_negative=False)
        _check_one_axis(table, column, places, set(units))
        if unit in _RECIPROCALS:
            return cls(column, places, _RECIPROCALS[unit])
        is_converted = table.has_unit(column)
        if unit in _LENGTHS and not is_converted:
            places = places / (1 / _LENGTHS[unit])
        return cls(column, places, is_in_um=_LENGTHS.get(unit, 1) == 1, is_bare=not unit and not is_converted)

    @property
    def is_unmistakable(self) -> bool:
        """Whether these are wavelengths that could not be taken for another unit's."""
        return self.reciprocal is None and (self.is_in_um or self.places.max() < _NM_PER_UM * self.places.min())


def _axis_column(table: TextTable, units: dict[int, str]) -> int:
    """Choose among the columns that are named as axes: one whose unit is known, and a wavelength before the others."""
    lengths = [column for column, unit in units.items() if unit in _LENGTHS or table.has_unit(column)]
    others = [column for column, unit in units.items() if unit in _RECIPROCALS]
    bare = [
        column for column, unit in units.items() if not unit and table.headings[column].name.lower() in _WAVELENGTHS
    ]
    columns = lengths + others + bare
    if not columns:
        raise InputError(
            f"{table.path}, line {table.header_line}: no column has a unit of wavelength, energy or frequency: "
            f"nm, um, Å, eV, THz or 1/cm. Write the header as {_HEADERS}."
        )
    return columns[0]


def _check_one_axis(table: TextTable, column: int, places: Array, known: set[int]) -> None:
    """Refuse a further axis with other points, which belongs to a table beside this. Another unit does no harm."""
    for other, heading in enumerate(table.headings):
        if other == column or not (other in known or plain_name(heading.name).startswith((*_WAVELENGTHS, "energy"))):
            continue
        theirs = table.numbers(other, any_unit=True, allow_gaps=True).real
        with np.errstate(all="ignore"):
            decades = np.log10(theirs / places)
        is_scaled = np.allclose(decades, np.round(decades[0]), rtol=0, atol=1e-4)
        is_reciprocal = np.allclose(theirs * places, theirs[0] * places[0], rtol=0.01)
        if not is_scaled and not is_reciprocal:
            raise InputError(
                f"{table.path}, line {table.header_line}: columns {column + 1} and {other + 1} are axes with "
                "different points. Put the two tables one under the other, each with its header."
            )


def _real_numbers(table: TextTable, column: int, *, any_unit: bool, may_be_negative: bool) -> Array:
    numbers = table.numbers(column, any_unit=any_unit)
    is_bad = numbers.imag != 0
    if not may_be_negative:
        is_bad |= numbers.real < 0
    if is_bad.any():
        cause = "expected a real number, zero or above. Loss is a positive k or Im(eps), in a column of its own."
        raise table.error(int(is_bad.argmax()), column, cause)
    return numbers


def _curve(table: TextTable, axis: _SpectralAxis, column: int, *, may_be_negative: bool) -> Curve:
    """Give a column against the axis. Values at one wavelength are averaged if they are close, and else refused."""
    is_bracket_in_name = plain_name(table.headings[column].text) in _VALUES  # as in Re(n)
    values = _real_numbers(table, column, any_unit=is_bracket_in_name, may_be_negative=may_be_negative)
    _check_one_sweep(table, axis)
    places, which, counts = np.unique(axis.places, return_inverse=True, return_counts=True)
    means = np.bincount(which, values) / counts
    spread = 2 * abs(values - means[which])
    clashes = np.flatnonzero(spread > _OVERLAP * np.maximum(abs(values), _LEAST_SCALE))
    if len(clashes):
        raise table.error(clashes[-1], column, "this wavelength has quite another value on an earlier line.")
    return Curve.through(places, means, axis.reciprocal)


def _check_one_sweep(table: TextTable, axis: _SpectralAxis) -> None:
    """Refuse two measurements of one range, one under the other, which would be shuffled into a zigzag."""
    steps = np.diff(axis.places)
    direction = np.sign(np.sign(steps).sum()) or 1
    starts = np.flatnonzero(steps * direction < 0) + 1
    if 2 * (len(starts) + 1) > len(axis.places):  # rows in no order at all
        return
    sweeps = np.split(axis.places, starts)
    for start, earlier, later in zip(starts, sweeps, sweeps[1:], strict=False):
        shared = min(earlier.max(), later.max()) - max(earlier.min(), later.min())
        is_long = min(len(earlier), len(later)) >= max(len(axis.places) // 10, 2)
        is_set_apart = table.lines[start] - table.lines[start - 1] > max(np.median(np.diff(table.lines)), 1)
        narrower_range = min(np.ptp(earlier), np.ptp(later))
        if (is_long or is_set_apart) and shared >= narrower_range / 2 > 0:
            cause = "the same range starts again here. Keep one measurement, or give these rows a header."
            raise table.error(int(start), axis.column, cause)
