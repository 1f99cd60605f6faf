"""The strategies of active learning side by side, each paired by seed with random picks."""

import numpy as np
import xarray

from neon_hpc.arrays import Array
from neon_hpc.reports.comparison import Comparison, ComparisonRow, mean_and_margin
from neon_hpc.stages.surrogate.comparison import variants

HEADINGS = {
    "difference": "minus random's",
    "ood_error": "out of distribution",
    "ood_difference": "minus random's",
    "best_objective": "best objective",
    "solves_to_match": "solves to reach random's error",
}
_ROUNDING = 1e-12  # relative, so that random's own curve reaches its final error


def compare(data: xarray.Dataset) -> Comparison:
    """Give a row for each model and strategy, at each chain's last round that is done."""
    data = data[["test_error", "ood_error", "best_objective", "solves"]].load()
    rows: list[ComparisonRow] = []
    for model, chains in variants(data, ["model"]):
        last_rounds = chains.isel(round=chains.solves.fillna(-1).argmax("round"))
        random = last_rounds.sel(strategy="random")
        for strategy, last in variants(last_rounds, ["strategy"]):
            curve = chains.sel(strategy=strategy).mean("seed")
            rows.append(
                {
                    "model": model,
                    "strategy": strategy,
                    "solves": float(last.solves.mean()),
                    "error": mean_and_margin(last.test_error.values),
                    "difference": mean_and_margin((last.test_error - random.test_error).values),
                    "ood_error": mean_and_margin(last.ood_error.values),
                    "ood_difference": mean_and_margin((last.ood_error - random.ood_error).values),
                    "best_objective": mean_and_margin(last.best_objective.values),
                    "solves_to_match": _solves_to_reach(
                        float(random.test_error.mean()), curve.solves.values, curve.test_error.values
                    ),
                }
            )
    return Comparison(rows, HEADINGS)


def _solves_to_reach(level: float, solves: Array, errors: Array) -> float:
    """Give where a learning curve, drawn with straight lines, first comes down to a level, or NaN if it never does."""
    rounds_below = np.flatnonzero(errors <= level * (1 + _ROUNDING))
    if not len(rounds_below):
        return np.nan
    around = [rounds_below[0], max(rounds_below[0] - 1, 0)]  # in the order of rising errors, as interp needs them
    return float(np.interp(level, errors[around], solves[around]).round())
