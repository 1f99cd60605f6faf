"""Finding a table in a text file, as spreadsheets, simulators and people write them."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from neon_hpc.errors import InputError
from neon_hpc.text.files import read_text
from neon_hpc.text.table_columns import (
    NUMERIC_START,
    DataBlock,
    Heading,
    TextTable,
    is_number,
    is_plain_number,
    plain_name,
)
from neon_hpc.text.units import length_power

__all__ = ["Heading", "TextFile", "TextTable", "plain_name"]

MAX_BYTES = 500_000_000
MAX_LINES_ABOVE_HEADER = 1000
_SEPARATORS = ("\t", ";", ",", "|", " ")
_COMMENT_MARKS = ("#", "%")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])|#{3,}")
_NUMBERED = re.compile(r"#\d+")
_SETTING = re.compile(r"(\w+)[^=;,{}]{0,12}=\s*([+-]?[\d.]+(?:[eE][+-]?\d+)?)")
_OPEN_QUOTE = re.compile(r'[,;\t]"[^"]+$|^"[^"]+$')
_COMSOL_TITLE = re.compile(r"%\s*(Model|Version|Date|Table)\b")


class TextFile:
    """The lines of a file that holds a table, perhaps under a title."""

    def __init__(self, path: str | Path) -> None:
        self.path = str(path)
        self.lines = read_text(path, MAX_BYTES).replace("\xa0", " ").split("\n")

    def find_header(self, names: Collection[str], start: int = 0) -> tuple[int, str] | None:
        """The line that holds most of `names` as headings, and its separator."""
        best, found = 0, None
        for index in range(start, min(len(self.lines), start + MAX_LINES_ABOVE_HEADER)):
            if found and NUMERIC_START.match(self.lines[index].lstrip(' "')):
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

    def table(self, columns: Collection[str | int]) -> TextTable:
        """The table whose header holds the named `columns`, or as many of them as any line does."""
        if not (names := [column for column in columns if isinstance(column, str)]):
            return self.whole_table()
        if (header := self.find_header(names)) is None:
            raise InputError(f"{self.path}: no line names a column {' or '.join(repr(n) for n in names[:5])}.")
        return self.table_under(*header)

    def whole_table(self) -> TextTable:
        """The table whose header is the last line above the first row with a number."""
        found = None
        for index, line in enumerate(self.lines[:MAX_LINES_ABOVE_HEADER]):
            separator = next((mark for mark in _SEPARATORS if mark in line.strip()), ",")
            cells = [heading.text for heading in self._headings(index, separator)]
            if (
                found
                and any(is_number(cell.replace(",", ".")) for cell in cells)
                and not line.startswith(_COMMENT_MARKS)
            ):
                return self.table_under(*found)
            is_ruler = not any(character.isalnum() for character in line)
            found = found if is_ruler else (index, separator)
        raise InputError(f"{self.path}: no header stands above a row with a number. Name the columns under 'columns'.")

    def table_under(self, index: int, separator: str, stop: int | None = None) -> TextTable:
        headings = self._headings(index, separator)
        # The space in a lone heading such as 'a (nm)' separates nothing, and nor does that in a cell such as '0.3 um'.
        return self._table(index + 1, stop, "\t" if separator == " " and len(headings) == 1 else separator, headings)

    def table_without_header(self, names: Sequence[str]) -> TextTable:
        """Rows of numbers, whose columns are taken to be the first of `names`."""
        for index, line in enumerate(self.lines[:MAX_LINES_ABOVE_HEADER]):
            if not line.strip() or line.lstrip().startswith(_COMMENT_MARKS):
                continue
            for separator in _SEPARATORS:
                cells = next(self._split([line], separator))
                if 1 < len(cells) <= len(names) and all(is_number(cell.replace(",", ".")) for cell in cells):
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

    def _table(self, start: int, stop: int | None, separator: str, headings: list[Heading]) -> TextTable:
        rows, columns = [], [list[str]() for _ in headings]
        comments: dict[int, list[str]] = {}
        header = [heading.text for heading in headings]
        has_numbered_rows = self._has_numbered_rows(start, stop, separator, headings[0])
        for number, cells in enumerate(self._split(self.lines[start:stop], separator), start + 1):
            if not cells:
                continue
            if cells[0].startswith(_COMMENT_MARKS) and not _SPREADSHEET_ERROR.fullmatch(cells[0]):
                is_quoted_row = self.lines[number - 1].lstrip().startswith('"') and _looks_like_row(cells, len(header))
                if not is_quoted_row and not (has_numbered_rows and _NUMBERED.fullmatch(cells[0])):
                    comments[number] = cells
                    continue
            if cells[0].lower().rstrip(":") in ("total", "grand total"):
                raise InputError(f"{self.path}, line {number}: this row is a total, not a case. Remove it.")
            if '"' in (line := self.lines[number - 1]) and line.count('"') % 2 and _OPEN_QUOTE.search(line):
                raise InputError(
                    f"{self.path}, line {number}: a cell in quotes runs past the line. Remove its line break."
                )
            if cells == header:
                raise InputError(f"{self.path}, line {number}: the header stands here again. Remove it.")
            if len(cells) > len(headings) or (separator == " " and len(cells) < len(headings)):
                hint = " Are decimals written with commas?" if separator == "," else ""
                raise InputError(
                    f"{self.path}, line {number}: {len(cells)} cells under {len(headings)} headings.{hint}"
                )
            rows.append(number)
            for column, cell in zip(columns, cells + [""] * (len(headings) - len(cells)), strict=True):
                column.append(cell)
        if not rows:
            raise InputError(f"{self.path}: there are no rows under the header on line {start}.")
        for number, cells in comments.items():
            if number < rows[0] and _is_row_of_units(cells, headings):
                raise InputError(f"{self.path}, line {number}: put each unit in its heading, as in 'width (nm)'.")
        above = enumerate(self._split(self.lines[: max(start - 1, 0)], separator), 1)
        skipped = [number for number, cells in above if len(cells) > 1 and all(map(is_plain_number, cells))]
        skipped += [number for number, cells in comments.items() if _looks_like_row(cells, len(headings))]
        table = TextTable(self.path, start, headings, rows, list(columns), separator, skipped)
        among_rows = [number for number in comments if rows[0] < number < rows[-1]]
        return replace(table, blocks=self._blocks(table, among_rows))

    def _has_numbered_rows(self, start: int, stop: int | None, separator: str, first_heading: Heading) -> bool:
        """Say whether a line that starts as in '#2' is a row with that id. Among numbers it is a row made a comment."""
        lines = self.lines[start:stop]
        marked = next((index for index, line in enumerate(lines) if _NUMBERED.match(line)), None)
        if marked is None:
            return False
        firsts = [cells[0] for cells in self._split(lines, separator) if cells]
        if not any(map(is_plain_number, firsts)):
            return True
        if first_heading.names_an_identifier and any(map(_NUMBERED.fullmatch, firsts)):
            raise InputError(
                f"{self.path}, line {start + marked + 1}: this may be a row whose id starts with #, or a comment. "
                'Put an id in quotes, as in "#2", or a space after the # of a comment.'
            )
        return False

    def _blocks(self, table: TextTable, comments: list[int]) -> list[DataBlock]:
        """Give those of the comments among a table's rows that start other data. Each is given by its line."""
        blocks = []
        settings = dict(_SETTING.findall("\n".join(self.lines[: table.lines[0] - 1])))
        names = {plain_name(heading.name) for heading in table.headings} - {""}
        # Where the header is itself a comment, any comment with as many words in its columns is another.
        is_header_marked = self.lines[table.header_line - 1].startswith(_COMMENT_MARKS) and table.separator != " "
        for number in comments:
            other = self._headings(number - 1, table.separator)
            shares_a_name = any(plain_name(heading.name) in names for heading in other)
            has_numbers = any(is_plain_number(heading.text) for heading in other)
            is_header = (
                len(other) == len(table.headings) > 1 and not has_numbers and (shares_a_name or is_header_marked)
            )
            if is_header and other != table.headings and not _COMSOL_TITLE.match(self.lines[number - 1]):
                blocks.append(DataBlock(number))
            for name, value in _SETTING.findall(self.lines[number - 1]):
                if settings.get(name, value) != value and plain_name(name) not in names:
                    blocks.append(DataBlock(number, name))
                settings[name] = value
        return blocks


def _looks_like_row(comment: list[str], width: int) -> bool:
    cells = list(filter(None, [comment[0].lstrip("#% "), *comment[1:]]))
    return len(cells) <= width and (len(cells) > 1 or width == 1) and any(map(is_plain_number, cells))


def _is_row_of_units(comment: list[str], headings: list[Heading]) -> bool:
    """Say whether a comment gives a unit of length, other than µm, to a heading that has none."""
    units = list(filter(None, (cell.strip("#% ()[]") for cell in comment)))
    pairs = zip(units, headings, strict=False)
    return len(units) == len(headings) and any(length_power(unit) and not heading.unit for unit, heading in pairs)
