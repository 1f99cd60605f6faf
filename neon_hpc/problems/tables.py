"""Tables in text files, as spreadsheets, simulators and people write them."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.files import read_text
from neon_hpc.problems.units import LENGTH_UNITS, has_unit, in_micrometres

MAX_BYTES = 500_000_000
MAX_LINES_ABOVE_HEADER = 1000

_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT_MARKS = ("#", "%")
_UNIT = re.compile(rf"(?P<name>.+?)\s*(?:[(\[（](?P<unit>[^()\[\]]*)[)\]）]|[,/]\s*(?P<bare>{'|'.join(LENGTH_UNITS)}))")
_PLAIN_UNITS = {"", "1", "-", "deg", "degree", "degrees", "°"}
_NUMERIC_START = re.compile(r"[(+\-−]*[.,]?\d")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])|#{3,}")
_THOUSANDS_BY_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def plain_name(name: str) -> str:
    """A column's name without the differences of case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", "", name).lower()


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Heading":
        match = _UNIT.fullmatch(text)
        return (
            cls(text, match["name"], (match["unit"] or match["bare"] or "").strip()) if match else cls(text, text, "")
        )

    def is_called(self, name: str) -> bool:
        return plain_name(name) in (plain_name(self.name), plain_name(self.text))


@dataclass(frozen=True)
class Table:
    path: str
    header_line: int
    headings: list[Heading]
    lines: list[int]
    columns: list[Sequence[str]]
    separator: str

    def find(self, name: str) -> int | None:
        """The column called `name`. An exact spelling wins, and repeats must hold the same values."""
        found = [i for i, heading in enumerate(self.headings) if name in (heading.name, heading.text)]
        found = found or [i for i, heading in enumerate(self.headings) if heading.is_called(name)]
        if any(self.columns[i] != self.columns[found[0]] for i in found[1:]):
            places = " and ".join(str(i + 1) for i in found)
            raise InputError(
                f"{self.path}, line {self.header_line}: columns {places} are all called '{name}'. Rename them, "
                "or give a column's number."
            )
        return found[0] if found else None

    def require(self, name: str | int) -> int:
        """By its heading, or by its number from 1."""
        if isinstance(name, int):
            if not 1 <= name <= len(self.headings):
                raise InputError(f"{self.path} has the columns 1 to {len(self.headings)}, and no column {name}.")
            return name - 1
        if (column := self.find(name)) is None:
            hint = suggestion(name, [heading.name for heading in self.headings])
            raise InputError(f"{self.path}, line {self.header_line}: no column is called '{name}'.{hint}")
        return column

    def error(self, row: int, column: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}, column '{self.headings[column].text}': {cause}")

    def has_unit(self, column: int) -> bool:
        return self.headings[column].unit.lower() in LENGTH_UNITS or has_unit(self.columns[column][0])

    def unit(self, column: int) -> str:
        """That of the numbers as they are read; empty if they have none."""
        unit = self.headings[column].unit
        return "µm" if self.has_unit(column) else "" if unit in ("1", "-") else unit

    def values(self, column: int, *, any_unit: bool = False) -> Array:
        """Numbers if any cell is one or the heading names a length, else text."""
        cells = self.columns[column]
        if "" in cells:
            raise self.error(cells.index(""), column, "the cell is empty.")
        is_length = self.headings[column].unit.lower() in LENGTH_UNITS
        if is_length or any(
            _NUMERIC_START.match(cell) and _is_number(cell.replace(",", ".").replace(" ", "")) for cell in cells
        ):
            return self.numbers(column, any_unit=any_unit)
        return np.array(cells)

    def numbers(self, column: int, *, allow_gaps: bool = False, any_unit: bool = False) -> Array:
        """Integers, floats or complex numbers, with lengths in µm. With `allow_gaps`, empty cells are NaN."""
        cells = self._with_decimal_points(column)
        if allow_gaps:
            cells = [cell or "nan" for cell in cells]
        numbers = self._parsed(cells, column)
        if not allow_gaps and len(bad := np.flatnonzero(~np.isfinite(numbers))):
            raise self.error(bad[0], column, f"'{cells[bad[0]]}' is not a finite number.")
        unit = self.headings[column].unit
        if unit.lower() in LENGTH_UNITS and not any(has_unit(cell) for cell in cells if cell[-1].isalpha()):
            power = LENGTH_UNITS[unit.lower()]
            return np.asarray(numbers * 10.0**power if power >= 0 else numbers / 10.0**-power)
        if unit.lower() not in _PLAIN_UNITS and not any_unit:
            raise InputError(
                f"{self.path}, line {self.header_line}: the unit of '{self.headings[column].text}' is not converted. "
                "Give lengths in nm, um, mm, cm or m, in the heading or in the cells, and angles in degrees. "
                "To take the numbers as they are, remove the unit."
            )
        return numbers

    def _parsed(self, cells: Sequence[str], column: int) -> Array:
        for kind in (int, float):
            try:
                return np.fromiter(map(kind, cells), np.int64 if kind is int else float, len(cells))
            except (ValueError, OverflowError):
                continue
        numbers = np.empty(len(cells), complex)
        for row, cell in enumerate(cells):
            try:
                numbers[row] = _number(cell)
            except ValueError:
                raise self.error(row, column, f"'{self.columns[column][row]}' is not a number.") from None
        return numbers if numbers.imag.any() else numbers.real

    def _with_decimal_points(self, column: int) -> Sequence[str]:
        cells = self.columns[column]
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if not commas:
            points = [row for row, cell in enumerate(cells) if "." in cell] if self.separator == ";" else []
            may_group = points and all(_THOUSANDS_BY_POINT.fullmatch(cells[row]) for row in points)
            if may_group and any(re.fullmatch(r"-?\d+,\d+", cell) for other in self.columns for cell in other):
                cause = "may hold a thousands separator, as other columns have decimal commas. Remove the point."
                raise self.error(points[0], column, f"'{cells[points[0]]}' {cause}")
            return cells
        groups_thousands = self.separator != ";" and all(_THOUSANDS.fullmatch(cells[row]) for row in commas)
        if groups_thousands or any("." in cell for cell in cells):
            cause = "may hold a decimal comma or a thousands separator. Write it with a decimal point, or neither."
            raise self.error(commas[0], column, f"'{cells[commas[0]]}' {cause}")
        return [cell.replace(",", ".") for cell in cells]


def _number(cell: str) -> complex:
    return complex(re.sub(r"i(\)?)$", r"j\1", re.sub(r"\s*([+-])\s*", r"\1", in_micrometres(cell.replace("−", "-")))))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


class TextFile:
    """The lines of a file that holds a table, perhaps under a title."""

    def __init__(self, path: str | Path) -> None:
        self.path = str(path)
        self.lines = read_text(path, MAX_BYTES).replace("\xa0", " ").split("\n")

    def find_header(self, names: Collection[str], start: int = 0) -> tuple[int, str] | None:
        """The line that holds most of `names` as headings, and its separator."""
        best, found = 0, None
        for index in range(start, min(len(self.lines), start + MAX_LINES_ABOVE_HEADER)):
            if found and _NUMERIC_START.match(self.lines[index].lstrip(' "')):
                break
            if header := self.header_at(index, names):
                count, separator = header
                commented = self.lines[index].lstrip().startswith(_COMMENT_MARKS)
                if count > best or (count == best and not commented):
                    best, found = count, (index, separator)
        return found

    def header_at(self, index: int, names: Collection[str]) -> tuple[int, str] | None:
        """How many of `names` a line holds as headings, with the separator that shows the most."""
        wanted = {plain_name(name) for name in names}
        counts = {
            separator: len(
                wanted & {plain_name(text) for h in self._headings(index, separator) for text in (h.name, h.text)}
            )
            for separator in _SEPARATORS
        }
        separator = max(counts, key=lambda separator: (counts[separator], separator in self.lines[index].strip()))
        return (counts[separator], separator) if counts[separator] else None

    def table(self, columns: Collection[str | int]) -> Table:
        """The table whose header holds the named `columns`, or as many of them as any line does."""
        if not (names := [column for column in columns if isinstance(column, str)]):
            return self.whole_table()
        if (header := self.find_header(names)) is None:
            raise InputError(f"{self.path}: no line names a column {' or '.join(repr(n) for n in names[:5])}.")
        return self.table_under(*header)

    def whole_table(self) -> Table:
        """The table whose header is the last line above the first row with a number."""
        found = None
        for index, line in enumerate(self.lines[:MAX_LINES_ABOVE_HEADER]):
            separator = next((mark for mark in _SEPARATORS if mark in line.strip()), ",")
            cells = [heading.text for heading in self._headings(index, separator)]
            if (
                found
                and any(_is_number(cell.replace(",", ".")) for cell in cells)
                and not line.startswith(_COMMENT_MARKS)
            ):
                return self.table_under(*found)
            found = (index, separator) if cells else found
        raise InputError(f"{self.path}: no header stands above a row with a number. Name the columns under 'columns'.")

    def table_under(self, index: int, separator: str, stop: int | None = None) -> Table:
        return self._table(index + 1, stop, separator, self._headings(index, separator))

    def table_without_header(self, names: Sequence[str]) -> Table:
        """Rows of numbers, whose columns are taken to be the first of `names`."""
        for index, line in enumerate(self.lines[:MAX_LINES_ABOVE_HEADER]):
            if not line.strip() or line.lstrip().startswith(_COMMENT_MARKS):
                continue
            for separator in _SEPARATORS:
                cells = next(self._split([line], separator))
                if 1 < len(cells) <= len(names) and all(_is_number(cell.replace(",", ".")) for cell in cells):
                    return self._table(index, None, separator, [Heading.parse(name) for name in names[: len(cells)]])
            break
        raise InputError(f"{self.path}: no line names the columns. Expected the headings {', '.join(names)}.")

    def _headings(self, index: int, separator: str) -> list[Heading]:
        line = self.lines[index].lstrip(" ").lstrip("".join(_COMMENT_MARKS)).lstrip(" ")
        if separator != " ":
            cells = next(self._split([line], separator))
        elif "  " in line.strip():  # aligned columns, whose names may hold single spaces
            cells = re.split(r"\s{2,}", line.strip())
        else:
            cells = re.split(r"\s+(?![(\[])", line.strip())
        # A spreadsheet that saves a COMSOL export again may quote or move the heading that has the comment's mark.
        return [Heading.parse(cell.removeprefix("% ")) for cell in cells]

    def _split(self, lines: Sequence[str], separator: str) -> Iterator[list[str]]:
        for line in lines:
            if separator == " ":
                cells = line.split()
            elif '"' in line and len(line) < csv.field_size_limit():
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            else:
                cells = line.split(separator)
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            yield cells

    def _table(self, start: int, stop: int | None, separator: str, headings: list[Heading]) -> Table:
        numbers, columns = [], [list[str]() for _ in headings]
        for number, cells in enumerate(self._split(self.lines[start:stop], separator), start + 1):
            if not cells or (cells[0].startswith(_COMMENT_MARKS) and not _SPREADSHEET_ERROR.fullmatch(cells[0])):
                continue
            if cells[0].lower().rstrip(":") in ("total", "grand total"):
                raise InputError(f"{self.path}, line {number}: this row is a total, not a case. Remove it.")
            if len(cells) > len(headings) or (separator == " " and len(cells) < len(headings)):
                hint = " Are decimals written with commas?" if separator == "," else ""
                raise InputError(
                    f"{self.path}, line {number}: {len(cells)} cells under {len(headings)} headings.{hint}"
                )
            numbers.append(number)
            for column, cell in zip(columns, cells + [""] * (len(headings) - len(cells)), strict=True):
                column.append(cell)
        if not numbers:
            raise InputError(f"{self.path}: there are no rows under the header on line {start}.")
        return Table(self.path, start, headings, numbers, list(columns), separator)
