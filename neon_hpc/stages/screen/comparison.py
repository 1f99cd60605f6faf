"""The searches of a screen side by side, paired by seed."""

import xarray

from neon_hpc.reports.comparison import Comparison, ComparisonRow, mean_and_margin
from neon_hpc.stages.surrogate.comparison import variants

HEADINGS = {
    "best_objective": "best objective",
    "median_objective": "median",
    "difference": "minus the first",
    "predicted_objective": "as predicted",
}


def compare(data: xarray.Dataset) -> Comparison:
    """Give a row for each search: its best confirmed design's objective, and what the surrogate predicted for it."""
    best = data[["best_objective", "predicted_objective", "solves"]].isel(rank=0).load()
    searches = dict(variants(best, [str(dim) for dim in best.solves.dims if dim != "seed"]))
    first = next(iter(searches.values()))
    rows: list[ComparisonRow] = [
        {
            "search": name,
            "best_objective": mean_and_margin(search.best_objective.values),
            "median_objective": float(search.best_objective.median()),
            "difference": mean_and_margin((search.best_objective - first.best_objective).values),
            "predicted_objective": mean_and_margin(search.predicted_objective.values),
        }
        for name, search in searches.items()
    ]
    return Comparison(rows, HEADINGS)
