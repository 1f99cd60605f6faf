"""What `neon-hpc compare` prints."""

import math
from typing import Any

from neon_hpc.cli.tables import print_table

COLUMNS = {"error": "error", "difference": "minus the first", "coverage": "90% coverage", "spearman": "Spearman"}


def _shown(value: tuple[float, float] | None) -> str:
    if value is None or math.isnan(value[0]):
        return ""
    return f"{value[0]:.3g}" + ("" if math.isnan(value[1]) else f" ± {value[1]:.2g}")


def comparison(rows: list[dict[str, Any]]) -> None:
    lines = [
        [row["subset"], str(row["designs"] or "all"), row["model"], *(_shown(row.get(key)) for key in COLUMNS)]
        for row in rows
    ]
    print_table(["subset", "designs", "model", *COLUMNS.values()], lines)
    print("± is a 95% interval over the seeds. Differences are paired by seed.")
    if any(math.isnan(row["coverage"][0]) for row in rows if "coverage" in row):
        print("Where coverage is blank, too few designs were held out to calibrate on, and there is no interval.")
