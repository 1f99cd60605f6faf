"""What a page is made of."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    caption: str
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, rows: Sequence[Mapping[str, Any]], headings: Mapping[str, str] | None = None) -> "Table":
        """From rows by key. `headings` renames keys, and a column that is blank throughout is left out."""
        keys = [
            key for key in dict.fromkeys(key for row in rows for key in row) if any(cell(row.get(key)) for row in rows)
        ]
        return cls(
            caption,
            [(headings or {}).get(key, key) for key in keys],
            [[cell(row.get(key)) for key in keys] for row in rows],
        )


@dataclass(frozen=True)
class Picture:
    caption: str
    png: str  # in base64

    @classmethod
    def of(cls, caption: str, figure: "Figure") -> "Picture":
        figure.savefig(content := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
        return cls(caption, base64.b64encode(content.getvalue()).decode())


Part = Table | Picture


def cell(value: Any, digits: int = 6) -> str:
    """A pair is a mean and its margin."""
    if isinstance(value, tuple):
        return " ± ".join(filter(None, [cell(value[0], 3), cell(value[1], 2)]))
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    return f"{value:.4g}" if isinstance(value, complex) else "" if value is None else str(value)
