"""Finding a table in a text file, as spreadsheets, simulators and people write them."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from neon_hpc.errors import InputError
from neon_hpc.text.cells import NUMERIC_START, Heading, is_number_with_any_point, plain_name
from neon_hpc.text.files import read_text
from neon_hpc.text.table_columns import TextTable
from neon_hpc.text.table_rows import COMMENT_MARKS, RowReader, headings_of

__all__ = ["Heading", "TextFile", "TextTable", "plain_name"]

MAX_BYTES = 500_000_000
MAX_LINES_ABOVE_HEADER = 1000
_SEPARATORS = ("\t", ";", ",", "|", " ")


class HeaderLine(NamedTuple):
    """Where a header is: the `position` of its line, counted from 0, and the `separator` between its cells."""

    position: int
    separator: str


class TextFile:
    """The lines of a file that holds a table, perhaps under a title."""

    def __init__(self, path: str | Path) -> None:
        self.path = str(path)
        self.lines = read_text(path, MAX_BYTES).replace("\xa0", " ").split("\n")

    def table(self, columns: Collection[str | int]) -> TextTable:
        """Read the table whose header holds the named `columns`, or as many of them as any line does.

        If all are given by number, the header is the last line above the first row with a number.
        """
        names = [column for column in columns if isinstance(column, str)]
        if not names:
            return self.whole_table()
        header = self.find_header(names)
        if header is None:
            raise InputError(f"{self.path}: no line names a column {' or '.join(map(repr, names[:5]))}.")
        return self.table_under(header)

    def whole_table(self) -> TextTable:
        """Read the table whose header is the last line above the first row with a number."""
        header = None
        for position, line in enumerate(self.lines[:MAX_LINES_ABOVE_HEADER]):
            separator = next((mark for mark in _SEPARATORS if mark in line.strip()), ",")
            has_number = any(is_number_with_any_point(cell.text) for cell in headings_of(line, separator))
            if header and has_number and not line.startswith(COMMENT_MARKS):
                return self.table_under(header)
            if any(map(str.isalnum, line)):  # and so is neither empty nor a ruler
                header = HeaderLine(position, separator)
        raise InputError(f"{self.path}: no header stands above a row with a number. Name the columns under 'columns'.")

    def table_under(self, header: HeaderLine, stop: int | None = None) -> TextTable:
        """Read the rows from a header to the end of the file, or to just before the line at the position `stop`."""
        separator = header.separator
        headings = headings_of(self.lines[header.position], separator)
        # The space in a lone heading such as 'a (nm)' separates nothing, and nor does that in a cell such as '0.3 um'.
        if separator == " " and len(headings) == 1:
            separator = "\t"
        return RowReader(self.path, self.lines[:stop], header.position + 1, separator, headings).table()

    def find_header(self, names: Collection[str]) -> HeaderLine | None:
        """Find the line above the rows that holds most of `names` as headings.

        Of lines that hold as many, the last that is no comment wins.
        """
        header = None
        most_names = 0
        for position, line in enumerate(self.lines[:MAX_LINES_ABOVE_HEADER]):
            if header and NUMERIC_START.match(line.lstrip(' "')):
                break
            count, separator = names_in_header(line, names)
            is_comment = line.lstrip().startswith(COMMENT_MARKS)
            if count > most_names or (count == most_names > 0 and not is_comment):
                header = HeaderLine(position, separator)
                most_names = count
        return header


def names_in_header(line: str, names: Collection[str]) -> tuple[int, str]:
    """Count how many of `names` a line holds as headings, and give the separator that shows the most."""
    wanted = {plain_name(name) for name in names}
    counts = {}
    for separator in _SEPARATORS:
        present = {name for heading in headings_of(line, separator) for name in heading.plain_names}
        counts[separator] = len(wanted & present)
    best = max(counts, key=lambda separator: (counts[separator], separator in line.strip()))
    return counts[best], best
