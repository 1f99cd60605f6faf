"""The tables and pictures that a page is made of."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """A table of text on a report's page or in the terminal. `Table.of` makes one from values.

    Attributes:
        caption: The sentence above it. Like all its text, this is shown as it is and never read as HTML.
        headings: The name of each column.
        rows: The text of each cell. A page leaves out a table with no rows.
    """

    caption: str
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def of(
        cls, caption: str, rows: Sequence[Mapping[str, object]], headings: Mapping[str, str] | None = None
    ) -> "Table":
        """Make a table with a column for each key of the rows, unless that column would be blank throughout.

        Args:
            caption: The sentence above the table.
            rows: Each row's values by key. A float is shown with six digits, a pair of floats as a mean ± its margin,
                and None, NaN or a missing key as a blank.
            headings: The headings of those columns that are not to be headed by their keys.
        """
        all_keys = dict.fromkeys(key for row in rows for key in row)
        keys = [key for key in all_keys if any(cell(row.get(key)) for row in rows)]
        renamed = headings or {}
        texts = [[cell(row.get(key)) for key in keys] for row in rows]
        return cls(caption, [renamed.get(key, key) for key in keys], texts)


@dataclass(frozen=True)
class Picture:
    """A picture on a report's page. `Picture.of` makes one from a figure.

    Attributes:
        caption: The sentence above it, which is shown as it is and never read as HTML.
        png: The content of a PNG file in base64, so that the page needs no other file.
    """

    caption: str
    png: str

    @classmethod
    def of(cls, caption: str, figure: "Figure") -> "Picture":
        """Render a figure as it is at this moment.

        Args:
            caption: The sentence above the picture.
            figure: A matplotlib figure, such as `panels` gives.
        """
        content = io.BytesIO()
        figure.savefig(content, format="png", pil_kwargs={"compress_level": 3})
        return cls(caption, base64.b64encode(content.getvalue()).decode())


# What a stage's function `parts` yields, in the order in which the page is to show it.
Part = Table | Picture


def cell(value: object, digits: int = 6) -> str:
    """Give the text for a value in a table. A pair is a mean and its margin, and None and NaN are blank."""
    match value:
        case None:
            return ""
        case tuple((mean, margin)):
            return " ± ".join(filter(None, [cell(mean, 3), cell(margin, 2)]))
        case float():
            return "" if math.isnan(value) else f"{value:.{digits}g}"
        case complex():
            return f"{value:.4g}"
        case _:
            return str(value)
