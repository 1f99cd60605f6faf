"""The columns of a table, and how their cells become numbers, truths or text."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from neon_hpc.arrays import SIGNIFICANT_DIGITS, Array, round_significant
from neon_hpc.errors import InputError, suggestion
from neon_hpc.text.cells import NUMERIC_START, Heading, is_length, is_number, number_in
from neon_hpc.text.field_types import OPEN_HINT, Label
from neon_hpc.text.spelling import is_code, is_long_whole_number, truth_of
from neon_hpc.text.units import length_power
from neon_hpc.text.wording import listed

_NO_UNIT = ("", "1", "-")
_PLAIN_UNITS = (*_NO_UNIT, "deg", "degree", "degrees", "°")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_THOUSANDS_BY_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+\-−]?[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_KEEP_AS_TEXT = "To take the cells as they are written, list the parameter under 'text', beside the table's 'file'."
# A bare number this many times larger than all that carry a unit has most likely lost its own.
_UNLIKELY_RATIO = 50


@dataclass(frozen=True)
class DataBlock:
    """A comment among the rows that starts other data: with other headings, or another value of a `setting`."""

    line: int
    setting: str | None = None


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are still text. Lines are counted from 1, and rows and columns from 0.

    Attributes:
        path: The file, for messages.
        header_line: The line of the headings.
        headings: The heading of each column.
        lines: The line of each row.
        columns: The cells of each column.
        separator: The character between cells.
        skipped: The unread lines that look like rows.
        blocks: The comments among the rows that start other data.
    """

    path: str
    header_line: int
    headings: list[Heading]
    lines: list[int]
    columns: list[Sequence[str]]
    separator: str
    skipped: list[int] = field(default_factory=list)
    blocks: list[DataBlock] = field(default_factory=list)

    def part(self, first: int, last: int) -> "TextTable":
        """Give the rows from `first` to `last`, counted from 1."""
        if not 1 <= first <= last <= len(self.lines):
            raise InputError(f"{self.path} has only the rows 1 to {len(self.lines):,}.", ("rows",))
        lines = self.lines[first - 1 : last]
        columns = [column[first - 1 : last] for column in self.columns]
        # Under other headings, no row can be read. Within one value of a setting, any can.
        blocks = [
            block
            for block in self.blocks
            if block.line < lines[-1] and (block.setting is None or block.line > lines[0])
        ]
        return replace(self, lines=lines, columns=columns, blocks=blocks)

    def check_one_block(self, *, settings_matter: bool) -> None:
        """Refuse rows under a second header and, if `settings_matter`, rows for a second value of a setting."""
        for block in self.blocks:
            if block.setting is None or settings_matter:
                cause = "other headings" if block.setting is None else f"another value of '{block.setting}'"
                raise InputError(
                    f"{self.path}, line {block.line}: a second block of rows starts here, with {cause}. Put each block "
                    "in a file of its own, or join them under one header with a column that tells them apart."
                )

    def notes(self, used: Collection[int]) -> list[str]:
        """Give sentences that name what is not read, if only the `used` columns are."""
        unused = [
            f"'{heading.text}'" if heading.text else f"number {number + 1}"
            for number, heading in enumerate(self.headings)
            if number not in used and any(self.columns[number])
        ]
        left_out: dict[str, Sequence[object]] = {
            "these columns are not used": unused,
            "these lines look like rows, but are comments or stand above the header": self.skipped,
            "the settings on these lines are comments": [block.line for block in self.blocks],
        }
        return [f"In {self.path}, {what}: {listed(items)}." for what, items in left_out.items() if items]

    def find(self, name: str) -> int | None:
        """Give the column called `name`, if any. An exact spelling wins, and repeats must hold the same values."""
        exact = [column for column, heading in enumerate(self.headings) if name in (heading.name, heading.text)]
        matches = exact or [column for column, heading in enumerate(self.headings) if heading.is_called(name)]
        if any(self.columns[column] != self.columns[matches[0]] for column in matches[1:]):
            places = " and ".join(str(column + 1) for column in matches)
            raise InputError(
                f"{self.path}, line {self.header_line}: columns {places} are all called '{name}'. Rename them, "
                "or give a column's number."
            )
        return matches[0] if matches else None

    def require(self, name: str | int) -> int:
        """Give the column that a user names by its heading or by its number from 1, or refuse the name."""
        if isinstance(name, int):
            if not 1 <= name <= len(self.headings):
                raise InputError(f"{self.path} has the columns 1 to {len(self.headings)}, and no column {name}.")
            return name - 1
        if (column := self.find(name)) is None:
            hint = suggestion(name, [heading.name for heading in self.headings])
            raise InputError(f"{self.path}, line {self.header_line}: no column is called '{name}'.{hint}")
        return column

    def error(self, row: int, column: int, cause: str) -> InputError:
        """Give an error about one cell, which names its line and heading."""
        return InputError(f"{self.path}, line {self.lines[row]}, column '{self.headings[column].text}': {cause}")

    def has_unit(self, column: int) -> bool:
        """Say whether a column has a unit of length, in its heading or in any cell."""
        if length_power(self.headings[column].unit) is not None:
            return True
        return any(map(is_length, self.columns[column]))

    def unit(self, column: int) -> str:
        """Give the unit of a column's numbers as they are read. It is empty if they have none."""
        if self.has_unit(column):
            return "µm"
        unit = self.headings[column].unit
        return "" if unit in _NO_UNIT else unit

    def values(self, column: int, *, any_unit: bool = False, wanted: object = None) -> Array:
        """Give a column as the `wanted` type: int, float for any number, bool, str, `Label`, or else by its cells.

        A table of cases always says what it wants, if only `OPEN_HINT`, and takes no `any_unit`. Its values are
        computed with and do not merely label results, so those that would be changed or become text by accident are
        refused.
        """
        gives_cases = wanted is not None and not any_unit
        cells = self.columns[column]
        if "" in cells:
            raise self.error(cells.index(""), column, "the cell is empty.")
        if wanted in (OPEN_HINT, None):
            wanted = self._type_of(column)
            if wanted is str and gives_cases:
                self._check_text_is_meant(column)
        if wanted is bool:
            return self._truths(column)
        is_numeric_label = wanted is Label and (self.has_unit(column) or _read_back_alike(cells))
        if wanted not in (int, float) and not is_numeric_label:
            return np.array(cells)
        numbers = self.numbers(column, any_unit=any_unit)
        if gives_cases:
            self._check_digits_kept(column, numbers, must_be_whole=wanted is int)
        return numbers

    def _truths(self, column: int) -> Array:
        cells = self.columns[column]
        truths = list(map(truth_of, cells))
        if None in truths:
            row = truths.index(None)
            raise self.error(row, column, f"'{cells[row]}' is neither true nor false.")
        return np.array(truths)

    def _check_digits_kept(self, column: int, numbers: Array, *, must_be_whole: bool) -> None:
        """Refuse a parameter's cell whose number would be rounded though it is whole, or is not whole and must be."""
        if numbers.dtype.kind not in "fc":
            return
        cells = self.columns[column]
        for row in np.flatnonzero(abs(numbers) >= 10**SIGNIFICANT_DIGITS).tolist():
            digits = re.sub(r"[.,]0*$", "", cells[row]) if must_be_whole else cells[row]
            if is_long_whole_number(digits):
                why = "it is too long" if abs(numbers[row]) >= 2**63 else "not every cell here is a plain whole number"
                rounded = "" if must_be_whole else " To have it rounded, add .0 to it."
                raise self.error(row, column, f"'{cells[row]}' would lose digits, as {why}. {_KEEP_AS_TEXT}{rounded}")
        if must_be_whole:
            is_fraction = round_significant(numbers) != numbers.real.round()
            if is_fraction.any():
                row = int(is_fraction.argmax())
                raise self.error(row, column, f"'{cells[row]}' is no whole number, and the function declares int.")

    def _check_text_is_meant(self, column: int) -> None:
        """Refuse a column that is text only for want of another reading."""
        cells = self.columns[column]
        distinct = dict.fromkeys(cells)
        for cell in distinct:
            if cell.lower() in ("true", "false"):
                other = next(text for text in distinct if text.lower() not in ("true", "false"))
                cause = f"'{other}' is neither true nor false, so '{cell}' would be text too. Write true or false."
                raise self.error(cells.index(other), column, f"{cause} {_KEEP_AS_TEXT}")
            if _GROUPED.fullmatch(cell):
                cause = f"'{cell}' seems to hold a thousands separator. Remove it."
                raise self.error(cells.index(cell), column, f"{cause} {_KEEP_AS_TEXT}")

    def _type_of(self, column: int) -> type:
        """Judge a column's type by its heading and its cells."""
        heading = self.headings[column]
        cells = self.columns[column]
        if length_power(heading.unit) is not None:
            return float
        if all(cell.lower() in ("true", "false") for cell in cells):
            return bool
        if heading.names_an_identifier:
            return Label
        if any(map(is_code, cells)):
            return str
        has_number = any(
            NUMERIC_START.match(cell) and is_number(cell.replace(",", ".").replace(" ", "")) for cell in cells
        )
        return float if has_number else str

    def numbers(self, column: int, *, allow_gaps: bool = False, any_unit: bool = False) -> Array:
        """Give a column as integers, floats or complex numbers, with lengths in µm.

        With `allow_gaps`, empty cells are NaN. A unit that is neither a length nor degrees is refused, unless
        `any_unit` lets the numbers stand as they are.
        """
        cells = self._with_decimal_points(column)
        if allow_gaps:
            cells = [cell or "nan" for cell in cells]
        numbers = self._parsed(cells, column)
        is_finite = np.isfinite(numbers)
        if not allow_gaps and not is_finite.all():
            row = int(is_finite.argmin())
            raise self.error(row, column, f"'{cells[row]}' is not a finite number.")
        unit = self.headings[column].unit
        carries_unit = np.fromiter(map(is_length, cells), bool, len(cells))
        if (power := length_power(unit)) is not None:
            # Powers of ten are exact as floats, and their reciprocals are not.
            in_micrometres = numbers * 10.0**power if power >= 0 else numbers / 10.0**-power
            return np.where(carries_unit, numbers, in_micrometres)
        if carries_unit.any():
            self._check_lengths(column, numbers, carries_unit)
        if unit.lower() not in _PLAIN_UNITS and not any_unit:
            raise InputError(
                f"{self.path}, line {self.header_line}: the unit of '{self.headings[column].text}' is not converted. "
                "Give lengths in nm, um, mm, cm or m, in the heading or in the cells, and angles in degrees. "
                "To take the numbers as they are, remove the unit."
            )
        return numbers

    def _check_lengths(self, column: int, numbers: Array, carries_unit: Array) -> None:
        """Check a column in which some cells carry a unit of length, and the heading does not."""
        cells = self.columns[column]
        unit = self.headings[column].unit
        first = int(carries_unit.argmax())
        if unit not in _NO_UNIT:
            raise self.error(first, column, f"'{cells[first]}' is a length, and the heading's unit is {unit}.")
        largest = abs(numbers[carries_unit]).max()
        is_unlikely = abs(numbers) > _UNLIKELY_RATIO * largest
        if largest and is_unlikely.any():
            row = int(is_unlikely.argmax())
            cause = f"'{cells[row]}' would be in µm, beside '{cells[first]}'. Write its unit, or one in the heading."
            raise self.error(row, column, cause)

    def _parsed(self, cells: Sequence[str], column: int) -> Array:
        """Read a column's `cells`, which have decimal points. Plain integers and floats take a quick way."""
        if "_" not in "".join(cells):  # Python would read 1_2 as 12
            with suppress(ValueError, OverflowError):
                return np.fromiter(map(int, cells), np.int64, len(cells))
            with suppress(ValueError, OverflowError):
                return np.fromiter(map(float, cells), float, len(cells))
        numbers = np.empty(len(cells), complex)
        for row, cell in enumerate(cells):
            typed = self.columns[column][row]
            if not is_number(cell) or ("_" in cell and is_code(cell)):
                raise self.error(row, column, f"'{typed}' is not a number.")
            if cell.startswith("(") and not cell.endswith(("i)", "j)")):
                cause = f"'{typed}' may be negative, as accountants write it. Use a minus sign, or no brackets."
                raise self.error(row, column, cause)
            numbers[row] = number_in(cell)
        return numbers if numbers.imag.any() else numbers.real

    def _with_decimal_points(self, column: int) -> Sequence[str]:
        """Give a column's cells with points for decimal commas, and refuse marks that may group thousands."""
        cells = self.columns[column]
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if not commas:
            if self.separator == ";":
                self._check_points_are_decimal(column)
            return cells
        groups_thousands = self.separator != ";" and all(_THOUSANDS.fullmatch(cells[row]) for row in commas)
        if groups_thousands or any("." in cell for cell in cells):
            cause = "may hold a decimal comma or a thousands separator. Write it with a decimal point, or neither."
            raise self.error(commas[0], column, f"'{cells[commas[0]]}' {cause}")
        return [cell.replace(",", ".") for cell in cells]

    def _check_points_are_decimal(self, column: int) -> None:
        """Refuse a column in which every point is as in 1.500, if other columns have decimal commas."""
        cells = self.columns[column]
        points = [row for row, cell in enumerate(cells) if "." in cell]
        may_group = points and all(_THOUSANDS_BY_POINT.fullmatch(cells[row]) for row in points)
        if may_group and any(_DECIMAL_COMMA.fullmatch(cell) for other in self.columns for cell in other):
            cause = "may hold a thousands separator, as other columns have decimal commas. Remove the point."
            raise self.error(points[0], column, f"'{cells[points[0]]}' {cause}")


def _read_back_alike(cells: Sequence[str]) -> bool:
    """Say whether cells are numbers that Python would write just so, so that nothing is lost by reading them."""
    for kind in (np.int64, float):
        with suppress(ValueError, OverflowError):
            numbers = round_significant(np.array([kind(cell) for cell in cells]))
            return bool(np.isfinite(numbers).all()) and list(map(str, numbers.tolist())) == list(cells)
    return False
