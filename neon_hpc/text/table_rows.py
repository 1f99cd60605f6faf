"""The lines under a table's header: how they split into cells, and which are rows, comments or mistakes."""

import csv
import re
from collections.abc import Iterator, Sequence

from neon_hpc.errors import InputError
from neon_hpc.text.cells import Heading, is_plain_number, plain_name
from neon_hpc.text.table_columns import DataBlock, TextTable
from neon_hpc.text.units import length_power

COMMENT_MARKS = ("#", "%")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])|#{3,}")
_NUMBERED = re.compile(r"#\d+")
_SETTING = re.compile(r"(\w+)[^=;,{}]{0,12}=\s*([+-]?[\d.]+(?:[eE][+-]?\d+)?)")
_OPEN_QUOTE = re.compile(r'[,;\t]"[^"]+$|^"[^"]+$')
_COMSOL_TITLE = re.compile(r"%\s*(Model|Version|Date|Table)\b")


def cells_of(line: str, separator: str) -> list[str]:
    """Split a line into cells, without the spaces around them or the empty cells at its end."""
    if separator == " ":
        cells = line.split()
    elif '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def headings_of(line: str, separator: str) -> list[Heading]:
    """Read a line as a header, which may be written as a comment."""
    line = line.lstrip(" ").lstrip("".join(COMMENT_MARKS)).lstrip(" ")
    if separator != " ":
        cells = cells_of(line, separator)
    elif "  " in line.strip():  # aligned columns, whose names may hold single spaces
        cells = re.split(r"\s{2,}", line.strip())
    else:
        cells = re.split(r"\s+(?![(\[])", line.strip())
    # A spreadsheet that saves a COMSOL export again may quote or move the heading that has the comment's mark.
    return [Heading.parse(cell.removeprefix("% ")) for cell in cells]


class RowReader:
    """Reads the rows under one header. Lines are numbered from 1, as in messages.

    Args:
        path: The file, for messages.
        lines: Its lines, from the first to the last that may belong to this table.
        header_line: The number of the line after which the rows start.
        separator: The character between cells. A space stands for any run of white space.
        headings: The heading of each column.
    """

    def __init__(
        self, path: str, lines: Sequence[str], header_line: int, separator: str, headings: list[Heading]
    ) -> None:
        self._path = path
        self._lines = lines
        self._header_line = header_line
        self._separator = separator
        self._headings = headings
        self._header = [heading.text for heading in headings]
        self._hash_starts_ids = self._has_numbered_rows()

    def table(self) -> TextTable:
        """Read the table, or refuse the first line that is neither a sound row nor a comment."""
        row_lines = []
        columns: list[list[str]] = [[] for _ in self._headings]
        comments: dict[int, list[str]] = {}
        for number, cells in self._filled_lines():
            if cells[0].startswith(COMMENT_MARKS) and not self._is_row_despite_mark(number, cells):
                comments[number] = cells
                continue
            self._check_row(number, cells)
            row_lines.append(number)
            while len(cells) < len(columns):
                cells.append("")
            for place, cell in enumerate(cells):
                columns[place].append(cell)
        if not row_lines:
            raise InputError(f"{self._path}: there are no rows under the header on line {self._header_line}.")
        self._check_no_row_of_units(comments, row_lines[0])
        return TextTable(
            path=self._path,
            header_line=self._header_line,
            headings=self._headings,
            lines=row_lines,
            columns=list(columns),
            separator=self._separator,
            skipped=self._skipped(comments),
            blocks=self._blocks(comments, row_lines),
        )

    def _filled_lines(self) -> Iterator[tuple[int, list[str]]]:
        """Give the number and the cells of each line under the header that is not empty."""
        for number, line in enumerate(self._lines[self._header_line :], self._header_line + 1):
            if cells := cells_of(line, self._separator):
                yield number, cells

    def _error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self._path}, line {number}: {cause}")

    def _has_numbered_rows(self) -> bool:
        """Say whether a line that starts as in '#2' is a row with that id. Among numbers it is a row made a comment."""
        below = enumerate(self._lines[self._header_line :], self._header_line + 1)
        marked = next((number for number, line in below if _NUMBERED.match(line)), None)
        if marked is None:
            return False
        first_cells = [cells[0] for _, cells in self._filled_lines()]
        if not any(map(is_plain_number, first_cells)):
            return True
        if self._headings[0].names_an_identifier and any(map(_NUMBERED.fullmatch, first_cells)):
            raise self._error(
                marked,
                "this may be a row whose id starts with #, or a comment. "
                'Put an id in quotes, as in "#2", or a space after the # of a comment.',
            )
        return False

    def _is_row_despite_mark(self, number: int, cells: list[str]) -> bool:
        """Say whether a first cell that starts with # or % is a spreadsheet's error, text in quotes, or an id."""
        if _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return True
        if self._lines[number - 1].lstrip().startswith('"') and self._looks_like_row(cells):
            return True
        return self._hash_starts_ids and _NUMBERED.fullmatch(cells[0]) is not None

    def _looks_like_row(self, comment: list[str]) -> bool:
        width = len(self._headings)
        cells = list(filter(None, [comment[0].lstrip("#% "), *comment[1:]]))
        fits = len(cells) <= width and (len(cells) > 1 or width == 1)
        return fits and any(map(is_plain_number, cells))

    def _check_row(self, number: int, cells: list[str]) -> None:
        if cells[0].lower().rstrip(":") in ("total", "grand total"):
            raise self._error(number, "this row is a total, not a case. Remove it.")
        line = self._lines[number - 1]
        if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line):
            raise self._error(number, "a cell in quotes runs past the line. Remove its line break.")
        if cells == self._header:
            raise self._error(number, "the header stands here again. Remove it.")
        width = len(self._header)
        if len(cells) > width or (self._separator == " " and len(cells) < width):
            hint = " Are decimals written with commas?" if self._separator == "," else ""
            raise self._error(number, f"{len(cells)} cells under {width} headings.{hint}")

    def _check_no_row_of_units(self, comments: dict[int, list[str]], first_row_line: int) -> None:
        """Refuse a comment above the rows that gives a unit of length, other than µm, to a heading that has none."""
        for number, cells in comments.items():
            if number > first_row_line:
                return
            units = list(filter(None, (cell.strip("#% ()[]") for cell in cells)))
            pairs = zip(units, self._headings, strict=False)
            adds_a_length = any(length_power(unit) and not heading.unit for unit, heading in pairs)
            if adds_a_length and len(units) == len(self._headings):
                raise self._error(number, "put each unit in its heading, as in 'width (nm)'.")

    def _skipped(self, comments: dict[int, list[str]]) -> list[int]:
        """Give the lines that look like rows, but stand above the header or are comments."""
        above = []
        for number in range(1, self._header_line):
            cells = cells_of(self._lines[number - 1], self._separator)
            if len(cells) > 1 and all(map(is_plain_number, cells)):
                above.append(number)
        return above + [number for number, cells in comments.items() if self._looks_like_row(cells)]

    def _blocks(self, comments: dict[int, list[str]], row_lines: list[int]) -> list[DataBlock]:
        """Give those of the comments among the rows that start other data."""
        blocks = []
        settings = dict(_SETTING.findall("\n".join(self._lines[: row_lines[0] - 1])))
        names = {plain_name(heading.name) for heading in self._headings} - {""}
        among_rows = [number for number in comments if row_lines[0] < number < row_lines[-1]]
        for number in among_rows:
            comment = self._lines[number - 1]
            if self._is_another_header(comment, names):
                blocks.append(DataBlock(number))
            for name, value in _SETTING.findall(comment):
                if settings.get(name, value) != value and plain_name(name) not in names:
                    blocks.append(DataBlock(number, name))
                settings[name] = value
        return blocks

    def _is_another_header(self, comment: str, names: set[str]) -> bool:
        """Say whether a comment gives other headings to the columns, whose plain names are `names`."""
        others = headings_of(comment, self._separator)
        if not len(others) == len(self._headings) > 1 or others == self._headings:
            return False
        if _COMSOL_TITLE.match(comment) or any(is_plain_number(heading.text) for heading in others):
            return False
        # Where the header is itself a comment, any comment with as many words in its columns is another.
        is_header_marked = self._lines[self._header_line - 1].startswith(COMMENT_MARKS) and self._separator != " "
        return is_header_marked or any(plain_name(heading.name) in names for heading in others)
