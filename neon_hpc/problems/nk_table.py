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
from neon_hpc.text.tables import MAX_LINES_ABOVE_HEADER, TextFile, TextTable, plain_name
from neon_hpc.text.units import LENGTH_UNITS

# The µm in one of each unit of length; for the others, a wavelength in µm times its energy, frequency or wavenumber.
_LENGTHS = {unit: 10.0**power for unit, power in LENGTH_UNITS.items()} | {
    "å": 1e-4,
    "angstrom": 1e-4,
    "angstroms": 1e-4,
}
_RECIPROCALS = {
    "ev": 1.2398419843320026,
    "mev": 1239.8419843320026,
    "hz": 299792458e6,
    "ghz": 299792.458,
    "thz": 299.792458,
}
_RECIPROCALS |= dict.fromkeys(("1/cm", "cm1", "cm^1", "cm⁻¹"), 1e4)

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
    """The headings of a real and of an imaginary part, from patterns in which {} stands for a symbol."""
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
_HEADERS = "'wavelength (nm), n, k', 'wavelength (um), n, k' or 'energy (eV), Re(eps), Im(eps)'"


@dataclass(frozen=True)
class MaterialFile:
    """`bare_header` is the line of a header that gives its wavelengths no unit. They are then in µm, if that is clear.

    A file `is_plain` if it is one block of n and k, against wavelengths that could not be taken for another unit's.
    """

    dispersion: Dispersion
    bare_header: int | None = None
    is_plain: bool = False

    def permittivity(self, wavelength: float) -> complex:
        could_be_nm = self.dispersion.covers(1000 * wavelength) or wavelength >= _LONGEST_BARE
        if self.bare_header and could_be_nm:
            raise InputError(
                f"{self.dispersion.source}, line {self.bare_header}: are these wavelengths in nm or in µm? Say so in "
                "the header: 'wavelength (nm)' or 'wavelength (um)'."
            )
        return self.dispersion.permittivity(
            wavelength, " If it is in other units, say so in its header: 'wavelength (nm)'." if self.bare_header else ""
        )


@once_per_version
def read_material(path: str) -> MaterialFile:
    """Read a text table, or a page of refractiveindex.info if the name ends in .yml or .yaml."""
    if path.lower().endswith((".yml", ".yaml")):
        return MaterialFile(read_page(path, path))
    tables = _blocks(TextFile(path))
    curves: dict[str, Curve] = {}
    bare_header, is_plain = None, len(tables) == 1
    for table in tables:
        axis = _SpectralAxis.of(table)
        bare_header = table.header_line if axis.is_bare else bare_header
        is_plain &= axis.reciprocal is None and (axis.is_in_um or axis.places.max() < 1000 * axis.places.min())
        for name, column in _value_columns(table).items():
            if name in curves:
                raise InputError(f"{path}, line {table.header_line}: a second table of {name} starts here. Keep one.")
            curves[name] = _curve(table, axis, column, may_be_negative=name == "Re(eps)")
    if curves.keys() - {"k"} == {"n"}:
        return MaterialFile(Dispersion(path, curves["n"], curves.get("k")), bare_header, is_plain)
    if curves.keys() - {"Im(eps)"} == {"Re(eps)"}:
        return MaterialFile(Dispersion(path, curves["Re(eps)"], curves.get("Im(eps)"), True), bare_header)
    raise InputError(f"{path}, line {tables[0].header_line}: it gives {' and '.join(curves)}. Expected {_HEADERS}.")


def _blocks(file: TextFile) -> list[TextTable]:
    """One table for each header. refractiveindex.info and others put n and k one under the other."""
    headers, has_rows = [_first_header(file)], False
    for index, line in enumerate(file.lines[headers[0][0] + 1 :], headers[0][0] + 1):
        if _is_row(line):
            has_rows = True
        elif has_rows and line.strip() and (separator := _separator_of_header(file, index)):
            headers.append((index, separator))
            has_rows = False
    stops = [*(index for index, _ in headers[1:]), None]
    tables = [file.table_under(*header, stop=stop) for header, stop in zip(headers, stops, strict=True)]
    for table in tables:
        table.check_one_block(settings_matter=True)
    return tables


def _first_header(file: TextFile) -> tuple[int, str]:
    """Its line and separator. A title may name the columns too, so the last line that fits the first row is taken."""
    candidates: list[tuple[int, str]] = []
    first_row = 0
    for index, line in enumerate(file.lines[:MAX_LINES_ABOVE_HEADER]):
        if _is_row(line) and (candidates or not first_row):
            first_row = index + 1
            if candidates:
                break
        elif separator := _separator_of_header(file, index):
            candidates.append((index, separator))
    if not candidates:
        raise InputError(
            f"{file.path}, line {first_row or 1}: no line names the columns and their unit. Are they wavelengths or "
            f"energies, and n and k or ε? Put a header above the rows, such as {_HEADERS}."
        )
    for header in reversed(candidates[1:]):
        with suppress(InputError):
            file.table_under(*header, stop=first_row)
            return header
    return candidates[0]


def _separator_of_header(file: TextFile, index: int) -> str | None:
    """None if the line is no header. The values' names decide: 'Wavelength / nm' is more names if split at spaces."""
    by_values = file.header_at(index, _VALUES)
    return by_values[1] if by_values and file.header_at(index, _AXES) else None


def _is_row(line: str) -> bool:
    return line.lstrip(' \t"+-.,')[:1].isdigit()


def _column(table: TextTable, names: tuple[str, ...]) -> int | None:
    """The one column that has any of these names."""
    columns = sorted({column for name in names if (column := table.find(name)) is not None})
    if len(columns) > 1:  # 'index' may also be a row's number
        columns = [column for column in columns if table.headings[column].name.lower() != "index"]
    if len(columns) > 1:
        shown = " and ".join(f"'{table.headings[column].text}'" for column in columns)
        raise InputError(f"{table.path}, line {table.header_line}: {shown} stand for the same. Keep one.")
    return columns[0] if columns else None


def _value_columns(table: TextTable) -> dict[str, int]:
    """Those of n and k, or else those of ε."""
    for real, imaginary in (("n", "k"), ("Re(eps)", "Im(eps)")):
        columns = {name: _column(table, _QUANTITIES[name]) for name in (real, imaginary)}
        present = {name: column for name, column in columns.items() if column is not None}
        if present:
            others = [
                heading
                for heading, cells in zip(table.headings, table.columns, strict=True)
                if heading.text and plain_name(heading.name) not in _AXES and any(map(_is_row, cells))
            ]
            if imaginary not in present and len(others) > 1:
                table.require(imaginary)  # a column under another name may be the loss
            return present
    return {"n": table.require("n")}


@dataclass(frozen=True)
class _SpectralAxis:
    """A table's wavelengths in µm, or else numbers that are `reciprocal` over them."""

    column: int
    places: Array
    reciprocal: float | None = None
    is_in_um: bool = False
    is_bare: bool = False

    @classmethod
    def of(cls, table: TextTable) -> "_SpectralAxis":
        """Where several columns would do, one whose unit is known is taken, and a wavelength before the others."""
        units = {
            column: plain_name(heading.unit) or _AXES[plain_name(heading.name)]
            for column, heading in enumerate(table.headings)
            if plain_name(heading.name) in _AXES
        }
        lengths = [column for column, unit in units.items() if unit in _LENGTHS or table.has_unit(column)]
        others = [column for column, unit in units.items() if unit in _RECIPROCALS]
        bare = [
            column for column, unit in units.items() if not unit and table.headings[column].name.lower() in _WAVELENGTHS
        ]
        if not (columns := lengths + others + bare):
            raise InputError(
                f"{table.path}, line {table.header_line}: no column has a unit of wavelength, energy or frequency: "
                f"nm, um, Å, eV, THz or 1/cm. Write the header as {_HEADERS}."
            )
        column, unit = columns[0], units[columns[0]]
        places = _real_numbers(table, column, any_unit=True, may_be_negative=False)
        _check_one_axis(table, column, places, set(units))
        if column in others:
            return cls(column, places, _RECIPROCALS[unit])
        if column in lengths and not table.has_unit(column):
            places = places / (1 / _LENGTHS[unit])
        return cls(
            column, places, is_in_um=_LENGTHS.get(unit, 1) == 1, is_bare=column in bare and column not in lengths
        )


def _check_one_axis(table: TextTable, column: int, places: Array, known: set[int]) -> None:
    """A further axis may give the same points in another unit. With other points, it belongs to a table beside this."""
    for other, heading in enumerate(table.headings):
        if other == column or not (other in known or plain_name(heading.name).startswith((*_WAVELENGTHS, "energy"))):
            continue
        theirs = table.numbers(other, any_unit=True, allow_gaps=True).real
        with np.errstate(all="ignore"):
            decades = np.log10(theirs / places)
        is_scaled = np.allclose(decades, np.round(decades[0]), rtol=0, atol=1e-4)
        if not is_scaled and not np.allclose(theirs * places, theirs[0] * places[0], rtol=0.01):
            raise InputError(
                f"{table.path}, line {table.header_line}: columns {column + 1} and {other + 1} are axes with "
                "different points. Put the two tables one under the other, each with its header."
            )


def _real_numbers(table: TextTable, column: int, *, any_unit: bool, may_be_negative: bool) -> Array:
    numbers = table.numbers(column, any_unit=any_unit)
    if len(bad := np.flatnonzero(((numbers.real < 0) & (not may_be_negative)) | (numbers.imag != 0))):
        cause = "expected a real number, zero or above. Loss is a positive k or Im(eps), in a column of its own."
        raise table.error(bad[0], column, cause)
    return numbers


def _curve(table: TextTable, axis: _SpectralAxis, column: int, *, may_be_negative: bool) -> Curve:
    is_bracket_in_name = plain_name(table.headings[column].text) in _VALUES  # as in Re(n)
    values = _real_numbers(table, column, any_unit=is_bracket_in_name, may_be_negative=may_be_negative)
    _check_one_sweep(table, axis)
    places, which, counts = np.unique(axis.places, return_inverse=True, return_counts=True)
    means = np.bincount(which, values) / counts
    if len(clash := np.flatnonzero(2 * abs(values - means[which]) > _OVERLAP * np.maximum(abs(values), 0.2))):
        raise table.error(clash[-1], column, "this wavelength has quite another value on an earlier line.")
    return Curve.through(places, means, axis.reciprocal)


def _check_one_sweep(table: TextTable, axis: _SpectralAxis) -> None:
    """Two measurements of one range, one under the other, would be shuffled into a zigzag."""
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
        if (is_long or is_set_apart) and shared >= min(np.ptp(earlier), np.ptp(later)) / 2 > 0:
            raise table.error(
                int(start),
                axis.column,
                "the same range starts again here. Keep one measurement, or give these rows a header.",
            )
